//! A landing's messages. One landing tries one batch of cards, and the engine decides what is tried next.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{ParentWork, Work, Worktree};
use crate::{Commit, RunId, TaskId};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LandTask {
    pub repository: PathBuf,
    /// The branch to move.
    pub target: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CardToLand {
    /// The run that stands for it in the queue.
    pub run: RunId,
    pub card: TaskId,
    pub title: String,
    pub work: Work,
    /// The work that must land before or with it.
    pub parents: Vec<ParentWork>,
    pub checks: Vec<String>,
    /// Where they are run, from the top.
    pub subfolder: PathBuf,
    /// Files in which a card ahead of it is resolving a conflict. It waits if it changes one.
    pub reserved_files: Vec<String>,
    /// Removed once the card has landed, unless it has the only copy of one of the deliverables.
    pub worktree: Option<Worktree>,
    pub deliverables: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LandingFacts {
    pub target: String,
    /// Where the target stood.
    pub tip: Option<Commit>,
    /// In the order in which they were merged.
    pub merges: Vec<MergeFacts>,
    pub result: LandingResult,
    /// The checks that failed, and then passed on the same files.
    pub flaky_checks: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MergeFacts {
    pub run: RunId,
    pub result: MergeResult,
    /// Why the card's worktree was not removed.
    pub not_removed: Option<String>,
}

/// What came of adding one card to the batch.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum MergeResult {
    /// Its parents that came along, and last the card itself.
    Merged(Vec<MergedWork>),
    /// The target has its work. This lists those of its parents that are there too, and last the card itself.
    AlreadyThere(Vec<MergedWork>),
    Conflicted {
        files: Vec<String>,
    },
    /// Its own commits conflict without the others' in its history, which end at `base` if they end at one commit.
    ReplayConflicted {
        files: Vec<String>,
        base: Option<Commit>,
    },
    /// It changes these of its reserved files.
    Deferred {
        files: Vec<String>,
    },
    /// The target lacks the work of this parent, which passed no gate.
    UncheckedParent(TaskId),
    /// Git failed.
    Failed(String),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MergedWork {
    pub card: TaskId,
    /// The commit that was handed in.
    pub head: Commit,
    /// The commit as of which the target has it.
    pub commit: Commit,
}

/// What came of the batch as a whole. Unless it is `Landed`, the branch has not moved.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum LandingResult {
    /// The branch has all that was merged, which may be nothing.
    Landed,
    CheckFailed(FailedCheck),
    /// The branch was moved by someone else during each attempt.
    BranchKeptMoving {
        attempts: u32,
    },
    /// The user's own uncommitted work is in the way, or the set-up or git failed.
    Obstructed(String),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct FailedCheck {
    pub line: String,
    /// How it failed on the merged files.
    pub failure: String,
    pub install_failure: Option<String>,
    /// Whether it passes on the target's tip, which is tried for a batch of one.
    pub passes_on_tip: Option<bool>,
    /// Whether it passes on the commit that the card builds on, which is tried if it fails on the tip.
    pub passes_on_base: Option<bool>,
}
