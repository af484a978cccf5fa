//! Which workspaces and transcripts are no longer needed.

use ekiden_schemas::{RunId, Timestamp, card::Status, run::RunKind};

use crate::{Result, ctx::Ctx, model::Workspace};

const DAY: u64 = 24 * 60 * 60;
const SCRATCH_DAYS: u64 = 7;
const TRANSCRIPT_DAYS: u32 = 30;

/// What may go. A worktree among these still stays if it holds uncommitted or unmerged work.
#[derive(Debug, Default)]
pub(crate) struct Due {
    pub(crate) workspaces: Vec<Workspace>,
    pub(crate) runs: Vec<RunId>,
}

pub(crate) fn due(ctx: &Ctx, transcript_days: Option<u32>) -> Result<Due> {
    let is_older = |at: Option<Timestamp>, days: u64| at.is_some_and(|at| ctx.now.since(at) >= days * DAY);
    let mut due = Due::default();
    for board in ctx.tx.boards()? {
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
            let mut idle_since = run.ended_at;
            if let Some(id) = run.card.filter(|_| run.kind == RunKind::Work) {
                let (card, runs) = (ctx.card(id)?, ctx.tx.runs_of_card(id)?);
                if !matches!(card.status, Status::Done | Status::Archived)
                    || !runs.iter().all(crate::model::RunRecord::is_over)
                {
                    return Ok(());
                }
                idle_since = runs.iter().filter_map(|run| run.ended_at).max().max(card.completed_at);
            }
            if workspace.repository.is_some() || is_older(idle_since, SCRATCH_DAYS) {
                due.workspaces.push(workspace);
            }
            Ok(())
        })?;
    }
    due.workspaces.sort_by(|a, b| a.path.cmp(&b.path));
    due.workspaces.dedup_by(|a, b| a.path == b.path);
    Ok(due)
}
