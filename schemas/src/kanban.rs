//! The board's tools.

use std::{collections::BTreeMap, path::PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{
    BoardName, EventId, RunId, TaskId, Thread,
    card::{
        Attachment, BlockKind, Comment, GateResult, PlanProgress, Requirement, Row, Status, Task, Verdict,
        WorkspaceKind,
    },
    event::Event,
    is_default, requests,
    run::Run,
    spend::Cost,
    word_enum,
};

requests! {
    "kanban_create": Create => Created;
    "kanban_show": Show => Shown;
    "kanban_list": List => Listed;
    "kanban_update": Update => Moved;
    "kanban_link": Link => Linked;
    "kanban_claim": Claim => Claimed;
    "kanban_heartbeat": Heartbeat => Renewed;
    "kanban_complete": Complete => Completed;
    "kanban_block": Block => Blocked;
    "kanban_unblock": Unblock => Moved;
    "kanban_review": Review => Moved;
    "kanban_request_review": RequestReview => Completed;
    "kanban_request_changes": RequestChanges => Moved;
    "kanban_comment": AddComment => Commented;
    "kanban_attach": Attach => Attached;
    "kanban_attachments": ListAttachments => Attachments;
    "kanban_wait": Wait => Waited;
}

/// Add a card to the board, or a plan with `cards`. A card assigned to a profile gets a worker once it is ready; any
/// other waits for `kanban_claim`. Next: `kanban_wait`.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Create {
    #[serde(flatten)]
    pub card: NewCard,
    /// Each takes any field above, which are its defaults, and a `key` for others' `parents`. A `title` above makes the
    /// plan a card: workers read its `body`, and acting on it covers all.
    pub cards: Option<Vec<PlannedCard>>,
    /// Repeating a key returns the first call's cards.
    pub idempotency_key: Option<String>,
    /// Default: this repository's.
    pub board: Option<BoardName>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-empty" = "deliberate"))]
pub struct PlannedCard {
    pub key: Option<String>,
    #[serde(flatten)]
    pub card: NewCard,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct NewCard {
    #[serde(flatten)]
    pub fields: Fields,
    /// Prerequisites, not containers: cards that must be done first.
    pub parents: Option<Vec<String>>,
    /// Park as a draft.
    #[schemars(extend("x-listed" = "once"))]
    pub triage: Option<bool>,
    #[schemars(extend("x-listed" = "once"))]
    pub initial_status: Option<InitialStatus>,
    /// Hermes's. Only local-only, its default, is accepted.
    #[schemars(extend("x-listed" = "never"))]
    pub completion_contract: Option<String>,
}

word_enum! {
    InitialStatus { Running, Blocked, Done }
}

/// What both `kanban_create` and `kanban_update` set.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Fields {
    pub title: Option<String>,
    /// Background. A worker sees nothing of your conversation.
    pub body: Option<String>,
    /// A profile (coder, reviewer, research, claude, codex...) or anyone's name.
    pub assignee: Option<String>,
    /// Instead of the assignee's own.
    pub model: Option<String>,
    /// Of `model`, for Hermes.
    #[schemars(extend("x-listed" = "once"))]
    pub provider: Option<String>,
    /// Higher goes first.
    pub priority: Option<i32>,
    #[schemars(extend("x-listed" = "once"))]
    pub labels: Option<Vec<String>>,
    /// Each needs evidence at completion.
    pub acceptance: Option<Vec<String>>,
    #[schemars(extend("x-listed" = "once"))]
    pub constraints: Option<Vec<String>>,
    #[schemars(extend("x-listed" = "once"))]
    pub references: Option<Vec<String>>,
    #[schemars(extend("x-listed" = "once"))]
    pub deliverables: Option<Vec<String>>,
    /// Globs it will edit. Overlapping cards never run together.
    pub files: Option<Vec<String>>,
    #[schemars(extend("x-listed" = "once"))]
    pub skills: Option<Vec<String>>,
    /// Command (no shell) that must exit 0 before done, e.g. cargo test
    pub verify: Option<String>,
    /// Globs that must not change.
    pub forbidden_files: Option<Vec<String>>,
    #[schemars(extend("x-listed" = "once"))]
    pub require: Option<Vec<Requirement>>,
    /// A profile, or "person".
    pub reviewer: Option<String>,
    /// Merge into the base branch before done.
    pub land: Option<bool>,
    /// Repeat until the reviewer is satisfied.
    #[schemars(extend("x-listed" = "once"))]
    pub goal_mode: Option<bool>,
    #[schemars(extend("x-listed" = "once"))]
    pub goal_max_turns: Option<u32>,
    /// Default: worktree in a repository, else scratch.
    #[schemars(extend("x-listed" = "once"))]
    pub workspace_kind: Option<WorkspaceKind>,
    /// Absolute.
    #[schemars(extend("x-listed" = "once"))]
    pub workspace_path: Option<PathBuf>,
    #[schemars(extend("x-listed" = "once"))]
    pub branch: Option<String>,
    /// The branch to start from and land on. Default: the one checked out.
    #[schemars(extend("x-listed" = "never"))]
    pub target: Option<String>,
    /// 2h, a date, or RFC 3339.
    #[schemars(extend("x-listed" = "once"))]
    pub start_at: Option<String>,
    /// Cron, local time.
    #[schemars(extend("x-listed" = "once"))]
    pub repeat: Option<String>,
    /// Cap on all that it causes.
    #[schemars(extend("x-listed" = "once"))]
    pub budget_usd: Option<f64>,
    #[schemars(extend("x-listed" = "once"))]
    pub max_runtime_seconds: Option<u32>,
    #[schemars(extend("x-empty" = "deliberate"))]
    #[schemars(extend("x-listed" = "once"))]
    pub max_retries: Option<u32>,
    #[schemars(extend("x-listed" = "once"))]
    pub tenant: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Created {
    /// For a single card, or a plan with a title.
    #[serde(default, skip_serializing_if = "is_default")]
    pub task_id: Option<TaskId>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub status: Option<Status>,
    /// For a plan: ids by key, or by position from 0 for a card with no key.
    #[serde(default, skip_serializing_if = "is_default")]
    pub task_ids: BTreeMap<String, TaskId>,
    pub board: BoardName,
    /// False when the idempotency key had been used.
    pub created: bool,
}

/// Read a card: fields, thread, runs, why it waits, its parents' results and standing decisions.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Show {
    /// Default: your own card. "main" is the board's channel.
    pub task_id: Option<Thread>,
    /// Add its work.
    pub diff: Option<bool>,
    /// Add all runs and events.
    pub history: Option<bool>,
    pub board: Option<BoardName>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Shown {
    /// Null for the main channel.
    pub task: Option<Task>,
    /// Why the card is not running.
    pub waiting: Option<String>,
    pub parents: Vec<TaskId>,
    pub children: Vec<TaskId>,
    /// What the server found when it last checked the card.
    #[serde(default, skip_serializing_if = "is_default")]
    pub last_gate: Option<GateResult>,
    /// Whether its board lands work by a pull request.
    #[serde(default, skip_serializing_if = "is_default")]
    pub lands_by_pull_request: bool,
    /// For a plan.
    #[serde(default, skip_serializing_if = "is_default")]
    pub progress: Option<PlanProgress>,
    /// What it and all that it caused have cost.
    #[serde(default, skip_serializing_if = "is_default")]
    pub spent: Option<Cost>,
    /// Parents' results, the last checkpoint and what stands, in Markdown. Without `history`, a model gets none for a
    /// finished card.
    pub worker_context: String,
    pub comments: Vec<Comment>,
    /// Without `history`, a model gets only the last work and its review for a finished card.
    pub runs: Vec<Run>,
    /// The last 50. Without `history`, a model gets the last 5, and none for a finished card.
    pub events: Vec<Event>,
    /// If it was asked for.
    #[serde(default, skip_serializing_if = "is_default")]
    pub diff: Option<String>,
}

/// List or search cards, highest priority first, with counts by status. Next: `kanban_show`.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct List {
    pub status: Option<Status>,
    pub assignee: Option<String>,
    pub label: Option<String>,
    pub tenant: Option<String>,
    /// Words that must all occur in title or body.
    pub query: Option<String>,
    pub include_archived: Option<bool>,
    pub order: Option<Order>,
    /// Add who can be assigned.
    pub profiles: Option<bool>,
    /// 1 to 200; default 50.
    pub limit: Option<u32>,
    pub cursor: Option<String>,
    pub board: Option<BoardName>,
}

word_enum! {
    /// Highest or latest first.
    #[derive(Default)]
    Order { #[default] Priority, Completed }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Listed {
    pub board: BoardName,
    /// Cards that match, on all pages.
    pub total: u64,
    /// Cards by status that match every filter but `status`.
    pub counts: BTreeMap<Status, u64>,
    /// Cards in this reply.
    pub count: u64,
    /// Whether more match than `limit`.
    pub truncated: bool,
    pub tasks: Vec<Row>,
    /// If they were asked for: a line on each profile that has an agent, by name.
    #[serde(default, skip_serializing_if = "is_default")]
    pub profiles: BTreeMap<String, String>,
    pub next_cursor: Option<String>,
}

/// Edit any field of `kanban_create`, drop parents, or release, reopen or archive a card. A new assignee takes over.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-empty" = "deliberate"))]
pub struct Update {
    pub task_id: TaskId,
    /// todo releases a triage card or your claim, or reopens a done card.
    pub status: Option<NewStatus>,
    /// Parents to drop.
    pub unlink: Option<Vec<TaskId>>,
    /// Names of fields to empty.
    pub clear: Option<Vec<String>>,
    /// The id of the last event that the caller has seen. The call is refused if the card has changed since.
    #[schemars(extend("x-listed" = "never"))]
    pub if_unchanged_since: Option<EventId>,
    #[serde(flatten)]
    pub fields: Fields,
}

impl Update {
    /// An update that only sets these fields.
    pub fn new(task_id: TaskId, fields: Fields) -> Self {
        Self { task_id, status: None, unlink: None, clear: None, if_unchanged_since: None, fields }
    }
}

word_enum! {
    NewStatus { Todo, Archived }
}

/// Where a card stands after a change.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Moved {
    pub task_id: TaskId,
    pub status: Status,
    /// Cards that became ready.
    #[serde(default, skip_serializing_if = "is_default")]
    pub released: Vec<TaskId>,
}

/// Make `child_id` wait until `parent_id`, its prerequisite, is done.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Link {
    pub parent_id: TaskId,
    pub child_id: TaskId,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Linked {
    pub parent_id: TaskId,
    pub child_id: TaskId,
    /// The child's.
    pub status: Status,
}

/// Take a card to work on yourself. `task_id` is null in the reply if none is ready.
/// Next: `kanban_complete` or `kanban_block`, with the `run_id`.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Claim {
    /// Default: the next ready card.
    pub task_id: Option<TaskId>,
    /// Lease. Default: renewed for you on stdio.
    pub ttl_seconds: Option<u32>,
    pub idempotency_key: Option<String>,
    pub board: Option<BoardName>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Claimed {
    /// Null when nothing is ready.
    pub task_id: Option<TaskId>,
    pub run_id: Option<RunId>,
    /// False when nothing was ready, or the idempotency key had been used.
    pub created: bool,
    pub task: Option<Task>,
    pub worker_context: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub comments: Vec<Comment>,
}

/// Renew your claim during long work, with an optional progress note.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Heartbeat {
    pub task_id: Option<TaskId>,
    pub run_id: Option<RunId>,
    pub note: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Renewed {
    pub task_id: TaskId,
    pub run_id: RunId,
}

/// Finish a card. The server first checks its gate; on `gate_failed`, fix the cause and call again. On gate
/// "checking", call again to keep waiting.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Complete {
    pub task_id: Option<TaskId>,
    /// From `kanban_claim`.
    pub run_id: Option<RunId>,
    /// What was done, for the cards that depend on this one.
    pub summary: Option<String>,
    pub result: Option<String>,
    /// One per acceptance item, in order.
    pub evidence: Option<Vec<String>>,
    /// Titles of new cards for what is left.
    pub follow_ups: Option<Vec<String>>,
    /// Files to keep as attachments.
    pub artifacts: Option<Vec<PathBuf>>,
    pub created_cards: Option<Vec<TaskId>>,
    pub metadata: Option<Map<String, Value>>,
    /// A person's override of the gate.
    #[schemars(extend("x-listed" = "never"))]
    pub force: Option<bool>,
    /// The id of the last event that the caller has seen. The call is refused if the card has changed since.
    #[schemars(extend("x-listed" = "never"))]
    pub if_unchanged_since: Option<EventId>,
    #[schemars(extend("x-empty" = "kept"))]
    pub wait_seconds: Option<u32>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Completed {
    pub task_id: TaskId,
    pub run_id: RunId,
    pub status: Status,
    /// Present while the server is still at work on the card.
    #[serde(default, skip_serializing_if = "is_default")]
    pub gate: Option<GateStage>,
    /// Cards that became ready.
    pub released: Vec<TaskId>,
    /// The cards made from `follow_ups`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub follow_ups: Vec<TaskId>,
}

word_enum! {
    GateStage { Checking, Landing }
}

/// Stop work on a card that cannot go on, and say what is needed. It stays blocked until `kanban_unblock`; kind
/// dependency waits for its open parents instead.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Block {
    pub task_id: Option<TaskId>,
    pub run_id: Option<RunId>,
    pub reason: String,
    pub kind: Option<BlockKind>,
    /// The id of the last event that the caller has seen. The call is refused if the card has changed since.
    #[schemars(extend("x-listed" = "never"))]
    pub if_unchanged_since: Option<EventId>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Blocked {
    pub task_id: TaskId,
    pub run_id: Option<RunId>,
    pub status: Status,
    pub block_kind: Option<BlockKind>,
}

/// Let a blocked or scheduled card go on, once it is answered or the cause is gone.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Unblock {
    pub task_id: TaskId,
    /// The answer; added as a comment.
    pub reason: Option<String>,
    /// The id of the last event that the caller has seen. The call is refused if the card has changed since.
    #[schemars(extend("x-listed" = "never"))]
    pub if_unchanged_since: Option<EventId>,
}

