//! The hook that a run's agent calls before each tool call, and after one or after a model request: what each vendor sends to it, and what each understands as an answer.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use ekiden_schemas::protocol::ModelRequest;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Action, FileChange, Verb, Verdict, Wrappers, hermes, process::quoted};

/// A maker of agents that run our pre-tool hook. It parses from, and displays as, the hook's last argument.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumString, strum::VariantArray, strum::VariantNames,
)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum Vendor {
    Claude,
    Codex,
    Hermes,
}

#[derive(Deserialize)]
#[expect(clippy::struct_field_names, reason = "the agents name these fields")]
struct Input {
    hook_event_name: Option<String>,
    tool_name: Option<String>,
    #[serde(default)]
    tool_input: Value,
    cwd: Option<PathBuf>,
    #[serde(default)]
    extra: Value,
}

/// Why an agent has run our hook.
#[derive(Debug, PartialEq)]
pub enum HookEvent {
    BeforeTool(Action),
    /// Claude Code and Codex take news for the model now. `name` is the vendor's word for the event.
    AfterTool {
        name: String,
    },
    /// Hermes has had an answer from its model.
    AfterRequest(ModelRequest),
}

impl Vendor {
    /// What the hook's stdin describes.
    pub fn event(self, stdin: &[u8]) -> serde_json::Result<HookEvent> {
        let Input { hook_event_name, tool_name, tool_input, cwd, extra } = serde_json::from_slice(stdin)?;
        Ok(match hook_event_name.as_deref() {
            Some(name @ ("PostToolUse" | "PostToolUseFailure")) => HookEvent::AfterTool { name: name.to_owned() },
            Some("post_api_request") => HookEvent::AfterRequest(hermes::request(&extra)),
            _ => {
                let tool = tool_name.ok_or_else(|| serde::de::Error::missing_field("tool_name"))?;
                HookEvent::BeforeTool(self.action_for(&tool, &tool_input, cwd.as_deref()))
            }
        })
    }

    /// What the hook prints after a call, to put news before the model.
    pub fn answer_with_news(event: &str, news: &str) -> String {
        json!({"hookSpecificOutput": {"hookEventName": event, "additionalContext": news}}).to_string()
    }

    /// What the hook prints before it exits with 0.
    pub fn answer(self, verdict: &Verdict) -> String {
        let decided = |decision: &str, reason: &str| {
            json!({"hookSpecificOutput": {
                "hookEventName": "PreToolUse", "permissionDecision": decision, "permissionDecisionReason": reason,
            }})
        };
        match (self, verdict) {
            (Self::Claude, Verdict::Allow) => decided("allow", "Allowed by ekiden."),
            (Self::Codex | Self::Hermes, Verdict::Allow) => json!({}),
            (Self::Claude | Self::Codex, Verdict::Deny(reason)) => decided("deny", reason),
            (Self::Hermes, Verdict::Deny(reason)) => json!({"decision": "block", "reason": reason}),
        }
        .to_string()
    }

    /// What the hook prints for an allowed call of a confined agent. It makes sure that a command starts through the
    /// wrappers, or fails with the reason to deny the call.
    pub fn answer_confined(self, action: &Action, wrappers: &Wrappers) -> Result<String, String> {
        match (self, action) {
            // Without `permissionDecision`, Codex would ignore the wrapped line and run the original.
            (Self::Codex, Action::Shell { line, .. }) => Ok(json!({"hookSpecificOutput": {
                "hookEventName": "PreToolUse", "permissionDecision": "allow", "updatedInput": {"command": wrappers.wrap(line)},
            }})
            .to_string()),
            (Self::Hermes, Action::Shell { .. } | Action::Read(_) | Action::Edit(_)) if !hermes_uses(wrappers) => {
                Err("Hermes is not using ekiden's shell, so nothing can be confined. Report that you are blocked.".to_owned())
            }
            _ => Ok(self.answer(&Verdict::Allow)),
        }
    }

