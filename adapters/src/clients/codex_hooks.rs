//! Asks Codex which hooks it has.
//!
//! Codex skips a hook without a word unless its config holds that hook's hash, and only Codex can say what the hash is.

use std::io;

use serde::Deserialize;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader, Lines};

/// Lists the hooks of a `codex app-server` that has just been started, given its stdin and stdout.
///
/// The caller sets the time limit. The server exits once its stdin is dropped.
pub async fn list(mut stdin: impl AsyncWrite + Unpin, stdout: impl AsyncRead + Unpin) -> io::Result<Vec<Hook>> {
    let mut lines = BufReader::new(stdout).lines();
    let client = json!({"name": "ekiden", "version": env!("CARGO_PKG_VERSION")});
    send(&mut stdin, json!({"id": 1, "method": "initialize", "params": {"clientInfo": client}})).await?;
    answer(&mut lines, 1).await?;
    send(&mut stdin, json!({"method": "initialized"})).await?;
    send(&mut stdin, json!({"id": 2, "method": "hooks/list", "params": {}})).await?;
    let listed: Listed = serde_json::from_value(answer(&mut lines, 2).await?)?;
    Ok(listed.data.into_iter().flat_map(|folder| folder.hooks).collect())
}

/// A hook as Codex sees it.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Hook {
    /// The hook's name under `hooks.state`.
    pub key: String,
    /// The `trusted_hash` that lets it run.
    pub current_hash: String,
    /// Absent for a hook that is not a command.
    pub command: Option<String>,
    enabled: bool,
    trust_status: String,
}

impl Hook {
    /// Whether Codex will run it.
    pub fn is_active(&self) -> bool {
        self.enabled && self.trust_status == "trusted"
    }
}

#[derive(Deserialize)]
struct Listed {
    data: Vec<Folder>,
}

#[derive(Deserialize)]
struct Folder {
    hooks: Vec<Hook>,
}

async fn send(stdin: &mut (impl AsyncWrite + Unpin), message: Value) -> io::Result<()> {
    stdin.write_all(format!("{message}\n").as_bytes()).await?;
    stdin.flush().await
}

async fn answer(lines: &mut Lines<BufReader<impl AsyncRead + Unpin>>, id: u8) -> io::Result<Value> {
    while let Some(line) = lines.next_line().await? {
        let Ok(mut message) = serde_json::from_str::<Value>(&line) else { continue };
        if message["id"] == id && message["method"].is_null() {
            return match message["error"]["message"].as_str() {
                Some(error) => Err(io::Error::other(format!("Codex refused to list its hooks: {error}"))),
                None => Ok(message["result"].take()),
            };
        }
    }
    Err(io::Error::new(io::ErrorKind::UnexpectedEof, "`codex app-server` ended before it listed its hooks"))
}
