//! Handlers of the tools for people and scripts.
#![expect(clippy::needless_pass_by_value, reason = "every handler has the registry's one signature")]

use ekiden_schemas::{
    Code, EventId,
    admin::{
        AskOverview, AskStats, Board, Boards, CancelRun, CreateBoard, CreateToken, DecideApproval, Decompose, Empty,
        Events, Items, Land, Landing, ListApprovals, ListBoards, ListEvents, ListItems, ListProfiles, ListRuns,
        ListTokens, NewToken, Overview, Pause, PendingApprovals, Profiles, RemoveBoard, RetireItem, RevokeToken, Runs,
        Stats, SwitchBoard, Tokens, Unpause,
    },
    kanban::Moved,
    memory::Item,
    run::Run,
};

use super::call::{Call, Step};
use crate::{
    Result, access,
    board::{boards, edit, landing, overview},
    ctx::Ctx,
    memory::standing,
    runs::{control, oversight, profiles, view},
};

pub(super) fn status(call: &Call, asked: AskOverview) -> Result<Step<Overview>> {
    call.read(|ctx| overview::overview(ctx, asked.board.as_ref())).map(Step::Done)
}

pub(super) fn list_events(call: &Call, asked: ListEvents) -> Result<Step<Events>> {
    let after = asked.after.map_or_else(|| call.read(|ctx| ctx.tx.last_event_id()), Ok)?;
    call.wait(asked.wait_seconds.or(Some(0)), move |call, last| {
        Ok(Some(call.read(|ctx| events(ctx, &asked, after))?).filter(|found| last || !found.events.is_empty()))
    })
}

fn events(ctx: &Ctx, asked: &ListEvents, after: EventId) -> Result<Events> {
    let limit = asked.limit.unwrap_or(200);
    if !(1..=1000).contains(&limit) {
        return Err(Code::Invalid.because("`limit` is 1 to 1000. Go on from `last_id` for more."));
    }
    let card = asked.task_id.map(|id| ctx.card(id)).transpose()?.map(|card| card.id);
    let named = asked.board.as_ref().map(|slug| boards::existing(ctx, slug)).transpose()?;
    let boards = named.map_or_else(|| ctx.caller.boards.clone(), |board| vec![board.slug]);
    let events = ctx.tx.events_after(after, card, &boards, limit)?;
    // Short of a full page, all that was passed over is behind us too.
    let last_id = match events.last() {
        Some(last) if events.len() == limit as usize => last.id,
        _ => ctx.tx.last_event_id()?.max(after),
    };
    Ok(Events { events, last_id })
}

pub(super) fn list_boards(call: &Call, _: ListBoards) -> Result<Step<Boards>> {
    call.read(boards::list).map(Step::Done)
}

pub(super) fn create_board(call: &Call, asked: CreateBoard) -> Result<Step<Board>> {
    call.write(|ctx| boards::create(ctx, asked)).map(Step::Done)
}

pub(super) fn switch_board(call: &Call, asked: SwitchBoard) -> Result<Step<Board>> {
    call.write(|ctx| boards::switch(ctx, &asked.slug)).map(Step::Done)
}

pub(super) fn remove_board(call: &Call, asked: RemoveBoard) -> Result<Step<Empty>> {
    call.write(|ctx| boards::remove(ctx, &asked)).map(empty)
}

pub(super) fn pause(call: &Call, asked: Pause) -> Result<Step<Empty>> {
    call.write(|ctx| boards::set_paused(ctx, asked.board.as_ref(), true)).map(empty)
}

pub(super) fn unpause(call: &Call, asked: Unpause) -> Result<Step<Empty>> {
    call.write(|ctx| boards::set_paused(ctx, asked.board.as_ref(), false)).map(empty)
}

pub(super) fn decompose(call: &Call, asked: Decompose) -> Result<Step<Moved>> {
    call.write(|ctx| edit::decompose(ctx, asked.task_id)).map(Step::Done)
}

pub(super) fn land(call: &Call, asked: Land) -> Result<Step<Landing>> {
    let run = call.write(|ctx| landing::request(ctx, asked.task_id))?;
    call.wait(asked.wait_seconds, move |call, last| {
        call.read(|ctx| {
            let reply = landing::result(ctx, asked.task_id, run, last)?;
            let landing = run.filter(|_| reply.is_some()).map(|run| ctx.run(run)).transpose()?;
            if let Some(left_behind) = landing.and_then(|landing| landing.summary) {
                call.warn(left_behind);
            }
            Ok(reply)
        })
    })
}

pub(super) fn stats(call: &Call, asked: AskStats) -> Result<Step<Stats>> {
    call.read(|ctx| overview::stats(ctx, asked.board.as_ref())).map(Step::Done)
}

pub(super) fn list_runs(call: &Call, asked: ListRuns) -> Result<Step<Runs>> {
    call.read(|ctx| view::runs(ctx, &asked)).map(Step::Done)
}

pub(super) fn cancel_run(call: &Call, asked: CancelRun) -> Result<Step<Run>> {
    call.write(|ctx| control::cancel(ctx, asked.run_id)).map(Step::Done)
}

pub(super) fn list_approvals(call: &Call, _: ListApprovals) -> Result<Step<PendingApprovals>> {
    call.read(oversight::waiting)
        .map(|approvals| Step::Done(PendingApprovals { total: approvals.len() as u64, approvals }))
}

pub(super) fn decide_approval(call: &Call, asked: DecideApproval) -> Result<Step<Empty>> {
    call.write(|ctx| oversight::decide(ctx, &asked)).map(empty)
}

pub(super) fn list_items(call: &Call, asked: ListItems) -> Result<Step<Items>> {
    call.read(|ctx| standing::list(ctx, &asked)).map(Step::Done)
}

pub(super) fn retire_item(call: &Call, asked: RetireItem) -> Result<Step<Item>> {
    call.write(|ctx| standing::retire(ctx, &asked)).map(Step::Done)
}

pub(super) fn list_profiles(call: &Call, _: ListProfiles) -> Result<Step<Profiles>> {
    call.read(|ctx| {
        let describe = |name: &String| profiles::describe(ctx, name, &ctx.caller.lineage);
        let profiles: Vec<_> = profiles::names(ctx.config).iter().map(describe).collect();
        Ok(Step::Done(Profiles { total: profiles.len() as u64, profiles }))
    })
}

pub(super) fn create_token(call: &Call, asked: CreateToken) -> Result<Step<NewToken>> {
    let token = access::new_secret()?;
    call.write(|ctx| access::create(ctx, asked, &token))?;
    Ok(Step::Done(NewToken { token }))
}

pub(super) fn list_tokens(call: &Call, _: ListTokens) -> Result<Step<Tokens>> {
    call.read(access::list).map(Step::Done)
}

pub(super) fn revoke_token(call: &Call, asked: RevokeToken) -> Result<Step<Empty>> {
    call.write(|ctx| access::revoke(ctx, asked.name)).map(empty)
}

fn empty((): ()) -> Step<Empty> {
    Step::Done(Empty {})
}
