//! What a handler is given, and what it gives back.

use std::{
    str::FromStr,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use ekiden_core::{
    model::Owner,
    rules::{
        common::boards,
        context::{Ctx, ReadCtx},
        tokens,
    },
    store::{Look, Tx},
};
use ekiden_schemas::{BoardName, Code, DelegationId, TaskId, mask::MASKED};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Map, Value};

use super::{ReplyBody, Session};
use crate::{Result, engine::Scope};

/// Notices must fit on the first page of a reply. Further ones wait for the next reply.
const MAX_NOTICE_CHARS: usize = 3000;

/// One call of one tool.
pub(super) struct Call {
    pub(super) session: Arc<Session>,
    pub(super) scope: Scope,
    pub(super) subjects: Subjects,
    pending: Mutex<Pending>,
}

/// The board, card and delegation that a call's arguments name.
#[derive(Default)]
pub(super) struct Subjects {
    pub(super) board: Option<BoardName>,
    pub(super) card: Option<TaskId>,
    delegation: Option<DelegationId>,
}

/// What a handler has gathered for the reply's warnings and notices.
#[derive(Default)]
struct Pending {
    warnings: Vec<String>,
    /// The delegation whose end the reply itself reports, so that no notice need.
    reported: Option<DelegationId>,
    /// The boards with notices for the caller, if the handler's last transaction has read them.
    boards_with_notices: Option<Vec<BoardName>>,
}

/// Whether a call may go on waiting.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Time {
    Left,
    Up,
}

/// Gives the reply once a wait is over. When the time is up, it must give one.
pub(super) type Probe<T> = Box<dyn Fn(&Call, Time) -> Result<Option<T>> + Send + Sync>;

/// Handlers are synchronous. One that has to wait says what for, and the session does the waiting.
pub(super) enum Step<T> {
    Done(T),
    Wait { limit: Duration, probe: Probe<T> },
}

impl Subjects {
    pub(super) fn of(arguments: &Value) -> Self {
        fn parsed<T: FromStr>(argument: &Value) -> Option<T> {
            argument.as_str()?.parse().ok()
        }
        Self {
            board: parsed(&arguments["board"]),
            card: parsed(&arguments["task_id"]),
            delegation: parsed(&arguments["delegation_id"]),
        }
    }

    /// The subjects' boards, and the caller's own.
    fn boards(&self, ctx: &ReadCtx) -> Result<Vec<BoardName>> {
        let of_card = self.card.map(|id| ctx.tx.card(id)).transpose()?.flatten().map(|card| card.board);
        let of_delegation = self.delegation.map(|id| ctx.tx.delegation(id)).transpose()?.flatten().map(|one| one.board);
        let own = boards::current(ctx, None).ok().map(|board| board.slug);
        Ok([own, self.board.clone(), of_card, of_delegation].into_iter().flatten().collect())
    }
}

impl Time {
    pub(super) fn is_up(self) -> bool {
        self == Self::Up
    }
}

impl<T: Serialize + 'static> Step<T> {
    pub(super) fn serialised(self) -> Result<Step<ReplyBody>> {
        Ok(match self {
            Self::Done(reply) => Step::Done(ReplyBody::of(&reply)?),
            Self::Wait { limit, probe } => {
                let probe = move |call: &Call, time| probe(call, time)?.as_ref().map(ReplyBody::of).transpose();
                Step::Wait { limit, probe: Box::new(probe) }
            }
        })
    }
}

impl Call {
    pub(super) fn new(session: Arc<Session>, scope: Scope, subjects: Subjects) -> Self {
        Self { session, scope, subjects, pending: Mutex::default() }
    }

    pub(super) fn read<T>(&self, rule: impl FnOnce(&ReadCtx) -> Result<T>) -> Result<T> {
        self.session.engine.read(&self.scope, |ctx| self.check_token(ctx).and_then(|()| rule(ctx)))
    }

    /// A revoked token's connections are ended too, but a call may come first. So each of its transactions looks.
    pub(super) fn check_token(&self, ctx: &ReadCtx) -> Result<()> {
        self.session.token.as_ref().map_or(Ok(()), |token| tokens::check_not_revoked(ctx, token))
    }

    /// A read that gives the reply. The same transaction looks for the caller's notices, which saves one.
    pub(super) fn read_reply<T>(&self, rule: impl FnOnce(&ReadCtx) -> Result<T>) -> Result<Step<T>> {
        self.read(|ctx| {
            self.find_notices(ctx);
            rule(ctx).map(Step::Done)
        })
    }

    /// A write, which is refused if it comes from a run that has ended.
    pub(super) fn write<T>(&self, rule: impl FnOnce(&Ctx) -> Result<T>) -> Result<T> {
        let remote = self.session.remote.as_deref();
        let value = self.write_even_if_ended(|ctx| {
            remote.map(|remote| remote.mark(ctx)).transpose()?;
            ctx.refuse_ended_run()?;
            rule(ctx)
        })?;
        remote.inspect(|remote| remote.note_mark());
        Ok(value)
    }

    /// A write after which the call waits. If a worker sends the call again, it goes on waiting for the same thing.
    pub(super) fn write_before_wait<T: Serialize + DeserializeOwned>(
        &self,
        rule: impl FnOnce(&Ctx) -> Result<T>,
    ) -> Result<T> {
        let Some(remote) = &self.session.remote else { return self.write(rule) };
        self.write_even_if_ended(|ctx| {
            remote.request.once(ctx, "wait", || ctx.refuse_ended_run().and_then(|()| rule(ctx)))
        })
    }

