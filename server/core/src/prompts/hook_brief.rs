//! What an agent is told unasked, when its conversation starts or has been compacted.

use ekiden_schemas::{RunId, protocol::Preparation, run::RunKind};

use super::{brief::GUIDANCE, run_prompt};
use crate::{Result, rules::context::ReadCtx};

/// Claude Code and Hermes put anything over 10,000 characters in a file, and show the model only a preview.
const MAX_CHARS: usize = 9500;

/// What a client's hook says in a home that has no database yet.
pub const IN_UNUSED_HOME: &str = GUIDANCE;

/// Why a client has called its hook.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HookCause {
    ConversationStarted,
    Compacted,
}

/// Whether the guidance on when to save a checkpoint goes before a brief.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Guidance {
    Included,
    /// The agent has it from its task, or from the MCP server's instructions.
    Omitted,
}

/// What a client's hook tells its model.
#[derive(Debug, PartialEq, Eq)]
pub enum HookMessage {
    Nothing,
    /// The run's own prompt again, shortened if need be.
    Task(String),
    /// The brief of `handoff`. Part of it comes from git, so it is made outside the transaction, for [`compose`].
    Brief(Guidance),
}

/// `run` is the run that the client is part of.
pub fn for_hook(ctx: &ReadCtx, run: Option<RunId>, cause: HookCause) -> Result<HookMessage> {
    let Some(run) = run else { return Ok(HookMessage::Brief(Guidance::Included)) };
    let run = ctx.run(run)?;
    Ok(match (run.kind(), cause) {
        // Its prompt has the brief.
        (_, HookCause::ConversationStarted) => HookMessage::Nothing,
        // `ekiden acp` gives the brief between turns, but cannot in the middle of one.
        (RunKind::Session, HookCause::Compacted) => HookMessage::Brief(Guidance::Omitted),
        // The compaction has summarised the run's task along with the rest.
        (_, HookCause::Compacted) => {
            let task = run_prompt::first(ctx, &run, &Preparation::default())?;
            HookMessage::Task(if task.chars().count() <= MAX_CHARS {
                task
            } else {
                run_prompt::shortened(ctx, &run, MAX_CHARS)?
            })
        }
    })
}

/// A profile's instructions, the guidance and the brief, in the order in which an agent reads them.
pub fn compose(instructions: Option<&str>, guidance: Guidance, brief: Option<&str>) -> String {
    let guidance = (guidance == Guidance::Included).then_some(GUIDANCE);
    [instructions, guidance, brief].into_iter().flatten().collect::<Vec<_>>().join("\n\n")
}
