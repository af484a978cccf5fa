//! Memory's tools.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{BoardName, CheckpointId, ItemId, TaskId, Timestamp, is_default, requests, word_enum};

requests! {
    "checkpoint": Checkpoint => Saved;
    "handoff": Handoff => HandedOff;
}

/// Save what must outlive this conversation: after each finished unit of work, and before compaction. Decisions,
/// rejections and rules come back word for word in every later session. With no `title`, records only those: do so
/// the moment the user decides or rules something out.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Checkpoint {
    #[serde(flatten)]
    pub notes: Notes,
    pub task_id: Option<TaskId>,
    pub board: Option<BoardName>,
}

/// What a checkpoint says. An absent list was not stated; an empty one says that there is nothing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Notes {
    /// Conventional Commits header, e.g. feat(cart): keep carts
    pub title: Option<String>,
    pub goal: Option<String>,
    pub changes: Option<Vec<String>>,
    /// What was run, and its result.
    pub verification: Option<Vec<String>>,
    pub decisions: Option<Vec<Decision>>,
    pub rejected: Option<Vec<Rejection>>,
    /// Scope, and what must never grow again.
    pub rules: Option<Vec<String>>,
    /// [] if none.
    #[schemars(extend("x-empty" = "kept"))]
    pub risks: Option<Vec<String>>,
    /// [] if none.
    #[schemars(extend("x-empty" = "kept"))]
    pub open_questions: Option<Vec<String>>,
    pub next_steps: Option<Vec<String>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Decision {
    pub decision: String,
    pub why: String,
    /// Id of the standing item that this replaces.
    pub supersedes: Option<ItemId>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Rejection {
    pub option: String,
    pub why: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Saved {
    /// Absent when the call had no `title`.
    #[serde(flatten)]
    pub checkpoint: Option<SavedCheckpoint>,
    /// The items that this call added.
    pub standing: Vec<Added>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct SavedCheckpoint {
    pub checkpoint_id: CheckpointId,
    /// The Markdown handoff file.
    pub path: PathBuf,
    /// The fields that a complete unit of work would also have.
    pub missing: Vec<String>,
    /// True once per complete checkpoint: the conversation can now be compacted.
    pub compress: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Added {
    pub id: ItemId,
    pub kind: ItemKind,
}

word_enum! {
    ItemKind { Rule, Rejection, Decision }
}

/// A decision, rejection or rule.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Item {
    pub id: ItemId,
    pub kind: ItemKind,
    pub text: String,
    pub why: Option<String>,
    pub created_by: String,
    pub created_at: Timestamp,
    /// Why the item no longer stands.
    #[serde(default, skip_serializing_if = "is_default")]
    pub end_reason: Option<String>,
    #[serde(default)]
    pub source: ItemSource,
    /// An earlier rejection that this decision seems to adopt, or the reverse. Both stand until one is ended.
    #[serde(default, skip_serializing_if = "is_default")]
    pub goes_against: Option<ItemId>,
}

word_enum! {
    /// Whose word an item is. The repository's come from its `DECISIONS.toml`.
    #[derive(Default)]
    ItemSource { Person, #[default] Agent, Repository }
}

/// The file at a repository's root by which what stands travels.
pub const DECISIONS_FILE: &str = "DECISIONS.toml";

/// An item as that file holds it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FileEntry {
    pub kind: ItemKind,
    pub text: String,
    pub why: Option<String>,
}

/// Call with no arguments at the start of a conversation and after compaction: gives a brief of where work stopped,
/// what was decided or rejected and why, and what is open. Also searches those, lists and shows checkpoints, and
/// passes work `to` another profile. To save, use `checkpoint`.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Handoff {
    pub action: Option<HandoffAction>,
    /// Size of the brief; default 8000.
    pub max_chars: Option<u32>,
    pub checkpoint_id: Option<CheckpointId>,
    pub query: Option<String>,
    pub to: Option<String>,
    pub task_id: Option<TaskId>,
    pub cursor: Option<String>,
    pub board: Option<BoardName>,
}

word_enum! {
    HandoffAction { Resume, List, Show, Search, Pass }
}

/// One shape for each action.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum HandedOff {
    Brief {
        board: BoardName,
        brief: String,
        left_out: u64,
    },
    Checkpoints {
        board: BoardName,
        /// On a search's first page, the newest 50 decisions, rejections and rules that it finds.
        #[serde(default, skip_serializing_if = "is_default")]
        items: Vec<Item>,
        /// How many more of those it finds. More words narrow it.
        #[serde(default, skip_serializing_if = "is_default")]
        more_items: u64,
        total: u64,
        checkpoints: Vec<CheckpointRow>,
        next_cursor: Option<String>,
    },
    Markdown {
        checkpoint_id: CheckpointId,
        path: PathBuf,
        markdown: String,
    },
    Passed {
        task_id: TaskId,
        to: String,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct CheckpointRow {
    pub checkpoint_id: CheckpointId,
    pub title: String,
    pub created_by: String,
    pub created_at: Timestamp,
    pub complete: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub task_id: Option<TaskId>,
}
