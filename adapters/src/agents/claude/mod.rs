//! The preset `claude`: one `claude -p` for each turn.

mod project;
mod settings;
mod usage;

use std::{io, ops::ControlFlow, sync::Arc};

use async_trait::async_trait;
use ekiden_schemas::run::Usage;
pub(super) use project::{skills_plugin, without_outside_mentions};
use serde_json::{Value, json};
pub(super) use settings::{bounded_retries, ignores_project, settings, tools};

pub(super) use usage::{UsageReader, windows};

use super::{
    Agent, Ending, Host, Launch, SERVER, Setup, Turn, Vendor,
    output::{MAX_TEXT, Tail, call_line, one_line, result_lines},
    process::{self, Stdout, with_arguments},
    report,
    wrappers::path_text,
};

pub(super) struct Claude {
    command: Vec<String>,
    setup: Setup,
    host: Arc<dyn Host>,
    session: Option<String>,
    usage: UsageReader,
}

impl Claude {
    pub(super) fn new(command: Vec<String>, setup: Setup, host: Arc<dyn Host>) -> Self {
        let session = setup.earlier_conversation();
        let usage = UsageReader::new(setup.earlier.as_ref());
        Self { command, setup, host, session, usage }
    }

    fn launch(&self) -> io::Result<Launch> {
        let Setup { cwd, server, model, toolsets, .. } = &self.setup;
        let server = json!({"command": server.first(), "args": server.get(1..), "alwaysLoad": true});
        let servers = json!({"mcpServers": {SERVER: server}}).to_string();
        let settings = settings::settings_with_hook(&self.setup).to_string();
        let ignored = ignores_project(&self.setup).then(|| path_text(cwd));
        let skills =
            if ignored.is_some() { skills_plugin(&self.setup)?.map(|folder| path_text(&folder)) } else { None };
        let tools = tools(toolsets).join(",");
        let our_tools = format!("mcp__{SERVER}");
        let options = [
            ("--output-format", Some("stream-json")),
            ("--mcp-config", Some(&servers)),
            ("--settings", Some(&settings)),
            ("--tools", Some(&tools)),
            // The next three options matter only if an administrator has turned hooks off. Otherwise our hook's answer
            // overrides them.
            ("--allowedTools", Some(&our_tools)),
            ("--permission-mode", Some("acceptEdits")),
            ("--permission-prompts", Some("none")),
            ("--setting-sources", ignored.as_ref().map(|_| "user")),
            ("--add-dir", ignored.as_deref()),
            ("--plugin-dir", skills.as_deref()),
            ("--model", model.as_deref()),
            ("--resume", self.session.as_deref()),
        ];
        let options = options.into_iter().filter_map(|(flag, value)| Some([flag, value?])).flatten();
        let arguments =
            ["-p", "--verbose", "--include-partial-messages", "--strict-mcp-config"].into_iter().chain(options);
        Ok(Launch { command: with_arguments(&self.command, arguments), env: vec![bounded_retries()] })
    }
}

#[async_trait]
impl Agent for Claude {
    async fn turn(&mut self, prompt: &str) -> Turn {
        let launch = match self.launch() {
            Ok(launch) => launch,
            Err(error) => return Ending::NotStarted(format!("Its skills were not copied: {error}")).into(),
        };
        let prompt = &without_outside_mentions(prompt, &self.setup.cwd);
        let mut reader = EventReader::new(&*self.host, &mut self.session, &mut self.usage);
        let exit = process::run(&*self.host, launch, prompt, Stdout::Events(&mut |event| reader.on_event(event))).await;
        let ending = match (reader.ending, exit) {
            (Some(ending), _) | (None, Err(ending)) => ending,
            (None, Ok(exit)) => exit.into_failure(),
        };
        Turn { text: reader.text.text(), usage: reader.usage, ending }
    }
}

