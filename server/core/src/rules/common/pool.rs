//! On which machine a run is to start: this one, or a worker that has what it needs.

use std::{
    cell::OnceCell,
    collections::{HashMap, HashSet},
    path::Path,
};

use ekiden_schemas::{
    BoardName, Code, Refusal, RunId, TaskId,
    card::{Status, WorkspaceKind},
    protocol::{Workspace, worker_of},
    run::{RunKind, RunStatus},
};

use super::{
    boards,
    holds::{self, Holds, Obstacle},
    profiles,
};
use crate::{
    Result,
    model::{Card, Lineage, ResolvedProfile, RunInput, RunRecord, Site, WorkerRecord},
    rules::context::ReadCtx,
};

/// The workers, and what is at work on each. Nothing is read until it is asked for.
#[derive(Default)]
pub(crate) struct Pool {
    has_workers: OnceCell<bool>,
    workers: OnceCell<Vec<WorkerRecord>>,
    holds: OnceCell<Holds>,
    /// Each profile that has a run on a worker, [by its name there](holds::name_on).
    busy_profiles: HashSet<String>,
    /// The worker of each live run that is on one.
    places: HashMap<RunId, String>,
    taken_slots: HashMap<String, u32>,
    /// The runs that have lent their slot to a child.
    lenders: HashSet<RunId>,
}

/// Which workers may have a run.
enum Place {
    /// This one, as the run shares a folder with another there.
    Beside(String),
    /// This one while it can, as it has the card's folder.
    Staying(String),
    /// The same for a folder whose files no commit holds. It moves only once that worker is offline.
    Holding(String),
    /// Any, and this one for choice.
    Any(Option<String>),
}

struct Demand<'a> {
    place: Place,
    board: &'a BoardName,
    needs_repository: bool,
    /// None for a check or a landing, which takes no slot.
    profile: Option<&'a mut ResolvedProfile>,
    lineage: &'a Lineage,
    parent: Option<RunId>,
}

impl From<Refusal> for Obstacle {
    fn from(refusal: Refusal) -> Self {
        Self::passing(refusal.to_string())
    }
}

impl Pool {
    pub(crate) fn load(ctx: &ReadCtx) -> Result<Self> {
        Ok(if ctx.tx.has_workers()? { Self::with_runs(&ctx.tx.active_runs()?) } else { Self::default() })
    }

    pub(crate) fn with_runs(active: &[RunRecord]) -> Self {
        let mut pool = Self::default();
        for run in active.iter().filter(|run| run.live) {
            let Some(worker) = &run.worker else { continue };
            pool.places.insert(run.id, worker.clone());
            if run.state.agent().is_some() {
                pool.take_slot(worker, &run.profile, run.parent());
            }
        }
        pool
    }

    /// As on one machine, a parent lends its slot to its first child.
    pub(crate) fn take_slot(&mut self, worker: &str, profile: &str, parent: Option<RunId>) {
        self.busy_profiles.insert(holds::name_on(profile, Some(worker)));
        if !parent.is_some_and(|parent| self.lenders.insert(parent)) {
            *self.taken_slots.entry(worker.to_owned()).or_default() += 1;
        }
    }

    pub(crate) fn holds(&self, ctx: &ReadCtx) -> Result<&Holds> {
        cached(&self.holds, || Holds::load(ctx))
    }

    /// The worker for an agent that works on a card, reviews it or splits it. None for this machine. The profile is
    /// given that worker's agent.
    pub(crate) fn for_card(
        &self,
        ctx: &ReadCtx,
        card: &Card,
        profile: &mut ResolvedProfile,
    ) -> Result<Option<String>, Obstacle> {
        let Some(place) = place_of_card(ctx, card)? else {
            self.holds(ctx)?.check(profile, &card.lineage, None)?;
            return here(ctx, profile);
        };
        let needs_repository = card.workspace_kind == WorkspaceKind::Worktree;
        let lineage = &card.lineage;
        self.choose(
            ctx,
            Demand { place, board: &card.board, needs_repository, profile: Some(profile), lineage, parent: None },
        )
    }

