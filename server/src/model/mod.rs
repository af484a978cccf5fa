//! The records that the rules work on and the store keeps.
//!
//! Those that derive `Serialize` are stored as JSON, so they are part of the file format: add fields with a default,
//! and rename none.

mod caller;
mod card;
mod memory;
mod run;
mod session;

pub(crate) use caller::{Caller, Lineage, Owner, Role};
pub(crate) use card::{Board, Card, CardState, Stop, ThreadState, Workspace};
pub(crate) use memory::{CheckpointRecord, RepositoryState};
pub(crate) use run::{
    ChildJob, Claimed, DelegationRecord, Footprint, Hold, Job, Notice, RunRecord, RunState, Site, Staffing,
};
pub(crate) use session::{SessionRecord, SessionState};
