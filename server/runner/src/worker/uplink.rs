//! One process's connection to the server. It lives on a thread of its own, is opened when there is something to ask,
//! and after a cut asks again whatever has no answer yet.

use std::{
    cell::Cell,
    pin::pin,
    time::{Duration, Instant},
};

use ekiden_adapters::network::{Network, WebSocket};
use ekiden_schemas::{
    Code, Home, Refusal, Refused, json,
    protocol::{AnswerFrame, MAX_FRAME_BYTES, RequestFrame, WorkerRequest},
};
use futures_util::{SinkExt, StreamExt};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::mpsc;
use tokio_tungstenite::tungstenite::{self, Message, client::IntoClientRequest, protocol::WebSocketConfig};

use super::{
    files::Identity,
    lease::{self, Lease},
};
use crate::Result;

const MAX_PING_INTERVAL: Duration = Duration::from_secs(5);
const MAX_PAUSE: Duration = Duration::from_secs(2);
/// A link that is slower than this counts as cut.
const MIN_BYTES_A_SECOND: usize = 50_000;

/// When a process stops waiting for a server that it cannot reach.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Patience {
    Unlimited,
    /// Once the lease has lapsed, or after this long.
    WithinLease(Duration),
}

pub(super) struct Uplink {
    requests: mpsc::UnboundedSender<OpenRequest>,
}

struct OpenRequest {
    id: String,
    frame: String,
    /// Takes an answer, and tells whether it wants more.
    deliver: Box<dyn FnMut(Result<Value>) -> bool + Send>,
}

impl Uplink {
    pub(super) fn start(home: &Home, identity: Identity, network: Network, patience: Patience) -> Result<Self> {
        let (requests, incoming) = mpsc::unbounded_channel();
        let cannot_start = |error| Code::Unavailable.because(format!("No connection can be opened: {error}."));
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(cannot_start)?;
        let connection = Connection { home: home.clone(), identity, network, patience, incoming, open: Vec::new() };
        std::thread::Builder::new().spawn(move || runtime.block_on(connection.serve())).map_err(cannot_start)?;
        Ok(Self { requests })
    }

    fn send(&self, request: WorkerRequest, mut deliver: Box<dyn FnMut(Result<Value>) -> bool + Send>) {
        let id = format!("{:032x}", fastrand::u128(..));
        let refusal = match serde_json::to_string(&RequestFrame { id: id.clone(), request }) {
            Ok(frame) if frame.len() <= MAX_FRAME_BYTES => {
                return drop(self.requests.send(OpenRequest { id, frame, deliver }));
            }
            Ok(_) => Code::Limit.because("A worker sends at most 40 MiB at once.").next("Split it up."),
            Err(error) => Code::Invalid.because(format!("This cannot be sent to the server: {error}.")),
        };
        deliver(Err(refusal));
    }

    pub(super) fn call_blocking<T: DeserializeOwned>(&self, request: WorkerRequest) -> Result<T> {
        let (sender, receiver) = std::sync::mpsc::channel();
        self.send(request, Box::new(move |answer| sender.send(answer).is_ok_and(|()| false)));
        typed(receiver.recv().ok())
    }

    pub(super) async fn call<T: DeserializeOwned>(&self, request: WorkerRequest) -> Result<T> {
        let (sender, mut receiver) = mpsc::unbounded_channel();
        self.send(request, Box::new(move |answer| sender.send(answer).is_ok_and(|()| false)));
        typed(receiver.recv().await)
    }

    /// For a request that is answered again and again. A refusal is its last answer, of which `on_end` hears at once.
    pub(super) fn subscribe(&self, request: WorkerRequest, on_end: impl Fn() + Send + 'static) -> Subscription {
        let (sender, receiver) = mpsc::unbounded_channel();
        let deliver = move |answer: Result<Value>| {
            let goes_on = answer.as_ref().inspect_err(|_| on_end()).is_ok();
            sender.send(answer).is_ok() && goes_on
        };
        self.send(request, Box::new(deliver));
        Subscription(receiver)
    }
}

pub(super) struct Subscription(mpsc::UnboundedReceiver<Result<Value>>);

impl Subscription {
    pub(super) async fn next<T: DeserializeOwned>(&mut self) -> Result<T> {
        typed(self.0.recv().await)
    }
}

fn typed<T: DeserializeOwned>(answer: Option<Result<Value>>) -> Result<T> {
    let value = answer.unwrap_or_else(|| Err(Refusal::after_panic()))?;
    json::from_value(&value).map_err(|error| Code::Internal.because(format!("The server's answer is wrong: {error}.")))
}

struct Connection {
    home: Home,
    identity: Identity,
    network: Network,
    patience: Patience,
    incoming: mpsc::UnboundedReceiver<OpenRequest>,
    /// In the order in which they were made.
    open: Vec<OpenRequest>,
}

enum Failure {
    Cut(String),
    /// Asking again would change nothing.
    Refused(Refusal),
}

impl From<tungstenite::Error> for Failure {
    fn from(error: tungstenite::Error) -> Self {
        let tungstenite::Error::Http(response) = &error else { return Self::Cut(error.to_string()) };
        // A proxy may answer anything while the server is down, so only ekiden's own word is final.
        match serde_json::from_slice(response.body().as_deref().unwrap_or_default()) {
            Ok(Refused { error, code: code @ (Code::Forbidden | Code::Invalid) }) => Self::Refused(code.because(error)),
            Ok(Refused { error, .. }) => Self::Cut(error),
            Err(_) => Self::Cut(error.to_string()),
        }
    }
}

