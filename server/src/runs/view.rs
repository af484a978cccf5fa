//! Reading delegations and runs. Nothing here writes.

use ekiden_schemas::{
    Code, DelegationId, Timestamp,
    admin::{ListRuns, ReadTranscript, Runs},
    delegation::{AskStatus, ChildResult, Delegation, DelegationRow, Delegations, Progress},
    run::{RunKind, RunStatus},
};

use super::{dispatch, output_schema, requests, schedule::Seat};
use crate::{
    Result,
    board::{boards, view},
    ctx::Ctx,
    model::{DelegationRecord, RunRecord},
};

const RECENT: u32 = 20;

/// A delegation that the caller can see: any on its boards, or for a run, one below it.
pub(super) fn visible(ctx: &Ctx, id: DelegationId) -> Result<DelegationRecord> {
    let unknown =
        || Code::NotFound.because(format!("There is no delegation {id}. delegate_status with no id lists them."));
    let delegation =
        ctx.tx.delegation(id)?.filter(|delegation| ctx.caller.sees(&delegation.board)).ok_or_else(unknown)?;
    let Some(caller) = ctx.caller.run() else { return Ok(delegation) };
    let mut above = delegation.owner.run();
    while let Some(run) = above.filter(|run| *run != caller) {
        above = ctx.run(run)?.parent();
    }
    above.map(|_| delegation).ok_or_else(unknown)
}

pub(crate) fn delegation(ctx: &Ctx, id: DelegationId) -> Result<Delegation> {
    let delegation = visible(ctx, id)?;
    let children = ctx.tx.runs_of_delegation(id)?;
    let results =
        children.into_iter().zip(0..).map(|(child, index)| result(ctx, child, index)).collect::<Result<_>>()?;
    Ok(Delegation { delegation_id: id, status: progress(&delegation), board: delegation.board, results })
}

/// When a delegation was made, and when one of its children last started or ended.
pub(crate) fn dates(ctx: &Ctx, id: DelegationId) -> Result<(Timestamp, Timestamp)> {
    let created = visible(ctx, id)?.created_at;
    let moves = ctx.tx.runs_of_delegation(id)?.into_iter().filter_map(|child| child.ended_at.or(child.started_at));
    Ok((created, moves.max().unwrap_or(created)))
}

fn progress(delegation: &DelegationRecord) -> Progress {
    if delegation.finished { Progress::Finished } else { Progress::Running }
}

fn result(ctx: &Ctx, child: RunRecord, task_index: u32) -> Result<ChildResult> {
    let (mut waiting, mut approvals) = (None, Vec::new());
    if child.status == RunStatus::Queued {
        waiting = dispatch::floor(ctx)?.check(&Seat::for_run(&child)).err().map(|wait| wait.to_string());
    } else if child.status == RunStatus::Running {
        approvals = requests::waiting(ctx)?.into_iter().filter(|approval| approval.run_id == child.id).collect();
    }
    let (is_open, duration_seconds) = (child.status.is_open(), child.seconds(ctx.now));
    let made = child.state.workspace.filter(|workspace| workspace.made);
    let schema = child.state.output_schema.as_ref().filter(|_| !is_open);
    let misfit = schema.map(|schema| output_schema::errors(schema, child.summary.as_deref().unwrap_or_default()));
    Ok(ChildResult {
        task_index,
        run_id: child.id,
        status: child.status,
        profile: child.profile,
        exit_reason: child.error.or_else(|| (!is_open).then(|| child.status.to_string())),
        duration_seconds,
        usage: child.state.usage,
        live_transcript: ctx.home.transcript(child.id),
        waiting,
        last_action: child.state.last_action.filter(|_| is_open),
        branch: made.as_ref().and_then(|workspace| workspace.branch.clone()),
        workspace: made.map(|workspace| workspace.path),
        denied: child.state.denied,
        approvals,
        schema_valid: misfit.as_ref().map(Vec::is_empty),
        schema_errors: misfit.unwrap_or_default(),
        summary: child.summary,
    })
}

/// The board's latest delegations, or a run's own.
pub(crate) fn recent(ctx: &Ctx, asked: &AskStatus) -> Result<Delegations> {
    let board = boards::current(ctx, asked.board.as_ref())?.slug;
    let owner = ctx.caller.run().map(|_| &ctx.caller.owner);
    let (mut found, total) =
        ctx.tx.recent_delegations(&board, owner, view::before(asked.cursor.as_deref())?, RECENT + 1)?;
    let next_cursor = view::cut_page(&mut found, RECENT, |(_, place)| place.to_string());
    let row = |(delegation, _): (DelegationRecord, i64)| {
        Ok(DelegationRow {
            delegation_id: delegation.id,
            status: progress(&delegation),
            goals: ctx.tx.runs_of_delegation(delegation.id)?.into_iter().filter_map(|child| child.state.goal).collect(),
            created_by: delegation.created_by,
            created_at: delegation.created_at,
        })
    };
    Ok(Delegations { board, total, delegations: found.into_iter().map(row).collect::<Result<_>>()?, next_cursor })
}

pub(crate) fn runs(ctx: &Ctx, asked: &ListRuns) -> Result<Runs> {
    let board = match asked.task_id {
        Some(id) => ctx.card(id)?.board,
        None => boards::current(ctx, asked.board.as_ref())?.slug,
    };
    let (limit, before) = (view::page_size(asked.limit)?, view::before(asked.cursor.as_deref())?);
    let (mut runs, total) = ctx.tx.recent_runs(&board, asked.task_id, asked.active == Some(true), before, limit + 1)?;
    let next_cursor = view::cut_page(&mut runs, limit, |run| run.id.to_string());
    Ok(Runs { board, total, runs: runs.into_iter().map(Into::into).collect(), next_cursor })
}

/// The run whose transcript is meant.
pub(crate) fn transcribed(ctx: &Ctx, asked: &ReadTranscript) -> Result<RunRecord> {
    let run = match (asked.run_id, asked.task_id) {
        (Some(id), _) => ctx.run(id)?,
        (None, Some(id)) => {
            let mut runs = ctx.tx.runs_of_card(ctx.card(id)?.id)?.into_iter();
            let latest = runs.rfind(|run| matches!(run.kind, RunKind::Work | RunKind::Review | RunKind::Decompose));
            latest
                .ok_or_else(|| Code::NotFound.because(format!("No agent has run on {id} yet. kanban_show says why.")))?
        }
        (None, None) => return Err(Code::Invalid.because("Give a `run_id` or a `task_id`.")),
    };
    check_not_anothers_session(ctx, &run).map(|()| run)
}

/// An editor's conversation belongs to whoever opened it.
pub(super) fn check_not_anothers_session(ctx: &Ctx, run: &RunRecord) -> Result<()> {
    if run.kind == RunKind::Session && run.owner != ctx.caller.owner && !ctx.caller.is_person() {
        return Err(Code::Forbidden.because(format!("Run {} is another caller's ACP session.", run.id)));
    }
    Ok(())
}
