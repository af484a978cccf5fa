//! Removing worktrees without losing work. Each step can be repeated after a crash at any point.

use std::path::{Path, PathBuf};

use super::{
    Checkout, Commit, Error, Result,
    discover::Kind,
    files,
    record::{CloneLock, LockedRecord, Record, Stage},
};
use crate::sandbox::follow_links;

/// The refs of the user's repository that go on holding a commit once its worktree is gone.
const LASTING_REFS: [&str; 4] = ["refs/heads", "refs/tags", "refs/remotes", "refs/ekiden/saved"];

/// What removing a worktree would lose.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Obstacle {
    /// These uncommitted files.
    Dirty(Vec<String>),
    /// Commits that the other branch lacks.
    Unmerged,
    /// The commits of this submodule, of which the user has no checkout that could take them.
    Submodule(PathBuf),
}

impl Checkout {
    /// What removing the worktree at `path` would lose. That is nothing if it is clean, and `is_kept` holds for its HEAD
    /// and for the tip of its `branch`.
    pub fn obstacle_to_removal(
        &self,
        path: &Path,
        branch: &str,
        is_kept: impl Fn(&Commit) -> Result<bool>,
    ) -> Result<Option<Obstacle>> {
        let mut head = None;
        if let Some(worktree) = self.worktree_at(path)? {
            worktree.publish()?;
            if let Some(obstacle) = worktree.work_only_here()? {
                return Ok(Some(obstacle));
            }
            head = worktree.position()?.head;
        }
        // The worker may have left its branch, so HEAD counts too.
        for commit in head.iter().chain(&self.tip(branch)?) {
            if !is_kept(commit)? {
                return Ok(Some(Obstacle::Unmerged));
            }
        }
        Ok(None)
    }

    /// Removes the worktree at `path`, if there is one, and gives what is in the way otherwise. Its stashes, and its
    /// commits that no branch of the user's has, are first saved under `refs/ekiden/saved`.
    pub fn remove_worktree(&self, path: &Path) -> Result<Option<Obstacle>> {
        self.clear_linked_remains(path)?;
        Self::convert_linked(path, None)?;
        let Some(clone) = self.worktree_at(path)? else { return CloneLock::take(path)?.discard().map(|()| None) };
        let mut record = LockedRecord::of(&clone)?;
        if let Some(obstacle) = clone.work_only_here()? {
            return Ok(Some(obstacle));
        }
        for (_, submodule) in clone.submodule_clones(&record) {
            submodule.save_own_refs(&record)?;
        }
        clone.save_own_refs(&record)?;
        record.stage = Stage::Disposable;
        record.save()?;
        record.lock.discard().map(|()| None)
    }

    /// Deletes `branch` if `is_kept` holds for its tip, and it is checked out nowhere.
    pub fn remove_merged_branch(&self, branch: &str, is_kept: impl Fn(&Commit) -> Result<bool>) -> Result<()> {
        let branch_lock = self.lock_branches()?;
        let Some(tip) = self.tip(branch)? else { return Ok(()) };
        if is_kept(&tip)? && self.checkout_of(branch)?.is_none() {
            self.git("branch --quiet -D --").arg(branch).holding(&branch_lock)?.run()?;
        }
        Ok(())
    }

    /// The worktree at `path`; none if nothing of worth is there.
    fn worktree_at(&self, path: &Path) -> Result<Option<Self>> {
        let is_disposable = Record::read(&follow_links(path))?.is_some_and(|record| record.stage == Stage::Disposable);
        if is_disposable || files::is_absent_or_empty(path) {
            return Ok(None);
        }
        let found = Self::open(path).filter(|found| found.repository() == self.repository() && found != self);
        found.map(Some).ok_or_else(|| Error::Occupied(path.to_owned()))
    }

    /// What this checkout and its submodules hold that cannot be saved in a repository of the user's.
    fn work_only_here(&self) -> Result<Option<Obstacle>> {
        let clones = Record::read(self.root())?.map(|record| self.submodule_clones(&record)).unwrap_or_default();
        let mut unvisited = vec![self.clone()];
        while let Some(checkout) = unvisited.pop() {
            let from_top = checkout.root().strip_prefix(self.root()).unwrap_or(checkout.root()).to_owned();
            let dirty = checkout.state()?.dirty;
            if !dirty.is_empty() {
                return Ok(Some(Obstacle::Dirty(
                    dirty.iter().map(|file| from_top.join(file).display().to_string()).collect(),
                )));
            }
            if matches!(checkout.kind, Kind::AgentMade { .. }) && !clones.iter().any(|(path, _)| *path == from_top) {
                let unpushed = checkout.git("rev-list --max-count=1 --exclude=refs/tags/* --all --not --remotes --");
                if !unpushed.run()?.is_empty() {
                    return Ok(Some(Obstacle::Submodule(from_top)));
                }
            }
            let submodules =
                checkout.gitlinks()?.into_keys().filter_map(|path| Self::open(&checkout.root().join(path)));
            unvisited.extend(
                submodules.filter(|found| found.root().starts_with(checkout.root()) && found.root() != checkout.root()),
            );
        }
        Ok(None)
    }

    fn save_own_refs(&self, record: &LockedRecord) -> Result<()> {
        let user_repo = self.user_repo()?;
        let head = self.position()?.head.map(|head| ("HEAD".to_owned(), head));
        for (name, commit) in self.own_refs()?.into_iter().chain(head) {
            if user_repo.resolve(commit.as_str())?.is_none() || !user_repo.is_held_by(&commit, &LASTING_REFS)? {
                self.send(&commit, record)?;
                user_repo.pin_commit(
                    &format!("refs/ekiden/saved/{}/{name}-{}", record.lock.name(), commit.short()),
                    &commit,
                )?;
            }
        }
        Ok(())
    }
}
