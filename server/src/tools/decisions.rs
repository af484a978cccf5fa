//! Picking up `DECISIONS.toml` around the calls that use what stands, and publishing it.

use ekiden_core::rules::{
    common::boards,
    context::{Ctx, ReadCtx},
};
use ekiden_schemas::{
    Code, ItemId,
    admin::{PublishItems, Published},
    memory::DECISIONS_FILE,
};

use super::call::{Call, Step, write_prepared};
use crate::{Result, engine::decisions::Watched};

/// Brings the call's board in step with its file. Nothing that goes wrong here stops the call.
pub(super) fn sync(call: &Call) {
    sync_board_of(call, None);
}

/// As [`sync`], for the board of an item.
pub(super) fn sync_board_of(call: &Call, item: Option<ItemId>) {
    // If the board cannot be found, the call itself says why.
    if let Ok(Some(watched)) = call.read(|ctx| watched(ctx, call, item)) {
        sync_watched(call, &watched);
    }
}

/// As [`sync`] and then a write, in one transaction if the board is in step already.
pub(super) fn write_in_step<T>(call: &Call, rule: impl FnOnce(&Ctx) -> Result<T>) -> Result<T> {
    let behind = |ctx: &ReadCtx| watched(ctx, call, None).ok()?.filter(|watched| !watched.is_in_step());
    let sync = |watched| {
        sync_watched(call, &watched);
        Ok(())
    };
    write_prepared(|rule| call.write(rule), behind, sync, rule)
}

fn sync_watched(call: &Call, watched: &Watched) {
    if let Err(refusal) = call.session.engine.sync_decisions(&call.scope, watched) {
        call.warn(refusal.words(call.session.reader()));
    }
}

fn watched(ctx: &ReadCtx, call: &Call, item: Option<ItemId>) -> Result<Option<Watched>> {
    let of_item = item.map(|id| ctx.tx.item(id)).transpose()?.flatten().map(|(_, board)| board);
    let of_card = call.subjects.card.map(|id| ctx.card(id)).transpose()?.map(|card| card.board);
    Watched::of(ctx, boards::current(ctx, of_item.or(of_card).as_ref())?)
}

#[expect(clippy::needless_pass_by_value, reason = "every handler has the registry's one signature")]
pub(super) fn publish(call: &Call, asked: PublishItems) -> Result<Step<Published>> {
    if call.scope.settings.config.has_shared_store() {
        return Err(Code::Invalid
            .because(format!("With PostgreSQL, {DECISIONS_FILE} is neither read nor written."))
            .next("Whoever uses these servers has the standing items already."));
    }
    let (board, watched) = call.read(|ctx| {
        let board = boards::current(ctx, asked.board.as_ref())?;
        Ok((board.slug.clone(), Watched::of(ctx, board)?))
    })?;
    let watched = watched.ok_or_else(|| {
        Code::Invalid
            .because(format!("The board {board} has no repository to hold {DECISIONS_FILE}."))
            .next("Run this in a git repository, or name the board of one.")
    })?;
    let mistakes = call.session.engine.publish_decisions(&call.scope, &watched)?;
    if !mistakes.is_empty() {
        return Err(Code::Invalid.because(mistakes.join("\n")).next("Mend that, and the file is brought up to date."));
    }
    let items = call.read(|ctx| ctx.tx.count_standing(&board))?;
    Ok(Step::Done(Published { board, path: watched.path().to_owned(), items }))
}
