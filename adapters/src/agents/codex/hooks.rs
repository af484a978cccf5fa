//! Asks Codex which hooks it has.
//!
//! Codex skips a hook without a word unless its config holds that hook's hash, and only Codex can say what the hash is.

use std::io;

use serde::Deserialize;
use serde_json::json;
use tokio::io::{AsyncRead, AsyncWrite};

use crate::rpc::{Peer, client_info};

/// Lists the hooks of a `codex app-server` that has just been started, given its stdin and stdout.
///
/// The caller sets the time limit. The server exits once its stdin is dropped.
pub(crate) async fn list(stdin: impl AsyncWrite + Unpin, stdout: impl AsyncRead + Unpin) -> io::Result<Vec<Hook>> {
    Ok(list_with_version(stdin, stdout).await?.hooks)
}

/// Codex's hooks and its version.
pub(super) struct Listing {
    pub(super) hooks: Vec<Hook>,
    /// The parts of the version number, major first.
    pub(super) version: Vec<u32>,
}

/// As [`list`], with Codex's version.
pub(super) async fn list_with_version(
    stdin: impl AsyncWrite + Unpin,
    stdout: impl AsyncRead + Unpin,
) -> io::Result<Listing> {
    let mut codex = Peer::new(stdin, stdout);
    let greeting = codex.request("initialize", json!({"clientInfo": client_info()})).await?;
    // The user agent has the form `CLIENT/0.177.3 (SYSTEM) ...`.
    let version = greeting["userAgent"].as_str().and_then(|agent| agent.split_once('/')).map_or("", |(_, rest)| rest);
    let version = version.split(['.', ' ', '-']).map_while(|part| part.parse().ok()).collect();
    codex.notify("initialized").await?;
    let listed: Listed = serde_json::from_value(codex.request("hooks/list", json!({})).await?)?;
    let hooks = listed.data.into_iter().flat_map(|folder| folder.hooks).collect();
    Ok(Listing { hooks, version })
}

/// A hook as Codex sees it.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Hook {
    /// The hook's name under `hooks.state`.
    pub(crate) key: String,
    /// The `trusted_hash` that lets it run.
    pub(crate) current_hash: String,
    /// Absent for a hook that is not a command.
    pub(crate) command: Option<String>,
    /// The kind of config that defines it, such as `user` or `project`.
    #[serde(default)]
    pub(crate) source: String,
    enabled: bool,
    trust_status: String,
}

impl Hook {
    /// Whether Codex will run it.
    pub(crate) fn is_active(&self) -> bool {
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
