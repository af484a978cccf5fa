//! Asking `codex app-server` what `codex exec` must be told.

use std::{io, pin::pin, time::Duration};

use futures_util::StreamExt;
use serde_json::{Value, json};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};

use super::HOOKS_ON;
use crate::{
    agents::{
        Ending, Host, Launch, Process, SERVER, Setup, output,
        process::{self, quoted, with_arguments},
    },
    clients::codex_hooks,
};

const PATIENCE: Duration = Duration::from_secs(30);

/// What Codex makes of the user's config with our hook added.
#[derive(Debug, Default)]
pub(super) struct Survey {
    /// The key and hash under which our hook is trusted. Codex skips an untrusted hook without a word, and the flag
    /// that bypasses trust would run a repository's hooks too.
    pub(super) hook: Option<(String, String)>,
    /// Whether the user's config has our server. Disabling one that it lacks is fatal.
    pub(super) has_our_server: bool,
}

impl Survey {
    pub(super) async fn take(host: &dyn Host, command: &[String], hook: &str, setup: &Setup) -> Result<Self, Ending> {
        let launch =
            Launch { command: with_arguments(command, ["app-server", "-c", HOOKS_ON, "-c", hook]), env: Vec::new() };
        let Process { stdin, stdout, mut stderr, exit } = process::start(host, launch).await?;
        let mut survey = Self::default();
        // `codex exec` repeats whatever the server has to complain of.
        let ignore = async { tokio::io::copy(&mut stderr, &mut tokio::io::sink()).await };
        let pipes = async { tokio::join!(survey.ask(stdin, stdout, setup), ignore) };
        let _ = tokio::time::timeout(PATIENCE, process::drained(exit, pipes)).await;
        if survey.hook.is_none() {
            host.transcribe("[Codex did not take ekiden's hook, so only its sandbox limits this run.]\n");
        }
        Ok(survey)
    }

    async fn ask(
        &mut self,
        mut stdin: impl AsyncWrite + Unpin,
        mut stdout: impl AsyncRead + Unpin,
        setup: &Setup,
    ) -> io::Result<()> {
        let ours = Some(quoted(&setup.hook));
        let hooks = codex_hooks::list(&mut stdin, &mut stdout).await?;
        self.hook = hooks.into_iter().find(|hook| hook.command == ours).map(|hook| (hook.key, hook.current_hash));
        let question = json!({"id": "config", "method": "config/read", "params": {"cwd": setup.cwd.to_string_lossy()}});
        stdin.write_all(format!("{question}\n").as_bytes()).await?;
        let mut lines = pin!(output::lines(stdout));
        while let Some(line) = lines.next().await {
            let message: Value = serde_json::from_str(&line).unwrap_or_default();
            if message["id"] == "config" {
                self.has_our_server = message["result"]["config"]["mcp_servers"][SERVER].is_object();
                break;
            }
        }
        Ok(())
    }
}
