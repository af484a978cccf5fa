//! Queueing a run, and giving it its outcome, which anyone may cause. Its processes go afterwards.

use ekiden_schemas::{
    RunId,
    event::Change,
    run::{RunKind, RunStatus},
    text,
};

use crate::{
    Result,
    model::{Notice, Owner, RunInput, RunRecord, Told},
    rules::context::Ctx,
    store::Topic,
};

/// Stores a run that waits to start.
pub fn queue(ctx: &Ctx, run: &mut RunRecord, input: Option<&RunInput>) -> Result<()> {
    ctx.tx.insert_run(run)?;
    input.map_or(Ok(()), |input| ctx.tx.save_run_input(run.id, input))?;
    ctx.request_dispatch();
    ctx.log_run(run, &Change::RunQueued { kind: run.kind(), profile: run.profile.clone() })
}

/// Has a run started again under the same id. The caller saves it.
pub(crate) fn requeue(ctx: &Ctx, run: &mut RunRecord) -> Result<()> {
    run.requeue();
    cancel_below(ctx, run.id)?;
    ctx.request_dispatch();
    ctx.log_run(run, &Change::RunQueued { kind: run.kind(), profile: run.profile.clone() })
}

/// Gives an open run its outcome, and cancels all below it. Its runner then ends its processes.
pub fn end(ctx: &Ctx, run: &mut RunRecord, status: RunStatus, why: Option<&str>) -> Result<()> {
    if !run.status.is_open() {
        return Ok(());
    }
    let was_active = run.is_active();
    run.end(status, ctx.now);
    run.error = why.map(str::to_owned);
    if run.kind() != RunKind::Claim {
        let had_notices = ctx.tx.drop_all_notices(&Owner::Run(run.id))?;
        // An agent that ends its own run has read all that was sent to it. After any other end, that is said again.
        if let Some(agent) = run
            .state
            .agent_mut()
            .filter(|_| !had_notices && matches!(status, RunStatus::Completed | RunStatus::Blocked))
        {
            agent.continuity.told = Some(agent.continuity.last_prompt.unwrap_or(told_so_far(ctx)?));
        }
    }
    ctx.tx.save_run(run)?;
    ctx.log_run(run, &Change::RunEnded { kind: run.kind(), status, reason: why.map(text::headline) })?;
    if run.kind() == RunKind::Claim {
        run.card.map_or(Ok(()), |card| ctx.tx.drop_notices(&run.owner, &card))?;
    } else {
        cancel_below(ctx, run.id)?;
    }
    if run.live {
        ctx.tx.notify(Topic::Run(run.id));
    } else if was_active {
        after_last_process(ctx, run)?;
    }
    Ok(())
}

pub(crate) fn told_so_far(ctx: &Ctx) -> Result<Told> {
    Ok(Told { event: ctx.tx.last_event_id()?, item: ctx.tx.last_item_place()? })
}

fn cancel_below(ctx: &Ctx, run: RunId) -> Result<()> {
    let why = format!("Its parent, run {run}, ended.");
    ctx.tx.active_runs_below(run)?.iter_mut().try_for_each(|below| end(ctx, below, RunStatus::Cancelled, Some(&why)))
}

/// What follows once a run has both its outcome and no process.
pub(crate) fn after_last_process(ctx: &Ctx, run: &RunRecord) -> Result<()> {
    ctx.request_dispatch();
    if let Some(above) = run.owner.run() {
        ctx.tx.notify(Topic::Run(above));
    }
    let Some(mut delegation) = run.delegation.map(|id| ctx.tx.delegation(id)).transpose()?.flatten() else {
        return Ok(());
    };
    let children = ctx.tx.runs_of_delegation(delegation.id)?;
    if !children.iter().all(RunRecord::is_over) {
        return Ok(());
    }
    delegation.finished = true;
    ctx.tx.save_delegation(&delegation)?;
    if run.parent().map(|id| ctx.run(id)).transpose()?.is_some_and(|parent| !parent.status.is_open()) {
        return Ok(());
    }
    let id = delegation.id;
    let statuses = text::list(children.iter().map(|child| child.status));
    let text = format!("Delegation {id} has finished ({statuses}). Call delegate_status with that id for the results.");
    let connection = run.connection.as_ref().map(|connection| connection.id);
    ctx.tx.add_notice(&Notice {
        to: delegation.owner,
        connection,
        board: delegation.board,
        subject: id.to_string(),
        text,
    })
}

/// Ends a run in the caller's name.
pub fn cancel(ctx: &Ctx, run: &mut RunRecord) -> Result<()> {
    end(ctx, run, RunStatus::Cancelled, Some(&format!("{} cancelled it.", ctx.caller.name)))
}
