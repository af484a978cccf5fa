//! What passes between GitHub and the board: what the rules want done there, and the facts that come back.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::{
    Commit, RunId, TaskId, Timestamp,
    protocol::{ParentWork, Work},
};

/// A repository on GitHub.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Address {
    pub host: String,
    /// `OWNER/NAME`.
    pub repository: String,
}

impl Address {
    pub fn owner_and_name(&self) -> (&str, &str) {
        self.repository.split_once('/').unwrap_or_default()
    }
}

/// An issue or a pull request. It is stored, and so is part of the file format.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Item {
    pub address: Address,
    pub number: u64,
    pub node_id: String,
    pub url: String,
}

/// How a board differs from what GitHub was last told.
#[derive(Debug, Default)]
pub struct Agenda {
    pub pulls_to_follow: Vec<PullToFollow>,
    pub landings: Vec<Landing>,
    /// Those of cards that were archived or deleted.
    pub pulls_to_close: Vec<(TaskId, Item)>,
    pub issues_to_open: Vec<IssueToOpen>,
    pub issues_to_watch: Vec<IssueToWatch>,
    pub issues_to_close: Vec<IssueToClose>,
    pub issues_to_reopen: Vec<(TaskId, Item)>,
    pub statuses_to_set: Vec<StatusToSet>,
    /// The cards that have ended, and for which nothing is left to do.
    pub settled: Vec<TaskId>,
}

#[derive(Debug)]
pub struct PullToFollow {
    pub card: TaskId,
    pub pull: Item,
    pub branch: String,
    /// The user's repository.
    pub folder: PathBuf,
    /// Whether the card waits for it, so that its checks and comments matter.
    pub is_awaited: bool,
    /// The keys of the comments that the worker has been given.
    pub told: Vec<String>,
}

/// Work that is to be pushed, and to get a pull request.
#[derive(Debug)]
pub struct Landing {
    pub run: RunId,
    pub card: TaskId,
    pub title: String,
    pub summary: String,
    /// Its comment's key, should the pull request be open already.
    pub key: String,
    pub issue: Option<Item>,
    pub target: String,
    pub work: Work,
    pub parents: Vec<ParentWork>,
    /// The branch that an earlier landing of the card was pushed to.
    pub earlier_branch: Option<String>,
    /// The branch of its worktree.
    pub own_branch: Option<String>,
    /// Commits that the branch may have, and that may be replaced.
    pub replaceable: Vec<Commit>,
    /// The number of the card's last pull request.
    pub earlier_pull: Option<u64>,
}

/// What came of a [`Landing`].
#[derive(Debug)]
pub enum Publication {
    Published {
        pull: Item,
        branch: String,
        /// What the branch held before, if the push moved it.
        replaced: Option<Commit>,
    },
    /// The target on GitHub has the work as of this commit.
    AlreadyThere(Commit),
    /// The branch has someone else's commits up to this one, which the work lacks.
    Diverged(Commit),
    NoTarget,
    /// The subjects of commits in its history that the target lacks, and that are no card's.
    ForeignCommits(Vec<String>),
    /// It was not pushed, as it holds a secret. This says where.
    Withheld(String),
    /// GitHub will open no pull request, for this reason.
    Rejected(String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PullState {
    Open,
    Closed,
    /// As of this commit of its base.
    Merged(Commit),
}

/// Whether GitHub would merge a pull request now.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mergeability {
    /// GitHub is still working that out.
    Unknown,
    Conflicts,
    Draft,
    /// The base's rules want something, such as an approval.
    Blocked,
    /// The base's rules want the branch to be up to date.
    Behind,
    Mergeable,
}

#[derive(Debug)]
pub struct PullFacts {
    pub state: PullState,
    pub head: Commit,
    pub base: String,
    pub mergeability: Mergeability,
    /// Those of `head`.
    pub checks: Vec<Check>,
    /// The writers' comments that the worker has not been given.
    pub comments: Vec<ReviewComment>,
    /// The writers whose last review asks for changes.
    pub objectors: Vec<String>,
    /// None until the rules have asked for it.
    pub fetched: Option<Fetched>,
}

/// What is known once a pull request's head and base are in the user's repository.
#[derive(Debug)]
pub struct Fetched {
    pub base_tip: Commit,
    pub head_has_base: bool,
}

#[derive(Clone, Debug)]
pub struct Check {
    /// It changes when the check is run again.
    pub key: String,
    pub name: String,
    pub outcome: CheckOutcome,
    /// For one that failed, the outcome of its namesake on the base's tip.
    pub on_base: Option<CheckOutcome>,
    /// The job of GitHub Actions that has its log.
    pub job: Option<u64>,
    /// The end of its log, or else what it says of itself.
    pub output: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CheckOutcome {
    Pending,
    Passed,
    Skipped,
    Failed,
    /// It was cancelled, or waits for someone to let it run.
    Halted,
}

#[derive(Debug)]
pub struct ReviewComment {
    pub key: String,
    pub author: String,
    /// The file and the line.
    pub place: Option<String>,
    pub text: String,
}

/// What the rules want done about an open pull request.
#[derive(Debug, PartialEq, Eq)]
pub enum PullStep {
    Nothing,
    /// It goes back to its worker: fetch its commits and the failed checks' logs, and ask again.
    Fetch,
    /// Have GitHub merge the base into its branch.
    Update,
    Merge,
}

/// An issue as it was when a writer gave it the label.
#[derive(Debug)]
pub struct LabelledIssue {
    pub issue: Item,
    pub title: String,
    pub body: String,
    pub labelled_by: String,
    pub labelled_at: Timestamp,
    pub default_branch: String,
}

/// What the board has made of an issue so far.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IssueStanding {
    New,
    Tracked,
    /// Its card has ended, and only a label given after this time makes another.
    Ended(Timestamp),
}

#[derive(Debug)]
pub struct IssueToOpen {
    pub card: TaskId,
    pub title: String,
    pub body: String,
    pub created_at: Timestamp,
}

/// The issue of an open card, which somebody may withdraw.
#[derive(Debug)]
pub struct IssueToWatch {
    pub card: TaskId,
    pub issue: Item,
    /// False for a follow-up's.
    pub needs_label: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Withdrawal {
    Closed,
    Unlabelled,
    /// It was deleted or transferred.
    Gone,
}

#[derive(Debug)]
pub struct IssueToClose {
    pub card: TaskId,
    pub issue: Item,
    /// The key of its comment.
    pub key: String,
    /// None if the card ended unfinished.
    pub result: Option<String>,
    /// The pull request that was merged.
    pub pull: Option<Item>,
}

#[derive(Debug)]
pub struct StatusToSet {
    pub card: TaskId,
    pub item: Item,
    pub stage: Stage,
}

/// Where a card stands, as far as a Project tells statuses apart. It is stored, and so is part of the file format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    Waiting,
    Ready,
    InProgress,
    Blocked,
    InReview,
    Done,
    Abandoned,
}

/// What came of one pass over a board.
#[derive(Debug)]
pub struct Report {
    pub was_heard: bool,
    /// What is in the way of everything.
    pub outage: Option<String>,
    /// The seconds for which a rate limit allows no request.
    pub pause_seconds: Option<u32>,
    /// One that concerns a card starts with its id.
    pub problems: Vec<String>,
}
