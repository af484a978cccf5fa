//! A plan that is a card itself. Its cards are its parents, and it is done once they all are.

use ekiden_schemas::{Code, card::Status, kanban::Fields};

use super::{block, edit, flow};
use crate::{
    Result,
    model::{BlockReason, Card, LiftedBy, Spec},
    rules::{
        common::times,
        context::{Ctx, ReadCtx},
    },
};

pub(crate) fn cards(ctx: &ReadCtx, plan: &Card) -> Result<Vec<Card>> {
    ctx.tx.parents(plan.id)?.into_iter().map(|id| ctx.card(id)).collect()
}

/// Acts on each card of a plan as it then is, since acting on one may move another.
fn each_card(ctx: &Ctx, plan: &Card, mut act: impl FnMut(Card) -> Result<()>) -> Result<()> {
    if !plan.spec.is_plan {
        return Ok(());
    }
    for id in ctx.tx.parents(plan.id)? {
        let card = ctx.card(id)?;
        if card.state.plan == Some(plan.id) {
            act(card)?;
        }
    }
    Ok(())
}

/// Takes the fields that are a plan's own, and leaves its cards' defaults.
pub(super) fn take_own_fields(fields: &mut Fields) -> Fields {
    Fields {
        title: fields.title.take(),
        body: fields.body.take(),
        budget_usd: fields.budget_usd.take(),
        repeat: fields.repeat.take(),
        priority: fields.priority,
        labels: fields.labels.clone(),
        tenant: fields.tenant.clone(),
        ..Fields::default()
    }
}

/// Refuses to give a plan what only a worker could act on.
pub(super) fn check_fields(before: &Card, plan: &Card) -> Result<()> {
    let Spec { labels, budget_usd, repeat, .. } = plan.spec.clone();
    let allowed = Spec { labels, budget_usd, repeat, is_plan: true, ..Spec::default() };
    if plan.spec.is_plan
        && (plan.spec != allowed || plan.assignee.is_some() || plan.state.start_at != before.state.start_at)
    {
        return Err(Code::Invalid
            .because(format!(
                "{} is a plan, which has only title, body, priority, labels, tenant, budget_usd and repeat.",
                plan.id
            ))
            .next("Change its cards instead."));
    }
    Ok(())
}

pub(super) fn why_waiting(ctx: &ReadCtx, plan: &Card) -> Result<String> {
    Ok(if ctx.tx.has_open_planned_card(plan.id)? {
        format!("It is a plan, and is done when its cards are: {}.", ctx.tx.plan_progress(plan.id)?)
    } else {
        "It is a plan with no card left. Link one before it, or archive it.".to_owned()
    })
}

/// Releases the cards that were parked or archived with a plan. Those of one that was done are all done again,
/// but for those that its workers added, which leave it.
pub(super) fn release_cards(ctx: &Ctx, plan: &Card, was: Status) -> Result<()> {
    each_card(ctx, plan, |mut card| {
        if card.state.was_added_to_plan && was == Status::Done {
            ctx.tx.unlink(card.id, plan.id)?;
            card.state.plan = None;
            return ctx.tx.save_card(&card);
        }
        let is_wanted = match card.status() {
            Status::Triage => true,
            Status::Archived => {
                card.state.archived_with_plan && (card.completed_at.is_none() || plan.completed_at.is_some())
            }
            Status::Done => was == Status::Done,
            _ => false,
        };
        if is_wanted { edit::release(ctx, &mut card) } else { Ok(()) }
    })
}

pub(super) fn archive_cards(ctx: &Ctx, plan: &Card) -> Result<()> {
    each_card(ctx, plan, |mut card| {
        if card.status() == Status::Archived {
            return Ok(());
        }
        card.state.archived_with_plan = true;
        card.state.archived_block = card.state.block_reason.clone().filter(|block| !block.with_plan);
        edit::archive(ctx, &mut card)
    })
}

pub(super) fn block_cards(ctx: &Ctx, plan: &Card, why: &BlockReason) -> Result<()> {
    each_card(ctx, plan, |mut card| block_with_plan(ctx, &mut card, why))
}

/// Blocks a card that has joined a blocked plan, or has come back to one.
pub(super) fn follow_block(ctx: &Ctx, card: &mut Card) -> Result<()> {
    block_of_plan(ctx, card)?.map_or(Ok(()), |why| block_with_plan(ctx, card, &why))
}

/// A card that has a question of its own keeps that.
fn block_with_plan(ctx: &Ctx, card: &mut Card, why: &BlockReason) -> Result<()> {
    let has_own_block = card.state.block_reason.as_ref().is_some_and(|block| !block.with_plan);
    if !card.is_open() || has_own_block {
        return Ok(());
    }
    let back_to = block::way_back(card);
    flow::take_back(ctx, card, "Its plan is blocked.")?;
    let why = BlockReason { back_to, with_plan: true, ..why.clone() };
    block_cards(ctx, card, &why)?;
    flow::block_quietly(ctx, card, why)
}

/// Moves the cards that wait for the first time of a plan's old `repeat` to the first of its new one.
pub(super) fn reschedule(ctx: &Ctx, before: &Card, plan: &Card) -> Result<()> {
    let first = |card: &Card| card.spec.repeat.as_ref().and_then(|pattern| times::next_repeat(ctx, pattern).ok());
    let (Some(old), Some(new)) = (first(before), first(plan)) else { return Ok(()) };
    each_card(ctx, plan, |mut card| {
        if card.state.start_at != Some(old) {
            return Ok(());
        }
        card.state.start_at = Some(new);
        ctx.tx.save_card(&card)?;
        flow::reroute(ctx, &mut card)
    })
}

pub(super) fn unblock_cards(ctx: &Ctx, plan: &Card) -> Result<()> {
    each_card(ctx, plan, |mut card| match &card.state.block_reason {
        Some(block) if block.with_plan && (block.lifted_by == LiftedBy::Anyone || ctx.caller.is_person()) => {
            block::lift(ctx, &mut card)
        }
        _ => Ok(()),
    })
}

/// The block of a card's plan. A card whose own block is lifted stays behind it.
pub(super) fn block_of_plan(ctx: &ReadCtx, card: &Card) -> Result<Option<BlockReason>> {
    let plan = card.state.plan.map(|id| ctx.tx.card(id)).transpose()?.flatten();
    Ok(plan.and_then(|plan| plan.state.block_reason).map(|block| BlockReason {
        back_to: None,
        with_plan: true,
        ..block
    }))
}
