//! The facts that rules need from outside the store.

use std::{
    ops::Range,
    path::{Path, PathBuf},
};

use ekiden_schemas::{Commit, config};

use jiff::tz::TimeZone;

use crate::Result;

/// The engine implements this, and the simulation fakes it. Each method takes a few system calls at most.
pub trait Machine {
    fn has_program(&self, program: &str) -> bool;
    fn is_folder(&self, path: &Path) -> bool;
    /// An absolute path with its links and `..` followed, as far as it exists.
    fn resolve(&self, path: &Path) -> PathBuf;
    /// The main folder of the repository that a folder belongs to.
    fn repository(&self, folder: &Path) -> Option<PathBuf>;
    /// None outside a repository.
    fn position(&self, folder: &Path) -> Option<Position>;
    fn exists(&self, path: &Path) -> bool;
    /// None if the branch or the repository is gone.
    fn tip(&self, repository: &Path, branch: &str) -> Option<Commit>;
    /// The tips of the branches of the repository that a folder is in.
    fn branch_tips(&self, folder: &Path) -> Vec<Commit>;
    fn are_ports_free(&self, ports: Range<u16>) -> bool;

    /// Whether a process holds the lock on a file.
    fn is_locked(&self, file: &Path) -> bool;

    fn time_zone(&self) -> TimeZone;
    /// The agents that need no entry in the config, in order of preference.
    fn presets(&self) -> &[Preset];
    /// What an agent can do, given its entry in the config if it has one.
    fn agent(&self, name: &str, entry: Option<&config::Agent>) -> Result<Agent>;
}

/// Where a checkout stands.
#[derive(Clone)]
pub struct Position {
    pub repository: PathBuf,
    /// The top of the checkout.
    pub root: PathBuf,
    pub head: Option<Commit>,
    pub branch: Option<String>,
}

#[derive(Clone, Debug)]
pub struct Preset {
    pub name: String,
    /// Whose MCP client it has.
    pub vendor: Option<String>,
    pub install_command: &'static str,
    /// The preset that reaches the same agent over ACP.
    pub over_acp: Option<String>,
    pub takes_provider: bool,
    /// Whether the conversation that it saves lacks the news that it was given in mid-turn.
    pub forgets_news: bool,
}

/// What the rules know of an agent.
#[derive(Clone, Debug, Default)]
pub struct Agent {
    /// None for an agent of the config's own.
    pub preset: Option<Preset>,
    /// None for an agent on another machine.
    pub program: Option<String>,
    /// Whether exiting with 0 is its report of success, with its output as the summary.
    pub is_command: bool,
    /// Whether its calls to ekiden are all that can be seen of it.
    pub is_opaque: bool,
    pub can_be_confined: bool,
    /// Whether a second turn goes on in the first one's conversation.
    pub keeps_conversation: bool,
    pub has_our_tools: bool,
    pub speaks_acp: bool,
}
