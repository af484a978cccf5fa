//! TCP connections. The three protocol stacks each own their sockets, so what must hold for all is done beneath them:
//! counting connections, closing one, and keeping a slow reader from growing our memory.

use std::{
    io::{self, ErrorKind, Write},
    net::SocketAddr,
    pin::Pin,
    sync::{Arc, Mutex, PoisonError},
    task::{Context, Poll, Waker, ready},
    time::Duration,
};

use axum::{
    extract::connect_info::Connected,
    serve::{IncomingStream, Listener},
};
use futures_util::FutureExt;
use rustix::{
    net::sockopt,
    process::{Resource, Rlimit, getrlimit, setrlimit},
};
use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    net::{TcpListener, TcpStream},
    sync::{OwnedSemaphorePermit, Semaphore},
    time::Sleep,
};
use tokio_util::{
    sync::{CancellationToken, WaitForCancellationFutureOwned},
    task::AbortOnDropHandle,
};

use crate::doors::rpc::CallLimits;

const MAX_CONNECTIONS: u32 = 2000;
/// How long a connection may stay without showing a token, or without reading what it is sent.
const TIME_LIMIT: Duration = Duration::from_mins(1);

/// A handle on the connection that a request came by.
#[derive(Clone, Default)]
pub(super) struct Connection {
    closed: CancellationToken,
    /// The task that will close the connection.
    closer: Arc<Mutex<Option<AbortOnDropHandle<()>>>>,
    pub(super) rpc_limits: CallLimits,
}

impl Connection {
    pub(super) fn close_unless_admitted(&self) {
        self.close_after(tokio::time::sleep(TIME_LIMIT));
    }

    /// Replaces any earlier reason to close, since a proxy sends many callers' requests down one connection.
    pub(super) fn close_after(&self, reason: impl Future<Output = ()> + Send + 'static) {
        let closed = self.closed.clone();
        let task = AbortOnDropHandle::new(crate::tools::spawn(reason.map(move |()| closed.cancel())));
        *self.closer.lock().unwrap_or_else(PoisonError::into_inner) = Some(task);
    }
}

impl Connected<IncomingStream<'_, ConnectionListener>> for Connection {
    fn connect_info(stream: IncomingStream<'_, ConnectionListener>) -> Self {
        stream.io().connection.clone()
    }
}

pub(super) struct ConnectionListener {
    pub(super) address: SocketAddr,
    listener: TcpListener,
    permits: Arc<Semaphore>,
}

impl ConnectionListener {
    pub(super) async fn bind(address: SocketAddr) -> io::Result<Self> {
        // Shells commonly allow 256 or 1024 open files, and the store must still get its own when we are full.
        // The connection of a run on a worker has a FIFO too.
        let files = getrlimit(Resource::Nofile);
        let wanted = u64::from(4 * MAX_CONNECTIONS);
        if files.current.is_some_and(|current| current < wanted) {
            let current = Some(files.maximum.map_or(wanted, |maximum| maximum.min(wanted)));
            setrlimit(Resource::Nofile, Rlimit { current, ..files })?;
        }
        let listener = TcpListener::bind(address).await?;
        Ok(Self {
            address: listener.local_addr()?,
            listener,
            permits: Arc::new(Semaphore::new(MAX_CONNECTIONS as usize)),
        })
    }

    /// Resolves once no connection is open.
    pub(super) fn all_closed(&self) -> impl Future<Output = ()> + use<> {
        self.permits.clone().acquire_many_owned(MAX_CONNECTIONS).map(drop)
    }
}

impl Listener for ConnectionListener {
    type Io = Socket;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Socket, SocketAddr) {
        loop {
            let (stream, peer) = Listener::accept(&mut self.listener).await;
            match self.permits.clone().try_acquire_owned() {
                Ok(permit) => return (Socket::new(stream, permit), peer),
                Err(_) => drop(refuse_as_full(stream)),
            }
        }
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        Ok(self.address)
    }
}

fn refuse_as_full(stream: TcpStream) -> io::Result<()> {
    let why = format!("The server has its limit of {MAX_CONNECTIONS} connections. Try again later.\n");
    let head = format!("HTTP/1.1 503 Service Unavailable\r\nconnection: close\r\ncontent-length: {}", why.len());
    stream.into_std()?.write_all(format!("{head}\r\n\r\n{why}").as_bytes())
}

pub(super) struct Socket {
    stream: TcpStream,
    connection: Connection,
    /// One for each direction, since different tasks may read and write.
    read_closed: Pin<Box<WaitForCancellationFutureOwned>>,
    write_closed: Pin<Box<WaitForCancellationFutureOwned>>,
    /// Set while the peer is not reading, and meanwhile we take nothing from it either.
    stall: Option<Stall>,
    _permit: OwnedSemaphorePermit,
}

struct Stall {
    deadline: Pin<Box<Sleep>>,
    reader: Option<Waker>,
}

impl Socket {
    fn new(stream: TcpStream, permit: OwnedSemaphorePermit) -> Self {
        // The kernel finds a peer that has vanished, so an idle connection costs no timer here.
        sockopt::set_socket_keepalive(&stream, true).and_then(|()| sockopt::set_tcp_keepidle(&stream, TIME_LIMIT)).ok();
        stream.set_nodelay(true).ok();
        let connection = Connection::default();
        connection.close_unless_admitted();
        let closed = || Box::pin(connection.closed.clone().cancelled_owned());
        Self { stream, read_closed: closed(), write_closed: closed(), connection, stall: None, _permit: permit }
    }
}

impl AsyncRead for Socket {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        if self.read_closed.poll_unpin(cx).is_ready() {
            return Poll::Ready(Err(ErrorKind::ConnectionAborted.into()));
        }
        if let Some(stall) = &mut self.stall {
            stall.reader = Some(cx.waker().clone());
            return Poll::Pending;
        }
        Pin::new(&mut self.stream).poll_read(cx, buffer)
    }
}

impl AsyncWrite for Socket {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        if self.write_closed.poll_unpin(cx).is_ready() {
            return Poll::Ready(Err(ErrorKind::ConnectionAborted.into()));
        }
        let written = Pin::new(&mut self.stream).poll_write(cx, bytes);
        if written.is_ready() {
            if let Some(reader) = self.stall.take().and_then(|stall| stall.reader) {
                reader.wake();
            }
            return written;
        }
        let begun = || Stall { deadline: Box::pin(tokio::time::sleep(TIME_LIMIT)), reader: None };
        ready!(self.stall.get_or_insert_with(begun).deadline.poll_unpin(cx));
        self.connection.closed.cancel();
        Poll::Ready(Err(ErrorKind::TimedOut.into()))
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