impl Unblock {
    pub fn new(task_id: TaskId, reason: Option<String>) -> Self {
        Self { task_id, reason, if_unchanged_since: None }
    }
}

/// Give the verdict on a card in review. `request_changes` sends it back with your note.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Review {
    pub task_id: Option<TaskId>,
    pub verdict: Verdict,
    pub note: Option<String>,
    /// The commit that was reviewed, or its first digits. The call is refused if the card hands in another.
    #[schemars(extend("x-listed" = "never"))]
    pub commit: Option<String>,
    /// The id of the last event that the caller has seen. The call is refused if the card has changed since.
    #[schemars(extend("x-listed" = "never"))]
    pub if_unchanged_since: Option<EventId>,
}

impl Review {
    pub fn new(task_id: Option<TaskId>, verdict: Verdict, note: Option<String>) -> Self {
        Self { task_id, verdict, note, commit: None, if_unchanged_since: None }
    }
}

/// As `kanban_complete`, but the card then waits for a review, even if it names no reviewer.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-listed" = "hermes"))]
pub struct RequestReview {
    pub task_id: Option<TaskId>,
    pub run_id: Option<RunId>,
    pub summary: String,
    /// A profile. Default: a person. A card's own reviewer stays.
    pub reviewer: Option<String>,
    pub evidence: Option<Vec<String>>,
    pub artifacts: Option<Vec<PathBuf>>,
    pub metadata: Option<Map<String, Value>>,
    #[schemars(extend("x-listed" = "never"))]
    #[schemars(extend("x-empty" = "kept"))]
    pub wait_seconds: Option<u32>,
}