    /// The same for a queued run, with a profile if it has an agent.
    pub(crate) fn for_run(
        &self,
        ctx: &ReadCtx,
        run: &RunRecord,
        profile: Option<&mut ResolvedProfile>,
    ) -> Result<Option<String>, Obstacle> {
        let Some((place, needs_repository)) = self.place_of_run(ctx, run)? else {
            profile.map_or(Ok(()), |profile| self.holds(ctx)?.check(profile, &run.lineage, None))?;
            return may_be_here(ctx).map(|()| None);
        };
        let parent = run.parent();
        self.choose(ctx, Demand { place, board: &run.board, needs_repository, profile, lineage: &run.lineage, parent })
    }

    /// Also tells whether the run needs the board's repository.
    fn place_of_run(&self, ctx: &ReadCtx, run: &RunRecord) -> Result<Option<(Place, bool)>> {
        if !ctx.config.is_on_workers(&run.board) && !*cached(&self.has_workers, || ctx.tx.has_workers())? {
            return Ok(None);
        }
        let beside = |worker: String| (Place::Beside(worker), false);
        let card = || run.card.map(|id| ctx.card(id)).transpose();
        Ok(match (run.kind(), run.owner.run()) {
            (RunKind::Land, _) => {
                card()?.as_ref().and_then(Card::worker).map(|worker| (Place::Any(Some(worker.to_owned())), true))
            }
            (_, Some(owner)) => match self.places.get(&owner) {
                Some(worker) => Some(beside(worker.clone())),
                // Whoever asked may have ended, and a reply needs no folder of theirs.
                None => ctx.run(owner)?.worker.map(|worker| (Place::Staying(worker), false)),
            },
            (RunKind::Check, None) => {
                let workspace = ctx.tx.submission(run.id)?.workspace;
                workspace.and_then(|workspace| Some((place_of_folder(&workspace)?, workspace.worktree().is_some())))
            }
            (RunKind::Reply, None) => {
                let place = match card()? {
                    Some(card) => place_of_card(ctx, &card)?.map(|_| Place::Any(card.worker().map(str::to_owned))),
                    None => ctx.config.is_on_workers(&run.board).then_some(Place::Any(None)),
                };
                place.zip(Some(boards::existing(ctx, &run.board)?.repository))
            }
            (RunKind::Child, None) if ctx.config.has_shared_store() => {
                let earlier = run.workspace().and_then(|workspace| worker_of(workspace.path()));
                let is_scratch = matches!(ctx.tx.run_input(run.id)?, Some(RunInput::Child(input)) if matches!(input.site, Site::Scratch));
                Some(earlier.map_or((Place::Any(None), !is_scratch), |worker| beside(worker.to_owned())))
            }
            // A child works in its caller's folder, or leaves its result there.
            _ => None,
        })
    }

