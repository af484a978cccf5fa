//! What a runner is asked to do.

use std::{collections::BTreeMap, path::PathBuf};

use serde::{Deserialize, Serialize};

use super::{GitState, LandTask, RemoteWork, Work, Workspace, Worktree};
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
    /// Its `EKIDEN_SLOT`, which also gives its ports.
    pub slot_number: Option<u16>,
    pub confined_code: ConfinedCode,
    /// If given, its sandbox shows nothing in the home but its own workspace and these cards' attachments.
    pub private_cards: Option<Vec<TaskId>>,
    pub remote: Option<RemoteWork>,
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
    /// Merge the work of the cards that wait, check the result, and move the branch.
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
    /// For a worker, its card's `forbidden_files`.
    pub forbidden_files: Vec<String>,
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
    /// Whether a turn of that conversation was cut off. A running total may then have that turn or lack it.
    pub was_cut_off: bool,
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

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct WorktreeRequest {
    /// Names its folder in the home, and its branch unless `branch` does.
    pub name: String,
    /// The checkout to branch from.
    pub source: PathBuf,
    pub branch: Option<String>,
    /// The worktrees of finished cards that name the same branch, and so may give it up.
    pub finished_on_branch: Vec<Worktree>,
    /// Where the work is to be done, from the top.
    pub subfolder: PathBuf,
    /// The branch to start from and land on, instead of the one that is checked out.
    pub target: Option<String>,
    /// Where an earlier attempt worked.
    pub earlier: Option<Worktree>,
    /// The work to build on.
    pub parents: Vec<ParentWork>,
    /// Whether the target is the remote's branch of that name, as it was last fetched, if there is one.
    pub follows_remote: bool,
    /// A commit that someone else has pushed to the card's pull request.
    pub pushed_by_others: Option<Commit>,
}

/// The work of a card that another builds on. In a list, each comes after those that it builds on itself.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ParentWork {
    pub card: TaskId,
    pub title: String,
    pub work: Work,
    /// The commit that brought it onto the target of the card that builds on it.
    pub landed: Option<Commit>,
    /// What must pass if it lands along with another card, and where.
    pub checks: Vec<String>,
    pub subfolder: PathBuf,
    /// Whether it is done, and passed its gate with this work.
    pub is_checked: bool,
    /// False if it comes only as part of another's history.
    pub is_direct: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CheckTask {
    /// None if the card was completed from no folder.
    pub workspace: Option<Workspace>,
    pub wanted: WantedFacts,
    /// The command lines that must pass.
    pub checks: Vec<String>,
}

/// Which of the [`CheckoutFacts`](super::CheckoutFacts) to gather beside the usual ones. Some are slow, or need the
/// network.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct WantedFacts {
    /// Whether the gate needs git's answers. Otherwise a failure of git only leaves them out.
    pub needs_git: bool,
    /// With any of these, the changed files are gathered.
    pub forbidden_files: Vec<String>,
    pub conflict_markers: bool,
    /// The work to look for.
    pub parents: Vec<ParentWork>,
    pub is_pushed: bool,
    pub pull_request: bool,
    pub test_globs: Vec<String>,
    /// Whether to run the checks on the base too, with only the changes to test files.
    pub tests_alone: bool,
    /// Whether to look for weakened tests, and run the checks again with those as they were.
    pub old_tests: bool,
}
