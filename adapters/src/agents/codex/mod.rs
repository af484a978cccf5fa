//! The preset `codex`: one `codex exec` for each turn.

mod events;
pub(crate) mod hooks;
mod probe;
mod project;
pub(super) mod rollout;

use std::{ops::ControlFlow, sync::Arc};

use async_trait::async_trait;
use ekiden_schemas::{
    config::{Approvals, Toolset},
    run::Usage,
};
use events::EventReader;
use probe::{Probe, TrustedHook};
use serde_json::{Map, Value, json};

use super::{
    Agent, Ending, Host, Launch, RUN_SERVER, Setup, Turn, Vendor,
    process::{self, Exit, Stdout, quoted, with_arguments},
    report,
    wrappers::path_text,
};

/// Turns hooks on, since the user's config may have turned them all off.
const HOOKS_ON: &str = "features.hooks=true";

pub(super) struct Codex {
    command: Vec<String>,
    setup: Setup,
    host: Arc<dyn Host>,
    probe: Option<Probe>,
    thread: Option<String>,
    /// The thread's usage so far. Codex reports only running totals.
    spent: Usage,
}

impl Codex {
    pub(super) fn new(command: Vec<String>, setup: Setup, host: Arc<dyn Host>) -> Self {
        let thread = setup.earlier_conversation();
        let spent = setup.earlier_usage();
        Self { command, setup, host, probe: None, thread, spent }
    }

    fn launch(&self, probe: &Probe, is_distrusted: bool) -> Launch {
        let Setup { cwd, server, model, approvals, toolsets, writable, wrappers, .. } = &self.setup;
        let mut settings = settings(&self.setup);
        settings.insert("approval_policy".to_owned(), json!("never"));
        // Without `omit_tools_from`, most models are not shown the tools' names.
        let server = json!({
            "command": server.first(), "args": server.get(1..), "required": true, "startup_timeout_sec": 60,
            "default_tools_approval_mode": "approve", "omit_tools_from": ["code_mode", "deferred"],
        });
        settings.insert(format!("mcp_servers.{RUN_SERVER}"), server);
        settings.extend(probe.unwanted_servers(&self.setup));
        if is_distrusted {
            let folders = project::folders(cwd);
            let untrusted = folders.iter().map(|folder| (path_text(folder), json!({"trust_level": "untrusted"})));
            settings.insert("projects".to_owned(), untrusted.collect());
        }
        settings.insert("hooks".to_owned(), hooks_table(&self.setup, Some(probe)));
        if probe.has_hook() {
            // Without network access, tests cannot even bind to loopback. It is safe to allow, since our hook decides
            // what runs.
            settings.insert("sandbox_workspace_write.network_access".to_owned(), json!(true));
        }
        let sandbox = match approvals {
            _ if !probe.has_hook() && !toolsets.contains(&Toolset::Edit) => "read-only",
            // ekiden's sandbox takes the place of Codex's.
            _ if wrappers.is_some() => "danger-full-access",
            Approvals::Allow => "danger-full-access",
            Approvals::Safe | Approvals::Ask => "workspace-write",
        };
        let overrides: Vec<_> =
            settings.iter().map(|(key, value)| assignment(key, value)).chain([HOOKS_ON.to_owned()]).collect();
        // Without `-C`, a thread is resumed in the folder in which it began.
        let folder = path_text(cwd);
        let arguments = ["exec", "--json", "--skip-git-repo-check", "-s", sandbox, "-C", &folder]
            .into_iter()
            .chain(model.iter().flat_map(|model| ["-m", model]))
            .chain(overrides.iter().flat_map(|assignment| ["-c", assignment]))
            .chain(writable.iter().filter_map(|folder| folder.to_str()).flat_map(|folder| ["--add-dir", folder]))
            .chain(self.thread.iter().flat_map(|thread| ["resume", thread]))
            .chain(["-"]);
        Launch { command: with_arguments(&self.command, arguments), env: Vec::new() }
    }

