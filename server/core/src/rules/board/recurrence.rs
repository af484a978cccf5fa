//! What falls due by the clock: a schedule, a back-off, or the next time of a card that recurs.
//!
//! A card's next time is worked out when it is done. So it never runs twice at once, and of the times that pass while
//! nothing runs, one is made up for.

use ekiden_schemas::{card::Status, protocol::Workspace};

use super::{edit, flow, plans};
use crate::{Result, model::Card, rules::context::Ctx};

/// How long a recurrence is put off while the card's last work is being landed.
const POSTPONE_SECONDS: u32 = 10;

pub(crate) fn wake_due_cards(ctx: &Ctx) -> Result<()> {
    for id in ctx.tx.due_cards(ctx.now)? {
        let mut card = ctx.card(id)?;
        card.due_at = None;
        ctx.tx.save_card(&card)?;
        if card.status() == Status::Done {
            recur(ctx, card)?;
        } else {
            flow::reroute(ctx, &mut card)?;
        }
        ctx.request_dispatch();
    }
    Ok(())
}

fn recur(ctx: &Ctx, mut card: Card) -> Result<()> {
    if ctx.tx.active_runs_of_card(card.id)?.iter().any(|run| run.status.is_open()) {
        card.due_at = Some(ctx.after(POSTPONE_SECONDS));
        return ctx.tx.save_card(&card);
    }
    if card.spec.is_plan {
        for mut planned in plans::cards(ctx, &card)?.into_iter().filter(|planned| planned.state.plan == Some(card.id)) {
            fall_behind(&mut planned);
            ctx.tx.save_card(&planned)?;
        }
    }
    fall_behind(&mut card);
    edit::release(ctx, &mut card)
}

/// Has the target merged into a card's worktree, so that it does not work on the code as it was the first time.
fn fall_behind(card: &mut Card) {
    if let Some(Workspace::Worktree(worktree)) = &mut card.state.workspace {
        worktree.is_behind = true;
    }
}
