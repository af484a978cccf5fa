//! Plain JSON-RPC, on HTTP and WebSocket: each tool is a method, and `events_subscribe` streams events.

use std::{sync::Arc, time::Instant};

use axum::{
    extract::Request,
    response::IntoResponse,
    routing::{MethodRouter, any},
};
use ekiden_schemas::{
    Code, Reader, Refusal,
    admin::{Events, ListEvents},
    event::Event,
};
use futures_util::FutureExt;
use jsonrpsee::{
    Extensions, Methods, PendingSubscriptionSink, ResponsePayload, RpcModule, SubscriptionSink,
    core::SubscriptionResult,
    server::{BatchRequestConfig, Server, ServerConfig, stop_channel},
    types::{ErrorCode, ErrorObject, Params},
};
use serde_json::{
    Value,
    value::{RawValue, to_raw_value},
};
use tokio::sync::{Mutex, Semaphore};
use tokio_util::sync::CancellationToken;
use tower::ServiceExt;

use super::{
    network::{self, NetworkCaller},
    wire::{MAX_MESSAGE_BYTES, Screen},
};
use crate::{
    Result,
    tools::{Reply, ReplyLimit, TOOLS, Tool},
};

const MAX_BATCH: u32 = 100;
const MAX_SUBSCRIPTIONS: u32 = 64;
const MAX_REPLY_BYTES: u32 = 128 << 20;
/// On one connection.
const MAX_OPEN_CALLS: usize = 1024;
/// How many messages may wait for one connection to read them.
const UNREAD_MESSAGES: u32 = 4;

/// Paces the calls of one connection. jsonrpsee starts a task for each as fast as they arrive.
#[derive(Clone)]
pub(super) struct CallLimits {
    open: Arc<Semaphore>,
    replies: ReplyLimit,
}

impl Default for CallLimits {
    fn default() -> Self {
        Self { open: Arc::new(Semaphore::new(MAX_OPEN_CALLS)), replies: ReplyLimit::default() }
    }
}

pub(super) fn route(shutdown: &CancellationToken) -> MethodRouter {
    let config = ServerConfig::builder()
        .max_request_body_size(MAX_MESSAGE_BYTES.try_into().unwrap_or(u32::MAX))
        .max_response_body_size(MAX_REPLY_BYTES)
        // The listener counts them, for all doors together.
        .max_connections(u32::MAX)
        .max_subscriptions_per_connection(MAX_SUBSCRIPTIONS)
        .set_batch_request_config(BatchRequestConfig::Limit(MAX_BATCH))
        .set_message_buffer_capacity(UNREAD_MESSAGES);
    let (stop, handle) = stop_channel();
    crate::tools::spawn(shutdown.clone().cancelled_owned().map(move |()| handle.stop().unwrap_or_default()));
    let service = Server::builder().set_config(config.build()).to_service_builder().build(methods(), stop);
    any(move |request: Request| async move {
        match service.oneshot(request).await {
            Ok(response) => response.into_response(),
            Err(error) => network::refuse(Code::Internal.because(error.to_string()), Reader::Person),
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
) -> ResponsePayload<'static, Box<RawValue>> {
    let (Some(caller), Some(limits)) = (request.get::<NetworkCaller>(), request.get::<CallLimits>()) else {
        return ErrorCode::InternalError.into();
    };
    let payload = |reply: Reply| match RawValue::from_string(reply.into_json(caller.session.reader())) {
        Ok(object) => ResponsePayload::success(object),
        Err(_) => ErrorCode::InternalError.into(),
    };
    let refused = |refusal: Refusal| payload(refusal.into());
    let Ok(_open) = limits.open.try_acquire() else {
        return refused(
            Code::Limit
                .because(format!("This connection has {MAX_OPEN_CALLS} open calls."))
                .next("Read some replies first."),
        );
    };
    let (reply, permit) = match arguments(caller, &params) {
        Ok(arguments) => caller.session.call_paced(tool.name, arguments, &limits.replies).await,
        Err(refusal) => return refused(refusal),
    };
    let (payload, sent) = payload(reply).notify_on_completion();
    crate::tools::spawn(sent.map(|_| drop(permit)));
    payload
}

fn arguments(caller: &NetworkCaller, params: &Params) -> Result<Value> {
    caller.token.count_request(Instant::now())?;
    let screened = Screen::whole(params.as_str().unwrap_or("null").as_bytes()).map_err(|fault| fault.into_refusal())?;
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
    let caller = request.get::<NetworkCaller>().ok_or("The request has no caller.")?;
    let session = &caller.session;
    let first_read = async {
        let asked = ListEvents { wait_seconds: None, ..Tool::read(arguments(caller, &params)?)? };
        let found = session.call_silently(asked.clone()).await?;
        Ok::<_, Refusal>((asked, found))
    };
    let (asked, found) = match first_read.await {
        Ok(first) => first,
        Err(refusal) => {
            let refused = refusal.reply(session.reader());
            pending
                .reject(ErrorObject::owned(ErrorCode::InvalidParams.code(), refused.error.clone(), Some(refused)))
                .await;
            return Ok(());
        }
    };
    let sink = pending.accept().await?;
    send_events(&sink, &found.events).await?;
    let last_sent = Mutex::new(found.last_id);
    let send_new_events = || async {
        let mut last_sent = last_sent.lock().await;
        loop {
            let Events { events, last_id } =
                session.call_silently(ListEvents { after: Some(*last_sent), ..asked.clone() }).await?;
            *last_sent = last_id;
            if events.is_empty() {
                return Ok(());
            }
            send_events(&sink, &events).await?;
        }
    };
    tokio::select! {
        biased;
        () = sink.closed() => Ok(()),
        refusal = session.on_each_change(send_new_events) => Err(refusal.words(session.reader()).into()),
        () = session.shutdown().cancelled() => Ok(()),
    }
}

async fn send_events(sink: &SubscriptionSink, events: &[Event]) -> Result<()> {
    for event in events {
        let event =
            to_raw_value(event).map_err(|error| Code::Internal.because(format!("An event is not JSON: {error}.")))?;
        sink.send(event).await.map_err(|_| Code::Unavailable.because("The subscriber has gone."))?;
    }
    Ok(())
}
