//! Correcting what a done card handed in.

use ekiden_schemas::{Code, admin::Amend, card::Status, event::Change, kanban::Moved};
use serde_json::{Map, json};

use super::flow;
use crate::{Result, rules::context::Ctx};

/// Rewrites what a done card handed in. The old words stay in the event.
pub fn amend(ctx: &Ctx, asked: Amend) -> Result<Moved> {
    let mut card = ctx.card(asked.task_id)?;
    if card.status() != Status::Done {
        return Err(Code::Conflict.because(format!(
            "{} is {}, and only a done card has a result to change.",
            card.id,
            card.status()
        )));
    }
    let mut old = Map::new();
    if let Some(result) = asked.result {
        old.insert("result".to_owned(), json!(card.state.result.replace(result)));
        ctx.tx.save_card(&card)?;
    }
    if asked.summary.is_some() || asked.metadata.is_some() {
        let no_run =
            || Code::Conflict.because(format!("{} has no run to hold a summary.", card.id)).next("Give a `result`.");
        let mut run = ctx.run(card.state.finished_by.ok_or_else(no_run)?)?;
        old.extend(asked.summary.map(|new| ("summary".to_owned(), json!(run.summary.replace(new)))));
        old.extend(asked.metadata.map(|new| ("metadata".to_owned(), json!(run.hand_in.metadata.replace(new)))));
        ctx.tx.save_run(&run)?;
    }
    if old.is_empty() {
        return Err(Code::Invalid.because("Give a new `result`, `summary` or `metadata`."));
    }
    ctx.log_card(&card, &Change::Edited { old }).map(|()| flow::moved(&card))
}
