//! Runs and delegations.

use std::path::PathBuf;

use ekiden_schemas::{
    BoardName, DelegationId, RunId, TaskId, Timestamp,
    admin::Profile,
    delegation::Report,
    kanban::Complete,
    run::{Denial, Run, RunKind, RunStatus, Usage},
};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Caller, Lineage, Owner, Workspace};

/// A run, less its [`Job`], which may be large and is read apart.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct RunRecord {
    pub(crate) id: RunId,
    pub(crate) kind: RunKind,
    pub(crate) board: BoardName,
    /// The card that it is about. For a child, that of the worker above it.
    pub(crate) card: Option<TaskId>,
    pub(crate) profile: String,
    /// Whoever claimed, delegated or otherwise asked for it.
    pub(crate) owner: Owner,
    pub(crate) delegation: Option<DelegationId>,
    pub(crate) status: RunStatus,
    /// Whether it may still have processes. A run has its outcome before they are gone, and keeps its slot until then.
    pub(crate) live: bool,
    pub(crate) started_at: Option<Timestamp>,
    pub(crate) ended_at: Option<Timestamp>,
    /// The first second at which a claim has lapsed.
    pub(crate) expires_at: Option<Timestamp>,
    pub(crate) summary: Option<String>,
    pub(crate) error: Option<String>,
    pub(crate) lineage: Lineage,
    pub(crate) state: RunState,
}

/// The rest of what is known of a run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct RunState {
    /// How its agent is set up.
    pub(crate) staffing: Option<Staffing>,
    /// 0 for all but children.
    pub(crate) depth: u32,
    pub(crate) may_delegate: bool,
    pub(crate) max_iterations: Option<u32>,
    /// Tool calls from before a follow-up, which no longer count toward `max_iterations`.
    pub(crate) earlier_calls: u32,
    pub(crate) timeout_seconds: Option<u32>,
    pub(crate) lease_seconds: Option<u32>,
    pub(crate) footprint: Option<Footprint>,
    /// The first line of a child's goal.
    pub(crate) goal: Option<String>,
    /// Where it works.
    pub(crate) workspace: Option<Workspace>,
    /// Whether its supervisor got as far as starting the agent.
    pub(crate) begun: bool,
    /// Whether the kernel confines its agent's commands.
    pub(crate) confined: bool,
    /// Times that a landing was cut short.
    pub(crate) losses: u32,
    pub(crate) usage: Usage,
    pub(crate) denied: Vec<Denial>,
    pub(crate) last_action: Option<String>,
    /// The agent's own id for the conversation.
    pub(crate) conversation: Option<String>,
    /// Follow-ups that a child has not been given yet.
    pub(crate) inbox: Vec<String>,
    pub(crate) report: Option<Report>,
    /// The JSON Schema that a child's summary is to fit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) output_schema: Option<Value>,
    /// Whether a woken profile has commented, or a decomposer has made a card.
    pub(crate) answered: bool,
    pub(crate) evidence: Vec<String>,
    pub(crate) metadata: Option<Map<String, Value>>,
    /// The cards that its completion made ready.
    pub(crate) released: Vec<TaskId>,
    /// The cards that its completion left to do, or the parts that a decomposer has made.
    pub(crate) follow_ups: Vec<TaskId>,
}

/// A profile as it was resolved for one run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Staffing {
    pub(crate) agent: String,
    pub(crate) mode: Option<String>,
    /// Whether the calls that it makes to ekiden are all that can be seen of the agent, as for kind `command`.
    pub(crate) opaque: bool,
    /// Its `fallback` holds those that have not been tried yet.
    pub(crate) profile: Profile,
}

/// What a card at work may touch.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Footprint {
    /// The literal start of each glob in `files`.
    pub(crate) prefixes: Vec<String>,
    pub(crate) dir: Option<PathBuf>,
}

/// What a run was asked to do, where its card does not say.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Job {
    Child(ChildJob),
    Check(Box<Claimed>),
    /// The agent behind an ACP session calls as whoever opened it.
    Session(Box<Caller>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct ChildJob {
    pub(crate) goal: String,
    pub(crate) context: Option<String>,
    pub(crate) site: Site,
}

/// Where a child is to work.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Site {
    Dir(PathBuf),
    Scratch,
    /// A new worktree, from the commit that this checkout is at.
    Worktree(PathBuf),
}

