//! Frees disk that nobody needs any more, with no `gc`.

use ekiden_core::rules::board::retention::{self, RemovableWorkspace};
use ekiden_runner::workspace::{Finished, Removal};
use ekiden_schemas::{BoardName, TaskId};

use super::Engine;
use crate::Result;

/// None unless the workspace is a worktree.
pub(crate) fn finished_worktree(removable: &RemovableWorkspace) -> Option<Finished<'_>> {
    let RemovableWorkspace { workspace, deliverables, has_landed, .. } = removable;
    Some(Finished { worktree: workspace.worktree()?, deliverables, has_landed: *has_landed })
}

impl Engine {
    /// Removes the worktree of a card that has landed, unless it holds more. What stays is left for `gc`.
    pub(crate) fn remove_if_landed(&self, board: &BoardName, card: TaskId) -> Result<()> {
        let landed = self.read(&self.own_scope()?, |ctx| retention::landed_worktree(ctx, card))?;
        let own = landed.as_ref().filter(|found| found.workspace.path().starts_with(self.home.workspaces()));
        let Some(worktree) = own.and_then(finished_worktree) else { return Ok(()) };
        worktree.put_away(&self.home, board, own.and_then(|own| own.last_run)).map(drop)
    }

    /// Removes the build output of a card, if it is archived and its runs are over. What fails is left for `gc`.
    pub(crate) fn free_if_archived(&self, card: TaskId) {
        let free = || -> Result<()> {
            let abandoned = self.read(&self.own_scope()?, |ctx| retention::abandoned_worktree(ctx, card))?;
            let own = abandoned.as_ref().filter(|found| found.workspace.path().starts_with(self.home.workspaces()));
            own.and_then(finished_worktree)
                .map(|worktree| worktree.free_build_output(Removal::ForReal))
                .transpose()
                .map(drop)
        };
        if let Err(refusal) = free() {
            tracing::warn!(%card, %refusal, "build output was not removed");
        }
    }
}
