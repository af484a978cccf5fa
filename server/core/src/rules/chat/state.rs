//! A bridge's cursors, and how it is doing.

use ekiden_schemas::{Timestamp, config::Chat};

use crate::{
    Result,
    model::BridgeState,
    rules::{common::boards, context::Ctx},
    store::Topic,
};

/// How far a catch-up goes back before the cursor, for late events and a clock that is off.
const OVERLAP_SECONDS: i64 = 600;
/// Each thread costs a catch-up one request.
const THREADS_CAUGHT_UP: u32 = 100;
const KEPT_SECONDS: i64 = 30 * 24 * 3600;

/// Where to look for what was written while the bridge was not connected.
pub struct Gap {
    pub since: Timestamp,
    pub threads: Vec<String>,
}

/// Changes a bridge's state, which starts at the present. It is refused if the board is gone.
pub(super) fn change<T>(ctx: &Ctx, chat: &Chat, edit: impl FnOnce(&mut BridgeState) -> Result<T>) -> Result<T> {
    boards::existing(ctx, &chat.board)?;
    let key = chat.key();
    let stored = ctx.tx.bridge(&key)?;
    let mut state = stored.clone().unwrap_or(BridgeState {
        started_at: ctx.now,
        last_event: ctx.tx.last_event_id()?,
        read_until: ctx.now,
        heard_at: None,
        listen_failure: None,
        send_failure: None,
    });
    let value = edit(&mut state)?;
    if stored.as_ref() != Some(&state) {
        ctx.tx.save_bridge(&key, &chat.board, &state)?;
    }
    if stored.is_some_and(|old| (old.listen_failure, old.send_failure) != (state.listen_failure, state.send_failure)) {
        ctx.tx.notify(Topic::Changes);
    }
    Ok(value)
}

/// For the process that has just taken the bridge's lock. The commands of the last one will never answer.
pub fn take_over(ctx: &Ctx, chat: &Chat) -> Result<()> {
    change(ctx, chat, |_| ctx.tx.release_posts(&chat.key()))
}

pub fn gap(ctx: &Ctx, chat: &Chat) -> Result<Gap> {
    change(ctx, chat, |state| {
        ctx.tx.prune_chat(&chat.key(), Timestamp(state.read_until.0 - KEPT_SECONDS))?;
        let since = Timestamp(state.read_until.0 - OVERLAP_SECONDS).max(state.started_at);
        Ok(Gap { since, threads: ctx.tx.latest_chat_threads(&chat.key(), THREADS_CAUGHT_UP)? })
    })
}

/// Notes that the service has answered, and that all which it has was read.
pub fn heard(ctx: &Ctx, chat: &Chat) -> Result<()> {
    change(ctx, chat, |state| {
        state.heard_at = Some(ctx.now);
        state.read_until = ctx.now;
        state.listen_failure = None;
        Ok(())
    })
}

pub fn cannot_listen(ctx: &Ctx, chat: &Chat, why: String) -> Result<()> {
    change(ctx, chat, |state| {
        state.listen_failure = Some(why);
        Ok(())
    })
}

pub fn set_send_failure(ctx: &Ctx, chat: &Chat, why: Option<String>) -> Result<()> {
    change(ctx, chat, |state| {
        state.send_failure = why;
        Ok(())
    })
}
