//! The pure decision of what may start, given what is at work.

use std::collections::{BTreeMap, HashSet};

use ekiden_schemas::{
    BoardName, PathPatterns, RunId, TaskId,
    card::WorkspaceKind,
    run::{RunKind, RunStatus},
};

use crate::{
    Result,
    model::{Card, Clash, Footprint, Owner, RunRecord},
    rules::context::ReadCtx,
};

/// What is at work, and the limits on more.
#[derive(Debug, Default)]
pub(crate) struct Scheduler {
    pub max_running: usize,
    pub max_children: usize,
    /// For each board that has such a limit.
    pub max_checks: BTreeMap<BoardName, usize>,
    /// For each profile that has such a limit.
    pub max_of_profile: BTreeMap<String, ProfileLimit>,
    pub paused: bool,
    pub paused_boards: Vec<BoardName>,
    pub slots: Vec<Slot>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum ProfileLimit {
    MaxRunning(usize),
    /// Its login or its service has failed, so one run tries it before the others start.
    Trial,
}

/// What the scheduler knows of a run that is at work, or that is asked for.
#[derive(Clone, Debug)]
pub(crate) struct Slot {
    pub run: Option<RunId>,
    pub kind: RunKind,
    pub board: BoardName,
    pub card: Option<TaskId>,
    pub profile: String,
    /// A child's parent.
    pub parent: Option<Owner>,
    pub footprint: Option<Footprint>,
}

/// Why something cannot start yet.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum WaitReason {
    #[error("Everything is paused, until `ekiden unpause`.")]
    Paused,
    #[error("The board is paused, until `ekiden unpause --board {0}`.")]
    BoardPaused(BoardName),
    #[error("The card's last run has not exited yet.")]
    LastRun,
    #[error("It could touch the same files as {0}, and starts when that has ended.")]
    Overlap(TaskId),
    #[error("Another batch of cards is landing.")]
    Landing,
    #[error("Another profile is answering in this thread.")]
    Thread,
    #[error("Its parent has {0} children at work, which is delegation.max_concurrent_children.")]
    Siblings(usize),
    #[error("The board has {0} checks at work, which is its max_checks.")]
    Checks(usize),
    #[error("All {0} slots of limits.max_running are taken. It starts when one is free.")]
    Slots(usize),
    #[error("`{0}` has {1} run(s) at work, which is its max_running.")]
    Profile(String, usize),
    #[error("`{0}` has been failing, and one run is trying it again first.")]
    Trial(String),
}

impl Scheduler {
    /// The scheduler as the store and the config have it now.
    pub(crate) fn load(ctx: &ReadCtx) -> Result<Self> {
        Self::with_runs(ctx, &ctx.tx.active_runs()?)
    }

    pub(crate) fn with_runs(ctx: &ReadCtx, active: &[RunRecord]) -> Result<Self> {
        let configured = ctx.config.profiles.iter().filter_map(|(name, profile)| {
            Some((name.clone(), ProfileLimit::MaxRunning(profile.max_running?.get() as usize)))
        });
        let failing = ctx.tx.holds()?.into_iter().filter(|hold| hold.kind.is_fault());
        Ok(Self {
            max_running: ctx.config.limits.max_running.get() as usize,
            max_children: ctx.config.delegation.max_concurrent_children.get() as usize,
            max_checks: ctx
                .config
                .boards
                .iter()
                .filter_map(|(slug, board)| Some((slug.clone(), board.max_checks?.get() as usize)))
                .collect(),
            max_of_profile: configured.chain(failing.map(|hold| (hold.profile, ProfileLimit::Trial))).collect(),
            paused: ctx.tx.is_paused()?,
            paused_boards: ctx.tx.boards()?.into_iter().filter(|board| board.paused).map(|board| board.slug).collect(),
            slots: active.iter().filter(|run| run.status != RunStatus::Queued).map(Slot::for_run).collect(),
        })
    }

    /// Gives a run its slot if nothing is in its way.
    pub(crate) fn admit(&mut self, wanted: Slot) -> Result<(), WaitReason> {
        self.check(&wanted).map(|()| self.slots.push(wanted))
    }

