//! All that a runner and the engine say to each other about one run.
//!
//! The runner gets an [`Assignment`], sends [`Report`]s and [`Question`]s, and is answered with [`Order`]s. It also
//! gets orders unasked. Its last report is always [`Report::Finished`], which holds facts and no verdict.

mod assignment;
mod facts;
mod landing;
mod usage;
mod worker;
mod worker_paths;
mod workspace;

use std::path::PathBuf;

pub use assignment::{
    AgentSpec, AgentTask, Assignment, CheckTask, ConfinedCode, ParentWork, SessionTask, Task, WantedFacts,
    WorkspaceRequest, WorktreeRequest,
};
pub use facts::{
    Cause, CheckFacts, CheckoutFacts, CommandResult, Facts, Found, Inspection, Preparation, PullRequest, VerifyResult,
    WeakenedTests,
};
pub use landing::{
    CardToLand, FailedCheck, LandTask, LandingFacts, LandingResult, MergeFacts, MergeResult, MergedWork,
};
use serde::{Deserialize, Serialize};
pub use usage::{ModelRequest, Reading, UsageWindow};
pub use worker::{
    AnswerFrame, CARD_REFS, CallersCheckout, FinishedFolder, MAX_FRAME_BYTES, Offer, OfferedAgent, RemoteWork, Renewal,
    RequestFrame, RunRequest, SentFile, Ticket, ToolCall, ToolReply, Upkeep, WorkerRequest, card_ref,
};
pub use worker_paths::{is_plain_path, native_path, path_on, with_native_paths, worker_of};
pub use workspace::{GitState, IgnoredFiles, Work, Workspace, Worktree};

use crate::{
    Commit, RunId,
    config::{Approvals, Toolset},
    run::Denial,
};

/// What a runner tells the engine, which answers at once. The answer is [`Order::GoOn`] unless another is named.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Report {
    /// The runner is ready. Answered with `Assign`, or with `Stop` if the run has been ended already.
    Ready,
    /// A worktree exists, and is about to be set up. A set-up that fails then leaves none that nobody knows of.
    WorktreeMade(Worktree),
    /// The agent is about to start. Answered with `Message`, its first prompt.
    StartingAgent { workspace: Workspace, is_confined: bool, preparation: Preparation },
    /// The agent has given its own id for the conversation.
    Conversing(String),
    /// The agent failed in its earlier conversation. Answered with `Message` if it is to start afresh.
    ResumeFailed(Preparation),
    /// The agent has used a model. Answered with `Stop` if the run is being ended, as it is at a budget's cap.
    Used(Reading),
    /// The runner can put news before the model, at this time in Unix milliseconds. Answered with `Message` if there is any.
    TakingNews { at_ms: i64 },
    /// On a worker: the repository's remote has this commit of the card's worktree.
    Pushed(Commit),
    /// A check or a landing is about to start.
    Starting,
    /// The agent calls a tool. Answered with `Deny` if the run has ended, or ends with this call.
    ToolCalled { action: String },
    /// The runner has a tool call to judge. Answered with `JudgeBy`, or with `Deny` if the run has ended.
    JudgingCall,
    /// The runner has denied a tool call.
    CallDenied(Denial),
    /// The agent says that a call was denied, perhaps by its own settings.
    CallDeniedByAgent { action: String },
    /// A command of [`Order::RunCommand`] has ended.
    CommandEnded { approval: i64, result: CommandResult },
    /// The run has shown no sign of life for too long. Answered with `Stop` unless it has reason to wait.
    Idle,
    /// A check has looked at the files. Answered with `Stop` if they fail the gate, so that `verify` need not run.
    Inspected(Inspection),
    /// A landing is about to merge. Answered with `Batch`.
    Merging,
    /// A landing is about to move the branch for these runs. Answered with `Deny` if one has been called off.
    MovingBranch(Vec<RunId>),
    /// A landing is about to remove the worktree of this run's card. Answered with `Deny` if other work uses it.
    RemovingWorktree(RunId),
    /// The run's processes are gone. Answered with `Stop`.
    Finished(Box<Facts>),
}

/// What a runner asks when the answer may take minutes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Question {
    /// The agent has ended its turn. Answered with `Message` or `Stop`, once no check of its work is under way.
    TurnEnded,
    /// An agent of kind `command` has exited with 0. Answered with `Stop`, once any check that this causes is over.
    CommandSucceeded { stdout: String },
    /// A tool call needs a person's approval within `seconds`. Answered with `GoOn` or `Deny`.
    NeedsApproval { action: String, folder: PathBuf, seconds: u32 },
}

/// What the engine tells a runner.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Order {
    Assign(Box<Assignment>),
    /// Carry on. Sent unasked, it means that the agent has called the engine, and so is alive.
    GoOn,
    /// Give the agent this prompt.
    Message {
        text: String,
        /// Whether a first prompt goes into the agent's earlier conversation.
        resumes: bool,
    },
    /// Land these cards, in this order.
    Batch(Vec<CardToLand>),
    /// Judge the tool call by these permissions.
    JudgeBy(Permissions),
    /// Do not do what was reported or asked, and carry on.
    Deny {
        reason: String,
    },
    /// Run a command that a person has let out of the sandbox. Sent unasked.
    RunCommand(AllowedCommand),
    /// As `GoOn`, and there is news to take. Sent unasked.
    HasNews,
    /// The agent has done its job. Give it a moment to end its turn, and then stop. Sent unasked.
    StopSoon,
    /// End every process, and finish.
    Stop {
        reason: Option<String>,
    },
}

/// What a run's agent may do.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Permissions {
    pub agent: String,
    pub approvals: Approvals,
    pub toolsets: Vec<Toolset>,
    pub workspace: PathBuf,
    /// Where in that the agent was started.
    pub work_folder: PathBuf,
    pub is_confined: bool,
    /// Globs over the command lines that count as safe.
    pub allowed_checks: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AllowedCommand {
    /// The id of the request that a person approved.
    pub approval: i64,
    pub line: String,
    pub folder: PathBuf,
    /// [`ConfinedCode::edited_folders`], as they are now.
    pub edited_folders: Vec<PathBuf>,
}
