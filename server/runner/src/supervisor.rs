//! Sees one dispatched run through, from its assignment to its last report.

use std::{sync::Arc, time::Duration};

use ekiden_adapters::git::Checkout;
use ekiden_schemas::{
    Code, Home, Refusal, RunId,
    protocol::{Assignment, Cause, Facts, Order, Report, Task, Workspace, WorkspaceRequest},
};
use tokio::sync::mpsc;

use crate::{
    Link, Result, agent, check, confinement, git_host, land,
    process::{self},
    rollout,
    run::Run,
    settings::Settings,
    transcript, unconfined, watch,
    workspace::{
        self,
        exchange::{self, Pusher},
        warm,
    },
};

/// The process must hold the run's lock.
pub async fn supervise(home: &Home, settings: Arc<Settings>, link: Arc<dyn Link>) -> Result<()> {
    let facts = match link.report(Report::Ready) {
        Ok(Order::Assign(assignment)) => carry_out(home, settings, link.clone(), *assignment).await,
        Ok(_) => Cause::Ended.into(),
        Err(refusal) => Cause::NotStarted(refusal.to_string()).into(),
    };
    finish(link, facts).await
}

async fn carry_out(home: &Home, settings: Arc<Settings>, link: Arc<dyn Link>, assignment: Assignment) -> Facts {
    git_host::set(home, Some(assignment.board.clone()));
    let run = Arc::new(Run::new(home, settings, link, &assignment));
    let (commands, allowed) = mpsc::unbounded_channel();
    let mut pusher = Pusher::new(&run, &assignment.task);
    let cause = tokio::select! {
        // Dropping the work ends its processes.
        biased;
        cause = watch::until_stopped(&run, &assignment, commands) => cause,
        cause = work(&run, &assignment.task) => cause.unwrap_or_else(|refusal| Cause::Failed(refusal.to_string())),
        never = unconfined::run_each(&run, allowed) => match never {},
        never = pusher.keep_pushing() => match never {},
    };
    run.end_processes().await;
    // The tail is that of the work, and not of the teardown.
    let facts = run.facts(cause);
    workspace::tear_down_all(&run).await;
    if let Some(folder) = run.folder().filter(|_| run.is_confined)
        && let Err(error) = confinement::set_aside_edited_dependencies(&run, &folder)
    {
        tracing::warn!(%error, "an edited dependency stays in Cargo's cache");
    }
    let publish_failure = workspace::publish_at_exit(&run).await;
    pusher.push_at_exit().await;
    let mut other_branch = None;
    match &assignment.task {
        Task::Agent(task) if assignment.card.is_none() && matches!(task.workspace, WorkspaceRequest::Worktree(_)) => {
            other_branch = workspace::other_branch(&run).await;
        }
        Task::Check(_) if warm::tests_folder(home, run.id).exists() => {
            drop(Checkout::remove_trial(&warm::tests_folder(home, run.id)));
        }
        Task::Land(task) => land::leave_trial_folder(&run, task, facts.found.as_ref()),
        _ => {}
    }
    confinement::clean_up(home, run.id);
    Facts { publish_failure, other_branch, ..facts }
}

async fn work(run: &Arc<Run>, task: &Task) -> Result<Cause> {
    if let Err(refusal) = exchange::bring_in(run, task).await {
        return Ok(Cause::NotStarted(refusal.to_string()));
    }
    match task {
        Task::Agent(task) => agent::drive(run, task).await,
        Task::Check(task) => check::check(run, task).await.map(|()| Cause::Ended),
        Task::Land(task) => land::land(run, task).await.map(|()| Cause::Ended),
        Task::Session(_) => {
            Err(Code::Internal.because("A session's agent is started by the process that serves its client."))
        }
    }
}

/// Sends a run's last report. A result may have cost hours, so a full disk is waited out for some minutes.
pub(crate) async fn finish(link: Arc<dyn Link>, facts: Facts) -> Result<()> {
    let mut pauses = [1, 2, 4, 8, 15, 30, 60, 120].into_iter();
    loop {
        let link = link.clone();
        let report = Report::Finished(Box::new(facts.clone()));
        let sent = tokio::task::spawn_blocking(move || link.report(report)).await;
        match (sent.unwrap_or_else(|_| Err(Refusal::after_panic())), pauses.next()) {
            (Err(refusal), Some(seconds)) if refusal.code() == Code::Unavailable => {
                tracing::warn!(%refusal, "the result is not recorded yet");
                tokio::time::sleep(Duration::from_secs(seconds)).await;
            }
            (sent, _) => return sent.map(drop),
        }
    }
}

/// Clears up after a run whose supervisor and keeper are gone, and gives what can still be told of it.
pub fn clear_up_lost(home: &Home, run: RunId, workspace: Option<&Workspace>) -> Facts {
    process::end_orphans(home, Some(run));
    // The run's next attempt, its gate and its landing each publish again, and say why if that fails.
    if let Some(workspace) = workspace {
        workspace::publish(workspace.path()).ok();
    }
    confinement::clean_up(home, run);
    Facts {
        readings: rollout::rest(home, run).into_iter().collect(),
        tail: transcript::tail_of(home, run),
        found: land::found_after_loss(home, run),
        ..Cause::Lost.into()
    }
}
