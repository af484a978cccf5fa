//! Supervises the agent of an ACP session. The door's own process does this, since the agent ends with its client.

use std::{
    path::PathBuf,
    sync::{Arc, OnceLock},
    time::Duration,
};

use agent_client_protocol::{Error, ErrorCode};
use ekiden_adapters::agents::{Audience, Ending, Host, Preset, Relay, Vendor, Wishes};
use ekiden_schemas::{BoardName, Code, RunId, SessionId};
use futures_util::future::BoxFuture;
use serde_json::Value;
use tokio_util::{
    sync::{CancellationToken, DropGuard},
    task::TaskTracker,
};

use super::{agent, host::RunHost, process::RunLock, supervised::Supervised, watch, workspace};
use crate::{
    Result,
    engine::{self, Engine, Scope},
    home,
    runs::{
        ending::{self, Cause},
        profiles, session,
    },
    store::{Topic, Waiter},
};

/// How long an agent may take to open its session. Hermes waits for every MCP server that the user has.
const START: Duration = Duration::from_mins(2);

/// An agent with its session open. Dropping it ends the agent and all that it started.
pub struct SessionAgent {
    pub relay: Relay,
    pub vendor: Option<Vendor>,
    /// Its profile's.
    pub instructions: Option<String>,
    /// Whether it could not load the conversation that it had before.
    pub has_forgotten: bool,
    fate: Arc<Fate>,
    _end_on_drop: DropGuard,
}

#[derive(Default)]
struct Fate {
    /// Cancelled to end the run, and by the run as it ends.
    over: CancellationToken,
    reason: OnceLock<String>,
}

/// What a session's agent is started with.
pub struct Commission {
    pub session: SessionId,
    pub scope: Scope,
    pub wishes: Wishes,
    pub audience: Arc<dyn Audience>,
}

