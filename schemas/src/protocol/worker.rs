//! What carries the protocol between a worker's processes and `ekiden serve`: one JSON text to a WebSocket frame.
//!
//! Only the worker asks. After a cut it sends each open request again under the same id, by which the server tells a
//! repeat. All paths are the worker's own.

use std::{collections::BTreeMap, path::PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Question, Report, Workspace, Worktree};
use crate::{BoardName, Commit, Refusal, RunId, TaskId, config::LandingStyle};

/// Room for the largest attachment in base64.
pub const MAX_FRAME_BYTES: usize = 40 << 20;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RequestFrame {
    /// Unique among all that any worker ever sends.
    pub id: String,
    pub request: WorkerRequest,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AnswerFrame {
    pub id: String,
    pub answer: Result<Value, Refusal>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum WorkerRequest {
    /// Takes or renews the worker's lease. Answered with a [`Renewal`].
    Renew(Box<Offer>),
    /// Answered with the [`Ticket`]s of the worker's runs, now and whenever it is given another.
    Watch,
    /// Gives up the lease. The worker has ended its agents.
    Leave,
    /// Names the folders among its workspaces. Answered with an [`Upkeep`].
    Upkeep { folders: Vec<String> },
    /// Says where a branch of [`Upkeep::red_targets`] stands on the remote.
    TargetAt { board: BoardName, branch: String, tip: Commit },
    /// Refused as `superseded` once the ticket is no longer the run's.
    Run(Ticket, RunRequest),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum RunRequest {
    /// Answered with an [`Order`](super::Order).
    Report(Box<Report>),
    /// Answered with an [`Order`](super::Order).
    Ask(Question),
    /// Answered with each [`Order`](super::Order) that comes unasked. A command may be among them more than once.
    Listen,
    /// Text for this place in the transcript, or with no offset for its end. Answered with the offset after it.
    Transcript { offset: Option<u64>, text: String },
    /// Answered with the caller that the run's processes are.
    Describe,
    /// Answered with a [`ToolReply`].
    Call(Box<ToolCall>),
    /// Answered with the paths of a card's stored attachments, from its folder for them.
    Attachments(TaskId),
    /// Answered with the content of one of those, in base64.
    Attachment(TaskId, PathBuf),
    /// A client's hook asks what to tell its model. Answered with that text, if there is any.
    Hook { follows_compaction: bool },
}

/// One admission of a run to a worker. A run that is started again gets another fence.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Ticket {
    pub run: RunId,
    pub fence: String,
}

/// What a worker has, going by its own config.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Offer {
    pub slots: u32,
    /// The folder that holds its workspaces.
    pub workspaces: PathBuf,
    /// Its clone of each board's repository.
    pub repositories: BTreeMap<BoardName, PathBuf>,
    pub agents: BTreeMap<String, OfferedAgent>,
    /// The one that plays a profile that names none.
    pub default_agent: Option<String>,
}

/// What the rules need to know of an agent. How it is started, and with which login, stays on the worker.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct OfferedAgent {
    /// Whether the worker's config names it.
    pub is_configured: bool,
    pub is_command: bool,
    pub is_opaque: bool,
    pub can_be_confined: bool,
    pub keeps_conversation: bool,
    pub has_our_tools: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Renewal {
    pub name: String,
    pub lease_seconds: u32,
    /// The boards whose cards it may be given.
    pub boards: Vec<BoardName>,
}

/// What a worker is to see to between runs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Upkeep {
    pub finished: Vec<FinishedFolder>,
    /// The branches that a landing waits for someone to mend.
    pub red_targets: Vec<(BoardName, String)>,
}

/// A workspace that may go. A worktree still stays if it holds uncommitted or unmerged work.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FinishedFolder {
    pub board: BoardName,
    pub workspace: Workspace,
    pub deliverables: Vec<String>,
    pub has_landed: bool,
    /// The run whose work it holds.
    pub run: Option<RunId>,
}

/// What a run on a worker is told beside its task, if the worker has the board's repository.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RemoteWork {
    pub repository: PathBuf,
    /// The server's choice, so that every worker lands alike.
    pub landing: LandingStyle,
    /// The card's worktree, and the pushed commit at which to make it if it is not there.
    pub restore: Option<(Worktree, Commit)>,
}

/// A call that a run's agent makes, with what its handler would otherwise read from the disk.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ToolCall {
    pub tool: String,
    pub arguments: Value,
    /// The maker of the agent's MCP client.
    pub client: Option<String>,
    pub checkout: Option<CallersCheckout>,
    /// By the paths that the arguments give.
    pub files: BTreeMap<String, SentFile>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SentFile {
    /// Where it was read, with links followed.
    pub place: PathBuf,
    pub content_base64: String,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct CallersCheckout {
    pub head: Option<Commit>,
    pub branch: Option<String>,
    pub dirty: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ToolReply {
    pub result: Result<Value, Refusal>,
    pub warnings: Vec<String>,
    pub notices: Vec<String>,
}

/// Holds the refs under which cards' commits are pushed.
pub const CARD_REFS: &str = "refs/ekiden/cards";

/// Each commit has a ref of its own, so a late push by a worker that was lost overwrites nothing.
pub fn card_ref(card: TaskId, commit: &Commit) -> String {
    format!("{CARD_REFS}/{card}/{commit}")
}
