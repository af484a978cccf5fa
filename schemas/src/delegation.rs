//! Delegation's tools.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{
    BoardName, DelegationId, RunId, Timestamp,
    admin::Approval,
    is_default, requests,
    run::{Denial, RunStatus, Usage},
    word_enum,
};

requests! {
    "delegate_task": Delegate => DelegateReply;
    "delegate_status": AskStatus => StatusReply;
    "delegate_control": Control => Delegation;
    "delegate_result": Report => Reported;
    "run_unconfined": RunUnconfined => UnconfinedReply;
}

/// Hand work to fresh agents of any vendor, in parallel with `tasks`. A child sees only its goal, its context and the
/// board's standing decisions, and only its summary returns. If status is still running, call `delegate_status`.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Delegate {
    pub goal: Option<String>,
    /// All that the child must know: paths, errors, constraints.
    pub context: Option<String>,
    /// Instead of goal: up to 3 by default.
    pub tasks: Option<Vec<ChildTask>>,
    #[serde(flatten)]
    pub options: ChildOptions,
    pub idempotency_key: Option<String>,
    #[schemars(extend("x-empty" = "kept"))]
    pub wait_seconds: Option<u32>,
    pub board: Option<BoardName>,
    /// Default spawn. The others act on your live children.
    #[schemars(extend("x-listed" = "hermes"))]
    pub action: Option<DelegateAction>,
    /// To steer or stop: the child's `run_id`.
    #[schemars(extend("x-listed" = "hermes"))]
    pub subagent_id: Option<String>,
    /// To steer: told after its present turn.
    #[schemars(extend("x-listed" = "hermes"))]
    pub message: Option<String>,
    /// Has no effect, as in Hermes.
    #[schemars(extend("x-listed" = "never"))]
    pub background: Option<bool>,
}

word_enum! {
    #[derive(Default)]
    DelegateAction { #[default] Spawn, List, Steer, Stop }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ChildTask {
    pub goal: String,
    pub context: Option<String>,
    #[serde(flatten)]
    pub options: ChildOptions,
}

/// Given for the whole call, or for one of its `tasks`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ChildOptions {
    /// coder, reviewer, research, planner, ops, or an agent: claude, codex, hermes.
    pub profile: Option<String>,
    pub model: Option<String>,
    /// An orchestrator may delegate in turn.
    pub role: Option<Role>,
    /// dir:PATH, worktree or scratch. Default: your folder.
    pub workspace: Option<String>,
    /// Cap on its tool calls.
    pub max_iterations: Option<u32>,
    pub timeout_seconds: Option<u32>,
    /// JSON Schema that its summary must fit.
    pub output_schema: Option<Map<String, Value>>,
}

word_enum! {
    Role { Leaf, Orchestrator }
}

/// One shape for each action.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum DelegateReply {
    Spawned(Delegated),
    Listed { action: DelegateAction, count: u64, subagents: Vec<Subagent> },
    Controlled { action: DelegateAction, subagent_id: String, status: RunStatus, delegation_id: DelegationId },
}

/// A child that has not ended, in Hermes's words.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Subagent {
    pub subagent_id: String,
    /// The run that delegated it.
    pub parent_id: Option<String>,
    pub delegation_id: DelegationId,
    /// Its first line.
    pub goal: Option<String>,
    pub model: Option<String>,
    pub status: RunStatus,
    pub running_seconds: u64,
    pub live_transcript: PathBuf,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Delegated {
    /// False when the call repeated an earlier one.
    pub created: bool,
    #[serde(flatten)]
    pub delegation: Delegation,
}

/// A delegation, with each child's result so far.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Delegation {
    pub delegation_id: DelegationId,
    pub status: Progress,
    pub board: BoardName,
    /// In input order.
    pub results: Vec<ChildResult>,
}

word_enum! {
    /// `running` until every child has ended.
    Progress { Running, Finished }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ChildResult {
    pub task_index: u32,
    pub run_id: RunId,
    pub status: RunStatus,
    pub profile: String,
    /// Why the child ended.
    pub exit_reason: Option<String>,
    pub duration_seconds: u64,
    pub usage: Usage,
    /// A file that grows while the child works.
    pub live_transcript: PathBuf,
    /// Why a queued child has not started.
    #[serde(default, skip_serializing_if = "is_default")]
    pub waiting: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub last_action: Option<String>,
    /// The folder made for the child.
    #[serde(default, skip_serializing_if = "is_default")]
    pub workspace: Option<PathBuf>,
    /// The branch of a worktree child.
    #[serde(default, skip_serializing_if = "is_default")]
    pub branch: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub denied: Vec<Denial>,
    /// Requests that wait for a person.
    #[serde(default, skip_serializing_if = "is_default")]
    pub approvals: Vec<Approval>,
    /// Whether the summary fits the task's `output_schema`, once the child has ended.
    #[serde(default, skip_serializing_if = "is_default")]
    pub schema_valid: Option<bool>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub schema_errors: Vec<String>,
    pub summary: Option<String>,
}

/// Wait for a delegation and get its results. Without an id, lists recent delegations.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct AskStatus {
    pub delegation_id: Option<DelegationId>,
    #[schemars(extend("x-empty" = "kept"))]
    pub wait_seconds: Option<u32>,
    pub cursor: Option<String>,
    pub board: Option<BoardName>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum StatusReply {
    One(Delegation),
    Recent(Delegations),
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Delegations {
    pub board: BoardName,
    pub total: u64,
    /// Newest first.
    pub delegations: Vec<DelegationRow>,
    pub next_cursor: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct DelegationRow {
    pub delegation_id: DelegationId,
    pub status: Progress,
    pub created_by: String,
    pub created_at: Timestamp,
    /// The first line of each child's goal.
    pub goals: Vec<String>,
}

/// Cancel children with all below them, or send a follow-up `text` into a child's own conversation.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Control {
    pub delegation_id: DelegationId,
    pub action: ControlAction,
    /// Default: every child.
    #[schemars(extend("x-empty" = "kept"))]
    pub task_index: Option<u32>,
    pub text: Option<String>,
}

word_enum! {
    ControlAction { Cancel, Message }
}

/// Report the outcome of the goal that was delegated to you, then end your turn. Your parent sees only this summary.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Report {
    /// What you did and found, the files changed, and what is left.
    pub summary: String,
    /// True if the goal was not reached.
    pub failed: Option<bool>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Reported {
    pub run_id: RunId,
}

/// Ask a person to run one shell command outside your sandbox, with their keys. Use it only for what the sandbox stops.
/// If status is waiting or running, make the same call again.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct RunUnconfined {
    pub command: String,
    /// Default: your workspace.
    pub folder: Option<PathBuf>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct UnconfinedReply {
    pub status: CommandProgress,
    /// The end of what the command printed, or why it has not run.
    pub output: String,
}

word_enum! {
    /// `waiting` is for a person's answer.
    CommandProgress { Waiting, Running, Succeeded, Failed, Denied }
}
