//! A run's two endings: its outcome, which anyone may cause, and the exit of its last process.

use ekiden_schemas::{
    RunId, Timestamp,
    card::BlockKind,
    event::Change,
    run::{RunKind, RunStatus, Usage},
};

use super::{identity, profiles};
use crate::{
    Result,
    board::{
        flow,
        landing::{self, Landed},
        review, threads,
    },
    ctx::Ctx,
    model::{Card, Hold, Notice, Owner, RunRecord, Stop},
    store::Topic,
    text,
};

/// What a supervisor, or whoever found it lost, has to tell of a run whose processes are gone.
#[derive(Clone, Debug, Default)]
pub(crate) struct Exit {
    pub(crate) cause: Cause,
    /// The agent's last words.
    pub(crate) text: String,
    /// The end of the transcript.
    pub(crate) tail: String,
    pub(crate) usage: Usage,
    pub(crate) conversation: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) enum Cause {
    /// A command succeeded, or the run already had its outcome.
    #[default]
    Succeeded,
    /// An agent ended its turn, which says nothing of success.
    Stopped,
    Failed(String),
    TimedOut(String),
    OutOfBudget(String),
    OutOfQuota(String),
    /// Its workspace or its agent could not be made ready, so nothing was attempted.
    NotStarted(String),
    /// Its supervisor died.
    Lost,
}

impl From<Cause> for Exit {
    fn from(cause: Cause) -> Self {
        Self { cause, ..Self::default() }
    }
}

/// Gives an open run its outcome, and cancels all below it. Its supervisor then ends its processes.
pub(crate) fn end(ctx: &Ctx, run: &mut RunRecord, status: RunStatus, why: Option<&str>) -> Result<()> {
    if !run.status.is_open() {
        return Ok(());
    }
    let was_active = run.is_active();
    (run.status, run.error, run.ended_at, run.expires_at) = (status, why.map(str::to_owned), Some(ctx.now), None);
    ctx.tx.save_run(run)?;
    ctx.log_run(run, &Change::RunEnded { kind: run.kind, status, reason: why.map(text::headline) })?;
    if run.kind == RunKind::Claim {
        run.card.map_or(Ok(()), |card| ctx.tx.drop_notices(&run.owner, &card))?;
    } else {
        cancel_below(ctx, run.id)?;
        ctx.tx.drop_all_notices(&Owner::Run(run.id))?;
    }
    if run.live {
        ctx.tx.ring(Topic::Run(run.id));
    } else if was_active {
        over(ctx, run)?;
    }
    Ok(())
}

fn cancel_below(ctx: &Ctx, run: RunId) -> Result<()> {
    let why = format!("Its parent, run {run}, ended.");
    ctx.tx.active_runs_below(run)?.iter_mut().try_for_each(|below| end(ctx, below, RunStatus::Cancelled, Some(&why)))
}

/// What follows once a run has both its outcome and no process.
fn over(ctx: &Ctx, run: &RunRecord) -> Result<()> {
    ctx.dispatch();
    if let Some(above) = run.owner.run() {
        ctx.tx.ring(Topic::Run(above));
    }
    let Some(mut delegation) = run.delegation.map(|id| ctx.tx.delegation(id)).transpose()?.flatten() else {
        return Ok(());
    };
    let children = ctx.tx.runs_of_delegation(delegation.id)?;
    if !children.iter().all(RunRecord::is_over) {
        return Ok(());
    }
    delegation.finished = true;
    ctx.tx.save_delegation(&delegation)?;
    if run.parent().map(|id| ctx.run(id)).transpose()?.is_some_and(|parent| !parent.status.is_open()) {
        return Ok(());
    }
    let (id, statuses) = (delegation.id, text::list(children.iter().map(|child| child.status)));
    let text = format!("Delegation {id} has finished ({statuses}). Call delegate_status with that id for the results.");
    ctx.tx.add_notice(&Notice { to: delegation.owner, board: delegation.board, subject: id.to_string(), text })
}

