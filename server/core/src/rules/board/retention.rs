//! Which workspaces, transcripts and events are no longer needed.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use ekiden_schemas::{Code, RunId, Timestamp, protocol::Workspace, run::RunKind};

use crate::{
    Result,
    model::RunRecord,
    rules::{
        common::{boards, globs},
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
}

#[derive(Debug)]
pub struct RemovableWorkspace {
    pub workspace: Workspace,
    /// Those of its card.
    pub deliverables: Vec<String>,
}

impl Removable {
    /// The first that is added for a path counts.
    pub(super) fn add_workspace(&mut self, workspace: Workspace, deliverables: &[String]) {
        let deliverables = deliverables.iter().map(|file| globs::relative(file).to_owned()).collect();
        self.workspaces.entry(workspace.path().to_owned()).or_insert(RemovableWorkspace { workspace, deliverables });
    }

    pub(super) fn add_run_files(&mut self, ctx: &ReadCtx, run: RunId) {
        self.paths.extend([ctx.home.run(run), ctx.home.saves_of(run)]);
    }

    pub(super) fn spare_folders_in_use(mut self, ctx: &ReadCtx) -> Result<Self> {
        let in_use = FoldersInUse::load(ctx)?;
        self.workspaces.retain(|path, _| !in_use.has_one_within(ctx, path));
        Ok(self)
    }
}

/// What `gc` may remove now.
pub fn due(ctx: &ReadCtx, transcript_days: Option<u32>) -> Result<Removable> {
    let is_older = |at: Option<Timestamp>, days: u64| at.is_some_and(|at| ctx.now.since(at) >= days * DAY);
    let transcript_days = transcript_days.unwrap_or(TRANSCRIPT_DAYS).into();
    let mut due = Removable::default();
    for board in ctx.tx.boards()? {
        ctx.tx.each_run(&board.slug, |run| {
            if !run.is_over() {
                return Ok(());
            }
            if run.kind() != RunKind::Claim && is_older(run.ended_at, transcript_days) {
                due.add_run_files(ctx, run.id);
            }
            let Some(workspace) = run.workspace().filter(|workspace| workspace.is_ours()) else { return Ok(()) };
            let mut idle_since = run.ended_at;
            let mut deliverables = Vec::new();
            if let Some(id) = run.card.filter(|_| run.kind() == RunKind::Work) {
                let card = ctx.card(id)?;
                let runs = ctx.tx.runs_of_card(id)?;
                if card.is_open() || !runs.iter().all(RunRecord::is_over) {
                    return Ok(());
                }
                idle_since = runs.iter().filter_map(|run| run.ended_at).max().max(card.completed_at);
                deliverables = card.spec.deliverables;
            }
            if workspace.worktree().is_some() || is_older(idle_since, SCRATCH_DAYS) {
                due.add_workspace(workspace.clone(), &deliverables);
            }
            Ok(())
        })?;
    }
    due.spare_folders_in_use(ctx)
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
