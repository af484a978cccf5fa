//! A workspace's `.codex` folder. Codex starts the servers and sets the variables that its config names, outside every
//! limit of ours, and an agent may have written it.

use std::{
    fs,
    path::{Path, PathBuf},
};

/// The keys that name no program, variable or file.
#[rustfmt::skip]
const HARMLESS: &[&str] = &[
    "model", "model_reasoning_effort", "model_reasoning_summary", "model_verbosity", "model_context_window",
    "model_auto_compact_token_limit", "personality", "approval_policy", "sandbox_mode", "project_doc_max_bytes",
];

/// The folders from which Codex would read a project's config: `workspace`, and those above it in its repository.
pub(super) fn folders(workspace: &Path) -> Vec<PathBuf> {
    let depth = workspace.ancestors().position(|folder| folder.join(".git").exists()).unwrap_or_default();
    workspace.ancestors().take(depth + 1).map(Path::to_owned).collect()
}

/// A config file of the project's that could make Codex run something.
pub(super) fn unsafe_config(workspace: &Path) -> Option<PathBuf> {
    let is_harmless = |file: &Path| {
        let config = Some(file).filter(|file| file.is_file()).and_then(|file| fs::read_to_string(file).ok());
        let config = config.and_then(|text| text.parse::<toml::Table>().ok());
        config.is_some_and(|config| config.keys().all(|key| HARMLESS.contains(&key.as_str())))
    };
    // In a repository at the user's home, that folder is Codex's own.
    let projects = folders(workspace).into_iter().filter(|folder| Some(folder) != std::env::home_dir().as_ref());
    projects.map(|folder| folder.join(".codex/config.toml")).find(|file| file.exists() && !is_harmless(file))
}
