//! Joins the rules to the world: it gives them the store, the config and the time, and carries out their effects.

use std::{
    sync::{Arc, Mutex, PoisonError, Weak},
    time::Duration,
};

use ekiden_schemas::{Code, RunId, run::RunKind};
use tokio::sync::{Semaphore, watch};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use crate::{
    Result,
    ctx::{Ctx, Effects, Here},
    git_host,
    home::Home,
    machine::{self, ThisMachine},
    model::Caller,
    notify::sender,
    runs::{
        dispatch,
        ending::{self, Cause},
    },
    settings::{self, Settings},
    store::{Store, Topic, Tx},
    supervisor::{
        process::{self, RunLock},
        workspace,
    },
};

const BLOCKING_THREADS: usize = 16;

/// One process's hold on one home.
pub(crate) struct Engine {
    pub(crate) home: Home,
    pub(crate) store: Store,
    /// The run that this process is part of. Such a process starts no run: whatever it started would be ended with
    /// its own run. It wakes its supervisor instead.
    pub(crate) inside: Option<RunId>,
    /// Cancelled when the process is about to end. A call that waits then replies as if its time were up.
    pub(crate) closing: CancellationToken,
    /// Calls that may write take a permit, so that writers in a queue never hold every thread and keep readers out.
    pub(crate) writers: Semaphore,
    settings: settings::Cache,
    changes: Mutex<Weak<Listener>>,
}

/// Who is acting, from where, and under which settings.
#[derive(Clone)]
pub(crate) struct Scope {
    pub(crate) caller: Caller,
    pub(crate) here: Here,
    pub(crate) settings: Arc<Settings>,
}

/// Tells of commits by any process, for as long as it is held.
pub(crate) struct Changes {
    receiver: watch::Receiver<()>,
    _listener: Arc<Listener>,
}

/// One FIFO serves all of a process's waiters, and only while there are any, since every writer pays for each.
struct Listener {
    receiver: watch::Receiver<()>,
    _task: AbortOnDropHandle<()>,
}

impl Engine {
    /// For a door. `claimed` is the run that its command line says it serves.
    ///
    /// Ancestry comes first, since agents strip their servers' environment. It fails in a sandbox with process ids of
    /// its own, and then the arguments or the environment tell.
    pub(crate) fn open(home: Home, claimed: Option<RunId>) -> Result<Arc<Self>> {
        let mut engine = Self::new(home);
        engine.inside = process::enclosing_run(&engine.home).or(claimed);
        let is_this_home = || std::env::var_os("EKIDEN_HOME").is_none_or(|named| engine.home.root() == named);
        let named = std::env::var("EKIDEN_RUN").ok().and_then(|run| run.parse().ok());
        if let Some(run) = named.filter(|_| engine.inside.is_none() && is_this_home() && engine.exists()) {
            let known = engine.store.read(|tx| tx.run_record(run))?;
            engine.inside = known.filter(|run| run.kind != RunKind::Claim).map(|run| run.id);
        }
        Ok(Arc::new(engine))
    }

    /// For a supervisor, which is inside no run.
    pub(crate) fn new(home: Home) -> Self {
        git_host::set(&home, None);
        let store = Store::new(home.clone());
        Self {
            home,
            store,
            inside: None,
            writers: Semaphore::new(BLOCKING_THREADS / 2),
            closing: CancellationToken::new(),
            settings: settings::Cache::default(),
            changes: Mutex::default(),
        }
    }

    /// Whether the home has been used. Any transaction makes it.
    pub(crate) fn exists(&self) -> bool {
        self.home.database().exists()
    }

    pub(crate) fn settings(&self) -> Result<Arc<Settings>> {
        if self.inside.is_some() { self.last_good_settings() } else { self.settings.current(&self.home) }
    }

    fn last_good_settings(&self) -> Result<Arc<Settings>> {
        let fallback = |mistake| self.inside.map(|_| Arc::new(Settings::strictest(&self.home))).ok_or(mistake);
        self.settings.last_good(&self.home).or_else(fallback)
    }

