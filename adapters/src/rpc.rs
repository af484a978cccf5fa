//! Just enough JSON-RPC to ask a program a question or two over its stdio.

use std::io;

use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader, Lines};

pub(crate) struct Peer<W, R> {
    stdin: W,
    lines: Lines<BufReader<R>>,
}

impl<W: AsyncWrite + Unpin, R: AsyncRead + Unpin> Peer<W, R> {
    pub(crate) fn new(stdin: W, stdout: R) -> Self {
        Self { stdin, lines: BufReader::new(stdout).lines() }
    }

    /// Sends a request and waits for its result. The method is also the request's id, so each method can be sent only
    /// once.
    pub(crate) async fn request(&mut self, method: &str, params: Value) -> io::Result<Value> {
        self.send(json!({"jsonrpc": "2.0", "id": method, "method": method, "params": params})).await?;
        while let Some(line) = self.lines.next_line().await? {
            let Ok(mut message) = serde_json::from_str::<Value>(&line) else { continue };
            if message["id"] == method {
                return match message["error"]["message"].as_str() {
                    Some(error) => Err(io::Error::other(format!("it refused `{method}`: {error}"))),
                    None => Ok(message["result"].take()),
                };
            }
        }
        Err(io::Error::new(io::ErrorKind::UnexpectedEof, format!("it ended without answering `{method}`")))
    }

    pub(crate) async fn notify(&mut self, method: &str) -> io::Result<()> {
        self.send(json!({"jsonrpc": "2.0", "method": method})).await
    }

    async fn send(&mut self, message: Value) -> io::Result<()> {
        self.stdin.write_all(format!("{message}\n").as_bytes()).await?;
        self.stdin.flush().await
    }
}

/// ekiden's name and version, for an `initialize` request.
pub(crate) fn client_info() -> Value {
    json!({"name": "ekiden", "version": env!("CARGO_PKG_VERSION")})
}
