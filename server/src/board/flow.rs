//! How a card moves between statuses. Every other rule moves cards through here.
//!
//! Each function saves the card that it is given.

use ekiden_schemas::{
    Code, TaskId,
    card::{BlockKind, Status},
    event::Change,
    kanban::{Block, Blocked, Moved, Unblock},
    run::{RunKind, RunStatus},
};

use super::{claims, review, threads};
use crate::{
    Result,
    ctx::Ctx,
    model::{Card, Stop},
    runs::{ending, profiles, tree},
    text,
};

/// The longest wait after a failure or a spent quota.
const MAX_BACKOFF_SECONDS: u32 = 3600;

/// Puts a card where nobody holds it: `todo` behind an open parent, `scheduled` before its time, else `ready`.
pub(crate) fn route(ctx: &Ctx, card: &mut Card) -> Result<()> {
    let before = card.status;
    place(ctx, card, !ctx.tx.open_parents(card.id)?.is_empty());
    ctx.tx.save_card(card)?;
    match card.status {
        status if status == before => Ok(()),
        Status::Ready => ctx.log_card(card, &Change::Promoted {}),
        status => ctx.log_card(card, &Change::Status { status }),
    }
}

/// [`route`], for a card that is not stored yet.
pub(super) fn place(ctx: &Ctx, card: &mut Card, has_open_parent: bool) {
    let start_at = card.state.start_at.filter(|at| *at > ctx.now);
    let backoff = card.due_at.filter(|at| *at > ctx.now && card.status != Status::Scheduled);
    (card.status, card.due_at) = match start_at {
        _ if has_open_parent => (Status::Todo, None),
        Some(at) => (Status::Scheduled, Some(at)),
        None => (Status::Ready, backoff),
    };
    card.current_run = None;
    card.state.stop = None;
    if let Some(at) = card.due_at {
        ctx.deadline(at);
    } else if card.status == Status::Ready && profiles::worker_of(ctx.config, card).is_some() {
        ctx.dispatch();
    }
}

/// Routes a card again if it is only waiting, after a change to what it waits for.
pub(super) fn reroute(ctx: &Ctx, card: &mut Card) -> Result<()> {
    match card.status {
        Status::Todo | Status::Ready => route(ctx, card),
        // One that came from Hermes has no time, and waits for an unblock.
        Status::Scheduled if card.state.start_at.is_some() => route(ctx, card),
        _ => Ok(()),
    }
}

/// Reroutes a card's children, and gives those that became ready.
pub(super) fn reroute_children(ctx: &Ctx, parent: TaskId) -> Result<Vec<TaskId>> {
    let mut released = Vec::new();
    for id in ctx.tx.children(parent)? {
        let mut child = ctx.card(id)?;
        let waited = child.status == Status::Todo;
        reroute(ctx, &mut child)?;
        if waited && child.status == Status::Ready {
            released.push(id);
        }
    }
    Ok(released)
}

/// Ends whatever is at work on a card, and leaves the card for the caller to move and save. No other run starts on it
/// until their processes are gone.
pub(crate) fn take_back(ctx: &Ctx, card: &mut Card, why: &str) -> Result<()> {
    if let Some(holder) = card.current_run.take() {
        ending::end(ctx, &mut ctx.run(holder)?, RunStatus::Reclaimed, Some(why))?;
    }
    for mut run in ctx.tx.active_runs_of_card(card.id)? {
        if matches!(run.kind, RunKind::Check | RunKind::Land) {
            ending::end(ctx, &mut run, RunStatus::Cancelled, Some(why))?;
        }
    }
    Ok(())
}

/// Marks a card done, and gives the cards that this released.
pub(super) fn finish(ctx: &Ctx, card: &mut Card) -> Result<Vec<TaskId>> {
    let run = card.state.finished_by.map(|id| ctx.run(id)).transpose()?;
    let summary = text::headline(run.and_then(|run| run.summary).as_deref().unwrap_or_default());
    ctx.log_card(card, &Change::Completed { summary })?;
    (card.status, card.completed_at, card.current_run, card.due_at) = (Status::Done, Some(ctx.now), None, None);
    (card.state.failures, card.state.rounds) = (0, 0);
    (card.state.stop, card.state.feedback, card.state.needs_person) = (None, None, None);
    ctx.tx.save_card(card)?;
    reroute_children(ctx, card.id)
}

/// Blocks a card that nobody holds.
pub(crate) fn stop(ctx: &Ctx, card: &mut Card, stop: Stop) -> Result<()> {
    ctx.log_card(card, &Change::Blocked { reason: stop.reason.clone(), kind: stop.kind })?;
    (card.status, card.current_run, card.due_at, card.state.stop) = (Status::Blocked, None, None, Some(stop));
    ctx.tx.save_card(card)
}

/// Blocks a card that the server can take no further.
pub(crate) fn give_up(ctx: &Ctx, card: &mut Card, reason: String) -> Result<()> {
    stop(ctx, card, Stop { reason, gave_up: true, ..Stop::default() })
}

/// Counts a failed run, and starts the back-off. False means that the card has reached its limit.
pub(crate) fn count_failure(ctx: &Ctx, card: &mut Card) -> Result<bool> {
    card.state.failures += 1;
    card.current_run = None;
    let wait = backoff(ctx, card.state.failures);
    let again = has_tries_left(ctx, card) && tree::allows_repeat(ctx, card, 1)?;
    card.due_at = (again && wait > 0).then(|| ctx.after(wait));
    card.due_at.inspect(|at| ctx.deadline(*at));
    Ok(again)
}