    pub(crate) fn check(&self, wanted: &Slot) -> Result<(), WaitReason> {
        if wanted.counts_toward_limit() && self.paused {
            return Err(WaitReason::Paused);
        }
        if wanted.counts_toward_limit() && self.paused_boards.contains(&wanted.board) {
            return Err(WaitReason::BoardPaused(wanted.board.clone()));
        }
        if let Some(clash) = self.slots.iter().find_map(|slot| wanted.clash(slot)) {
            return Err(clash);
        }
        if let Some(&limit) = self.max_checks.get(&wanted.board).filter(|_| wanted.checks())
            && self.slots.iter().filter(|slot| slot.checks() && slot.board == wanted.board).count() >= limit
        {
            return Err(WaitReason::Checks(limit));
        }
        let siblings = self.slots.iter().filter(|slot| wanted.is_sibling_of(slot)).count();
        if siblings >= self.max_children {
            return Err(WaitReason::Siblings(self.max_children));
        }
        // A parent that waits for its child would otherwise deadlock with every other such parent.
        let borrows_slot = siblings == 0 && wanted.parent_run().is_some_and(|parent| self.lenders().contains(&parent));
        if wanted.counts_toward_limit() && !borrows_slot && self.is_full() {
            return Err(WaitReason::Slots(self.max_running));
        }
        self.check_profile(wanted)
    }

    fn check_profile(&self, wanted: &Slot) -> Result<(), WaitReason> {
        let Some(limit) = self.max_of_profile.get(&wanted.profile).filter(|_| wanted.counts_toward_limit()) else {
            return Ok(());
        };
        // A run lends its place to those below it here too, or it would wait for them for ever.
        let has_lent = |slot: &Slot| {
            slot.run.is_some()
                && self.slots.iter().any(|child| child.parent_run() == slot.run && child.profile == slot.profile)
        };
        let would_lend = |slot: &Slot| {
            std::iter::successors(wanted.parent_run(), |run| self.parent_of(*run)).any(|run| Some(run) == slot.run)
        };
        let at_work = self
            .slots
            .iter()
            .filter(|slot| {
                slot.counts_toward_limit() && slot.profile == wanted.profile && !has_lent(slot) && !would_lend(slot)
            })
            .count();
        match *limit {
            ProfileLimit::MaxRunning(most) if at_work >= most => Err(WaitReason::Profile(wanted.profile.clone(), most)),
            ProfileLimit::Trial if at_work > 0 => Err(WaitReason::Trial(wanted.profile.clone())),
            _ => Ok(()),
        }
    }

    /// Whether no card can start with this profile.
    pub(crate) fn is_profile_full(&self, profile: &str) -> bool {
        let any = Slot {
            run: None,
            kind: RunKind::Work,
            board: BoardName::default(),
            card: None,
            profile: profile.to_owned(),
            parent: None,
            footprint: None,
        };
        self.check_profile(&any).is_err()
    }

    fn parent_of(&self, run: RunId) -> Option<RunId> {
        self.slots.iter().find(|slot| slot.run == Some(run))?.parent_run()
    }

    /// Why a card overlaps one at work, if it does.
    pub(crate) fn clash_of(&self, wanted: &Slot) -> Option<Clash> {
        let ours = wanted.footprint.as_ref()?;
        let (theirs, _) =
            self.footprints(&wanted.board).find(|(theirs, same_board)| overlap(ours, theirs, *same_board))?;
        let only = |prefix: &String| Footprint { prefixes: vec![prefix.clone()], dir: ours.dir.clone() };
        let covering =
            theirs.prefixes.iter().find(|wide| ours.prefixes.iter().any(|own| own.starts_with(wide.as_str())));
        let covered =
            ours.prefixes.iter().find(|own| theirs.prefixes.iter().any(|narrow| narrow.starts_with(own.as_str())));
        Some(match (covering, covered) {
            _ if ours.prefixes.is_empty() => Clash::Touches(ours.clone()),
            (_, Some(prefix)) => Clash::Touches(only(prefix)),
            (Some(prefix), None) => Clash::Within(only(prefix)),
            (None, None) => Clash::Within(Footprint { prefixes: Vec::new(), dir: ours.dir.clone() }),
        })
    }

