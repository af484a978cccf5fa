//! The one way in which a run finishes: its processes are gone, and its runner's facts are given their meaning.

use ekiden_schemas::{
    RunId, TaskId, Timestamp,
    card::{BlockKind, Status},
    event::Change,
    protocol::{Cause, Facts, Found, Workspace},
    run::{RunKind, RunStatus},
    text,
};

use super::{metering, setbacks};
use crate::{
    Result,
    model::{BlockReason, Card, ChildReport, HoldKind, Owner, RunRecord, RunState},
    rules::{
        board::{accept, flow, landing_result, threads},
        common::{
            budgets::{self, Budget},
            holders,
            holds::{self, Holds},
        },
        context::{Ctx, ReadCtx},
        runs::{admission, identity, outcome},
    },
    store::{Filter, Topic},
};

/// A card whose work keeps ending in an outage, or in the loss of its machine, may be its cause, so further ones count as its failures.
const MAX_OUTAGES: u32 = 5;

/// Records that a run's processes are gone, and gives it an outcome if it has none. Gives the end of the back-off or
/// the quota hold that this began.
pub fn finish(ctx: &Ctx, id: RunId, mut facts: Facts) -> Result<Option<Timestamp>> {
    let mut run = ctx.run(id)?;
    if !run.live {
        return Ok(None);
    }
    if let Some(failure) = failure_despite_success(ctx, &run, &facts)? {
        facts.cause = Cause::Failed(failure);
    }
    for reading in std::mem::take(&mut facts.readings) {
        metering::record(ctx, &mut run, reading)?;
    }
    let was_cut_off = run.state.agent().is_some() && ctx.tx.close_charges(id)?;
    if let Some(agent) = run.state.agent_mut() {
        agent.continuity.was_cut_off |= was_cut_off;
        agent.conversation = facts.conversation.clone().or(agent.conversation.take());
        if let (Some(Workspace::Worktree(worktree)), Some(branch)) = (&mut agent.workspace, &facts.other_branch) {
            worktree.branch.clone_from(branch);
        }
    }
    if let Some(child) = run.state.child().filter(|_| run.summary.is_none()) {
        let report = child.report.as_ref().map(|report| report.summary.clone());
        run.summary = report.or_else(|| text::filled(Some(facts.text.clone())));
    }
    let mut retry_at = note_profile(ctx, &run, &facts)?;

    if let (RunState::Land(_), Some(Found::Landing(landing))) = (&run.state, &facts.found) {
        landing_result::record(ctx, &run, landing)?;
        run = ctx.run(id)?;
        if run.status.is_open() {
            outcome::requeue(ctx, &mut run)?;
        }
    } else if run.status.is_open() {
        retry_at = give_outcome(ctx, &mut run, &facts)?.max(retry_at);
    }

    run.live = false;
    if run.worker.is_some() {
        ctx.tx.delete_ticket(id)?;
        ctx.tx.notify(Topic::Run(id));
    }
    ctx.tx.save_run(&run)?;
    ctx.log_run(&run, &Change::RunExited {})?;
    if run.status.is_open() {
        ctx.request_dispatch();
    } else {
        outcome::after_last_process(ctx, &run)?;
    }
    Ok(retry_at.max(next_room(ctx, &run)?).filter(|_| run.kind() != RunKind::Session))
}

/// Why a command that exited with 0 has failed all the same.
fn failure_despite_success(ctx: &ReadCtx, run: &RunRecord, facts: &Facts) -> Result<Option<String>> {
    if facts.cause != Cause::Ended || !run.status.is_open() {
        return Ok(None);
    }
    let Some(card) = run.card.filter(|_| run.kind() == RunKind::Work) else {
        return Ok(facts.publish_failure.clone().filter(|_| run.workspace().is_some_and(Workspace::is_ours)));
    };
    // With news unread, its exit was not checked, so an earlier check says nothing of it.
    let is_held = !ctx.tx.notices_about(&run.holder(), &card)?.is_empty();
    let check = last_check(ctx, run, card)?.filter(|_| !is_held);
    let fault = facts.publish_failure.clone().or(check.and_then(|check| check.error));
    Ok(fault.map(|fault| format!("Its work did not pass the gate. {fault}")))
}

fn last_check(ctx: &ReadCtx, worker: &RunRecord, card: TaskId) -> Result<Option<RunRecord>> {
    let is_own_check = |check: &RunRecord| check.kind() == RunKind::Check && check.owner == Owner::Run(worker.id);
    Ok(ctx.tx.runs_of_card(card)?.into_iter().rfind(is_own_check))
}