type Started = (Relay, BoxFuture<'static, Ending>);

impl SessionAgent {
    /// `supervisors` gets a task that lasts until the agent's processes are gone and its run is recorded.
    pub async fn start(engine: &Arc<Engine>, commission: Commission, supervisors: &TaskTracker) -> Result<Self> {
        if let Some(run) = engine.inside {
            return Err(Code::Forbidden.because(format!("This is part of run {run}, and no run starts an agent here.")));
        }
        let Commission { session, scope, wishes, audience } = commission;
        let usual = scope.here.usual_board.clone().filter(|_| scope.caller.boards.is_empty());
        let (board, admitting) = (scope.here.board.clone().or(usual), engine.clone());
        let (run, folder, lock) = engine::blocking(move || admit(&admitting, &scope, session)).await?;
        let (waiter, fate) = (engine.store.subscribe(Topic::Run(run.record.id))?, Arc::<Fate>::default());
        let end_on_drop = fate.over.clone().drop_guard();

        let (tell, told) = tokio::sync::oneshot::channel();
        let (supervised, its_fate) = (run.clone(), fate.clone());
        supervisors.spawn(async move {
            let work = Box::pin(async {
                let ((relay, gone), has_forgotten) =
                    Box::pin(open(&supervised, folder, board, wishes, audience)).await?;
                tell.send((relay, has_forgotten)).ok();
                Err(gone.await)
            });
            supervise(&supervised, &waiter, &its_fate, work).await;
            drop(lock);
        });
        let Ok((relay, has_forgotten)) = told.await else {
            return Err(Code::Unavailable.because(fate.told().await));
        };
        let staffing = agent::staffing(&run)?;
        let vendor = staffing.agent.parse().ok().and_then(Preset::vendor);
        let instructions = staffing.profile.instructions.clone();
        Ok(Self { relay, vendor, instructions, has_forgotten, fate, _end_on_drop: end_on_drop })
    }

    /// Sends the agent a request. If it goes away instead of answering, the error says why.
    pub async fn request(&self, method: &str, params: Value) -> Result<Value, Error> {
        match self.fate.over.run_until_cancelled(self.relay.request(method, params)).await {
            Some(answer) if answer.is_ok() || !self.is_gone() => answer,
            _ => {
                let reason = self.fate.told().await;
                Err(Error::new(ErrorCode::INTERNAL_ERROR, format!("{reason} The next prompt starts it again.")))
            }
        }
    }

    pub fn is_gone(&self) -> bool {
        self.fate.over.is_cancelled() || self.relay.is_gone()
    }

    pub fn end(&self) {
        self.fate.over.cancel();
    }
}

impl Fate {
    async fn told(&self) -> String {
        self.over.cancelled().await;
        self.reason.get().map_or("The agent was ended.", String::as_str).to_owned()
    }
}

fn admit(engine: &Arc<Engine>, scope: &Scope, session: SessionId) -> Result<(Arc<Supervised>, PathBuf, RunLock)> {
    let ((id, folder, lock), _) = engine.write(scope, |ctx| {
        let (run, folder) = session::start_agent(ctx, session)?;
        let make = |run: RunId| home::make_private(&folder).and_then(|()| RunLock::take(&engine.home, run));
        let lock =
            make(run.id).map_err(|error| Code::Unavailable.because(format!("The agent has no folder: {error}.")));
        Ok((run.id, folder.clone(), lock?))
    })?;
    Ok((Arc::new(Supervised::open(engine.clone(), id)?), folder, lock))
}

/// Starts the agent in its earlier conversation, or failing that, in a new one.
async fn open(
    run: &Arc<Supervised>,
    folder: PathBuf,
    board: Option<BoardName>,
    wishes: Wishes,
    audience: Arc<dyn Audience>,
) -> Result<(Started, bool), Ending> {
    let not_started = |refusal: ekiden_schemas::Refusal| Ending::NotStarted(refusal.to_string());
    let staffing = agent::staffing(run).map_err(not_started)?;
    let definition = profiles::definition(&run.settings.config, &staffing.agent).map_err(not_started)?;
    workspace::save_users_work(run, &folder).await.map_err(not_started)?;
    let mut host = RunHost::new(run, staffing, &definition, &folder).map_err(not_started)?;
    let mut setup = host.setup(staffing, true);
    if let Some(board) = board {
        setup.server.extend(["--board".to_owned(), board.to_string()]);
        host.env.insert("EKIDEN_BOARD".to_owned(), board.to_string());
    }
    let host: Arc<dyn Host> = Arc::new(host);
    let attempt = async |setup| {
        let opened =
            tokio::time::timeout(START, definition.relay(setup, &host, wishes.clone(), audience.clone())).await;
        opened.map_err(|_| Ending::NotStarted(format!("The agent opened no session in {} s.", START.as_secs())))?
    };
    match attempt(setup.clone()).await {
        Err(Ending::Failed(why)) if setup.earlier.take().is_some() => {
            run.transcribe(&format!("[ekiden] The earlier conversation was not loaded. {why}\n"));
            Ok((attempt(setup).await?, true))
        }
        opened => Ok((opened?, false)),
    }
}

async fn supervise(
    run: &Arc<Supervised>,
    waiter: &Waiter,
    fate: &Fate,
    work: impl Future<Output = Result<(), Ending>>,
) {
    // What the agent's calls make ready is started here, outside its keeper, and so outlives the session.
    let until_cancelled = async {
        while watch::look(run).await.is_open() {
            waiter.rung().await;
        }
        run.current().ok().and_then(|run| run.error).unwrap_or_default()
    };
    let (cause, reason) = tokio::select! {
        () = fate.over.cancelled() => (Cause::Succeeded, None),
        why = until_cancelled => (Cause::Succeeded, Some(format!("The agent was ended. {why}"))),
        ended = work => match ended {
            Err(Ending::Failed(why) | Ending::NotStarted(why) | Ending::OutOfQuota(why)) => {
                (Cause::Failed(why.clone()), Some(run.masked(&why)))
            }
            _ => (Cause::Succeeded, None),
        },
    };
    if let Some(reason) = reason {
        fate.reason.get_or_init(|| reason);
    }
    fate.over.cancel();
    run.end_processes().await;
    let (exit, run) = (run.exit(cause), run.clone());
    if let Err(refusal) = engine::blocking(move || run.write(|ctx| ending::exit(ctx, run.record.id, &exit))).await {
        tracing::warn!(%refusal, "the end of a session's agent was not recorded, and it will be found lost");
    }
}
