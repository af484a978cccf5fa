//! The pure decision of what may start, given what is at work.

use std::collections::HashSet;

use ekiden_schemas::{BoardName, RunId, TaskId, card::WorkspaceKind, run::RunKind};

use crate::{
    board::gate,
    model::{Card, Footprint, Owner, RunRecord},
};

/// What is at work, and the limits on more.
#[derive(Debug, Default)]
pub(crate) struct Floor {
    pub(crate) max_running: usize,
    pub(crate) max_children: usize,
    pub(crate) paused: bool,
    pub(crate) paused_boards: Vec<BoardName>,
    pub(crate) seats: Vec<Seat>,
}

/// A run at work, or one that is asked for.
#[derive(Clone, Debug)]
pub(crate) struct Seat {
    pub(crate) run: Option<RunId>,
    pub(crate) kind: RunKind,
    pub(crate) board: BoardName,
    pub(crate) card: Option<TaskId>,
    /// A child's parent.
    pub(crate) parent: Option<Owner>,
    pub(crate) footprint: Option<Footprint>,
}

/// Why something cannot start yet.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Wait {
    #[error("Everything is paused, until `ekiden unpause`.")]
    Paused,
    #[error("The board is paused, until `ekiden unpause --board {0}`.")]
    BoardPaused(BoardName),
    #[error("The card's last run has not exited yet.")]
    LastRun,
    #[error("It could touch the same files as {0}, and starts when that has ended.")]
    Overlap(TaskId),
    #[error("Cards land one at a time, and another is landing.")]
    Landing,
    #[error("Another profile is answering in this thread.")]
    Thread,
    #[error("Its parent has {0} children at work, which is delegation.max_concurrent_children.")]
    Siblings(usize),
    #[error("All {0} slots of limits.max_running are taken. It starts when one is free.")]
    Slots(usize),
}

impl Floor {
    /// Seats a run if nothing is in its way.
    pub(crate) fn admit(&mut self, want: Seat) -> Result<(), Wait> {
        self.check(&want).map(|()| self.seats.push(want))
    }

    pub(crate) fn check(&self, want: &Seat) -> Result<(), Wait> {
        if want.takes_slot() && self.paused {
            return Err(Wait::Paused);
        }
        if want.takes_slot() && self.paused_boards.contains(&want.board) {
            return Err(Wait::BoardPaused(want.board.clone()));
        }
        if let Some(clash) = self.seats.iter().find_map(|seat| want.clash(seat)) {
            return Err(clash);
        }
        let siblings = self.seats.iter().filter(|seat| want.is_sibling_of(seat)).count();
        if siblings >= self.max_children {
            return Err(Wait::Siblings(self.max_children));
        }
        // A parent that waits for its child would otherwise deadlock with every other such parent.
        let borrows_slot = siblings == 0 && want.parent_run().is_some_and(|parent| self.lenders().contains(&parent));
        if want.takes_slot() && !borrows_slot && self.is_full() {
            return Err(Wait::Slots(self.max_running));
        }
        Ok(())
    }

    pub(crate) fn is_full(&self) -> bool {
        let lenders = self.lenders();
        let lent: HashSet<_> =
            self.seats.iter().filter_map(Seat::parent_run).filter(|run| lenders.contains(run)).collect();
        self.seats.iter().filter(|seat| seat.takes_slot()).count() - lent.len() >= self.max_running
    }

    /// The runs that have a slot to lend to a first child.
    fn lenders(&self) -> HashSet<RunId> {
        self.seats.iter().filter(|seat| seat.takes_slot()).filter_map(|seat| seat.run).collect()
    }
}

/// The order in which queued runs are considered, all before any card: what finishes work comes before what adds some.
pub(crate) fn precedence(kind: RunKind) -> u8 {
    match kind {
        RunKind::Check | RunKind::Land => 0,
        RunKind::Child => 1,
        _ => 2,
    }
}

impl Seat {
    pub(crate) fn for_run(run: &RunRecord) -> Self {
        Self {
            run: Some(run.id),
            kind: run.kind,
            board: run.board.clone(),
            card: run.card,
            parent: (run.kind == RunKind::Child).then(|| run.owner.clone()),
            footprint: run.state.footprint.clone(),
        }
    }

    pub(crate) fn for_card(kind: RunKind, card: &Card) -> Self {
        let literal =
            |glob: &String| gate::plain(glob).split(['*', '?', '[', '{', '\\']).next().unwrap_or_default().to_owned();
        let footprint = Footprint {
            prefixes: card.spec.files.iter().map(literal).collect(),
            dir: card.workspace_path.clone().filter(|_| card.workspace_kind == WorkspaceKind::Dir),
        };
        let edits = matches!(kind, RunKind::Work | RunKind::Claim) && footprint != Footprint::default();
        Self {
            run: None,
            kind,
            board: card.board.clone(),
            card: Some(card.id),
            parent: None,
            footprint: edits.then_some(footprint),
        }
    }

    /// Whether it is an agent that ekiden starts. A check takes none, since the worker that waits for it holds one.
    fn takes_slot(&self) -> bool {
        matches!(self.kind, RunKind::Work | RunKind::Review | RunKind::Decompose | RunKind::Reply | RunKind::Child)
    }

