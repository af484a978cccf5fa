//! A WebSocket of JSON, whose every read has a time limit.

use std::{
    io::ErrorKind,
    net::TcpStream,
    sync::Arc,
    time::{Duration, Instant},
};

use serde_json::Value;
use tokio_tungstenite::tungstenite::{self, Connector, Error, Message, WebSocket, stream::MaybeTlsStream};
use url::Url;

use super::{Trouble, config::is_private, malformed};
use crate::network::Network;

const CONNECT: Duration = Duration::from_secs(15);
const READ: Duration = Duration::from_millis(500);

pub(super) struct Socket {
    socket: WebSocket<MaybeTlsStream<TcpStream>>,
    heard_at: Instant,
}

pub(super) enum Frame {
    Json(Value),
    /// A ping or a pong.
    Control,
    Silence,
    Closed(u16),
}

impl Socket {
    /// The address may hold a ticket, so no error quotes it.
    pub(super) fn connect(url: &str, network: &Network) -> Result<Self, Trouble> {
        let url = Url::parse(url).ok().filter(|url| is_private(url, "ws")).ok_or_else(malformed)?;
        let failed = |cause: &dyn std::fmt::Display| {
            Trouble::Failed(format!("The service's socket cannot be opened ({cause}). It is reached with no proxy."))
        };
        let addresses = url.socket_addrs(|| None).map_err(|error| failed(&error))?;
        let stream = addresses.iter().find_map(|address| TcpStream::connect_timeout(address, CONNECT).ok());
        let stream = stream.ok_or_else(|| failed(&"no connection"))?;
        let timed = stream.set_read_timeout(Some(CONNECT)).and_then(|()| stream.set_write_timeout(Some(CONNECT)));
        let handle = timed.and_then(|()| stream.try_clone()).map_err(|error| failed(&error))?;
        let tls = (url.scheme() == "wss").then(|| network.tls()).transpose().map_err(|why| failed(&why))?;
        let connector = tls.map_or(Connector::Plain, |tls| Connector::Rustls(Arc::new(tls)));
        let (socket, _) = tungstenite::client_tls_with_config(url.as_str(), stream, None, Some(connector))
            .map_err(|_| failed(&"the handshake failed"))?;
        handle.set_read_timeout(Some(READ)).map_err(|error| failed(&error))?;
        Ok(Self { socket, heard_at: Instant::now() })
    }

    /// Fails once nothing has come for `patience`, since connections die with no sign.
    pub(super) fn read(&mut self, patience: Duration) -> Result<Frame, Trouble> {
        let frame = match self.socket.read() {
            Ok(Message::Text(text)) => Frame::Json(serde_json::from_str(&text).unwrap_or_default()),
            Ok(Message::Close(frame)) => Frame::Closed(frame.map_or(1005, |frame| frame.code.into())),
            Ok(_) => Frame::Control,
            Err(Error::Io(error))
                if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut | ErrorKind::Interrupted) =>
            {
                return if self.heard_at.elapsed() > patience { Err(dropped()) } else { Ok(Frame::Silence) };
            }
            Err(_) => return Err(dropped()),
        };
        self.heard_at = Instant::now();
        Ok(frame)
    }

    pub(super) fn send(&mut self, value: &Value) -> Result<(), Trouble> {
        self.socket.send(Message::text(value.to_string())).map_err(|_| dropped())
    }

    pub(super) fn ping(&mut self) -> Result<(), Trouble> {
        self.socket.send(Message::Ping(Vec::new().into())).map_err(|_| dropped())
    }
}

pub(super) fn dropped() -> Trouble {
    Trouble::Failed("The connection to the service was lost. It is opened again.".to_owned())
}