impl Connection {
    async fn serve(mut self) {
        while let Some(first) = self.incoming.recv().await {
            self.open.push(first);
            let heard_at = Cell::new(Instant::now());
            let home = self.home.clone();
            let patience = self.patience;
            let refusal = tokio::select! {
                biased;
                refusal = give_up(&home, patience, &heard_at) => Some(refusal),
                refusal = self.answer_all(&heard_at) => refusal.err(),
            };
            for (mut request, refusal) in self.open.drain(..).zip(refusal.iter().cycle()) {
                (request.deliver)(Err(refusal.clone()));
            }
        }
    }

    /// Returns once nothing has been asked for a while.
    async fn answer_all(&mut self, heard_at: &Cell<Instant>) -> Result<()> {
        let mut told = None;
        loop {
            let ping = Lease::load(&self.home)
                .map_or(MAX_PING_INTERVAL, |lease| lease.renewal_interval().min(MAX_PING_INTERVAL));
            let began = Instant::now();
            let why = match self.converse(ping, heard_at).await {
                Ok(()) => return Ok(()),
                Err(Failure::Refused(refusal)) => return Err(refusal),
                Err(Failure::Cut(why)) => why,
            };
            // An agent would read its own call's warnings as output.
            if self.patience == Patience::Unlimited && (heard_at.get() > began || told.as_ref() != Some(&why)) {
                tracing::warn!("the server cannot be reached, and is tried again: {why}");
                told = Some(why);
            }
            let longest = (heard_at.get().elapsed() / 2).clamp(Duration::from_millis(100), MAX_PAUSE.min(ping));
            tokio::time::sleep(longest.mul_f64(0.5 + fastrand::f64() / 2.0)).await;
        }
    }

    async fn converse(&mut self, ping: Duration, heard_at: &Cell<Instant>) -> Result<(), Failure> {
        let max_silence = ping * 3;
        let silent = || Failure::Cut("it does not answer".to_owned());
        let mut socket = tokio::time::timeout(max_silence, self.connect()).await.map_err(|_| silent())??;
        let send = async |socket: &mut WebSocket, message: Message| {
            let limit = max_silence + Duration::from_secs((message.len() / MIN_BYTES_A_SECOND) as u64);
            Ok::<_, Failure>(tokio::time::timeout(limit, socket.send(message)).await.map_err(|_| silent())??)
        };
        for request in &self.open {
            send(&mut socket, Message::text(&request.frame)).await?;
        }
        heard_at.set(Instant::now());
        let mut silent_ticks = 0;
        let mut tick = pin!(tokio::time::sleep(ping));
        loop {
            tokio::select! {
                Some(request) = self.incoming.recv() => {
                    let message = Message::text(&request.frame);
                    self.open.push(request);
                    send(&mut socket, message).await?;
                }
                message = socket.next() => {
                    let message = message.ok_or_else(|| Failure::Cut("it closed the connection".to_owned()))??;
                    heard_at.set(Instant::now());
                    silent_ticks = 0;
                    if let Message::Text(text) = message {
                        self.deliver(&text)?;
                    }
                }
                () = &mut tick => {
                    silent_ticks += 1;
                    if self.open.is_empty() {
                        return Ok(());
                    } else if silent_ticks > 3 {
                        return Err(silent());
                    }
                    send(&mut socket, Message::Ping(Vec::new().into())).await?;
                    tick.set(tokio::time::sleep(ping));
                }
            }
        }
    }

    async fn connect(&self) -> Result<WebSocket, Failure> {
        let mut request = self.identity.url.as_str().into_client_request()?;
        let bearer = format!("Bearer {}", self.identity.token).parse();
        let bearer = bearer.map_err(|_| Failure::Refused(Code::Invalid.because("EKIDEN_TOKEN is no token.")))?;
        request.headers_mut().insert("authorization", bearer);
        let limits = WebSocketConfig::default().read_buffer_size(4096).max_frame_size(None);
        Ok(self.network.websocket(request, limits).await?)
    }

    fn deliver(&mut self, text: &str) -> Result<(), Failure> {
        let AnswerFrame { id, answer } = serde_json::from_str(text).map_err(|error| {
            Failure::Refused(
                Code::Invalid.because(format!("What answers at this address is no `ekiden serve`: {error}.")),
            )
        })?;
        if let Some(index) = self.open.iter().position(|request| request.id == id)
            && !(self.open[index].deliver)(answer)
        {
            self.open.remove(index);
        }
        Ok(())
    }
}

async fn give_up(home: &Home, patience: Patience, heard_at: &Cell<Instant>) -> Refusal {
    let Patience::WithinLease(limit) = patience else { return std::future::pending().await };
    let too_long = async {
        while let Some(left) = limit.checked_sub(heard_at.get().elapsed()) {
            tokio::time::sleep(left).await;
        }
    };
    tokio::select! {
        () = lease::lapsed(home) => {
            Code::Superseded.because("This machine no longer has its lease, so its runs are over.").next("End your turn now.")
        }
        () = too_long => Code::Unavailable.because("The server cannot be reached.").next("Try again in a moment."),
    }
}