    /// Whether every card on this board that has this clash overlaps one at work.
    pub(crate) fn still_has(&self, board: &BoardName, clash: &Clash) -> bool {
        self.footprints(board).any(|(theirs, same_board)| match clash {
            Clash::Touches(ours) => overlap(ours, theirs, same_board),
            Clash::Within(ours) => {
                let same_dir = ours.dir.is_some() && ours.dir == theirs.dir;
                let is_covered = |own: &String| theirs.prefixes.iter().any(|wide| own.starts_with(wide.as_str()));
                (same_dir && theirs.prefixes.is_empty())
                    || ((same_board || same_dir) && ours.prefixes.iter().any(is_covered))
            }
        })
    }

    /// Each footprint at work, and whether it is on this board.
    fn footprints(&self, board: &BoardName) -> impl Iterator<Item = (&Footprint, bool)> {
        self.slots.iter().filter_map(move |slot| Some((slot.footprint.as_ref()?, slot.board == *board)))
    }

    /// Whether nothing else is at work on the card of a landing, so that a batch can take it along.
    pub(crate) fn is_card_free(&self, landing: &Slot) -> bool {
        !self.slots.iter().any(|slot| landing.clash(slot) == Some(WaitReason::LastRun))
    }

    pub(crate) fn is_full(&self) -> bool {
        let lenders = self.lenders();
        let lent: HashSet<_> =
            self.slots.iter().filter_map(Slot::parent_run).filter(|run| lenders.contains(run)).collect();
        self.slots.iter().filter(|slot| slot.counts_toward_limit()).count() - lent.len() >= self.max_running
    }

