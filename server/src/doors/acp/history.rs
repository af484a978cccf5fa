//! What was said in a session, kept so that any client can be shown it again, whatever its agent remembers.

use std::sync::Arc;

use ekiden_schemas::SessionId;
use serde_json::Value;
use tokio::sync::Mutex;

use crate::tools::Session;

/// Bytes that may wait for the end of a turn or a tool call. A commit for each word would slow the stream.
const MAX_UNSAVED: usize = 256 << 10;

pub(super) struct History {
    id: SessionId,
    caller: Arc<Session>,
    unsaved: Mutex<Unsaved>,
}

#[derive(Default)]
struct Unsaved {
    updates: Vec<Value>,
    bytes: usize,
}

impl History {
    pub(super) fn new(id: SessionId, caller: Arc<Session>) -> Self {
        Self { id, caller, unsaved: Mutex::default() }
    }

    pub(super) async fn add(&self, update: Value) {
        let begins_call = update["sessionUpdate"] == "tool_call";
        let is_full = self.unsaved.lock().await.push(update) > MAX_UNSAVED;
        if begins_call || is_full {
            self.save().await;
        }
    }

    /// A history that cannot be saved is no reason to break off the conversation.
    pub(super) async fn save(&self) {
        let mut unsaved = self.unsaved.lock().await;
        let updates = std::mem::take(&mut *unsaved).updates;
        if updates.is_empty() {
            return;
        }
        if let Err(refusal) = self.caller.add_acp_history(self.id, updates).await {
            tracing::warn!(%refusal, "part of a session's history is lost");
        }
    }
}

impl Unsaved {
    /// Joins the chunks of one message, which also makes a secret whole for masking. Gives the bytes now held.
    fn push(&mut self, update: Value) -> usize {
        let same_message = |last: &&mut Value| {
            update["sessionUpdate"] != "user_message_chunk"
                && ["sessionUpdate", "messageId"].iter().all(|key| last[key] == update[key])
        };
        let so_far = self.updates.last_mut().filter(same_message).and_then(|last| last.pointer_mut("/content/text"));
        if let (Some(Value::String(so_far)), Some(more)) = (so_far, update["content"]["text"].as_str()) {
            so_far.push_str(more);
            self.bytes += more.len();
        } else {
            self.bytes += update.to_string().len();
            self.updates.push(update);
        }
        self.bytes
    }
}
