//! Joins the rules to the world: it gives them the store, the config and the time, and carries out their effects.

pub(crate) mod connection;
pub(crate) mod decisions;
pub(crate) mod disk;
pub(crate) mod files;
pub(crate) mod locks;
pub(crate) mod machine;
pub(crate) mod offer;
mod runner_link;
mod runners;
pub(crate) mod sender;
mod shared;
mod subscription;
mod threads;
mod timers;
mod wait;
mod workers;

use std::{
    path::Path,
    sync::{Arc, Mutex, Weak, atomic::AtomicBool},
};

use ekiden_adapters::git::Checkout;
use ekiden_core::{
    model::Caller,
    rules::{
        context::{Ctx, Effects, Location, ReadCtx},
        lifecycle::{dispatch, finish},
    },
    store::{ReadTx, Store, Topic},
};
use ekiden_runner::{
    git_host,
    process::{self, RunLock},
    settings::{self, Settings},
    worker,
};
use ekiden_schemas::{Code, Home, Reader, Refusal, RunId, protocol::Cause, run::RunKind, shared::SharedStore};
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use self::machine::ThisMachine;
use crate::Result;

pub(crate) use self::{
    threads::{BLOCKING_THREADS, blocking, runtime, spawn},
    wait::WaitStep,
};

/// A rule that keeps its own result. The transaction's code takes this, and so is compiled once and not for each rule.
type ErasedRule<'a> = Box<dyn FnOnce(&Ctx) -> Result<()> + 'a>;
type ErasedReadRule<'a> = Box<dyn FnOnce(&ReadCtx) -> Result<()> + 'a>;

/// One process's access to one home.
pub(crate) struct Engine {
    pub(crate) home: Home,
    pub(crate) store: Store,
    /// Set in a server whose state is in PostgreSQL.
    shared: Option<Arc<dyn SharedStore>>,
    /// Whether its last look at that has failed.
    pub(crate) is_cut_off: AtomicBool,
    /// The run that this process is part of. Such a process starts no run: whatever it started would be ended with
    /// its own run. It wakes its supervisor instead.
    pub(crate) enclosing_run: Option<RunId>,
    /// Whether the home is that of `ekiden worker`, and so has no store to use.
    pub(crate) is_on_worker: bool,
    /// Cancelled when the process is about to end. A call that waits then replies as if its time were up.
    pub(crate) shutdown: CancellationToken,
    /// Calls that may write take a permit, so that writers in a queue never hold every thread and keep readers out.
    pub(crate) writers: Semaphore,
    settings: settings::Cache,
    changes: Mutex<Weak<wait::SharedListener>>,
}

/// Who is acting, from where, and under which settings.
#[derive(Clone)]
pub(crate) struct Scope {
    pub(crate) caller: Caller,
    pub(crate) location: Location,
    /// That of the location's folder, once it has been looked for.
    pub(crate) checkout: Option<Checkout>,
    pub(crate) reader: Reader,
    pub(crate) settings: Arc<Settings>,
}

impl Scope {
    /// Adds the checkout and repository of the caller's folder, unless it has them.
    pub(crate) fn find_repository(&mut self) {
        if self.location.checkout.is_none() {
            self.checkout = machine::find_checkout(&mut self.location);
        }
    }
}

impl Engine {
    /// For a door. `claimed` is the run that its command line says it serves.
    ///
    /// Ancestry comes first, since agents strip their servers' environment. It fails in a sandbox with process ids of
    /// its own, and then the arguments or the environment tell.
    pub(crate) fn open(home: Home, claimed: Option<RunId>) -> Result<Arc<Self>> {
        let mut engine = Self::new(home);
        engine.enclosing_run = process::enclosing_run(&engine.home).or(claimed);
        let is_this_home = || std::env::var_os("EKIDEN_HOME").is_none_or(|named| engine.home.root() == named);
        let named = std::env::var("EKIDEN_RUN").ok().and_then(|run| run.parse().ok());
        if engine.is_on_worker {
            engine.enclosing_run = Some(engine.enclosing_run.or(named).ok_or_else(|| engine.has_no_board())?);
        } else if let Some(run) = named.filter(|_| engine.enclosing_run.is_none() && is_this_home() && engine.exists())
        {
            let known = engine.store.read(|tx| tx.run_record(run))?;
            engine.enclosing_run = known.filter(|run| run.kind() != RunKind::Claim).map(|run| run.id);
        }
        Ok(Arc::new(engine))
    }

