//! A caller's way to the tools. This is all that a door needs.

use std::{
    collections::BTreeSet,
    panic::{AssertUnwindSafe, catch_unwind},
    path::PathBuf,
    sync::{Arc, Mutex},
};

use ekiden_adapters::agents::Vendor;
use ekiden_schemas::{BoardName, Code, Request, RunId, SessionId, admin::Token, run::RunKind};
use serde_json::Value;
use tokio::{sync::watch, time::Instant};

use super::{
    Reply, TOOLS, Tool, Turn, Turns, arguments,
    call::{Call, Named, Step},
};
use crate::{
    Result, access,
    engine::{self, Engine, Scope},
    machine,
    model::Caller,
    runs::{identity, oversight, requests},
    store::Topic,
    text,
};

/// Just under the 60 s after which the MCP SDKs abandon a request.
const WAIT_SECONDS: u32 = 50;
/// Just under the 300 s of Hermes and Codex.
const KNOWN_CLIENT_WAIT_SECONDS: u32 = 240;

/// What a door on this machine knows of its caller. Inside a run, the run is the caller whatever this says.
#[derive(Clone, Debug, Default)]
pub(crate) struct Local {
    /// From `--as`.
    pub(crate) name: Option<String>,
    pub(crate) is_person: bool,
    pub(crate) client: Option<Vendor>,
    /// From `--board` or `EKIDEN_BOARD`.
    pub(crate) board: Option<BoardName>,
    pub(crate) folder: Option<PathBuf>,
}

#[derive(Clone)]
pub(crate) struct Session {
    pub(crate) engine: Arc<Engine>,
    pub(crate) caller: Caller,
    pub(crate) client: Option<Vendor>,
    pub(super) wait_seconds: u32,
    token: Option<Token>,
    folder: Option<PathBuf>,
    board: Option<BoardName>,
    usual_board: Option<BoardName>,
    /// Whether the caller's agent is seen only through the calls that it makes here.
    counts_calls: bool,
    may_leave_sandbox: bool,
    /// The boards that its calls have named, of which it hears the news too.
    pub(super) named_boards: Arc<Mutex<BTreeSet<BoardName>>>,
    /// The claims that [`Self::keep_claims`] renews.
    pub(super) kept_claims: watch::Sender<Vec<RunId>>,
}

/// A call whose handler has run.
type Begun = (Call, Result<Step<Value>>);

impl Session {
    pub(crate) fn local(engine: Arc<Engine>, local: Local) -> Result<Arc<Self>> {
        let Local { name, is_person, client, board, folder } = local;
        let (mut counts_calls, mut may_leave_sandbox) = (false, false);
        let caller = if let Some(id) = engine.inside {
            engine.store.read(|tx| {
                let run =
                    tx.run_record(id)?.ok_or_else(|| Code::NotFound.because(format!("This home has no run {id}.")))?;
                counts_calls =
                    run.kind == RunKind::Child && run.state.staffing.as_ref().is_some_and(|staffing| staffing.opaque);
                may_leave_sandbox = requests::may_leave_sandbox(&run);
                identity::caller_of(tx, &run)
            })?
        } else {
            let vendor = client.map(|vendor| vendor.to_string());
            let name = text::filled(name).map(|name| text::fold(name.trim())).or_else(|| vendor.clone());
            let mut caller = if is_person {
                Caller::person(name.as_deref().unwrap_or("person"))
            } else {
                Caller::agent(name.as_deref().unwrap_or("agent"), vendor)
            };
            caller.lineage.account = ekiden_adapters::agents::chosen_account(|name| std::env::var(name).ok());
            caller
        };
        let wait_seconds = if client.is_some() { KNOWN_CLIENT_WAIT_SECONDS } else { WAIT_SECONDS };
        let folder = folder.filter(|_| !caller.remote);
        let kept_claims = watch::Sender::default();
        Ok(Arc::new(Self {
            engine,
            caller,
            client,
            wait_seconds,
            token: None,
            folder,
            board,
            usual_board: None,
            counts_calls,
            may_leave_sandbox,
            named_boards: Arc::default(),
            kept_claims,
        }))
    }

