//! ACP, as an agent in front of a profile's agent.
//!
//! ACP has no way to offer a client tools. So the agent behind each session gets them as an MCP server, and the client
//! gets them as slash commands and as `_ekiden/tools/*`.

mod client;
mod conversation;
mod failure;
mod feed;
mod history;
mod methods;
mod plan;
mod slash;

use std::{sync::Arc, time::Duration};

use agent_client_protocol::{Error, ErrorCode, RawJsonRpcMessage, RawJsonRpcParams};
use axum::{
    Extension,
    extract::{Query, WebSocketUpgrade},
    response::Response,
};
use ekiden_schemas::Code;
use futures_util::{StreamExt, stream::FuturesUnordered};
use serde::Deserialize;
use serde_json::{Value, json};

use self::{
    client::{Client, Location},
    failure::Failure,
    methods::Door,
};
use super::{
    network::NetworkCaller,
    wire::{self, Wire},
};
use crate::{
    Result,
    tools::{self, Session},
};

/// Requests of one client that may be under way at once.
const MAX_IN_FLIGHT: usize = 256;
/// How long a client that has closed its end may still be answered.
const CLOSING_GRACE: Duration = Duration::from_secs(2);

/// What a client has chosen for its new sessions.
#[derive(Debug, Deserialize)]
pub(super) struct UrlOptions {
    profile: Option<String>,
}

/// Serves one client on stdin and stdout, until it goes away.
pub(crate) fn serve_stdio(session: Arc<Session>, profile: Option<String>) -> Result<()> {
    let runtime = tools::runtime()?;
    runtime.block_on(async {
        crate::tools::spawn(session.clone().run_in_background());
        wire::stdio(session.reader(), |wire| serve(session, profile, Location::ThisMachine, wire)).await;
    });
    runtime.shutdown_background();
    Ok(())
}

/// `GET /acp`.
pub(super) async fn upgrade(
    Extension(caller): Extension<NetworkCaller>,
    Query(UrlOptions { profile }): Query<UrlOptions>,
    socket: WebSocketUpgrade,
) -> Response {
    let session = caller.session.clone();
    caller.upgrade(socket, |wire| serve(session, profile, Location::Network, wire))
}

async fn serve(session: Arc<Session>, profile: Option<String>, location: Location, wire: Wire) {
    let Wire { mut incoming, outgoing } = wire;
    let reader = session.reader();
    let door = Door::new(session, Client::new(outgoing, location), profile);
    let mut in_flight = FuturesUnordered::new();
    loop {
        let message = tokio::select! {
            // Each message is begun before the next is read, so a cancellation never overtakes its prompt.
            biased;
            Some(()) = in_flight.next() => continue,
            message = incoming.recv() => message,
        };
        let Some(message) = message else { break };
        match serde_json::from_str(&message) {
            Ok(RawJsonRpcMessage::Response(response)) => door.client.deliver(response),
            Ok(RawJsonRpcMessage::Notification(sent)) => door.handle_notification(&sent.method, &value(sent.params)),
            Ok(RawJsonRpcMessage::Request(request)) if in_flight.len() < MAX_IN_FLIGHT => {
                in_flight.push(door.answer(request.id, request.method, value(request.params)));
            }
            Ok(RawJsonRpcMessage::Request(request)) => {
                let refusal =
                    Code::Limit.because(format!("{MAX_IN_FLIGHT} requests are under way.")).next("Wait for one.");
                door.client.refuse(request.id, Failure::from(refusal).into_error(reader));
            }
            Err(_) => {
                let error = "A message must be one JSON-RPC 2.0 request, notification or response, and no batch.";
                let id = serde_json::from_str::<Value>(&message).ok().filter(|sent| sent.get("method").is_some());
                let id = id.and_then(|mut sent| serde_json::from_value(sent["id"].take()).ok());
                let id = id.unwrap_or(agent_client_protocol::RawJsonRpcId::Null);
                door.client.refuse(id, Error::new(ErrorCode::INVALID_REQUEST, error));
            }
        }
    }
    door.client.forget_questions();
    tokio::time::timeout(CLOSING_GRACE, in_flight.count()).await.ok();
    door.close().await;
}

fn value(params: Option<RawJsonRpcParams>) -> Value {
    params.map_or_else(|| json!({}), RawJsonRpcParams::into_value)
}
