//! JSON-RPC messages on a stream, framed and screened alike for every protocol.

mod outgoing;
mod screen;

use std::{io, pin::pin};

use ekiden_schemas::Reader;
use futures_util::{Sink, SinkExt, Stream, StreamExt, sink, stream};
pub(super) use outgoing::Outgoing;
pub(super) use screen::{Fault, Head, MAX_MESSAGE_BYTES, Screen, Screened};
use tokio::{
    io::{AsyncBufRead, AsyncBufReadExt, AsyncWriteExt, BufReader},
    sync::mpsc,
};
use tokio_util::sync::CancellationToken;

/// A connection as a protocol sees it: one JSON text to an item.
pub(super) struct Wire {
    /// Ends when the client will send nothing more.
    pub(super) incoming: mpsc::Receiver<String>,
    /// While it is full, none of the client's own messages are read.
    pub(super) outgoing: Outgoing,
}

/// What a transport has read.
pub(super) enum Arrival {
    Message(Result<Screened, Fault>),
    /// The connection is gone both ways. A stream that merely ends is still answered.
    HangUp,
}

/// Runs a protocol on stdin and stdout, one message to a line.
pub(super) async fn stdio<F: Future>(reader: Reader, protocol: impl FnOnce(Wire) -> F) -> F::Output {
    let (input, output) = rmcp::transport::io::stdio_pipes();
    let arrivals = stream::unfold(BufReader::with_capacity(64 << 10, input), |mut input| async {
        let line = read_line(&mut input).await.inspect_err(|error| tracing::warn!(%error, "stdin cannot be read"));
        Some((Arrival::Message(line.ok()??.finish()), input))
    });
    let lines = sink::unfold(output, |mut output, line: String| async {
        output.write_all((line + "\n").as_bytes()).await?;
        output.flush().await.map(|()| output)
    });
    carry(arrivals, lines, reader, protocol).await
}

/// The next line that is not blank, or none at the end of the input.
async fn read_line(input: &mut (impl AsyncBufRead + Unpin)) -> io::Result<Option<Screen>> {
    let mut line = Screen::default();
    loop {
        let bytes = input.fill_buf().await?;
        let length = io::BufRead::skip_until(&mut &*bytes, b'\n')?;
        if length == 0 {
            return Ok((!line.is_blank()).then_some(line));
        }
        line.feed(&bytes[..length]);
        let is_whole = bytes[length - 1] == b'\n';
        input.consume(length);
        if is_whole && !line.is_blank() {
            return Ok(Some(line));
        } else if is_whole {
            line = Screen::default();
        }
    }
}

/// Runs a protocol to its end over a transport, and answers the messages that fail the screening.
pub(super) async fn carry<F: Future>(
    arrivals: impl Stream<Item = Arrival>,
    sink: impl Sink<String>,
    reader: Reader,
    protocol: impl FnOnce(Wire) -> F,
) -> F::Output {
    let (arrived, incoming) = mpsc::channel(1);
    let (outgoing, mut unsent) = outgoing::channel();
    let over = &CancellationToken::new();
    let answers = outgoing.clone();
    let reading = over.run_until_cancelled(async move {
        let mut arrivals = pin!(arrivals);
        while answers.has_room().await {
            match arrivals.next().await {
                Some(Arrival::Message(Ok(message))) => drop(arrived.send(message.text).await),
                Some(Arrival::Message(Err(fault))) => _ = answers.send(fault.response(reader).to_string()).await,
                Some(Arrival::HangUp) => return over.cancel(),
                None => return,
            }
        }
    });
    let writing = async move {
        let mut sink = pin!(sink);
        loop {
            let (message, _room) = tokio::select! {
                biased;
                Some(queued) = unsent.next() => queued,
                () = over.cancelled() => break,
            };
            if sink.send(message).await.is_err() {
                // A sink that has failed must not be used again.
                return over.cancel();
            }
        }
        drop(unsent);
        sink.close().await.ok();
    };
    let speaking = async {
        let _over = over.drop_guard_ref();
        protocol(Wire { incoming, outgoing }).await
    };
    tokio::join!(speaking, reading, writing).0
}
