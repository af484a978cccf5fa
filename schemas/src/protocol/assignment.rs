//! What a runner is asked to do.

use std::{collections::BTreeMap, path::PathBuf};

use serde::{Deserialize, Serialize};

use super::{GitState, Workspace, Worktree};
use crate::{
    BoardName, Commit, RunId, TaskId,
    config::{Approvals, Toolset},
    run::Usage,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Assignment {
    pub run: RunId,
    pub board: BoardName,
    /// The card that the run's programs are told of. A child is told of none.
    pub card: Option<TaskId>,
    pub timeout_seconds: Option<u32>,
    pub confined_code: ConfinedCode,
    pub task: Task,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Task {
    /// Make a workspace, and drive an agent in it.
    Agent(Box<AgentTask>),
    /// Start the agent behind an ACP session. The session's client gives it its prompts.
    Session(Box<SessionTask>),
    /// Gather the facts that the gate needs.
    Check(Box<CheckTask>),
    /// Merge a card's work, check the result, and move the branch.
    Land(Box<LandTask>),
}

/// Where code that a confined agent wrote may be. Whatever could run it is confined too.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ConfinedCode {
    /// Whether the run's folder, or its repository, may hold some.
    pub is_in_workspace: bool,
    /// The user's own folders that a confined agent could write to. No program is taken from them.
    pub edited_folders: Vec<PathBuf>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AgentTask {
    pub agent: AgentSpec,
    pub workspace: WorkspaceRequest,
    /// Whether another run chose the folder, and so could have swapped it for a link since.
    pub is_caused_by_run: bool,
    /// The card's check, which hints at the dependencies to install.
    pub verify: Option<String>,
    /// For a reviewer, the work whose diff it is shown.
    pub under_review: Option<Workspace>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SessionTask {
    pub agent: AgentSpec,
    pub folder: PathBuf,
    /// The board of the agent's calls, if that is not the folder's own.
    pub board: Option<BoardName>,
    /// Those of its profile, which go before the session's brief.
    pub instructions: Option<String>,
}

/// Which agent to start, and how.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AgentSpec {
    /// A preset, or an agent in the config.
    pub name: String,
    pub model: Option<String>,
    pub provider: Option<String>,
    pub acp_mode: Option<String>,
    pub toolsets: Vec<Toolset>,
    pub approvals: Approvals,
    /// Whether its calls to ekiden are all that can be seen of it.
    pub is_opaque: bool,
    /// The variables that choose its account. None of them is a key.
    pub account: BTreeMap<String, String>,
    /// The agent's own id for the run's earlier conversation.
    pub conversation: Option<String>,
    /// What that conversation has used, since some agents report only running totals.
    pub usage: Usage,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum WorkspaceRequest {
    /// An empty folder of this name in the home.
    Scratch {
        name: String,
    },
    /// This folder, as it is. `earlier` is where an earlier attempt started.
    Folder {
        path: PathBuf,
        earlier: Option<GitState>,
    },
    Worktree(Box<WorktreeRequest>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WorktreeRequest {
    /// Names its folder in the home, and its branch unless `branch` does.
    pub name: String,
    /// The checkout to branch from.
    pub source: PathBuf,
    pub branch: Option<String>,
    /// The branch to start from and land on, instead of the one that is checked out.
    pub target: Option<String>,
    /// Where an earlier attempt worked.
    pub earlier: Option<Worktree>,
    /// The commits to build on.
    pub parents: Vec<ParentWork>,
}

/// The commit with which a parent card was completed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ParentWork {
    pub repository: PathBuf,
    /// Where the commit was made.
    pub folder: PathBuf,
    pub commit: Commit,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CheckTask {
    /// None if the card was completed from no folder.
    pub workspace: Option<Workspace>,
    pub wanted: WantedFacts,
    pub verify: Option<String>,
}

/// Which of the [`CheckoutFacts`](super::CheckoutFacts) to gather. Some are slow, or need the network.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct WantedFacts {
    /// HEAD, its branch and the uncommitted files. Without this, no other is gathered.
    pub state: bool,
    pub changed_files: bool,
    pub conflict_markers: bool,
    /// The commits to look for.
    pub parents: Vec<ParentWork>,
    pub is_pushed: bool,
    pub pull_request: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LandTask {
    pub card: TaskId,
    pub repository: PathBuf,
    /// The branch to move.
    pub branch: String,
    pub commit: Commit,
    pub merge_message: String,
    pub verify: Option<String>,
    /// Where the commit was made. A worktree is removed once the commit has landed.
    pub workspace: Workspace,
    /// Files that keep the worktree from being removed, if it has their only copy.
    pub deliverables: Vec<String>,
}
