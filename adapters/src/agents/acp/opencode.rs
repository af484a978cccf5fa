//! Counting opencode's tokens. Over ACP it reports only those of a turn's last request, so the session's total is read
//! from `opencode export`.

use std::time::Duration;

use ekiden_schemas::run::Usage;
use serde_json::Value;
use tokio::io::AsyncReadExt;

use crate::agents::{
    Host, Launch, Process,
    output::MAX_MESSAGE,
    process::{self, with_arguments},
    report,
};

const TIMEOUT: Duration = Duration::from_secs(30);

/// The command that prints a session, given the one that speaks ACP.
pub(super) fn export_command(command: &[String], session: &str) -> Option<Vec<String>> {
    let subcommand = command.iter().rposition(|word| word == "acp").filter(|index| *index > 0)?;
    Some(with_arguments(&command[..subcommand], ["export", session]))
}

/// The tokens of the whole session that `export` prints.
pub(super) async fn session_tokens(host: &dyn Host, export: Vec<String>) -> Option<Usage> {
    let launch = Launch { command: export, ..Launch::default() };
    let Process { stdin, stdout, mut stderr, exit } = process::start(host, launch).await.ok()?;
    drop(stdin);
    // The totals come before the messages, which may be large.
    let mut start = Vec::new();
    let read = async { stdout.take(MAX_MESSAGE as u64).read_to_end(&mut start).await };
    let ignore = async { tokio::io::copy(&mut stderr, &mut tokio::io::sink()).await };
    let _ = tokio::time::timeout(TIMEOUT, process::wait_and_drain(exit, async { tokio::join!(read, ignore) })).await;
    let start = String::from_utf8_lossy(&start);
    let (_, info) = start.split_once("\"info\":")?;
    let info: Value = serde_json::Deserializer::from_str(info).into_iter().next()?.ok()?;
    let tokens = info.get("tokens")?;
    let cached = report::count(&tokens["cache"], &["read", "write"]);
    Some(Usage {
        input_tokens: report::count(tokens, &["input"]).saturating_add(cached),
        cache_read_tokens: report::count(&tokens["cache"], &["read"]),
        cache_write_tokens: report::count(&tokens["cache"], &["write"]),
        output_tokens: report::count(tokens, &["output", "reasoning"]),
        ..Usage::default()
    })
}
