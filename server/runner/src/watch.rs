//! Holds a run to its time limits, notices when it has been ended, and starts the runs that it causes.

use std::time::{Duration, Instant};

use ekiden_schemas::run::{RunKind, RunStatus};

use super::{supervised::Supervised, workspace};
use crate::{Result, runs::ending::Cause, store::Waiter};

/// How long an agent that has finished its card may take to end its turn, which is when it reports its usage.
const PARTING: Duration = Duration::from_mins(1);
/// The same for a command, which has nothing more to report.
const COMMAND_PARTING: Duration = Duration::from_secs(10);

/// Returns when the run's work must be stopped.
pub(super) async fn watch(run: &Supervised, waiter: &Waiter) -> Result<Cause> {
    let limit = |seconds: u32| Some(Duration::from_secs(seconds.into())).filter(|limit| !limit.is_zero());
    let (runtime, idle) =
        (run.record.state.timeout_seconds.and_then(limit), limit(run.settings.config.limits.idle_timeout_seconds));
    let (started, mut parting_ends) = (Instant::now(), None);
    let mut status = run.record.status;
    loop {
        match status {
            RunStatus::Running => {}
            RunStatus::Completed | RunStatus::Blocked => {
                let is_command = run.record.state.staffing.as_ref().is_some_and(|staffing| staffing.opaque);
                let parting = if is_command { COMMAND_PARTING } else { PARTING };
                // A landing has its worktree still to remove, and no agent that could dawdle.
                if run.record.kind != RunKind::Land {
                    parting_ends.get_or_insert(Instant::now() + parting);
                }
            }
            _ => return Ok(Cause::Succeeded),
        }
        let (runs_out, idles_out) =
            (runtime.map(|limit| started + limit), idle.map(|limit| run.last_sign_of_life() + limit));
        let is_past = |deadline: Option<Instant>| deadline.is_some_and(|deadline| deadline <= Instant::now());
        if is_past(parting_ends) {
            return Ok(Cause::Succeeded);
        } else if is_past(runs_out) {
            return Ok(Cause::TimedOut(format!(
                "It ran past its limit of {} s.",
                runtime.unwrap_or_default().as_secs()
            )));
        } else if is_past(idles_out) {
            if !is_waiting_on_others(run) {
                let seconds = idle.unwrap_or_default().as_secs();
                return Ok(Cause::TimedOut(format!(
                    "It gave no output and made no call for {seconds} s (limits.idle_timeout_seconds)."
                )));
            }
            run.transcribe("");
            continue;
        }

        let next = [parting_ends, runs_out, idles_out].into_iter().flatten().min();
        let pause = next.map_or(Duration::MAX, |next| next.saturating_duration_since(Instant::now()));
        if tokio::time::timeout(pause, waiter.rung()).await.is_ok() {
            run.transcribe("");
            status = look(run).await;
            // Whoever needs the commits publishes again, and is told why if that fails.
            workspace::publish_own(run).await.ok();
        }
    }
}

/// Starts what the run has caused, and gives its status. A store that is out of reach for a while ends no run.
pub(super) async fn look(run: &Supervised) -> RunStatus {
    loop {
        let engine = run.engine.clone();
        match run
            .chore(move || engine.store.settle().and_then(|()| engine.dispatch()))
            .await
            .and_then(|()| run.current())
        {
            Ok(current) => return current.status,
            Err(_) if !run.engine.exists() => return RunStatus::Cancelled,
            Err(refusal) => tracing::warn!(%refusal, "the run's state could not be read"),
        }
        tokio::time::sleep(Duration::from_secs(2)).await;
    }
}

/// A run that waits for its children, its check or a person is not idle.
fn is_waiting_on_others(run: &Supervised) -> bool {
    let id = run.record.id;
    let waiting = run.read(|ctx| {
        let has_asked = ctx.tx.waiting_approvals(ctx.now)?.iter().any(|approval| approval.run_id == id);
        Ok(has_asked || !ctx.tx.active_runs_below(id)?.is_empty())
    });
    waiting.unwrap_or_default()
}
