//! Whether a queued run may start, and where, going by budgets, holds and machines.

use crate::{
    Result,
    model::{Continuity, ResolvedProfile, RunRecord},
    rules::{
        common::{
            budgets,
            holds::{self, Obstacle},
            pool::Pool,
            scheduler::{Scheduler, Slot},
        },
        context::ReadCtx,
    },
};

/// The worker for a queued run, or None for this machine. If its profile is held and a fallback is free, the run is
/// given that one.
pub(crate) fn place(ctx: &ReadCtx, pool: &Pool, run: &mut RunRecord) -> Result<Result<Option<String>, Obstacle>> {
    let Some(agent) = run.state.agent() else { return Ok(pool.for_run(ctx, run, None)) };
    if let Some(spent) = budgets::spent_for_run(ctx, run)? {
        return Ok(Err(Obstacle::from(&spent)));
    }
    let mut profile = agent.profile.clone();
    let place = |profile: &mut ResolvedProfile| pool.for_run(ctx, run, Some(profile));
    // A follow-up means nothing to an agent that lacks the conversation.
    let placed = match agent.conversation {
        Some(_) => place(&mut profile),
        None => holds::or_fallback(ctx, &mut profile, &run.lineage, &place),
    };
    if profile.name != agent.profile.name {
        hand_to(run, profile);
    } else if let Some(agent) = run.state.agent_mut() {
        agent.profile = profile;
    }
    Ok(placed)
}

/// Has another profile carry out a run, in a new conversation.
pub(crate) fn hand_to(run: &mut RunRecord, profile: ResolvedProfile) {
    run.profile.clone_from(&profile.name);
    if let Some(agent) = run.state.agent_mut() {
        agent.profile = profile;
        agent.conversation = None;
        agent.continuity = Continuity::default();
    }
}

pub(crate) fn why_queued(ctx: &ReadCtx, run: &RunRecord) -> Result<Option<String>> {
    let mut run = run.clone();
    if let Err(obstacle) = place(ctx, &Pool::load(ctx)?, &mut run)? {
        return Ok(Some(obstacle.reason));
    }
    Ok(Scheduler::load(ctx)?.check(&Slot::for_run(&run)).err().map(|wait| wait.to_string()))
}