pub(crate) fn has_tries_left(ctx: &Ctx, card: &Card) -> bool {
    card.state.failures < card.spec.max_retries.unwrap_or(ctx.config.kanban.failure_limit.get())
}

/// The seconds to wait after `strikes` setbacks in a row.
pub(crate) fn backoff(ctx: &Ctx, strikes: u32) -> u32 {
    let doubled =
        ctx.config.kanban.retry_backoff_seconds.saturating_mul(2_u32.saturating_pow(strikes.saturating_sub(1)));
    doubled.min(MAX_BACKOFF_SECONDS)
}

/// Returns a card to its worker with a note, or blocks it once it has had all its rounds.
pub(super) fn send_back(ctx: &Ctx, card: &mut Card, note: &str) -> Result<()> {
    const GOAL_TURNS: u32 = 20;
    let rounds = if card.spec.goal_mode {
        card.spec.goal_max_turns.unwrap_or(GOAL_TURNS)
    } else {
        ctx.config.kanban.max_review_rounds.get()
    };
    let was_done = card.completed_at.take().is_some();
    card.state.rounds += 1;
    (card.due_at, card.state.failures, card.state.needs_person) = (None, 0, None);
    card.state.feedback = Some(note.to_owned());
    if card.state.rounds >= rounds {
        give_up(ctx, card, format!("Sent back {rounds} times. The last note:\n{note}"))?;
    } else if !ctx.caller.is_person() && !tree::allows_repeat(ctx, card, 1 + usize::from(card.reviewer().is_some()))? {
        give_up(ctx, card, format!("Another round would pass limits.max_tree_size. The last note:\n{note}"))?;
    } else {
        route(ctx, card)?;
    }
    if was_done { reroute_children(ctx, card.id).map(drop) } else { Ok(()) }
}

pub(crate) fn block(ctx: &Ctx, asked: &Block) -> Result<Blocked> {
    let mut card = claims::own_or_named(ctx, claims::card_of(ctx, asked.task_id, asked.run_id)?)?;
    let holder = claims::fenced_holder(ctx, &card, asked.run_id)?;
    let (id, run_id, reason) = (card.id, card.current_run, asked.reason.trim().to_owned());
    if matches!(card.status, Status::Done | Status::Archived) {
        let advice = "Reopen it first, with kanban_update and status todo.";
        return Err(Code::Conflict.because(format!("{id} is {}, so it cannot be blocked. {advice}", card.status)));
    }
    let back_to = match card.status {
        status @ (Status::Triage | Status::Review) => Some(status),
        _ => card.state.stop.as_ref().and_then(|stop| stop.back_to),
    };
    let own_run = holder.filter(|run| run.holder() == ctx.caller.owner);
    let is_holder = own_run.is_some();
    if let Some(mut run) = own_run {
        run.summary = Some(reason.clone());
        ending::end(ctx, &mut run, RunStatus::Blocked, None)?;
    }
    take_back(ctx, &mut card, &format!("{} blocked the card.", ctx.caller.name))?;
    let waits = asked.kind == Some(BlockKind::Dependency);
    if waits && card.status != Status::Blocked && back_to.is_none() && !ctx.tx.open_parents(id)?.is_empty() {
        if !is_holder {
            threads::record(ctx, &card.board, Some(&card), format!("[info] It waits for its parents: {reason}"))?;
        }
        // Its next worker shares this one's tree, or a card could make itself new parents for ever.
        card.lineage.narrow(&ctx.caller.lineage);
        ctx.tx.save_edits(&card)?;
        route(ctx, &mut card)?;
    } else {
        if waits && back_to.is_none() {
            ctx.warn("The card has no open parent to wait for, so it stays blocked until someone unblocks it.");
        }
        let wanted = Stop { reason, kind: asked.kind, gave_up: false, back_to };
        if card.state.stop.as_ref() != Some(&wanted) {
            stop(ctx, &mut card, wanted)?;
        }
    }
    Ok(Blocked { task_id: id, run_id, status: card.status, block_kind: asked.kind })
}

pub(crate) fn unblock(ctx: &Ctx, asked: Unblock) -> Result<Moved> {
    let mut card = ctx.card(asked.task_id)?;
    if !matches!(card.status, Status::Blocked | Status::Scheduled) {
        let (id, status) = (card.id, card.status);
        return Err(
            Code::Conflict.because(format!("{id} is {status}, not blocked. kanban_show says what it waits for."))
        );
    }
    if let Some(answer) = text::filled(asked.reason) {
        threads::record(ctx, &card.board, Some(&card), answer)?;
    }
    if card.status == Status::Scheduled {
        card.state.start_at = None;
    }
    (card.state.failures, card.state.rounds) = (0, 0);
    ctx.log_card(&card, &Change::Unblocked {})?;
    match card.state.stop.take().and_then(|stop| stop.back_to) {
        Some(Status::Review) => review::request(ctx, &mut card)?,
        Some(Status::Triage) => {
            card.status = Status::Triage;
            ctx.tx.save_card(&card)?;
            ctx.dispatch();
        }
        _ => route(ctx, &mut card)?,
    }
    Ok(moved(&card))
}

pub(super) fn moved(card: &Card) -> Moved {
    Moved { task_id: card.id, status: card.status, released: Vec::new() }
}

/// Ends the schedules and back-offs that are due.
pub(crate) fn wake_due_cards(ctx: &Ctx) -> Result<()> {
    for mut card in ctx.tx.due_cards(ctx.now)? {
        card.due_at = None;
        ctx.tx.save_card(&card)?;
        reroute(ctx, &mut card)?;
        ctx.dispatch();
    }
    Ok(())
}
