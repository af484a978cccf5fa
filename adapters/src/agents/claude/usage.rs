//! What Claude Code's events say of its use: each model request, each turn, and the subscription's windows.

use ekiden_schemas::{
    Timestamp,
    protocol::{ModelRequest, Reading, UsageWindow},
    run::Usage,
};
use serde_json::Value;

use crate::agents::{Earlier, report};

pub(in crate::agents) struct UsageReader {
    /// The latest request, which several events speak of.
    request: ModelRequest,
    /// Tells this reader's requests from those of an earlier one of the same run.
    prefix: u32,
    count: u32,
    message_id: Option<String>,
    /// The running total of cost, as last seen.
    cost_total: Option<f64>,
    /// A process that was killed may have saved its cost or not, so the next total says nothing of its own turn.
    is_total_doubtful: bool,
}

impl UsageReader {
    pub(in crate::agents) fn new(earlier: Option<&Earlier>) -> Self {
        Self {
            request: ModelRequest::default(),
            prefix: fastrand::u32(..),
            count: 0,
            message_id: None,
            cost_total: earlier.and_then(|earlier| earlier.usage.cost_usd),
            is_total_doubtful: earlier.is_some_and(|earlier| earlier.was_cut_off),
        }
    }

    /// What an event adds to what is known, if anything.
    pub(in crate::agents) fn read(&mut self, event: &Value) -> Option<Reading> {
        let streamed = &event["event"];
        let before = self.request.clone();
        match (event["type"].as_str()?, streamed["type"].as_str()) {
            ("rate_limit_event", _) => {
                return Some(Reading { windows: windows(&event["rate_limit_info"]), ..Reading::default() });
            }
            ("stream_event", Some("message_start")) => {
                self.begin(streamed["message"]["id"].as_str());
                self.request.is_streaming = true;
                let waited = event["ttft_ms"].as_i64().unwrap_or_default();
                self.request.sent_at_ms = Some(jiff::Timestamp::now().as_millisecond().saturating_sub(waited));
                self.add(&streamed["message"]);
            }
            ("stream_event", Some("message_delta")) => {
                let id = event["api_message_id"].as_str();
                if self.count == 0 || (id.is_some() && id != self.message_id.as_deref()) {
                    self.begin(id);
                }
                self.request.is_streaming = false;
                self.add(streamed);
            }
            // Each block of a message repeats its counts, as they were when it began.
            ("assistant", _) if event["message"]["usage"].is_object() && event["message"]["model"] != "<synthetic>" => {
                let id = event["message"]["id"].as_str();
                if self.count == 0 || id != self.message_id.as_deref() {
                    self.begin(id);
                }
                self.add(&event["message"]);
            }
            _ => {}
        }
        (self.request != before && self.request.usage.tokens() > 0).then(|| self.request.clone().into())
    }

    fn begin(&mut self, message_id: Option<&str>) {
        self.count += 1;
        self.message_id = message_id.map(str::to_owned);
        let id = format!("{:x} {}", self.prefix, self.count);
        self.request = ModelRequest { id, model: self.request.model.take(), ..ModelRequest::default() };
    }

    /// A later event may leave a count out, and never lowers one.
    fn add(&mut self, message: &Value) {
        if let Some(model) = message["model"].as_str() {
            self.request.model = Some(model.to_owned());
        }
        let (known, new) = (self.request.usage, tokens(&message["usage"]));
        let cache_read_tokens = known.cache_read_tokens.max(new.cache_read_tokens);
        let cache_write_tokens = known.cache_write_tokens.max(new.cache_write_tokens);
        let fresh = known.fresh_input_tokens().max(new.fresh_input_tokens());
        self.request.usage = Usage {
            input_tokens: fresh.saturating_add(cache_read_tokens).saturating_add(cache_write_tokens),
            cache_read_tokens,
            cache_write_tokens,
            output_tokens: known.output_tokens.max(new.output_tokens),
            ..Usage::default()
        };
    }

    /// What the turn that a `result` ends has used.
    pub(in crate::agents) fn of_turn(&mut self, result: &Value) -> Usage {
        let growth = report::cost_growth(&mut self.cost_total, result["total_cost_usd"].as_f64());
        let growth = growth.filter(|_| !std::mem::take(&mut self.is_total_doubtful));
        let since_last = result["model_usage_since_last_result"].as_object();
        let models = || since_last.or(result["modelUsage"].as_object()).into_iter().flat_map(|models| models.values());
        let cost_usd = match since_last {
            // Claude Code guesses the price of a model that it does not know.
            _ if models().any(|model| model["costBasis"] == "unknown") => None,
            Some(_) => models().filter_map(|model| model["costUSD"].as_f64()).reduce(|sum, cost| sum + cost),
            None => growth,
        };
        Usage { cost_usd, ..tokens(&result["usage"]) }
    }
}

fn tokens(usage: &Value) -> Usage {
    Usage {
        input_tokens: report::count(usage, &["input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens"]),
        cache_read_tokens: report::count(usage, &["cache_read_input_tokens"]),
        cache_write_tokens: report::count(usage, &["cache_creation_input_tokens"]),
        output_tokens: report::count(usage, &["output_tokens"]),
        ..Usage::default()
    }
}

/// The windows in a `rate_limit_info`. Its shares are from 0 to 1.
pub(in crate::agents) fn windows(info: &Value) -> Vec<UsageWindow> {
    let window = |name: &str, share: Option<f64>, fields: &Value| {
        // Rounded, so that 0.9 is not a hair under 90.
        let used_percent = (share? * 1e4).round() / 100.0;
        Some(UsageWindow { name: name.to_owned(), used_percent, resets_at: Timestamp(fields["resetsAt"].as_i64()?) })
    };
    let listed = info["unifiedWindows"].as_object().into_iter().flatten();
    let mut windows: Vec<_> =
        listed.filter_map(|(name, fields)| window(name, fields["utilization"].as_f64(), fields)).collect();
    let share = if info["status"] == "rejected" { Some(1.0) } else { info["utilization"].as_f64() };
    windows.extend(window(info["rateLimitType"].as_str().unwrap_or("current"), share, info));
    // Such a window is about one model, and the subscription's others still work.
    windows.retain(|window| !window.name.starts_with("seven_day_"));
    windows
}
