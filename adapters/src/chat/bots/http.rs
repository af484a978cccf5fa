//! Requests to a service's API.

use std::time::Duration;

use serde_json::Value;
use ureq::{Agent, RequestBuilder};
use url::Url;

use super::Trouble;
use crate::{chat, network::Network};

/// Longer than Telegram's long poll.
const TIMEOUT: Duration = Duration::from_secs(40);
const MAX_REPLY_BYTES: u64 = 16 << 20;
const LONGEST_PAUSE: f64 = 3600.0;

pub(super) struct Api {
    base: String,
    agent: Agent,
    pub(super) network: Network,
}

pub(super) struct Answer {
    pub(super) status: u16,
    pub(super) body: Value,
    /// How long until Discord's bucket has room again.
    pub(super) pause: Duration,
}

impl Api {
    pub(super) fn new(base: &str, network: &Network) -> Result<Self, Trouble> {
        let url = Url::parse(base).ok().filter(|url| super::config::is_private(url, "http"));
        let url =
            url.ok_or_else(|| Trouble::Refused("Give an https:// API address, or http:// on loopback.".into()))?;
        let agent =
            chat::agent(&url, network).map_err(|why| Trouble::Refused(format!("{why}. Correct it in .env.")))?;
        Ok(Self { base: base.trim_end_matches('/').to_owned(), agent, network: network.clone() })
    }

    /// A POST if there is a body, and else a GET. A rate limit and a failure of the service's own are errors.
    pub(super) fn call(
        &self,
        path: &str,
        authorization: Option<&str>,
        body: Option<&Value>,
    ) -> Result<Answer, Trouble> {
        let url = format!("{}/{path}", self.base);
        let sent = match body {
            Some(body) => prepare(self.agent.post(url), authorization)
                .content_type("application/json; charset=utf-8")
                .send(body.to_string()),
            None => prepare(self.agent.get(url), authorization).call(),
        };
        let unreachable = |error| {
            let cause = chat::unreachable(&error, self.agent.config().proxy());
            Trouble::Failed(format!("A request failed: {cause}. It is tried again; check the network and `api_url`."))
        };
        let mut response = sent.map_err(unreachable)?;
        let bytes = response.body_mut().with_config().limit(MAX_REPLY_BYTES).read_to_vec().map_err(unreachable)?;
        let body: Value = serde_json::from_slice(&bytes).unwrap_or_default();
        let header = |name: &str| response.headers().get(name)?.to_str().ok()?.trim().parse::<f64>().ok();
        let span = |seconds: Option<f64>| Duration::try_from_secs_f64(seconds?.min(LONGEST_PAUSE)).ok();
        match response.status().as_u16() {
            429 => {
                let wanted = body["retry_after"].as_f64().or(body["parameters"]["retry_after"].as_f64());
                Err(Trouble::RateLimited(span(wanted.or(header("retry-after"))).unwrap_or(Duration::from_secs(30))))
            }
            status @ (408 | 500..) => {
                Err(Trouble::Failed(format!("The service answered {status}. It is tried again.")))
            }
            status => {
                let is_empty = header("x-ratelimit-remaining") == Some(0.0);
                let pause = span(header("x-ratelimit-reset-after").filter(|_| is_empty)).unwrap_or_default();
                Ok(Answer { status, body, pause })
            }
        }
    }
}

fn prepare<B>(mut request: RequestBuilder<B>, authorization: Option<&str>) -> RequestBuilder<B> {
    if let Some(authorization) = authorization {
        request = request.header("Authorization", authorization);
        // Discord turns away any other form.
        if authorization.starts_with("Bot ") {
            request = request.header("User-Agent", concat!("DiscordBot (ekiden, ", env!("CARGO_PKG_VERSION"), ")"));
        }
    }
    request.config().timeout_global(Some(TIMEOUT)).build()
}

/// A service's own words for an error, without the token.
pub(super) fn reason(words: &Value, token: &str) -> String {
    ekiden_schemas::text::headline(&words.as_str().unwrap_or("no reason given").replace(token, "[masked]"))
}
