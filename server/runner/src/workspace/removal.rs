//! Frees the disk that a worktree takes. Commits, uncommitted work and deliverables are never removed.

use std::path::PathBuf;

use ekiden_adapters::git::{Checkout, Obstacle};
use ekiden_schemas::{
    BoardName, Commit, Home, RunId,
    protocol::{Work, Workspace, Worktree},
    text,
};

use super::{ignored, warm, worktree};
use crate::{Result, saves};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Removal {
    ForReal,
    /// Only find out what would be in the way.
    DryRun,
}

/// A worktree whose card or child is finished.
pub struct Finished<'a> {
    pub worktree: &'a Worktree,
    pub deliverables: &'a [String],
    /// Whether the commit that was handed in has been landed.
    pub has_landed: bool,
}

/// What became of a worktree.
#[derive(Debug, PartialEq, Eq)]
pub enum Removed {
    /// It is gone, and this branch has its work as of this commit.
    Merged { branch: String, commit: Commit },
    /// It stays, for this reason.
    No(String),
}

impl Finished<'_> {
    /// Removes the worktree, and its branch unless someone named that. `before` is called once nothing is in the way.
    pub fn remove(&self, removal: Removal, before: impl FnOnce(&Checkout) -> Result<()>) -> Result<Removed> {
        let Worktree { path, branch, git, .. } = self.worktree;
        if let Some(why) = self.holds_deliverables()? {
            return Ok(Removed::No(why));
        }
        if removal == Removal::ForReal && self.checkout().is_some_and(|found| found.owed_teardown().is_some()) {
            return Ok(Removed::No("A kill skipped its teardown. `ekiden kanban gc` runs that.".to_owned()));
        }
        let repository = worktree::open_repository(&git.repository)?;
        // A base branch goes when it has been merged itself.
        let base = match &git.base_branch {
            Some(base) if repository.tip(base)?.is_some() => Some(base.clone()),
            _ => repository.position()?.branch,
        };
        let Some(base) = base else {
            return Ok(Removed::No("It has no base branch that could hold its commits.".to_owned()));
        };
        let tip = repository.existing_tip(&base)?;
        let is_kept = |commit: &Commit| match self.work_up_to(commit) {
            _ if self.has_landed && git.head.as_ref() == Some(commit) => Ok(true),
            Some(work) => repository.has_work(&tip, &work),
            None => repository.contains(&tip, commit),
        };
        let mut obstacle = repository.obstacle_to_removal(path, branch, is_kept)?;
        if obstacle.is_none() && removal == Removal::ForReal {
            self.checkout().as_ref().map(before).transpose()?;
            obstacle = repository.remove_worktree(path)?;
            if obstacle.is_none() && worktree::is_our_branch(branch) && *branch != base {
                repository.remove_merged_branch(branch, is_kept)?;
            }
        }
        Ok(match obstacle {
            Some(obstacle) => Removed::No(describe(obstacle, &base)),
            None => Removed::Merged { commit: tip.clone(), branch: base },
        })
    }

    /// As [`Self::remove`], when nobody has asked for it. So its build output is kept for the next card, and its other
    /// ignored files as a save of `run`.
    pub fn put_away(&self, home: &Home, board: &BoardName, run: Option<RunId>) -> Result<Removed> {
        self.remove(Removal::ForReal, |checkout| {
            run.map(|run| saves::save_ignored_files(home, run, checkout)).transpose()?;
            warm::keep_build_output(home, board, checkout)
        })
    }

    /// As [`Self::remove`], for `gc`. Also gives the folder that has the copies of its ignored files.
    pub fn collect(&self, home: &Home, run: RunId, removal: Removal) -> Result<(Removed, Option<PathBuf>)> {
        let mut copies = None;
        let removed = self
            .remove(removal, |checkout| saves::save_ignored_files(home, run, checkout).map(|saved| copies = saved))?;
        if removal == Removal::DryRun && matches!(removed, Removed::Merged { .. }) {
            self.checkout().as_ref().map(saves::check_ignored_files_fit).transpose()?;
        }
        Ok((removed, copies))
    }

    /// Removes the worktree and leaves its commits on their branch. Otherwise says why it stays.
    pub fn remove_folder(&self) -> Result<Option<String>> {
        if let Some(why) = self.holds_deliverables()? {
            return Ok(Some(why));
        }
        self.checkout().map(|checkout| checkout.publish()).transpose()?;
        let repository = worktree::open_repository(&self.worktree.git.repository)?;
        Ok(repository.remove_worktree(&self.worktree.path)?.map(|obstacle| describe(obstacle, "its branch")))
    }

    /// Removes the folders that a build makes again, and gives them.
    pub fn free_build_output(&self, removal: Removal) -> Result<Vec<PathBuf>> {
        let Some(checkout) = self.checkout() else { return Ok(Vec::new()) };
        let wanted = ignored::deliverables_in(&checkout, &self.worktree.subfolder, self.deliverables)?;
        let mut folders = checkout.build_folders()?;
        folders.retain(|folder| !wanted.iter().any(|file| std::path::Path::new(file).starts_with(folder)));
        if removal == Removal::ForReal {
            folders.iter().try_for_each(|folder| checkout.remove_build_folder(folder))?;
        }
        Ok(folders.iter().map(|folder| checkout.root().join(folder)).collect())
    }

    fn checkout(&self) -> Option<Checkout> {
        Checkout::open(&self.worktree.path).filter(|found| found.root().join(".git").exists())
    }

    fn holds_deliverables(&self) -> Result<Option<String>> {
        let Some(checkout) = self.checkout() else { return Ok(None) };
        let files = text::list(ignored::deliverables_in(&checkout, &self.worktree.subfolder, self.deliverables)?);
        Ok((!files.is_empty()).then(|| format!("It has the only copy of {files}, which git ignores. Move that out.")))
    }

    fn work_up_to(&self, head: &Commit) -> Option<Work> {
        let mut worktree = self.worktree.clone();
        worktree.git.head = Some(head.clone());
        Workspace::Worktree(worktree).work()
    }
}

fn describe(obstacle: Obstacle, base: &str) -> String {
    match obstacle {
        Obstacle::Dirty(files) => format!("It has uncommitted files: {}.", text::list(files)),
        Obstacle::Unmerged => format!("It has commits that {base} lacks."),
        Obstacle::Submodule(path) => format!("Its submodule {} has commits that are on no remote.", path.display()),
    }
}
