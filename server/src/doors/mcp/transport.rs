//! rmcp on a [`Wire`]. Its own transports ignore what they cannot read, and drop replies soon after the input ends.

use std::{collections::HashMap, io};

use rmcp::{
    RoleServer, ServiceExt,
    model::{ClientJsonRpcMessage, ClientNotification, ClientRequest, JsonRpcMessage, RequestId, ServerJsonRpcMessage},
    service::ServerInitializeError,
    transport::Transport,
};
use tokio::sync::watch;

use super::{Door, without_null_arguments};
use crate::doors::wire::{Fault, Head, Wire};

/// Further requests stay unread until one of these is answered.
const MAX_OPEN_REQUESTS: usize = 1024;
/// What a request counts for if its answer is not cut to a page.
const UNCUT_WEIGHT: usize = 128;

/// Serves one client until it has gone, or has been answered all that it asked. `on_end` is called when its input ends.
pub(super) async fn serve(door: Door, wire: Wire, on_end: impl FnOnce() + Send + 'static) {
    let outgoing = wire.outgoing.clone();
    let transport = Messages { wire, open: watch::Sender::default(), unsent: None, on_end: Some(Box::new(on_end)) };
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
}

impl Transport<RoleServer> for Messages {
    type Error = io::Error;

    fn send(&mut self, message: ServerJsonRpcMessage) -> impl Future<Output = io::Result<()>> + Send + 'static {
        let (outgoing, open) = (self.wire.outgoing.clone(), self.open.clone());
        async move {
            // If the client has gone, `serve` ends for that reason.
            outgoing.send(serde_json::to_string(&message)?).await;
            if let Some((_, Some(id))) = message.into_result() {
                open.send_if_modified(|open| open.remove(&id).is_some());
            }
            Ok(())
        }
    }

    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        loop {
            if let Some(fault) = &self.unsent {
                self.wire.outgoing.send(fault.response().to_string()).await?;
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
            let why = "This is no MCP request. Send one object, not a batch, with \"jsonrpc\": \"2.0\", an `id`, a \
                `method`, and an object as `params`.";
            self.unsent = (!is_notification).then(|| Fault::invalid(id, why.to_owned()));
            return None;
        };
        match &message {
            JsonRpcMessage::Request(request) => {
                let is_uncut = matches!(request.request, ClientRequest::ReadResourceRequest(_));
                let weight = if is_uncut { UNCUT_WEIGHT } else { 1 };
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
