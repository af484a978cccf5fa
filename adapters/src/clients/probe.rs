//! Short runs of outside programs, to see that they work.

use std::{ffi::OsStr, io, process::Stdio, time::Duration};

use serde_json::json;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    process::{ChildStdin, ChildStdout, Command},
    time::timeout,
};

use super::hook;
use crate::rpc::{Peer, client_info};

const TIMEOUT: Duration = Duration::from_mins(1);
/// How long a program gets to exit by itself once its stdin is closed.
const GRACE: Duration = Duration::from_secs(2);

/// A command from a program and its arguments. `words` must not be empty.
pub(super) fn command(words: &[impl AsRef<OsStr>]) -> Command {
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]).stdin(Stdio::null()).kill_on_drop(true);
    command
}

/// Runs a command to its end. A failure holds the last line of its stderr.
pub(super) async fn succeeds(command: &mut Command) -> io::Result<()> {
    let output = timeout(TIMEOUT, command.output()).await??;
    if output.status.success() {
        return Ok(());
    }
    let stderr_text = String::from_utf8_lossy(&output.stderr);
    Err(io::Error::other(stderr_text.trim().lines().last().map_or_else(|| output.status.to_string(), str::to_owned)))
}

/// Starts a command, and lets `talk` have its stdin and stdout.
pub(super) async fn with_stdio<T, F: Future<Output = io::Result<T>>>(
    command: &mut Command,
    talk: impl FnOnce(ChildStdin, ChildStdout) -> F,
) -> io::Result<T> {
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
    let (stdin, stdout) = child.stdin.take().zip(child.stdout.take()).expect("both are piped");
    let outcome = timeout(TIMEOUT, talk(stdin, stdout)).await;
    timeout(GRACE, child.wait()).await.ok();
    outcome?
}

/// How many tools an MCP server offers.
pub(super) async fn count_tools(server: &[String]) -> io::Result<usize> {
    with_stdio(&mut command(server), async |stdin, stdout| {
        let mut server = Peer::new(stdin, stdout);
        let hello = json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client_info()});
        server.request("initialize", hello).await?;
        server.notify("notifications/initialized").await?;
        let listed = server.request("tools/list", json!({})).await?;
        listed["tools"].as_array().map(Vec::len).ok_or_else(|| io::Error::other("it listed no tools"))
    })
    .await
}

/// Runs our hook as a client would at the start of a conversation.
pub(super) async fn gives_brief(hook: &[String]) -> io::Result<()> {
    with_stdio(&mut command(hook), async |mut stdin, mut stdout| {
        stdin.write_all(b"{}").await?;
        drop(stdin);
        let mut output = String::new();
        stdout.read_to_string(&mut output).await?;
        hook::is_answer(&output).then_some(()).ok_or_else(|| io::Error::other("it gave no brief"))
    })
    .await
}
