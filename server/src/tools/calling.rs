//! The way of a call: the checks before its handler, the waiting after it, and the reply.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use ekiden_core::{
    rules::{context::Ctx, runs::tool_calls},
    store::Topic,
};
use ekiden_schemas::{Code, NextStep, Refusal, Request, text};
use serde_json::Value;
use tokio::time::Instant;

use super::{
    Group, Reply, ReplyBody, ReplyLimit, ReplyPermit, Session, TOOLS, Tool, arguments,
    call::{Call, Probe, Step, Subjects, Time},
    nearest::nearest,
    session::ask_a_person,
};
use crate::{
    Result,
    engine::{self, WaitStep},
};

/// A call whose handler has returned.
enum Handled {
    Replied(Reply),
    Waiting(Arc<WaitingCall>),
}

struct WaitingCall {
    call: Call,
    limit: Duration,
    probe: Probe<ReplyBody>,
}

impl Session {
    /// Calls a tool. Dropping the future stops any waiting, and never the work.
    pub(crate) async fn call(self: &Arc<Self>, tool: &str, arguments: Value) -> Reply {
        let (reply, _permit) = self.call_paced(tool, arguments, &ReplyLimit::NONE).await;
        reply
    }

    /// As [`Self::call`], under a limit. A call holds no permit while it waits, so it holds up no other.
    pub(crate) async fn call_paced(
        self: &Arc<Self>,
        tool: &str,
        arguments: Value,
        limit: &ReplyLimit,
    ) -> (Reply, ReplyPermit) {
        // The rare ways are boxed, since a door copies this whole future several times to start it.
        if let Some(forwarder) = self.forwarder.clone() {
            return (Box::pin(forwarder.call(self.clone(), tool, arguments)).await, ReplyPermit::default());
        }
        if let Some(server) = self.server.clone() {
            return (Box::pin(server.call(self.clone(), tool, arguments)).await, ReplyPermit::default());
        }
        let permit = limit.acquire().await;
        let may_write = Tool::named(tool).is_some_and(|tool| !tool.reads_only);
        let writer = if may_write { self.engine.writers.acquire().await.ok() } else { None };
        let session = self.clone();
        let tool = tool.to_owned();
        // Most calls never wait, and those are done in one visit to the blocking pool.
        let handled = engine::blocking(move || session.handle(&tool, arguments)).await;
        drop(writer);
        match handled {
            Ok(Handled::Replied(reply)) => (reply, permit),
            Ok(Handled::Waiting(waiting)) => Box::pin(self.wait(waiting, limit, permit)).await,
            Err(refusal) => (refusal.into(), permit),
        }
    }

    /// As [`Self::call`], outside a runtime. One is made only if the call waits, and does the timed work meanwhile.
    pub(crate) fn call_blocking(self: &Arc<Self>, tool: &str, arguments: Value) -> Reply {
        if let Some(forwarder) = &self.forwarder {
            return forwarder.call_blocking(self, tool, arguments);
        }
        if let Some(server) = &self.server {
            return server.call_blocking(self, tool, arguments);
        }
        let handled = catch_unwind(AssertUnwindSafe(|| self.handle(tool, arguments)));
        let waiting = match handled.unwrap_or_else(|_| Err(ekiden_schemas::Refusal::after_panic())) {
            Ok(Handled::Replied(reply)) => return reply,
            Ok(Handled::Waiting(waiting)) => waiting,
            Err(refusal) => return refusal.into(),
        };
        let runtime = match engine::runtime() {
            Ok(runtime) => runtime,
            Err(refusal) => return refusal.into(),
        };
        runtime.spawn(self.engine.clone().run_timers());
        let (reply, _permit) = runtime.block_on(self.wait(waiting, &ReplyLimit::NONE, ReplyPermit::default()));
        reply
    }

    /// A call that a door makes by itself. It never waits, and leaves the notices for a reply that the caller reads.
    pub(crate) async fn call_silently<R: Request>(self: &Arc<Self>, request: R) -> Result<R::Reply> {
        let arguments = serde_json::to_value(request).unwrap_or_default();
        self.call_silently_by_name(R::NAME, arguments).await?.parse()
    }

