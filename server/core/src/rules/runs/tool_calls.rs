//! What is recorded of an agent's tool calls: the count and the denials.

use ekiden_schemas::{
    Request, RunId,
    delegation::Report,
    event::Change,
    protocol::Permissions,
    run::{Denial, RunStatus},
};

use super::outcome;
use crate::{
    Result,
    model::{RunRecord, RunState},
    rules::context::{Ctx, ReadCtx},
    store::Topic,
};

/// Denials that are kept for one run.
const MAX_DENIALS: usize = 50;

/// Counts a tool call. Gives the reason if it must not go ahead, because the run has ended or this call ends it.
pub fn count(ctx: &Ctx, id: RunId, action: &str) -> Result<Option<String>> {
    let mut run = ctx.run(id)?;
    if let Some(reason) = has_ended(&run) {
        return Ok(Some(reason));
    }
    ctx.tx.notify(Topic::Run(id));
    // A child that has used up its calls may still say what it found.
    if let Some(child) = run.state.child().filter(|_| action != Report::NAME)
        && let Some(limit) = child.max_iterations
        && run.usage.tool_calls - child.earlier_calls >= limit
    {
        let why = format!("It reached max_iterations, which is {limit} tool calls.");
        if child.report.is_none() {
            outcome::end(ctx, &mut run, RunStatus::OutOfBudget, Some(&why))?;
        }
        return Ok(Some(why));
    }
    run.usage.tool_calls += 1;
    run.last_action = Some(action.to_owned());
    ctx.tx.save_run(&run)?;
    ctx.log(Some(&run.board), None, Some(id), &Change::RunActed { action: action.to_owned() }).map(|()| None)
}

/// What the agent of a run that has ended is told when it calls a tool.
pub(crate) fn has_ended(run: &RunRecord) -> Option<String> {
    (!run.status.is_open()).then(|| format!("This run has ended as {}. End your turn now.", run.status))
}

/// Whether the run's calls are counted as they reach the server, since nothing else sees them.
pub fn are_counted_by_server(run: &RunRecord) -> bool {
    matches!(&run.state, RunState::Child { agent, .. } if agent.profile.is_opaque)
}

/// What the run's agent may do. None before it has a workspace.
pub(crate) fn permissions(ctx: &ReadCtx, run: &RunRecord) -> Result<Option<Permissions>> {
    let Some((agent, workspace)) = run.state.agent().zip(run.workspace()) else { return Ok(None) };
    let mut allowed_checks = ctx.config.allowed_checks(&run.board);
    // A worker may run the check that it is held to, even one that only a person could have given.
    let verify = run.card.map(|card| ctx.card(card)).transpose()?.and_then(|card| card.spec.verify);
    allowed_checks.extend(verify.map(|verify| globset::escape(&verify)));
    Ok(Some(Permissions {
        agent: agent.profile.agent.clone(),
        approvals: agent.profile.approvals,
        toolsets: agent.profile.toolsets.clone(),
        workspace: workspace.path().to_owned(),
        work_folder: workspace.work_folder(),
        is_confined: agent.is_confined,
        allowed_checks,
    }))
}

pub fn deny(ctx: &Ctx, id: RunId, denial: Denial) -> Result<()> {
    let mut run = ctx.run(id)?;
    ctx.log_run(&run, &Change::RunDenied { action: denial.action.clone(), reason: denial.reason.clone() })?;
    if run.denied.len() < MAX_DENIALS && !run.denied.contains(&denial) {
        run.denied.push(denial);
    }
    ctx.tx.save_run(&run)
}

/// As [`deny`], unless the action has been denied already, with a better reason.
pub(crate) fn deny_once(ctx: &Ctx, id: RunId, denial: Denial) -> Result<()> {
    let run = ctx.run(id)?;
    // Once a run has ended, the hook refuses every call, and records none.
    if !run.status.is_open() || run.denied.iter().any(|known| known.action == denial.action) {
        return Ok(());
    }
    deny(ctx, id, denial)
}
