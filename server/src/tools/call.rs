//! What a handler is given, and what it gives back.

use std::{
    str::FromStr,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use ekiden_schemas::{BoardName, DelegationId, TaskId};
use serde_json::{Map, Value};

use super::Session;
use crate::{Result, board::boards, ctx::Ctx, engine::Scope, mask::MASKED};

/// Notices must fit on the first page of a reply. Further ones wait for the next reply.
const MAX_NOTICE_CHARS: usize = 3000;

/// One call of one tool.
pub(super) struct Call {
    pub(super) session: Arc<Session>,
    pub(super) scope: Scope,
    named: Named,
    extras: Mutex<Extras>,
}

/// What a call's arguments name.
#[derive(Default)]
pub(super) struct Named {
    pub(super) board: Option<BoardName>,
    card: Option<TaskId>,
    delegation: Option<DelegationId>,
}

impl Named {
    pub(super) fn by(arguments: &Value) -> Self {
        fn named<T: FromStr>(argument: &Value) -> Option<T> {
            argument.as_str()?.parse().ok()
        }
        let (card, delegation) = (named(&arguments["task_id"]), named(&arguments["delegation_id"]));
        Self { board: named(&arguments["board"]), card, delegation }
    }

    fn boards(&self, ctx: &Ctx) -> Result<Vec<BoardName>> {
        let of_card = self.card.map(|id| ctx.tx.card(id)).transpose()?.flatten().map(|card| card.board);
        let of_delegation = self.delegation.map(|id| ctx.tx.delegation(id)).transpose()?.flatten().map(|one| one.board);
        let own = boards::current(ctx, None).ok().map(|board| board.slug);
        Ok([own, self.board.clone(), of_card, of_delegation].into_iter().flatten().collect())
    }
}

#[derive(Default)]
struct Extras {
    warnings: Vec<String>,
    /// What the reply itself tells of, so that no notice need.
    told: Option<String>,
}

/// Looks whether a wait is over. Told that time is up, it must give a reply.
type Probe<T> = Box<dyn Fn(&Call, bool) -> Result<Option<T>> + Send + Sync>;

/// Handlers are synchronous. One that has to wait says what for, and the session does the waiting.
pub(super) enum Step<T> {
    Done(T),
    Wait(Duration, Probe<T>),
}

impl<T: 'static> Step<T> {
    pub(super) fn try_map<U>(self, convert: impl Fn(T) -> Result<U> + Send + Sync + 'static) -> Result<Step<U>> {
        Ok(match self {
            Self::Done(reply) => Step::Done(convert(reply)?),
            Self::Wait(time, probe) => {
                Step::Wait(time, Box::new(move |call, last| probe(call, last)?.map(&convert).transpose()))
            }
        })
    }
}

impl Call {
    pub(super) fn new(session: Arc<Session>, scope: Scope, named: Named) -> Self {
        Self { session, scope, named, extras: Mutex::default() }
    }

    pub(super) fn read<T>(&self, rule: impl FnOnce(&Ctx) -> Result<T>) -> Result<T> {
        self.session.engine.read(&self.scope, rule)
    }

    /// A write, which is refused if it comes from a run that has ended.
    pub(super) fn write<T>(&self, rule: impl FnOnce(&Ctx) -> Result<T>) -> Result<T> {
        self.write_unfenced(|ctx| ctx.fence().and_then(|()| rule(ctx)))
    }

    pub(super) fn write_unfenced<T>(&self, rule: impl FnOnce(&Ctx) -> Result<T>) -> Result<T> {
        let (value, warnings) = self.session.engine.write(&self.scope, rule)?;
        self.extras().warnings.extend(warnings);
        Ok(value)
    }

    /// Replies once `probe` has a reply, or after `seconds`, which default to just under the client's time-out.
    pub(super) fn wait<T>(
        &self,
        seconds: Option<u32>,
        probe: impl Fn(&Self, bool) -> Result<Option<T>> + Send + Sync + 'static,
    ) -> Result<Step<T>> {
        let seconds = seconds.unwrap_or(self.session.wait_seconds);
        Ok(match probe(self, seconds == 0)? {
            Some(reply) => Step::Done(reply),
            None => Step::Wait(Duration::from_secs(seconds.into()), Box::new(probe)),
        })
    }

    pub(super) fn warn(&self, advice: String) {
        self.extras().warnings.push(advice);
    }

    /// Says that the reply tells how a delegation ended.
    pub(super) fn tells_of(&self, subject: &impl ToString) {
        self.extras().told = Some(subject.to_string());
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
        std::mem::take(&mut self.extras().warnings)
    }

    /// The caller's news. A local name hears only of the board that it is on and those that it has named, since each conversation of one
    /// client has that same name.
    pub(super) fn take_notices(&self, was_accepted: bool) -> Result<Vec<String>> {
        let (caller, store) = (&self.scope.caller, &self.session.engine.store);
        let named_boards = || self.session.named_boards.lock().unwrap_or_else(PoisonError::into_inner);
        named_boards().extend(self.named.board.clone().filter(|_| was_accepted));
        let mut boards = store.read(|tx| tx.boards_with_notices(&caller.owner))?;
        if boards.is_empty() {
            return Ok(Vec::new());
        }
        let mut near = self.read(|ctx| self.named.boards(ctx))?;
        near.extend(named_boards().iter().cloned());
        let is_local = matches!(caller.owner, crate::model::Owner::Local(_));
        boards.retain(|board| caller.sees(board) && (!is_local || near.contains(board)));
        let told = self.extras().told.take();
        if boards.is_empty() && told.is_none() {
            return Ok(Vec::new());
        }
        store.write(self.scope.settings.mask(), |tx| {
            told.map_or(Ok(()), |subject| tx.drop_notices(&caller.owner, &subject))?;
            let taken = boards.iter().map(|board| tx.take_notices(&caller.owner, board, MAX_NOTICE_CHARS));
            Ok(taken.collect::<Result<Vec<_>>>()?.concat())
        })
    }

    fn extras(&self) -> MutexGuard<'_, Extras> {
        self.extras.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
