//! Boards, cards and threads.

use std::path::PathBuf;

use ekiden_schemas::Commit;
use ekiden_schemas::{
    BoardName, RunId, TaskId, Timestamp,
    card::{BlockKind, GateResult, Spec, Status, Task, WorkspaceKind},
};
use serde::{Deserialize, Serialize};

use super::Lineage;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Board {
    pub(crate) slug: BoardName,
    pub(crate) name: Option<String>,
    pub(crate) description: Option<String>,
    pub(crate) folder: Option<PathBuf>,
    /// Whether `folder` is a git repository.
    pub(crate) repository: bool,
    pub(crate) paused: bool,
    /// Removed, but not deleted.
    pub(crate) hidden: bool,
}

/// A card, less its body, which may be large and is read apart.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Card {
    pub(crate) id: TaskId,
    pub(crate) board: BoardName,
    pub(crate) status: Status,
    pub(crate) title: String,
    pub(crate) assignee: Option<String>,
    pub(crate) tenant: Option<String>,
    pub(crate) priority: i32,
    pub(crate) created_by: String,
    pub(crate) created_at: Timestamp,
    /// When it was first claimed.
    pub(crate) started_at: Option<Timestamp>,
    /// Kept through archiving, so that a finished parent stays finished.
    pub(crate) completed_at: Option<Timestamp>,
    /// When a schedule or a back-off ends.
    pub(crate) due_at: Option<Timestamp>,
    /// The run that holds the card.
    pub(crate) current_run: Option<RunId>,
    pub(crate) workspace_kind: WorkspaceKind,
    /// The folder that the card names: where it works, or for a worktree, what it branches from.
    pub(crate) workspace_path: Option<PathBuf>,
    pub(crate) spec: Spec,
    pub(crate) lineage: Lineage,
    pub(crate) state: CardState,
}

/// What has happened to a card so far.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct CardState {
    pub(crate) start_at: Option<Timestamp>,
    /// Failed runs in a row.
    pub(crate) failures: u32,
    /// Times that a review or a landing has sent it back.
    pub(crate) rounds: u32,
    /// Why it was last sent back.
    pub(crate) feedback: Option<String>,
    pub(crate) stop: Option<Stop>,
    /// The checkout that its creator was in, which a worktree branches from.
    pub(crate) source: Option<PathBuf>,
    pub(crate) gate_base: Option<GateBase>,
    /// For a card that lands by itself, the branch that was checked out there when it was made.
    pub(crate) target: Option<String>,
    pub(crate) workspace: Option<Workspace>,
    pub(crate) gate: Option<GateResult>,
    /// The run whose completion was last accepted.
    pub(crate) finished_by: Option<RunId>,
    pub(crate) result: Option<String>,
    /// Why only a person can give this review, though the card names a profile or no reviewer.
    pub(crate) needs_person: Option<String>,
    /// Whether someone asked for it to be decomposed.
    pub(crate) decompose: bool,
    pub(crate) landed: Option<Commit>,
}

/// Where a repository stood when a card got its gate. That is the base if the card is completed with no claim.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct GateBase {
    pub(crate) repository: PathBuf,
    pub(crate) commit: Option<Commit>,
}

/// Why a card is blocked.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Stop {
    pub(crate) reason: String,
    pub(crate) kind: Option<BlockKind>,
    /// Whether the server gave up on it.
    pub(crate) gave_up: bool,
    /// Triage or review, if it was blocked there and so goes back there.
    pub(crate) back_to: Option<Status>,
}

/// The folder in which a card or a child is really worked on.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Workspace {
    pub(crate) path: PathBuf,
    /// Whether ekiden made the folder, and so may delete it.
    pub(crate) made: bool,
    /// The main folder of the repository that it belongs to.
    pub(crate) repository: Option<PathBuf>,
    pub(crate) branch: Option<String>,
    /// The branch that the work started from, and lands on.
    pub(crate) base_branch: Option<String>,
    /// The first base commit, then each that the server merged in. What matches one of them is not the card's work.
    /// `None` stands for a repository with no commit yet.
    pub(crate) bases: Vec<Option<Commit>>,
    /// The commit that was handed in.
    pub(crate) head: Option<Commit>,
    /// Whether the base branch must be merged in before the next attempt.
    pub(crate) behind: bool,
}

/// The loop brake's counters for one thread.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct ThreadState {
    /// Wakes by agents since a person last commented.
    pub(crate) wakes: u32,
    /// Messages in the present exchange.
    pub(crate) messages: u32,
    pub(crate) last_at: Timestamp,
    /// Whether the brake has stopped a wake.
    pub(crate) braked: bool,
}

impl Card {
    /// The card as replies show it.
    pub(crate) fn to_task(&self, body: Option<String>) -> Task {
        let made = self.state.workspace.as_ref().filter(|workspace| workspace.made);
        let mut spec = self.spec.clone();
        spec.branch = made.and_then(|workspace| workspace.branch.clone()).or(spec.branch);
        Task {
            id: self.id,
            title: self.title.clone(),
            body,
            assignee: self.assignee.clone(),
            status: self.status,
            board: self.board.clone(),
            tenant: self.tenant.clone(),
            priority: self.priority,
            workspace_kind: self.workspace_kind,
            workspace_path: made.map(|workspace| workspace.path.clone()).or_else(|| self.workspace_path.clone()),
            created_by: self.created_by.clone(),
            created_at: self.created_at,
            started_at: self.started_at,
            completed_at: self.completed_at,
            result: self.state.result.clone(),
            current_run_id: self.current_run,
            start_at: self.state.start_at,
            block_kind: self.state.stop.as_ref().and_then(|stop| stop.kind),
            block_reason: self.state.stop.as_ref().map(|stop| stop.reason.clone()),
            landed: self.state.landed.as_ref().map(Commit::to_string),
            spec,
        }
    }

    /// The texts that say what is to be done. Its constraints often name what is not.
    pub(crate) fn asks<'a>(&'a self, body: Option<&'a str>) -> Vec<&'a str> {
        let items = self.spec.acceptance.iter().chain(&self.spec.deliverables).map(String::as_str);
        [self.title.as_str()].into_iter().chain(body).chain(items).collect()
    }

    /// Whether the gate has to look at files.
    pub(crate) fn checks_files(&self) -> bool {
        self.spec.verify.is_some() || !self.spec.forbidden_files.is_empty() || !self.spec.require.is_empty()
    }

    /// Who reviews it. Goal mode's judge is the `reviewer` profile unless another is named.
    pub(crate) fn reviewer(&self) -> Option<&str> {
        self.spec.reviewer.as_deref().or(self.spec.goal_mode.then_some("reviewer"))
    }
}
