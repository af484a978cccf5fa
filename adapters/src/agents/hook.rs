//! The pre-tool hook: what each vendor sends to it, and what each understands as an answer.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use serde::Deserialize;
use serde_json::{Value, json};

use super::{Action, Verdict, process::quoted};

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
struct Call {
    tool_name: String,
    #[serde(default)]
    tool_input: Value,
    cwd: Option<PathBuf>,
}

impl Vendor {
    /// The call that the hook's stdin describes.
    pub fn action(self, stdin: &[u8]) -> serde_json::Result<Action> {
        let Call { tool_name, tool_input, cwd } = serde_json::from_slice(stdin)?;
        Ok(self.understand(&tool_name, &tool_input, cwd.as_deref()))
    }

    /// What the hook prints before it exits with 0. Codex and Hermes go ahead when a hook fails, so the hook must
    /// turn every error of its own into a denial.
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

    /// The longest that the hook may wait for a person before it denies. A hook that times out allows the call.
    pub fn patience(self) -> Duration {
        Duration::from_secs(self.hook_timeout_seconds() - 60)
    }

    /// Hermes grants a hook no more than five minutes.
    pub(super) fn hook_timeout_seconds(self) -> u64 {
        match self {
            Self::Claude | Self::Codex => 660,
            Self::Hermes => 300,
        }
    }

    /// What one of this vendor's tools does with this input.
    pub(super) fn understand(self, tool: &str, input: &Value, cwd: Option<&Path>) -> Action {
        let text = |key: &str| input[key].as_str().filter(|text| !text.is_empty());
        let first = |keys: &[&str]| keys.iter().find_map(|key| text(key));
        let place = |path: &str| match cwd {
            Some(cwd) if !path.starts_with('~') => cwd.join(path),
            _ => PathBuf::from(path),
        };
        let named = || first(&["file_path", "notebook_path", "path"]);
        let name = tool.to_owned();
        match (self, tool) {
            (Self::Claude | Self::Codex, "Bash") | (Self::Hermes, "terminal") => match text("command") {
                // Hermes stays in a `workdir` for its later calls, but goes on giving the hook its first folder.
                Some(line) => {
                    let moved = text("workdir").filter(|folder| Some(&*place(folder)) != cwd);
                    let cd = moved.map(|folder| format!("cd {} && ", quoted(&[folder.to_owned()]))).unwrap_or_default();
                    Action::Shell { line: cd + line, folder: cwd.map(Path::to_owned) }
                }
                None => Action::Other(name),
            },
            (Self::Claude, "Read" | "Glob" | "Grep")
            | (Self::Codex, "view_image")
            | (Self::Hermes, "read_file" | "search_files") => Action::Read(vec![place(named().unwrap_or("."))]),
            (Self::Claude, "Edit" | "Write" | "NotebookEdit") | (Self::Hermes, "write_file" | "patch") => {
                let patched = patched(text("patch").unwrap_or_default());
                Action::Edit(named().into_iter().chain(patched).map(place).collect())
            }
            (Self::Codex, "apply_patch") => {
                Action::Edit(patched(text("command").unwrap_or_default()).map(place).collect())
            }
            (Self::Claude, "WebFetch" | "WebSearch") | (Self::Hermes, "web_search" | "web_extract") => {
                Action::Web(first(&["url", "query"]).or(input["urls"][0].as_str()).unwrap_or(tool).to_owned())
            }
            (Self::Claude, "Agent" | "Task" | "Workflow")
            | (Self::Codex, "spawn_agent")
            | (Self::Hermes, "delegate_task") => Action::Subagent(name),
            (Self::Claude, "TodoWrite" | "ToolSearch")
            | (
                Self::Codex,
                "update_plan"
                | "tool_search"
                | "clocksleep"
                | "send_message_to_user_async"
                | "list_mcp_resources"
                | "list_mcp_resource_templates",
            )
            | (Self::Hermes, "todo" | "skills_list" | "skill_view" | "tool_search" | "tool_describe") => {
                Action::Bookkeeping(name)
            }
            // Typing into a background process could run anything, while watching or ending one cannot.
            (Self::Hermes, "process") if matches!(text("action"), Some("list" | "poll" | "log" | "wait" | "kill")) => {
                Action::Bookkeeping(name)
            }
            _ => Action::mcp_named(tool).unwrap_or(Action::Other(name)),
        }
    }
}

/// The files that a patch in the `*** Begin Patch` format touches. Headers are matched as loosely as Hermes does.
fn patched(patch: &str) -> impl Iterator<Item = &str> {
    let headers = patch.lines().filter_map(|line| line.trim_start().strip_prefix("***")?.split_once(':'));
    headers.flat_map(|(_, paths)| paths.split("->")).map(str::trim)
}
