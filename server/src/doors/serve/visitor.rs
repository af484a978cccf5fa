//! A request that the guard has let in.

use std::{future::ready, sync::Arc, time::Instant};

use axum::{
    extract::{
        WebSocketUpgrade,
        ws::{Message, WebSocket},
    },
    http::Uri,
    response::Response,
};
use clap::ValueEnum;
use ekiden_adapters::agents::Vendor;
use ekiden_schemas::{BoardName, Code};
use futures_util::{SinkExt, Stream, StreamExt, stream, stream::SplitStream};
use tokio_tungstenite::tungstenite;

use super::Guest;
use crate::{
    Result,
    doors::wire::{self, Arrival, Fault, MAX_MESSAGE_BYTES, Screen, Screened, Wire},
    text,
    tools::{Group, Session},
};

/// Found among the extensions of every guarded request.
#[derive(Clone)]
pub(in crate::doors) struct Visitor {
    pub(in crate::doors) session: Arc<Session>,
    pub(in crate::doors) guest: Arc<Guest>,
    /// The tools to offer over MCP.
    pub(in crate::doors) groups: Vec<Group>,
}

/// What the flags of `ekiden mcp` say, said in a URL's query.
pub(super) struct Options {
    pub(super) client: Option<Vendor>,
    pub(super) board: Option<BoardName>,
    pub(super) groups: Vec<Group>,
}

impl Visitor {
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
            let closing = self.session.engine.closing.clone().cancelled_owned();
            let sink = sink.with(|text: String| ready(Ok::<_, axum::Error>(Message::text(text))));
            wire::carry(self.arrivals(frames).take_until(closing), sink, protocol)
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
        match self.guest.count(Instant::now()) {
            Ok(()) => Ok(message),
            Err(refusal) => Err(Fault::invalid(message.head().id, refusal.to_string())),
        }
    }
}

impl Options {
    pub(super) fn of(uri: &Uri) -> Result<Self> {
        let mut options = Self { client: None, board: None, groups: Group::value_variants().to_vec() };
        for (name, value) in url::form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes()) {
            let wrong = |wanted| {
                Code::Invalid.because(format!("`{name}` in the URL is {wanted}, not `{}`.", text::headline(&value)))
            };
            match &*name {
                "client" => {
                    options.client = Some(value.to_lowercase().parse().map_err(|_| wrong("claude, codex or hermes"))?);
                }
                "board" => options.board = Some(value.parse().map_err(|_| wrong("a board's slug"))?),
                "tools" => {
                    let groups = value.split(',').map(|group| Group::from_str(group, true)).collect::<Result<_, _>>();
                    options.groups = groups.map_err(|_| wrong("a list of kanban, delegate and memory"))?;
                }
                // A route may have parameters of its own.
                _ => {}
            }
        }
        Ok(options)
    }
}
