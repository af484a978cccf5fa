//! The work that no call causes: deadlines, retries, and runs whose supervisor has died.

use std::{convert::Infallible, sync::Arc, time::Duration};

use ekiden_schemas::{RunId, Timestamp};

use super::{Check, Engine, blocking};
use crate::{
    Result,
    ctx::Ctx,
    machine,
    notify::sender,
    runs::{
        dispatch,
        ending::{self, Cause},
    },
    store::Topic,
    supervisor::{confinement, process, transcript, workspace},
};

const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(5);

impl Engine {
    /// Does the timed work that is due, and starts what can start. It writes only if there is any.
    pub(crate) fn dispatch(&self) -> Result<()> {
        let scope = self.own_scope()?;
        if self.read(&scope, dispatch::has_work)? {
            self.write(&scope, |ctx| {
                ctx.dispatch();
                Ok(())
            })?;
        }
        sender::start(self, &scope.settings.config.notify);
        Ok(())
    }

    /// Recovers lost runs, then [dispatches](Self::dispatch). Gives the time of the earliest retry that this causes.
    pub(crate) fn tend(&self) -> Result<Option<Timestamp>> {
        if self.inside.is_some() || !self.exists() {
            return Ok(None);
        }
        let mut retries = Vec::new();
        for run in self.store.read(|tx| tx.live_runs())? {
            if process::is_lost(&self.home, run) {
                retries.extend(self.recover(run)?);
            }
        }
        self.dispatch()?;
        Ok(retries.into_iter().min())
    }

    /// Ends what is left of a lost run, and records the loss. Gives the time of its retry.
    fn recover(&self, run: RunId) -> Result<Option<Timestamp>> {
        process::end_orphans(&self.home, Some(run));
        // The run's next attempt, its gate and its landing each publish again, and say why if that fails.
        if let Some(workspace) = self.store.read(|tx| tx.run_record(run))?.and_then(|run| run.state.workspace) {
            workspace::publish(&workspace.path).ok();
        }
        confinement::clean_up(&self.home, run);
        let exit = ending::Exit { tail: transcript::tail_of(&self.home, run), ..Cause::Lost.into() };
        // Another process may have recovered the run, and started it again, since it was found lost.
        let record_loss =
            |ctx: &Ctx| if process::is_lost(&self.home, run) { ending::exit(ctx, run, &exit) } else { Ok(None) };
        let (retry_at, _warnings) = self.write(&self.own_scope()?, record_loss)?;
        Ok(retry_at)
    }

    /// Does the timed work now, and then whenever some falls due. It never returns.
    pub(crate) async fn run_timers(self: Arc<Self>) {
        if self.inside.is_some() {
            return std::future::pending().await;
        }
        loop {
            let check = || async { Ok(Check::<Infallible>::AgainWithin(self.do_timed_work().await)) };
            let Err(refusal) = self.wait_until(Topic::Timers, check).await;
            tracing::warn!(%refusal, "timers may be late");
            tokio::time::sleep(self.do_timed_work().await).await;
        }
    }

    /// Gives the time until more is due.
    async fn do_timed_work(self: &Arc<Self>) -> Duration {
        let engine = self.clone();
        let done = blocking(move || {
            // A deadline that passes during the work must still count.
            let started = machine::now();
            engine.tend()?;
            let interval = engine.own_scope()?.settings.config.kanban.dispatch_interval_seconds.get();
            let deadline = engine.store.read(|tx| tx.next_deadline(started))?;
            Ok(deadline.map_or(Duration::MAX, machine::until).min(Duration::from_secs(interval.into())))
        });
        done.await.unwrap_or_else(|refusal| {
            tracing::warn!(%refusal, "timed work has to wait");
            PAUSE_AFTER_FAILURE
        })
    }
}
