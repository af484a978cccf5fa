//! Removes a worktree that holds nothing more. Uncommitted and unmerged work is never removed.

use ekiden_adapters::git::{Checkout, Obstacle};
use ekiden_schemas::{protocol::Worktree, text};

use super::worktree;
use crate::Result;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Removal {
    ForReal,
    /// Only find out what would be in the way.
    DryRun,
}

/// Removes a worktree, and its branch unless someone named that. Otherwise says why it stays.
pub fn remove_worktree(worktree: &Worktree, deliverables: &[String], removal: Removal) -> Result<Option<String>> {
    let Worktree { path, branch, git, .. } = worktree;
    if let Some(checkout) = Checkout::open(path).filter(|_| path.join(".git").exists()) {
        for file in deliverables {
            if checkout.holds_ignored(file)? {
                return Ok(Some(format!("It has the only copy of {file}, which git ignores. Move that out.")));
            }
        }
    }
    let repository = worktree::open_repository(&git.repository)?;
    // A child's base branch was its parent's, which goes when that has landed.
    let base = match &git.base_branch {
        Some(base) if repository.tip(base)?.is_some() => Some(base.clone()),
        _ => repository.position()?.branch,
    };
    let Some(base) = base else {
        return Ok(Some("It has no base branch that could hold its commits.".to_owned()));
    };
    let mut obstacle = repository.obstacle_to_removal(path, branch, &base)?;
    if obstacle.is_none() && removal == Removal::ForReal {
        obstacle = repository.remove_worktree(path)?;
        if obstacle.is_none() && worktree::is_our_branch(branch) {
            repository.remove_merged_branch(branch, &base)?;
        }
    }
    Ok(obstacle.map(|obstacle| match obstacle {
        Obstacle::Dirty(files) => format!("It has uncommitted files: {}.", text::list(files)),
        Obstacle::Unmerged => format!("It has commits that {base} lacks."),
        Obstacle::Submodule(path) => format!("Its submodule {} has commits that are on no remote.", path.display()),
    }))
}
