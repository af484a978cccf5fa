//! Agents that speak the Agent Client Protocol, of which we are the client.

mod call;
mod dialect;
mod link;
mod listener;
mod opencode;
mod relay;
mod session;

use std::sync::Arc;

use agent_client_protocol::{
    Client, on_receive_notification, on_receive_request,
    v1::{
        ConnectionTo,
        schema::{PromptRequest, PromptResponse, RequestPermissionRequest, SessionId, SessionNotification, StopReason},
    },
};
use async_trait::async_trait;
pub(super) use dialect::Dialect;
use dialect::Product;
use ekiden_schemas::run::Usage;
pub(super) use link::Endpoint;
use link::{Link, Transport};
use listener::{Listener, Updates};
pub use relay::{Audience, Relay};
pub use session::{Opened, Wishes};

use super::{Agent, Ending, Host, Setup, Turn, report};

pub(super) struct Acp {
    endpoint: Endpoint,
    dialect: Dialect,
    setup: Setup,
    host: Arc<dyn Host>,
    session: Option<String>,
    /// What the session has cost so far, and for opencode its tokens.
    total: Usage,
    /// The open session, between turns. A turn takes it out, so that a turn that is abandoned or fails drops the
    /// process too.
    idle: Option<Live>,
}

/// An agent with our session open.
struct Live {
    link: Link,
    listener: Arc<Listener>,
    session: SessionId,
    product: Option<Product>,
    /// The tokens that this process has reported, if it reports totals.
    spent: Usage,
}

impl Acp {
    pub(super) fn new(endpoint: Endpoint, dialect: Dialect, setup: Setup, host: Arc<dyn Host>) -> Self {
        let session = setup.earlier_conversation();
        let total = setup.earlier_usage();
        Self { endpoint, dialect, setup, host, session, total, idle: None }
    }

    async fn start(&mut self) -> Result<Live, Ending> {
        let listener = Arc::new(Listener::new(self.host.clone(), self.dialect));
        let mut link = self.connect(&listener).await?;
        let earlier = self.session.clone();
        match session::open(&link.agent, self.dialect, &self.setup, &*self.host, earlier, Wishes::default()).await {
            Ok(Opened { session, product, .. }) => {
                self.session = Some(session.to_string());
                Ok(Live { link, listener, session, product, spent: Usage::default() })
            }
            Err(error) => Err(link.explain(&error, self.dialect).await),
        }
    }

    async fn connect(&self, listener: &Arc<Listener>) -> Result<Link, Ending> {
        let transport = Transport::open(&self.endpoint, self.dialect, &self.setup, &self.host).await?;
        let (updates, requests) = (listener.clone(), listener.clone());
        let handlers = Client
            .v1()
            .on_receive_notification(
                async move |notification: SessionNotification, _agent| {
                    updates.hear(notification.update);
                    Ok(())
                },
                on_receive_notification!(),
            )
            .on_receive_request(
                async move |request: RequestPermissionRequest, responder, agent: ConnectionTo<_>| {
                    // The answer is awaited in a task of its own: a handler blocks the connection, and a person may
                    // take minutes.
                    let answer = requests.answer(request);
                    agent.spawn(async move { responder.respond(answer.await) })
                },
                on_receive_request!(),
            );
        Link::connect(transport, handlers, &self.host).await
    }

    async fn try_turn(&mut self, prompt: &str) -> Result<Turn, Ending> {
        let mut live = match self.idle.take() {
            Some(live) if !live.link.agent.is_incoming_closed() => live,
            _ => self.start().await?,
        };
        live.listener.begin_turn(live.product);
        let request =
            PromptRequest::new(live.session.clone(), vec![self.dialect.plain_prompt(prompt, &self.setup).into()]);
        let response = live.link.agent.send_request(request).block_task().await;
        let Updates { text, cost_usd, broke_off } = live.listener.end_turn();
        let mut usage = Usage { cost_usd: report::cost_growth(&mut self.total.cost_usd, cost_usd), ..Usage::default() };
        let response = match response {
            Ok(response) => response,
            Err(error) => return Ok(Turn { text, usage, ending: live.link.explain(&error, self.dialect).await }),
        };
        let ending = match response.stop_reason {
            StopReason::EndTurn if broke_off => report::failure(&text),
            StopReason::EndTurn => {
                self.dialect.hidden_failure(&text).map_or(Ending::Normal, |failure| report::failure(&failure))
            }
            StopReason::MaxTokens | StopReason::MaxTurnRequests => Ending::OutOfTurns,
            StopReason::Refusal => Ending::Failed("The model refused to go on.".to_owned()),
            // Some agents give another stop reason when a permission is refused. After a normal ending they are
            // reminded to report.
            _ => Ending::Normal,
        };
        let tokens = tokens(&response);
        if let Some(export) = self.export_command(&live) {
            // A run may have only one process at a time, so the agent is stopped for the export. The next turn loads
            // the session again.
            drop(live);
            let total = opencode::session_tokens(&*self.host, export).await;
            usage += total.map_or(tokens, |total| report::growth(&mut self.total, total));
        } else {
            usage += if self.dialect.reports_totals() { report::growth(&mut live.spent, tokens) } else { tokens };
            self.idle = Some(live);
        }
        Ok(Turn { text, usage, ending })
    }

    fn export_command(&self, live: &Live) -> Option<Vec<String>> {
        match (&self.endpoint, live.product) {
            (Endpoint::Program(command), Some(Product::OpenCode)) => {
                opencode::export_command(command, &live.session.to_string())
            }
            _ => None,
        }
    }
}

#[async_trait]
impl Agent for Acp {
    async fn turn(&mut self, prompt: &str) -> Turn {
        self.try_turn(prompt).await.unwrap_or_else(Turn::from)
    }

    fn conversation(&self) -> Option<&str> {
        self.session.as_deref()
    }
}

fn tokens(response: &PromptResponse) -> Usage {
    let Some(usage) = &response.usage else { return Usage::default() };
    // Agents differ on whether `input_tokens` holds the cached ones. The total always does.
    let input_tokens = usage.total_tokens.saturating_sub(usage.output_tokens).max(usage.input_tokens);
    Usage { input_tokens, output_tokens: usage.output_tokens, ..Usage::default() }
}
