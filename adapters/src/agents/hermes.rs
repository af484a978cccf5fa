//! What is particular to `hermes acp`.

use std::{fs, io, path::Path};

use ekiden_schemas::{config::Approvals, protocol::ModelRequest, run::Usage};
use serde_json::{Value, json};

use super::{
    Launch, SERVER, Setup, Vendor,
    process::{quoted, with_arguments},
    report,
    wrappers::path_text,
};
use crate::sandbox::known_paths::User;

/// The variable that names the overlay: a folder whose `config.yaml` overrides the user's, key by key.
const MANAGED_DIR: &str = "HERMES_MANAGED_DIR";

/// How Hermes's reports of a model failure start, other than those that start with an HTTP status.
const FAILURES: [&str; 7] = [
    "API call failed after ",
    "Invalid API response after ",
    "Billing or credits exhausted: ",
    "Context length exceeded",
    "This conversation has grown too long for ",
    "This conversation is too long for ",
    "This conversation (including attachments) has grown too large ",
];

/// Whether an administrator already uses the overlay. Ours would then hide their policy.
pub(super) fn is_managed_by_admin() -> bool {
    Path::new("/etc/hermes").exists() || std::env::var_os(MANAGED_DIR).is_some_and(|folder| !folder.is_empty())
}

/// The names of the MCP servers in the user's config.
fn users_servers(setup: &Setup) -> Vec<String> {
    let folder = User { variable: &|name| setup.env.get(name).cloned() }.resolve_path("HERMES_HOME");
    let text = folder.and_then(|folder| fs::read_to_string(folder.join("config.yaml")).ok()).unwrap_or_default();
    let config: Value = serde_saphyr::from_str(text.trim_start_matches('\u{feff}')).unwrap_or_default();
    config["mcp_servers"].as_object().into_iter().flat_map(|servers| servers.keys().cloned()).collect()
}

/// Starts Hermes under an overlay that holds our hook and the run's model.
pub(super) fn launch_with_overlay(command: &[String], setup: &Setup) -> io::Result<Launch> {
    let hook = quoted(&Vendor::Hermes.fail_closed_command(&setup.hook));
    let hook = json!({"command": hook, "timeout": Vendor::Hermes.hook_timeout_seconds()});
    let mut overlay = json!({
        // The user's entry of this name would win over the session's.
        "mcp_servers": {SERVER: {"enabled": false}},
        // The same hook records what each model request used.
    "hooks": {"pre_tool_call": [hook], "post_api_request": [hook]},
        // With many MCP tools, ours would otherwise be hidden behind a search.
        "tools": {"tool_search": {"enabled": "off"}},
        // No review of the conversation in the background, at the user's cost.
        "skills": {"creation_nudge_interval": 0},
        "memory": {"nudge_interval": 0},
    });
    for (key, value) in [("default", &setup.model), ("provider", &setup.provider)] {
        if let Some(value) = value {
            overlay["model"][key] = json!(value);
        }
    }
    let folder = setup.files.join("hermes");
    fs::create_dir_all(&folder)?;
    // The user's MCP servers are turned off under `safe`: their tools would be denied, and they start in the workspace,
    // whose code they may load.
    if setup.approvals == Approvals::Safe {
        for name in users_servers(setup) {
            overlay["mcp_servers"][name] = json!({"enabled": false});
        }
    }
    // Hermes's safe mode would skip every hook.
    let mut variables = vec![("HERMES_SAFE_MODE", "0".to_owned())];
    if let Some(wrappers) = &setup.wrappers {
        // Hermes's other runtime hands each turn to Codex, and runs no hook.
        overlay["model"]["openai_runtime"] = json!("auto");
        overlay["terminal"] = json!({"backend": "local", "auto_source_bashrc": false, "shell_init_files": []});
        // A language server runs the workspace's build scripts and plugins.
        overlay["lsp"] = json!({"enabled": false});
        let shell = wrappers.shell();
        let path =
            format!("{}:{}", path_text(&wrappers.shell_folder()), setup.env.get("PATH").map_or("", String::as_str));
        variables.extend([("PATH", path), ("SHELL", path_text(&shell)), ("TERMINAL_ENV", "local".to_owned())]);
    }
    // The variables go in the overlay's `.env`, which Hermes reads after the user's own, and after a launcher script
    // has run with the real bash.
    let assignment =
        |(name, value): &(&str, String)| format!("{name}='{}'\n", value.replace('\\', r"\\").replace('\'', r"\'"));
    fs::write(folder.join(".env"), variables.iter().map(assignment).collect::<String>())?;
    // JSON is YAML.
    fs::write(folder.join("config.yaml"), overlay.to_string())?;
    Ok(Launch {
        command: with_arguments(command, ["acp", "--accept-hooks"]),
        env: vec![(MANAGED_DIR.to_owned(), folder.to_string_lossy().into_owned())],
    })
}

/// The request that the `extra` of a `post_api_request` hook describes. Its input count leaves out the cached tokens.
#[expect(clippy::cast_possible_truncation, reason = "a time in milliseconds fits")]
pub(super) fn request(extra: &Value) -> ModelRequest {
    let usage = &extra["usage"];
    ModelRequest {
        // Hermes's own id is the same for a request that it sends again.
        id: format!("{:x}", fastrand::u64(..)),
        model: extra["model"].as_str().map(str::to_owned),
        usage: Usage {
            input_tokens: report::count(usage, &["input_tokens", "cache_read_tokens", "cache_write_tokens"]),
            cache_read_tokens: report::count(usage, &["cache_read_tokens"]),
            cache_write_tokens: report::count(usage, &["cache_write_tokens"]),
            output_tokens: report::count(usage, &["output_tokens"]),
            ..Usage::default()
        },
        is_streaming: false,
        sent_at_ms: extra["started_at"].as_f64().map(|seconds| (seconds * 1000.0) as i64),
    }
}

/// The model's failure, if a turn's last text is Hermes's report of one, which it sends as if the model had said it.
pub(super) fn failure(text: &str) -> Option<String> {
    let status = text.strip_prefix("HTTP ").and_then(|rest| rest.split_once([':', '—']));
    let has_status = status.is_some_and(|(code, _)| matches!(code.trim_end().parse(), Ok(400..600)));
    let is_nous_limit = text.starts_with("⏳ ") && text.contains("rate limit");
    if has_status || is_nous_limit || FAILURES.iter().any(|start| text.starts_with(start)) {
        return Some(text.to_owned());
    }
    // Later versions give one paragraph, with the cause and then advice that names a command, and then the raw error.
    let (explanation, raw) = text.split_once("\n\n")?;
    let has_advice = explanation.contains(" /model") || explanation.contains("`hermes ");
    let has_raw_error = raw.starts_with("Provider said: ") || raw.starts_with("Details: ");
    // The advice is cut off: it guesses at causes, such as a rate limit, and would be mistaken for the real one.
    let cause = explanation.split(" — ").next()?.split(". ").next()?;
    (has_advice && has_raw_error).then(|| format!("{cause}. {raw}"))
}
