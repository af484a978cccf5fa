//! The preset `claude`: one `claude -p` for each turn.

use std::sync::Arc;

use async_trait::async_trait;
use ekiden_schemas::{config::Toolset, run::Usage};
use serde_json::{Value, json};

use super::{
    Agent, Ending, Host, Launch, SERVER, Setup, Turn, Vendor,
    output::{MAX_TEXT, Tail, call_line, one_line, result_lines},
    process::{self, Stdout, quoted, with_arguments},
    report,
};

pub(super) struct Claude {
    command: Vec<String>,
    setup: Setup,
    host: Arc<dyn Host>,
    session: Option<String>,
    /// Claude Code reports the turn's tokens, but the conversation's cost.
    cost_usd: Option<f64>,
}

impl Claude {
    pub(super) fn new(command: Vec<String>, setup: Setup, host: Arc<dyn Host>) -> Self {
        let (session, spent) = setup.resumed();
        Self { command, setup, host, session, cost_usd: spent.cost_usd }
    }

    fn launch(&self) -> Launch {
        let Setup { server, hook, model, toolsets, .. } = &self.setup;
        let server = json!({"command": server.first(), "args": server.get(1..), "alwaysLoad": true});
        let servers = json!({"mcpServers": {SERVER: server}}).to_string();
        let hook =
            json!({"type": "command", "command": quoted(hook), "timeout": Vendor::Claude.hook_timeout_seconds()});
        let settings = json!({"disableAllHooks": false, "hooks": {"PreToolUse": [{"hooks": [hook]}]}}).to_string();
        let (tools, ours) = (tools(toolsets).join(","), format!("mcp__{SERVER}"));
        let options = [
            ("--output-format", Some("stream-json")),
            ("--mcp-config", Some(&servers)),
            ("--settings", Some(&settings)),
            ("--tools", Some(&tools)),
            // The hook's answer beats these three, which hold if an administrator has turned hooks off.
            ("--allowedTools", Some(&ours)),
            ("--permission-mode", Some("acceptEdits")),
            ("--permission-prompts", Some("none")),
            ("--model", model.as_deref()),
            ("--resume", self.session.as_deref()),
        ];
        let options = options.into_iter().filter_map(|(flag, value)| Some([flag, value?])).flatten();
        let arguments = ["-p", "--verbose", "--strict-mcp-config"].into_iter().chain(options);
        Launch { command: with_arguments(&self.command, arguments), env: vec![bounded_retries()] }
    }
}

#[async_trait]
impl Agent for Claude {
    async fn turn(&mut self, prompt: &str) -> Turn {
        let launch = self.launch();
        let mut heard = Heard::new(&*self.host, &mut self.session);
        let exit = process::run(&*self.host, launch, prompt, Stdout::Events(&mut |event| heard.hear(event))).await;
        let ending = heard.ending.unwrap_or_else(|| exit.map_or_else(|ending| ending, process::Exit::into_failure));
        let usage = Usage { cost_usd: report::cost_growth(&mut self.cost_usd, heard.usage.cost_usd), ..heard.usage };
        Turn { text: heard.text.text(), usage, ending }
    }

    fn conversation(&self) -> Option<&str> {
        self.session.as_deref()
    }
}

/// Claude Code's own tools in these toolsets. Those for subagents are in none.
pub(super) fn tools(toolsets: &[Toolset]) -> Vec<&'static str> {
    let of = |toolset: &Toolset| match toolset {
        Toolset::Read => &["Read", "Glob", "Grep"][..],
        Toolset::Edit => &["Edit", "Write", "NotebookEdit"],
        Toolset::Terminal => &["Bash"],
        Toolset::Web => &["WebFetch", "WebSearch"],
    };
    toolsets.iter().flat_map(of).copied().collect()
}

/// Left alone, Claude Code retries a rate limit or a bad key for three minutes.
pub(super) fn bounded_retries() -> (String, String) {
    ("CLAUDE_CODE_MAX_RETRIES".to_owned(), "3".to_owned())
}

/// One turn's `stream-json`, so far.
struct Heard<'a> {
    host: &'a dyn Host,
    session: &'a mut Option<String>,
    text: Tail,
    /// The kind of the API error that took the place of the last message.
    error: Option<String>,
    usage: Usage,
    ending: Option<Ending>,
}

impl<'a> Heard<'a> {
    fn new(host: &'a dyn Host, session: &'a mut Option<String>) -> Self {
        Self { host, session, text: Tail::new(MAX_TEXT), error: None, usage: Usage::default(), ending: None }
    }

    fn hear(&mut self, event: &Value) {
        let blocks = event["message"]["content"].as_array().into_iter().flatten();
        match (event["type"].as_str(), event["subtype"].as_str()) {
            (Some("system"), Some("init")) => *self.session = event["session_id"].as_str().map(str::to_owned),
            (Some("system"), Some("api_retry")) => {
                self.host.transcribe(&format!("[The model gave {}; retrying.]\n", event["error_status"]));
            }
            (Some("assistant"), _) => {
                self.error = event["error"].as_str().map(str::to_owned);
                blocks.for_each(|block| self.hear_assistant(block));
            }
            (Some("user"), _) => {
                for result in blocks.filter(|block| block["type"] == "tool_result").map(|block| &block["content"]) {
                    let text = result.as_str().or(result[0]["text"].as_str());
                    self.host.transcribe(&result_lines(text.unwrap_or_default()));
                }
            }
            (Some("result"), _) => self.hear_result(event),
            _ => {}
        }
    }

    fn hear_assistant(&mut self, block: &Value) {
        if let Some(text) = block["text"].as_str() {
            self.text.clear();
            self.text.push(text.as_bytes());
            self.host.transcribe(&format!("{text}\n"));
        } else if let Some(tool) = block["name"].as_str() {
            self.host.transcribe(&call_line(Vendor::Claude.understand(tool, &block["input"], None)));
        }
    }

    fn hear_result(&mut self, result: &Value) {
        let input = ["input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens"];
        self.usage = Usage {
            input_tokens: report::count(&result["usage"], &input),
            output_tokens: report::count(&result["usage"], &["output_tokens"]),
            tool_calls: 0,
            cost_usd: result["total_cost_usd"].as_f64(),
        };
        let said = result["result"].as_str().or(result["errors"][0].as_str());
        let quota = matches!(result["api_error_status"].as_u64(), Some(429 | 529))
            || matches!(self.error.as_deref(), Some("rate_limit" | "billing_error"));
        // A model's failure has the subtype `success`, so only `is_error` tells.
        self.ending = Some(if result["subtype"] == "error_max_turns" {
            Ending::OutOfTurns
        } else if result["is_error"] == true {
            let said = said.unwrap_or("Claude Code failed without a message.");
            if quota { Ending::OutOfQuota(one_line(said)) } else { report::failure(said) }
        } else {
            if let Some(said) = said.filter(|said| !said.is_empty()) {
                self.text.clear();
                self.text.push(said.as_bytes());
            }
            Ending::Normal
        });
    }
}
