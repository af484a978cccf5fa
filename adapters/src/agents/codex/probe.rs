//! Asking `codex app-server` for the hooks and MCP servers in the user's config, which `codex exec` is then told to
//! trust or to turn off.

use std::{io, pin::pin, time::Duration};

use ekiden_schemas::config::Approvals;
use futures_util::StreamExt;
use serde_json::{Value, json};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};

use super::{
    HOOKS_ON, assignment, hook_line,
    hooks::{self, Listing},
    hooks_table,
};
use crate::agents::{
    Ending, Host, Launch, Process, SERVER, Setup, output,
    process::{self, with_arguments},
};

/// An older Codex may ignore a hook's new command, or hand it to a shell of the model's own making.
const OLDEST_TO_CONFINE: [u32; 2] = [0, 172];

const TIMEOUT: Duration = Duration::from_secs(30);

/// What Codex reports of the user's config with our hook added.
#[derive(Debug, Default)]
pub(super) struct Probe {
    /// How to trust our hook for each of its events, if Codex took it. Codex silently skips an untrusted hook, and the flag that bypasses
    /// trust would run a repository's hooks too.
    pub(super) hooks: Vec<TrustedHook>,
    /// The keys of the other hooks. They could rewrite a command after ours has, or run the workspace's code.
    pub(super) other_hooks: Vec<String>,
    /// The MCP servers in the user's config. Codex fails if it is told to disable one that is not there.
    servers: Vec<String>,
}

/// The entry under `hooks.state` that makes Codex trust a hook.
#[derive(Debug)]
pub(super) struct TrustedHook {
    pub(super) key: String,
    pub(super) hash: String,
}

impl Probe {
    /// Asks Codex. Fails if commands are to be confined and Codex did not take our hook, since the hook is what
    /// confines them.
    pub(super) async fn run(host: &dyn Host, command: &[String], setup: &Setup) -> Result<Self, Ending> {
        let hook = &assignment("hooks", &hooks_table(setup, None));
        let launch =
            Launch { command: with_arguments(command, ["app-server", "-c", HOOKS_ON, "-c", hook]), env: Vec::new() };
        let Process { stdin, stdout, mut stderr, exit } = process::start(host, launch).await?;
        let mut probe = Self::default();
        // The app server's stderr is dropped, since `codex exec` prints the same warnings.
        let ignore = async { tokio::io::copy(&mut stderr, &mut tokio::io::sink()).await };
        let pipes = async { tokio::join!(probe.ask(stdin, stdout, setup), ignore) };
        let _ = tokio::time::timeout(TIMEOUT, process::wait_and_drain(exit, pipes)).await;
        if !probe.has_hook() && setup.wrappers.is_some() {
            return Err(Ending::NotStarted(
                "Codex did not take ekiden's hook, so its commands cannot be confined. Update Codex to 0.172 or later, and see that its \
                 managed config allows hooks; or give the profile approvals = \"allow\"."
                    .to_owned(),
            ));
        } else if !probe.has_hook() {
            host.transcribe("[Codex did not take ekiden's hook, so only its sandbox limits this run.]\n");
        }
        Ok(probe)
    }

    pub(super) fn has_hook(&self) -> bool {
        !self.hooks.is_empty()
    }

    /// The settings that turn off the user's entry for our server, and under `safe` every other: their tools would be
    /// denied, and they start in the workspace, whose code they may load.
    pub(super) fn unwanted_servers(&self, setup: &Setup) -> impl Iterator<Item = (String, Value)> {
        let unwanted = self.servers.iter().filter(|name| *name == SERVER || setup.approvals == Approvals::Safe);
        unwanted.map(|name| (format!("mcp_servers.{name}.enabled"), json!(false)))
    }

    async fn ask(
        &mut self,
        mut stdin: impl AsyncWrite + Unpin,
        mut stdout: impl AsyncRead + Unpin,
        setup: &Setup,
    ) -> io::Result<()> {
        let line = Some(hook_line(setup));
        let Listing { hooks, version } = hooks::list_with_version(&mut stdin, &mut stdout).await?;
        for hook in hooks {
            let gives_brief = hook.source != "project"
                && hook.command.as_ref().is_some_and(|command| command.contains(" hook codex"));
            if hook.command != line {
                if !gives_brief {
                    self.other_hooks.push(hook.key);
                }
            } else if setup.wrappers.is_none() || version[..] >= OLDEST_TO_CONFINE[..] {
                self.hooks.push(TrustedHook { key: hook.key, hash: hook.current_hash });
            }
        }
        let question = json!({"id": "config", "method": "config/read", "params": {}});
        stdin.write_all(format!("{question}\n").as_bytes()).await?;
        let mut lines = pin!(output::lines(stdout));
        while let Some(line) = lines.next().await {
            let message: Value = serde_json::from_str(&line).unwrap_or_default();
            if message["id"] == "config" {
                let servers = message["result"]["config"]["mcp_servers"].as_object();
                self.servers = servers.into_iter().flat_map(|servers| servers.keys().cloned()).collect();
                break;
            }
        }
        Ok(())
    }
}