/// Ends or requeues a run that has no outcome yet. Gives the end of its card's back-off.
fn give_outcome(ctx: &Ctx, run: &mut RunRecord, facts: &Facts) -> Result<Option<Timestamp>> {
    let cause = &facts.cause;
    let never_began = *cause == Cause::Lost && !run.has_begun;
    match (run.kind(), &facts.found) {
        (RunKind::Work | RunKind::Review | RunKind::Decompose, _) => return card_agent_left(ctx, run, facts),
        (RunKind::Child | RunKind::Reply | RunKind::Check | RunKind::Land, _) if never_began => {
            outcome::requeue(ctx, run)
        }
        (RunKind::Child, _) => child_left(ctx, run, cause),
        (RunKind::Reply, _) => woken_profile_left(ctx, run, facts),
        (RunKind::Check, Some(Found::Check(found))) => accept::after_check(ctx, run, found),
        // Only the gate's verdict completes a check.
        (RunKind::Check, _) if reason(cause).is_none() => {
            outcome::end(ctx, run, RunStatus::Failed, Some("The check reported nothing."))
        }
        (RunKind::Land, _) => landing_cut_short(ctx, run, cause),
        // Editors often leave by killing their agent's process, which is no failure of the run.
        (RunKind::Session, _) if *cause == Cause::Lost => {
            outcome::end(ctx, run, RunStatus::Cancelled, Some("The process that served its client was ended."))
        }
        (RunKind::Check | RunKind::Session | RunKind::Claim, _) => end_by_cause(ctx, run, cause),
    }
    .map(|()| None)
}

fn status(cause: &Cause) -> RunStatus {
    match cause {
        Cause::Ended | Cause::TurnEnded => RunStatus::Completed,
        Cause::TimedOut(_) => RunStatus::TimedOut,
        Cause::OutOfTurns => RunStatus::OutOfBudget,
        Cause::Failed(_)
        | Cause::OutOfQuota(_)
        | Cause::LoggedOut(_)
        | Cause::Outage(_)
        | Cause::NotStarted(_)
        | Cause::Lost => RunStatus::Failed,
    }
}

/// None if nothing went wrong.
fn reason(cause: &Cause) -> Option<String> {
    match cause {
        Cause::Ended | Cause::TurnEnded => None,
        Cause::Failed(why)
        | Cause::TimedOut(why)
        | Cause::LoggedOut(why)
        | Cause::Outage(why)
        | Cause::NotStarted(why) => Some(why.clone()),
        Cause::OutOfTurns => Some("The agent reached its own limit on turns or tokens.".to_owned()),
        Cause::OutOfQuota(why) => Some(format!("Out of quota: {why}")),
        Cause::Lost => Some("Its supervisor was killed, or the machine restarted.".to_owned()),
    }
}

fn end_by_cause(ctx: &Ctx, run: &mut RunRecord, cause: &Cause) -> Result<()> {
    outcome::end(ctx, run, status(cause), reason(cause).as_deref())
}

fn child_left(ctx: &Ctx, run: &mut RunRecord, cause: &Cause) -> Result<()> {
    let is_opaque = run.state.agent().is_some_and(|agent| agent.profile.is_opaque);
    let has_messages = run.state.child().is_some_and(|child| !child.inbox.is_empty());
    let reported_failure = run.state.child().and_then(|child| child.report.as_ref()).map(ChildReport::has_failed);
    match (cause, reported_failure) {
        // A message came as it was finishing.
        (Cause::Ended | Cause::TurnEnded, _) if has_messages => outcome::requeue(ctx, run),
        (_, None) if setback(cause).is_some() && fall_back(ctx, run)? => outcome::requeue(ctx, run),
        (_, Some(true)) => outcome::end(ctx, run, RunStatus::Failed, Some("It reported failure.")),
        (Cause::Failed(_) | Cause::TimedOut(_), Some(_)) if is_opaque => end_by_cause(ctx, run, cause),
        (_, Some(_)) => outcome::end(ctx, run, RunStatus::Completed, None),
        (Cause::TurnEnded, None) => {
            let why = "It ended without calling delegate_result, so its last text may not be a result.";
            outcome::end(ctx, run, RunStatus::Unconfirmed, Some(why))
        }
        (_, None) => end_by_cause(ctx, run, cause),
    }
}

/// Moves a run to the next of its fallback profiles that can work, and tells whether there was one.
fn fall_back(ctx: &ReadCtx, run: &mut RunRecord) -> Result<bool> {
    let Some(agent) = run.state.agent() else { return Ok(false) };
    let holds = Holds::load(ctx)?;
    let next = holds::first_fallback(ctx, &agent.profile, &run.lineage, &|next| {
        holds.check(next, &run.lineage, run.worker.as_deref())
    });
    Ok(next.map(|(next, ())| admission::hand_to(run, next)).is_some())
}

