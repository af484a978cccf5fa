//! What a runner has seen. The engine decides what it means.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{LandingFacts, Reading};
use crate::Commit;

/// All that there is to tell of a run whose processes are gone.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Facts {
    pub cause: Cause,
    /// The agent's last words.
    pub text: String,
    /// The end of the transcript.
    pub tail: String,
    /// What the agent used, as far as that could not be reported before.
    pub readings: Vec<Reading>,
    /// The agent's own id for the conversation.
    pub conversation: Option<String>,
    /// Why the commits in its workspace could not be brought to the user's repository.
    pub publish_failure: Option<String>,
    /// The branch that was made for its last commits, since its own branch lacks them.
    pub other_branch: Option<String>,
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
    /// The model's service does not accept the agent's login.
    LoggedOut(String),
    /// The model's service fails, or cannot be reached.
    Outage(String),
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
    Check(Box<CheckFacts>),
    Landing(Box<LandingFacts>),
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
    /// The result on the base, with only the changes to test files.
    pub tests_alone: VerifyResult,
    /// The result on HEAD, with the [suspect](WeakenedTests::suspects) files as they were.
    pub old_tests: VerifyResult,
}

impl CheckFacts {
    /// The facts of a check that has run no command yet.
    pub fn new(inspection: Inspection) -> Self {
        let none = || VerifyResult::NotRun;
        Self { inspection, verify: none(), tests_alone: none(), old_tests: none() }
    }
}

/// What a check saw of a workspace.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Inspection {
    NoFolder,
    /// The folder is there. It is in no repository, or git failed and was not needed.
    Folder,
    Checkout(Box<CheckoutFacts>),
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
    /// Whether HEAD has commits of the card's own.
    pub has_own_work: bool,
    /// Whether those change any file, and the first thousand of them.
    pub has_own_changes: bool,
    pub own_commits: Vec<Commit>,
    /// Where the target and its copies on the remotes stand. What HEAD has of these is not the card's own.
    pub others: Vec<Commit>,
    /// The test files that the card's own commits change, and those of them that are gone or shorter.
    pub changed_tests: Vec<String>,
    pub shrunk_tests: Vec<String>,
    /// The files in which those commits change what one of the card's checks runs.
    pub changed_scripts: Vec<String>,
    /// The files that they change among GitHub's workflows and actions.
    pub changed_workflows: Vec<String>,
    pub weakened_tests: WeakenedTests,
    /// The files that the card has changed: committed, not committed, or forbidden and ignored.
    pub changed_files: Vec<String>,
    pub files_with_conflict_markers: Vec<String>,
    /// The parents' commits that neither HEAD nor the base branch has.
    pub missing_parents: Vec<Commit>,
    /// Whether a remote branch has HEAD.
    pub is_pushed: bool,
    pub pull_request: PullRequest,
}

/// Where a card's work, committed or not, may have removed tests or switched them off.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct WeakenedTests {
    /// Test files and test runners' settings, after the commit that has them as they were.
    pub suspects: Vec<(Commit, Vec<String>)>,
    /// Source files that have lost tests. They cannot be put back without undoing the work.
    pub in_source_files: Vec<String>,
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
