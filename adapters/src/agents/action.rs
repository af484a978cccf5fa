//! A tool call, in words that belong to no vendor.

use std::{fmt, path::PathBuf};

use ekiden_schemas::config::Toolset;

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
    Edit(Vec<PathBuf>),
    /// A fetch, a search or a browser, with the address or query.
    Web(String),
    /// The agent's own tool for starting further agents.
    Subagent(String),
    /// A tool that touches nothing outside the conversation, such as a to-do list.
    Bookkeeping(String),
    /// Any other tool.
    Other(String),
}

/// Whether an [`Action`] may go ahead.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    Allow,
    /// With the reason, which the model is shown where its agent has a way to.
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
            Self::Ours(_) | Self::Subagent(_) | Self::Bookkeeping(_) | Self::Other(_) => None,
        }
    }

    /// The call of an MCP tool, if `name` has the form `mcp__SERVER__TOOL`.
    pub(super) fn mcp_named(name: &str) -> Option<Self> {
        let (server, tool) = name.strip_prefix("mcp__")?.split_once("__")?;
        Some(Self::mcp(server, tool))
    }

    pub(super) fn mcp(server: &str, tool: &str) -> Self {
        if [SERVER, RUN_SERVER].contains(&server) {
            Self::Ours(tool.to_owned())
        } else {
            Self::Other(format!("mcp__{server}__{tool}"))
        }
    }
}

impl fmt::Display for Action {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let listed = |paths: &[PathBuf]| paths.iter().map(|path| path.to_string_lossy()).collect::<Vec<_>>().join(", ");
        formatter.write_str(&match self {
            Self::Shell { line, .. } => one_line(&line.trim().replace('\n', " ⏎ ")),
            Self::Read(paths) => one_line(&format!("read {}", listed(paths))),
            Self::Edit(paths) => one_line(&format!("edit {}", listed(paths))),
            Self::Web(target) => one_line(&format!("web {target}")),
            Self::Ours(tool) | Self::Subagent(tool) | Self::Bookkeeping(tool) | Self::Other(tool) => one_line(tool),
        })
    }
}
