//! A card and what hangs on it, as replies show them.

use std::{fmt, path::PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{BoardName, RunId, TaskId, Timestamp, is_default, spend::Cost, word_enum};

word_enum! {
    /// Where a card stands.
    Status { Triage, Todo, Scheduled, Ready, Running, Blocked, Review, Done, Archived }
}

word_enum! {
    WorkspaceKind { Scratch, Dir, Worktree }
}

word_enum! {
    BlockKind { Dependency, NeedsInput, Capability, Transient }
}

word_enum! {
    Requirement { Commit, Push, Pr, Test }
}

word_enum! {
    Verdict { Approve, RequestChanges }
}

/// A card.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Task {
    pub id: TaskId,
    pub title: String,
    pub body: Option<String>,
    pub assignee: Option<String>,
    pub status: Status,
    pub board: BoardName,
    pub tenant: Option<String>,
    pub priority: i32,
    pub workspace_kind: WorkspaceKind,
    /// The folder that the card names, else the one made for it.
    pub workspace_path: Option<PathBuf>,
    pub created_by: String,
    pub created_at: Timestamp,
    pub started_at: Option<Timestamp>,
    pub completed_at: Option<Timestamp>,
    pub result: Option<String>,
    pub current_run_id: Option<RunId>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub start_at: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub block_kind: Option<BlockKind>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub block_reason: Option<String>,
    /// The plan that it is part of.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub plan_id: Option<TaskId>,
    /// The branch that its work starts from and lands on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub target: Option<String>,
    /// The files that were not committed when it was completed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub uncommitted: Vec<String>,
    /// The test files that its work deletes or shortens.
    #[serde(default, skip_serializing_if = "is_default")]
    pub shrunk_tests: Vec<String>,
    /// The commit that brought the card's work onto its target.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub landed: Option<String>,
    #[serde(flatten)]
    pub spec: Spec,
}

/// What a card asks for, beyond its title and body. Empty fields are left out.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Spec {
    /// The model of the assignee's worker, instead of the profile's.
    #[serde(skip_serializing_if = "is_default")]
    pub model: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub provider: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub labels: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub acceptance: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub constraints: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub references: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub deliverables: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub files: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub skills: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub verify: Option<String>,
    /// The checks of the card that this one came from, which must pass too.
    #[serde(skip_serializing_if = "is_default")]
    pub inherited_checks: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub forbidden_files: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub require: Vec<Requirement>,
    #[serde(skip_serializing_if = "is_default")]
    pub reviewer: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub land: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub goal_mode: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub goal_max_turns: Option<u32>,
    #[serde(skip_serializing_if = "is_default")]
    pub max_runtime_seconds: Option<u32>,
    #[serde(skip_serializing_if = "is_default")]
    pub max_retries: Option<u32>,
    /// The most that it and all that it causes may cost.
    #[serde(skip_serializing_if = "is_default")]
    pub budget_usd: Option<f64>,
    /// When it recurs, in cron syntax and local time.
    #[serde(skip_serializing_if = "is_default")]
    pub repeat: Option<String>,
    /// Whether it stands for a plan, whose cards are its parents.
    #[serde(skip_serializing_if = "is_default")]
    pub is_plan: bool,
    /// The branch of the card's worktree.
    #[serde(skip_serializing_if = "is_default")]
    pub branch: Option<String>,
}

/// A card in a list.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Row {
    pub id: TaskId,
    pub title: String,
    pub status: Status,
    #[serde(default, skip_serializing_if = "is_default")]
    pub assignee: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub priority: i32,
    #[serde(default, skip_serializing_if = "is_default")]
    pub labels: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub parents: Vec<TaskId>,
    /// For a plan.
    #[serde(default, skip_serializing_if = "is_default")]
    pub progress: Option<PlanProgress>,
}

/// How far a plan has come. A card that was archived unfinished is not counted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PlanProgress {
    pub done: u64,
    pub total: u64,
    #[serde(flatten)]
    pub cost: Cost,
}

impl fmt::Display for PlanProgress {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} of {} done", self.done, self.total)?;
        if self.cost == Cost::default() { Ok(()) } else { write!(formatter, ", {}", self.cost) }
    }
}

/// One message of a thread.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Comment {
    pub id: i64,
    pub author: String,
    pub body: String,
    pub created_at: Timestamp,
}

/// A file kept with a card, or a link.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Attachment {
    pub id: i64,
    pub filename: String,
    pub content_type: Option<String>,
    /// In bytes; 0 for a link.
    pub size: u64,
    pub uploaded_by: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub stored_path: Option<PathBuf>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub url: Option<String>,
    pub created_at: Timestamp,
}

/// The latest result of a card's done gate.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct GateResult {
    pub passed: bool,
    /// What failed, with the end of the check's output.
    pub detail: String,
    pub checked_at: Timestamp,
}
