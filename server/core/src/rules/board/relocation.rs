//! Has a board's cards follow a repository that the user has moved.

use std::path::{Path, PathBuf};

use ekiden_schemas::{BoardName, protocol::Workspace};

use crate::{
    Result,
    rules::context::{Ctx, ReadCtx},
};

/// Where a board's repository was and where it is, if the caller is in the one that has taken its place.
pub fn moved_repository(ctx: &ReadCtx, board: &BoardName) -> Result<Option<(PathBuf, PathBuf)>> {
    let old = ctx
        .tx
        .board(board)?
        .filter(|board| board.repository && ctx.caller.sees(&board.slug))
        .and_then(|board| board.folder);
    Ok(old.filter(|old| !ctx.machine.is_folder(old)).zip(ctx.location.repository.clone()))
}

pub fn follow(ctx: &Ctx, board: &BoardName, old: &Path, new: &Path) -> Result<()> {
    let follow = |path: &mut PathBuf| {
        if let Ok(below) = path.strip_prefix(old) {
            *path = new.iter().chain(below).collect();
        }
    };
    let mut ids = Vec::new();
    ctx.tx.each_card_id(board, |id| {
        ids.push(id);
        Ok(())
    })?;
    for id in ids {
        let mut card = ctx.card(id)?;
        let state = &mut card.state;
        let gate_base = state.gate_base.as_mut().map(|base| &mut base.repository);
        card.workspace_path.iter_mut().chain(&mut state.source).chain(gate_base).for_each(follow);
        if let Some(Workspace::Folder { path, .. }) = &mut state.workspace {
            follow(path);
        }
        state.workspace.iter_mut().filter_map(Workspace::git_mut).for_each(|git| follow(&mut git.repository));
        ctx.tx.save_edits(&card)?;
        ctx.tx.save_card(&card)?;
    }
    ctx.tx.each_run(board, |mut run| {
        let Some(git) = run.state.agent_mut().and_then(|agent| agent.workspace.as_mut()?.git_mut()) else {
            return Ok(());
        };
        follow(&mut git.repository);
        ctx.tx.save_run(&run)
    })?;
    ctx.tx.move_confined_folders(old, new)
}
