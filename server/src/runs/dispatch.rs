//! Feeds the store's queued runs and ready cards to the [`Floor`], and records what it admits.

use ekiden_schemas::{
    Code, RunId,
    card::Status,
    event::Change,
    run::{RunKind, RunStatus},
};

use super::{
    profiles,
    schedule::{self, Floor, Seat},
};
use crate::{
    Result,
    board::{claims, flow, review},
    ctx::Ctx,
    model::{Caller, Card, Hold, Job, Lineage, RunRecord, Staffing},
    text,
};

/// Something that may start now.
enum Start {
    Queued(Box<RunRecord>),
    Card(Box<(Card, RunKind, Staffing)>),
}

/// Stores a run that waits to start.
pub(crate) fn queue(ctx: &Ctx, run: &mut RunRecord, job: Option<&Job>) -> Result<()> {
    ctx.tx.insert_run(run)?;
    job.map_or(Ok(()), |job| ctx.tx.save_job(run.id, job))?;
    ctx.dispatch();
    ctx.log_run(run, &Change::RunQueued { kind: run.kind, profile: run.profile.clone() })
}

/// Does the timed work that is due: leases, schedules and back-offs.
pub(crate) fn advance(ctx: &Ctx) -> Result<()> {
    if is_due(ctx)? {
        let server = Caller::server();
        let ctx = &ctx.acting_as(&server);
        claims::lapse(ctx)?;
        flow::wake_due_cards(ctx)?;
    }
    Ok(())
}

/// Whether [`advance`] or [`admit`] would change anything.
pub(crate) fn has_work(ctx: &Ctx) -> Result<bool> {
    Ok(is_due(ctx)? || !plan(ctx)?.is_empty())
}

fn is_due(ctx: &Ctx) -> Result<bool> {
    Ok(ctx.tx.next_deadline(ctx.now)?.is_some_and(|at| at <= ctx.now))
}

/// Marks as live every run that the limits allow. The caller owes each a supervisor.
pub(crate) fn admit(ctx: &Ctx) -> Result<Vec<RunId>> {
    let server = Caller::server();
    let ctx = &ctx.acting_as(&server);
    let mut admitted = Vec::new();
    for start in plan(ctx)? {
        let mut run = match start {
            Start::Queued(run) => *run,
            Start::Card(wanted) => take_card(ctx, *wanted)?,
        };
        (run.status, run.live, run.state.begun) = (RunStatus::Running, true, false);
        run.started_at.get_or_insert(ctx.now);
        ctx.tx.save_run(&run)?;
        ctx.log_run(&run, &Change::RunStarted { kind: run.kind, profile: run.profile.clone() })?;
        admitted.push(run.id);
    }
    Ok(admitted)
}

fn take_card(ctx: &Ctx, (mut card, kind, staffing): (Card, RunKind, Staffing)) -> Result<RunRecord> {
    let mut run = RunRecord::new(kind, card.board.clone(), Some(card.id), &staffing.profile.name, ctx.caller);
    run.lineage = card.lineage.clone();
    run.state.staffing = Some(staffing);
    run.state.footprint = Seat::for_card(kind, &card).footprint;
    run.state.timeout_seconds = card.spec.max_runtime_seconds;
    ctx.tx.insert_run(&mut run)?;
    if kind == RunKind::Work {
        claims::take(ctx, &mut card, &run)?;
    } else {
        card.current_run = Some(run.id);
        ctx.tx.save_card(&card)?;
    }
    Ok(run)
}

pub(crate) fn floor(ctx: &Ctx) -> Result<Floor> {
    floor_of(ctx, &ctx.tx.active_runs()?)
}

fn floor_of(ctx: &Ctx, active: &[RunRecord]) -> Result<Floor> {
    Ok(Floor {
        max_running: ctx.config.limits.max_running.get() as usize,
        max_children: ctx.config.delegation.max_concurrent_children.get() as usize,
        paused: ctx.tx.is_paused()?,
        paused_boards: ctx.tx.boards()?.into_iter().filter(|board| board.paused).map(|board| board.slug).collect(),
        seats: active.iter().filter(|run| run.status != RunStatus::Queued).map(Seat::for_run).collect(),
    })
}

fn plan(ctx: &Ctx) -> Result<Vec<Start>> {
    let mut active = ctx.tx.active_runs()?;
    let mut floor = floor_of(ctx, &active)?;
    active.retain(|run| run.status == RunStatus::Queued);
    active.sort_by_key(|run| schedule::precedence(run.kind));
    let mut starts: Vec<_> = active
        .into_iter()
        .filter(|run| floor.admit(Seat::for_run(run)).is_ok())
        .map(Box::new)
        .map(Start::Queued)
        .collect();
    if floor.paused || floor.is_full() {
        return Ok(starts);
    }

    let (kanban, holds) = (&ctx.config.kanban, ctx.tx.holds()?);
    // Leaving out whole profiles here keeps a long queue that cannot start from being read at every commit.
    let can_work = |name: &String| kanban.dispatch && stand_in(ctx, &holds, name, &Lineage::default()).is_ok();
    let mut assignees = ctx.tx.with_ready_cards(&profiles::names(ctx.config))?;
    assignees.retain(can_work);
    let unassigned = kanban.default_assignee.as_ref().is_some_and(can_work);
    ctx.tx.visit_startable(&assignees, unassigned, kanban.auto_decompose, |card| {
        if let Ok((kind, staffing)) = wanted(ctx, &holds, &floor, &card)
            && floor.admit(Seat::for_card(kind, &card)).is_ok()
        {
            starts.push(Start::Card(Box::new((card, kind, staffing))));
            return Ok(!floor.is_full());
        }
        Ok(true)
    })?;
    Ok(starts)
}

