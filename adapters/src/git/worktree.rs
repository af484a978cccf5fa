//! Making and removing worktrees. Each step can be repeated after a crash at any point.

use std::{
    fs, io,
    path::{Path, PathBuf},
    thread,
    time::{Duration, Instant},
};

use super::{
    Checkout, Commit, Error, Result,
    command::{Turn, text},
    discover::pointer,
    state::reference,
};

/// Kept in a worktree's git folder, so that it goes when the worktree does.
const PREPARED: &str = "ekiden-prepared";

/// What removing a worktree would lose.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Obstacle {
    /// These uncommitted files.
    Dirty(Vec<String>),
    /// Commits that the other branch lacks.
    Unmerged,
}

impl Checkout {
    /// A worktree of this repository at the absolute `path`. One that is there is left as it is. Otherwise it is made
    /// on `branch`, which starts at `base` unless it exists here or on one remote.
    pub fn make_worktree(&self, path: &Path, branch: &str, base: &Commit) -> Result<Self> {
        let turn = self.take_turn()?;
        self.clear_remains(path)?;
        if let Some(worktree) = self.worktree_at(path)? {
            return Ok(worktree);
        }
        // Git itself starts and tracks a branch that one remote has.
        let on_remotes = || self.git("for-each-ref --format=%(refname)").arg(format!("refs/remotes/*/{branch}")).run();
        if self.tip(branch)?.is_none() && text(&on_remotes()?).lines().count() != 1 {
            self.git("branch --no-track --").arg(branch).arg(base.as_str()).during(&turn)?.run()?;
        }
        self.git("worktree add --quiet --").arg(path).arg(branch).during(&turn)?.run()?;
        Self::open(path).ok_or_else(|| Error::FolderGone(path.to_owned()))
    }

    /// Whether [`Self::mark_prepared`] was called since this worktree's folder was last made.
    pub fn is_prepared(&self) -> bool {
        self.git_dir.join(PREPARED).exists()
    }

    /// Records that whatever a new worktree needs, such as the board's `setup`, has run to its end.
    pub fn mark_prepared(&self) -> Result<()> {
        let path = self.git_dir.join(PREPARED);
        fs::write(&path, "").map_err(Error::at(&path))
    }

    /// Removes the lock files that a git killed in this worktree left, which would fail every later commit. Call it
    /// only between two workers. A main checkout is left alone.
    pub fn clear_stale_locks(&self, branch: &str) {
        let branch_lock = self.common_dir.join(reference(branch) + ".lock");
        let locks = [self.git_dir.join("index.lock"), self.git_dir.join("HEAD.lock"), branch_lock];
        let deadline = Instant::now() + Duration::from_secs(2);
        for lock in locks.iter().filter(|_| self.is_linked()) {
            while lock.exists() && Instant::now() < deadline {
                thread::sleep(Duration::from_millis(20));
            }
            // If it stays, git tells the worker which file is in its way.
            fs::remove_file(lock).ok();
        }
    }

    /// Nothing, if the worktree at `path` is clean, and `into` has all its commits and those of its `branch`.
    pub fn obstacle_to_removal(&self, path: &Path, branch: &str, into: &str) -> Result<Option<Obstacle>> {
        let state = self.worktree_at(path)?.as_ref().map(Self::state).transpose()?.unwrap_or_default();
        if !state.dirty.is_empty() {
            return Ok(Some(Obstacle::Dirty(state.dirty)));
        }
        let target = self.existing_tip(into)?;
        // The worker may have left its branch, so HEAD counts too.
        for commit in state.head.iter().chain(&self.tip(branch)?) {
            if !self.contains(&target, commit)? {
                return Ok(Some(Obstacle::Unmerged));
            }
        }
        Ok(None)
    }

    /// Removes the worktree at `path`, if there is one. Git refuses if it has uncommitted files.
    pub fn remove_worktree(&self, path: &Path) -> Result<()> {
        let turn = self.take_turn()?;
        self.clear_remains(path)?;
        if self.worktree_at(path)?.is_some() {
            self.git("worktree remove --").arg(path).during(&turn)?.run()?;
        }
        Ok(())
    }

    /// Deletes `branch` if another branch, `into`, has all its commits, and it is checked out nowhere.
    pub fn remove_merged_branch(&self, branch: &str, into: &str) -> Result<()> {
        let turn = self.take_turn()?;
        let Some(tip) = self.tip(branch)?.filter(|_| branch != into) else { return Ok(()) };
        if self.contains(&self.existing_tip(into)?, &tip)? && self.checkout_of(branch)?.is_none() {
            self.git("branch --quiet -D --").arg(branch).during(&turn)?.run()?;
        }
        Ok(())
    }

    /// The worktree at `path`; none if nothing is there.
    fn worktree_at(&self, path: &Path) -> Result<Option<Self>> {
        match Self::open(path).filter(|found| found.is_linked() && found.common_dir == self.common_dir) {
            None if !is_vacant(path) => Err(Error::Occupied(path.to_owned())),
            found => Ok(found),
        }
    }

    /// Forgets a worktree at `path` whose folder was deleted, and deletes one that git never finished making.
    /// `git worktree prune` would also forget the user's own worktrees on a disk that is not mounted.
    fn clear_remains(&self, path: &Path) -> Result<()> {
        for record in self.records_of(path) {
            if fs::read(record.join("locked")).is_ok_and(|reason| reason.trim_ascii() == b"initializing") {
                remove_folder(path)?;
            }
            if is_vacant(path) {
                remove_folder(&record)?;
            }
        }
        Ok(())
    }

    /// Deletes the worktree at `path` whatever it holds. A folder that git has no record of is left.
    pub(super) fn discard_worktree(&self, path: &Path, _: &Turn) -> Result<()> {
        self.records_of(path).iter().try_for_each(|record| remove_folder(path).and_then(|()| remove_folder(record)))
    }

    /// The git folders of all linked worktrees.
    pub(super) fn records(&self) -> impl Iterator<Item = PathBuf> {
        fs::read_dir(self.common_dir.join("worktrees")).into_iter().flatten().flatten().map(|entry| entry.path())
    }

    fn records_of(&self, path: &Path) -> Vec<PathBuf> {
        let dot_git = resolved(path).join(".git");
        let names_it =
            |record: &PathBuf| pointer(&record.join("gitdir"), "").is_some_and(|to| resolved(&to) == dot_git);
        self.records().filter(names_it).collect()
    }
}

/// The canonical form of a path whose last parts may not exist.
fn resolved(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| match (path.parent(), path.file_name()) {
        (Some(parent), Some(name)) => resolved(parent).join(name),
        _ => path.to_owned(),
    })
}

fn is_vacant(path: &Path) -> bool {
    fs::read_dir(path).map_or_else(|error| error.kind() == io::ErrorKind::NotFound, |mut items| items.next().is_none())
}

fn remove_folder(path: &Path) -> Result<()> {
    match fs::remove_dir_all(path) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(Error::at(path)(error)),
        _ => Ok(()),
    }
}
