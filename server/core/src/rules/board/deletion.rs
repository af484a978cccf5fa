//! Deleting a card or a board for good. Each gives the files that are to go once the transaction has committed.

use ekiden_schemas::{
    BoardName, Code, TaskId, admin::RemoveBoard, card::Status, event::Change, protocol::Workspace, text,
};

use super::retention::Removable;
use crate::{
    Result,
    model::{Board, Card, RunRecord},
    rules::{
        common::boards,
        context::{Ctx, ReadCtx},
    },
};

pub fn delete_card(ctx: &Ctx, id: TaskId) -> Result<Removable> {
    let card = ctx.card(id)?;
    if card.status() != Status::Archived || !ctx.tx.active_runs_of_card(id)?.is_empty() {
        return Err(Code::Conflict
            .because(format!("{id} is not archived, or still has a run."))
            .next(format!("Archive {id} first, and let its runs end.")));
    }
    let is_needed = card.completed_at.is_none() || (card.head().is_some() && card.state.landed.is_none());
    let children = ctx.tx.children(id)?.into_iter().map(|child| ctx.card(child)).collect::<Result<Vec<_>>>()?;
    let waiting = text::list(children.iter().filter(|child| child.is_open()).map(|child| child.id));
    if is_needed && !waiting.is_empty() {
        return Err(Code::Conflict
            .because(format!("{waiting} would go on without the work of {id}."))
            .next("Unlink first."));
    }

    let mut removable = Removable::default();
    for checkpoint in ctx.tx.private_checkpoints(id)? {
        removable.paths.push(ctx.home.handoff(&card.board, checkpoint));
    }
    ctx.log_board(Some(&card.board), &Change::Deleted { deleted_id: id })?;
    add_card(ctx, &mut removable, &card);
    for run in ctx.tx.runs_of_card(id)? {
        add_run(ctx, &mut removable, &run);
    }
    ctx.tx.delete_card(id)?;
    removable.spare_folders_in_use(ctx)
}

/// Hides a board, or deletes it for good.
pub fn remove_board(ctx: &Ctx, asked: &RemoveBoard) -> Result<Removable> {
    let slug = &asked.board;
    if *slug == BoardName::default() {
        return Err(Code::Invalid.because("The board `default` always exists.").next("Archive its cards instead."));
    }
    let stored = ctx.tx.board(slug)?.filter(|_| ctx.caller.sees(slug));
    let board = stored.map_or_else(|| boards::existing(ctx, slug), Ok)?;
    let (busy, _) = ctx.tx.recent_runs(slug, None, true, i64::MAX, 20)?;
    if !busy.is_empty() {
        let runs = text::list(busy.iter().map(|run| run.id));
        return Err(Code::Conflict
            .because(format!("`{slug}` has runs at work ({runs})."))
            .next("Cancel them, or wait."));
    }
    ctx.log_board(None, &Change::BoardRemoved { board: slug.clone() })?;
    ctx.tx.unbind_all(slug)?;
    if asked.delete != Some(true) {
        return ctx.tx.save_board(&Board { hidden: true, ..board }).map(|()| Removable::default());
    }
    let mut removable = Removable { paths: vec![ctx.home.handoffs(slug)], ..Removable::default() };
    ctx.tx.each_card_id(slug, |id| {
        add_card(ctx, &mut removable, &ctx.card(id)?);
        Ok(())
    })?;
    ctx.tx.each_run(slug, |run| {
        add_run(ctx, &mut removable, &run);
        Ok(())
    })?;
    for session in ctx.tx.sessions_on(slug)? {
        removable.paths.push(ctx.home.session_scratch(session));
    }
    ctx.tx.delete_board(slug)?;
    removable.spare_folders_in_use(ctx)
}

fn add_card(ctx: &ReadCtx, removable: &mut Removable, card: &Card) {
    removable.paths.push(ctx.home.attachments(card.id));
    if let Some(workspace) = card.state.workspace.clone().filter(Workspace::is_ours) {
        removable.add_workspace(workspace, Some(card));
    }
}

fn add_run(ctx: &ReadCtx, removable: &mut Removable, run: &RunRecord) {
    removable.add_run_files(ctx, run.id);
    if let Some(workspace) = run.workspace().filter(|workspace| workspace.is_ours()) {
        removable.add_workspace(workspace.clone(), None);
    }
}