    async fn call_silently_by_name(self: &Arc<Self>, tool: &'static str, arguments: Value) -> Result<ReplyBody> {
        let session = self.clone();
        if let Some(server) = self.server.clone() {
            return Box::pin(server.call_silently(session, tool, arguments)).await;
        }
        engine::blocking(move || {
            let call = session.new_call(tool, &arguments)?;
            match session.run_handler(&call, tool, arguments)? {
                Step::Done(body) => Ok(body),
                Step::Wait { probe, .. } => probe(&call, Time::Up).map(Option::unwrap_or_default),
            }
        })
        .await
    }

    fn handle(self: &Arc<Self>, tool: &str, arguments: Value) -> Result<Handled> {
        let call = self.new_call(tool, &arguments)?;
        Ok(match self.run_handler(&call, tool, arguments) {
            Ok(Step::Wait { limit, probe }) => Handled::Waiting(Arc::new(WaitingCall { call, limit, probe })),
            Ok(Step::Done(body)) => Handled::Replied(reply(&call, Ok(body))),
            Err(refusal) => Handled::Replied(reply(&call, Err(refusal))),
        })
    }

    fn new_call(self: &Arc<Self>, tool: &str, arguments: &Value) -> Result<Call> {
        let subjects = Subjects::of(arguments);
        let tool = Tool::named(tool);
        if tool.is_some_and(|tool| !tool.reads_only) {
            if self.folder.is_none() {
                self.engine.mask_keys_of_boards()?;
            }
            self.engine.search_for_keys();
        }
        let is_located = subjects.card.is_some() && tool.is_some_and(|tool| tool.is_located_by_card);
        let mut scope = if is_located { self.scope_without_repository()? } else { self.scope()? };
        scope.location.board = subjects.board.clone().or(scope.location.board);
        let call = Call::new(self.clone(), scope, subjects);
        if self.token.is_some() {
            self.engine.read_recent(&call.scope, |ctx| call.check_token(ctx))?;
        }
        Ok(call)
    }

    fn run_handler(&self, call: &Call, name: &str, mut arguments: Value) -> Result<Step<ReplyBody>> {
        let tool = self.permitted_tool(name)?;
        self.record_activity(call, tool)?;
        // As in Hermes, every tool takes `board`. Where it is no argument, it only says where the caller is.
        if let Some(arguments) = arguments.as_object_mut().filter(|_| !tool.takes("board")) {
            arguments.shift_remove("board");
        }
        if let Some(other) = tool_meant_instead(tool, &arguments) {
            let step = NextStep::new(format!("Call {other}."), format!("Give them to {other}."));
            return Err(Code::Invalid
                .because(format!("These are the arguments of {other}, not of {name}."))
                .next(step));
        }
        (tool.handler)(call, arguments::read(tool.arguments(), arguments)?)
    }

