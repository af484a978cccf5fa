//! The preset `openclaw`: one `openclaw agent exec`, which needs no gateway.

use std::{collections::BTreeMap, path::PathBuf, sync::Arc};

use async_trait::async_trait;
use ekiden_schemas::config::Toolset;
use serde_json::{Value, json};

use super::{
    Agent, Ending, Host, Launch, SERVER, Setup, Turn,
    output::{MAX_TEXT, Tail},
    process::{self, Stdout, with_arguments},
    report,
};

pub(super) struct OpenClaw {
    command: Vec<String>,
    user_config: Option<PathBuf>,
    setup: Setup,
    host: Arc<dyn Host>,
}

impl OpenClaw {
    pub(super) fn new(command: Vec<String>, env: &BTreeMap<String, String>, setup: Setup, host: Arc<dyn Host>) -> Self {
        let path = |name: &str| env.get(name).map(PathBuf::from).or_else(|| std::env::var_os(name).map(PathBuf::from));
        let state = path("OPENCLAW_STATE_DIR")
            .or_else(|| Some(path("OPENCLAW_HOME").or_else(|| path("HOME"))?.join(".openclaw")));
        let user_config = path("OPENCLAW_CONFIG_PATH").or_else(|| Some(state?.join("openclaw.json")));
        Self { command, user_config: user_config.filter(|file| file.exists()), setup, host }
    }

    /// Writes a config that includes the user's and adds our server.
    fn launch(&self) -> std::io::Result<Launch> {
        let Setup { server, model, files, toolsets, .. } = &self.setup;
        let mut config = json!({
            "tools": {"toolSearch": false, "deny": denied(toolsets)},
            "mcp": {"servers": {SERVER: {"command": server.first(), "args": server.get(1..)}}},
        });
        let mut env = Vec::new();
        if let Some(user_config) = &self.user_config {
            let folder = user_config.parent().unwrap_or(user_config).to_string_lossy();
            env.push(("OPENCLAW_INCLUDE_ROOTS".to_owned(), folder.into_owned()));
            config["$include"] = json!(user_config.to_string_lossy());
        }
        let file = files.join("openclaw.json");
        std::fs::write(&file, config.to_string())?;
        let file = file.to_string_lossy();
        let arguments = ["agent", "exec", "--config", &file, "--message-file", "-", "--json", "--code-mode", "direct"];
        // OpenClaw's default timeout of ten minutes is turned off, since the run has its own limits.
        let more = ["--timeout", "0"].into_iter().chain(model.iter().flat_map(|model| ["--model", model]));
        Ok(Launch { command: with_arguments(&self.command, arguments.into_iter().chain(more)), env })
    }

    async fn try_turn(&self, prompt: &str) -> Result<Turn, Ending> {
        let launch =
            self.launch().map_err(|error| Ending::NotStarted(format!("Its config was not written: {error}")))?;
        let mut stdout = Tail::new(MAX_TEXT);
        let exit = process::run(&*self.host, launch, prompt, Stdout::Text(&mut stdout)).await?;
        let Ok(result) = serde_json::from_str::<Value>(&stdout.text()) else { return Err(exit.into_failure()) };
        let ending = match result["error"]["message"].as_str() {
            _ if result["ok"] == true => Ending::Normal,
            Some(message) => report::failure(message),
            None => exit.into_failure(),
        };
        let mut turn = Turn { text: result["final"].as_str().unwrap_or_default().trim().to_owned(), ..ending.into() };
        turn.usage.input_tokens = report::count(&result["usage"], &["input", "cacheRead", "cacheWrite"]);
        turn.usage.cache_read_tokens = report::count(&result["usage"], &["cacheRead"]);
        turn.usage.cache_write_tokens = report::count(&result["usage"], &["cacheWrite"]);
        turn.usage.output_tokens = report::count(&result["usage"], &["output"]);
        turn.usage.cost_usd = result["costUsd"].as_f64();
        Ok(turn)
    }
}

#[async_trait]
impl Agent for OpenClaw {
    async fn turn(&mut self, prompt: &str) -> Turn {
        self.try_turn(prompt).await.unwrap_or_else(Turn::from)
    }
}

/// The tools to deny: those for subagents and other sessions, and those outside these toolsets. OpenClaw adds them to
/// the user's own list.
fn denied(toolsets: &[Toolset]) -> Vec<&'static str> {
    let groups = [
        (Toolset::Read, &["read", "ls"][..]),
        (Toolset::Edit, &["write", "edit", "apply_patch"]),
        (Toolset::Terminal, &["group:runtime", "terminal"]),
        (Toolset::Web, &["group:web", "browser"]),
    ];
    let withheld = groups.into_iter().filter(|(toolset, _)| !toolsets.contains(toolset)).flat_map(|(_, tools)| tools);
    withheld.copied().chain(["group:sessions"]).collect()
}
