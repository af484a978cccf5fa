//! What is particular to `hermes acp`.

use std::{fs, io, path::Path};

use serde_json::json;

use super::{
    Launch, SERVER, Setup, Vendor,
    process::{quoted, with_arguments},
};

/// Names a folder whose `config.yaml` Hermes lays over the user's, key by key.
const MANAGED_DIR: &str = "HERMES_MANAGED_DIR";

/// How its reports of a model failure start, unless with an HTTP status.
const FAILURES: [&str; 5] = [
    "API call failed after ",
    "Invalid API response after ",
    "Billing or credits exhausted: ",
    "Context length exceeded",
    "⏳ Nous Portal rate limit active",
];

/// Whether an administrator uses the overlay, whose policy ours would hide.
pub(super) fn is_administered() -> bool {
    Path::new("/etc/hermes").exists() || std::env::var_os(MANAGED_DIR).is_some_and(|folder| !folder.is_empty())
}

/// Starts Hermes under an overlay that holds our hook and the run's model.
pub(super) fn launch_with_overlay(command: &[String], setup: &Setup) -> io::Result<Launch> {
    let hook = json!({"command": quoted(&setup.hook), "timeout": Vendor::Hermes.hook_timeout_seconds()});
    let mut overlay = json!({
        // The user's entry of this name would win over the session's.
        "mcp_servers": {SERVER: {"enabled": false}},
        "hooks": {"pre_tool_call": [hook]},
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
    // JSON is YAML.
    fs::write(folder.join("config.yaml"), overlay.to_string())?;
    Ok(Launch {
        command: with_arguments(command, ["acp", "--accept-hooks"]),
        env: vec![(MANAGED_DIR.to_owned(), folder.to_string_lossy().into_owned())],
    })
}

/// Whether a turn's last text is Hermes's report of a model failure, which it sends as if the model had said it.
pub(super) fn is_failure(text: &str) -> bool {
    let status = text.strip_prefix("HTTP ").and_then(|rest| rest.split_once([':', '—']));
    FAILURES.iter().any(|start| text.starts_with(start))
        || status.is_some_and(|(code, _)| matches!(code.trim_end().parse(), Ok(400..600)))
}
