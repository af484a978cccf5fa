//! What an ACP agent tells us and asks of us while it works.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use agent_client_protocol::v1::schema::{
    ContentBlock, ContentChunk, MessageId, PermissionOptionKind, RequestPermissionOutcome, RequestPermissionRequest,
    RequestPermissionResponse, SelectedPermissionOutcome, SessionUpdate, ToolCallStatus, ToolCallUpdate, UsageUpdate,
};
use ekiden_schemas::{
    protocol::{ModelRequest, Reading},
    run::Usage,
};
use serde_json::Value;

use super::{
    Dialect,
    call::{self, Call},
    dialect::Product,
};
use crate::agents::{
    Action, Earlier, Host, Verdict,
    claude::{self, UsageReader},
    output::{MAX_TEXT, Tail, call_line, result_lines},
    report,
};

/// How many calls are remembered, for updates and permission requests that give only an id.
const MAX_CALLS: usize = 64;

pub(super) struct Listener {
    host: Arc<dyn Host>,
    dialect: Dialect,
    state: Mutex<State>,
}

struct State {
    /// Outside a turn, messages and calls are the history that loading a session replays.
    in_turn: bool,
    /// The last message.
    text: Tail,
    /// Whether a tool call has come since the last text, so that more text begins another message.
    call_since_text: bool,
    message: Option<MessageId>,
    /// Whether the transcript ends within a line.
    mid_line: bool,
    calls: VecDeque<Call>,
    /// What the whole session has cost, as last reported.
    cost_total: Option<f64>,
    /// What the turn has cost so far, as one request. ACP has no word for a single one.
    turn: ModelRequest,
    claude: UsageReader,
    /// What Claude Code says that the turn used.
    claudes_turn: Option<Usage>,
    /// Whether Codex has said that the turn broke off. Its last message is then the error.
    has_failed: bool,
    product: Option<Product>,
}

/// The kind of message in which the agent described a tool call.
#[derive(Clone, Copy, PartialEq, Eq)]
enum CallSource {
    Update,
    PermissionRequest,
}

/// The outcome of a turn's updates.
pub(super) struct Updates {
    /// The last message.
    pub(super) text: String,
    /// What the turn has cost.
    pub(super) cost_usd: Option<f64>,
    /// Its tokens too, if Claude Code has given them.
    pub(super) claudes_turn: Option<Usage>,
    /// Whether the last message is an error, although the turn ended normally.
    pub(super) has_failed: bool,
}

impl Listener {
    pub(super) fn new(host: Arc<dyn Host>, dialect: Dialect, earlier: Option<&Earlier>) -> Self {
        let state = State {
            in_turn: false,
            text: Tail::new(MAX_TEXT),
            call_since_text: false,
            message: None,
            mid_line: false,
            calls: VecDeque::new(),
            cost_total: earlier.and_then(|earlier| earlier.usage.cost_usd),
            turn: ModelRequest::default(),
            claude: UsageReader::new(earlier),
            claudes_turn: None,
            has_failed: false,
            product: None,
        };
        Self { host, dialect, state: Mutex::new(state) }
    }

    pub(super) fn begin_turn(&self, product: Option<Product>) {
        let mut state = self.state();
        state.in_turn = true;
        state.has_failed = false;
        state.product = product;
        state.turn =
            ModelRequest { id: format!("{:x}", fastrand::u64(..)), sent_at_ms: Some(0), ..ModelRequest::default() };
        state.text.clear();
        state.calls.clear();
    }

    pub(super) fn end_turn(&self) -> Updates {
        let mut state = self.state();
        state.in_turn = false;
        self.end_line(&mut state);
        Updates {
            text: state.text.text(),
            cost_usd: state.turn.usage.cost_usd,
            claudes_turn: state.claudes_turn.take(),
            has_failed: state.has_failed,
        }
    }

    pub(super) fn on_update(&self, update: SessionUpdate) {
        self.host.transcribe("");
        let state = &mut *self.state();
        match update {
            SessionUpdate::UsageUpdate(usage) => self.on_usage(state, usage),
            _ if !state.in_turn => {}
            SessionUpdate::AgentMessageChunk(chunk) => self.on_text(state, chunk),
            SessionUpdate::ToolCall(call) => drop(self.on_call(state, call.into(), CallSource::Update)),
            SessionUpdate::ToolCallUpdate(update) => drop(self.on_call(state, update, CallSource::Update)),
            SessionUpdate::SessionInfoUpdate(info) => {
                if let Some(status) = Value::from(info.meta)["codex"]["threadStatus"]["type"].as_str() {
                    state.has_failed = status == "systemError" || (state.has_failed && status != "active");
                }
            }
            SessionUpdate::Notice(notice) => {
                self.end_line(state);
                self.host.transcribe(&format!("[{}]\n", notice.title));
            }
            _ => {}
        }
    }

