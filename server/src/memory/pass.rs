//! `handoff` `pass`: work goes on under another profile, in the same workspace, from the last checkpoint.

use ekiden_schemas::{
    BoardName, Code,
    card::{Status, WorkspaceKind},
    kanban::{Fields, NewCard},
    memory::{HandedOff, Handoff},
    run::RunStatus,
};

use super::{brief::last_checkpoint, revival::Rejections};
use crate::{
    Result,
    board::{boards, claims, create, edit, fields, flow, paths},
    ctx::Ctx,
    model::{Card, CheckpointRecord, Role},
    runs::{ending, profiles, tree},
    store::Whose,
    text,
};

pub(crate) fn pass(ctx: &Ctx, asked: &Handoff) -> Result<HandedOff> {
    if !matches!(ctx.caller.role, Role::Person | Role::Agent | Role::CardWorker) {
        return Err(
            Code::Forbidden.because(format!("As {}, you may read handoffs but not pass work on.", ctx.caller.role))
        );
    }
    let to = asked.to.as_deref().ok_or_else(|| Code::Invalid.because("Give the profile to pass the work `to`."))?;
    let to = text::fold(to.trim());
    profiles::staff(ctx, &to, &ctx.caller.lineage)?;
    let has_card = asked.task_id.or(ctx.caller.card).is_some() || !claims::held(ctx)?.is_empty();
    let card = if has_card { reassign(ctx, asked, &to)? } else { new_card(ctx, asked, &to)? };
    Ok(HandedOff::Passed { task_id: card.id, to })
}

fn reassign(ctx: &Ctx, asked: &Handoff, to: &str) -> Result<Card> {
    let mut card = claims::own_or_named(ctx, asked.task_id)?;
    if matches!(card.status, Status::Review | Status::Done | Status::Archived) {
        let error =
            format!("{} is {}, so it has no work to pass on. Make a card with kanban_create.", card.id, card.status);
        return Err(Code::Conflict.because(error));
    }
    if card.status == Status::Blocked {
        return Err(Code::Conflict.because(format!("{} is blocked. Call kanban_unblock first.", card.id)));
    }
    // Two workers could otherwise pass one card back and forth for ever.
    tree::grow(ctx, 1)?;
    let why = format!("{} passed the card to {to}.", ctx.caller.name);
    if let Some(mut own) = ctx.own_run()? {
        ending::end(ctx, &mut own, RunStatus::Reclaimed, Some(&why))?;
    }
    flow::take_back(ctx, &mut card, &why)?;
    if let Some(workspace) = card.state.workspace.as_ref().filter(|workspace| !workspace.made) {
        (card.workspace_kind, card.workspace_path) = (WorkspaceKind::Dir, Some(workspace.path.clone()));
    }
    let before = card.clone();
    fields::assign(&mut card, Some(to.to_owned()));
    edit::save_edited(ctx, &before, &mut card)?;
    // Repeated, this call finds no claim, and must not make a new card.
    if let Some(last) = last(ctx, &card.board)? {
        ctx.tx.remember(&card.board, "pass", Some(&format!("{} {to}", last.id)), &card.id)?;
    }
    flow::route(ctx, &mut card).map(|()| card)
}

fn last(ctx: &Ctx, board: &BoardName) -> Result<Option<CheckpointRecord>> {
    let folder = ctx.here.checkout.as_deref().or(ctx.here.folder.as_deref());
    last_checkpoint(ctx, board, folder.map(Whose::Folder).into_iter().chain([Whose::Board]))
}

fn new_card(ctx: &Ctx, asked: &Handoff, to: &str) -> Result<Card> {
    let board = boards::for_writing(ctx, asked.board.as_ref())?;
    let last = last(ctx, &board.slug)?.ok_or_else(|| {
        Code::Conflict
            .because("There is no checkpoint to go on from. Call checkpoint with the goal and next steps first.")
    })?;
    let key = format!("{} {to}", last.id);
    let earlier = ctx.tx.recall(&board.slug, "pass", Some(&key))?.map(|id| ctx.card(id)).transpose()?;
    if let Some(card) = earlier.filter(|card| !matches!(card.status, Status::Done | Status::Archived)) {
        return Ok(card);
    }
    let (notes, workspace_path) = (last.notes, paths::own_folder(ctx, &board));
    let steps: Vec<_> = notes.next_steps.iter().flatten().map(|step| crate::page::bullet(step)).collect();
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
    let card = create::one(ctx, &board, NewCard { fields, ..NewCard::default() }, &Rejections::of(ctx, &board.slug)?)?;
    ctx.tx.remember(&board.slug, "pass", Some(&key), &card.id).map(|()| card)
}
