//! What is recorded of an agent's tool calls: the count, the denials, and requests that wait for a person.

use ekiden_schemas::{
    Code, Request, RunId,
    admin::{Approval, ApprovalDecision, ApprovalOutcome, DecideApproval},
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

/// Asks a person, and gives the request's id.
pub(crate) fn ask(ctx: &Ctx, id: RunId, action: &str, seconds: u32) -> Result<i64> {
    let approval_id = ctx.tx.insert_approval(id, action, ctx.after(seconds))?;
    ctx.log_run(&ctx.run(id)?, &Change::ApprovalRequested { approval_id, action: action.to_owned() })?;
    Ok(approval_id)
}

/// Lets a request expire unless it has been answered, and gives the outcome that stands.
pub(crate) fn close(ctx: &Ctx, id: RunId, approval_id: i64) -> Result<ApprovalOutcome> {
    ctx.tx.approval_outcome(approval_id)?.map_or_else(|| settle(ctx, id, approval_id, ApprovalOutcome::Expired), Ok)
}

pub(crate) fn waiting(ctx: &Ctx) -> Result<Vec<Approval>> {
    let mut approvals = ctx.tx.waiting_approvals(ctx.now)?;
    approvals.retain(|approval| ctx.caller.sees(&approval.board));
    Ok(approvals)
}

pub(crate) fn decide(ctx: &Ctx, asked: &DecideApproval) -> Result<()> {
    let id = asked.approval_id;
    let approval = waiting(ctx)?.into_iter().find(|approval| approval.approval_id == id).ok_or_else(|| {
        Code::NotFound
            .because(format!("No request {id} is waiting; it may have expired. `ekiden approvals` lists them."))
    })?;
    let outcome = match asked.decision {
        ApprovalDecision::Allow => ApprovalOutcome::Allowed,
        ApprovalDecision::Deny => ApprovalOutcome::Denied,
    };
    settle(ctx, approval.run_id, id, outcome).map(drop)
}

fn settle(ctx: &Ctx, run: RunId, approval_id: i64, outcome: ApprovalOutcome) -> Result<ApprovalOutcome> {
    ctx.tx.settle_approval(approval_id, outcome)?;
    ctx.tx.ring(Topic::Run(run));
    ctx.log_run(&ctx.run(run)?, &Change::ApprovalDecided { approval_id, outcome }).map(|()| outcome)
}