/// The kind of hold that a cause calls for, with the reason, if it is no fault of the run's work.
fn setback(cause: &Cause) -> Option<(HoldKind, &str)> {
    match cause {
        Cause::OutOfQuota(why) => Some((HoldKind::Quota, why)),
        Cause::LoggedOut(why) => Some((HoldKind::Login, why)),
        Cause::Outage(why) => Some((HoldKind::Outage, why)),
        _ => None,
    }
}

/// Holds the run's profile or lets it go, as its end calls for. Gives the end of the hold.
fn note_profile(ctx: &Ctx, run: &RunRecord, facts: &Facts) -> Result<Option<Timestamp>> {
    let is_seen = run.state.agent().is_some_and(|agent| !agent.profile.is_opaque) && run.kind() != RunKind::Session;
    match (&facts.cause, setback(&facts.cause)) {
        (_, Some((kind, why))) => setbacks::hold(ctx, run, kind, why),
        (Cause::Failed(why), _) if is_seen && run.status.is_open() && !run.has_worked() => {
            setbacks::hold(ctx, run, HoldKind::Suspect, why)
        }
        (Cause::Ended | Cause::TurnEnded, _) if !matches!(run.status, RunStatus::Cancelled | RunStatus::Reclaimed) => {
            setbacks::note_success(ctx, run).map(|()| None)
        }
        _ => Ok(None),
    }
}

/// Whether anything still falls due by the time that [`finish`] gave. A person may have lifted what it was for.
pub fn is_due_by(ctx: &ReadCtx, at: Timestamp) -> Result<bool> {
    let is_day_spent = budgets::of_today(ctx)?.iter().any(Budget::is_spent);
    Ok(is_day_spent || ctx.tx.next_deadline(ctx.now)?.is_some_and(|next| next <= at))
}

/// When a spent day or a used-up subscription ends, if work may be waiting for that.
fn next_room(ctx: &Ctx, run: &RunRecord) -> Result<Option<Timestamp>> {
    if !run.has_worked() {
        return Ok(None);
    }
    let day = budgets::of_today(ctx)?.iter().filter(|budget| budget.is_spent()).find_map(Budget::ends_at);
    let Some(room) = day.max(setbacks::reset_of(ctx, run)?) else { return Ok(None) };
    let counts = ctx.tx.counts(&run.board, &Filter::default())?;
    let has_cards = [Status::Ready, Status::Review, Status::Blocked].iter().any(|status| counts.contains_key(status));
    Ok((has_cards || ctx.tx.active_runs()?.iter().any(|other| other.status == RunStatus::Queued)).then_some(room))
}

/// A woken profile that has not commented has its last words posted for it.
fn woken_profile_left(ctx: &Ctx, run: &mut RunRecord, facts: &Facts) -> Result<()> {
    if matches!(run.state, RunState::Reply { has_commented: false, .. }) {
        if setback(&facts.cause).is_some() && fall_back(ctx, run)? {
            return outcome::requeue(ctx, run);
        }
        let answer = match reason(&facts.cause) {
            None => text::filled(Some(facts.text.clone())),
            Some(why) => Some(format!("I could not answer. {}", text::headline(&why))),
        };
        if let Some(answer) = answer {
            let author = identity::caller_of(ctx, run)?;
            let card = run.card.map(|id| ctx.card(id)).transpose()?;
            threads::record(&ctx.acting_as(&author), &run.board, card.as_ref(), format!("[info] {answer}"))?;
        }
    }
    end_by_cause(ctx, run, &facts.cause)
}

/// Landing can safely be done again, and is, as often as a card may fail.
fn landing_cut_short(ctx: &Ctx, run: &mut RunRecord, cause: &Cause) -> Result<()> {
    let blameless = if run.worker.is_some() { MAX_OUTAGES } else { 0 };
    if let (Some(landing), Cause::Lost) = (run.state.landing_mut(), cause) {
        landing.losses += 1;
        if landing.losses < ctx.config.kanban.failure_limit.get().saturating_add(blameless) {
            return outcome::requeue(ctx, run);
        }
    }
    landing_result::leave_to_person(ctx, run, &reason(cause).unwrap_or_default())
}