    /// For a supervisor, which is inside no run.
    pub(crate) fn new(home: Home) -> Self {
        git_host::set(&home, None);
        let settings = settings::Cache::default();
        let store = if settings.current(&home).is_ok_and(|settings| settings.config.has_shared_store()) {
            Store::absent(home.clone(), shared::only_through_server(&home))
        } else {
            Store::new(home.clone())
        };
        Self {
            is_on_worker: worker::is_workers_home(&home),
            home,
            store,
            shared: None,
            is_cut_off: AtomicBool::new(false),
            enclosing_run: None,
            writers: Semaphore::new(BLOCKING_THREADS / 2),
            shutdown: CancellationToken::new(),
            settings,
            changes: Mutex::default(),
        }
    }

    /// For a process whose calls go to a server. It uses only the home's settings.
    pub(crate) fn for_client(home: Home) -> Self {
        let refusal = Code::Invalid
            .because("This works on a home's own folder, and so not through --server.")
            .next("Do it on the server's machine, if that has its state in SQLite.");
        Self { store: Store::absent(home.clone(), refusal), is_on_worker: false, ..Self::new(home) }
    }

    fn has_no_board(&self) -> Refusal {
        Code::Conflict
            .because(format!("{} is the home of `ekiden worker`, and has no board.", self.home.root().display()))
            .next("Do this on the server, or name another home with --home. If the worker is retired, delete the folder `worker` there.")
    }

    /// Whether the home has been used. Any transaction makes it.
    pub(crate) fn exists(&self) -> bool {
        self.shared.is_some() || self.home.database().exists()
    }

    pub(crate) fn settings(&self) -> Result<Arc<Settings>> {
        if self.enclosing_run.is_some() { self.last_good_settings() } else { self.settings.current(&self.home) }
    }

    /// Has the keys in a project's key files masked: those in `folder`, and in its repository.
    pub(crate) fn mask_keys_of(&self, folder: &Path) {
        // An agent could have a workspace's file name any text as a key, and so blank it out of the record.
        let users = Some(folder).filter(|folder| !folder.starts_with(self.home.root()));
        let checkout = Checkout::discover(folder);
        let top = checkout.as_ref().map(Checkout::repository);
        if let Some(top) = top {
            self.settings.add_repository(top);
        }
        if let Some(folder) = users.filter(|folder| Some(*folder) != top) {
            self.settings.add_folder(folder);
        }
    }

    /// The same for every board's repository, for a caller that is in no folder of this machine.
    pub(crate) fn mask_keys_of_boards(&self) -> Result<()> {
        let folders = || Ok(self.store.read(|tx| tx.boards())?.into_iter().filter_map(|board| board.folder).collect());
        self.settings.add_boards(folders)
    }

    /// Finds the key files that lie deeper in those repositories, as is due before any text is stored.
    pub(crate) fn search_for_keys(&self) {
        self.settings.search_repositories();
    }

    fn last_good_settings(&self) -> Result<Arc<Settings>> {
        let fallback = |mistake| self.enclosing_run.map(|_| Arc::new(Settings::strictest(&self.home))).ok_or(mistake);
        self.settings.last_good(&self.home).or_else(fallback)
    }

    /// The server's own scope. A mistake made in the config since it was last read does not stop the server's work.
    pub(crate) fn own_scope(&self) -> Result<Scope> {
        Ok(Scope {
            caller: Caller::server(),
            location: Location::default(),
            checkout: None,
            reader: Reader::Person,
            settings: self.last_good_settings()?,
        })
    }

    pub(crate) fn read<T>(&self, scope: &Scope, rule: impl FnOnce(&ReadCtx) -> Result<T>) -> Result<T> {
        let mut value = None;
        self.read_erased(scope, Box::new(|ctx| rule(ctx).map(|given| value = Some(given))))?;
        Ok(value.expect("a transaction that succeeded has run its rule"))
    }

