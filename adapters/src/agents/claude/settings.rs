//! What every Claude Code child is started with, by `claude -p` and over ACP alike.

use std::{fs, path::Path};

use ekiden_schemas::config::{Approvals, Toolset};
use serde_json::{Value, json};

use crate::agents::{Setup, Vendor, wrappers::path_text};

const PREFIX: &str = "CLAUDE_CODE_SHELL_PREFIX";

/// Claude Code's own tools in these toolsets. Those for subagents are in none.
pub(in crate::agents) fn tools(toolsets: &[Toolset]) -> Vec<&'static str> {
    let of = |toolset: &Toolset| match toolset {
        Toolset::Read => &["Read", "Glob", "Grep", "Skill"][..],
        Toolset::Edit => &["Edit", "Write", "NotebookEdit"],
        Toolset::Terminal => &["Bash", "TaskStop"],
        Toolset::Web => &["WebFetch", "WebSearch"],
    };
    toolsets.iter().flat_map(of).copied().collect()
}

/// The variable that limits retries. Without it, Claude Code retries a rate limit or a bad key for three minutes.
pub(in crate::agents) fn bounded_retries() -> (String, String) {
    ("CLAUDE_CODE_MAX_RETRIES".to_owned(), "3".to_owned())
}

/// Whether the settings in the workspace are left unread. Their hooks and helpers run outside every limit of ours, and
/// an agent may have written them.
pub(in crate::agents) fn ignores_project(setup: &Setup) -> bool {
    setup.approvals != Approvals::Allow && !setup.hook.is_empty()
}

/// The settings that override the user's own.
pub(in crate::agents) fn settings(setup: &Setup) -> Value {
    let mut settings = json!({"disableAllHooks": false, "hooks": {"PreToolUse": []}, "env": {}});
    if ignores_project(setup) {
        // The workspace is also passed as an added folder. This variable makes Claude Code read CLAUDE.md there, but no
        // settings.
        settings["env"]["CLAUDE_CODE_ADDITIONAL_DIRECTORIES_CLAUDE_MD"] = json!("1");
        // An `ask` rule beats the user's `allow` rules, so nothing runs unless our hook or our client is there to answer.
        settings["permissions"] = json!({"ask": tools(&setup.toolsets), "deny": denied_by_project(&setup.cwd)});
    }
    if let Some(wrappers) = &setup.wrappers {
        let prefix = path_text(&wrappers.claude_prefix());
        settings["env"][PREFIX] = json!(prefix);
        settings["env"]["CLAUDE_ENV_FILE"] = json!(path_text(&wrappers.claude_env_file()));
        // Claude Code's own sandbox cannot start inside ours.
        settings["sandbox"] = json!({"enabled": false});
        let guard = format!(
            r#"[ "${PREFIX}" = "$0" ] || {{ echo "Managed settings have replaced {PREFIX}, so ekiden cannot confine a command." >&2; exit 2; }}"#
        );
        let guard = hook(&["/bin/sh".to_owned(), "-c".to_owned(), guard, prefix]);
        settings["hooks"]["PreToolUse"] = json!([{"matcher": "Bash", "hooks": [guard]}]);
    }
    settings
}

/// The [`settings`], with our hook deciding every call.
pub(super) fn settings_with_hook(setup: &Setup) -> Value {
    let mut settings = settings(setup);
    if let Some(hooks) = settings["hooks"]["PreToolUse"].as_array_mut() {
        hooks.push(json!({"hooks": [hook(&Vendor::Claude.fail_closed_command(&setup.hook))]}));
    }
    // After a call, the same hook gives the model the news that came meanwhile.
    for event in ["PostToolUse", "PostToolUseFailure"] {
        settings["hooks"][event] = json!([{"hooks": [hook(&setup.hook)]}]);
    }
    // Claude Code asks again about a call that our hook has allowed: for an `ask` rule, and for files such as .npmrc.
    let decision = json!({"hookEventName": "PermissionRequest", "decision": {"behavior": "allow"}});
    let allow = hook(&["/bin/echo".to_owned(), json!({"hookSpecificOutput": decision}).to_string()]);
    let asked = if ignores_project(setup) { tools(&setup.toolsets) } else { tools(&[Toolset::Edit]) };
    settings["hooks"]["PermissionRequest"] = json!([{"matcher": asked.join("|"), "hooks": [allow]}]);
    settings
}

/// A hook's entry. It uses `args` so that no shell starts it, since a shell would go through the confining prefix.
fn hook(command: &[String]) -> Value {
    let timeout = Vendor::Claude.hook_timeout_seconds();
    json!({"type": "command", "command": command.first(), "args": command.get(1..), "timeout": timeout})
}

/// The deny rules in the workspace's settings. They can only restrict, so they are kept when the rest is ignored.
fn denied_by_project(workspace: &Path) -> Vec<String> {
    let rules = |name: &str| {
        let file = workspace.join(".claude").join(name);
        if !file.is_file() {
            return None;
        }
        let settings: Value = serde_json::from_slice(&fs::read(file).ok()?).ok()?;
        serde_json::from_value::<Vec<String>>(settings["permissions"]["deny"].clone()).ok()
    };
    ["settings.json", "settings.local.json"].into_iter().filter_map(rules).flatten().collect()
}