    /// For the bearer of a token. `board` is that of a call that names none.
    pub(crate) fn remote(
        engine: Arc<Engine>,
        token: &Token,
        client: Option<Vendor>,
        board: Option<BoardName>,
    ) -> Arc<Self> {
        Arc::new(Self {
            engine,
            caller: Caller::bearer(token),
            client,
            wait_seconds: if client.is_some() { KNOWN_CLIENT_WAIT_SECONDS } else { WAIT_SECONDS },
            token: Some(token.clone()),
            folder: None,
            board,
            usual_board: None,
            counts_calls: false,
            may_leave_sandbox: false,
            named_boards: Arc::default(),
            kept_claims: watch::Sender::default(),
        })
    }

    /// The same caller, at a server whose own board this is.
    pub(crate) fn usually_on(&self, usual_board: Option<BoardName>) -> Arc<Self> {
        Arc::new(Self { usual_board, ..self.clone() })
    }

    /// The same caller, with this as the board of a call that names none.
    pub(crate) fn on(&self, board: BoardName) -> Arc<Self> {
        Arc::new(Self { board: Some(board), ..self.clone() })
    }

    /// The same caller in one of its ACP sessions, which has a folder of its own, or over the network a board.
    pub(crate) fn within(&self, session: SessionId, folder: PathBuf, board: Option<BoardName>) -> Arc<Self> {
        let caller = Caller { session: Some(session), ..self.caller.clone() };
        let board = board.filter(|_| caller.remote).or_else(|| self.board.clone());
        Arc::new(Self { folder: (!caller.remote).then_some(folder), board, caller, ..self.clone() })
    }

