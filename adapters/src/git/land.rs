//! Moving a branch to a commit that has been checked, without touching the user's uncommitted work.

use std::{collections::HashSet, ffi::OsStr, fs, os::unix::ffi::OsStrExt, path::PathBuf};

use super::{
    Checkout, Commit, Error, Position, Result,
    command::{FileLock, lines},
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
        let tip = self.existing_tip(branch)?;
        if tip != *onto {
            return Ok(if self.contains(&tip, merged)? { FastForward::Done } else { FastForward::Moved });
        }
        if self.is_being_rebased(branch) {
            return Ok(FastForward::InTheWay(format!("{branch} is being rebased. Finish or abort that.")));
        }
        let at_tip = Position { head: Some(onto.clone()), branch: Some(branch.to_owned()) };
        let is_at_tip = |clone: &Self| clone.position().is_ok_and(|position| position == at_tip);
        if let Some(worker) = worker.filter(is_at_tip)
            && let stopped @ FastForward::InTheWay(_) = worker.advance(&at_tip, onto, merged, &branch_lock)?
        {
            return Ok(stopped);
        }
        let outcome = if let Some(checkout) = self.checkout_of(branch)? {
            checkout.advance(&at_tip, onto, merged, &branch_lock)
        } else {
            let update = self.git("update-ref -m").arg("ekiden: land").arg(branch_ref(branch));
            update.arg(merged.as_str()).arg(onto.as_str()).holding(&branch_lock)?.run().map(|_| FastForward::Done)
        };
        match outcome {
            Err(_) if self.has_been_at(branch, merged)? => Ok(FastForward::Done),
            Err(_) if self.existing_tip(branch)? != *onto => Ok(FastForward::Moved),
            outcome => outcome,
        }
    }

    /// Whether `branch` was moved to `commit`, once no git of ours is moving a branch any more.
    pub fn was_moved_to(&self, branch: &str, commit: &Commit) -> Result<bool> {
        let _branch_lock = self.lock_branches()?;
        self.has_been_at(branch, commit)
    }

    /// The user may have amended, reset or renamed the branch since, so its log counts too.
    fn has_been_at(&self, branch: &str, commit: &Commit) -> Result<bool> {
        let logs = match self.tip(branch)? {
            Some(tip) if tip == *commit || self.contains(&tip, commit)? => return Ok(true),
            Some(_) => branch_ref(branch),
            None => "--branches".to_owned(),
        };
        let logged = self.git("rev-list --walk-reflogs").arg(logs).arg("--").run()?;
        Ok(lines(&logged).any(|id| id == commit.as_str().as_bytes()))
    }

    /// Fast-forwards this checkout's branch and files from `onto` to `merged`, unless uncommitted work is in the way.
    fn advance(
        &self,
        at_tip: &Position,
        onto: &Commit,
        merged: &Commit,
        branch_lock: &FileLock,
    ) -> Result<FastForward> {
        let in_the_way = |what: &str| {
            let folder = self.root().display();
            FastForward::InTheWay(format!(
                "Uncommitted work in {folder} is in the way: {what}. Commit, stash or move it."
            ))
        };
        // Git would refuse most of these itself, but it brings back a file that the user has deleted.
        let incoming: HashSet<_> = self.changed_between(Some(onto), merged)?.into_iter().collect();
        let mut dirty = self.full_state()?.dirty;
        dirty.retain(|file| incoming.contains(file));
        if !dirty.is_empty() {
            return Ok(in_the_way(&dirty[..dirty.len().min(20)].join(", ")));
        }
        let merge = self.git_merge("--ff-only --no-overwrite-ignore")?;
        // Git fast-forwards whatever HEAD is by then, so that is looked at just before, and again after.
        if self.position()? != *at_tip {
            return Ok(FastForward::Moved);
        }
        match merge.arg(merged.as_str()).holding(branch_lock)?.run() {
            Ok(_) => self.undo_unless_from(at_tip, merged, branch_lock),
            Err(Error::Failed { stderr, .. }) if stderr.contains("would be") || stderr.contains("would lose") => Ok(
                in_the_way(&stderr.lines().filter_map(|line| line.strip_prefix('\t')).collect::<Vec<_>>().join(", ")),
            ),
            Err(Error::Failed { stderr, .. })
                if stderr.contains("not concluded") || stderr.contains("unmerged files") =>
            {
                Ok(in_the_way("an unfinished merge"))
            }
            Err(error) => Err(error),
        }
    }

    /// Takes back a fast-forward to `merged` if the user had reset or switched branch in the moment before it.
    pub(super) fn undo_unless_from(
        &self,
        at_tip: &Position,
        merged: &Commit,
        branch_lock: &FileLock,
    ) -> Result<FastForward> {
        if self.is_clone() {
            return Ok(FastForward::Done);
        }
        let has_moved_branch = at_tip.branch.as_ref().map_or(Ok(false), |branch| self.has_been_at(branch, merged))?;
        let from = self.resolve("ORIG_HEAD")?.filter(|from| from != merged);
        let is_wrong = !has_moved_branch || from != at_tip.head;
        match from {
            Some(from) if is_wrong && self.position()?.head.as_ref() == Some(merged) => self
                .git("reset --quiet --keep")
                .arg(from.as_str())
                .holding(branch_lock)?
                .run()
                .map(|_| FastForward::Moved),
            _ => Ok(if has_moved_branch { FastForward::Done } else { FastForward::Moved }),
        }
    }

    /// The folder in which `branch` is checked out.
    pub(super) fn checkout_of(&self, branch: &str) -> Result<Option<Self>> {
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