/// Records that a run's processes are gone, and gives it an outcome if it has none. Gives the end of the back-off or
/// the quota hold that this began.
pub(crate) fn exit(ctx: &Ctx, id: RunId, exit: &Exit) -> Result<Option<Timestamp>> {
    let mut run = ctx.run(id)?;
    if !run.live {
        return Ok(None);
    }
    run.state.usage += exit.usage;
    run.state.conversation = exit.conversation.clone().or(run.state.conversation.take());
    let mut retry_at = None;
    if let Cause::OutOfQuota(reason) = &exit.cause {
        retry_at = Some(hold(ctx, &run.profile, reason)?);
    } else if matches!(exit.cause, Cause::Succeeded | Cause::Stopped) {
        ctx.tx.forget_ended_hold(&run.profile, ctx.now)?;
    }
    if run.kind == RunKind::Child && run.summary.is_none() {
        let report = run.state.report.as_ref().map(|report| report.summary.clone());
        run.summary = report.or_else(|| text::filled(Some(exit.text.clone())));
    }
    if run.status.is_open() {
        let never_began = exit.cause == Cause::Lost && !run.state.begun;
        match run.kind {
            RunKind::Work | RunKind::Review | RunKind::Decompose => {
                retry_at = card_run_exit(ctx, &mut run, exit, never_began)?.or(retry_at);
            }
            RunKind::Child | RunKind::Reply | RunKind::Check | RunKind::Land if never_began => requeue(ctx, &mut run)?,
            RunKind::Child => child_exit(ctx, &mut run, exit)?,
            RunKind::Reply => reply_exit(ctx, &mut run, exit)?,
            RunKind::Land => land_exit(ctx, &mut run, exit)?,
            // Editors often leave by killing their agent's process, which is no failure of the run.
            RunKind::Session if exit.cause == Cause::Lost => {
                end(ctx, &mut run, RunStatus::Cancelled, Some("The process that served its client was ended."))?;
            }
            RunKind::Check | RunKind::Session | RunKind::Claim => end_by_cause(ctx, &mut run, &exit.cause)?,
        }
    }
    run.live = false;
    ctx.tx.save_run(&run)?;
    ctx.log_run(&run, &Change::RunExited {})?;
    if run.status.is_open() {
        ctx.dispatch();
    } else {
        over(ctx, &run)?;
    }
    Ok(retry_at.filter(|_| run.kind != RunKind::Session))
}

impl Cause {
    fn status(&self) -> RunStatus {
        match self {
            Self::Succeeded | Self::Stopped => RunStatus::Completed,
            Self::TimedOut(_) => RunStatus::TimedOut,
            Self::OutOfBudget(_) => RunStatus::OutOfBudget,
            Self::Failed(_) | Self::OutOfQuota(_) | Self::NotStarted(_) | Self::Lost => RunStatus::Failed,
        }
    }

    fn reason(&self) -> Option<String> {
        match self {
            Self::Succeeded | Self::Stopped => None,
            Self::Failed(why) | Self::TimedOut(why) | Self::OutOfBudget(why) | Self::NotStarted(why) => {
                Some(why.clone())
            }
            Self::OutOfQuota(why) => Some(format!("Out of quota: {why}")),
            Self::Lost => Some("Its supervisor was killed, or the machine restarted.".to_owned()),
        }
    }
}

fn end_by_cause(ctx: &Ctx, run: &mut RunRecord, cause: &Cause) -> Result<()> {
    end(ctx, run, cause.status(), cause.reason().as_deref())
}

/// Has a run started again under the same id. The caller saves it.
pub(super) fn requeue(ctx: &Ctx, run: &mut RunRecord) -> Result<()> {
    (run.status, run.ended_at, run.error, run.summary, run.state.report) = (RunStatus::Queued, None, None, None, None);
    cancel_below(ctx, run.id)?;
    ctx.dispatch();
    ctx.log_run(run, &Change::RunQueued { kind: run.kind, profile: run.profile.clone() })
}

/// Holds a profile that is out of quota, for longer each time in a row.
fn hold(ctx: &Ctx, profile: &str, reason: &str) -> Result<Timestamp> {
    let earlier = ctx.tx.holds()?.into_iter().find(|hold| hold.profile == profile);
    if let Some(hold) = earlier.as_ref().filter(|hold| hold.until > ctx.now) {
        return Ok(hold.until);
    }
    let strikes = earlier.map_or(1, |hold| hold.strikes.saturating_add(1));
    let until = ctx.after(flow::backoff(ctx, strikes).max(strikes));
    ctx.tx.save_hold(&Hold { profile: profile.to_owned(), until, strikes, reason: text::headline(reason) })?;
    ctx.deadline(until);
    ctx.log_board(None, &Change::ProfileHeld { profile: profile.to_owned(), until }).map(|()| until)
}

fn child_exit(ctx: &Ctx, run: &mut RunRecord, exit: &Exit) -> Result<()> {
    let is_command = run.state.staffing.as_ref().is_some_and(|staffing| staffing.opaque);
    let reported_failure = run.state.report.as_ref().map(|report| report.failed == Some(true));
    match (&exit.cause, reported_failure) {
        // A message came as it was finishing.
        (Cause::Succeeded | Cause::Stopped, _) if !run.state.inbox.is_empty() => requeue(ctx, run),
        (Cause::OutOfQuota(_), None) if fall_back(ctx, run) => requeue(ctx, run),
        (_, Some(true)) => end(ctx, run, RunStatus::Failed, Some("It reported failure.")),
        (Cause::Failed(_) | Cause::TimedOut(_), Some(_)) if is_command => end_by_cause(ctx, run, &exit.cause),
        (_, Some(_)) => end(ctx, run, RunStatus::Completed, None),
        (Cause::Stopped, None) => {
            let why = "It ended without calling delegate_result, so its last text may not be a result.";
            end(ctx, run, RunStatus::Unconfirmed, Some(why))
        }
        (cause, None) => end_by_cause(ctx, run, cause),
    }
}

