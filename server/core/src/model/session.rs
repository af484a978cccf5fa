//! ACP sessions.

use std::path::PathBuf;

use ekiden_schemas::{RunId, SessionId, Timestamp};
use serde::{Deserialize, Serialize};

use super::Owner;

/// A conversation that a client holds through `ekiden acp`. It outlives its connection and its agent's process.
#[derive(Clone, Debug, PartialEq)]
pub struct SessionRecord {
    pub id: SessionId,
    pub owner: Owner,
    /// As the client gave it.
    pub cwd: PathBuf,
    pub updated_at: Timestamp,
    pub state: SessionState,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SessionState {
    /// None for whichever agent is the default.
    pub profile: Option<String>,
    /// The board that a network caller opened it on. A local caller's follows its folder.
    pub board: Option<ekiden_schemas::BoardName>,
    pub title: Option<String>,
    /// Its agent's latest run, which knows the agent's own name for the conversation.
    pub run: Option<RunId>,
    /// Whether its agent has announced `/compact`. Some announce nothing when a conversation is loaded again.
    pub can_compact: bool,
    /// Whether it has saved a complete checkpoint that no compaction has followed yet.
    pub compaction_due: bool,
}