    fn choose(&self, ctx: &ReadCtx, demand: Demand) -> Result<Option<String>, Obstacle> {
        let workers = cached(&self.workers, || ctx.tx.workers_with_lease())?;
        let named = |name: &String| workers.iter().find(|worker| worker.name == *name);
        let fits = |worker: &&WorkerRecord| {
            !worker.is_drained
                && worker.offer.slots > 0
                && worker.sees(demand.board)
                && (!demand.needs_repository || worker.offer.repositories.contains_key(demand.board))
                && demand.profile.as_ref().is_none_or(|profile| played_on(ctx, worker, profile, demand.lineage).is_ok())
        };
        let holds = self.holds(ctx)?;
        let hold_on = |worker: &WorkerRecord| {
            let profile = played_on(ctx, worker, demand.profile.as_ref()?, demand.lineage).ok()?;
            holds.check(&profile, demand.lineage, Some(&worker.name)).err()
        };
        let is_on_trial = |worker: &WorkerRecord| {
            let name = demand.profile.as_ref().map(|profile| holds::name_on(&profile.name, Some(&worker.name)));
            name.is_some_and(|name| holds.failing.contains(&name) && self.busy_profiles.contains(&name))
        };
        let taken = |worker: &WorkerRecord| self.taken_slots.get(&worker.name).copied().unwrap_or_default();
        let has_slot = |worker: &&WorkerRecord| {
            let borrows_slot = demand.parent.is_some_and(|parent| !self.lenders.contains(&parent));
            !is_on_trial(worker) && (demand.profile.is_none() || borrows_slot || taken(worker) < worker.offer.slots)
        };
        let bound = match &demand.place {
            Place::Beside(name) => {
                Some(named(name).ok_or_else(|| Obstacle::passing(format!("The worker `{name}` is offline.")))?)
            }
            // A quota or an outage passes, so the card waits with its uncommitted work. A lapsed login does not.
            Place::Staying(name) => {
                named(name).filter(fits).filter(|worker| !hold_on(worker).is_some_and(|hold| hold.needs_someone))
            }
            Place::Holding(name) => named(name).filter(|worker| worker.sees(demand.board)),
            Place::Any(_) => None,
        };
        let worker = if let Some(worker) = bound {
            if let Some(hold) = hold_on(worker) {
                return Err(hold);
            }
            if !has_slot(&worker) {
                return Err(Obstacle::passing(format!(
                    "It waits for a slot on `{}`, which has its folder.",
                    worker.name
                )));
            }
            worker
        } else {
            let fitting = || workers.iter().filter(fits);
            let mut unheld = fitting().filter(|worker| hold_on(worker).is_none()).peekable();
            unheld.peek().ok_or_else(|| fitting().find_map(hold_on).unwrap_or_else(|| no_worker(&demand)))?;
            let is_preferred =
                |worker: &WorkerRecord| matches!(&demand.place, Place::Any(Some(name)) if *name == worker.name);
            let free = unheld.filter(has_slot).filter(|worker| worker.is_reachable(ctx.now));
            free.min_by_key(|worker| {
                (!is_preferred(worker), u64::from(taken(worker)) * 1000 / u64::from(worker.offer.slots))
            })
            .ok_or_else(|| Obstacle::passing("Every worker that could run it is busy or out of reach."))?
        };
        if let Some(profile) = demand.profile {
            *profile = played_on(ctx, worker, profile, demand.lineage)
                .map_err(|refusal| Obstacle::lasting(refusal.words(ctx.reader)))?;
        }
        Ok(Some(worker.name.clone()))
    }
}

/// This machine, unless only a worker has the agent.
fn here(ctx: &ReadCtx, profile: &ResolvedProfile) -> Result<Option<String>, Obstacle> {
    may_be_here(ctx)?;
    if ctx.config.uses_workers() {
        let lacking = |refusal: Refusal| {
            Obstacle::lasting(refusal.context("It is to run on the server's own machine.").words(ctx.reader))
        };
        profiles::installed_here(ctx, &profile.agent).map_err(lacking)?;
    }
    Ok(None)
}

fn may_be_here(ctx: &ReadCtx) -> Result<(), Obstacle> {
    if ctx.config.has_shared_store() {
        return Err(Obstacle::lasting(
            "It needs a folder or a branch of the server's, and with PostgreSQL a server starts no run. Have a worker \
             do it, in a worktree or scratch. If its board has no repository, give it the server's clone with \
             `ekiden kanban boards create BOARD --default-workdir CLONE`.",
        ));
    }
    Ok(())
}

fn cached<T>(cell: &OnceCell<T>, read: impl FnOnce() -> Result<T>) -> Result<&T> {
    match cell.get() {
        Some(value) => Ok(value),
        None => read().map(|value| cell.get_or_init(|| value)),
    }
}

fn no_worker(demand: &Demand) -> Obstacle {
    let agent = demand.profile.as_ref().map(|profile| format!(" and the agent `{}`", profile.agent));
    let repository = if demand.needs_repository { ", its repository" } else { "" };
    Obstacle::lasting(format!(
        "No worker is taking work that has a token for the board `{}`{repository}{}. Start one with `ekiden worker`; \
         `ekiden workers` shows what each has.",
        demand.board,
        agent.unwrap_or_default(),
    ))
}

fn place_of_folder(workspace: &Workspace) -> Option<Place> {
    let worker = worker_of(workspace.path())?.to_owned();
    Some(if workspace.worktree().is_some() { Place::Staying(worker) } else { Place::Holding(worker) })
}

