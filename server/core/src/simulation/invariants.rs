//! What must hold after every step. Each is worked out afresh from the stored cards and runs, not asked of the rules.

use std::collections::{HashMap, HashSet};

use ekiden_schemas::{
    BoardName, RunId, TaskId, Thread,
    card::Status,
    kanban::Commented,
    run::{RunKind, RunStatus},
};

use super::world::World;
use crate::{
    Result,
    model::{Caller, Card, RunRecord},
    rules::context::ReadCtx,
};

/// What callers have been told, and what has been seen so far.
#[derive(Default)]
pub(super) struct Ledger {
    pub(super) cards: Vec<TaskId>,
    pub(super) completions: Vec<RunId>,
    /// The cards that have passed a check since they last waited for a worker.
    pub(super) passed: HashSet<TaskId>,
    /// The cards that a person has called done since then, whatever their gate says.
    pub(super) overridden: HashSet<TaskId>,
    comments: Vec<(Thread, i64)>,
    /// Wakes by agents in each thread since a person spoke there.
    wakes: HashMap<Thread, usize>,
    /// Runs up to this one have been checked as they appeared.
    last_run: RunId,
    /// The runs and cards that each tree has caused.
    trees: HashMap<RunId, u32>,
    counted_cards: usize,
}

impl Ledger {
    pub(super) fn commented(&mut self, who: &Caller, thread: Thread, commented: &Commented, world: &World) {
        self.comments.push((thread, commented.comment_id));
        let wakes = self.wakes.entry(thread).or_default();
        *wakes = if who.is_person() { 0 } else { *wakes + commented.woke.len() };
        assert!(*wakes <= world.config.threads.max_bot_exchanges as usize, "the loop brake slipped in {thread}");
    }

    /// Gives the cards that are neither done nor archived.
    pub(super) fn check(&mut self, world: &World) -> Vec<TaskId> {
        self.check_acknowledged(world, 2);
        world.read(|ctx| {
            let cards = self.cards.iter().map(|id| ctx.card(*id)).collect::<Result<Vec<_>, _>>()?;
            let runs = ctx.tx.open_runs()?;
            for card in &cards {
                check_owner(ctx, card, &runs);
                self.check_gate(card);
            }
            check_limits(ctx, &runs);
            self.check_new(ctx, &cards);
            Ok(cards
                .iter()
                .filter(|card| !matches!(card.status(), Status::Done | Status::Archived))
                .map(|card| card.id)
                .collect())
        })
    }

    /// The latest `count` acknowledged writes of each kind are still there.
    pub(super) fn check_acknowledged(&self, world: &World, count: usize) {
        world.read(|ctx| {
            for (thread, id) in self.comments.iter().rev().take(count) {
                let comments = ctx.tx.comments(&BoardName::default(), *thread, u32::MAX)?;
                assert!(comments.iter().any(|comment| comment.id == *id), "comment {id} was lost");
            }
            for id in self.completions.iter().rev().take(count) {
                let run = ctx.run(*id)?;
                assert_eq!((run.status, run.summary.as_deref()), (RunStatus::Completed, Some("done")), "run {id}");
            }
            Ok(())
        });
    }

    /// No gated card gets past its gate without a check, and none that lands is done before it has.
    fn check_gate(&mut self, card: &Card) {
        match card.status() {
            Status::Triage | Status::Todo | Status::Scheduled | Status::Ready => {
                self.passed.remove(&card.id);
                self.overridden.remove(&card.id);
            }
            Status::Review | Status::Done if !self.overridden.contains(&card.id) => {
                let is_gated = card.checks_files() || card.spec.land;
                assert!(!is_gated || self.passed.contains(&card.id), "{} is {} unchecked", card.id, card.status());
                let must_have_landed = card.spec.land && card.status() == Status::Done;
                assert!(!must_have_landed || card.state.landed.is_some(), "{} is done, and has not landed", card.id);
            }
            _ => {}
        }
    }

    /// A card that lands by itself does so only after a check.
    pub(super) fn check_may_land(&self, card: &Card) {
        assert!(card.status() == Status::Done || self.passed.contains(&card.id), "{} lands unchecked", card.id);
    }

