//! What a client is shown of one session: the agent's updates, joined with ours.

use std::{
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use agent_client_protocol::{
    Error,
    v1::schema::{AvailableCommand, AvailableCommandsUpdate, ContentBlock, Plan, SessionUpdate},
};
use async_trait::async_trait;
use ekiden_adapters::agents::RelayClient;
use ekiden_schemas::{SessionId, text};
use serde_json::{Value, json};

use super::{client::Client, failure::Result, history::History, plan::Plans, slash};
use crate::tools::{CompactCommand, Session};

/// The least time between two reads of a busy board.
const PLAN_PAUSE: Duration = Duration::from_millis(250);

/// The updates that make up the conversation, as against those that tell of the session's state.
const CONVERSATION_UPDATES: [&str; 7] = [
    "user_message_chunk",
    "agent_message_chunk",
    "agent_thought_chunk",
    "tool_call",
    "tool_call_update",
    "compaction_update",
    "compaction_summary_chunk",
];

pub(super) struct Feed {
    id: SessionId,
    caller: Arc<Session>,
    client: Arc<Client>,
    pub(super) history: History,
    /// Held until a plan is sent, so that an older one never follows a newer.
    plans: tokio::sync::Mutex<Plans>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Whether the client knows of the session yet.
    attached: bool,
    muted: bool,
    brief_due: bool,
    /// The agent's own, once it has announced any.
    commands: Option<Vec<AvailableCommand>>,
}

impl Feed {
    pub(super) fn new(id: SessionId, caller: Arc<Session>, client: Arc<Client>) -> Self {
        let history = History::new(id, caller.clone());
        Self { id, caller, client, history, plans: tokio::sync::Mutex::default(), state: Mutex::default() }
    }

    /// Gives a client that has just opened the session its commands and its plan.
    pub(super) async fn attach(&self) {
        self.state().attached = true;
        self.show_commands().await;
        self.plans.lock().await.forget_shown();
        self.show_plan().await;
    }

    pub(super) async fn replay(&self) -> Result<()> {
        self.history.save().await;
        let mut after = 0;
        loop {
            let page = self.caller.acp_history(self.id, after).await?;
            let Some(last) = page.last() else { return Ok(()) };
            after = last.position;
            for entry in page {
                self.client.notify("session/update", json!({"sessionId": self.id, "update": entry.update})).await;
            }
        }
    }

    pub(super) async fn save_prompt(&self, prompt: &[ContentBlock]) {
        for block in prompt {
            self.history.add(json!({"sessionUpdate": "user_message_chunk", "content": block})).await;
        }
        self.history.save().await;
    }

    pub(super) async fn say(&self, text: &str) {
        self.show_and_save(json!({"sessionUpdate": "agent_message_chunk", "content": ContentBlock::from(text)})).await;
    }

    pub(super) async fn end_turn(&self) {
        self.history.save().await;
        self.show_plan().await;
    }

    /// Does work during which nothing that the agent says is shown.
    pub(super) async fn muted<T>(&self, work: impl Future<Output = T>) -> T {
        self.state().muted = true;
        let outcome = work.await;
        self.state().muted = false;
        outcome
    }

    /// Shows a compaction as one tool call, whatever the agent has to say about it.
    pub(super) async fn show_compaction(&self, compaction: impl Future<Output = Result<Value>>) {
        let id = format!("ekiden-compact-{:08x}", fastrand::u32(..));
        let title = "Compact after the checkpoint";
        let call = json!({"sessionUpdate": "tool_call", "toolCallId": id, "title": title, "kind": "think", "status": "in_progress"});
        self.show_and_save(call).await;
        let is_done = self.muted(compaction).await.is_ok_and(|response| response["stopReason"] == "end_turn");
        let status = if is_done { "completed" } else { "failed" };
        self.show_and_save(json!({"sessionUpdate": "tool_call_update", "toolCallId": id, "status": status})).await;
    }

    /// Keeps the plan up with the board, for as long as it is polled.
    pub(super) async fn follow_board(self: Arc<Self>) {
        let react = || async {
            self.show_plan().await;
            tokio::time::sleep(PLAN_PAUSE).await;
            Ok(())
        };
        let refusal = self.caller.on_each_change(react).await;
        tracing::warn!(%refusal, "the plan may be late");
    }

    pub(super) fn compact_command(&self) -> CompactCommand {
        match self.agent_offers("compact") {
            Some(true) => CompactCommand::Offered,
            Some(false) => CompactCommand::NotOffered,
            None => CompactCommand::Unannounced,
        }
    }

    /// None until the agent has announced its commands.
    fn agent_offers(&self, name: &str) -> Option<bool> {
        self.state().commands.as_ref().map(|commands| commands.iter().any(|command| command.name == name))
    }

    /// Whether a prompt calls one of the agent's commands, as far as can be told.
    pub(super) fn is_agents_command(&self, prompt: &str) -> bool {
        let name = prompt.strip_prefix('/').and_then(|rest| rest.split_whitespace().next());
        name.is_some_and(|name| self.agent_offers(name).unwrap_or(true))
    }

    pub(super) fn mark_brief_due(&self) {
        self.state().brief_due = true;
    }

    pub(super) fn take_brief_due(&self) -> bool {
        std::mem::take(&mut self.state().brief_due)
    }

    async fn show_commands(&self) {
        let commands = slash::offered_with(self.state().commands.clone().unwrap_or_default());
        self.show(json!(SessionUpdate::AvailableCommandsUpdate(AvailableCommandsUpdate::new(commands)))).await;
    }

    async fn show_plan(&self) {
        let mut plans = self.plans.lock().await;
        if !self.state().attached {
            return;
        }
        let cards = self.caller.open_cards().await;
        if let Some(plan) = cards.ok().and_then(|cards| plans.changed(&cards)) {
            self.show(json!(SessionUpdate::Plan(plan))).await;
        }
    }

    /// Shows an update of ours, and keeps it for a replay.
    async fn show_and_save(&self, update: Value) {
        self.history.add(update.clone()).await;
        self.client.notify("session/update", json!({"sessionId": self.id, "update": update})).await;
    }

    async fn show(&self, update: Value) {
        self.forward("session/update", json!({"sessionId": self.id, "update": update})).await;
    }

    async fn forward(&self, method: &str, params: Value) {
        if self.state().attached {
            self.client.notify(method, self.with_our_session_id(params)).await;
        }
    }

    /// Puts our name for the session in the place of the agent's.
    fn with_our_session_id(&self, mut params: Value) -> Value {
        if let Some(session) = params.get_mut("sessionId") {
            *session = json!(self.id);
        }
        params
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[async_trait]
impl RelayClient for Feed {
    async fn notify(&self, method: &str, params: Value) {
        let update = &params["update"];
        match update["sessionUpdate"].as_str().unwrap_or_default() {
            "available_commands_update" => {
                let announced = serde_json::from_value::<AvailableCommandsUpdate>(update.clone());
                self.state().commands = announced.ok().map(|announced| announced.available_commands);
                return self.show_commands().await;
            }
            "plan" => {
                let own = serde_json::from_value::<Plan>(update.clone()).map(|plan| plan.entries);
                self.plans.lock().await.agents_own = own.unwrap_or_default();
                return self.show_plan().await;
            }
            "session_info_update" => {
                if let Some(title) = update["title"].as_str().map(text::headline) {
                    self.caller.set_acp_title(self.id, title).await.ok();
                }
            }
            kind if CONVERSATION_UPDATES.contains(&kind) => {
                if self.state().muted {
                    return;
                }
                self.history.add(update.clone()).await;
            }
            _ => {}
        }
        self.forward(method, params).await;
    }

    async fn answer(&self, method: &str, params: Value) -> Result<Value, Error> {
        match self.client.ask(method, self.with_our_session_id(params)).await {
            Err(_) if method == "session/request_permission" => Ok(json!({"outcome": {"outcome": "cancelled"}})),
            answer => answer,
        }
    }

    fn compacted(&self) {
        self.mark_brief_due();
    }
}
