//! Which workspaces, transcripts and events are no longer needed.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use ekiden_schemas::{
    Code, Commit, RunId, TaskId, Timestamp,
    card::Status,
    event::Change,
    protocol::{Workspace, worker_of},
    run::RunKind,
};

use crate::{
    Result,
    model::{Card, RunRecord},
    rules::{
        common::boards,
        context::{Ctx, ReadCtx},
    },
};

const DAY: u64 = 24 * 60 * 60;
const SCRATCH_DAYS: u64 = 7;
const TRANSCRIPT_DAYS: u32 = 30;

/// What may be removed from the home.
#[derive(Debug, Default)]
pub struct Removable {
    /// By path. A worktree among these still stays if it holds uncommitted or unmerged work.
    pub workspaces: BTreeMap<PathBuf, RemovableWorkspace>,
    /// Other files and folders.
    pub paths: Vec<PathBuf>,
    /// A save among those stays if it is younger than this, as it is if `gc` has only just made it.
    pub save_days: u32,
    /// Whether the folders that are kept only to spare a cold build may go too.
    pub warm_folders: bool,
    /// The slot numbers of live runs, whose ports and services no late teardown may touch.
    pub slots_in_use: Vec<u16>,
    pub(super) runs: Vec<SweptRun>,
}

/// A run that no later `gc` need look at, once its workspace is gone.
#[derive(Debug)]
pub(super) struct SweptRun {
    id: RunId,
    workspace: Option<PathBuf>,
    keeps_files: bool,
}

#[derive(Debug)]
pub struct RemovableWorkspace {
    pub workspace: Workspace,
    /// None for a child's.
    pub card: Option<TaskId>,
    pub deliverables: Vec<String>,
    pub has_landed: bool,
    /// The run in whose save its ignored files are kept. None if its card is deleted.
    pub last_run: Option<RunId>,
    /// Whether its build output is to go, if the rest has to stay.
    pub is_abandoned: bool,
}

impl Removable {
    /// The first that is added for a path counts. A card has the latest record of its own.
    pub(super) fn add_workspace(&mut self, workspace: Workspace, card: Option<&Card>) {
        // A worker removes its own.
        if worker_of(workspace.path()).is_some() {
            return;
        }
        let current = card
            .and_then(|card| card.state.workspace.clone())
            .filter(|own| own.is_ours() && own.path() == workspace.path());
        self.workspaces.entry(workspace.path().to_owned()).or_insert(RemovableWorkspace {
            card: card.filter(|_| current.is_some()).map(|card| card.id),
            deliverables: card.map(|card| card.spec.deliverables.clone()).unwrap_or_default(),
            has_landed: current.is_some() && card.is_some_and(|card| card.state.landed.is_some()),
            last_run: None,
            is_abandoned: card.is_some_and(|card| card.status() == Status::Archived),
            workspace: current.unwrap_or(workspace),
        });
    }

    pub(super) fn add_run_files(&mut self, ctx: &ReadCtx, run: RunId) {
        self.paths.extend([ctx.home.run(run), ctx.home.saves_of(run)]);
    }

    pub(super) fn spare_folders_in_use(mut self, ctx: &ReadCtx) -> Result<Self> {
        let in_use = FoldersInUse::load(ctx)?;
        self.workspaces.retain(|path, _| !in_use.has_one_within(ctx, path));
        let live = ctx.tx.active_runs()?.into_iter().filter(|run| run.live);
        self.slots_in_use = live.filter_map(|run| run.slot_number).collect();
        Ok(self)
    }
}

fn is_older(ctx: &ReadCtx, at: Option<Timestamp>, days: u64) -> bool {
    at.is_some_and(|at| ctx.now.since(at) >= days * DAY)
}

/// Whether a finished scratch folder has been kept for long enough.
pub(crate) fn is_scratch_due(ctx: &ReadCtx, idle_since: Option<Timestamp>) -> bool {
    is_older(ctx, idle_since, SCRATCH_DAYS)
}

/// What `gc` may remove now.
pub fn due(ctx: &ReadCtx, transcript_days: Option<u32>) -> Result<Removable> {
    let transcript_days = transcript_days.unwrap_or(TRANSCRIPT_DAYS);
    let ended_by = Timestamp(ctx.now.0 - i64::from(transcript_days) * 24 * 60 * 60);
    let active = ctx.tx.active_runs()?;
    let is_checking = active.iter().any(|run| run.live && matches!(run.kind(), RunKind::Check | RunKind::Land));
    let mut due = Removable { warm_folders: !is_checking, save_days: transcript_days, ..Removable::default() };
    for run in ctx.tx.runs_to_sweep(ended_by)?.into_iter().filter(RunRecord::is_over) {
        let keeps_files = !is_older(ctx, run.ended_at, transcript_days.into());
        if !keeps_files {
            due.add_run_files(ctx, run.id);
        }
        let workspace = run.workspace().filter(|workspace| workspace.is_ours());
        due.runs.push(SweptRun {
            id: run.id,
            workspace: workspace.map(|workspace| workspace.path().to_owned()),
            keeps_files,
        });
        let Some(workspace) = workspace else { continue };
        let card = run.card.filter(|_| run.kind() == RunKind::Work).map(|id| ctx.card(id)).transpose()?;
        let mut idle_since = run.ended_at;
        if let Some(card) = &card {
            if card.is_open() || active.iter().any(|run| run.card == Some(card.id)) {
                continue;
            }
            idle_since =
                ctx.tx.runs_of_card(card.id)?.iter().filter_map(|run| run.ended_at).max().max(card.completed_at);
        }
        if workspace.worktree().is_some() || is_scratch_due(ctx, idle_since) {
            due.add_workspace(workspace.clone(), card.as_ref());
            if let Some(added) = due.workspaces.get_mut(workspace.path()) {
                added.last_run = added.last_run.max(Some(run.id));
            }
        }
    }
    due.spare_folders_in_use(ctx)
}

