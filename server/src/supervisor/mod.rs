//! Everything that starts, watches or ends a process, and the supervisor that does so for one run.
//!
//! A supervisor is a detached `ekiden supervise RUN`. It makes the workspace, drives the agent or the check, holds the
//! run to its limits, and records how it ended.

mod agent;
mod check;
mod command;
pub(crate) mod confinement;
pub(crate) mod environment;
mod host;
mod land;
mod permit;
pub(crate) mod process;
pub(crate) mod session;
mod supervised;
pub(crate) mod transcript;
mod unconfined;
mod watch;
pub(crate) mod workspace;

use std::sync::Arc;

use ekiden_schemas::{RunId, Timestamp, run::RunKind};
pub(crate) use permit::pre_tool;

use self::supervised::Supervised;
use crate::{
    Result,
    engine::{self, Engine},
    git_host,
    home::Home,
    machine,
    runs::ending::{self, Cause},
    store::Topic,
};

/// Sees one run through, from its admission to its exit.
pub(crate) fn supervise(home: Home, id: RunId) -> Result<()> {
    let engine = Arc::new(Engine::new(home));
    let runtime = engine::runtime()?;
    let retry_at = runtime.block_on(async {
        let waiter = engine.store.subscribe(Topic::Run(id))?;
        engine.store.settle()?;
        let run = Arc::new(Supervised::open(engine.clone(), id)?);
        git_host::set(&engine.home, Some(run.record.board.clone()));
        let cause = tokio::select! {
            // Dropping the work ends its processes.
            biased;
            cause = watch::watch(&run, &waiter) => cause,
            cause = work(&run) => cause,
        };
        let cause = cause.unwrap_or_else(|refusal| Cause::Failed(refusal.to_string()));
        run.end_processes().await;
        let exit = run.exit(workspace::publish_at_exit(&run, cause).await);
        confinement::clean_up(&engine.home, id);
        record(|| run.write(|ctx| ending::exit(ctx, id, &exit))).await
    })?;
    stay_for(&engine, retry_at)
}

/// What a keeper runs once its supervisor has died.
pub(crate) fn recover(home: Home) -> Result<()> {
    let engine = Engine::new(home);
    stay_for(&engine, engine.tend()?)
}

async fn work(run: &Arc<Supervised>) -> Result<Cause> {
    match run.record.kind {
        RunKind::Check => check::check(run).await,
        RunKind::Land => land::land(run).await,
        _ => agent::drive(run).await,
    }
}

/// A result may have cost hours, so a stopped lock holder or a full disk is waited out for some minutes.
async fn record<T>(write: impl Fn() -> Result<T>) -> Result<T> {
    for pause in [1, 2, 4, 8, 15, 30, 60, 120] {
        match write() {
            Err(refusal) if refusal.code() == ekiden_schemas::Code::Unavailable => {
                tracing::warn!(%refusal, "the result is not recorded yet");
            }
            written => return written,
        }
        tokio::time::sleep(std::time::Duration::from_secs(pause)).await;
    }
    write()
}

/// Waits out a back-off and starts the retry, since this may be the last ekiden process.
fn stay_for(engine: &Engine, mut retry_at: Option<Timestamp>) -> Result<()> {
    while let Some(at) = retry_at {
        // In steps, as a machine that sleeps stops the clock that `sleep` goes by.
        while machine::now() < at && engine.exists() {
            std::thread::sleep(machine::until(at).min(std::time::Duration::from_secs(20)));
        }
        retry_at = engine.tend()?;
    }
    Ok(())
}
