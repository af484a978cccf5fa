//! Removes workspaces that hold nothing more. Uncommitted and unmerged work is never removed.

use std::fs;

use ekiden_adapters::git::{Checkout, Obstacle};
use ekiden_schemas::admin::Collected;

use super::{repository, worktree::is_our_branch};
use crate::{
    Result,
    board::{gate, retention::Due},
    home::Home,
    model::Workspace,
    text,
};

/// Deletes what is due. Only folders in the home are ever deleted, whatever the store says.
pub fn collect(home: &Home, due: Due, dry_run: bool) -> Collected {
    let mut collected = Collected::default();
    let workspaces = due.workspaces.into_iter().filter(|(workspace, _)| workspace.path.starts_with(home.workspaces()));
    let run_folders = due.runs.into_iter().flat_map(|run| [home.run(run), home.saves_of(run)]);
    let run_folders = run_folders.map(|path| (Workspace { path, ..Workspace::default() }, Vec::new()));
    for (workspace, deliverables) in workspaces.chain(run_folders).filter(|(workspace, _)| workspace.path.exists()) {
        let kept = match &workspace.repository {
            Some(_) => {
                remove_worktree(&workspace, &deliverables, dry_run).unwrap_or_else(|refusal| Some(refusal.to_string()))
            }
            None if dry_run => None,
            None => fs::remove_dir_all(&workspace.path).err().map(|error| error.to_string()),
        };
        match kept {
            Some(why) => drop(collected.kept.insert(workspace.path, why)),
            None => collected.removed.push(workspace.path),
        }
    }
    collected
}

/// Removes a worktree, and its branch unless someone named that. Otherwise says why it stays.
pub(crate) fn remove_worktree(
    workspace: &Workspace,
    deliverables: &[String],
    dry_run: bool,
) -> Result<Option<String>> {
    if let Some(worktree) = Checkout::open(&workspace.path).filter(|_| workspace.path.join(".git").exists()) {
        for file in deliverables {
            if worktree.holds_ignored(gate::plain(file))? {
                return Ok(Some(format!("It has the only copy of {file}, which git ignores. Move that out.")));
            }
        }
    }
    let repository = repository(workspace)?;
    // A child's base branch was its parent's, which goes when that has landed.
    let base = match &workspace.base_branch {
        Some(base) if repository.tip(base)?.is_some() => Some(base.clone()),
        _ => repository.position()?.1,
    };
    let Some((branch, base)) = workspace.branch.as_deref().zip(base) else {
        return Ok(Some("It has no base branch that could hold its commits.".to_owned()));
    };
    let mut obstacle = repository.obstacle_to_removal(&workspace.path, branch, &base)?;
    if obstacle.is_none() && !dry_run {
        obstacle = repository.remove_worktree(&workspace.path)?;
        if obstacle.is_none() && is_our_branch(branch) {
            repository.remove_merged_branch(branch, &base)?;
        }
    }
    Ok(obstacle.map(|obstacle| match obstacle {
        Obstacle::Dirty(files) => format!("It has uncommitted files: {}.", text::list(files)),
        Obstacle::Unmerged => format!("It has commits that {base} lacks."),
        Obstacle::Submodule(path) => format!("Its submodule {} has commits that are on no remote.", path.display()),
    }))
}
