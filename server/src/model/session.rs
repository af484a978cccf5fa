//! ACP sessions.

use std::path::PathBuf;

use ekiden_schemas::{RunId, SessionId, Timestamp};
use serde::{Deserialize, Serialize};

use super::Owner;

/// A conversation that a client holds through `ekiden acp`. It outlives its connection and its agent's process.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct SessionRecord {
    pub(crate) id: SessionId,
    pub(crate) owner: Owner,
    /// As the client gave it.
    pub(crate) cwd: PathBuf,
    pub(crate) updated_at: Timestamp,
    pub(crate) state: SessionState,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct SessionState {
    /// None for whichever agent is the default.
    pub(crate) profile: Option<String>,
    /// The board that a network caller opened it on. A local caller's follows its folder.
    pub(crate) board: Option<ekiden_schemas::BoardName>,
    pub(crate) title: Option<String>,
    /// Its agent's latest run, which knows the agent's own name for the conversation.
    pub(crate) run: Option<RunId>,
    /// Whether its agent has announced `/compact`. Some announce nothing when a conversation is loaded again.
    pub(crate) can_compact: bool,
    /// Whether it has saved a complete checkpoint that no compaction has followed yet.
    pub(crate) compaction_due: bool,
}