    /// The tools that the caller may use.
    pub(crate) fn tools(&self) -> impl Iterator<Item = &'static Tool> {
        TOOLS
            .iter()
            .filter(|tool| tool.roles.contains(&self.caller.role) && (self.may_leave_sandbox || !tool.needs_ask))
    }

    /// The caller as the rules see it, for the few commands that are no tool.
    pub(crate) fn scope(&self) -> Result<Scope> {
        let mut here = machine::here(self.folder.as_deref(), self.board.clone());
        here.usual_board.clone_from(&self.usual_board);
        Ok(Scope { caller: self.caller.clone(), here, settings: self.engine.settings()? })
    }

    /// Calls a tool. Dropping the future stops any waiting, and never the work.
    pub(crate) async fn call(self: &Arc<Self>, tool: &str, arguments: Value) -> Reply {
        self.call_in_turn(tool, arguments, &Turns::UNLIMITED).await.0
    }

    /// As [`Self::call`], but the reply is made in a turn. A call has none while it waits, so it holds up no other.
    pub(crate) async fn call_in_turn(self: &Arc<Self>, tool: &str, arguments: Value, turns: &Turns) -> (Reply, Turn) {
        let turn = turns.take().await;
        let may_write = Tool::named(tool).is_some_and(|tool| !tool.reads_only);
        let permit = if may_write { self.engine.writers.acquire().await.ok() } else { None };
        let (session, tool) = (self.clone(), tool.to_owned());
        // Most calls never wait, and those are done in one visit to the blocking pool.
        let begun = engine::blocking(move || {
            Ok(match session.begin(&tool, arguments)? {
                waiting @ (_, Ok(Step::Wait(..))) => Err(waiting),
                done => Ok(finish(done)),
            })
        });
        let begun = begun.await;
        drop(permit);
        match begun {
            Ok(Ok(reply)) => (reply, turn),
            Ok(Err(waiting)) => self.wait(waiting, turns, turn).await,
            Err(refusal) => (refusal.into(), turn),
        }
    }

    /// As [`Self::call`], outside a runtime. One is made only if the call waits, and it keeps time meanwhile.
    pub(crate) fn call_blocking(self: &Arc<Self>, tool: &str, arguments: Value) -> Reply {
        let begun =
            catch_unwind(AssertUnwindSafe(|| self.begin(tool, arguments))).unwrap_or_else(|_| Err(engine::panicked()));
        let reply = begun.and_then(|begun| {
            if !matches!(begun.1, Ok(Step::Wait(..))) {
                return Ok(finish(begun));
            }
            let runtime = engine::runtime()?;
            runtime.spawn(self.engine.clone().keep_time());
            Ok(runtime.block_on(self.wait(begun, &Turns::UNLIMITED, Turn::default())).0)
        });
        reply.unwrap_or_else(Into::into)
    }

    /// A call that a door makes by itself. It never waits, and leaves the notices for a reply that the caller reads.
    pub(crate) async fn look<R: Request>(self: &Arc<Self>, request: R) -> Result<R::Reply> {
        let session = self.clone();
        engine::blocking(move || {
            let (call, step) = session.begin(R::NAME, serde_json::to_value(request).unwrap_or_default())?;
            Reply { result: conclude(&call, step), warnings: Vec::new(), notices: Vec::new() }.typed().result
        })
        .await
    }

    fn begin(self: &Arc<Self>, name: &str, mut arguments: Value) -> Result<Begun> {
        let named = Named::by(&arguments);
        let mut scope = self.scope()?;
        scope.here.board = named.board.clone().or(scope.here.board);
        let call = Call::new(self.clone(), scope, named);
        // A revoked token's connections are ended too, but a call may come first.
        self.token.as_ref().map_or(Ok(()), |token| call.read(|ctx| access::check_standing(ctx, token)))?;
        let step = self.permitted(name).and_then(|tool| {
            self.show_life(&call, tool)?;
            // As in Hermes, every tool takes `board`. Where it is no argument, it only says where the caller is.
            if let Some(arguments) = arguments.as_object_mut().filter(|_| !tool.takes("board")) {
                arguments.shift_remove("board");
            }
            if let Some(other) = meant_instead(tool, &arguments) {
                return Err(
                    Code::Invalid.because(format!("These are the arguments of {other}, not of {name}. Call {other}."))
                );
            }
            (tool.handler)(&call, arguments::read(tool.arguments(), arguments)?)
        });
        Ok((call, step))
    }

    fn permitted(&self, name: &str) -> Result<&'static Tool> {
        #[cfg(test)]
        if name == tests::BUGGY.name {
            return Ok(&tests::BUGGY);
        }
        let Some(tool) = Tool::named(name) else {
            let near = text::nearest(name, self.tools().map(|tool| tool.name)).unwrap_or_default();
            return Err(
                Code::NotFound.because(format!("There is no tool `{}`. The nearest is {near}.", text::headline(name)))
            );
        };
        if tool.roles.contains(&self.caller.role) {
            return Ok(tool);
        }
        let advice = if tool.roles.len() == 1 && self.caller.run().is_none() && !self.caller.remote {
            "It is for a person: run it on a terminal, or with --as-person.".to_owned()
        } else {
            let offered = self.tools().filter(|tool| tool.group != super::Group::Admin);
            format!("Your tools are {}.", text::list(offered.map(|tool| tool.name)))
        };
        Err(Code::Forbidden.because(format!("As {}, you may not call {name}. {advice}", self.caller.role)))
    }

    /// A call from a run shows that it is not idle, and may count toward its `max_iterations`.
    fn show_life(&self, call: &Call, tool: &Tool) -> Result<()> {
        let Some(run) = self.engine.inside else { return Ok(()) };
        self.engine.store.ring(Topic::Run(run));
        if !self.counts_calls {
            return Ok(());
        }
        // A run that has ended may still read, and its writes are refused where they happen.
        let count =
            |ctx: &crate::ctx::Ctx| if ctx.fence().is_ok() { oversight::count(ctx, run, tool.name) } else { Ok(None) };
        call.write_unfenced(count)?.map_or(Ok(()), |why| Err(Code::Limit.because(format!("This run is over. {why}"))))
    }

    async fn wait(&self, (call, step): Begun, turns: &Turns, mut turn: Turn) -> (Reply, Turn) {
        let Ok(Step::Wait(time, probe)) = step else { return (finish((call, step)), turn) };
        let (deadline, shared) = (Instant::now() + time, Arc::new((call, probe)));
        let waited = async {
            let mut changes = self.engine.changes().await?;
            loop {
                let (shared, is_last) =
                    (shared.clone(), Instant::now() >= deadline || self.engine.closing.is_cancelled());
                if let Some(reply) = engine::blocking(move || shared.1(&shared.0, is_last)).await? {
                    return Ok(reply);
                }
                drop(std::mem::take(&mut turn));
                tokio::time::timeout_at(deadline, self.engine.closing.run_until_cancelled(changes.next())).await.ok();
                turn = turns.take().await;
            }
        };
        let result = waited.await;
        let reply = engine::blocking(move || Ok(reply(&shared.0, result))).await;
        (reply.unwrap_or_else(Into::into), turn)
    }
}

