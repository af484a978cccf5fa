//! Plain JSON-RPC, on HTTP and WebSocket: each tool is a method, and `events_subscribe` streams events.

use std::{sync::Arc, time::Instant};

use axum::{
    extract::Request,
    response::IntoResponse,
    routing::{MethodRouter, any},
};
use ekiden_schemas::{
    Code, Refusal,
    admin::{Events, ListEvents},
};
use futures_util::FutureExt;
use jsonrpsee::{
    Extensions, Methods, PendingSubscriptionSink, ResponsePayload, RpcModule,
    core::SubscriptionResult,
    server::{BatchRequestConfig, Server, ServerConfig, stop_channel},
    types::{ErrorCode, ErrorObject, Params},
};
use serde_json::{Map, Value, value::to_raw_value};
use tokio::sync::Semaphore;
use tower::ServiceExt;

use super::{
    serve::{self, Visitor},
    wire::{MAX_MESSAGE_BYTES, Screen},
};
use crate::{
    Result,
    engine::Engine,
    tools::{Reply, TOOLS, Tool, Turns},
};

const MAX_BATCH: u32 = 100;
const MAX_SUBSCRIPTIONS: u32 = 64;
const MAX_REPLY_BYTES: u32 = 128 << 20;
/// On one connection, as is the next.
const MAX_OPEN_CALLS: usize = 1024;
const UNREAD_MESSAGES: u32 = 4;

/// Paces the calls of one connection. jsonrpsee starts a task for each as fast as they arrive.
#[derive(Clone)]
pub(super) struct Pace {
    open: Arc<Semaphore>,
    turns: Turns,
}

impl Default for Pace {
    fn default() -> Self {
        Self { open: Arc::new(Semaphore::new(MAX_OPEN_CALLS)), turns: Turns::default() }
    }
}

pub(super) fn route(engine: &Engine) -> MethodRouter {
    let config = ServerConfig::builder()
        .max_request_body_size(MAX_MESSAGE_BYTES.try_into().unwrap_or(u32::MAX))
        .max_response_body_size(MAX_REPLY_BYTES)
        // The listener counts them, for all doors together.
        .max_connections(u32::MAX)
        .max_subscriptions_per_connection(MAX_SUBSCRIPTIONS)
        .set_batch_request_config(BatchRequestConfig::Limit(MAX_BATCH))
        .set_message_buffer_capacity(UNREAD_MESSAGES);
    let (stop, handle) = stop_channel();
    tokio::spawn(engine.closing.clone().cancelled_owned().map(move |()| handle.stop()));
    let service = Server::builder().set_config(config.build()).to_service_builder().build(methods(), stop);
    any(move |request: Request| async move {
        match service.oneshot(request).await {
            Ok(response) => response.into_response(),
            Err(error) => serve::refuse(Code::Internal.because(error.to_string())),
        }
    })
}

fn methods() -> Methods {
    let mut module = RpcModule::new(());
    for tool in TOOLS.iter() {
        let registered = module.register_async_method(tool.name, move |params, _, request| call(tool, params, request));
        registered.expect("no two tools have one name");
    }
    let events = |params, pending, _, request| subscribe(params, pending, request);
    module
        .register_subscription("events_subscribe", "event", "events_unsubscribe", events)
        .expect("these are no tools");
    module.into()
}

async fn call(
    tool: &'static Tool,
    params: Params<'static>,
    request: Extensions,
) -> ResponsePayload<'static, Map<String, Value>> {
    let (Some(visitor), Some(pace)) = (request.get::<Visitor>(), request.get::<Pace>()) else {
        return ErrorCode::InternalError.into();
    };
    let refused = |refusal| ResponsePayload::success(Reply::<Value>::from(refusal).into_json());
    let Ok(_open) = pace.open.try_acquire() else {
        return refused(
            Code::Limit.because(format!("This connection has {MAX_OPEN_CALLS} open calls. Read some replies first.")),
        );
    };
    let (reply, turn) = match arguments(visitor, &params) {
        Ok(arguments) => visitor.session.call_in_turn(tool.name, arguments, &pace.turns).await,
        Err(refusal) => return refused(refusal),
    };
    let (payload, sent) = ResponsePayload::success(reply.into_json()).notify_on_completion();
    tokio::spawn(sent.map(|_| drop(turn)));
    payload
}

fn arguments(visitor: &Visitor, params: &Params) -> Result<Value> {
    visitor.guest.count(Instant::now())?;
    let screened = Screen::whole(params.as_str().unwrap_or("null").as_bytes())
        .map_err(|fault| Code::Limit.because(fault.message))?;
    match serde_json::from_str(&screened.text) {
        // Many clients send an empty list for no parameters.
        Ok(Value::Array(items)) if items.is_empty() => Ok(Value::Null),
        Ok(arguments) => Ok(arguments),
        Err(error) => Err(Code::Invalid.because(format!("The parameters cannot be read: {error}."))),
    }
}

/// Takes the arguments of `events_list`. It reads on from the store as fast as the client does, so it drops nothing.
async fn subscribe(
    params: Params<'static>,
    pending: PendingSubscriptionSink,
    request: Extensions,
) -> SubscriptionResult {
    let visitor = request.get::<Visitor>().ok_or("The request has no caller.")?;
    let session = &visitor.session;
    let begun = async {
        let changes = session.engine.changes().await?;
        let asked = ListEvents { wait_seconds: None, ..Tool::read(arguments(visitor, &params)?)? };
        Ok::<_, Refusal>((changes, session.look(asked.clone()).await?, asked))
    };
    let (mut changes, mut found, asked) = match begun.await {
        Ok(begun) => begun,
        Err(refusal) => {
            let error = ErrorObject::owned(ErrorCode::InvalidParams.code(), refusal.to_string().clone(), Some(refusal));
            pending.reject(error).await;
            return Ok(());
        }
    };
    let sink = pending.accept().await?;
    loop {
        let Events { events, last_id } = found;
        for event in &events {
            sink.send(to_raw_value(event)?).await?;
        }
        if events.is_empty() {
            tokio::select! {
                () = changes.next() => {}
                () = sink.closed() => return Ok(()),
                () = session.engine.closing.cancelled() => return Ok(()),
            }
        }
        found = session.look(ListEvents { after: Some(last_id), ..asked.clone() }).await?;
    }
}