/// Why a card in triage, ready or review has no run.
pub(crate) fn why_waiting(ctx: &Ctx, card: &Card) -> Result<String> {
    if let Err(reason) = role_for(ctx, card) {
        return Ok(reason);
    }
    let floor = floor(ctx)?;
    let seated = wanted(ctx, &ctx.tx.holds()?, &floor, card)
        .and_then(|(kind, _)| floor.check(&Seat::for_card(kind, card)).map_err(|wait| wait.to_string()));
    Ok(seated.err().unwrap_or_else(|| "Its agent is about to start.".to_owned()))
}

/// The run that a card wants, or why it wants none now.
fn wanted(ctx: &Ctx, holds: &[Hold], floor: &Floor, card: &Card) -> Result<(RunKind, Staffing), String> {
    let (kind, profile) = role_for(ctx, card)?;
    let decomposing = || floor.seats.iter().filter(|seat| seat.kind == RunKind::Decompose).count();
    let unasked = ctx.config.kanban.auto_decompose_per_tick;
    if kind == RunKind::Decompose && !card.state.decompose && decomposing() >= unasked as usize {
        return Err(format!("At most {unasked} cards are decomposed unasked at a time, and it waits its turn."));
    }
    let mut staffing = stand_in(ctx, holds, profile, &card.lineage).map_err(|refusal| refusal.to_string())?;
    // A fallback, a reviewer or a decomposer may be another vendor's agent, which has no such model.
    if kind == RunKind::Work && staffing.profile.name == profile {
        let worker = &mut staffing.profile;
        worker.model = card.spec.model.clone().or(worker.model.take());
        worker.provider = card.spec.provider.clone().or(worker.provider.take());
    }
    let did_the_work = |run| ctx.run(run).is_ok_and(|run| run.profile == staffing.profile.name);
    if kind == RunKind::Review && staffing.profile.name != profile && card.state.finished_by.is_some_and(did_the_work) {
        return Err(format!(
            "`{profile}` is out of quota, and its fallback did the work, so it waits for `{profile}`."
        ));
    }
    Ok((kind, staffing))
}

/// Which profile a card is for, going by the card and the config alone.
fn role_for<'a>(ctx: &Ctx<'a>, card: &'a Card) -> Result<(RunKind, &'a str), String> {
    let kanban = &ctx.config.kanban;
    let role = match card.status {
        Status::Triage if card.state.decompose || (kanban.auto_decompose && card.state.failures == 0) => {
            (RunKind::Decompose, kanban.orchestrator_profile.as_str())
        }
        Status::Triage => {
            let failed = if card.state.failures > 0 { " Decomposing it did not finish." } else { "" };
            return Err(format!("It is in triage.{failed} kanban_update with status todo releases it."));
        }
        Status::Review => match (review::reviewing_profile(ctx.config, card), &card.state.needs_person) {
            (Some(profile), _) => (RunKind::Review, profile),
            (None, Some(why)) => return Err(format!("It waits for a person's review. {why}")),
            (None, None) => {
                return Err(format!(
                    "It waits for a review by {}.",
                    card.reviewer().filter(|name| *name != "person").unwrap_or("a person")
                ));
            }
        },
        _ => match (profiles::worker_of(ctx.config, card), card.assignee.as_deref()) {
            (Some(profile), _) => (RunKind::Work, profile),
            (None, Some(name)) if !profiles::exists(ctx.config, name) => {
                return Err(format!("`{name}` is not a profile, so it waits for a person or a kanban_claim."));
            }
            (None, Some(_)) => return Err("kanban.dispatch is off, so it waits for a kanban_claim.".to_owned()),
            (None, None) => return Err("It has no assignee, so it waits for a person or a kanban_claim.".to_owned()),
        },
    };
    match card.due_at {
        _ if card.current_run.is_some() => Err("A run holds it.".to_owned()),
        Some(at) => Err(format!("Its last run failed, and it is tried again at {}.", text::time(at))),
        None => Ok(role),
    }
}

/// The profile itself, or while that is out of quota, the first of its fallbacks that can work.
fn stand_in(ctx: &Ctx, holds: &[Hold], name: &str, lineage: &Lineage) -> Result<Staffing> {
    let hold = |name: &str| holds.iter().find(|hold| hold.profile == name && hold.until > ctx.now);
    let Some(spent) = hold(name) else { return profiles::staff(ctx, name, lineage) };
    let fallbacks = ctx.config.profiles.get(name).into_iter().flat_map(|profile| &profile.fallback);
    fallbacks.filter(|name| hold(name).is_none()).find_map(|name| profiles::staff(ctx, name, lineage).ok()).ok_or_else(
        || {
            let until = text::time(spent.until);
            Code::Unavailable
                .because(format!("`{name}` is out of quota, and is tried again at {until}. {}", spent.reason))
        },
    )
}
