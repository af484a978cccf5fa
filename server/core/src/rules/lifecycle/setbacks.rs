//! Holds a profile whose runs fail through no fault of their work, and lets it go once one works.

use ekiden_schemas::{Timestamp, event::Change, text};

use crate::{
    Result,
    model::{Hold, HoldKind, RunRecord},
    rules::{
        board::flow,
        common::holds::{self, Holds},
        context::Ctx,
    },
};

/// After this many runs in a row that failed before they did anything, or were refused with no reset in sight, a
/// person is asked.
const MAX_SUSPECT_RUNS: u32 = 3;

/// Holds a run's profile on its machine, for longer each time in a row. Gives the end of the hold, if there is one.
pub(super) fn hold(ctx: &Ctx, run: &RunRecord, kind: HoldKind, reason: &str) -> Result<Option<Timestamp>> {
    let profile = holds::name_on(&run.profile, run.worker.as_deref());
    let earlier = ctx.tx.holds()?.into_iter().find(|hold| hold.profile == profile);
    if let Some(hold) = earlier.as_ref().filter(|hold| hold.until > ctx.now) {
        return Ok(Some(hold.until));
    }
    let times_in_a_row = earlier.as_ref().map_or(1, |hold| hold.times_in_a_row.saturating_add(1));
    let was_asked = earlier.is_some_and(|hold| hold.kind.is_fault());
    if kind == HoldKind::Quota
        && let Some(reset) = reset_of(ctx, run)?
    {
        // The usage window holds it until the stated reset, and only on the account that is used up.
        return Ok(Some(reset));
    }
    let is_lasting = was_asked || times_in_a_row >= MAX_SUSPECT_RUNS;
    let kind = match kind {
        HoldKind::Suspect if is_lasting => HoldKind::Outage,
        HoldKind::Quota if is_lasting => HoldKind::LastingQuota,
        kind => kind,
    };
    let until = match kind {
        HoldKind::Suspect => ctx.now,
        _ => ctx.after(flow::backoff(ctx, times_in_a_row).max(times_in_a_row)),
    };
    let hold = Hold { profile, kind, until, times_in_a_row, reason: text::headline(reason) };
    ctx.tx.save_hold(&hold)?;
    if kind == HoldKind::Suspect {
        return Ok(None);
    }
    ctx.wake_timers_by(until);
    let question = (kind.is_fault() && !was_asked).then(|| holds::describe(&hold));
    let board = question.as_ref().map(|_| &run.board);
    ctx.log_board(board, &Change::ProfileHeld { profile: hold.profile, until, question }).map(|()| Some(until))
}

/// When the subscription of a run's agent has room again, if it has none now.
pub(super) fn reset_of(ctx: &Ctx, run: &RunRecord) -> Result<Option<Timestamp>> {
    let Some(agent) = run.state.agent() else { return Ok(None) };
    Ok(Holds::load(ctx)?.reset_of(&holds::account(&agent.profile.agent, &run.lineage, run.worker.as_deref())))
}

/// Notes that a run's profile works.
pub(super) fn note_success(ctx: &Ctx, run: &RunRecord) -> Result<()> {
    if ctx.tx.forget_ended_hold(&holds::name_on(&run.profile, run.worker.as_deref()), ctx.now)? {
        ctx.request_dispatch();
    }
    Ok(())
}