    fn permitted_tool(&self, name: &str) -> Result<&'static Tool> {
        #[cfg(test)]
        if name == tests::BUGGY.name {
            return Ok(&tests::BUGGY);
        }
        let tool = Tool::named(name).ok_or_else(|| Tool::unknown(name, &mut self.tools()))?;
        if tool.roles.contains(&self.caller.role) {
            return Ok(tool);
        }
        let cause = format!("As {}, you may not call {name}.", self.caller.role);
        if tool.roles.len() == 1 && !self.is_run() && !self.caller.remote {
            return Err(Code::Forbidden.because(format!("{cause} It is for a person.")).next(ask_a_person()));
        }
        let offered = self.tools().filter(|tool| tool.group != Group::Admin);
        Err(Code::Forbidden
            .because(cause)
            .next(format!("Your tools are {}.", text::list(offered.map(|tool| tool.name)))))
    }

    /// A call from a run shows that the run is not idle, and may count toward its `max_iterations`.
    fn record_activity(&self, call: &Call, tool: &Tool) -> Result<()> {
        let Some(run) = self.calling_run() else { return Ok(()) };
        self.engine.store.notify(Topic::Run(run));
        if !self.counts_calls {
            return Ok(());
        }
        // A run that has ended may still read, and its writes are refused where they happen.
        let count =
            |ctx: &Ctx| if ctx.refuse_ended_run().is_ok() { tool_calls::count(ctx, run, tool.name) } else { Ok(None) };
        match call.write_even_if_ended(count)? {
            Some(why) => Err(Code::Limit.because(format!("This run is over. {why}"))),
            None => Ok(()),
        }
    }

    async fn wait(&self, waiting: Arc<WaitingCall>, limit: &ReplyLimit, permit: ReplyPermit) -> (Reply, ReplyPermit) {
        let deadline = Instant::now() + waiting.limit;
        // A permit is held during each probe, and kept if that probe ends the wait.
        let held = Mutex::new(Some(permit));
        let swap_held = |permit| std::mem::replace(&mut *held.lock().unwrap_or_else(PoisonError::into_inner), permit);
        let check = || async {
            let permit = match swap_held(None) {
                Some(permit) => permit,
                None => limit.acquire().await,
            };
            let is_time_up = Instant::now() >= deadline || self.shutdown().is_cancelled();
            let time = if is_time_up { Time::Up } else { Time::Left };
            let waiting = waiting.clone();
            let Some(result) = engine::blocking(move || (waiting.probe)(&waiting.call, time)).await.transpose() else {
                return Ok(WaitStep::AgainWithin(deadline.saturating_duration_since(Instant::now())));
            };
            swap_held(Some(permit));
            result.map(WaitStep::Done)
        };
        let result = self.engine.wait_until(Topic::Changes, check).await;
        let reply = engine::blocking(move || Ok(reply(&waiting.call, result))).await;
        (reply.unwrap_or_else(Into::into), swap_held(None).unwrap_or_default())
    }
}

impl Tool {
    /// The refusal of a name that is none of the `offered` tools'.
    pub(crate) fn unknown(name: &str, offered: &mut dyn Iterator<Item = &'static Self>) -> Refusal {
        let names: Vec<_> = offered.map(|tool| tool.name).collect();
        let step = match nearest(name, &names) {
            Some(near) => format!("The nearest is {near}."),
            None => format!("Your tools are {}.", names.join(", ")),
        };
        Code::NotFound.because(format!("There is no tool `{}`.", text::headline(name))).next(step)
    }
}

/// Models mix up the two memory tools.
fn tool_meant_instead(tool: &Tool, arguments: &Value) -> Option<&'static str> {
    let given = arguments.as_object().filter(|_| tool.group == Group::Memory)?;
    let (unknown, _) = given.iter().find(|(name, value)| !value.is_null() && **value != "" && !tool.takes(name))?;
    TOOLS.iter().find(|other| other.group == tool.group && other.takes(unknown)).map(|other| other.name)
}

fn reply(call: &Call, result: Result<ReplyBody>) -> Reply {
    if result.is_ok() {
        call.session.named_boards().extend(call.subjects.board.clone());
    }
    // If the store cannot be reached, the notices stay in it, and the caller should not wait for it twice.
    let is_unreachable = result.as_ref().is_err_and(|refusal| refusal.code() == Code::Unavailable);
    let notices = if is_unreachable { Vec::new() } else { call.take_notices().unwrap_or_default() };
    let reply = Reply { result, warnings: call.take_warnings(), notices };
    if let Some(remote) = &call.session.remote {
        remote.keep(&call.session.engine, &reply);
    }
    reply
}

#[cfg(test)]
mod tests {
    use std::sync::LazyLock;

    use ekiden_schemas::{Home, admin::Pause};
    use serde_json::json;

    use super::*;
    use crate::tools::{LocalCaller, OpenHome, registry};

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
        let home = OpenHome::outside_runs(Home::at(folder.path().to_owned()));
        let session = home.local_session(LocalCaller::default()).unwrap();
        let replies = [
            session.call_blocking("buggy", json!({})),
            engine::runtime().unwrap().block_on(session.call("buggy", json!({}))),
        ];
        assert_eq!(replies.map(|reply| reply.result.unwrap_err().code()), [Code::Internal; 2]);
        assert_eq!(
            session.call_blocking("status", json!({})).result.unwrap().parse::<Value>().unwrap()["paused"],
            false
        );
    }
}
