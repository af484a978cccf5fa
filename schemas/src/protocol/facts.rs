//! What a runner has seen. The engine decides what it means.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::{Commit, run::Usage};

/// All that there is to tell of a run whose processes are gone.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Facts {
    pub cause: Cause,
    /// The agent's last words.
    pub text: String,
    /// The end of the transcript.
    pub tail: String,
    pub usage: Usage,
    /// The agent's own id for the conversation.
    pub conversation: Option<String>,
    /// Why the commits in its workspace could not be brought to the user's repository.
    pub publish_failure: Option<String>,
    /// What a check or a landing found. A branch that was moved is told of even if the run was then stopped.
    pub found: Option<Found>,
}

/// Why a run's work came to an end.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Cause {
    /// A command exited with 0, a check or a landing ran to its end, or the engine said to stop.
    #[default]
    Ended,
    /// An agent ended its turn, which says nothing of success.
    TurnEnded,
    Failed(String),
    TimedOut(String),
    /// The agent reached a limit of its own on turns or tokens.
    OutOfTurns,
    OutOfQuota(String),
    /// Its workspace or its agent could not be made ready, so nothing was attempted.
    NotStarted(String),
    /// Its runner died. Whoever noticed reports this.
    Lost,
}

impl From<Cause> for Facts {
    fn from(cause: Cause) -> Self {
        Self { cause, ..Self::default() }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Found {
    Check(CheckFacts),
    Landing(LandingFacts),
}

/// What an agent must be told of how its workspace was made.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Preparation {
    /// The files in conflict, if a merge is under way.
    pub conflicts: Vec<String>,
    /// The commits that have yet to be merged.
    pub unmerged: Vec<Commit>,
    /// Why the usual install of the dependencies failed.
    pub install_failure: Option<String>,
    /// The work under review.
    pub diff: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct CommandResult {
    /// How it ended, unless it succeeded.
    pub failure: Option<String>,
    /// The end of what it printed.
    pub output: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CheckFacts {
    pub inspection: Inspection,
    pub verify: VerifyResult,
}

/// What a check saw of a workspace.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Inspection {
    NoFolder,
    /// The folder is there. It is in no repository, or no fact of that was wanted.
    Folder,
    Checkout(CheckoutFacts),
    /// Git failed, or the commits could not be brought to the user's repository.
    Failed(String),
}

/// A fact that was not [wanted](super::WantedFacts) is left empty. Paths start at the top of the checkout.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct CheckoutFacts {
    /// The workspace, which may lie below the top.
    pub folder: PathBuf,
    pub head: Option<Commit>,
    pub branch: Option<String>,
    pub uncommitted_files: Vec<String>,
    /// The files, committed or not, that match none of the workspace's bases.
    pub changed_files: Vec<String>,
    pub files_with_conflict_markers: Vec<String>,
    /// The parents' commits that neither HEAD nor the base branch has.
    pub missing_parents: Vec<Commit>,
    /// Whether a remote branch has HEAD.
    pub is_pushed: bool,
    pub pull_request: PullRequest,
}

/// Whether a pull request from the branch ends at HEAD.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum PullRequest {
    Found,
    #[default]
    NotFound,
    /// GitHub could not be asked, for this reason.
    Unknown(String),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum VerifyResult {
    NotRun,
    Passed,
    /// How it failed, with the end of its output.
    Failed(String),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LandingFacts {
    pub result: LandingResult,
    /// Why the card's worktree, or the folder of the merge, was not removed.
    pub not_removed: Option<String>,
}

/// Unless it is `Landed`, the branch has not moved.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum LandingResult {
    /// The branch has the work, as of this commit.
    Landed(Commit),
    Conflicted {
        files: Vec<String>,
    },
    /// The card's check failed on the merged tree.
    VerifyFailed {
        failure: String,
        install_failure: Option<String>,
    },
    /// The branch was moved by someone else during each attempt.
    BranchKeptMoving {
        attempts: u32,
    },
    /// The user's own uncommitted work is in the way, or git failed.
    Obstructed(String),
}
