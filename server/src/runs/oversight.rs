//! What is recorded of an agent's tool calls: the count and the denials.

use ekiden_schemas::{
    Request, RunId,
    delegation::Report,
    event::Change,
    run::{Denial, RunStatus},
};

use super::ending;
use crate::{Result, ctx::Ctx, store::Topic};

/// How long a request waits for a person.
pub(crate) const PATIENCE_SECONDS: u32 = 600;

/// Denials that are kept for one run.
const MAX_DENIALS: usize = 50;

/// Counts a tool call. Gives the reason if it must not go ahead, because the run has ended or this call ends it.
pub(crate) fn count(ctx: &Ctx, id: RunId, action: &str) -> Result<Option<String>> {
    let mut run = ctx.run(id)?;
    if !run.status.is_open() {
        return Ok(Some(format!("This run has ended as {}. End your turn now.", run.status)));
    }
    ctx.tx.ring(Topic::Run(id));
    let made = run.state.usage.tool_calls - run.state.earlier_calls;
    // A child that has used up its calls may still say what it found.
    if let Some(limit) = run.state.max_iterations.filter(|limit| made >= *limit && action != Report::NAME) {
        let why = format!("It reached max_iterations, which is {limit} tool calls.");
        if run.state.report.is_none() {
            ending::end(ctx, &mut run, RunStatus::OutOfBudget, Some(&why))?;
        }
        return Ok(Some(why));
    }
    run.state.usage.tool_calls += 1;
    run.state.last_action = Some(action.to_owned());
    ctx.tx.save_run(&run)?;
    ctx.log(Some(&run.board), None, Some(id), &Change::RunActed { action: action.to_owned() }).map(|()| None)
}

pub(crate) fn deny(ctx: &Ctx, id: RunId, denial: Denial) -> Result<()> {
    let mut run = ctx.run(id)?;
    ctx.log_run(&run, &Change::RunDenied { action: denial.action.clone(), reason: denial.reason.clone() })?;
    if run.state.denied.len() < MAX_DENIALS && !run.state.denied.contains(&denial) {
        run.state.denied.push(denial);
    }
    ctx.tx.save_run(&run)
}

/// As [`deny`], unless the action has been denied already, with a better reason.
pub(crate) fn deny_once(ctx: &Ctx, id: RunId, denial: Denial) -> Result<()> {
    let run = ctx.run(id)?;
    // Once a run has ended, the hook refuses every call, and records none.
    if !run.status.is_open() || run.state.denied.iter().any(|known| known.action == denial.action) {
        return Ok(());
    }
    deny(ctx, id, denial)
}
