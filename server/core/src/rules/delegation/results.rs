//! Reading delegations, and their children's results.

use ekiden_schemas::{
    Code, DelegationId, NextStep, Timestamp,
    delegation::{AskStatus, ChildResult, Delegation, DelegationRow, Delegations, Progress},
    protocol::Workspace,
    run::RunStatus,
};

use super::output_schema;
use crate::{
    Result,
    model::{DelegationRecord, RunRecord},
    rules::{
        common::{boards, paging},
        context::ReadCtx,
        runs::{admission, approvals},
    },
};

const RECENT: u32 = 20;

/// A delegation that the caller can see: any on its boards, or for a run, one below it.
pub(super) fn visible(ctx: &ReadCtx, id: DelegationId) -> Result<DelegationRecord> {
    let unknown = || {
        Code::NotFound
            .because(format!("There is no delegation {id}."))
            .next(NextStep::new("delegate_status with no id lists them.", "`ekiden runs` lists the children."))
    };
    let delegation =
        ctx.tx.delegation(id)?.filter(|delegation| ctx.caller.sees(&delegation.board)).ok_or_else(unknown)?;
    let Some(caller) = ctx.caller.run() else { return Ok(delegation) };
    let mut above = delegation.owner.run();
    while let Some(run) = above.filter(|run| *run != caller) {
        above = ctx.run(run)?.parent();
    }
    above.map(|_| delegation).ok_or_else(unknown)
}

pub fn delegation(ctx: &ReadCtx, id: DelegationId) -> Result<Delegation> {
    let delegation = visible(ctx, id)?;
    let children = ctx.tx.runs_of_delegation(id)?;
    let results =
        children.into_iter().zip(0..).map(|(child, index)| result(ctx, child, index)).collect::<Result<_>>()?;
    Ok(Delegation { delegation_id: id, status: progress(&delegation), board: delegation.board, results })
}

/// When a delegation was made, and when one of its children last started or ended.
pub fn dates(ctx: &ReadCtx, id: DelegationId) -> Result<(Timestamp, Timestamp)> {
    let created = visible(ctx, id)?.created_at;
    let moves = ctx.tx.runs_of_delegation(id)?.into_iter().filter_map(|child| child.ended_at.or(child.started_at));
    Ok((created, moves.max().unwrap_or(created)))
}

fn progress(delegation: &DelegationRecord) -> Progress {
    if delegation.finished { Progress::Finished } else { Progress::Running }
}

fn result(ctx: &ReadCtx, child: RunRecord, task_index: u32) -> Result<ChildResult> {
    let mut waiting = None;
    let mut approvals = Vec::new();
    if child.status == RunStatus::Queued {
        waiting = admission::why_queued(ctx, &child)?;
    } else if child.status == RunStatus::Running {
        approvals = approvals::waiting(ctx)?.into_iter().filter(|approval| approval.run_id == child.id).collect();
    }
    let is_open = child.status.is_open();
    let duration_seconds = child.seconds(ctx.now);
    let own = child.workspace().filter(|workspace| workspace.is_ours()).cloned();
    let schema = child.state.child().and_then(|child| child.output_schema.as_ref()).filter(|_| !is_open);
    let schema_errors =
        schema.map(|schema| output_schema::errors(schema, child.summary.as_deref().unwrap_or_default()));
    Ok(ChildResult {
        task_index,
        run_id: child.id,
        status: child.status,
        profile: child.profile,
        exit_reason: child.error.or_else(|| (!is_open).then(|| child.status.to_string())),
        duration_seconds,
        usage: child.usage,
        live_transcript: ctx.home.transcript(child.id),
        waiting,
        last_action: child.last_action.filter(|_| is_open),
        branch: own.as_ref().and_then(Workspace::worktree).map(|worktree| worktree.branch.clone()),
        workspace: own.map(|workspace| workspace.path().to_owned()),
        denied: child.denied,
        approvals,
        schema_valid: schema_errors.as_ref().map(Vec::is_empty),
        schema_errors: schema_errors.unwrap_or_default(),
        summary: child.summary,
    })
}

/// The board's latest delegations, or a run's own.
pub fn recent(ctx: &ReadCtx, asked: &AskStatus) -> Result<Delegations> {
    let board = boards::current(ctx, asked.board.as_ref())?.slug;
    let owner = ctx.caller.run().map(|_| &ctx.caller.owner);
    let (mut found, total) =
        ctx.tx.recent_delegations(&board, owner, paging::before(asked.cursor.as_deref())?, RECENT + 1)?;
    let next_cursor = paging::cut_page(&mut found, RECENT, |(_, place)| place.to_string());
    let row = |(delegation, _): (DelegationRecord, i64)| {
        Ok(DelegationRow {
            delegation_id: delegation.id,
            status: progress(&delegation),
            goals: ctx
                .tx
                .runs_of_delegation(delegation.id)?
                .iter()
                .filter_map(RunRecord::goal)
                .map(str::to_owned)
                .collect(),
            created_by: delegation.created_by,
            created_at: delegation.created_at,
        })
    };
    Ok(Delegations { board, total, delegations: found.into_iter().map(row).collect::<Result<_>>()?, next_cursor })
}