/// Reads one turn's `stream-json` events, and holds what they have said so far.
struct EventReader<'a> {
    host: &'a dyn Host,
    session: &'a mut Option<String>,
    usage_reader: &'a mut UsageReader,
    text: Tail,
    /// The kind of the API error that took the place of the last message.
    error: Option<String>,
    has_background_tasks: bool,
    usage: Usage,
    ending: Option<Ending>,
}

impl<'a> EventReader<'a> {
    fn new(host: &'a dyn Host, session: &'a mut Option<String>, usage_reader: &'a mut UsageReader) -> Self {
        Self {
            host,
            session,
            usage_reader,
            text: Tail::new(MAX_TEXT),
            error: None,
            has_background_tasks: false,
            usage: Usage::default(),
            ending: None,
        }
    }

    fn on_event(&mut self, event: &Value) -> ControlFlow<()> {
        if let Some(reading) = self.usage_reader.read(event) {
            self.host.used(reading);
        }
        let blocks = event["message"]["content"].as_array().into_iter().flatten();
        match (event["type"].as_str(), event["subtype"].as_str()) {
            (Some("system"), Some("init")) => {
                *self.session = event["session_id"].as_str().map(str::to_owned);
                self.session.iter().for_each(|session| self.host.conversing(session));
            }
            (Some("system"), Some("api_retry")) => {
                self.host.transcribe(&format!("[The model gave {}; retrying.]\n", event["error_status"]));
            }
            (Some("system"), Some("background_tasks_changed")) => {
                self.has_background_tasks = !event["tasks"][0].is_null();
            }
            (Some("assistant"), _) => {
                self.error = event["error"].as_str().map(str::to_owned);
                blocks.for_each(|block| self.on_assistant(block));
            }
            (Some("user"), _) => {
                for result in blocks.filter(|block| block["type"] == "tool_result").map(|block| &block["content"]) {
                    let text = result.as_str().or(result[0]["text"].as_str());
                    self.host.transcribe(&result_lines(text.unwrap_or_default()));
                }
            }
            (Some("result"), _) => self.on_result(event),
            _ => {}
        }
        // After its turn Claude Code would wait for any command that it left running, so it is stopped.
        if self.ending.is_some() && self.has_background_tasks {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    }

    fn on_assistant(&mut self, block: &Value) {
        if let Some(text) = block["text"].as_str() {
            self.text.clear();
            self.text.push(text.as_bytes());
            self.host.transcribe(&format!("{text}\n"));
        } else if let Some(tool) = block["name"].as_str() {
            self.host.transcribe(&call_line(Vendor::Claude.action_for(tool, &block["input"], None)));
        }
    }

    fn on_result(&mut self, result: &Value) {
        self.usage = self.usage_reader.of_turn(result);
        for denial in result["permission_denials"].as_array().into_iter().flatten() {
            let tool = denial["tool_name"].as_str().unwrap_or_default();
            self.host.refused(&Vendor::Claude.action_for(tool, &denial["tool_input"], None));
        }
        let message = result["result"].as_str().or(result["errors"][0].as_str());

        // A model's failure also has the subtype `success`, so only `is_error` shows it.
        self.ending = Some(if result["subtype"] == "error_max_turns" {
            Ending::OutOfTurns
        } else if result["is_error"] == true {
            let message = message.unwrap_or("Claude Code failed without a message.");
            let by_status = result["api_error_status"].as_u64().and_then(|status| report::for_status(status, message));
            match self.error.as_deref() {
                Some("rate_limit" | "billing_error") => Ending::OutOfQuota(one_line(message)),
                Some("authentication_failed") => Ending::LoggedOut(one_line(message)),
                _ => by_status.unwrap_or_else(|| report::failure(message)),
            }
        } else {
            if let Some(message) = message.filter(|message| !message.is_empty()) {
                self.text.clear();
                self.text.push(message.as_bytes());
            }
            Ending::Normal
        });
    }
}