    /// As [`Self::read`], with no round trip to a shared store. It may miss what another server has just written.
    pub(crate) fn read_recent<T>(&self, scope: &Scope, rule: impl FnOnce(&ReadCtx) -> Result<T>) -> Result<T> {
        self.store.read_recent(|tx| self.read_in(tx, scope, rule))
    }

    /// Commits a rule's changes, and starts whatever they let start. Gives the rule's value and its warnings.
    ///
    /// Runs are admitted in the same transaction, so no crash leaves ready work that nobody was asked to start.
    pub(crate) fn write<T>(&self, scope: &Scope, rule: impl FnOnce(&Ctx) -> Result<T>) -> Result<(T, Vec<String>)> {
        let mut value = None;
        let warnings = self.write_erased(scope, Box::new(|ctx| rule(ctx).map(|given| value = Some(given))))?;
        Ok((value.expect("a transaction that succeeded has run its rule"), warnings))
    }

    /// [Writes](Self::write) in the server's own scope.
    pub(crate) fn write_as_server<T>(&self, rule: impl FnOnce(&Ctx) -> Result<T>) -> Result<T> {
        self.write(&self.own_scope()?, rule).map(|(value, _warnings)| value)
    }

    fn read_erased(&self, scope: &Scope, rule: ErasedReadRule) -> Result<()> {
        if self.is_on_worker {
            return Err(self.has_no_board());
        }
        self.store.read(|tx| self.read_in(tx, scope, rule))
    }

    fn write_erased(&self, scope: &Scope, rule: ErasedRule) -> Result<Vec<String>> {
        if self.is_on_worker {
            return Err(self.has_no_board());
        }
        let (warnings, locks) = self.store.write(scope.settings.mask(), |tx| {
            self.read_in(tx, scope, |read| {
                let effects = Effects::default();
                let ctx = &Ctx::new(tx, &effects, *read);
                dispatch::do_timed_work(ctx)?;
                rule(ctx)?;
                Ok((ctx.effects.take_warnings(), self.admit(ctx)?))
            })
        })?;
        for (run, lock) in locks {
            self.launch(scope, run, lock);
        }
        sender::start(self, &scope.settings.config.notify);
        Ok(warnings)
    }

    /// Starts a run's supervisor. The caller's change is committed by now, so a failure here is the run's alone.
    fn launch(&self, scope: &Scope, run: RunId, lock: RunLock) {
        let Err(error) = process::detach(&self.home, lock) else { return };
        let facts = Cause::NotStarted(format!("ekiden could not start its supervisor: {error}.")).into();
        if let Err(refusal) = self.write(scope, |ctx| finish::finish(ctx, run, facts)) {
            tracing::error!(%run, %error, %refusal, "a run was not started, and is left to be found lost");
        }
    }

    /// Admits the runs that may start now, and takes the lock of each.
    fn admit(&self, ctx: &Ctx) -> Result<Vec<(RunId, RunLock)>> {
        // A new supervisor could not read a config with a mistake in it.
        if !ctx.effects.wants_dispatch() || self.settings().is_err() {
            return Ok(Vec::new());
        }
        if let Some(run) = self.enclosing_run {
            ctx.tx.notify(Topic::Run(run));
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

    /// Applies a rule in a transaction that is open already.
    pub(crate) fn read_in<T>(&self, tx: &ReadTx, scope: &Scope, rule: impl FnOnce(&ReadCtx) -> Result<T>) -> Result<T> {
        if scope.settings.config.has_shared_store() != self.shared.is_some() {
            return Err(Code::Unavailable
                .because("[store] in config.toml has changed since this ekiden started.")
                .next("Change it back, or restart."));
        }
        rule(&ReadCtx {
            tx,
            now: tx.shared_time().map_or_else(machine::now, machine::follow_clock),
            caller: &scope.caller,
            location: &scope.location,
            reader: scope.reader,
            config: &scope.settings.config,
            home: &self.home,
            machine: &ThisMachine::of(self, scope),
        })
    }
}
