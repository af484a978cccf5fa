//! Sending to the client. The protocol crate's own connection queues without bound, so only its messages are used.

use std::{
    collections::HashMap,
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicI64, Ordering},
    },
};

use agent_client_protocol::{Error, ErrorCode, RawJsonRpcId, RawJsonRpcMessage, RawJsonRpcResponse};
use serde_json::{Value, json};
use tokio::sync::oneshot;

use crate::doors::wire::Outgoing;

type Answer = Result<Value, Error>;

/// Where a client runs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Location {
    /// It is on stdio, and so shares this machine's files and programs.
    ThisMachine,
    Network,
}

pub(super) struct Client {
    pub(super) location: Location,
    outgoing: Outgoing,
    last_id: AtomicI64,
    questions: Mutex<HashMap<RawJsonRpcId, oneshot::Sender<Answer>>>,
}

impl Client {
    pub(super) fn new(outgoing: Outgoing, location: Location) -> Arc<Self> {
        Arc::new(Self { location, outgoing, last_id: AtomicI64::new(0), questions: Mutex::default() })
    }

    pub(super) async fn respond(&self, id: RawJsonRpcId, answer: Answer) {
        self.send(&RawJsonRpcMessage::response(id, answer)).await;
    }

    /// Responds with an error, without waiting for a client that is behind with its reading.
    pub(super) fn refuse(&self, id: RawJsonRpcId, error: Error) {
        self.outgoing.send_now(json!(RawJsonRpcMessage::response(id, Err(error))).to_string());
    }

    pub(super) async fn notify(&self, method: &str, params: Value) {
        if let Ok(message) = RawJsonRpcMessage::notification(method.to_owned(), params) {
            self.send(&message).await;
        }
    }

    pub(super) async fn ask(&self, method: &str, params: Value) -> Answer {
        let id = RawJsonRpcId::from(self.last_id.fetch_add(1, Ordering::Relaxed) + 1);
        let question = RawJsonRpcMessage::request(method.to_owned(), params, id.clone())?;
        let (answer, answered) = oneshot::channel();
        self.questions().retain(|_, asker| !asker.is_closed());
        self.questions().insert(id, answer);
        self.send(&question).await;
        answered.await.unwrap_or_else(|_| Err(Error::new(ErrorCode::REQUEST_CANCELLED, "The client has gone away.")))
    }

    /// Hands a response to whoever asked.
    pub(super) fn deliver(&self, response: RawJsonRpcResponse) {
        let Some(asker) = self.questions().remove(response.id()) else { return };
        let answer = match response {
            RawJsonRpcResponse::Result { result, .. } => Ok(result),
            RawJsonRpcResponse::Error { error, .. } => Err(error.into_acp_error()),
        };
        asker.send(answer).ok();
    }

    /// Fails every open question, since whoever was asked is gone.
    pub(super) fn forget_questions(&self) {
        self.questions().clear();
    }

    /// Waits while the client is behind with its reading.
    async fn send(&self, message: &RawJsonRpcMessage) {
        if let Ok(line) = serde_json::to_string(message) {
            self.outgoing.send(line).await;
        }
    }

    fn questions(&self) -> MutexGuard<'_, HashMap<RawJsonRpcId, oneshot::Sender<Answer>>> {
        self.questions.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
