//! One caller at one home: who it is, where it calls from, and who reads its replies.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use ekiden_adapters::agents::{Vendor, chosen_account};
use ekiden_core::{
    model::{Caller, Connection, PERSON},
    rules::{
        context::{Ctx, Location, ReadCtx},
        runs::{identity, tool_calls, unconfined},
    },
    store::Patience,
};
use ekiden_schemas::{BoardName, Code, NextStep, Reader, RunId, admin::Token, text};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::{OpenHome, TOOLS, Tool, forwarding::Forwarder, remote_calls::RemoteCall, through_server::ServerLink};
use crate::{
    Result,
    engine::{self, Engine, Scope, connection::ConnectionLock},
};

/// Just under the 60 s after which the MCP SDKs abandon a request.
const WAIT_SECONDS: u32 = 50;
/// Just under the 300 s of Hermes and Codex.
const KNOWN_CLIENT_WAIT_SECONDS: u32 = 240;

/// What a door on this machine knows of its caller. Inside a run, the run is the caller whatever this says.
#[derive(Clone, Debug, Default)]
pub(crate) struct LocalCaller {
    /// From `--as`.
    pub(crate) name: Option<String>,
    pub(crate) is_person: bool,
    pub(crate) client: Option<Vendor>,
    /// From `--board` or `EKIDEN_BOARD`.
    pub(crate) board: Option<BoardName>,
    pub(crate) folder: Option<PathBuf>,
}

/// A caller's way to the engine. The other files of this folder add its methods, by subject.
#[derive(Clone)]
pub(crate) struct Session {
    pub(super) engine: Arc<Engine>,
    pub(super) caller: Caller,
    pub(super) client: Option<Vendor>,
    pub(super) reader: Reader,
    pub(super) token: Option<Token>,
    pub(super) folder: Option<PathBuf>,
    /// The board of a call that names none.
    pub(super) board: Option<BoardName>,
    /// The board of the server that was called, for a caller that has no other.
    pub(super) server_board: Option<BoardName>,
    /// Whether the caller's agent is seen only through the calls that it makes here.
    pub(super) counts_calls: bool,
    pub(super) may_leave_sandbox: bool,
    /// The boards that the caller's calls have named, whose notices it gets too.
    pub(super) named_boards: Arc<Mutex<BTreeSet<BoardName>>>,
    /// The claims that [`Self::run_in_background`] renews.
    pub(super) renewed_claims: watch::Sender<Vec<RunId>>,
    pub(super) connection: Option<Arc<ConnectionLock>>,
    /// On a worker, every call goes to the server.
    pub(super) forwarder: Option<Arc<Forwarder>>,
    /// With `--server`, every call goes there.
    pub(super) server: Option<Arc<ServerLink>>,
    /// On the server, the call from a worker that this session was made for.
    pub(super) remote: Option<Arc<RemoteCall>>,
}

impl OpenHome {
    /// The session of a caller on this machine.
    pub(crate) fn local_session(&self, local: LocalCaller) -> Result<Arc<Session>> {
        let LocalCaller { name, is_person, client, board, folder } = local;
        if let Some(folder) = &folder {
            self.engine.mask_keys_of(folder);
        }
        let session = if self.engine.is_on_worker {
            Session::on_worker(&self.engine)?
        } else if let Some(run) = self.engine.enclosing_run {
            // The call may hand in a result, and the run's own time limits end the wait.
            self.engine.store.set_patience(Patience::Unlimited);
            Session::of_run(&self.engine, run)?
        } else {
            let vendor = client.map(|vendor| vendor.to_string());
            let name = text::filled(name).map(|name| text::fold(name.trim())).or_else(|| vendor.clone());
            let mut caller = if is_person {
                Caller::person(name.as_deref().unwrap_or(PERSON))
            } else {
                Caller::agent(name.as_deref().unwrap_or("agent"), vendor)
            };
            caller.lineage.account = chosen_account(|name| std::env::var(name).ok());
            Session::new(&self.engine, caller)
        };
        let folder = folder.filter(|_| !session.caller.remote);
        Ok(Arc::new(Session { client, folder, board, ..session }))
    }

    /// The session of a token's bearer. `board` is that of a call that names none.
    pub(crate) fn token_session(
        &self,
        token: &Token,
        client: Option<Vendor>,
        board: Option<BoardName>,
    ) -> Arc<Session> {
        let session = Session::new(&self.engine, Caller::bearer(token));
        Arc::new(Session { client, token: Some(token.clone()), board, ..session })
    }
}

impl Session {
    pub(super) fn new(engine: &Arc<Engine>, caller: Caller) -> Self {
        Self {
            engine: engine.clone(),
            caller,
            client: None,
            reader: Reader::Person,
            token: None,
            folder: None,
            board: None,
            server_board: None,
            counts_calls: false,
            may_leave_sandbox: false,
            named_boards: Arc::default(),
            renewed_claims: watch::Sender::default(),
            connection: None,
            forwarder: None,
            server: None,
            remote: None,
        }
    }

    pub(super) fn of_run(engine: &Arc<Engine>, id: RunId) -> Result<Self> {
        engine.read(&engine.own_scope()?, |ctx| {
            let run =
                ctx.tx.run_record(id)?.ok_or_else(|| Code::NotFound.because(format!("This home has no run {id}.")))?;
            Ok(Self {
                reader: Reader::Model,
                counts_calls: tool_calls::are_counted_by_server(&run),
                may_leave_sandbox: unconfined::may_leave_sandbox(&run),
                ..Self::new(engine, identity::caller_of(ctx, &run)?)
            })
        })
    }

