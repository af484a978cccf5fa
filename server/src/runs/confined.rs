//! Which repositories and folders hold code that a confined agent wrote. Whatever runs that code is confined too.
//!
//! Commits travel by landing, by merging, and by cards that build on them, so a whole repository counts.

use std::path::Path;

use ekiden_schemas::config::Toolset;

use crate::{Result, ctx::Ctx, model::RunRecord};

/// Whether a program that is started in `folder` may run such code.
pub(crate) fn holds_code(ctx: &Ctx, folder: &Path) -> Result<bool> {
    for place in [ctx.machine.resolve(folder)].into_iter().chain(ctx.machine.repository(folder)) {
        if ctx.tx.overlaps_confined_folder(&place)? {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Whether a confined agent may have written to this very folder. From the user's home folder down, it could write to
/// no folder of programs.
pub(crate) fn may_be_edited(ctx: &Ctx, folder: &Path, user_home: &Path) -> Result<bool> {
    let (folder, user_home) = (ctx.machine.resolve(folder), ctx.machine.resolve(user_home));
    for above in folder.ancestors().take_while(|above| !user_home.starts_with(above)) {
        if ctx.tx.is_edited_folder(above)? {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Records where such code can get to through a confined run that is about to work in `folder`.
pub(crate) fn note(ctx: &Ctx, run: &RunRecord, folder: &Path) -> Result<()> {
    let toolsets = run.state.staffing.as_ref().map(|staffing| &staffing.profile.toolsets);
    if !toolsets.is_some_and(|toolsets| toolsets.contains(&Toolset::Edit)) {
        return Ok(());
    }
    ctx.tx.add_confined_folder(&ctx.machine.resolve(folder), true)?;
    // A parent takes its child's work into its own folder.
    let parent = run.parent().map(|id| ctx.run(id)).transpose()?.and_then(|parent| parent.state.workspace);
    let parents_folder = parent.map(|workspace| ctx.machine.resolve(&workspace.path));
    ctx.machine
        .repository(folder)
        .into_iter()
        .chain(parents_folder)
        .try_for_each(|reached| ctx.tx.add_confined_folder(&reached, false))
}