    async fn try_turn(&mut self, prompt: &str) -> Result<Turn, Ending> {
        let probe = match self.probe.take() {
            Some(probe) => probe,
            None => Probe::run(&*self.host, &self.command, &self.setup).await?,
        };
        let is_distrusted =
            self.setup.approvals != Approvals::Allow && project::unsafe_config(&self.setup.cwd).is_some();
        let launch = self.launch(&probe, is_distrusted);
        // Codex leaves out the instructions of a project that it does not trust.
        let prompt = &if is_distrusted {
            format!("{prompt}\n\nIf there is an AGENTS.md here, read it first.")
        } else {
            prompt.to_owned()
        };
        let hooked = self.probe.insert(probe).has_hook();
        let mut reader = EventReader::new(&*self.host, hooked, &mut self.thread);
        let mut on_event = |event: &Value| {
            reader.on_event(event);
            ControlFlow::Continue(())
        };
        let exit = process::run(&*self.host, launch, prompt, Stdout::Events(&mut on_event)).await?;
        let ending = reader.ending.unwrap_or_else(|| Exit::into_failure(exit));
        Ok(Turn { text: reader.text.text(), usage: report::growth(&mut self.spent, reader.total), ending })
    }
}

#[async_trait]
impl Agent for Codex {
    async fn turn(&mut self, prompt: &str) -> Turn {
        self.try_turn(prompt).await.unwrap_or_else(Turn::from)
    }
}

/// What every Codex child's config gets, by dotted key.
pub(super) fn settings(setup: &Setup) -> Map<String, Value> {
    let mut settings = Map::new();
    settings.insert("agents.enabled".to_owned(), json!(false));
    // A goal would keep Codex working after its turn.
    settings.insert("features.goals".to_owned(), json!(false));
    settings.insert("features.unbounded_connection_retries".to_owned(), json!(false));
    // The model's provider runs a web search, so no hook could deny it.
    if !setup.toolsets.contains(&Toolset::Web) {
        settings.insert("web_search".to_owned(), json!("disabled"));
    }
    if !setup.toolsets.contains(&Toolset::Terminal) {
        settings.insert("features.shell_tool".to_owned(), json!(false));
    }
    if !setup.hook.is_empty() {
        // A login shell resets PATH, so a command would lack programs that the gate finds.
        settings.insert("allow_login_shell".to_owned(), json!(false));
        settings.insert("features.shell_snapshot".to_owned(), json!(false));
    }
    settings
}

/// What the config of `codex-acp` also needs if its commands are to be confined.
pub(super) async fn confining_settings(
    host: &dyn Host,
    adapter: &[String],
    setup: &Setup,
) -> Result<Map<String, Value>, Ending> {
    if let Some(file) = project::unsafe_config(&setup.cwd) {
        return Err(Ending::NotStarted(format!(
            "codex-acp trusts every project, so what {} names would run unconfined. Use the agent `codex`, or remove the file.",
            file.display()
        )));
    }
    let probe = Probe::run(host, &with_arguments(adapter, ["cli"]), setup).await?;
    let hooks = [("hooks".to_owned(), hooks_table(setup, Some(&probe))), ("features.hooks".to_owned(), json!(true))];
    Ok(hooks.into_iter().chain(probe.unwanted_servers(setup)).collect())
}

fn hook_line(setup: &Setup) -> String {
    quoted(&Vendor::Codex.fail_closed_command(&setup.hook))
}

/// The config table `hooks`: our hook and, once `probe` has given its hash, the entry that trusts it.
fn hooks_table(setup: &Setup, probe: Option<&Probe>) -> Value {
    let hook = json!({"type": "command", "command": hook_line(setup), "timeout": Vendor::Codex.hook_timeout_seconds()});
    // After a call, the same hook gives the model the news that came meanwhile.
    let mut hooks = json!({"PreToolUse": [{"hooks": [hook]}], "PostToolUse": [{"hooks": [hook]}]});
    for TrustedHook { key, hash } in probe.iter().flat_map(|probe| &probe.hooks) {
        hooks["state"][key] = json!({"trusted_hash": hash, "enabled": true});
    }
    if let Some(probe) = probe
        && setup.wrappers.is_some()
    {
        for key in &probe.other_hooks {
            hooks["state"][key] = json!({"enabled": false});
        }
    }
    hooks
}

/// The value of a `-c`, which is TOML.
fn assignment(key: &str, value: &Value) -> String {
    format!("{key}={}", toml(value))
}

fn toml(value: &Value) -> toml_edit::Value {
    match value {
        Value::Bool(flag) => (*flag).into(),
        Value::Number(number) => number.as_i64().unwrap_or_default().into(),
        Value::String(text) => text.into(),
        Value::Null => "".into(),
        Value::Array(items) => items.iter().map(toml).collect(),
        Value::Object(fields) => fields.iter().map(|(key, value)| (key.as_str(), toml(value))).collect(),
    }
}
