//! A tool call, in words that belong to no vendor.

use std::{fmt, path::PathBuf};

use ekiden_schemas::config::Toolset;
use serde_json::{Map, Value};

use super::{RUN_SERVER, SERVER, output::one_line};

/// What an agent is about to do. It displays as one short line.
///
/// A relative path is relative to the workspace, and `~` is not yet expanded. No paths means that the agent named none.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Action {
    /// One of ekiden's own tools, which check their caller themselves.
    Ours(String),
    /// A shell command line, and the folder that it starts in if that is known.
    Shell { line: String, folder: Option<PathBuf> },
    /// Reading files, or searching folders.
    Read(Vec<PathBuf>),
    /// Writing, moving or deleting files.
    Edit(Vec<FileChange>),
    /// A fetch, a search or a browser, with the address or query.
    Web(String),
    /// The agent's own tool for starting further agents.
    Subagent(String),
    /// A tool that touches nothing outside the conversation, such as a to-do list.
    Bookkeeping(String),
    /// Any other tool, with its arguments as JSON.
    Other { tool: String, arguments: String },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FileChange {
    pub verb: Verb,
    pub path: PathBuf,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Verb {
    /// Making or changing a file.
    Edit,
    Delete,
    /// Moving the file, or moving another onto it.
    Move,
}

/// Whether an [`Action`] may go ahead.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    Allow,
    /// Holds the reason, which is shown to the model if its agent has a way to do that.
    Deny(String),
}

impl Action {
    /// The toolset that a profile needs for this.
    pub fn toolset(&self) -> Option<Toolset> {
        match self {
            Self::Shell { .. } => Some(Toolset::Terminal),
            Self::Read(_) => Some(Toolset::Read),
            Self::Edit(_) => Some(Toolset::Edit),
            Self::Web(_) => Some(Toolset::Web),
            Self::Ours(_) | Self::Subagent(_) | Self::Bookkeeping(_) | Self::Other { .. } => None,
        }
    }

    /// The whole action, however long, for a person who is asked to allow it.
    pub fn in_full(&self) -> String {
        let listed =
            |paths: Vec<&PathBuf>| paths.iter().map(|path| path.to_string_lossy()).collect::<Vec<_>>().join(", ");
        match self {
            Self::Shell { line, .. } => line.clone(),
            Self::Read(paths) => format!("read {}", listed(paths.iter().collect())),
            Self::Edit(changes) if changes.is_empty() => "edit".to_owned(),
            Self::Edit(changes) => {
                let told = changes.chunk_by(|one, next| one.verb == next.verb).map(|alike| {
                    format!("{} {}", alike[0].verb, listed(alike.iter().map(|change| &change.path).collect()))
                });
                told.collect::<Vec<_>>().join("; ")
            }
            Self::Web(target) => format!("web {target}"),
            Self::Other { tool, arguments } => format!("{tool} {arguments}").trim_end().to_owned(),
            Self::Ours(tool) | Self::Subagent(tool) | Self::Bookkeeping(tool) => tool.clone(),
        }
    }

    /// The same thing done to each of these files.
    pub fn change(verb: Verb, paths: impl IntoIterator<Item = impl Into<PathBuf>>) -> Self {
        Self::Edit(paths.into_iter().map(|path| FileChange { verb, path: path.into() }).collect())
    }

    pub fn other(tool: &str, input: &Value) -> Self {
        let is_empty = input.is_null() || input.as_object().is_some_and(Map::is_empty);
        Self::Other { tool: tool.to_owned(), arguments: if is_empty { String::new() } else { input.to_string() } }
    }

    /// The call of an MCP tool, if `name` has the form `mcp__SERVER__TOOL`.
    pub(super) fn mcp_named(name: &str, input: &Value) -> Option<Self> {
        let (server, tool) = name.strip_prefix("mcp__")?.split_once("__")?;
        Some(Self::mcp(server, tool, input))
    }

    pub(super) fn mcp(server: &str, tool: &str, input: &Value) -> Self {
        if [SERVER, RUN_SERVER].contains(&server) {
            Self::Ours(tool.to_owned())
        } else {
            Self::other(&format!("mcp__{server}__{tool}"), input)
        }
    }
}

impl fmt::Display for Action {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&match self {
            Self::Shell { line, .. } => one_line(&line.trim().replace('\n', " ⏎ ")),
            Self::Other { tool, .. } => one_line(tool),
            _ => one_line(&self.in_full()),
        })
    }
}
