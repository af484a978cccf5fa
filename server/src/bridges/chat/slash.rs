//! Slash commands in a chat.

use ekiden_schemas::chat::Message;

use super::Bridge;
use crate::{Result, commands};

/// Each command's name, and the command line's word for it.
const COMMANDS: [(&str, &str); 6] = [
    ("status", "status"),
    ("kanban", "kanban"),
    ("delegate", "delegate"),
    ("agents", "runs"),
    ("checkpoint", "checkpoint"),
    ("handoff", "handoff"),
];

/// The command line that a message stands for, if it calls one of our commands.
pub(super) fn find(text: &str) -> Option<String> {
    let line = text.trim().strip_prefix('/')?;
    let (name, arguments) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
    let (_, word) = COMMANDS.iter().find(|(known, _)| known.eq_ignore_ascii_case(name))?;
    Some(format!("{word} {arguments}"))
}

/// Runs it beside the listener, since a command may wait for minutes.
pub(super) fn start(bridge: &Bridge, message: &Message, line: String) -> Result<()> {
    let Some(command) = bridge.session.begin_command(message)? else { return Ok(()) };
    let session = bridge.session.clone();
    bridge.runtime.spawn(async move {
        let output = match shlex::split(&line) {
            Some(words) => commands::slash::run(command.author, words).await,
            None => commands::slash::UNCLOSED_QUOTE.to_owned(),
        };
        if let Ok(Err(refusal)) = tokio::task::spawn_blocking(move || session.finish_command(command.id, &output)).await
        {
            tracing::warn!(%refusal, "a command's output did not reach its chat");
        }
    });
    Ok(())
}
