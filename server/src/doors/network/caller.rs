//! The caller of a request that the guard has let in.

use std::{future::ready, sync::Arc, time::Instant};

use axum::{
    extract::{
        WebSocketUpgrade,
        ws::{Message, WebSocket},
    },
    response::Response,
};

use futures_util::{SinkExt, Stream, StreamExt, stream, stream::SplitStream};
use tokio_tungstenite::tungstenite;

use super::TokenState;
use crate::{
    doors::wire::{self, Arrival, Fault, MAX_MESSAGE_BYTES, Screen, Screened, Wire},
    tools::{Group, Session},
};

/// Found among the extensions of every guarded request.
#[derive(Clone)]
pub(in crate::doors) struct NetworkCaller {
    pub(in crate::doors) session: Arc<Session>,
    pub(in crate::doors) token: Arc<TokenState>,
    /// The tools to offer over MCP.
    pub(in crate::doors) groups: Vec<Group>,
}

impl NetworkCaller {
    /// Runs a protocol on a WebSocket, one message to a frame. When the server shuts down, its input ends.
    pub(in crate::doors) fn upgrade<F>(
        self,
        upgrade: WebSocketUpgrade,
        protocol: impl FnOnce(Wire) -> F + Send + 'static,
    ) -> Response
    where
        F: Future<Output = ()> + Send + 'static,
    {
        // The default buffer of 128 KiB would be most of what a connection costs.
        let upgrade =
            upgrade.read_buffer_size(4096).max_message_size(MAX_MESSAGE_BYTES).max_frame_size(MAX_MESSAGE_BYTES);
        upgrade.on_upgrade(move |socket| {
            let (sink, frames) = socket.split();
            let shutdown = self.session.shutdown().clone().cancelled_owned();
            let sink = sink.with(|text: String| ready(Ok::<_, axum::Error>(Message::text(text))));
            let reader = self.session.reader();
            wire::carry(self.arrivals(frames).take_until(shutdown), sink, reader, protocol)
        })
    }

    fn arrivals(self, frames: SplitStream<WebSocket>) -> impl Stream<Item = Arrival> {
        let messages = frames.filter_map(move |frame| {
            ready(match frame {
                Ok(Message::Text(text)) => Some(Screen::whole(text.as_bytes()).and_then(|message| self.count(message))),
                Ok(_) => None,
                // Any error is the stream's last item.
                Err(error) => {
                    let is_too_large =
                        matches!(error.into_inner().downcast_ref(), Some(tungstenite::Error::Capacity(_)));
                    is_too_large.then(|| Err(Fault::too_large()))
                }
            })
        });
        messages.map(Arrival::Message).chain(stream::iter([Arrival::HangUp]))
    }

    fn count(&self, message: Screened) -> Result<Screened, Fault> {
        match self.token.count_request(Instant::now()) {
            Ok(()) => Ok(message),
            Err(refusal) => Err(Fault::invalid(message.head().id, refusal)),
        }
    }
}
