//! The output of `codex exec --json`.

use ekiden_schemas::run::Usage;
use serde_json::Value;

use super::rollout;
use crate::agents::{
    Action, Ending, FileChange, Host, Verb,
    output::{MAX_TEXT, Tail, call_line, result_lines},
    report, wrappers,
};

/// Reads one turn's events, and holds what they have said so far.
pub(super) struct EventReader<'a> {
    host: &'a dyn Host,
    /// Whether our hook reports tool calls to the host, so that they must not be reported again.
    hooked: bool,
    thread: &'a mut Option<String>,
    pub(super) text: Tail,
    pub(super) total: Usage,
    pub(super) ending: Option<Ending>,
}

impl<'a> EventReader<'a> {
    pub(super) fn new(host: &'a dyn Host, hooked: bool, thread: &'a mut Option<String>) -> Self {
        Self { host, hooked, thread, text: Tail::new(MAX_TEXT), total: Usage::default(), ending: None }
    }

    pub(super) fn on_event(&mut self, event: &Value) {
        let item = &event["item"];
        match event["type"].as_str().unwrap_or_default() {
            "thread.started" => {
                *self.thread = event["thread_id"].as_str().map(str::to_owned);
                self.thread.iter().for_each(|thread| self.host.conversing(thread));
            }
            "item.started" if item["type"] != "file_change" => self.on_call(item),
            "item.completed" => self.on_item(item),
            // An `error` event is often only a warning or a retry, so it does not end the turn.
            "error" => self.host.transcribe(&format!("[{}]\n", text(&event["message"]))),
            "turn.completed" => {
                self.total = rollout::tokens(&event["usage"]);
                self.ending = Some(Ending::Normal);
            }
            "turn.failed" => self.ending = Some(report::failure(text(&event["error"]["message"]))),
            _ => {}
        }
    }

    fn on_call(&self, item: &Value) {
        let action = match text(&item["type"]) {
            "command_execution" => Action::Shell { line: wrappers::unwrap(text(&item["command"])), folder: None },
            "mcp_tool_call" => Action::mcp(text(&item["server"]), text(&item["tool"]), &item["arguments"]),
            "web_search" => Action::Web(text(&item["query"]).to_owned()),
            "file_change" => {
                let changes = item["changes"].as_array().into_iter().flatten();
                let verb = |change: &Value| if change["kind"] == "delete" { Verb::Delete } else { Verb::Edit };
                Action::Edit(
                    changes
                        .map(|change| FileChange { verb: verb(change), path: text(&change["path"]).into() })
                        .collect(),
                )
            }
            _ => return,
        };
        self.host.transcribe(&call_line(&action));
        if !self.hooked {
            self.host.saw(&action);
        }
    }

    fn on_item(&mut self, item: &Value) {
        match text(&item["type"]) {
            "agent_message" => {
                self.text.clear();
                self.text.push(text(&item["text"]).as_bytes());
                self.host.transcribe(&format!("{}\n", text(&item["text"])));
            }
            "error" => self.host.transcribe(&format!("[{}]\n", text(&item["message"]))),
            "file_change" => self.on_call(item),
            "command_execution" => self.host.transcribe(&result_lines(text(&item["aggregated_output"]))),
            "mcp_tool_call" => {
                let result = item["error"]["message"].as_str().or(item["result"]["content"][0]["text"].as_str());
                self.host.transcribe(&result_lines(result.unwrap_or_default()));
            }
            _ => {}
        }
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