/// A worker, reviewer or decomposer has left without doing what would have ended its run.
fn card_agent_left(ctx: &Ctx, run: &mut RunRecord, facts: &Facts) -> Result<Option<Timestamp>> {
    let mut card = holders::card_to_read(ctx, run.card)?;
    card.current_run = None;
    run.summary = text::filled(Some(facts.text.clone()));
    let why = reason(&facts.cause).unwrap_or_else(|| {
        let duty = match run.kind() {
            RunKind::Work => "calling kanban_complete or kanban_block",
            RunKind::Review => "calling kanban_review",
            _ => "making a card",
        };
        format!("It ended without {duty}.")
    });
    let lost_on = run.worker.as_ref().filter(|_| facts.cause == Cause::Lost);
    let why = lost_on.map_or(why, |worker| {
        format!(
            "The machine `{worker}` was stopped or lost, or killed the run. Another has only the commits that were pushed."
        )
    });
    let is_machine_lost = lost_on.is_some() && run.has_begun;
    card.state.outages += u32::from(is_machine_lost || (matches!(facts.cause, Cause::Outage(_)) && run.has_worked()));
    let has_made_parts = matches!(&run.state, RunState::Decompose { parts, .. } if !parts.is_empty());
    let news = unread_news(ctx, run, card.id, &facts.cause)?;
    match &facts.cause {
        // Someone spoke while it worked or was checked, which is no failure. The next worker reads what they said.
        _ if news.is_some() => {
            outcome::end(ctx, run, RunStatus::Reclaimed, news.as_deref())?;
            put_back(ctx, run, &mut card)?;
        }
        Cause::Ended | Cause::TurnEnded if has_made_parts => {
            outcome::end(ctx, run, RunStatus::Completed, None)?;
            card.state.decompose = false;
            card.state.failures = 0;
            flow::route(ctx, &mut card)?;
        }
        // This counts as a failure whatever the cause, since a second decomposer would make the same parts again.
        cause if has_made_parts => {
            outcome::end(ctx, run, status(cause), Some(&why))?;
            count_failure(ctx, run, &mut card, cause, &why)?;
        }
        cause if setback(cause).is_some() && card.state.outages <= MAX_OUTAGES => {
            outcome::end(ctx, run, RunStatus::RateLimited, Some(&why))?;
            put_back(ctx, run, &mut card)?;
        }
        Cause::Lost if !run.has_begun || (is_machine_lost && card.state.outages <= MAX_OUTAGES) => {
            outcome::end(ctx, run, RunStatus::Reclaimed, Some(&why))?;
            put_back(ctx, run, &mut card)?;
        }
        cause => {
            let status = if reason(cause).is_none() { RunStatus::Failed } else { status(cause) };
            let tail = text::tail(facts.tail.trim(), 2000);
            let why = if tail.is_empty() { why } else { format!("{why}\nThe end of its transcript:\n{tail}") };
            outcome::end(ctx, run, status, Some(&why))?;
            count_failure(ctx, run, &mut card, cause, &why)?;
        }
    }
    Ok(card.due_at.filter(|_| card.state.failures > 0))
}

/// The news that held the completion of a command agent, which has no way to hear any while it runs.
fn unread_news(ctx: &ReadCtx, run: &RunRecord, card: TaskId, cause: &Cause) -> Result<Option<String>> {
    if run.kind() != RunKind::Work || !run.state.agent().is_some_and(|agent| agent.profile.is_opaque) {
        return Ok(None);
    }
    if let Some(check) = last_check(ctx, run, card)?.filter(|check| check.status == RunStatus::Blocked) {
        return Ok(check.error);
    }
    let unread = ctx.tx.notices_about(&run.holder(), &card)?;
    Ok((*cause == Cause::Ended && !unread.is_empty()).then(|| unread.join("\n")))
}

/// Has a card whose agent failed tried again, or leaves it to a person.
fn count_failure(ctx: &Ctx, run: &RunRecord, card: &mut Card, cause: &Cause, why: &str) -> Result<()> {
    // Trying again at once would fail in the same way, and it is no fault of the card's.
    let not_started = matches!(cause, Cause::NotStarted(_));
    match run.kind() {
        RunKind::Decompose => {
            card.state.decompose = false;
            card.state.failures += 1;
            ctx.tx.save_card(card)
        }
        _ if !not_started && flow::count_failure(ctx, card)? => put_back(ctx, run, card),
        RunKind::Review => {
            card.state.needs_person = Some(format!("`{}` gave no verdict: {}", run.profile, text::headline(why)));
            flow::request_review(ctx, card)
        }
        _ if not_started => {
            let reason = format!("Its worker could not start: {why}");
            flow::block(
                ctx,
                card,
                BlockReason { reason, kind: Some(BlockKind::Capability), gave_up: true, ..BlockReason::default() },
            )
        }
        _ => {
            let tree =
                if flow::has_tries_left(ctx, card) { " Another try would pass limits.max_tree_size." } else { "" };
            let failures = card.state.failures;
            flow::give_up(ctx, card, format!("Its worker failed {failures} time(s) in a row.{tree}\n{why}"))
        }
    }
}

/// Has a card wait for another run of the same kind.
fn put_back(ctx: &Ctx, run: &RunRecord, card: &mut Card) -> Result<()> {
    if run.kind() == RunKind::Work { flow::route(ctx, card) } else { ctx.tx.save_card(card) }
}
