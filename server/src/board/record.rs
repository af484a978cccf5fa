//! Correcting and pruning the record of finished cards.

use ekiden_schemas::{Code, TaskId, Timestamp, admin::Amend, card::Status, event::Change, kanban::Moved};
use serde_json::{Map, json};

use super::{boards, flow, landing};
use crate::{Result, ctx::Ctx, model::Card, text};

/// Rewrites what a done card handed in. The old words stay in the event.
pub(crate) fn amend(ctx: &Ctx, asked: Amend) -> Result<Moved> {
    let mut card = ctx.card(asked.task_id)?;
    if card.status != Status::Done {
        let error = format!("{} is {}, and only a done card has a result to change.", card.id, card.status);
        return Err(Code::Conflict.because(error));
    }
    let mut old = Map::new();
    if let Some(result) = asked.result {
        old.insert("result".to_owned(), json!(card.state.result.replace(result)));
        ctx.tx.save_card(&card)?;
    }
    if asked.summary.is_some() || asked.metadata.is_some() {
        let no_run = || Code::Conflict.because(format!("{} has no run to hold a summary. Give a `result`.", card.id));
        let mut run = ctx.run(card.state.finished_by.ok_or_else(no_run)?)?;
        old.extend(asked.summary.map(|new| ("summary".to_owned(), json!(run.summary.replace(new)))));
        old.extend(asked.metadata.map(|new| ("metadata".to_owned(), json!(run.state.metadata.replace(new)))));
        ctx.tx.save_run(&run)?;
    }
    if old.is_empty() {
        return Err(Code::Invalid.because("Give a new `result`, `summary` or `metadata`."));
    }
    ctx.log_card(&card, &Change::Edited { old }).map(|()| flow::moved(&card))
}

/// Deletes an archived card for good.
pub(crate) fn delete(ctx: &Ctx, id: TaskId) -> Result<()> {
    let card = ctx.card(id)?;
    if card.status != Status::Archived || !ctx.tx.active_runs_of_card(id)?.is_empty() {
        return Err(Code::Conflict.because(format!("Archive {id} first, and let its runs end.")));
    }
    let is_needed = card.completed_at.is_none() || (landing::has_work(&card) && card.state.landed.is_none());
    let children = ctx.tx.children(id)?.into_iter().map(|child| ctx.card(child)).collect::<Result<Vec<_>>>()?;
    let is_open = |child: &&Card| !matches!(child.status, Status::Done | Status::Archived);
    let waiting = text::list(children.iter().filter(is_open).map(|child| child.id));
    if is_needed && !waiting.is_empty() {
        return Err(Code::Conflict.because(format!("{waiting} would go on without the work of {id}. Unlink first.")));
    }
    if let Some(left) = card.state.workspace.filter(|left| left.made && ctx.machine.is_folder(&left.path)) {
        ctx.warn(format!("The card's work stays in {}.", left.path.display()));
    }
    ctx.log_board(Some(&card.board), &Change::Deleted { deleted_id: id })?;
    ctx.tx.delete_card(id)
}

/// Deletes the events of done and archived cards that are at least `days` old, and gives their number.
pub(crate) fn prune_events(ctx: &Ctx, days: u32) -> Result<u64> {
    if !ctx.caller.is_person() {
        return Err(Code::Forbidden.because("Only a person deletes events. Leave `event_retention_days` out."));
    }
    let before = Timestamp(ctx.now.0 - i64::from(days) * 24 * 60 * 60);
    boards::visible(ctx)?.iter().map(|board| ctx.tx.delete_finished_events(&board.slug, before)).sum()
}
