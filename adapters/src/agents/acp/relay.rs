//! An ACP agent on behalf of another ACP client, which sees what the agent sends and answers what it asks.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering},
};

use agent_client_protocol::{
    Agent, Client, Error, RawJsonRpcMessage, UntypedMessage, on_receive_request,
    v1::{ConnectionTo, schema::CancelNotification},
};
use async_trait::async_trait;
use futures_util::{FutureExt, StreamExt, future::BoxFuture};
use serde_json::{Value, json};

use super::{
    Dialect, Endpoint,
    connection::{Connection, Transport},
    session::{self, ClientOptions, OpenedSession},
};
use crate::agents::{Ending, Host, Setup};

/// One open session of an agent.
pub struct Relay {
    agent: ConnectionTo<Agent>,
    pub opened: OpenedSession,
}

/// The ACP client that a [`Relay`] works for. It gets the agent's messages as raw JSON, so that fields that ekiden does
/// not know survive.
#[async_trait]
pub trait RelayClient: Send + Sync {
    /// Passes on a notification. The agent is not read meanwhile, so a slow client slows the agent down.
    async fn notify(&self, method: &str, params: Value);

    async fn answer(&self, method: &str, params: Value) -> Result<Value, Error>;

    /// Called when the agent has compacted its conversation.
    fn compacted(&self);
}

impl Relay {
    pub(in crate::agents) async fn open(
        endpoint: Endpoint,
        dialect: Dialect,
        setup: &Setup,
        host: &Arc<dyn Host>,
        client_options: ClientOptions,
        client: Arc<dyn RelayClient>,
    ) -> Result<(Self, BoxFuture<'static, Ending>), Ending> {
        let mut transport = Transport::open(&endpoint, dialect, setup, host).await?;
        // Notifications are taken out ahead of the protocol's own queue, which has no bound.
        let filter = Arc::new(NotificationFilter { client: client.clone(), tokens: AtomicU64::new(0) });
        transport.incoming = transport.incoming.filter_map(move |line| filter.clone().filter(line)).boxed();
        let handlers = Client.v1().on_receive_request(
            async move |request: UntypedMessage, responder, agent: ConnectionTo<Agent>| {
                let client = client.clone();
                agent.spawn(async move {
                    let cancellation = responder.cancellation();
                    let answer = cancellation.run_until_cancelled(client.answer(&request.method, request.params));
                    responder.respond_with_result(answer.await)
                })
            },
            on_receive_request!(),
        );
        let mut connection = Connection::connect(transport, handlers, host).await?;
        let opened = match session::open(
            &connection.agent,
            dialect,
            setup,
            &**host,
            setup.earlier_conversation(),
            client_options,
        )
        .await
        {
            Ok(opened) => opened,
            Err(error) => return Err(connection.explain(&error, dialect).await),
        };
        let relay = Self { agent: connection.agent.clone(), opened };
        let gone = async move {
            tokio::select! {
                () = connection.agent.incoming_closed() => {}
                _ = connection.agent.terminated() => {}
            }
            connection.why_closed().await
        };
        Ok((relay, gone.boxed()))
    }

    /// Sends the agent a request, with the agent's own id for the session added to `params`, which is an object.
    pub async fn request(&self, method: &str, mut params: Value) -> Result<Value, Error> {
        params["sessionId"] = json!(self.opened.session);
        self.agent.send_request(UntypedMessage::new(method, params)?).block_task().await
    }

    /// Asks the agent to end its turn.
    pub fn cancel(&self) {
        // A failure to send is ignored: an agent that is gone has no turn to end.
        self.agent.send_notification(CancelNotification::new(self.opened.session.clone())).ok();
    }

    pub fn is_gone(&self) -> bool {
        self.agent.is_incoming_closed() || self.agent.termination().is_some()
    }
}

struct NotificationFilter {
    client: Arc<dyn RelayClient>,
    /// The tokens in the agent's context, as it last reported them.
    tokens: AtomicU64,
}

impl NotificationFilter {
    /// Sends a notification to the client. Any other line is returned, for the ACP library to handle.
    async fn filter(self: Arc<Self>, line: String) -> Option<String> {
        match serde_json::from_str(&line) {
            Ok(RawJsonRpcMessage::Notification(sent)) if !sent.method.starts_with("$/") => {
                let params = sent.params?.into_value();
                if self.shows_compaction(&params["update"]) {
                    self.client.compacted();
                }
                self.client.notify(&sent.method, params).await;
                None
            }
            _ => Some(line),
        }
    }

    fn shows_compaction(&self, update: &Value) -> bool {
        match update["sessionUpdate"].as_str() {
            Some("compaction_update") => update["status"] == "completed",
            // How Claude's and Codex's adapters tell a client that did not declare `compaction`.
            Some("tool_call") => update["kind"] == "think" && update["title"] == "Compact conversation",
            // Hermes does not announce a compaction, so a context that shrinks by a quarter counts as one.
            Some("usage_update") => match update["used"].as_u64() {
                None | Some(0) => false,
                Some(used) => {
                    let used_before = self.tokens.swap(used, Ordering::Relaxed);
                    used < used_before / 4 * 3
                }
            },
            _ => false,
        }
    }
}