    /// The server's own scope. A mistake made in the config since it was last read does not stop the server's work.
    pub(crate) fn own_scope(&self) -> Result<Scope> {
        Ok(Scope { caller: Caller::server(), here: Here::default(), settings: self.last_good_settings()? })
    }

    pub(crate) fn read<T>(&self, scope: &Scope, rule: impl FnOnce(&Ctx) -> Result<T>) -> Result<T> {
        self.store.read(|tx| self.with_ctx(tx, scope, rule))
    }

    /// Commits a rule's changes, and starts whatever they let start. Gives the rule's value and its warnings.
    ///
    /// Runs are admitted in the same transaction, so no crash leaves ready work that nobody was asked to start.
    pub(crate) fn write<T>(&self, scope: &Scope, rule: impl FnOnce(&Ctx) -> Result<T>) -> Result<(T, Vec<String>)> {
        let (value, warnings, locks) = self.store.write(scope.settings.mask(), |tx| {
            self.with_ctx(tx, scope, |ctx| {
                dispatch::advance(ctx)?;
                let value = rule(ctx)?;
                Ok((value, ctx.effects.take_warnings(), self.admit(ctx)?))
            })
        })?;
        for (run, lock) in locks {
            self.launch(scope, run, lock);
        }
        sender::start(self, &scope.settings.config.notify);
        Ok((value, warnings))
    }

    /// The caller's own change has been committed by now, so no failure here is the caller's.
    fn launch(&self, scope: &Scope, run: RunId, lock: RunLock) {
        let Err(error) = process::detach(&self.home, lock) else { return };
        let exit = Cause::NotStarted(format!("ekiden could not start its supervisor: {error}.")).into();
        if let Err(refusal) = self.write(scope, |ctx| ending::exit(ctx, run, &exit)) {
            tracing::error!(%run, %error, %refusal, "a run was not started, and is left to be found lost");
        }
    }

    fn admit(&self, ctx: &Ctx) -> Result<Vec<(RunId, RunLock)>> {
        // A new supervisor could not read a config with a mistake in it.
        if !ctx.effects.wants_dispatch() || self.settings().is_err() {
            return Ok(Vec::new());
        }
        if let Some(run) = self.inside {
            ctx.tx.ring(Topic::Run(run));
            return Ok(Vec::new());
        }
        let lock = |run| {
            let taken = RunLock::take(&self.home, run).map(|lock| (run, lock));
            taken.map_err(|error| {
                Code::Unavailable
                    .because(format!("{} cannot be made: {error}. Nothing was changed.", self.home.run(run).display()))
            })
        };
        dispatch::admit(ctx)?.into_iter().map(lock).collect()
    }

    fn with_ctx<T>(&self, tx: &Tx, scope: &Scope, rule: impl FnOnce(&Ctx) -> Result<T>) -> Result<T> {
        let (machine, effects) = (&ThisMachine::default(), &Effects::default());
        let Scope { caller, here, settings } = scope;
        rule(&Ctx {
            tx,
            now: machine::now(),
            caller,
            here,
            config: &settings.config,
            home: &self.home,
            machine,
            effects,
        })
    }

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
    pub(crate) fn tend(&self) -> Result<Option<ekiden_schemas::Timestamp>> {
        if self.inside.is_some() || !self.exists() {
            return Ok(None);
        }
        let mut retries = Vec::new();
        for run in self.store.read(|tx| tx.live_runs())?.into_iter().filter(|run| process::is_lost(&self.home, *run)) {
            process::end_orphans(&self.home, Some(run));
            // The run's next attempt, its gate and its landing each publish again, and say why if that fails.
            if let Some(workspace) = self.store.read(|tx| tx.run_record(run))?.and_then(|run| run.state.workspace) {
                workspace::publish(&workspace.path).ok();
            }
            crate::supervisor::confinement::clean_up(&self.home, run);
            let exit =
                ending::Exit { tail: crate::supervisor::transcript::tail_of(&self.home, run), ..Cause::Lost.into() };
            // Another process may have recovered it, and started it again, since the look above.
            let recover =
                |ctx: &Ctx| if process::is_lost(&self.home, run) { ending::exit(ctx, run, &exit) } else { Ok(None) };
            retries.extend(self.write(&self.own_scope()?, recover)?.0);
        }
        self.dispatch().map(|()| retries.into_iter().min())
    }