    /// The runs that have a slot to lend to a first child.
    fn lenders(&self) -> HashSet<RunId> {
        self.slots.iter().filter(|slot| slot.counts_toward_limit()).filter_map(|slot| slot.run).collect()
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

impl Slot {
    pub(crate) fn for_run(run: &RunRecord) -> Self {
        Self {
            run: Some(run.id),
            kind: run.kind(),
            board: run.board.clone(),
            card: run.card,
            profile: run.profile.clone(),
            parent: (run.kind() == RunKind::Child).then(|| run.owner.clone()),
            footprint: run.state.footprint().cloned(),
        }
    }

    pub(crate) fn for_card(kind: RunKind, card: &Card) -> Self {
        let literal = |glob: &String| {
            PathPatterns::relative(glob).split(['*', '?', '[', '{', '\\']).next().unwrap_or_default().to_owned()
        };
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
            profile: String::new(),
            parent: None,
            footprint: edits.then_some(footprint),
        }
    }

    /// Whether it counts toward `max_running`. A check does not, since the worker that waits for it does.
    fn counts_toward_limit(&self) -> bool {
        matches!(self.kind, RunKind::Work | RunKind::Review | RunKind::Decompose | RunKind::Reply | RunKind::Child)
    }

    fn checks(&self) -> bool {
        matches!(self.kind, RunKind::Check | RunKind::Land)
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

    fn clash(&self, other: &Self) -> Option<WaitReason> {
        let (same_board, same_kind) = (self.board == other.board, self.kind == other.kind);
        let same_card = same_board && self.card == other.card;
        // A cancelled worker's children may be in its workspace for a moment longer.
        let uses_card = other.needs_card_alone() || matches!(other.kind, RunKind::Check | RunKind::Child);
        match (self.kind, &self.footprint, &other.footprint) {
            _ if same_card && self.needs_card_alone() && uses_card => Some(WaitReason::LastRun),
            (RunKind::Land, ..) if same_kind && same_board => Some(WaitReason::Landing),
            (RunKind::Reply, ..) if same_kind && same_card => Some(WaitReason::Thread),
            (_, Some(ours), Some(theirs)) if overlap(ours, theirs, same_board) => other.card.map(WaitReason::Overlap),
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

    fn slot(kind: RunKind, number: u32, parent: Option<Owner>) -> Slot {
        let (run, card) = (Some(RunId(number.into())), (kind != RunKind::Child).then(|| number.into()));
        Slot { profile: String::new(), run, kind, board: BoardName::default(), card, parent, footprint: None }
    }

    fn child_of(parent: i64, number: u32) -> Slot {
        slot(RunKind::Child, number, Some(Owner::Run(RunId(parent))))
    }

    fn touching(number: u32, prefixes: &[&str], dir: Option<&str>) -> Slot {
        let footprint =
            Footprint { prefixes: prefixes.iter().map(|p| (*p).to_owned()).collect(), dir: dir.map(Into::into) };
        Slot { footprint: Some(footprint), ..slot(RunKind::Work, number, None) }
    }

    fn scheduler(max_running: usize) -> Scheduler {
        Scheduler { max_running, max_children: 2, ..Scheduler::default() }
    }

    #[test]
    fn each_run_lends_its_slot_to_one_child_however_deep() {
        let mut scheduler = scheduler(1);
        scheduler.admit(slot(RunKind::Work, 1, None)).unwrap();
        scheduler.admit(child_of(1, 2)).unwrap();
        scheduler.admit(child_of(2, 3)).unwrap();
        assert_eq!(scheduler.admit(child_of(1, 4)), Err(WaitReason::Slots(1)));
        assert_eq!(scheduler.admit(slot(RunKind::Work, 5, None)), Err(WaitReason::Slots(1)));
    }

    #[test]
    fn a_local_name_is_one_parent_on_each_board() {
        let child = |number| slot(RunKind::Child, number, Some(Owner::Local("claude".to_owned())));
        let mut scheduler = scheduler(8);
        scheduler.admit(child(1)).and_then(|()| scheduler.admit(child(2))).unwrap();
        assert_eq!(scheduler.admit(child(3)), Err(WaitReason::Siblings(2)));
        assert_eq!(scheduler.admit(Slot { board: "other".parse().unwrap(), ..child(3) }), Ok(()));
    }

    #[test]
    fn a_check_starts_beside_its_worker_on_a_full_and_paused_floor_but_nothing_else_does() {
        let mut scheduler = scheduler(1);
        scheduler.admit(slot(RunKind::Work, 1, None)).unwrap();
        assert_eq!(scheduler.check(&slot(RunKind::Land, 1, None)), Err(WaitReason::LastRun));
        scheduler.paused = true;
        assert_eq!(scheduler.check(&slot(RunKind::Check, 1, None)), Ok(()));
        assert_eq!(scheduler.check(&child_of(1, 2)), Err(WaitReason::Paused));
    }

    #[test]
    fn a_clash_holds_only_while_its_card_overlaps_one_at_work() {
        let prefixes: [&[&str]; 5] = [&[], &["src/"], &["src/a"], &["src/b", "docs/"], &["docs/a"]];
        let slots = || prefixes.iter().flat_map(|own| [None, Some("/shop")].map(|dir| touching(1, own, dir)));
        let beside = |other: Slot| Scheduler { slots: vec![Slot { card: Some(2.into()), ..other }], ..scheduler(8) };
        for (card, first) in slots().flat_map(|card| slots().map(move |first| (card.clone(), beside(first)))) {
            assert_eq!(first.clash_of(&card).is_some(), first.check(&card).is_err());
            let Some(clash) = first.clash_of(&card) else { continue };
            assert!(first.still_has(&card.board, &clash), "{clash:?}");
            for later in slots().map(beside).filter(|later| later.still_has(&card.board, &clash)) {
                assert!(later.check(&card).is_err(), "{clash:?} holds {card:?} behind {later:?}");
            }
        }
    }

    #[test]
    fn cards_that_could_touch_the_same_files_take_turns() {
        let mut scheduler = scheduler(8);
        scheduler.admit(touching(1, &["src/api/"], Some("/shop"))).unwrap();
        let overlap = Err(WaitReason::Overlap(1.into()));
        assert_eq!(scheduler.check(&touching(2, &["src/api/users.rs"], None)), overlap);
        assert_eq!(scheduler.check(&touching(2, &[], Some("/shop"))), overlap);
        assert_eq!(scheduler.check(&touching(2, &["docs/"], Some("/shop"))), Ok(()));
        assert_eq!(scheduler.check(&touching(2, &[], Some("/blog"))), Ok(()));
    }
}
