//! Holds a run to its time limits, and obeys the orders that come unasked.

use std::time::{Duration, Instant};

use ekiden_schemas::protocol::{AllowedCommand, Assignment, Cause, Order, Report, Task};
use tokio::sync::mpsc::UnboundedSender;

use crate::{run::Run, workspace};

/// How long an agent that has finished its card may take to end its turn, which is when it reports its own cost.
const GRACE: Duration = Duration::from_mins(1);
/// The same for an opaque agent, which has nothing more to report.
const OPAQUE_GRACE: Duration = Duration::from_secs(10);

/// Returns when the run's work must be stopped. Passes on each command that a person allows.
pub(crate) async fn until_stopped(
    run: &Run,
    assignment: &Assignment,
    commands: UnboundedSender<AllowedCommand>,
) -> Cause {
    let limit = |seconds: u32| Some(Duration::from_secs(seconds.into())).filter(|limit| !limit.is_zero());
    let runtime_seconds = assignment.timeout_seconds.unwrap_or_default();
    let idle_seconds = run.settings.config.limits.idle_timeout_seconds;
    let runtime_ends = limit(runtime_seconds).map(|limit| Instant::now() + limit);
    let is_opaque = matches!(&assignment.task, Task::Agent(task) if task.agent.is_opaque);
    let mut grace_ends = None;
    let mut next_order = run.link.listen();
    loop {
        let idleness_ends = limit(idle_seconds).map(|limit| run.last_sign_of_life() + limit);
        let is_past = |deadline: Option<Instant>| deadline.is_some_and(|deadline| deadline <= Instant::now());
        if is_past(grace_ends) {
            return Cause::Ended;
        } else if is_past(runtime_ends) {
            return Cause::TimedOut(format!("It ran past its limit of {runtime_seconds} s."));
        } else if is_past(idleness_ends) {
            if run.report(Report::Idle).is_err() {
                return Cause::TimedOut(format!(
                    "It gave no output and made no call for {idle_seconds} s (limits.idle_timeout_seconds)."
                ));
            }
            run.note_sign_of_life();
            continue;
        }

        let deadline = [grace_ends, runtime_ends, idleness_ends].into_iter().flatten().min();
        let pause = deadline.map_or(Duration::MAX, |deadline| deadline.saturating_duration_since(Instant::now()));
        let Ok(order) = tokio::time::timeout(pause, &mut next_order).await else { continue };
        next_order = run.link.listen();
        run.note_sign_of_life();
        match order {
            Order::Stop { .. } => return Cause::Ended,
            Order::StopSoon => {
                grace_ends.get_or_insert(Instant::now() + if is_opaque { OPAQUE_GRACE } else { GRACE });
            }
            Order::HasNews => run.news.notify_one(),
            Order::RunCommand(command) => drop(commands.send(command)),
            _ => {}
        }
        // The agent may have committed. Whoever needs the commits publishes again, and is told why if that fails.
        workspace::publish_own(run).await.ok();
    }
}
