//! Which card a call is about, and whether its caller holds that card.

use ekiden_schemas::{Code, NextStep, RunId, TaskId, run::RunKind, text};

use super::{boards, next_step};
use crate::{
    Result,
    model::{Card, Role, RunRecord},
    rules::context::ReadCtx,
};

/// The card that a call names, by its id or by a run on it.
pub(crate) fn named_card(ctx: &ReadCtx, named: Option<TaskId>, run: Option<RunId>) -> Result<Option<TaskId>> {
    match run.filter(|_| named.is_none()) {
        Some(run) => Ok(ctx.run(run)?.card),
        None => Ok(named),
    }
}

/// The card named, else the caller's own: that of its run, or the only one that it has claimed.
pub(crate) fn card_to_read(ctx: &ReadCtx, named: Option<TaskId>) -> Result<Card> {
    if let Some(id) = named.or(ctx.caller.card) {
        return ctx.card(id);
    }
    match held(ctx)?.as_slice() {
        [only] => ctx.card(*only),
        [] => Err(Code::Invalid.because("No card was named, and you hold none.").next(next_step::name_card())),
        many => Err(Code::Invalid
            .because(format!("No card was named, and you hold several: {}.", text::list(many)))
            .next(next_step::name_card())),
    }
}

/// As [`card_to_read`], but a run may change only its own card.
pub fn card_to_change(ctx: &ReadCtx, named: Option<TaskId>) -> Result<Card> {
    let card = card_to_read(ctx, named)?;
    if ctx.caller.run().is_some() && ctx.caller.card != Some(card.id) {
        return Err(Code::Forbidden
            .because(format!("{} is not your card.", card.id))
            .next("Leave `task_id` out, or use kanban_comment to speak of it."));
    }
    Ok(card)
}

/// The cards that the caller has claimed on its present board. One name may be at work in several repositories, and in
/// several windows. A window that has claimed none has those that no open window has.
pub fn held(ctx: &ReadCtx) -> Result<Vec<TaskId>> {
    let board = boards::current(ctx, None)?.slug;
    let claims = ctx.tx.claims_of(&ctx.caller.owner)?;
    let (own, others): (Vec<_>, Vec<_>) = claims.iter().filter(|claim| claim.board == board).partition(|claim| {
        claim.connection.as_ref().map(|connection| connection.id) == ctx.caller.connection.as_ref().map(|own| own.id)
    });
    let is_left =
        |claim: &&RunRecord| claim.connection.as_ref().is_none_or(|connection| ctx.is_own_connection(connection.id));
    let claims = if own.is_empty() { others.into_iter().filter(is_left).collect() } else { own };
    Ok(claims.iter().filter_map(|claim| claim.card).collect())
}

/// Whether the caller works on a card, as its worker or by a claim.
pub(crate) fn is_worked_by_caller(ctx: &ReadCtx, card: &Card) -> Result<bool> {
    Ok(ctx.holder_of(card)?.is_some_and(|run| {
        matches!(run.kind(), RunKind::Work | RunKind::Claim)
            && run.holder() == ctx.caller.owner
            && run.connection.is_none_or(|connection| ctx.is_own_connection(connection.id))
    }))
}

/// The caller's claimed card, if it has just one.
pub(crate) fn only_held(ctx: &ReadCtx) -> Result<Option<TaskId>> {
    Ok(if let [only] = held(ctx)?[..] { Some(only) } else { None })
}

/// The run that holds a card, after refusing an old `run_id`, and a worker token that does not hold the card.
pub(crate) fn verified_holder(ctx: &ReadCtx, card: &Card, run_id: Option<RunId>) -> Result<Option<RunRecord>> {
    if let Some(old) = run_id.filter(|id| card.current_run != Some(*id)) {
        return Err(Code::Superseded
            .because(format!("Run {old} does not hold {}, which is now {}.", card.id, card.status()))
            .next(NextStep::new(
                "Stop working on it; kanban_claim takes a ready card.",
                "Stop working on it; `ekiden kanban claim` takes a ready card.",
            )));
    }
    let holder = ctx.holder_of(card)?;
    if ctx.caller.role == Role::RemoteWorker && holder.as_ref().is_none_or(|run| run.holder() != ctx.caller.owner) {
        return Err(Code::Forbidden
            .because("A worker token works only on what it has claimed.")
            .next(next_step::claim(card.id)));
    }
    Ok(holder)
}

pub(crate) fn check_holder(ctx: &ReadCtx, card: &Card, run: &RunRecord) -> Result<()> {
    if run.holder() == ctx.caller.owner || ctx.caller.is_person() {
        return Ok(());
    }
    Err(Code::Forbidden
        .because(format!("{} is held by {}, and only its holder or a person can do that.", card.id, run.profile))
        .next(NextStep::new(
            "Call kanban_wait or kanban_comment instead.",
            format!("Wait for it, or run `ekiden kanban comment {} TEXT`.", card.id),
        )))
}
