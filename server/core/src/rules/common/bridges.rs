//! How each chat bridge is doing, for `status` and `doctor`.

use ekiden_schemas::status::Bridge;

use super::boards;
use crate::{Result, rules::context::ReadCtx};

/// Every service is heard from within a minute or so, even in a quiet chat.
const SILENT_SECONDS: u64 = 300;

/// The bridges of the boards that the caller can see.
pub fn health(ctx: &ReadCtx) -> Result<Vec<Bridge>> {
    let mut bridges = Vec::new();
    for chat in ctx.config.chat.iter().filter(|chat| ctx.caller.sees(&chat.board)) {
        let state = ctx.tx.bridge(&chat.key())?;
        let heard_at = state.as_ref().and_then(|state| state.heard_at);
        let mut problems = Vec::new();
        if let Err(refusal) = boards::existing(ctx, &chat.board) {
            problems.push(refusal.words(ctx.reader));
        } else if !ctx.machine.is_locked(&ctx.home.chat_lock(&chat.key())) {
            problems.push("No server runs this bridge. Run `ekiden serve`, or `ekiden service install`.".to_owned());
        } else if let Some(state) = state {
            let is_silent = ctx.now.since(heard_at.unwrap_or(state.started_at)) > SILENT_SECONDS;
            let silence = is_silent.then(|| "The service is silent. If that lasts, restart `ekiden serve`.".to_owned());
            problems.extend(state.listen_failure.or(silence));
            problems.extend(state.send_failure.filter(|failure| !problems.contains(failure)));
        }
        if chat.allowed_users.is_empty() {
            problems.push("Nobody is heard, since `allowed_users` is empty. Add your id to it.".to_owned());
        }
        bridges.push(Bridge { kind: chat.kind, board: chat.board.clone(), heard_at, problems });
    }
    Ok(bridges)
}
