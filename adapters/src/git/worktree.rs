//! Making and reopening worktrees. Each step can be repeated after a crash at any point.

use std::{
    fs,
    path::{Path, PathBuf},
    thread,
    time::{Duration, Instant},
};

use super::{
    Checkout, Commit, Error, OwedTeardown, Result,
    clone::Start,
    command::text,
    files,
    record::{CloneLock, LockedRecord, Record, Stage},
    state::branch_ref,
};

impl Checkout {
    /// A clone of this repository at `path`, among the home's workspaces. One that is there keeps its work, and is given
    /// the user's present refs. Otherwise it is made on `branch`, which starts at `base` unless it exists here or on
    /// one remote.
    pub fn make_worktree(&self, path: &Path, branch: &str, base: &Commit) -> Result<Self> {
        // In another worker's clone, `base` may be known only there.
        let published = self.publish();
        let source = self.source()?;
        if !is_plain_name(branch) {
            source.git("check-ref-format --branch").arg(branch).run()?;
        }
        source.clear_linked_remains(path)?;
        Self::convert_linked(path, Some(branch))?;
        let lock = CloneLock::take(path)?;
        match Record::read(&lock.workspace)? {
            Some(record) if record.stage == Stage::Disposable => files::remove(path)?,
            _ if files::is_absent_or_empty(path) => {}
            Some(record) if record.repository == source.repository() => {
                return source.reopen(LockedRecord { lock, record }, branch);
            }
            _ => return Err(Error::Occupied(path.to_owned())),
        }
        published?;

        let branch_lock = source.lock_branches()?;
        let another_clone = || source.clone_holding(branch).filter(|holder| holder.root() != lock.workspace);
        if let Some(holder) = source.checkout_of(branch)?.or_else(another_clone) {
            return Err(Error::CheckedOut { branch: branch.to_owned(), folder: holder.root().to_owned() });
        }
        if source.tip(branch)?.is_none() {
            let list = source.git("for-each-ref --format=%(refname)").arg(format!("refs/remotes/*/{branch}"));
            let create = match text(&list.run()?).lines().collect::<Vec<_>>()[..] {
                [on_remote] => source.git("branch --quiet --").arg(branch).arg(on_remote),
                _ => source.git("branch --no-track --").arg(branch).arg(base.as_str()),
            };
            create.holding(&branch_lock)?.run()?;
        }
        let mut record = LockedRecord::begin(lock, &source, Stage::Disposable)?;
        record.branch = Some(branch.to_owned());
        record.save()?;
        drop(branch_lock);

        let clone = record.checkout();
        if let Err(error) = clone.populate(&source, &Start::Branch(branch.to_owned()), &mut record) {
            record.lock.discard().ok();
            return Err(error);
        }
        record.parent = self.is_clone().then(|| self.root().to_owned());
        let head = clone.head()?;
        record.head = Some(head.clone());
        record.tip = Some(head);
        record.stage = Stage::Ready;
        record.save()?;
        record.show_branch_to_parent();
        Ok(clone)
    }

    fn reopen(&self, mut record: LockedRecord, branch: &str) -> Result<Self> {
        // A branch that has been deleted is published afresh.
        if record.branch.as_deref() != Some(branch) || self.tip(branch)?.is_none() {
            record.branch = Some(branch.to_owned());
            record.tip = None;
            record.next_tip = None;
            record.save()?;
        }
        let clone = record.checkout();
        let current = clone.position()?.branch;
        clone.copy_refs(self, &[branch, current.as_deref().unwrap_or(branch)])?;
        clone.clear_stale_locks(branch)?;
        clone.finish_submodules(&mut record)?;
        Ok(clone)
    }

    /// Removes the lock files that a git killed in this clone left, which would fail every later commit.
    fn clear_stale_locks(&self, branch: &str) -> Result<()> {
        let names = ["index", "HEAD", "packed-refs", &branch_ref(branch)].map(|name| format!("{name}.lock"));
        let deadline = Instant::now() + Duration::from_secs(2);
        self.confined(|| {
            for name in names.iter().filter(|name| files::stays_below(&self.git_dir, Path::new(name))) {
                let lock = self.git_dir.join(name);
                while lock.exists() && Instant::now() < deadline {
                    thread::sleep(Duration::from_millis(20));
                }
                // If it stays, git tells the worker which file is in its way.
                fs::remove_file(lock).ok();
            }
            Ok(())
        })
    }

    /// The clone of this repository whose branch this is.
    pub(super) fn clone_holding(&self, branch: &str) -> Option<Self> {
        let holds = |(folder, record): &(PathBuf, Record)| {
            let is_deleted = record.stage == Stage::Ready && files::is_absent_or_empty(folder);
            record.repository == self.repository() && record.branch.as_deref() == Some(branch) && !is_deleted
        };
        let (folder, record) = Record::all().into_iter().find(holds)?;
        Some(Self::clone_at(&folder, &folder, &record.repository, &record.source))
    }

    /// Has this clone leave its branch to another, once the user's repository has its commits.
    pub fn give_up_branch(&self) -> Result<()> {
        let mut record = LockedRecord::of(self)?;
        self.publish_with(&mut record)?;
        record.branch = None;
        record.save()
    }

    pub fn owed_teardown(&self) -> Option<OwedTeardown> {
        Record::read(self.root()).ok().flatten()?.owed_teardown
    }

    pub fn owe_teardown(&self, by: Option<OwedTeardown>) -> Result<()> {
        let mut record = LockedRecord::of(self)?;
        record.owed_teardown = by;
        record.save()
    }

    /// What [`Self::mark_set_up`] was last given since this clone's folder was made.
    pub fn set_up_mark(&self) -> Option<String> {
        if !self.is_clone() {
            return None;
        }
        let record = Record::read(self.root()).ok().flatten()?;
        record.set_up
    }

    /// Records that a clone's set-up, which `mark` stands for, has run to its end.
    pub fn mark_set_up(&self, mark: &str) -> Result<()> {
        let mut record = LockedRecord::of(self)?;
        record.set_up = Some(mark.to_owned());
        record.save()
    }
}

/// Whether git is sure to take this for a branch's name, as it does each that ekiden chooses.
fn is_plain_name(branch: &str) -> bool {
    let is_word =
        |word: &str| !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    branch.split_once('/').is_some_and(|(folder, name)| is_word(folder) && is_word(name))
}
