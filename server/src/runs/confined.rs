//! Which folders hold code that a confined agent wrote. Whatever runs that code is confined too.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
};

use ekiden_schemas::{config::Toolset, run::RunKind};

use crate::{Result, ctx::Ctx, model::RunRecord};

/// Whether what this run starts in `folder` may run such code: the folder holds some, or gets it from the run's card,
/// from a card that this builds on, or from the run that delegated it.
pub(crate) fn holds_code(ctx: &Ctx, run: &RunRecord, folder: &Path) -> Result<bool> {
    if !ctx.tx.has_confined_folders()? {
        return Ok(false);
    }
    let mut folders: Vec<_> = [folder.to_owned()].into_iter().chain(parents_folder(ctx, run)?).collect();
    let (mut unvisited, mut seen) = (Vec::from_iter(run.card), HashSet::new());
    while let Some(card) = unvisited.pop() {
        folders.extend(ctx.card(card)?.state.workspace.map(|workspace| workspace.path));
        unvisited.extend(ctx.tx.parents(card)?.into_iter().filter(|parent| seen.insert(*parent)));
    }
    for folder in folders {
        if ctx.tx.overlaps_confined_folder(&ctx.machine.resolve(&folder))? {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Records the folders that such code reaches through a run that is about to work in `folder`.
pub(crate) fn note(ctx: &Ctx, run: &RunRecord, folder: &Path) -> Result<()> {
    let may_edit =
        run.state.staffing.as_ref().is_some_and(|staffing| staffing.profile.toolsets.contains(&Toolset::Edit));
    let mut folders = Vec::new();
    if run.state.confined && may_edit {
        // A parent takes its child's work into its own folder.
        folders.extend([folder.to_owned()].into_iter().chain(parents_folder(ctx, run)?));
    } else if run.kind == RunKind::Work && holds_code(ctx, run, folder)? {
        // Its parents' commits have been merged in, and the links to those cards may not last.
        folders.extend(
            run.state.workspace.iter().filter(|workspace| workspace.made).map(|workspace| workspace.path.clone()),
        );
    }
    folders.iter().try_for_each(|folder| ctx.tx.add_confined_folder(&ctx.machine.resolve(folder)))
}

fn parents_folder(ctx: &Ctx, run: &RunRecord) -> Result<Option<PathBuf>> {
    let parent = run.parent().map(|id| ctx.run(id)).transpose()?;
    Ok(parent.and_then(|parent| parent.state.workspace).map(|workspace| workspace.path))
}
