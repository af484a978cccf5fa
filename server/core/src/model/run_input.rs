//! What a run was asked to do, where its card does not say. It may be large, and is read apart from the run.

use std::path::PathBuf;

use ekiden_schemas::{RunId, kanban::Complete, protocol::Workspace};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::Caller;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RunInput {
    Child(ChildInput),
    Check(Box<Submission>),
    /// The agent behind an ACP session calls as whoever opened it.
    Session(Box<Caller>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ChildInput {
    pub goal: String,
    pub context: Option<String>,
    pub site: Site,
}

/// Where a child is to work.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Site {
    Dir(PathBuf),
    Scratch,
    /// A new worktree, from the commit that this checkout is at.
    Worktree(PathBuf),
}

/// Someone's word that a card is done, which the gate has yet to accept.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Submission {
    pub by: Caller,
    /// The run that held the card then.
    pub holder: Option<RunId>,
    #[serde(rename = "completion")]
    pub notes: CompletionNotes,
    /// Where the gate looks.
    #[serde(with = "super::stored_workspace::optional")]
    pub workspace: Option<Workspace>,
    /// Why a person must review it, whatever the gate finds.
    pub needs_person: Option<String>,
}

/// What a completion says of the work.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct CompletionNotes {
    pub summary: Option<String>,
    pub result: Option<String>,
    pub evidence: Option<Vec<String>>,
    /// Titles of new cards for what is left.
    pub follow_ups: Option<Vec<String>>,
    pub metadata: Option<Map<String, Value>>,
}

impl From<Complete> for CompletionNotes {
    fn from(asked: Complete) -> Self {
        let Complete { summary, result, evidence, follow_ups, metadata, .. } = asked;
        Self { summary, result, evidence, follow_ups, metadata }
    }
}