/// As `kanban_review` with `request_changes`.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-listed" = "hermes"))]
pub struct RequestChanges {
    pub task_id: Option<TaskId>,
    pub reason: String,
}

/// Post to a card's thread, or to "main". "[request] @profile ..." or "[question] @profile ..." wakes that agent;
/// [progress], [done] and [info] wake nobody.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct AddComment {
    pub task_id: Option<Thread>,
    pub body: String,
    pub idempotency_key: Option<String>,
    pub board: Option<BoardName>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Commented {
    pub task_id: Thread,
    pub comment_id: i64,
    pub created: bool,
    /// The profiles that this comment woke.
    pub woke: Vec<String>,
}

/// Keep a file (up to 25 MiB) with a card. Give one of `path`, `content_base64` or `url` (a link, never fetched).
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Attach {
    pub task_id: Option<TaskId>,
    pub filename: Option<String>,
    pub path: Option<PathBuf>,
    #[schemars(extend("contentEncoding" = "base64"))]
    pub content_base64: Option<String>,
    pub url: Option<String>,
    pub content_type: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Attached {
    pub task_id: TaskId,
    pub attachment_id: i64,
    pub filename: String,
    pub size: u64,
}

/// List a card's attachments, with the paths to read them at.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct ListAttachments {
    pub task_id: Option<TaskId>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Attachments {
    pub task_id: TaskId,
    pub total: u64,
    pub attachments: Vec<Attachment>,
}

/// Wait until these cards are done or need someone, as `held_up_by` then says. Use it instead of polling; call again
/// while `settled` is false.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Wait {
    pub task_ids: Vec<TaskId>,
    #[schemars(extend("x-empty" = "kept"))]
    pub wait_seconds: Option<u32>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Waited {
    pub settled: bool,
    /// The cards that cannot move without someone, among those named and their prerequisites.
    #[serde(default, skip_serializing_if = "is_default")]
    pub held_up_by: Vec<Holdup>,
    pub tasks: Vec<Row>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Holdup {
    pub task_id: TaskId,
    pub title: String,
    pub status: Status,
    /// What it asks, or waits for.
    pub question: String,
}
