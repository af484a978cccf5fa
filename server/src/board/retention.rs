//! Which workspaces and transcripts are no longer needed.

use std::path::PathBuf;

use ekiden_schemas::{BoardName, RunId, Timestamp, card::Status, run::RunKind};

use crate::{Result, ctx::Ctx, model::Workspace};

const DAY: u64 = 24 * 60 * 60;
const SCRATCH_DAYS: u64 = 7;
const TRANSCRIPT_DAYS: u32 = 30;

/// What may go. A worktree among these still stays if it holds uncommitted or unmerged work.
#[derive(Debug, Default)]
pub(crate) struct Due {
    /// Each with its card's deliverables.
    pub(crate) workspaces: Vec<(Workspace, Vec<String>)>,
    pub(crate) runs: Vec<RunId>,
}

pub(crate) fn due(ctx: &Ctx, transcript_days: Option<u32>) -> Result<Due> {
    let is_older = |at: Option<Timestamp>, days: u64| at.is_some_and(|at| ctx.now.since(at) >= days * DAY);
    let mut due = Due::default();
    for board in ctx.tx.boards()? {
        let in_use = folders_in_use(ctx, &board.slug)?;
        ctx.tx.each_run(&board.slug, |run| {
            if run.is_over()
                && run.kind != RunKind::Claim
                && is_older(run.ended_at, transcript_days.unwrap_or(TRANSCRIPT_DAYS).into())
            {
                due.runs.push(run.id);
            }
            let Some(workspace) = run.state.workspace.clone().filter(|workspace| workspace.made && run.is_over())
            else {
                return Ok(());
            };
            let (mut idle_since, mut deliverables) = (run.ended_at, Vec::new());
            if let Some(id) = run.card.filter(|_| run.kind == RunKind::Work) {
                let (card, runs) = (ctx.card(id)?, ctx.tx.runs_of_card(id)?);
                if !matches!(card.status, Status::Done | Status::Archived)
                    || !runs.iter().all(crate::model::RunRecord::is_over)
                {
                    return Ok(());
                }
                idle_since = runs.iter().filter_map(|run| run.ended_at).max().max(card.completed_at);
                deliverables = card.spec.deliverables;
            }
            let is_used = in_use.iter().any(|folder| folder.starts_with(ctx.machine.resolve(&workspace.path)));
            if !is_used && (workspace.repository.is_some() || is_older(idle_since, SCRATCH_DAYS)) {
                due.workspaces.push((workspace, deliverables));
            }
            Ok(())
        })?;
    }
    due.workspaces.sort_by(|a, b| a.0.path.cmp(&b.0.path));
    due.workspaces.dedup_by(|a, b| a.0.path == b.0.path);
    Ok(due)
}

/// Where runs are at work, and where unfinished cards are to.
pub(crate) fn folders_in_use(ctx: &Ctx, board: &BoardName) -> Result<Vec<PathBuf>> {
    let at_work = ctx.tx.active_runs()?.into_iter().filter_map(|run| run.state.workspace);
    Ok(at_work.map(|workspace| ctx.machine.resolve(&workspace.path)).chain(ctx.tx.named_folders(board)?).collect())
}
