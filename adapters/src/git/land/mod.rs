//! Moving a branch to a commit that has been checked, without touching the user's uncommitted work.

mod obstacles;
mod recovery;
mod swap;

use std::{
    ffi::OsStr,
    fs,
    os::unix::ffi::OsStrExt,
    path::PathBuf,
    thread,
    time::{Duration, Instant},
};

use self::swap::{Move, Swapped};
use super::{
    Checkout, Commit, Position, Result,
    command::{FileLock, LOCK_TIMEOUT},
    state::branch_ref,
};

/// The outcome of a fast-forward. Unless it is `Done`, nothing has changed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum FastForward {
    Done,
    /// The branch is no longer where it was, so the trial merge must be repeated.
    Moved,
    /// The user's own work is in the way. This says where, and what to do.
    InTheWay(String),
}

impl Checkout {
    /// Moves `branch` from `onto` to its descendant `merged`, along with the folder in which it is checked out, if any.
    pub fn fast_forward(&self, branch: &str, onto: &Commit, merged: &Commit) -> Result<FastForward> {
        // The branch may be another card's, whose worker has commits that are not published yet.
        let worker = self.clone_holding(branch).filter(|clone| clone.publish().is_ok());
        let branch_lock = self.lock_branches()?;
        match self.tip(branch)? {
            Some(tip) if tip == *onto => {}
            Some(tip) if self.contains(&tip, merged)? => return Ok(FastForward::Done),
            _ => return Ok(FastForward::Moved),
        }
        if self.is_being_rebased(branch) {
            return Ok(FastForward::InTheWay(format!("{branch} is being rebased. Finish or abort that.")));
        }
        let step = Move { branch, onto, merged };
        let at_tip = Position { head: Some(onto.clone()), branch: Some(branch.to_owned()) };
        if let Some(worker) = worker.filter(|clone| clone.position().is_ok_and(|position| position == at_tip))
            && let stopped @ (FastForward::InTheWay(_) | FastForward::Moved) = worker.advance(step, &branch_lock)?
        {
            return Ok(stopped);
        }
        self.drop_old_receipts()?;
        let checkout = self.checkout_of(branch)?;
        match checkout.as_ref().unwrap_or(self).advance(step, &branch_lock) {
            Err(_) if self.has_moved_to(merged)? => Ok(FastForward::Done),
            Err(_) if self.tip(branch)?.as_ref() != Some(onto) => Ok(FastForward::Moved),
            outcome => outcome,
        }
    }

    /// Moves the branch, and this checkout's files if it is checked out here, unless uncommitted work is in the way.
    fn advance(&self, step: Move, branch_lock: &FileLock) -> Result<FastForward> {
        let folder = self.root().display();
        let in_the_way = |what: &str| {
            FastForward::InTheWay(format!(
                "Uncommitted work in {folder} is in the way: {what}. Commit, stash or move it."
            ))
        };
        let deadline = Instant::now() + LOCK_TIMEOUT;
        while !self.is_bare() {
            let is_checked_out = self.position()?.branch.as_deref() == Some(step.branch);
            if is_checked_out && let Some(what) = self.obstacle_to(step)? {
                // What is dirty against another HEAD says nothing of this move.
                return Ok(if self.head()? == *step.onto { in_the_way(&what) } else { FastForward::Moved });
            }
            match self.swap(step, is_checked_out, branch_lock) {
                Ok(Swapped::Done) => return Ok(FastForward::Done),
                Ok(Swapped::Changed) => return Ok(FastForward::Moved),
                Ok(Swapped::Refused(why)) => return Ok(in_the_way(&why)),
                Ok(Swapped::Busy) if Instant::now() < deadline => thread::sleep(Duration::from_millis(50)),
                Ok(Swapped::Busy) if is_checked_out => {
                    let lock = self.index_lock();
                    return Ok(FastForward::InTheWay(format!(
                        "Another git command is at work in {folder}. Finish it, or if there is none, remove {}.",
                        lock.display()
                    )));
                }
                // A commit message that is being written on another branch need not hold up this one.
                Ok(Swapped::Busy) => break,
                Err(error) => return self.clear_up_after(step).and(Err(error)),
            }
        }
        self.swap_branch_alone(step, branch_lock).map(|()| FastForward::Done)
    }

    /// The folder in which `branch` is checked out.
    pub(super) fn checkout_of(&self, branch: &str) -> Result<Option<Self>> {
        if self.ref_tip(&branch_ref(branch))?.is_none() {
            return Ok(None);
        }
        let line = self.git("for-each-ref --format=%(worktreepath)").arg(branch_ref(branch)).run()?;
        let folder = PathBuf::from(OsStr::from_bytes(line.strip_suffix(b"\n").unwrap_or(&line)));
        // For a submodule, or a git folder kept elsewhere, git names that folder and not the checkout.
        let folder = if folder == self.common_dir { self.repository() } else { &folder };
        Ok(Self::open(folder).filter(|checkout| !checkout.is_bare()))
    }

    /// Whether `branch` is being rebased. It is then checked out nowhere, yet moving it would make the rebase fail at
    /// its end.
    pub(super) fn is_being_rebased(&self, branch: &str) -> bool {
        let git_dirs = self.linked_git_dirs().chain([self.common_dir.clone()]);
        let mut files = git_dirs.flat_map(|dir| ["rebase-merge", "rebase-apply"].map(|kind| dir.join(kind)));
        files.any(|file| fs::read_to_string(file.join("head-name")).is_ok_and(|name| name.trim() == branch_ref(branch)))
    }
}