    /// Reports the call to the host at once, and returns a future for the host's decision on it.
    pub(super) fn answer(
        &self,
        request: RequestPermissionRequest,
    ) -> impl Future<Output = RequestPermissionResponse> + use<> {
        // A hooked agent needs no decision here: our hook has already allowed this call.
        let action = (!self.dialect.is_hooked())
            .then(|| self.on_call(&mut self.state(), request.tool_call, CallSource::PermissionRequest));
        let host = self.host.clone();
        let options = request.options;
        async move {
            let verdict = match &action {
                Some(action) => host.permit(action).await,
                None => Verdict::Allow,
            };
            // `allow_always` would let later calls go by unasked, and may be written to the user's settings.
            let wanted = match verdict {
                Verdict::Allow => [PermissionOptionKind::AllowOnce, PermissionOptionKind::AllowAlways],
                Verdict::Deny(_) => [PermissionOptionKind::RejectOnce, PermissionOptionKind::RejectAlways],
            };
            let chosen = wanted.iter().find_map(|kind| options.iter().find(|option| option.kind == *kind));
            RequestPermissionResponse::new(match chosen {
                Some(option) => {
                    RequestPermissionOutcome::Selected(SelectedPermissionOutcome::new(option.option_id.clone()))
                }
                None => RequestPermissionOutcome::Cancelled,
            })
        }
    }

    fn on_usage(&self, state: &mut State, update: UsageUpdate) {
        let windows = claude::windows(&Value::from(update.meta)["_claude/rateLimit"]);
        let mut reading = Reading { windows, ..Reading::default() };
        let total = update.cost.filter(|cost| cost.currency == "USD").map(|cost| cost.amount);
        // Outside a turn, a total is only what the session had cost before.
        let growth = report::cost_growth(&mut state.cost_total, total).filter(|growth| state.in_turn && *growth > 0.0);
        state.turn.usage += Usage { cost_usd: growth, ..Usage::default() };
        // Claude Code has told of each request already.
        if growth.is_some() && self.dialect != Dialect::Claude {
            reading.requests.push(state.turn.clone());
        }
        if reading != Reading::default() {
            self.host.used(reading);
        }
    }

    /// Reads one of Claude Code's own events, which its adapter passes on.
    pub(super) fn on_claude_event(&self, event: &Value) {
        let state = &mut *self.state();
        if event["type"] == "result" {
            *state.claudes_turn.get_or_insert_default() += state.claude.of_turn(event);
        } else if let Some(reading) = state.claude.read(event) {
            self.host.used(reading);
        }
    }

    fn on_text(&self, state: &mut State, chunk: ContentChunk) {
        let ContentBlock::Text(content) = chunk.content else { return };
        if content.text.is_empty() || self.dialect.is_receipt(&content.text) {
            return;
        }
        if std::mem::take(&mut state.call_since_text) || state.message != chunk.message_id {
            state.message = chunk.message_id;
            state.text.clear();
            self.end_line(state);
        }
        state.text.push(content.text.as_bytes());
        state.mid_line = !content.text.ends_with('\n');
        self.host.transcribe(&content.text);
    }

    fn on_call(&self, state: &mut State, update: ToolCallUpdate, source: CallSource) -> Action {
        let asking = source == CallSource::PermissionRequest;
        let known = state.calls.iter().position(|call| call.id == update.tool_call_id);
        let mut call =
            known.and_then(|index| state.calls.remove(index)).unwrap_or_else(|| Call::new(update.tool_call_id));
        let ended = matches!(update.fields.status, Some(ToolCallStatus::Completed | ToolCallStatus::Failed));
        let result = update.fields.content.iter().flatten().filter(|_| ended).find_map(call::text_of).map(result_lines);
        call.update(update.fields, update.meta);
        let action = call.action(self.dialect, state.product);
        // Claude announces a call before the model has written its input.
        let described = self.dialect != Dialect::Claude || call.has_input() || asking || ended;
        // Hermes asks permission under a new id for a call that it has already announced.
        let repeated = asking && matches!(self.dialect, Dialect::Hermes { .. });
        if described && !repeated && !call.is_reported {
            call.is_reported = true;
            state.call_since_text = true;
            self.end_line(state);
            self.host.transcribe(&call_line(&action));
            if !self.dialect.is_hooked() {
                self.host.saw(&action);
            }
        }
        if let Some(result) = result {
            self.end_line(state);
            self.host.transcribe(&result);
        }
        if ended {
            call.forget_input();
        }
        state.calls.truncate(MAX_CALLS - 1);
        state.calls.push_front(call);
        action
    }

    fn end_line(&self, state: &mut State) {
        if std::mem::take(&mut state.mid_line) {
            self.host.transcribe("\n");
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