    /// [Tends](Self::tend) now, and then whenever something falls due. It never returns.
    pub(crate) async fn keep_time(self: Arc<Self>) {
        if self.inside.is_some() {
            return std::future::pending().await;
        }
        let timers =
            self.store.subscribe(Topic::Timers).inspect_err(|refusal| tracing::warn!(%refusal, "timers may be late"));
        loop {
            let engine = self.clone();
            let tended = blocking(move || {
                engine.store.settle()?;
                // A deadline that passes during the tending must still count.
                let started = machine::now();
                engine.tend()?;
                let interval = engine.own_scope()?.settings.config.kanban.dispatch_interval_seconds.get();
                let deadline = engine.store.read(|tx| tx.next_deadline(started))?;
                Ok(deadline.map_or(Duration::MAX, machine::until).min(Duration::from_secs(interval.into())))
            });
            let pause = tended.await.unwrap_or_else(|refusal| {
                tracing::warn!(%refusal, "timed work has to wait");
                Duration::from_secs(5)
            });
            match &timers {
                Ok(timers) => drop(tokio::time::timeout(pause, timers.rung()).await),
                Err(_) => tokio::time::sleep(pause).await,
            }
        }
    }

    /// Subscribes to every commit. Read after this returns, and again after each [`Changes::next`].
    pub(crate) async fn changes(self: &Arc<Self>) -> Result<Changes> {
        let listener = self.listener()?;
        let mut receiver = listener.receiver.clone();
        receiver.mark_unchanged();
        // A writer that rang before we listened may not have committed yet.
        self.settle().await?;
        Ok(Changes { receiver, _listener: listener })
    }

    fn listener(self: &Arc<Self>) -> Result<Arc<Listener>> {
        let mut shared = self.changes.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(listener) = shared.upgrade() {
            return Ok(listener);
        }
        let (waiter, engine, (sender, receiver)) =
            (self.store.subscribe(Topic::Changes)?, self.clone(), watch::channel(()));
        let task = tokio::spawn(async move {
            loop {
                waiter.rung().await;
                while engine.settle().await.is_err() {
                    tokio::time::sleep(Duration::from_secs(1)).await;
                }
                sender.send_replace(());
            }
        });
        let listener = Arc::new(Listener { receiver, _task: AbortOnDropHandle::new(task) });
        *shared = Arc::downgrade(&listener);
        Ok(listener)
    }

    async fn settle(self: &Arc<Self>) -> Result<()> {
        let engine = self.clone();
        blocking(move || engine.store.settle()).await
    }
}

impl Changes {
    /// Returns once something has been committed since the last return. Cancelling it loses nothing.
    pub(crate) async fn next(&mut self) {
        if self.receiver.changed().await.is_err() {
            std::future::pending::<()>().await;
        }
    }
}

/// Runs work that may block away from the runtime's own threads. A panic becomes an `internal` refusal.
pub(crate) async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.unwrap_or_else(|_| Err(panicked()))
}

pub(crate) fn panicked() -> ekiden_schemas::Refusal {
    Code::Internal.because(
        "ekiden hit a bug of its own, and has written the details to its stderr. What it had not committed was \
         undone; read the state before you repeat the call.",
    )
}

/// The runtime of every command but `serve`: one thread, and more only while they block.
pub(crate) fn runtime() -> Result<tokio::runtime::Runtime> {
    let built =
        tokio::runtime::Builder::new_current_thread().enable_all().max_blocking_threads(BLOCKING_THREADS).build();
    built.map_err(|error| Code::Unavailable.because(format!("ekiden cannot start: {error}.")))
}