/// None for this machine. A card that has been worked on stays on its side, and one that names a folder, a branch or
/// another repository means this machine's.
fn place_of_card(ctx: &ReadCtx, card: &Card) -> Result<Option<Place>> {
    if card.workspace_kind == WorkspaceKind::Dir {
        return Ok(None);
    }
    if let Some(workspace) = &card.state.workspace {
        return Ok(place_of_folder(workspace));
    }
    if !ctx.config.is_on_workers(&card.board) || card.spec.branch.is_some() {
        return Ok(None);
    }
    let is_portable = card.workspace_kind == WorkspaceKind::Scratch || {
        let board = boards::existing(ctx, &card.board)?;
        let is_boards = |folder: &Path| ctx.machine.repository(folder) == board.folder;
        board.repository && card.workspace_path.as_deref().is_none_or(is_boards)
    };
    Ok(is_portable.then_some(Place::Any(None)))
}

/// A profile with the agent that plays it on a worker, or why none does.
pub(crate) fn played_on(
    ctx: &ReadCtx,
    worker: &WorkerRecord,
    profile: &ResolvedProfile,
    lineage: &Lineage,
) -> Result<ResolvedProfile> {
    let offered = |name: &String| worker.offer.agents.get(name).map(|agent| (name.clone(), agent));
    let is_any_agent = || ctx.config.default_agent.is_none() && profiles::own_agent(ctx, &profile.name).is_none();
    let found =
        offered(&profile.agent).or_else(|| offered(worker.offer.default_agent.as_ref().filter(|_| is_any_agent())?));
    let (name, agent) = found.ok_or_else(|| {
        Code::Unavailable
            .because(format!("The worker `{}` has no agent `{}`.", worker.name, profile.agent))
            .next("Install it there, or use another profile.")
    })?;
    if !agent.can_be_confined && !agent.is_configured {
        profiles::check_may_be_unconfined(ctx, &profile.name, &name, lineage)?;
    }
    Ok(ResolvedProfile { agent: name, is_opaque: agent.is_opaque, ..profile.clone() })
}

/// The worker that the caller's run is on.
pub(crate) fn callers_worker(ctx: &ReadCtx) -> Result<Option<WorkerRecord>> {
    let name = ctx.caller.workspace.as_deref().and_then(worker_of);
    Ok(name.map(|name| ctx.tx.worker(name)).transpose()?.flatten())
}

/// For each reason why no machine can take some of a board's work, the first card that waits for it.
pub(crate) fn without_worker(ctx: &ReadCtx, board: &BoardName, limit: usize) -> Result<Vec<(TaskId, String)>> {
    let runs = ctx.tx.active_runs()?;
    let pool = Pool::with_runs(&runs);
    let mut found: Vec<(TaskId, String)> = Vec::new();
    let mut note = |card: Option<TaskId>, placed: Result<_, Obstacle>| {
        // `status` lists the holds by themselves.
        let is_new = |obstacle: &Obstacle| {
            obstacle.needs_someone && !obstacle.is_hold && found.iter().all(|(_, why)| *why != obstacle.reason)
        };
        let reason = placed.err().filter(is_new).map(|obstacle| obstacle.reason);
        found.extend(card.zip(reason));
    };
    for status in [Status::Ready, Status::Review] {
        for card in ctx.tx.cards_in(board, status, limit, |card| Ok(card.current_run.is_none()))? {
            let name = if status == Status::Ready {
                profiles::worker_of(ctx, &card)
            } else {
                profiles::reviewer_of(ctx, &card)
            };
            if let Some(mut profile) = name.and_then(|name| profiles::resolve(ctx, name, &card.lineage).ok()) {
                note(Some(card.id), pool.for_card(ctx, &card, &mut profile));
            }
        }
    }
    for run in runs.iter().filter(|run| run.board == *board && run.status == RunStatus::Queued) {
        let mut profile = run.state.agent().map(|agent| agent.profile.clone());
        note(run.card, pool.for_run(ctx, run, profile.as_mut()));
    }
    Ok(found)
}
