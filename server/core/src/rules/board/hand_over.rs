//! `handoff` `pass`: work goes on under another profile, in the same workspace, from the last checkpoint.

use ekiden_schemas::{
    BoardName, Code, NextStep,
    card::{Status, WorkspaceKind},
    kanban::{Fields, NewCard},
    memory::{HandedOff, Handoff},
    protocol::Workspace,
    run::RunStatus,
    text,
};

use super::{create, edit, fields, flow};
use crate::{
    Result, markdown,
    model::{Card, CheckpointRecord, Role},
    rules::{
        common::{boards, holders, next_step, paths, profiles, tree},
        context::{Ctx, ReadCtx},
        memory::checkpoint,
        runs::outcome,
    },
    store::{CheckpointOf, KeySpace},
};

pub fn pass(ctx: &Ctx, asked: &Handoff) -> Result<HandedOff> {
    if !matches!(ctx.caller.role, Role::Person | Role::Agent | Role::CardWorker) {
        return Err(
            Code::Forbidden.because(format!("As {}, you may read handoffs but not pass work on.", ctx.caller.role))
        );
    }
    let to = asked.to.as_deref().ok_or_else(|| Code::Invalid.because("Give the profile to pass the work `to`."))?;
    let to = text::fold(to.trim());
    profiles::resolve(ctx, &to, &ctx.caller.lineage)?;
    let has_card = asked.task_id.or(ctx.caller.card).is_some() || !holders::held(ctx)?.is_empty();
    let card = if has_card { reassign(ctx, asked, &to)? } else { new_card(ctx, asked, &to)? };
    Ok(HandedOff::Passed { task_id: card.id, to })
}

fn reassign(ctx: &Ctx, asked: &Handoff, to: &str) -> Result<Card> {
    let mut card = holders::card_to_change(ctx, asked.task_id)?;
    if matches!(card.status(), Status::Review | Status::Done | Status::Archived) {
        return Err(Code::Conflict
            .because(format!("{} is {}, so it has no work to pass on.", card.id, card.status()))
            .next(next_step::create_card()));
    }
    if card.status() == Status::Blocked {
        return Err(Code::Conflict.because(format!("{} is blocked.", card.id)).next(next_step::unblock(card.id)));
    }
    // Two workers could otherwise pass one card back and forth for ever.
    tree::reserve(ctx, 1)?;
    let why = format!("{} passed the card to {to}.", ctx.caller.name);
    if let Some(mut own) = ctx.own_run()? {
        outcome::end(ctx, &mut own, RunStatus::Reclaimed, Some(&why))?;
    }
    flow::take_back(ctx, &mut card, &why)?;
    if let Some(Workspace::Folder { path, .. }) = &card.state.workspace {
        card.workspace_kind = WorkspaceKind::Dir;
        card.workspace_path = Some(path.clone());
    }
    let before = card.clone();
    fields::assign(&mut card, Some(to.to_owned()));
    edit::save_edited(ctx, &before, &mut card)?;
    // Repeated, this call finds no claim, and must not make a new card.
    if let Some(last) = last(ctx, &card.board)? {
        ctx.tx.save_answer(&card.board, KeySpace::Passes, Some(&format!("{} {to}", last.id)), &card.id)?;
    }
    flow::route(ctx, &mut card).map(|()| card)
}

fn last(ctx: &ReadCtx, board: &BoardName) -> Result<Option<CheckpointRecord>> {
    let folder = ctx.location.checkout.as_deref().or(ctx.location.folder.as_deref());
    checkpoint::latest(ctx, board, folder.map(CheckpointOf::Folder).into_iter().chain([CheckpointOf::Board]))
}

fn new_card(ctx: &Ctx, asked: &Handoff, to: &str) -> Result<Card> {
    let board = boards::for_writing(ctx, asked.board.as_ref())?;
    let last = last(ctx, &board.slug)?.ok_or_else(|| {
        Code::Conflict.because("There is no checkpoint to go on from.").next(NextStep::new(
            "Call checkpoint with the goal and next steps first.",
            "Run `ekiden checkpoint` with the goal and next steps first.",
        ))
    })?;
    let key = format!("{} {to}", last.id);
    let earlier =
        ctx.tx.earlier_answer(&board.slug, KeySpace::Passes, Some(&key))?.map(|id| ctx.card(id)).transpose()?;
    if let Some(card) = earlier.filter(Card::is_open) {
        return Ok(card);
    }
    let notes = last.notes;
    let workspace_path = paths::own_folder(ctx, &board);
    let steps: Vec<_> = notes.next_steps.iter().flatten().map(|step| markdown::bullet(step)).collect();
    let fields = Fields {
        title: Some(text::headline(&notes.goal.or(notes.title).unwrap_or_default())),
        body: Some(format!(
            "Go on from checkpoint {}, which handoff with action show gives whole. Its next steps:\n{}",
            last.id,
            steps.join("\n")
        )),
        assignee: Some(to.to_owned()),
        workspace_kind: workspace_path.as_ref().map(|_| WorkspaceKind::Dir),
        workspace_path,
        ..Fields::default()
    };
    let card = create::one(ctx, &board, NewCard { fields, ..NewCard::default() })?;
    ctx.tx.save_answer(&board.slug, KeySpace::Passes, Some(&key), &card.id).map(|()| card)
}