    /// A command line that runs the hook, and denies the call if the hook fails. By default every vendor allows a call
    /// whose hook has failed.
    pub(super) fn fail_closed_command(self, hook: &[String]) -> Vec<String> {
        let denial = self.answer(&Verdict::Deny("ekiden's hook failed, so nothing may run.".to_owned()));
        let shell = ["/bin/sh", "-c", r#""$@" || printf %s "$0""#, &denial];
        shell.into_iter().map(str::to_owned).chain(hook.iter().cloned()).collect()
    }

    /// How long the hook may wait for a person before it denies the call. This is less than the hook's timeout, since a
    /// hook that times out allows the call.
    pub fn max_approval_wait(self) -> Duration {
        Duration::from_secs(self.hook_timeout_seconds() - 60)
    }

    /// The timeout that the agent is told to give our hook. Hermes allows no more than five minutes.
    pub(super) fn hook_timeout_seconds(self) -> u64 {
        match self {
            Self::Claude | Self::Codex => 660,
            Self::Hermes => 300,
        }
    }

    /// What one of this vendor's tools does with this input.
    pub(super) fn action_for(self, tool: &str, input: &Value, cwd: Option<&Path>) -> Action {
        let text = |key: &str| input[key].as_str().filter(|text| !text.is_empty());
        let first = |keys: &[&str]| keys.iter().find_map(|key| text(key));
        let place = |path: &str| match cwd {
            Some(cwd) if !path.starts_with('~') => cwd.join(path),
            _ => PathBuf::from(path),
        };
        let named = || first(&["file_path", "notebook_path", "path"]);
        let changes = |changes: Vec<(Verb, &str)>| {
            Action::Edit(changes.into_iter().map(|(verb, path)| FileChange { verb, path: place(path) }).collect())
        };
        let name = tool.to_owned();
        match (self, tool) {
            (Self::Claude | Self::Codex, "Bash") | (Self::Hermes, "terminal") => match text("command") {
                // Hermes stays in a `workdir` for its later calls, but goes on giving the hook its first folder.
                Some(line) => {
                    let moved = text("workdir").filter(|folder| Some(&*place(folder)) != cwd);
                    let cd = moved.map(|folder| format!("cd {} && ", quoted(&[folder.to_owned()]))).unwrap_or_default();
                    Action::Shell { line: cd + line, folder: cwd.map(Path::to_owned) }
                }
                None => Action::other(tool, input),
            },
            // A glob makes it search the files that git ignores too.
            (Self::Claude, "Grep") if text("glob").is_some() => {
                let folder = place(named().unwrap_or("."));
                Action::Read(vec![
                    folder.clone(),
                    folder.join("**").join(text("glob").unwrap_or_default().trim_start_matches('/')),
                ])
            }
            (Self::Claude, "Read" | "Glob" | "Grep")
            | (Self::Codex, "view_image")
            | (Self::Hermes, "read_file" | "search_files") => Action::Read(vec![place(named().unwrap_or("."))]),
            (Self::Claude, "Edit" | "Write" | "NotebookEdit") | (Self::Hermes, "write_file" | "patch") => {
                let named = named().map(|path| (Verb::Edit, path));
                changes(named.into_iter().chain(patch_changes(text("patch").unwrap_or_default())).collect())
            }
            (Self::Codex, "apply_patch") => changes(patch_changes(text("command").unwrap_or_default())),
            (Self::Claude, "WebFetch" | "WebSearch") | (Self::Hermes, "web_search" | "web_extract") => {
                let urls = input["urls"].as_array().into_iter().flatten().filter_map(Value::as_str);
                Action::Web(first(&["url", "query"]).into_iter().chain(urls).collect::<Vec<_>>().join(" "))
            }
            (Self::Claude, "Agent" | "Task" | "Workflow")
            | (Self::Codex, "spawn_agent")
            | (Self::Hermes, "delegate_task") => Action::Subagent(name),
            // A skill is harmless unless its arguments mention a file with `@`, which Claude Code reads with no tool
            // call.
            (Self::Claude, "Skill") if !text("args").is_some_and(|arguments| arguments.contains('@')) => {
                Action::Bookkeeping(name)
            }
            (Self::Claude, "TodoWrite" | "ToolSearch" | "TaskStop")
            | (
                Self::Codex,
                "update_plan"
                | "tool_search"
                | "clocksleep"
                | "send_message_to_user_async"
                | "list_mcp_resources"
                | "list_mcp_resource_templates",
            )
            | (Self::Hermes, "todo" | "todo_list" | "skills_list" | "skill_view" | "tool_search" | "tool_describe") => {
                Action::Bookkeeping(name)
            }
            (Self::Hermes, "process" | "process_manage") => match (text("action"), text("data")) {
                (Some("list" | "poll" | "log" | "wait" | "kill" | "close"), _) => Action::Bookkeeping(name),
                // The process that is typed into may be a shell.
                (Some("write" | "submit"), typed) => {
                    Action::Shell { line: typed.unwrap_or_default().to_owned(), folder: cwd.map(Path::to_owned) }
                }
                _ => Action::other(tool, input),
            },
            _ => Action::mcp_named(tool, input).unwrap_or_else(|| Action::other(tool, input)),
        }
    }
}

/// Whether the Hermes that started this process as its hook would start a command through the wrappers.
fn hermes_uses(wrappers: &Wrappers) -> bool {
    let shell = wrappers.shell();
    which::which("bash").is_ok_and(|found| found == shell)
        && std::env::var_os("SHELL").is_some_and(|named| named == shell)
        && std::env::var("TERMINAL_ENV").is_ok_and(|backend| backend == "local")
}

/// What a patch in the `*** Begin Patch` format does to which file. Headers are matched as loosely as Hermes does.
fn patch_changes(patch: &str) -> Vec<(Verb, &str)> {
    let mut changes = Vec::new();
    for (header, paths) in patch.lines().filter_map(|line| line.trim_start().strip_prefix("***")?.split_once(':')) {
        let verb = match header.split_whitespace().collect::<Vec<_>>()[..] {
            ["Delete", ..] => Verb::Delete,
            ["Move", "to"] => {
                // `Move to` also makes the file of the previous header a moved one.
                if let Some((verb, _)) = changes.last_mut() {
                    *verb = Verb::Move;
                }
                Verb::Move
            }
            ["Move", ..] => Verb::Move,
            _ => Verb::Edit,
        };
        // Hermes splits paths at `->`, but Codex takes the arrow for part of a name, so both readings are listed.
        let whole = Some(paths).filter(|paths| paths.contains("->") && header.trim() != "Move File");
        changes.extend(paths.split("->").chain(whole).map(|path| (verb, path.trim())));
    }
    changes
}
