//! Starts the runner in each of its three roles, with a [`LocalLink`] to this engine, or on a worker a [`RemoteLink`].

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use ekiden_adapters::agents::{ClientOptions, RelayClient};
use ekiden_core::{protocol, store::Patience};
use ekiden_runner::{
    home,
    process::RunLock,
    session::{SessionAgent, SessionStart},
    supervisor,
    tool_calls::CallingRun,
    worker::RemoteLink,
};
use ekiden_schemas::{
    Code, RunId, SessionId,
    protocol::{Assignment, Task},
};
use tokio_util::task::TaskTracker;

use super::{Engine, Scope, blocking, runner_link::LocalLink, runtime};
use crate::Result;

/// An agent lets a call through once its hook has timed out, which is a minute after the hook's longest wait for a person.
const HOOK_PATIENCE: Duration = Duration::from_secs(35);

impl Engine {
    /// Sees a dispatched run through, and then stays for any retry that its end has scheduled.
    pub(crate) fn supervise(self: &Arc<Self>, run: RunId) -> Result<()> {
        if self.is_on_worker {
            let settings = self.own_scope()?.settings;
            return runtime()?
                .block_on(RemoteLink::open(&self.home, &settings, run, Duration::MAX)?.supervise(settings));
        }
        self.store.set_patience(Patience::Unlimited);
        let board = self.store.read(|tx| tx.run_record(run)?.map_or(Ok(None), |run| tx.board(&run.board)))?;
        if let Some(folder) = board.and_then(|board| board.folder) {
            self.settings.add_repository(&folder);
            self.search_for_keys();
        }
        let link = LocalLink::new(self, run);
        runtime()?.block_on(supervisor::supervise(&self.home, self.own_scope()?.settings, link.clone()))?;
        if let Some(card) = self.store.read(|tx| tx.run_record(run))?.and_then(|run| run.card) {
            self.free_if_archived(card);
        }
        self.stay_until(link.retry_at())
    }

    /// The run whose agent has started this process as its pre-tool hook.
    pub(crate) fn calling_run(self: &Arc<Self>) -> Result<CallingRun> {
        let id = self.enclosing_run.ok_or_else(|| Code::Forbidden.because("This hook was started outside any run."))?;
        if self.is_on_worker {
            return Ok(CallingRun { home: self.home.clone(), id, link: self.link_to_server(HOOK_PATIENCE)? });
        }
        self.store.set_patience(Patience::Until(Instant::now() + HOOK_PATIENCE));
        Ok(CallingRun { home: self.home.clone(), id, link: LocalLink::new(self, id) })
    }

    /// On a worker: the link of the run that this process is part of.
    pub(crate) fn link_to_server(&self, patience: Duration) -> Result<Arc<RemoteLink>> {
        let run = self.enclosing_run.ok_or_else(|| self.has_no_board())?;
        RemoteLink::open(&self.home, &*self.settings()?, run, patience)
    }

    /// Starts an ACP session's agent in this process. `tasks` gets one that lasts until its run is recorded.
    pub(crate) async fn start_session_agent(
        self: &Arc<Self>,
        scope: Scope,
        session: SessionId,
        options: ClientOptions,
        client: Arc<dyn RelayClient>,
        tasks: &TaskTracker,
    ) -> Result<SessionAgent> {
        if let Some(run) = self.enclosing_run {
            return Err(Code::Forbidden.because(format!("This is part of run {run}, and no run starts an agent here.")));
        }
        if self.shared.is_some() {
            return Err(Code::Unavailable
                .because("With PostgreSQL a server starts no agent, so an ACP session has only its slash commands.")
                .next("Make a card or delegate, and a worker runs it."));
        }
        let engine = self.clone();
        let settings = scope.settings.clone();
        let (assignment, lock) = blocking(move || engine.admit_session(&scope, session)).await?;
        let link = LocalLink::new(self, assignment.run);
        let start = SessionStart { home: self.home.clone(), settings, link, assignment, lock, options, client };
        SessionAgent::start(start, tasks).await
    }

    fn admit_session(&self, scope: &Scope, session: SessionId) -> Result<(Assignment, RunLock)> {
        let (admitted, _warnings) = self.write(scope, |ctx| {
            let assignment = protocol::session_assignment(ctx, session)?;
            let no_folder = |error| Code::Unavailable.because(format!("The agent has no folder: {error}."));
            if let Task::Session(task) = &assignment.task {
                home::make_private(&task.folder).map_err(no_folder)?;
            }
            let lock = RunLock::take(&self.home, assignment.run).map_err(no_folder)?;
            Ok((assignment, lock))
        })?;
        Ok(admitted)
    }
}
