//! What was said in a session, kept so that any client can be shown it again, whatever its agent remembers.

use std::sync::Arc;

use agent_client_protocol::Error;
use ekiden_schemas::SessionId;
use serde_json::Value;
use tokio::sync::Mutex;

use super::refused;
use crate::engine::{self, Engine};

/// Bytes that may wait for the end of a turn or a tool call. A commit for each word would slow the stream.
const MAX_UNSAVED: usize = 256 << 10;
const PAGE: u32 = 32;

pub(super) struct History {
    id: SessionId,
    engine: Arc<Engine>,
    unsaved: Mutex<Unsaved>,
}

#[derive(Default)]
struct Unsaved {
    updates: Vec<Value>,
    bytes: usize,
}

impl History {
    pub(super) fn new(id: SessionId, engine: Arc<Engine>) -> Self {
        Self { id, engine, unsaved: Mutex::default() }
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
        let (updates, id, engine) = (std::mem::take(&mut *unsaved).updates, self.id, self.engine.clone());
        if updates.is_empty() {
            return;
        }
        let saved = engine::blocking(move || {
            let settings = engine.own_scope()?.settings;
            engine.store.write(settings.mask(), |tx| updates.iter().try_for_each(|update| tx.add_history(id, update)))
        });
        if let Err(refusal) = saved.await {
            tracing::warn!(%refusal, "part of a session's history is lost");
        }
    }

    /// The next updates after a place, with their places.
    pub(super) async fn page(&self, after: i64) -> Result<Vec<(Value, i64)>, Error> {
        let (id, engine) = (self.id, self.engine.clone());
        engine::blocking(move || engine.store.read(|tx| tx.history(id, after, PAGE))).await.map_err(refused)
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
