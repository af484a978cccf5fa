//! ACP, as an agent in front of a profile's agent.
//!
//! ACP has no way to offer a client tools. So the agent behind each session gets them as an MCP server, and the client
//! gets them as slash commands and as `_ekiden/tools/*`.

mod client;
mod commands;
mod conversation;
mod feed;
mod history;
mod methods;
mod plan;

use std::{sync::Arc, time::Duration};

use agent_client_protocol::{Error, ErrorCode, RawJsonRpcMessage, RawJsonRpcParams};
use axum::{
    Extension,
    extract::{Query, WebSocketUpgrade},
    response::Response,
};
use ekiden_schemas::{Code, Refusal};
use futures_util::{StreamExt, stream::FuturesUnordered};
use serde::Deserialize;
use serde_json::{Value, json};

use self::{client::Client, methods::Door};
use super::{
    serve::Visitor,
    wire::{self, Wire},
};
use crate::{Result, ctx::Ctx, engine, tools::Session};

/// Requests of one client that may be under way at once.
const MAX_IN_FLIGHT: usize = 256;
/// How long a client that has closed its end may still be answered.
const PARTING: Duration = Duration::from_secs(2);

/// What a client has chosen for its new sessions.
#[derive(Debug, Deserialize)]
pub(super) struct Choice {
    profile: Option<String>,
}

/// Serves one client on stdin and stdout, until it goes away.
pub(crate) fn serve_stdio(session: Arc<Session>, profile: Option<String>) -> Result<()> {
    let runtime = engine::runtime()?;
    runtime.block_on(async {
        tokio::spawn(session.engine.clone().keep_time());
        tokio::spawn(session.clone().keep_claims());
        wire::stdio(|wire| serve(session, profile, true, wire)).await;
    });
    runtime.shutdown_background();
    Ok(())
}

/// `GET /acp`.
pub(super) async fn upgrade(
    Extension(visitor): Extension<Visitor>,
    Query(Choice { profile }): Query<Choice>,
    socket: WebSocketUpgrade,
) -> Response {
    let session = visitor.session.clone();
    visitor.upgrade(socket, |wire| serve(session, profile, false, wire))
}

async fn serve(session: Arc<Session>, profile: Option<String>, is_local: bool, wire: Wire) {
    let Wire { mut incoming, outgoing } = wire;
    let door = Door::new(session, Client::new(outgoing, is_local), profile);
    let mut in_flight = FuturesUnordered::new();
    loop {
        let line = tokio::select! {
            // Each message is begun before the next is read, so a cancellation never overtakes its prompt.
            biased;
            Some(()) = in_flight.next() => continue,
            line = incoming.recv() => line,
        };
        let Some(line) = line else { break };
        match serde_json::from_str(&line) {
            Ok(RawJsonRpcMessage::Response(response)) => door.client.settle(response),
            Ok(RawJsonRpcMessage::Notification(sent)) => door.notice(&sent.method, &value(sent.params)),
            Ok(RawJsonRpcMessage::Request(request)) if in_flight.len() < MAX_IN_FLIGHT => {
                in_flight.push(door.answer(request.id, request.method, value(request.params)));
            }
            Ok(RawJsonRpcMessage::Request(request)) => {
                let refusal = Code::Limit.because(format!("{MAX_IN_FLIGHT} requests are under way. Wait for one."));
                door.client.refuse(request.id, refused(refusal));
            }
            Err(_) => {
                let error = "A message must be one JSON-RPC 2.0 request, notification or response, and no batch.";
                let id = serde_json::from_str::<Value>(&line).ok().filter(|sent| sent.get("method").is_some());
                let id = id.and_then(|mut sent| serde_json::from_value(sent["id"].take()).ok());
                let id = id.unwrap_or(agent_client_protocol::RawJsonRpcId::Null);
                door.client.refuse(id, Error::new(ErrorCode::INVALID_REQUEST, error));
            }
        }
    }
    door.client.forget_questions();
    tokio::time::timeout(PARTING, in_flight.count()).await.ok();
    door.close().await;
}

fn value(params: Option<RawJsonRpcParams>) -> Value {
    params.map_or_else(|| json!({}), RawJsonRpcParams::into_value)
}

/// A refusal as a JSON-RPC error, with our own code as its data.
fn refused(refusal: Refusal) -> Error {
    let code = match refusal.code() {
        Code::Invalid => ErrorCode::INVALID_PARAMS,
        Code::NotFound => ErrorCode::RESOURCE_NOT_FOUND,
        Code::Forbidden | Code::Limit | Code::Conflict => ErrorCode::INVALID_REQUEST,
        _ => ErrorCode::INTERNAL_ERROR,
    };
    Error::new(code, refusal.to_string()).data(json!({"code": refusal.code()}))
}

/// Applies a rule that is no tool, as the caller.
async fn read<T: Send + 'static>(
    caller: &Arc<Session>,
    rule: impl FnOnce(&Ctx) -> Result<T> + Send + 'static,
) -> Result<T, Error> {
    let caller = caller.clone();
    engine::blocking(move || caller.engine.read(&caller.scope()?, rule)).await.map_err(refused)
}

/// As [`read`], and commits.
async fn write<T: Send + 'static>(
    caller: &Arc<Session>,
    rule: impl FnOnce(&Ctx) -> Result<T> + Send + 'static,
) -> Result<T, Error> {
    let caller = caller.clone();
    engine::blocking(move || Ok(caller.engine.write(&caller.scope()?, rule)?.0)).await.map_err(refused)
}