/// The worktree of an archived card, once nothing is at work there.
pub fn abandoned_worktree(ctx: &ReadCtx, id: TaskId) -> Result<Option<RemovableWorkspace>> {
    idle_worktree(ctx, ctx.tx.card(id)?.filter(|card| card.status() == Status::Archived))
}

/// The same for a card that has landed.
pub fn landed_worktree(ctx: &ReadCtx, id: TaskId) -> Result<Option<RemovableWorkspace>> {
    idle_worktree(ctx, ctx.tx.card(id)?.filter(|card| !card.is_open() && card.state.landed.is_some()))
}

fn idle_worktree(ctx: &ReadCtx, card: Option<Card>) -> Result<Option<RemovableWorkspace>> {
    let Some(card) = card else { return Ok(None) };
    let Some(workspace) = card.state.workspace.clone().filter(|own| own.worktree().is_some()) else { return Ok(None) };
    if !ctx.tx.active_runs_of_card(card.id)?.is_empty() {
        return Ok(None);
    }
    let mut removable = Removable::default();
    removable.add_workspace(workspace, Some(&card));
    let idle = removable.spare_folders_in_use(ctx)?.workspaces.into_values().next();
    Ok(idle.map(|idle| RemovableWorkspace { last_run: card.state.finished_by, ..idle }))
}

/// Records that someone else has brought a done card's work onto a branch, as of `commit`. That is
/// its target, or has taken its target's place.
pub fn note_merged(ctx: &Ctx, id: TaskId, branch: String, commit: Commit) -> Result<()> {
    let is_unlanded = |card: &Card| card.completed_at.is_some() && card.state.landed.is_none();
    let Some(mut card) = ctx.tx.card(id)?.filter(is_unlanded) else { return Ok(()) };
    card.state.uncommitted.clear();
    if card.state.workspace.as_ref().and_then(Workspace::git).is_some_and(|git| git.new_head().is_some()) {
        card.state.target = Some(branch.clone());
        ctx.log_card(&card, &Change::Landed { branch, commit: commit.to_string() })?;
        card.state.landed = Some(commit);
    }
    ctx.tx.save_card(&card)
}

/// Where runs are at work, and where unfinished cards are to be worked on.
pub struct FoldersInUse(Vec<PathBuf>);

impl FoldersInUse {
    pub fn load(ctx: &ReadCtx) -> Result<Self> {
        let runs = ctx.tx.active_runs()?;
        let at_work =
            runs.iter().filter_map(RunRecord::workspace).map(|workspace| ctx.machine.resolve(workspace.path()));
        Ok(Self(at_work.chain(ctx.tx.named_folders()?).collect()))
    }

    pub(crate) fn has_one_within(&self, ctx: &ReadCtx, folder: &Path) -> bool {
        let folder = ctx.machine.resolve(folder);
        self.0.iter().any(|used| used.starts_with(&folder))
    }
}

/// Forgets what was recorded of those workspaces that are gone.
pub fn forget_removed(ctx: &Ctx, removable: &Removable) -> Result<()> {
    for run in
        removable.runs.iter().filter(|run| run.workspace.as_ref().is_none_or(|path| !ctx.machine.is_folder(path)))
    {
        let has_files =
            [ctx.home.run(run.id), ctx.home.saves_of(run.id)].iter().any(|path| ctx.machine.is_folder(path));
        ctx.tx.mark_swept(run.id, run.keeps_files || has_files)?;
    }
    let mut gone = removable.workspaces.keys().filter(|path| !ctx.machine.is_folder(path));
    gone.try_for_each(|path| ctx.tx.forget_confined_folder(&ctx.machine.resolve(path)))
}

/// Deletes the events of done and archived cards and of their runs that are at least `days` old, and gives their number.
pub fn prune_events(ctx: &Ctx, days: u32) -> Result<u64> {
    if !ctx.caller.is_person() {
        return Err(Code::Forbidden.because("Only a person deletes events.").next("Leave `event_retention_days` out."));
    }
    let before = Timestamp(ctx.now.0 - i64::from(days) * 24 * 60 * 60);
    boards::visible(ctx)?.iter().map(|board| ctx.tx.delete_finished_events(&board.slug, before)).sum()
}