    /// The same caller, at a server whose own board this is.
    pub(crate) fn with_server_board(&self, server_board: Option<BoardName>) -> Arc<Self> {
        Arc::new(Self { server_board, ..self.clone() })
    }

    /// The same caller, with this as the board of a call that names none.
    pub(crate) fn with_board(&self, board: BoardName) -> Arc<Self> {
        Arc::new(Self { board: Some(board), ..self.clone() })
    }

    /// The same caller, at a door whose replies a model reads.
    pub(crate) fn read_by_model(&self) -> Arc<Self> {
        Arc::new(Self { reader: Reader::Model, ..self.clone() })
    }

    /// The same caller, on an MCP connection of its own. `keeps_claims` says that it [renews them](Self::run_in_background).
    pub(crate) fn on_new_connection(self: &Arc<Self>, keeps_claims: bool) -> Arc<Self> {
        // A run is one caller, however many servers its agent starts.
        if self.is_run() {
            return self.clone();
        }
        let lock = ConnectionLock::new(&self.engine.home);
        let caller = self.caller.clone().on_connection(Connection { id: lock.id, keeps_claims });
        Arc::new(Self { caller, connection: Some(Arc::new(lock)), ..Self::clone(self) })
    }

    /// Lets other processes see that the caller's connection is open.
    pub(super) fn show_connection(&self) -> Result<()> {
        self.connection.as_ref().map_or(Ok(()), |lock| lock.hold(&self.engine))
    }

    /// Whom refusals are worded for: a model on MCP and in a run, and a person elsewhere.
    pub(crate) fn reader(&self) -> Reader {
        self.reader
    }

    pub(crate) fn client(&self) -> Option<Vendor> {
        self.client
    }

    /// The author of what the caller writes.
    pub(crate) fn name(&self) -> &str {
        &self.caller.name
    }

    /// Tells callers apart, as their names do not: a token and a local agent may have the same.
    pub(crate) fn caller_id(&self) -> String {
        self.caller.owner.to_string()
    }

    pub(crate) fn is_run(&self) -> bool {
        self.caller.run().is_some()
    }

    /// The run whose own process has made the call, on this machine or on a worker.
    pub(super) fn calling_run(&self) -> Option<RunId> {
        self.engine.enclosing_run.or(self.remote.as_ref().map(|remote| remote.request.ticket.run))
    }

    /// The boards that the caller is limited to, the first being its default. Empty if it sees all.
    pub(crate) fn allowed_boards(&self) -> &[BoardName] {
        &self.caller.boards
    }

    /// The home's folder, unless the caller is on another machine.
    pub(crate) fn home_folder(&self) -> Option<&Path> {
        (!self.caller.remote).then(|| self.engine.home.root())
    }

    /// Cancelled when the process is about to end. A call that waits then replies as if its time were up.
    pub(crate) fn shutdown(&self) -> &CancellationToken {
        &self.engine.shutdown
    }

    /// The tools that the caller may use.
    pub(crate) fn tools(&self) -> impl Iterator<Item = &'static Tool> {
        TOOLS
            .iter()
            .filter(|tool| tool.roles.contains(&self.caller.role) && (self.may_leave_sandbox || !tool.needs_ask))
    }

    pub(super) fn default_wait_seconds(&self) -> u32 {
        if self.client.is_some() { KNOWN_CLIENT_WAIT_SECONDS } else { WAIT_SECONDS }
    }

    pub(super) fn named_boards(&self) -> MutexGuard<'_, BTreeSet<BoardName>> {
        self.named_boards.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Refuses anyone but a person. `deed` is a verb, such as `imports`.
    pub(super) fn check_is_person(&self, deed: &str) -> Result<()> {
        if self.caller.is_person() {
            return Ok(());
        }
        Err(Code::Forbidden.because(format!("Only a person {deed}.")).next(ask_a_person()))
    }

    /// The caller as the rules see it. The config and the repository are looked for afresh, since either may change.
    pub(super) fn scope(&self) -> Result<Scope> {
        let mut scope = self.scope_without_repository()?;
        scope.find_repository();
        Ok(scope)
    }

    pub(super) fn scope_without_repository(&self) -> Result<Scope> {
        let location = Location {
            folder: self.folder.clone(),
            board: self.board.clone(),
            server_board: self.server_board.clone(),
            head: self.remote.as_ref().and_then(|remote| remote.checkout.as_ref()?.head.clone()),
            ..Location::default()
        };
        Ok(Scope {
            caller: self.caller.clone(),
            location,
            checkout: None,
            reader: self.reader,
            settings: self.engine.settings()?,
        })
    }

    /// Applies a rule that is no tool, as the caller, on the blocking pool.
    pub(super) async fn read<T: Send + 'static>(
        self: &Arc<Self>,
        rule: impl FnOnce(&ReadCtx) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let session = self.clone();
        engine::blocking(move || session.engine.read(&session.scope()?, rule)).await
    }

    /// As [`Self::read`], and commits.
    pub(super) async fn write<T: Send + 'static>(
        self: &Arc<Self>,
        rule: impl FnOnce(&Ctx) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let session = self.clone();
        engine::blocking(move || session.engine.write(&session.scope()?, rule).map(|(value, _warnings)| value)).await
    }
}

/// The next step for a caller on this machine that has asked for what only a person may do.
pub(super) fn ask_a_person() -> NextStep {
    NextStep::new("Ask the user to do it.", "Run this on a terminal, or with --as-person.")
}
