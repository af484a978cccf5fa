//! Checkpoints.

use std::path::PathBuf;

use ekiden_schemas::Commit;
use ekiden_schemas::{BoardName, CheckpointId, TaskId, Timestamp, memory::Notes};
use serde::{Deserialize, Serialize};

use super::Owner;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct CheckpointRecord {
    pub(crate) id: CheckpointId,
    pub(crate) board: BoardName,
    pub(crate) card: Option<TaskId>,
    pub(crate) owner: Owner,
    /// False for a child's or a worker token's, which is never the board's last checkpoint.
    pub(crate) shared: bool,
    /// The root of the checkout, or the folder, that it was saved from.
    pub(crate) folder: Option<PathBuf>,
    pub(crate) created_by: String,
    pub(crate) created_at: Timestamp,
    pub(crate) repository: Option<RepositoryState>,
    pub(crate) notes: Notes,
}

/// A checkout as a checkpoint found it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct RepositoryState {
    pub(crate) head: Option<Commit>,
    pub(crate) branch: Option<String>,
    pub(crate) dirty: Vec<String>,
}
