//! Runs the agent of an ACP session. The process that serves the client does this, since the agent ends with its client.

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use agent_client_protocol::{Error, ErrorCode};
use ekiden_adapters::agents::{ClientOptions, Ending, Host, Preset, Relay, RelayClient, Vendor};
use ekiden_schemas::{
    Code, Home, Refusal,
    protocol::{Assignment, Cause, Order, SessionTask, Task},
};
use futures_util::future::BoxFuture;
use serde_json::Value;
use tokio_util::{
    sync::{CancellationToken, DropGuard},
    task::TaskTracker,
};

use crate::{Link, Result, host::RunHost, process::RunLock, run::Run, settings::Settings, supervisor, workspace};

/// How long an agent may take to open its session. Hermes waits for every MCP server that the user has.
const START_TIMEOUT: Duration = Duration::from_mins(2);

/// An agent with its session open. Dropping it ends the agent and all that it started.
pub struct SessionAgent {
    pub relay: Relay,
    pub vendor: Option<Vendor>,
    /// Those of its profile.
    pub instructions: Option<String>,
    /// Whether it could not load the conversation that it had before.
    pub has_forgotten: bool,
    shutdown: Arc<Shutdown>,
    _end_on_drop: DropGuard,
}

#[derive(Default)]
struct Shutdown {
    /// Cancelled to end the run, and by the run as it ends.
    token: CancellationToken,
    reason: OnceLock<String>,
}

/// What a session's agent is started with.
pub struct SessionStart {
    pub home: Home,
    pub settings: Arc<Settings>,
    pub link: Arc<dyn Link>,
    pub assignment: Assignment,
    pub lock: RunLock,
    pub options: ClientOptions,
    pub client: Arc<dyn RelayClient>,
}

struct Opened {
    relay: Relay,
    /// Holds the agent's process, and gives the reason once that is gone.
    gone: BoxFuture<'static, Ending>,
    has_forgotten: bool,
}

impl SessionAgent {
    /// `tasks` gets one that lasts until the agent's processes are gone and its run is recorded.
    pub async fn start(start: SessionStart, tasks: &TaskTracker) -> Result<Self> {
        let SessionStart { home, settings, link, assignment, lock, options, client } = start;
        let run = Arc::new(Run::new(&home, settings, link, &assignment));
        let Task::Session(task) = assignment.task else {
            return Err(Code::Internal.because("The run is no session's."));
        };
        let vendor = task.agent.name.parse().ok().and_then(Preset::vendor);
        let instructions = task.instructions.clone();
        let shutdown = Arc::<Shutdown>::default();
        let end_on_drop = shutdown.token.clone().drop_guard();

        let (sender, receiver) = tokio::sync::oneshot::channel();
        let its_shutdown = shutdown.clone();
        tasks.spawn(async move {
            let work = Box::pin(async {
                match Box::pin(open(&run, &task, options, client)).await {
                    Ok(Opened { relay, gone, has_forgotten }) => {
                        sender.send((relay, has_forgotten)).ok();
                        gone.await
                    }
                    Err(ending) => ending,
                }
            });
            supervise(&run, &its_shutdown, work).await;
            drop(lock);
        });
        let Ok((relay, has_forgotten)) = receiver.await else {
            return Err(Code::Unavailable.because(shutdown.wait_for_reason().await));
        };
        Ok(Self { relay, vendor, instructions, has_forgotten, shutdown, _end_on_drop: end_on_drop })
    }

    /// Sends the agent a request. If it goes away instead of answering, the error says why.
    pub async fn request(&self, method: &str, params: Value) -> Result<Value, Error> {
        match self.shutdown.token.run_until_cancelled(self.relay.request(method, params)).await {
            Some(answer) if answer.is_ok() || !self.is_gone() => answer,
            _ => {
                let reason = self.shutdown.wait_for_reason().await;
                Err(Error::new(ErrorCode::INTERNAL_ERROR, format!("{reason} The next prompt starts it again.")))
            }
        }
    }

    pub fn is_gone(&self) -> bool {
        self.shutdown.token.is_cancelled() || self.relay.is_gone()
    }

    pub fn end(&self) {
        self.shutdown.token.cancel();
    }
}

impl Shutdown {
    async fn wait_for_reason(&self) -> String {
        self.token.cancelled().await;
        self.reason.get().map_or("The agent was ended.", String::as_str).to_owned()
    }
}

/// Starts the agent in its earlier conversation, or failing that, in a new one.
async fn open(
    run: &Arc<Run>,
    task: &SessionTask,
    options: ClientOptions,
    client: Arc<dyn RelayClient>,
) -> Result<Opened, Ending> {
    let not_started = |refusal: Refusal| Ending::NotStarted(refusal.to_string());
    let definition = run.settings.agent(&task.agent.name).map_err(not_started)?;
    workspace::save_users_work(run, &task.agent, &task.folder).await.map_err(not_started)?;
    let mut host = RunHost::for_session(run, &task.agent, &definition, &task.folder);
    let mut setup = host.setup(&task.agent);
    if let Some(board) = &task.board {
        setup.server.extend(["--board".to_owned(), board.to_string()]);
        host.env.insert("EKIDEN_BOARD".to_owned(), board.to_string());
    }
    let host: Arc<dyn Host> = Arc::new(host);
    let attempt = async |setup| {
        let opened =
            tokio::time::timeout(START_TIMEOUT, definition.relay(setup, &host, options.clone(), client.clone())).await;
        let too_slow = |_| Ending::NotStarted(format!("The agent opened no session in {} s.", START_TIMEOUT.as_secs()));
        opened.map_err(too_slow)?.map(|(relay, gone)| Opened { relay, gone, has_forgotten: false })
    };
    match attempt(setup.clone()).await {
        Err(Ending::Failed(why)) if setup.earlier.take().is_some() => {
            run.transcribe(&format!("[ekiden] The earlier conversation was not loaded. {why}\n"));
            Ok(Opened { has_forgotten: true, ..attempt(setup).await? })
        }
        opened => opened,
    }
}

async fn supervise(run: &Run, shutdown: &Shutdown, work: impl Future<Output = Ending>) {
    let until_stopped = async {
        loop {
            if let Order::Stop { reason } = run.link.listen().await {
                return reason.unwrap_or_default();
            }
        }
    };
    let mut cause = Cause::Ended;
    tokio::select! {
        () = shutdown.token.cancelled() => {}
        why = until_stopped => drop(shutdown.reason.set(format!("The agent was ended. {why}"))),
        ending = work => if let Ending::Failed(why) | Ending::NotStarted(why) | Ending::OutOfQuota(why) | Ending::LoggedOut(why) | Ending::Outage(why) = ending {
            shutdown.reason.set(run.masked(&why)).ok();
            cause = Cause::Failed(why);
        },
    }
    shutdown.token.cancel();
    run.end_processes().await;
    if let Err(refusal) = supervisor::finish(run.link.clone(), run.facts(cause)).await {
        tracing::warn!(%refusal, "the end of a session's agent was not recorded, and it will be found lost");
    }
}
