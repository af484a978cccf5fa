//! The records that the rules work on and the store keeps.
//!
//! Those that derive `Serialize` are stored as JSON, so they are part of the file format, with the types of
//! `ekiden-schemas` that they hold. Rename no field. A new field needs a default, and a migration that raises
//! `home.oldest_writer`, since an older binary would drop it when it saved the record.

mod caller;
mod card;
mod memory;
mod run;
mod session;

pub(crate) use caller::{Caller, Lineage, Owner, Role};
pub(crate) use card::{Board, Card, CardState, GateBase, Stop, ThreadState, Workspace};
pub(crate) use memory::{CheckpointRecord, RepositoryState};
pub(crate) use run::{
    ChildJob, Claimed, CommandResult, DelegationRecord, Footprint, Hold, Job, Notice, RunRecord, RunState, Site,
    Staffing, UnconfinedCommand,
};
pub(crate) use session::{SessionRecord, SessionState};