/// Models mix up the two memory tools.
fn meant_instead(tool: &Tool, arguments: &Value) -> Option<&'static str> {
    let given = arguments.as_object().filter(|_| tool.group == super::Group::Memory)?;
    let unknown = given.iter().find(|(name, value)| !value.is_null() && **value != "" && !tool.takes(name))?.0;
    TOOLS.iter().find(|other| other.group == tool.group && other.takes(unknown)).map(|other| other.name)
}

fn finish((call, step): Begun) -> Reply {
    reply(&call, conclude(&call, step))
}

fn conclude(call: &Call, step: Result<Step<Value>>) -> Result<Value> {
    match step? {
        Step::Done(value) => Ok(value),
        Step::Wait(_, probe) => probe(call, true).map(Option::unwrap_or_default),
    }
}

fn reply(call: &Call, result: Result<Value>) -> Reply {
    // If the store cannot be reached, the notices keep, and the caller should not wait for it twice.
    let is_reachable = !result.as_ref().is_err_and(|refusal| refusal.code() == Code::Unavailable);
    let notices = is_reachable.then(|| call.take_notices(result.is_ok()).ok()).flatten().unwrap_or_default();
    Reply { result, warnings: call.take_warnings(), notices }
}

#[cfg(test)]
mod tests {
    use std::sync::LazyLock;

    use ekiden_schemas::admin::Pause;
    use serde_json::json;

    use super::*;
    use crate::{
        home::Home,
        tools::{Group, registry},
    };

    /// Panics in the middle of a write.
    pub(super) static BUGGY: LazyLock<Tool> = LazyLock::new(|| {
        let mut tool = registry::tool(Group::Admin, &[], |call, _: Pause| {
            call.write(|ctx| panic!("{:?}", ctx.tx.set_paused(true)))
        });
        tool.name = "buggy";
        tool
    });

    #[test]
    fn a_handlers_panic_is_an_internal_reply_and_the_session_goes_on() {
        let folder = tempfile::tempdir().unwrap();
        let engine = Arc::new(Engine::new(Home::locate(Some(folder.path().to_owned())).unwrap()));
        let session = Session::local(engine, Local::default()).unwrap();
        let replies = [
            session.call_blocking("buggy", json!({})),
            engine::runtime().unwrap().block_on(session.call("buggy", json!({}))),
        ];
        assert_eq!(replies.map(|reply| reply.result.unwrap_err().code()), [Code::Internal; 2]);
        assert_eq!(session.call_blocking("status", json!({})).result.unwrap()["paused"], false);
    }
}