    fn needs_card_alone(&self) -> bool {
        matches!(self.kind, RunKind::Claim | RunKind::Work | RunKind::Review | RunKind::Decompose | RunKind::Land)
    }

    fn parent_run(&self) -> Option<RunId> {
        self.parent.as_ref().and_then(Owner::run)
    }

    /// A local name is a different parent on each board, as it is the same for every conversation of one client.
    fn is_sibling_of(&self, other: &Self) -> bool {
        let per_board = matches!(self.parent, Some(Owner::Local(_)));
        self.parent.is_some() && self.parent == other.parent && (!per_board || self.board == other.board)
    }

    fn clash(&self, other: &Self) -> Option<Wait> {
        let (same_board, same_kind) = (self.board == other.board, self.kind == other.kind);
        let same_card = same_board && self.card == other.card;
        // A cancelled worker's children may be in its workspace for a moment longer.
        let uses_card = other.needs_card_alone() || matches!(other.kind, RunKind::Check | RunKind::Child);
        match (self.kind, &self.footprint, &other.footprint) {
            _ if same_card && self.needs_card_alone() && uses_card => Some(Wait::LastRun),
            (RunKind::Land, ..) if same_kind && same_board => Some(Wait::Landing),
            (RunKind::Reply, ..) if same_kind && same_card => Some(Wait::Thread),
            (_, Some(ours), Some(theirs)) if overlap(ours, theirs, same_board) => other.card.map(Wait::Overlap),
            _ => None,
        }
    }
}

/// A card that names no files may touch any in its folder.
fn overlap(ours: &Footprint, theirs: &Footprint, same_board: bool) -> bool {
    let same_dir = ours.dir.is_some() && ours.dir == theirs.dir;
    let nested = |a: &String| theirs.prefixes.iter().any(|b| a.starts_with(b.as_str()) || b.starts_with(a.as_str()));
    (same_dir && (ours.prefixes.is_empty() || theirs.prefixes.is_empty()))
        || ((same_board || same_dir) && ours.prefixes.iter().any(nested))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn seat(kind: RunKind, number: u32, parent: Option<Owner>) -> Seat {
        let (run, card) = (Some(RunId(number.into())), (kind != RunKind::Child).then(|| number.into()));
        Seat { run, kind, board: BoardName::default(), card, parent, footprint: None }
    }

    fn child_of(parent: i64, number: u32) -> Seat {
        seat(RunKind::Child, number, Some(Owner::Run(RunId(parent))))
    }

    fn touching(number: u32, prefixes: &[&str], dir: Option<&str>) -> Seat {
        let footprint =
            Footprint { prefixes: prefixes.iter().map(|p| (*p).to_owned()).collect(), dir: dir.map(Into::into) };
        Seat { footprint: Some(footprint), ..seat(RunKind::Work, number, None) }
    }

    fn floor(max_running: usize) -> Floor {
        Floor { max_running, max_children: 2, ..Floor::default() }
    }

    #[test]
    fn each_run_lends_its_slot_to_one_child_however_deep() {
        let mut floor = floor(1);
        floor.admit(seat(RunKind::Work, 1, None)).unwrap();
        floor.admit(child_of(1, 2)).unwrap();
        floor.admit(child_of(2, 3)).unwrap();
        assert_eq!(floor.admit(child_of(1, 4)), Err(Wait::Slots(1)));
        assert_eq!(floor.admit(seat(RunKind::Work, 5, None)), Err(Wait::Slots(1)));
    }

    #[test]
    fn a_local_name_is_one_parent_on_each_board() {
        let child = |number| seat(RunKind::Child, number, Some(Owner::Local("claude".to_owned())));
        let mut floor = floor(8);
        floor.admit(child(1)).and_then(|()| floor.admit(child(2))).unwrap();
        assert_eq!(floor.admit(child(3)), Err(Wait::Siblings(2)));
        assert_eq!(floor.admit(Seat { board: "other".parse().unwrap(), ..child(3) }), Ok(()));
    }

    #[test]
    fn a_check_starts_beside_its_worker_on_a_full_and_paused_floor_but_nothing_else_does() {
        let mut floor = floor(1);
        floor.admit(seat(RunKind::Work, 1, None)).unwrap();
        assert_eq!(floor.check(&seat(RunKind::Land, 1, None)), Err(Wait::LastRun));
        floor.paused = true;
        assert_eq!(floor.check(&seat(RunKind::Check, 1, None)), Ok(()));
        assert_eq!(floor.check(&child_of(1, 2)), Err(Wait::Paused));
    }

    #[test]
    fn cards_that_could_touch_the_same_files_take_turns() {
        let mut floor = floor(8);
        floor.admit(touching(1, &["src/api/"], Some("/shop"))).unwrap();
        let overlap = Err(Wait::Overlap(1.into()));
        assert_eq!(floor.check(&touching(2, &["src/api/users.rs"], None)), overlap);
        assert_eq!(floor.check(&touching(2, &[], Some("/shop"))), overlap);
        assert_eq!(floor.check(&touching(2, &["docs/"], Some("/shop"))), Ok(()));
        assert_eq!(floor.check(&touching(2, &[], Some("/blog"))), Ok(()));
    }
}
