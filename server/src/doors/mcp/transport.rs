//! rmcp on a [`Wire`]. Its own transports ignore what they cannot read, and drop replies soon after the input ends.

use std::{collections::HashMap, io};

use ekiden_schemas::{Code, Reader};
use rmcp::{
    RoleServer, ServiceExt,
    model::{
        CallToolResult, ClientJsonRpcMessage, ClientNotification, ClientRequest, JsonRpcMessage, RequestId,
        ServerJsonRpcMessage, ServerResult,
    },
    service::ServerInitializeError,
    transport::Transport,
};
use serde::Serialize;
use serde_json::value::RawValue;
use tokio::sync::watch;

use super::{Door, without_null_arguments};
use crate::doors::wire::{Fault, Head, Wire};

/// Further requests stay unread until one of these is answered.
const MAX_OPEN_REQUESTS: usize = 1024;
/// What a request counts for if its answer is not paged.
const UNPAGED_WEIGHT: usize = 128;

/// Serves one client until it has gone, or has been answered all that it asked. `on_end` is called when its input ends.
pub(super) async fn serve(door: Door, wire: Wire, on_end: impl FnOnce() + Send + 'static) {
    let outgoing = wire.outgoing.clone();
    let transport = Messages {
        wire,
        open: watch::Sender::default(),
        unsent: None,
        on_end: Some(Box::new(on_end)),
        adds_structured_content: door.gives_structured_content(),
    };
    let serving = async {
        match door.serve(transport).await {
            Ok(service) => drop(service.waiting().await),
            Err(ServerInitializeError::ConnectionClosed(_)) => {}
            Err(error) => tracing::warn!(%error, "the MCP handshake failed"),
        }
    };
    tokio::select! {
        () = serving => {}
        () = outgoing.closed() => {}
    }
}

struct Messages {
    wire: Wire,
    /// The requests that are owed an answer, and their weights.
    open: watch::Sender<HashMap<RequestId, usize>>,
    /// An answer of our own. It waits here because rmcp drops `receive` whenever anything else happens.
    unsent: Option<Fault>,
    on_end: Option<Box<dyn FnOnce() + Send>>,
    adds_structured_content: bool,
}

/// The response to `tools/call`, with the result's text once more as its `structuredContent`.
#[derive(Serialize)]
struct StructuredResponse<'a> {
    jsonrpc: &'static str,
    id: &'a RequestId,
    result: StructuredResult<'a>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct StructuredResult<'a> {
    #[serde(flatten)]
    result: &'a CallToolResult,
    structured_content: &'a RawValue,
}

impl<'a> StructuredResponse<'a> {
    /// None for any other message.
    fn of(message: &'a ServerJsonRpcMessage) -> Option<Self> {
        let JsonRpcMessage::Response(response) = message else { return None };
        let ServerResult::CallToolResult(result) = &response.result else { return None };
        let structured_content = serde_json::from_str(&result.content.first()?.as_text()?.text).ok()?;
        Some(Self { jsonrpc: "2.0", id: &response.id, result: StructuredResult { result, structured_content } })
    }
}

impl Transport<RoleServer> for Messages {
    type Error = io::Error;

    fn send(&mut self, message: ServerJsonRpcMessage) -> impl Future<Output = io::Result<()>> + Send + 'static {
        let outgoing = self.wire.outgoing.clone();
        let open = self.open.clone();
        let adds_structured_content = self.adds_structured_content;
        async move {
            let text = match adds_structured_content.then(|| StructuredResponse::of(&message)).flatten() {
                Some(response) => serde_json::to_string(&response)?,
                None => serde_json::to_string(&message)?,
            };
            // If the client has gone, `serve` ends for that reason.
            outgoing.send(text).await;
            if let Some((_, Some(id))) = message.into_result() {
                open.send_if_modified(|open| open.remove(&id).is_some());
            }
            Ok(())
        }
    }

    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        loop {
            if let Some(fault) = &self.unsent {
                self.wire.outgoing.send(fault.response(Reader::Model).to_string()).await?;
                self.unsent = None;
            }
            self.open.subscribe().wait_for(|open| open.values().sum::<usize>() < MAX_OPEN_REQUESTS).await.ok()?;
            let Some(text) = self.wire.incoming.recv().await else { break };
            if let Some(message) = self.read(&without_null_arguments(text)) {
                return Some(message);
            }
        }
        if let Some(on_end) = self.on_end.take() {
            on_end();
        }
        self.open.subscribe().wait_for(HashMap::is_empty).await.ok();
        None
    }

    async fn close(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Messages {
    fn read(&mut self, text: &str) -> Option<ClientJsonRpcMessage> {
        let Ok(message) = serde_json::from_str::<ClientJsonRpcMessage>(text) else {
            let Head { id, method } = Head::of(text.as_bytes());
            let is_notification = id.is_null() && method.is_some();
            let step = "Send one object, not a batch, with \"jsonrpc\": \"2.0\", an `id`, a `method`, and an object as \
                `params`.";
            let refusal = Code::Invalid.because("This is no MCP request.").next(step);
            self.unsent = (!is_notification).then(|| Fault::invalid(id, refusal));
            return None;
        };
        match &message {
            JsonRpcMessage::Request(request) => {
                let is_unpaged = matches!(request.request, ClientRequest::ReadResourceRequest(_));
                let weight = if is_unpaged { UNPAGED_WEIGHT } else { 1 };
                self.open.send_modify(|open| _ = open.insert(request.id.clone(), weight));
            }
            JsonRpcMessage::Notification(notification) => {
                if let ClientNotification::CancelledNotification(cancelled) = &notification.notification
                    && let Some(id) = &cancelled.params.request_id
                {
                    self.open.send_if_modified(|open| open.remove(id).is_some());
                }
            }
            // We ask nothing, and rmcp would hang up on an answer that came before the handshake.
            JsonRpcMessage::Response(_) | JsonRpcMessage::Error(_) => return None,
        }
        Some(message)
    }
}