/// Moves a child to the next of its fallback profiles that can work.
fn fall_back(ctx: &Ctx, run: &mut RunRecord) -> bool {
    let mut untried = run.state.staffing.iter().flat_map(|staffing| staffing.profile.fallback.clone());
    let Some(mut next) = untried.find_map(|name| profiles::staff(ctx, &name, &run.lineage).ok()) else { return false };
    next.profile.fallback = untried.collect();
    run.profile.clone_from(&next.profile.name);
    (run.state.staffing, run.state.conversation) = (Some(next), None);
    true
}

fn reply_exit(ctx: &Ctx, run: &mut RunRecord, exit: &Exit) -> Result<()> {
    if matches!(exit.cause, Cause::OutOfQuota(_)) && !run.state.answered && fall_back(ctx, run) {
        return requeue(ctx, run);
    }
    let answer = match exit.cause.reason() {
        None => text::filled(Some(exit.text.clone())),
        Some(why) => Some(format!("I could not answer. {}", text::headline(&why))),
    };
    if let Some(answer) = answer.filter(|_| !run.state.answered) {
        let (author, card) = (identity::caller_of(ctx.tx, run)?, run.card.map(|id| ctx.card(id)).transpose()?);
        threads::record(&ctx.acting_as(&author), &run.board, card.as_ref(), format!("[info] {answer}"))?;
    }
    end_by_cause(ctx, run, &exit.cause)
}

/// Landing can safely be done again, and is, as often as a card may fail.
fn land_exit(ctx: &Ctx, run: &mut RunRecord, exit: &Exit) -> Result<()> {
    run.state.losses += 1;
    if exit.cause == Cause::Lost && run.state.losses < ctx.config.kanban.failure_limit.get() {
        return requeue(ctx, run);
    }
    landing::settle(ctx, run, Landed::Stuck(exit.cause.reason().unwrap_or_default()))
}

/// A worker, reviewer or decomposer that left without doing what would have ended its run.
fn card_run_exit(ctx: &Ctx, run: &mut RunRecord, exit: &Exit, never_began: bool) -> Result<Option<Timestamp>> {
    let Some(id) = run.card else { return Ok(None) };
    let mut card = ctx.card(id)?;
    card.current_run = None;
    run.summary = text::filled(Some(exit.text.clone()));
    let reason = exit.cause.reason().unwrap_or_else(|| {
        let duty = match run.kind {
            RunKind::Work => "calling kanban_complete or kanban_block",
            RunKind::Review => "calling kanban_review",
            _ => "making a card",
        };
        format!("It ended without {duty}.")
    });
    match &exit.cause {
        Cause::Succeeded | Cause::Stopped if run.state.answered => {
            end(ctx, run, RunStatus::Completed, None)?;
            (card.state.decompose, card.state.failures) = (false, 0);
            flow::route(ctx, &mut card)?;
        }
        // A second decomposer would make the first one's parts again.
        cause if run.state.answered => {
            end(ctx, run, cause.status(), Some(&reason))?;
            failed(ctx, run, &mut card, cause, &reason)?;
        }
        Cause::OutOfQuota(_) | Cause::Lost if never_began || exit.cause != Cause::Lost => {
            end(ctx, run, if never_began { RunStatus::Reclaimed } else { RunStatus::RateLimited }, Some(&reason))?;
            put_back(ctx, run.kind, &mut card)?;
        }
        cause => {
            let status = if cause.status() == RunStatus::Completed { RunStatus::Failed } else { cause.status() };
            let tail = text::tail(exit.tail.trim(), 2000);
            let reason = if tail.is_empty() { reason } else { format!("{reason}\nThe end of its transcript:\n{tail}") };
            end(ctx, run, status, Some(&reason))?;
            failed(ctx, run, &mut card, cause, &reason)?;
        }
    }
    Ok(card.due_at.filter(|_| card.state.failures > 0))
}

fn failed(ctx: &Ctx, run: &RunRecord, card: &mut Card, cause: &Cause, reason: &str) -> Result<()> {
    // Trying again at once would fail in the same way, and it is no fault of the card's.
    let not_started = matches!(cause, Cause::NotStarted(_));
    match run.kind {
        RunKind::Decompose => {
            (card.state.decompose, card.state.failures) = (false, card.state.failures + 1);
            ctx.tx.save_card(card)
        }
        _ if !not_started && flow::count_failure(ctx, card)? => put_back(ctx, run.kind, card),
        RunKind::Review => {
            card.state.needs_person = Some(format!("`{}` gave no verdict: {}", run.profile, text::headline(reason)));
            review::request(ctx, card)
        }
        _ if not_started => {
            let reason = format!("Its worker could not start: {reason}");
            flow::stop(ctx, card, Stop { reason, kind: Some(BlockKind::Capability), gave_up: true, back_to: None })
        }
        _ => {
            let tree =
                if flow::has_tries_left(ctx, card) { " Another try would pass limits.max_tree_size." } else { "" };
            let failures = card.state.failures;
            flow::give_up(ctx, card, format!("Its worker failed {failures} time(s) in a row.{tree}\n{reason}"))
        }
    }
}

fn put_back(ctx: &Ctx, kind: RunKind, card: &mut Card) -> Result<()> {
    if kind == RunKind::Work { flow::route(ctx, card) } else { ctx.tx.save_card(card) }
}
