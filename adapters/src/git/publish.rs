//! Bringing a clone's commits to the user's repository. They travel as a pack between two confined calls, so no git
//! that reads the clone's config can write that repository.

use std::{fmt::Write, io};

use super::{
    Checkout, Commit, Error, Position, Result,
    record::{LockedRecord, Record},
    secret_scan::SecretScan,
    state::branch_ref,
};

/// What became of a clone's branch. Either way, the user's repository has its commits.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Publication {
    Done,
    /// The user has moved the branch or is on it, so it was left. This says so, and where the commits are.
    BranchLeft(String),
}

impl Checkout {
    /// Gives the user's repository this clone's HEAD and its submodules', and moves its branch there. It starts no
    /// process if HEAD is on that branch and nothing has moved, and does nothing in any other kind of checkout.
    pub fn publish(&self) -> Result<Publication> {
        if !self.is_clone() {
            return Ok(Publication::Done);
        }
        Self::convert_linked(self.root(), None)?;
        self.publish_with(&mut LockedRecord::of(self)?)
    }

    pub(super) fn publish_with(&self, record: &mut LockedRecord) -> Result<Publication> {
        for (path, submodule) in self.submodule_clones(record) {
            let head = submodule.position()?.head.filter(|head| record.submodules[&path].head.as_ref() != Some(head));
            let Some(head) = head else { continue };
            submodule.send(&head, record)?;
            submodule.user_repo()?.pin_commit(&record.lock.head_ref(), &head)?;
            record.submodules.entry(path).and_modify(|submodule| submodule.head = Some(head));
            record.save()?;
        }
        let Position { head: Some(head), branch: current } = self.position()? else { return Ok(Publication::Done) };
        if record.head.as_ref() != Some(&head) {
            self.send(&head, record)?;
            self.user_repo()?.pin_commit(&record.lock.head_ref(), &head)?;
            record.head = Some(head.clone());
            record.save()?;
        }
        let Some(branch) = record.branch.clone() else { return Ok(Publication::Done) };
        let tip = if current.as_ref() == Some(&branch) { head } else { self.tip_away_from(&branch, head, record)? };
        if record.tip.as_ref() == Some(&tip) { Ok(Publication::Done) } else { self.move_branch(&branch, tip, record) }
    }

    /// What the branch is to hold while HEAD is elsewhere: HEAD if that builds on it, and otherwise its own tip.
    fn tip_away_from(&self, branch: &str, head: Commit, record: &LockedRecord) -> Result<Commit> {
        let Some(own) = self.resolve(&branch_ref(branch))?.or(record.tip.clone()) else { return Ok(head) };
        if own != head && record.tip.as_ref() != Some(&own) {
            self.send(&own, record)?;
        }
        Ok(if self.contains(&head, &own)? { head } else { own })
    }

    fn move_branch(&self, branch: &str, tip: Commit, record: &mut LockedRecord) -> Result<Publication> {
        let user_repo = self.user_repo()?;
        let branch_lock = user_repo.lock_branches()?;
        let found = user_repo.tip(branch)?;
        if found.as_ref() != Some(&tip) {
            let left = |why: &str| {
                let kept = record.lock.head_ref();
                Ok(Publication::BranchLeft(format!(
                    "The branch {branch} was left as it is, since {why}. The commits are in {kept}."
                )))
            };
            if let Some(found) = &found
                && !record.has_published(found)
                && !user_repo.contains(&tip, found)?
            {
                return left("someone else has moved it");
            }
            if user_repo.checkout_of(branch)?.is_some() || user_repo.is_being_rebased(branch) {
                return left("it is checked out");
            }
            if found.as_ref().is_some_and(|found| record.has_published(found)) {
                record.tip.clone_from(&found);
            }
            record.next_tip = Some(tip.clone());
            record.save()?;
            let update = user_repo.git("update-ref --no-deref -m").arg("ekiden: publish").arg(branch_ref(branch));
            update.arg(tip.as_str()).arg(found.as_ref().map_or("", Commit::as_str)).holding(&branch_lock)?.run()?;
        }
        drop(branch_lock);
        record.tip = Some(tip);
        record.next_tip = None;
        record.save()?;
        record.show_branch_to_parent();
        Ok(Publication::Done)
    }

    /// If this clone's branch lacks its published HEAD, makes another branch that has it, and gives that.
    pub fn branch_for_head(&self) -> Result<Option<String>> {
        let Some(Record { branch: Some(branch), head: Some(head), .. }) = Record::read(self.root())? else {
            return Ok(None);
        };
        if self
            .tip(&branch)?
            .map_or(Ok(false), |tip| if tip == head { Ok(true) } else { self.contains(&tip, &head) })?
        {
            return Ok(None);
        }
        let name = format!("{branch}-{}", head.short());
        self.user_repo()?.git("update-ref --no-deref").arg(branch_ref(&name)).arg(head.as_str()).run()?;
        Ok(Some(name))
    }

    /// The tip of this clone's branch in the user's repository, if someone else has put it there.
    pub fn tip_moved_by_others(&self) -> Result<Option<Commit>> {
        let Some(record) = Record::read(self.root())? else { return Ok(None) };
        let tip = record.branch.as_deref().map(|branch| self.tip(branch)).transpose()?.flatten();
        Ok(tip.filter(|tip| !record.has_published(tip)))
    }

    /// Sends the user's repository every object that `commit` needs, unless one holds a secret.
    pub(super) fn send(&self, commit: &Commit, record: &LockedRecord) -> Result<()> {
        let user_repo = self.user_repo()?;
        let mut wanted = format!("{commit}\n");
        if let Some(known) = user_repo.resolve(&record.lock.head_ref())? {
            writeln!(wanted, "^{known}").ok();
        }
        let mut pack = tempfile::tempfile().map_err(Error::in_temporary)?;
        // `--local` leaves out what is borrowed. Whether anything is missing is for the receiver to find out.
        let packer = self.git("pack-objects --quiet --stdout --revs --local --missing=allow-any");
        packer.input(wanted.as_bytes())?.stream(|mut stdout| io::copy(&mut stdout, &mut pack))?;

        SecretScan::of(self, record)?.check(&user_repo, &pack, commit)?;
        user_repo.git("unpack-objects -q").stdin(&pack)?.run()?;
        let walk = user_repo.git("rev-list --objects --quiet --missing=allow-promisor").arg(commit.as_str());
        walk.args(["--not", "--all", "--"]).run()?;
        self.send_lfs_objects(&user_repo, commit)
    }
}

impl Record {
    /// Lets the worker that asked for this clone merge its branch by name.
    pub(super) fn show_branch_to_parent(&self) {
        let parent = self.parent.as_deref().and_then(Checkout::open).filter(Checkout::is_clone);
        let (Some(parent), Some(branch), Some(tip)) = (parent, &self.branch, &self.tip) else { return };
        if let Err(error) = parent.show_branch(branch, tip) {
            tracing::warn!(%error, "a child's branch was not shown in its parent's worktree");
        }
    }
}
