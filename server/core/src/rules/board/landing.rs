//! When a card joins the merge queue. [`merge_queue`](super::merge_queue) says what is tried, and
//! [`landing_result`](super::landing_result) what follows.

use ekiden_schemas::{
    Code, RunId, TaskId,
    admin::Landing,
    card::Status,
    run::{RunKind, RunStatus},
};

use super::{merge_queue, view, work};
use crate::{
    Result,
    model::{Card, Move, QueuedLanding, RunRecord, RunState},
    rules::{
        context::{Ctx, ReadCtx},
        runs::outcome,
    },
};

/// Queues a landing. A card that is not done yet is held by that run until it is.
pub(super) fn queue(ctx: &Ctx, card: &mut Card) -> Result<RunId> {
    let mut run =
        RunRecord::new(RunState::Land(QueuedLanding::default()), card.board.clone(), Some(card.id), ctx.caller);
    outcome::queue(ctx, &mut run, None)?;
    if card.status() != Status::Done {
        card.status.apply(Move::Land)?;
        card.current_run = Some(run.id);
    }
    ctx.tx.save_card(card).map(|()| run.id)
}

/// `ekiden kanban land`. Gives the run to wait for, unless the card has landed already. One that is held is tried again.
pub fn request(ctx: &Ctx, id: TaskId) -> Result<Option<RunId>> {
    let mut card = ctx.card(id)?;
    if let Some(warning) = work::later_commits(ctx, &card).filter(|_| card.status() == Status::Done) {
        ctx.warn(warning);
    }
    if let Some(mut run) = ctx.tx.active_runs_of_card(id)?.into_iter().find(|run| run.kind() == RunKind::Land) {
        if run.state.landing_mut().and_then(|landing| landing.hold.take()).is_some() {
            ctx.tx.save_run(&run)?;
            ctx.request_dispatch();
        }
        return Ok(Some(run.id));
    }
    if card.state.landed.is_some() {
        return Ok(None);
    }
    if card.status() != Status::Done {
        return Err(
            Code::Conflict.because(format!("Only a done card is landed. {}", view::describe_status(ctx, &card)?))
        );
    }
    if card.work().is_none() {
        return Err(
            Code::Conflict.because(format!("{id} was not worked on in a git repository, so it has nothing to land."))
        );
    }
    queue(ctx, &mut card).map(Some)
}

/// Why a landing will not go on until someone has mended its target.
pub fn why_stuck(ctx: &ReadCtx, run: &RunRecord) -> Result<Option<String>> {
    Ok(merge_queue::why_held(ctx, run)?.filter(|held| held.is_red).map(|held| held.reason))
}

/// The reply to [`request`]: what came of the run, or that it goes on.
pub fn reply(ctx: &ReadCtx, id: TaskId, run: Option<RunRecord>) -> Result<Landing> {
    let card = ctx.card(id)?;
    match run {
        Some(RunRecord { error: Some(why), status, .. })
            if status != RunStatus::Completed && card.state.landed.is_none() =>
        {
            Err(Code::Conflict.because(format!("{id} was not landed, and is now {}. {why}", card.status())))
        }
        run => Ok(Landing {
            task_id: id,
            settled: run.is_none_or(|run| run.is_over()),
            branch: card.target().map(str::to_owned),
            commit: card.state.landed.map(|commit| commit.to_string()),
        }),
    }
}