    /// A write that a run may still make once it has ended.
    pub(super) fn write_even_if_ended<T>(&self, rule: impl FnOnce(&Ctx) -> Result<T>) -> Result<T> {
        let remote = self.session.remote.as_deref();
        let (value, mut warnings) = self.session.engine.write(&self.scope, |ctx| {
            self.check_token(ctx)?;
            remote.map(|remote| remote.request.check(ctx)).transpose()?;
            let value = rule(ctx)?;
            // This saves a transaction, unless the runs that are about to start have notices to add.
            if ctx.effects.wants_dispatch() {
                self.forget_notices();
            } else {
                self.find_notices(ctx);
            }
            Ok(value)
        })?;
        remote.inspect(|remote| remote.note_write());
        self.pending().warnings.append(&mut warnings);
        Ok(value)
    }

    /// Replies once `probe` has a reply, or after `seconds`, which default to just under the client's time-out.
    pub(super) fn wait<T>(
        &self,
        seconds: Option<u32>,
        probe: impl Fn(&Self, Time) -> Result<Option<T>> + Send + Sync + 'static,
    ) -> Result<Step<T>> {
        self.forget_notices();
        let seconds = seconds.unwrap_or_else(|| self.session.default_wait_seconds());
        Ok(match probe(self, if seconds == 0 { Time::Up } else { Time::Left })? {
            Some(reply) => Step::Done(reply),
            None => Step::Wait { limit: Duration::from_secs(seconds.into()), probe: Box::new(probe) },
        })
    }

    pub(super) fn warn(&self, advice: String) {
        self.pending().warnings.push(advice);
    }

    /// Notes that the caller has been shown some finished cards. If that fails, they are only shown again.
    pub(super) fn save_looks(&self, looks: &[Look]) {
        if looks.is_empty() {
            return;
        }
        let save = |tx: &Tx| looks.iter().try_for_each(|look| tx.save_look(&self.scope.caller.owner, look));
        self.session.engine.store.write(self.scope.settings.mask(), save).ok();
    }

    /// Notes that the reply reports how a delegation ended.
    pub(super) fn reports_end_of(&self, delegation: DelegationId) {
        self.pending().reported = Some(delegation);
    }

    /// Masks the arguments as the store will. Rules then compare, cut and repeat the very text that is stored.
    pub(super) fn masked(&self, arguments: Map<String, Value>) -> Value {
        let mut arguments = Value::Object(arguments);
        if self.scope.settings.mask().apply_to_fields(&mut arguments) {
            self.warn(format!("A secret in the arguments was replaced by {MASKED}. Name its variable instead."));
        }
        arguments
    }

    pub(super) fn take_warnings(&self) -> Vec<String> {
        std::mem::take(&mut self.pending().warnings)
    }

    /// Removes and gives the caller's notices.
    ///
    /// Every conversation of one local client has the same name. So a caller gets none that is for another open
    /// connection, and a local one gets only those of the board that it is on, and of those that it has named.
    pub(super) fn take_notices(&self) -> Result<Vec<String>> {
        let caller = &self.scope.caller;
        let engine = &self.session.engine;
        let found = self.pending().boards_with_notices.take();
        let mut boards =
            found.map_or_else(|| engine.store.read_recent(|tx| tx.boards_with_notices(&caller.owner)), Ok)?;
        if boards.is_empty() {
            return Ok(Vec::new());
        }
        boards.retain(|board| caller.sees(board));
        if matches!(caller.owner, Owner::Local(_)) {
            // The call itself may have had no need to find the repository, on which the caller's own board depends.
            let mut scope = self.scope.clone();
            scope.find_repository();
            let mut in_use = engine.read(&scope, |ctx| self.subjects.boards(ctx))?;
            in_use.extend(self.session.named_boards().iter().cloned());
            boards.retain(|board| in_use.contains(board));
        }
        let reported = self.pending().reported.take();
        if boards.is_empty() && reported.is_none() {
            return Ok(Vec::new());
        }
        engine.store.write(self.scope.settings.mask(), |tx| {
            if let Some(delegation) = reported {
                tx.drop_notices(&caller.owner, &delegation.to_string())?;
            }
            let is_own = |connection| {
                engine.read_in(tx, &self.scope, |ctx| Ok(ctx.is_own_connection(connection))).unwrap_or(true)
            };
            let taken = boards.iter().map(|board| tx.take_notices(&caller.owner, board, MAX_NOTICE_CHARS, &is_own));
            Ok(taken.collect::<Result<Vec<_>>>()?.concat())
        })
    }

    fn find_notices(&self, ctx: &ReadCtx) {
        self.pending().boards_with_notices = ctx.tx.boards_with_notices(&ctx.caller.owner).ok();
    }

    /// Has the reply look for notices afresh.
    fn forget_notices(&self) {
        self.pending().boards_with_notices = None;
    }

    fn pending(&self) -> MutexGuard<'_, Pending> {
        self.pending.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Has `write` apply `rule`. If `need` finds something to do first, that transaction is given up, and another follows
/// once `prepare` has done it. Most calls need nothing, and so take one transaction.
pub(super) fn write_prepared<N, T>(
    write: impl Fn(&mut dyn FnMut(&Ctx) -> Result<T>) -> Result<T>,
    need: impl Fn(&ReadCtx) -> Option<N>,
    prepare: impl FnOnce(N) -> Result<()>,
    rule: impl FnOnce(&Ctx) -> Result<T>,
) -> Result<T> {
    let mut rule = Some(rule);
    let mut apply = |ctx: &Ctx| rule.take().expect("only one transaction applies the rule")(ctx);
    let mut needed = None;
    let written = write(&mut |ctx| {
        needed = need(ctx);
        if needed.is_none() { apply(ctx) } else { Err(Code::Internal.because("The write is not prepared yet.")) }
    });
    needed.map_or(written, |needed| prepare(needed).and_then(|()| write(&mut apply)))
}
