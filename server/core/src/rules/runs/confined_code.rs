//! Which repositories and folders hold code that a confined agent wrote. Whatever runs that code is confined too.
//!
//! Commits travel by landing, by merging, and by cards that build on them, so a whole repository counts.

use std::path::{Path, PathBuf};

use ekiden_schemas::{config::Toolset, protocol::Workspace};

use crate::{
    Result,
    model::RunRecord,
    rules::context::{Ctx, ReadCtx},
};

/// Whether a program that is started in `folder` may run such code.
pub(crate) fn is_in(ctx: &ReadCtx, folder: &Path) -> Result<bool> {
    for place in [ctx.machine.resolve(folder)].into_iter().chain(ctx.machine.repository(folder)) {
        if ctx.tx.overlaps_confined_folder(&place)? {
            return Ok(true);
        }
    }
    Ok(false)
}

/// The user's own folders that a confined agent could write to. The runner distrusts all that ekiden made in any case.
pub(crate) fn edited_folders(ctx: &ReadCtx) -> Result<Vec<PathBuf>> {
    ctx.tx.edited_folders(&ctx.machine.resolve(&ctx.home.workspaces()))
}

/// Records where such code can get to through a run that is about to start its agent.
pub(crate) fn record(ctx: &Ctx, run: &RunRecord) -> Result<()> {
    let agent = run.state.agent().filter(|agent| agent.is_confined && agent.profile.has(Toolset::Edit));
    let Some(folder) = agent.and(run.workspace()).map(Workspace::path) else { return Ok(()) };
    ctx.tx.add_edited_folder(&ctx.machine.resolve(folder))?;
    if let Some(repository) = ctx.machine.repository(folder) {
        ctx.tx.add_reached_folder(&repository)?;
    }
    // A parent takes its child's work into its own folder.
    let parent = run.parent().map(|id| ctx.run(id)).transpose()?;
    if let Some(workspace) = parent.as_ref().and_then(RunRecord::workspace) {
        ctx.tx.add_reached_folder(&ctx.machine.resolve(workspace.path()))?;
    }
    Ok(())
}
