//! Feeds the store's queued runs and ready cards to the [`Scheduler`], and records what it admits.

use ekiden_schemas::{
    RunId, TaskId,
    event::Change,
    run::{RunKind, RunStatus},
};

use super::{caps, remote_folders, resumption, slot_numbers::SlotNumbers, workers};
use crate::{
    Result,
    model::{AgentRun, Caller, Card, Clash, Lineage, ResolvedProfile, RunRecord, RunState},
    rules::{
        board::{
            claims, flow, merge_queue, recurrence,
            waiting::{self, Duty, WantedRun},
        },
        common::{
            budgets::{self, Budget},
            pool::Pool,
            profiles,
            scheduler::{self, Scheduler, Slot},
        },
        context::{Ctx, ReadCtx},
        runs::{admission, tickets},
    },
    store::Startable,
};

/// Does the timed work that is due: leases, schedules and back-offs.
pub fn do_timed_work(ctx: &Ctx) -> Result<()> {
    if ctx.tx.has_due_work(ctx.now)? {
        let server = Caller::server();
        let ctx = &ctx.acting_as(&server);
        claims::lapse(ctx)?;
        workers::lapse(ctx)?;
        recurrence::wake_due_cards(ctx)?;
    }
    Ok(())
}

/// Whether [`do_timed_work`] or [`admit`] would change anything.
pub fn has_work(ctx: &ReadCtx) -> Result<bool> {
    Ok(ctx.tx.has_due_work(ctx.now)?
        || !caps::cards_with_room(ctx)?.is_empty()
        || plan(ctx).map(|plan| !plan.starts.is_empty() || !plan.clashes.is_empty())?)
}

/// Marks as live every run that the limits allow. Gives those on this machine, for each of which the caller must
/// start a runner.
pub fn admit(ctx: &Ctx) -> Result<Vec<RunId>> {
    let server = Caller::server();
    let ctx = &ctx.acting_as(&server);
    caps::resume_cards_with_room(ctx)?;
    let mut admitted = Vec::new();
    loop {
        let Plan { starts, clashes, may_have_more } = plan(ctx)?;
        for (card, clash) in &clashes {
            ctx.tx.save_clash(*card, clash)?;
        }
        let mut slot_numbers = SlotNumbers::default();
        let has_changed = !starts.is_empty() || !clashes.is_empty();
        for start in starts {
            let mut run = match start {
                Start::Queued(run) => *run,
                Start::Card(card, wanted) => run_for_card(ctx, *card, *wanted)?,
            };
            run.slot_number = slot_numbers.lease(ctx, &run)?;
            run.start(ctx.now);
            run.live = true;
            run.has_begun = false;
            ctx.tx.save_run(&run)?;
            ctx.log_run(&run, &Change::RunStarted { kind: run.kind(), profile: run.profile.clone() })?;
            match run.worker.as_ref().map(|name| ctx.tx.worker(name)).transpose()?.flatten() {
                Some(worker) => {
                    remote_folders::bring_along(ctx, &run, &worker)?;
                    tickets::issue(ctx, run.id, &worker)?;
                }
                None => admitted.push(run.id),
            }
        }
        if !(may_have_more && has_changed) {
            return Ok(admitted);
        }
    }
}

#[derive(Default)]
struct Plan {
    starts: Vec<Start>,
    /// The ready cards that were found to overlap one at work.
    clashes: Vec<(TaskId, Clash)>,
    /// Whether only the first cards behind a clash that is over were looked at.
    may_have_more: bool,
}

/// Something that may start now.
enum Start {
    Queued(Box<RunRecord>),
    Card(Box<Card>, Box<WantedRun>),
}

