//! `kanban_block` and `kanban_unblock`.

use ekiden_schemas::{
    Code,
    card::{BlockKind, Status},
    event::Change,
    kanban::{Block, Blocked, Moved, Unblock},
    run::RunStatus,
    text,
};

use super::{flow, threads};
use crate::{
    Result,
    model::{BlockReason, Move},
    rules::{
        common::{holders, next_step},
        context::Ctx,
        runs::outcome,
    },
};

pub fn block(ctx: &Ctx, asked: &Block) -> Result<Blocked> {
    let mut card = holders::card_to_change(ctx, holders::named_card(ctx, asked.task_id, asked.run_id)?)?;
    let holder = holders::verified_holder(ctx, &card, asked.run_id)?;
    let id = card.id;
    let run_id = card.current_run;
    let reason = asked.reason.trim().to_owned();
    if !Move::Block.is_legal_from(card.status()) {
        return Err(Code::Conflict
            .because(format!("{id} is {}, so it cannot be blocked.", card.status()))
            .next(next_step::reopen(id)));
    }
    let back_to = match card.status() {
        status @ (Status::Triage | Status::Review) => Some(status),
        _ => card.state.block_reason.as_ref().and_then(|block| block.back_to),
    };
    let own_run = holder.filter(|run| run.holder() == ctx.caller.owner);
    let is_holder = own_run.is_some();
    if let Some(mut run) = own_run {
        run.summary = Some(reason.clone());
        outcome::end(ctx, &mut run, RunStatus::Blocked, None)?;
    }
    flow::take_back(ctx, &mut card, &format!("{} blocked the card.", ctx.caller.name))?;
    let waits = asked.kind == Some(BlockKind::Dependency);
    if waits && card.status() != Status::Blocked && back_to.is_none() && !ctx.tx.open_parents(id)?.is_empty() {
        if !is_holder {
            threads::record(ctx, &card.board, Some(&card), format!("[info] It waits for its parents: {reason}"))?;
        }
        // Its next worker shares this one's tree, or a card could make itself new parents for ever.
        card.lineage.narrow(&ctx.caller.lineage);
        ctx.tx.save_edits(&card)?;
        flow::route(ctx, &mut card)?;
    } else {
        if waits && back_to.is_none() {
            ctx.warn("The card has no open parent to wait for, so it stays blocked until someone unblocks it.");
        }
        let wanted = BlockReason { reason, kind: asked.kind, gave_up: false, back_to };
        if card.state.block_reason.as_ref() != Some(&wanted) {
            flow::block(ctx, &mut card, wanted)?;
        }
    }
    Ok(Blocked { task_id: id, run_id, status: card.status(), block_kind: asked.kind })
}

pub fn unblock(ctx: &Ctx, asked: Unblock) -> Result<Moved> {
    let mut card = ctx.card(asked.task_id)?;
    if !matches!(card.status(), Status::Blocked | Status::Scheduled) {
        return Err(Code::Conflict
            .because(format!("{} is {}, not blocked.", card.id, card.status()))
            .next(next_step::show(card.id)));
    }
    if let Some(answer) = text::filled(asked.reason) {
        threads::record(ctx, &card.board, Some(&card), answer)?;
    }
    if card.status() == Status::Scheduled {
        card.state.start_at = None;
    }
    card.state.failures = 0;
    card.state.rounds = 0;
    ctx.log_card(&card, &Change::Unblocked {})?;
    match card.state.block_reason.take().and_then(|block| block.back_to) {
        Some(Status::Review) => flow::request_review(ctx, &mut card)?,
        Some(Status::Triage) => {
            card.status.apply(Move::ReturnToTriage)?;
            ctx.tx.save_card(&card)?;
            ctx.request_dispatch();
        }
        _ => flow::route(ctx, &mut card)?,
    }
    Ok(flow::moved(&card))
}
