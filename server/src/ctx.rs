//! All that a rule is given, and all that it can ask to have done.

use std::{
    cell::{Cell, RefCell},
    path::{Path, PathBuf},
};

use ekiden_schemas::Commit;
use ekiden_schemas::{BoardName, Code, RunId, TaskId, Timestamp, config::Config, event::Change};

use crate::{
    Result,
    home::Home,
    model::{Caller, Card, RunRecord},
    notify,
    store::{Occasion, Topic, Tx},
};

/// One transaction, as one caller at one moment.
#[derive(Clone, Copy)]
pub(crate) struct Ctx<'a> {
    pub(crate) tx: &'a Tx<'a>,
    pub(crate) now: Timestamp,
    pub(crate) caller: &'a Caller,
    pub(crate) here: &'a Here,
    pub(crate) config: &'a Config,
    pub(crate) home: &'a Home,
    pub(crate) machine: &'a dyn Machine,
    pub(crate) effects: &'a Effects,
}

/// Where a call was made from. It is empty for a caller on another machine.
#[derive(Clone, Debug, Default)]
pub(crate) struct Here {
    pub(crate) folder: Option<PathBuf>,
    /// The root of the checkout that `folder` is in.
    pub(crate) checkout: Option<PathBuf>,
    /// The main folder of that checkout's repository.
    pub(crate) repository: Option<PathBuf>,
    /// From `--board` or `EKIDEN_BOARD`.
    pub(crate) board: Option<BoardName>,
    /// The board of the server that was called. Unlike `board`, it does not narrow what concerns every board.
    pub(crate) usual_board: Option<BoardName>,
}

/// The facts that rules need from outside the store. Each takes a few system calls and starts no process.
pub(crate) trait Machine {
    fn has_program(&self, program: &str) -> bool;
    fn is_folder(&self, path: &Path) -> bool;
    /// An absolute path with its links and `..` followed, as far as it exists.
    fn resolve(&self, path: &Path) -> PathBuf;
    /// The main folder of the repository that a folder belongs to.
    fn repository(&self, folder: &Path) -> Option<PathBuf> {
        self.position(folder).map(|position| position.repository)
    }
    /// None outside a repository.
    fn position(&self, folder: &Path) -> Option<Position>;
}

/// Where a checkout stands.
#[derive(Clone)]
pub(crate) struct Position {
    pub(crate) repository: PathBuf,
    pub(crate) head: Option<Commit>,
    pub(crate) branch: Option<String>,
}

/// What the rules leave for whoever commits.
#[derive(Debug, Default)]
pub(crate) struct Effects {
    dispatch: Cell<bool>,
    warnings: RefCell<Vec<String>>,
}

impl Effects {
    /// Whether something may be able to start now.
    pub(crate) fn wants_dispatch(&self) -> bool {
        self.dispatch.get()
    }

    pub(crate) fn take_warnings(&self) -> Vec<String> {
        self.warnings.take()
    }
}

impl<'a> Ctx<'a> {
    /// The same transaction, as another caller.
    pub(crate) fn acting_as<'b>(&self, caller: &'b Caller) -> Ctx<'b>
    where
        'a: 'b,
    {
        Ctx { caller, ..*self }
    }

    /// A card on a board that the caller can see.
    pub(crate) fn card(&self, id: TaskId) -> Result<Card> {
        self.tx.card(id)?.filter(|card| self.caller.sees(&card.board)).ok_or_else(|| {
            Code::NotFound.because(format!("There is no card {id}. Call kanban_list to see the cards and their ids."))
        })
    }

    /// A run on a board that the caller can see.
    pub(crate) fn run(&self, id: RunId) -> Result<RunRecord> {
        let run = self.tx.run_record(id)?.filter(|run| self.caller.sees(&run.board));
        run.ok_or_else(|| Code::NotFound.because(format!("There is no run {id}. `ekiden runs` lists them.")))
    }

    /// The caller's own run, if it is one.
    pub(crate) fn own_run(&self) -> Result<Option<RunRecord>> {
        self.caller.run().map(|id| self.run(id)).transpose()
    }

    /// Refuses a caller whose run has ended.
    pub(crate) fn fence(&self) -> Result<()> {
        match self.own_run()? {
            Some(run) if !run.status.is_open() => Err(Code::Superseded.because(format!(
                "Your run {} has ended as {}, so it can change nothing more. End your turn now.",
                run.id, run.status
            ))),
            _ => Ok(()),
        }
    }

    pub(crate) fn log_card(&self, card: &Card, change: &Change) -> Result<()> {
        self.log(Some(&card.board), Some(card.id), self.caller.run().or(card.current_run), change)
    }

    pub(crate) fn log_run(&self, run: &RunRecord, change: &Change) -> Result<()> {
        self.log(Some(&run.board), run.card.filter(|_| run.delegation.is_none()), Some(run.id), change)
    }

    /// With no board, the change concerns the whole home.
    pub(crate) fn log_board(&self, board: Option<&BoardName>, change: &Change) -> Result<()> {
        self.log(board, None, self.caller.run(), change)
    }

    pub(crate) fn log(
        &self,
        board: Option<&BoardName>,
        card: Option<TaskId>,
        run: Option<RunId>,
        change: &Change,
    ) -> Result<()> {
        let actor = self.caller.name.as_str();
        let on_behalf_of = Some(self.caller.lineage.on_behalf_of.as_str()).filter(|name| *name != actor);
        let occasion = Occasion { board, card, run, actor, on_behalf_of, at: self.now };
        notify::queue(self, self.tx.add_event(&occasion, change)?, &occasion, change)
    }

    pub(crate) fn warn(&self, advice: impl Into<String>) {
        let (advice, mut warnings) = (advice.into(), self.effects.warnings.borrow_mut());
        // A plan of thousands of cards can have as many faults, and the first few say enough.
        if warnings.len() < 12 && !warnings.contains(&advice) {
            warnings.push(advice);
        }
    }

    /// Says that something may be able to start.
    pub(crate) fn dispatch(&self) {
        self.effects.dispatch.set(true);
    }

    /// Makes sure that the processes that keep time do not sleep past `at`.
    pub(crate) fn deadline(&self, at: Timestamp) {
        if at <= self.now.plus(self.config.kanban.dispatch_interval_seconds.get()) {
            self.tx.ring(Topic::Timers);
        }
    }

    /// The first second at which at least `seconds` have passed, since `now` is rounded down.
    pub(crate) fn after(&self, seconds: u32) -> Timestamp {
        self.now.plus(seconds.saturating_add(1))
    }
}
