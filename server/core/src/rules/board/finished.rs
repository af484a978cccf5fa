//! The cards that were done since a caller last looked.

use ekiden_schemas::{BoardName, Timestamp, status::FinishedCard, text};

use crate::{
    Result,
    rules::context::ReadCtx,
    store::{Look, View},
};

/// How far back a caller's first look goes.
const FIRST_LOOK_SECONDS: i64 = 24 * 60 * 60;

pub(crate) struct Finished {
    /// The latest first.
    pub(crate) cards: Vec<FinishedCard>,
    pub(crate) more: u64,
    /// What to save once the caller has been shown them. None if there are none.
    pub(crate) look: Option<Look>,
}

pub(crate) fn since_last_look(ctx: &ReadCtx, board: &BoardName, view: View, limit: usize) -> Result<Finished> {
    let first = || Look { board: board.clone(), view, at: Timestamp(ctx.now.0 - FIRST_LOOK_SECONDS), seen: Vec::new() };
    let mut look = ctx.tx.last_look(board, &ctx.caller.owner, view)?.unwrap_or_else(first);
    let done = ctx.tx.done_since(&look)?;
    let mut cards = Vec::new();
    for (id, completed_at) in done.iter().copied().take(limit) {
        let card = ctx.card(id)?;
        let worker = card.state.finished_by.map(|run| ctx.tx.run_record(run)).transpose()?.flatten();
        let summary = text::headline(&worker.and_then(|run| run.summary).unwrap_or_default());
        cards.push(FinishedCard {
            board: card.board,
            task_id: id,
            title: text::headline(&card.title),
            summary,
            completed_at,
        });
    }
    let Some(&(_, latest)) = done.first() else { return Ok(Finished { cards, more: 0, look: None }) };
    if latest > look.at {
        look.at = latest;
        look.seen.clear();
    }
    look.seen.extend(done.iter().take_while(|(_, at)| *at == latest).map(|(id, _)| id.to_string()));
    Ok(Finished { more: (done.len() - cards.len()) as u64, cards, look: Some(look) })
}