/// Makes the run that a card wants, and gives it the card.
fn run_for_card(ctx: &Ctx, mut card: Card, wanted: WantedRun) -> Result<RunRecord> {
    let mut agent = AgentRun::new(wanted.profile, card.spec.max_runtime_seconds);
    resumption::take_over(ctx, &mut card, wanted.duty.into(), wanted.worker.as_deref(), &mut agent)?;
    let state = match wanted.duty {
        Duty::Work => RunState::Work { agent, footprint: Slot::for_card(RunKind::Work, &card).footprint },
        Duty::Review => RunState::Review { agent },
        Duty::Decompose => RunState::Decompose { agent, parts: Vec::new() },
    };
    let mut run = RunRecord::new(state, card.board.clone(), Some(card.id), ctx.caller);
    run.lineage = card.lineage.clone();
    run.worker = wanted.worker;
    ctx.tx.insert_run(&mut run)?;
    if wanted.duty == Duty::Work {
        flow::take(ctx, &mut card, &run)?;
    } else {
        card.current_run = Some(run.id);
        ctx.tx.save_card(&card)?;
    }
    Ok(run)
}

fn plan(ctx: &ReadCtx) -> Result<Plan> {
    let mut runs = ctx.tx.active_runs()?;
    let mut scheduler = Scheduler::with_runs(ctx, &runs)?;
    let mut pool = Pool::with_runs(&runs);
    runs.retain(|run| run.status == RunStatus::Queued);
    runs.sort_by_key(|run| scheduler::precedence(run.kind()));
    let mut plan = Plan::default();
    for mut run in runs {
        let Ok(worker) = admission::place(ctx, &pool, &mut run)? else { continue };
        let slot = Slot::for_run(&run);
        if scheduler.check(&slot).is_ok() && merge_queue::why_held(ctx, &run)?.is_none() {
            if let Some(worker) = worker.as_ref().filter(|_| run.state.agent().is_some()) {
                pool.take_slot(worker, &run.profile, run.parent());
            }
            run.worker = worker;
            scheduler.slots.push(slot);
            plan.starts.push(Start::Queued(Box::new(run)));
        }
    }
    if scheduler.paused || scheduler.is_full() || budgets::of_today(ctx)?.iter().any(Budget::is_spent) {
        return Ok(plan);
    }

    let kanban = &ctx.config.kanban;
    let held_everywhere = if ctx.config.uses_workers() { &[][..] } else { &pool.holds(ctx)?.profiles };
    // Leaving out whole profiles here keeps a long queue that cannot start from being read at every commit.
    let can_work = |name: &String| {
        let may_start = |profile: ResolvedProfile| {
            !profile.fallback.is_empty()
                || !(held_everywhere.iter().any(|hold| hold.profile == *name) || scheduler.is_profile_full(name))
        };
        kanban.dispatch && profiles::resolve(ctx, name, &Lineage::default()).is_ok_and(may_start)
    };
    let mut startable = Startable {
        assignees: ctx.tx.with_ready_cards(&profiles::names(ctx))?.into_iter().filter(can_work).collect(),
        unassigned: kanban.default_assignee.as_ref().is_some_and(can_work),
        all_of_triage: kanban.auto_decompose,
        released: Vec::new(),
    };
    let limit = ctx.config.limits.max_running.get();
    for (board, clash) in ctx.tx.clashes()?.iter().filter(|(board, clash)| !scheduler.still_has(board, clash)) {
        let first = ctx.tx.first_behind(board, clash, &startable, limit)?;
        plan.may_have_more |= first.len() == limit as usize;
        startable.released.extend(first);
    }
    ctx.tx.visit_startable(&startable, |card| {
        let Ok(wanted) = waiting::wanted_run(ctx, &scheduler, &pool, &card) else { return Ok(true) };
        if budgets::spent_for_card(ctx, &card)?.is_some() {
            return Ok(true);
        }
        let slot = wanted.slot(&card);
        if let Some(clash) = scheduler.clash_of(&slot) {
            plan.clashes.push((card.id, clash));
        } else if scheduler.admit(slot).is_ok() {
            if let Some(worker) = &wanted.worker {
                pool.take_slot(worker, &wanted.profile.name, None);
            }
            plan.starts.push(Start::Card(Box::new(card), Box::new(wanted)));
            return Ok(!scheduler.is_full());
        }
        Ok(true)
    })?;
    Ok(plan)
}
