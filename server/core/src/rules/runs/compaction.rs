//! When the agent of an ACP session compacts its conversation: once after each complete checkpoint.

use ekiden_schemas::SessionId;

use super::sessions;
use crate::{
    Result,
    rules::context::{Ctx, ReadCtx},
};

/// What the running agent has announced about `/compact`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CompactCommand {
    Offered,
    NotOffered,
    /// Some agents announce no commands when they load a conversation, so the last announcement counts.
    Unannounced,
}

/// What a session does between two turns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compaction {
    NotDue,
    /// The agent compacts, and its next prompt carries the brief.
    CompactThenBrief,
    /// The agent cannot compact, but its next prompt carries the brief with the new checkpoint.
    BriefOnly,
}

/// Whether [`take_due`] would change anything. Most turns need no write.
pub fn needs_write(ctx: &ReadCtx, id: SessionId, command: CompactCommand) -> Result<bool> {
    let state = sessions::find(ctx, id)?.state;
    Ok(state.compaction_due || can_compact(command, state.can_compact) != state.can_compact)
}

/// Records what the agent offers, and gives what is due, which is then due no more.
pub fn take_due(ctx: &Ctx, id: SessionId, command: CompactCommand) -> Result<Compaction> {
    sessions::update(ctx, id, |state| {
        state.can_compact = can_compact(command, state.can_compact);
        if !std::mem::take(&mut state.compaction_due) {
            Compaction::NotDue
        } else if state.can_compact {
            Compaction::CompactThenBrief
        } else {
            Compaction::BriefOnly
        }
    })
}

fn can_compact(command: CompactCommand, could_before: bool) -> bool {
    match command {
        CompactCommand::Offered => true,
        CompactCommand::NotOffered => false,
        CompactCommand::Unannounced => could_before,
    }
}