    fn check_new(&mut self, ctx: &ReadCtx, cards: &[Card]) {
        let mut caused: Vec<_> = cards[self.counted_cards..].iter().map(|card| card.lineage.tree).collect();
        self.counted_cards = cards.len();
        while let Some(run) = ctx.tx.run_record(RunId(self.last_run.0 + 1)).unwrap() {
            self.last_run = run.id;
            if matches!(run.kind(), RunKind::Child | RunKind::Reply) {
                caused.push(run.lineage.tree);
            }
            assert!(
                run.state.child().map_or(0, |child| child.depth) <= ctx.config.delegation.max_spawn_depth.get(),
                "run {} is too deep",
                run.id
            );
            if let Some(card) =
                run.card.filter(|_| matches!(run.kind(), RunKind::Work | RunKind::Claim) && run.status.is_open())
            {
                let is_done = |parent: &TaskId| ctx.card(*parent).unwrap().completed_at.is_some();
                assert!(ctx.tx.parents(card).unwrap().iter().all(is_done), "{card} started before its parents");
                assert!(run.kind() == RunKind::Claim || !ctx.tx.is_paused().unwrap(), "{card} started during a pause");
            }
        }
        for root in caused.into_iter().flatten() {
            let size = self.trees.entry(root).or_default();
            *size += 1;
            assert!(*size <= ctx.config.limits.max_tree_size, "the tree of run {root} outgrew its limit");
        }
    }
}

fn check_owner(ctx: &ReadCtx, card: &Card, runs: &[RunRecord]) {
    let owns = |run: &&RunRecord| match run.kind() {
        RunKind::Claim => run.status.is_open(),
        RunKind::Work | RunKind::Review | RunKind::Decompose | RunKind::Land => run.live,
        _ => false,
    };
    let owners: Vec<_> = runs.iter().filter(|run| run.card == Some(card.id)).filter(owns).collect();
    assert!(owners.len() <= 1, "{} has several live owners: {owners:#?}", card.id);
    for owner in owners.iter().filter(|run| run.status.is_open() && run.kind() != RunKind::Land) {
        assert_eq!(card.current_run, Some(owner.id), "{} is worked on by a run that does not hold it", card.id);
    }
    match card.current_run {
        Some(id) => assert!(ctx.run(id).unwrap().status.is_open(), "{} is held by the ended run {id}", card.id),
        None => assert_ne!(card.status(), Status::Running, "{} is running with no run", card.id),
    }
}

fn check_limits(ctx: &ReadCtx, runs: &[RunRecord]) {
    let is_agent = |run: &&RunRecord| run.live && !matches!(run.kind(), RunKind::Check | RunKind::Land);
    let agents: Vec<_> = runs.iter().filter(is_agent).collect();
    // When the middle of a chain dies, what is below it has been cancelled, and is in its ancestor's slot till it is gone.
    let is_cut_off = |run: &RunRecord| {
        let mut ancestors = std::iter::successors(run.parent(), |id| ctx.run(*id).unwrap().parent());
        !run.status.is_open() && ancestors.any(|id| !ctx.run(id).unwrap().live)
    };
    let agents: Vec<_> = agents.into_iter().filter(|run| !is_cut_off(run)).collect();
    let waiting_parents: HashSet<_> =
        agents.iter().filter_map(|run| run.parent()).filter(|id| agents.iter().any(|run| run.id == *id)).collect();
    assert!(
        agents.len() - waiting_parents.len() <= ctx.config.limits.max_running.get() as usize,
        "too many slots are in use"
    );

    let mut numbers = HashSet::new();
    for run in runs.iter().filter(|run| run.live && run.kind() != RunKind::Check) {
        assert!(numbers.insert(run.slot_number.unwrap()), "run {} has another's ports", run.id);
    }

    let mut children = HashMap::<_, u32>::new();
    for child in agents.iter().filter(|run| run.kind() == RunKind::Child) {
        *children.entry(&child.owner).or_default() += 1;
        let is_orphan = child.parent().is_some_and(|id| !ctx.run(id).unwrap().status.is_open());
        assert!(!(is_orphan && child.status.is_open()), "run {} outlived its parent", child.id);
    }
    let limit = ctx.config.delegation.max_concurrent_children.get();
    assert!(children.values().all(|count| *count <= limit), "a parent has too many children: {children:?}");
}
