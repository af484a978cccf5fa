//! Checkpoints.

use std::path::PathBuf;

use ekiden_schemas::{BoardName, CheckpointId, Commit, ItemId, TaskId, Timestamp, memory};
use serde::{Deserialize, Serialize};

use super::Owner;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CheckpointRecord {
    pub id: CheckpointId,
    pub board: BoardName,
    pub card: Option<TaskId>,
    pub owner: Owner,
    /// False for a child's or a worker token's, which is never the board's last checkpoint.
    pub shared: bool,
    /// The root of the checkout, or the folder, that it was saved from.
    pub folder: Option<PathBuf>,
    pub created_by: String,
    pub created_at: Timestamp,
    pub repository: Option<RepositoryState>,
    pub notes: Notes,
}

/// A checkout as a checkpoint found it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RepositoryState {
    pub head: Option<Commit>,
    pub branch: Option<String>,
    pub dirty: Vec<String>,
}

/// What a checkpoint says. A list is None if it was not given, and empty if there is said to be nothing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Notes {
    pub title: Option<String>,
    pub goal: Option<String>,
    pub changes: Option<Vec<String>>,
    pub verification: Option<Vec<String>>,
    pub decisions: Option<Vec<Decision>>,
    pub rejected: Option<Vec<Rejection>>,
    pub rules: Option<Vec<String>>,
    pub risks: Option<Vec<String>>,
    pub open_questions: Option<Vec<String>>,
    pub next_steps: Option<Vec<String>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Decision {
    pub decision: String,
    pub why: String,
    pub supersedes: Option<ItemId>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rejection {
    pub option: String,
    pub why: String,
}

impl From<memory::Notes> for Notes {
    fn from(notes: memory::Notes) -> Self {
        let decision = |given: memory::Decision| Decision {
            decision: given.decision,
            why: given.why,
            supersedes: given.supersedes,
        };
        let rejection = |given: memory::Rejection| Rejection { option: given.option, why: given.why };
        Self {
            title: notes.title,
            goal: notes.goal,
            changes: notes.changes,
            verification: notes.verification,
            decisions: notes.decisions.map(|all| all.into_iter().map(decision).collect()),
            rejected: notes.rejected.map(|all| all.into_iter().map(rejection).collect()),
            rules: notes.rules,
            risks: notes.risks,
            open_questions: notes.open_questions,
            next_steps: notes.next_steps,
        }
    }
}

/// What is known of a board's `DECISIONS.toml`.
#[derive(Clone, Debug, Default)]
pub struct DecisionsFile {
    /// Of the file as it was last read or written. None if there was no file.
    pub stamp: Option<String>,
    /// Whether this home keeps it up to date.
    pub is_published: bool,
    /// Whether an item has changed here since it was written.
    pub is_behind: bool,
    pub mistakes: Vec<String>,
}