/// Someone's word that a card is done, which the gate has yet to accept.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Claimed {
    pub(crate) by: Caller,
    /// The run that held the card then.
    pub(crate) holder: Option<RunId>,
    pub(crate) completion: Complete,
    /// Where the gate looks.
    pub(crate) workspace: Option<Workspace>,
    /// Why a person must review it, whatever the gate finds.
    pub(crate) needs_person: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct DelegationRecord {
    pub(crate) id: DelegationId,
    pub(crate) board: BoardName,
    pub(crate) owner: Owner,
    pub(crate) created_by: String,
    pub(crate) created_at: Timestamp,
    /// A hash of what was asked, to recognise a repeated call.
    pub(crate) digest: String,
    pub(crate) finished: bool,
}

/// A command that a run has asked to have run outside its sandbox.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct UnconfinedCommand {
    /// The request for it.
    pub(crate) approval: i64,
    pub(crate) line: String,
    pub(crate) folder: PathBuf,
    /// When it is denied for want of an answer.
    pub(crate) expires_at: Timestamp,
    pub(crate) result: Option<CommandResult>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct CommandResult {
    /// How it ended, unless it succeeded.
    pub(crate) failure: Option<String>,
    pub(crate) output: String,
}

/// A profile that is out of quota.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Hold {
    pub(crate) profile: String,
    pub(crate) until: Timestamp,
    /// Times in a row that it has run out.
    pub(crate) strikes: u32,
    pub(crate) reason: String,
}

/// News that waits for a caller's next reply.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Notice {
    pub(crate) to: Owner,
    pub(crate) board: BoardName,
    /// The id of the card or delegation that it is about.
    pub(crate) subject: String,
    pub(crate) text: String,
}

impl RunRecord {
    /// A queued run on behalf of `caller`. The store gives it its id.
    pub(crate) fn new(kind: RunKind, board: BoardName, card: Option<TaskId>, profile: &str, caller: &Caller) -> Self {
        Self {
            id: RunId::default(),
            kind,
            board,
            card,
            profile: profile.to_owned(),
            owner: caller.owner.clone(),
            delegation: None,
            status: RunStatus::Queued,
            live: false,
            started_at: None,
            ended_at: None,
            expires_at: None,
            summary: None,
            error: None,
            lineage: caller.lineage.clone(),
            state: RunState::default(),
        }
    }

    /// The run that delegated this one.
    pub(crate) fn parent(&self) -> Option<RunId> {
        self.owner.run().filter(|_| self.kind == RunKind::Child)
    }

    /// Whom the card belongs to while this run holds it.
    pub(crate) fn holder(&self) -> Owner {
        if self.kind == RunKind::Claim { self.owner.clone() } else { Owner::Run(self.id) }
    }

    /// Whether it has its outcome and no process left.
    pub(crate) fn is_over(&self) -> bool {
        !self.status.is_open() && !self.live
    }

    /// Whether it bears on what may start next.
    pub(crate) fn is_active(&self) -> bool {
        self.live || self.status == RunStatus::Queued || (self.status.is_open() && self.state.footprint.is_some())
    }

    pub(crate) fn seconds(&self, now: Timestamp) -> u64 {
        self.started_at.map_or(0, |start| self.ended_at.unwrap_or(now).since(start))
    }
}

impl From<RunRecord> for Run {
    fn from(run: RunRecord) -> Self {
        Self {
            id: run.id,
            kind: run.kind,
            parent_run_id: run.parent(),
            profile: run.profile,
            status: run.status,
            outcome: Some(run.status).filter(|status| !status.is_open()),
            summary: run.summary,
            error: run.error,
            metadata: run.state.metadata,
            started_at: run.started_at,
            ended_at: run.ended_at,
            board: run.board,
            on_behalf_of: run.lineage.on_behalf_of,
            task_id: run.card,
            delegation_id: run.delegation,
            goal: run.state.goal,
            evidence: run.state.evidence,
            last_action: run.state.last_action,
            usage: run.state.usage,
            denied: run.state.denied,
        }
    }
}
