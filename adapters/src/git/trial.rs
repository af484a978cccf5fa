//! A trial folder: a clone in which commits are merged and checked. It holds nobody's work, and is used again and again,
//! so that its build output stays warm.

use std::{
    path::Path,
    time::{Duration, SystemTime},
};

use super::{
    Checkout, Commit, Result,
    clone::Start,
    command::{names, text},
    files,
    record::{CloneLock, LockedRecord, Record, Stage},
};
use crate::projects::{INSTALLED, is_build_output};

/// Verdicts that a trial folder remembers.
const MAX_VERDICTS: usize = 200;

/// A failure may come from outside the tree, as when a database is down.
const FAILURE_HOLDS_FOR: Duration = Duration::from_mins(10);

impl Checkout {
    /// The trial folder at the absolute `path`, with the files of `commit`. Of its last use only ignored files are left.
    /// Its git folder is made anew, since the code that ran there could have changed it.
    pub fn open_trial(&self, path: &Path, commit: &Commit) -> Result<Self> {
        let lock = CloneLock::take(path)?;
        let earlier = Record::read(&lock.workspace)?.filter(|record| record.repository == self.repository());
        let earlier = earlier.unwrap_or_default();
        let mut record = LockedRecord::begin(lock, self, Stage::Disposable)?;
        record.verdicts.clone_from(&earlier.verdicts);
        record.owed_teardown.clone_from(&earlier.owed_teardown);
        let trial = record.checkout();
        let last = earlier.head.as_ref().filter(|_| path.is_dir());
        if last.is_some_and(|last| trial.reuse(self, &earlier, last, commit, &mut record).is_ok()) {
            record.set_up = earlier.set_up;
        } else {
            self.discard_linked(path)?;
            files::remove(path)?;
            record.submodules.clear();
            trial.populate(self, &Start::Detached(commit.clone()), &mut record)?;
        }
        record.save().map(|()| trial)
    }

    /// Only the files that differ from those of the last use are written, so that build tools see just those as new.
    fn reuse(
        &self,
        source: &Self,
        earlier: &Record,
        last: &Commit,
        commit: &Commit,
        record: &mut LockedRecord,
    ) -> Result<()> {
        let copied = earlier.included.iter().filter(|path| !is_build_output(path)).map(Path::new);
        for path in copied.chain(earlier.submodules.keys().map(AsRef::as_ref)).chain([Path::new(".git")]) {
            self.remove_below(path)?;
        }
        let config = self.make_git_dir(source, format!("{commit}\n").as_bytes())?;
        source.pin_commit(&record.lock.head_ref(), commit)?;
        self.git("read-tree").arg(last.as_str()).run()?;
        self.git("update-index -q --refresh").run_or_none()?;
        self.git("reset --hard --quiet --no-recurse-submodules").holding(&record.lock.file)?.run()?;
        self.git("clean -ffdq").args(INSTALLED.iter().flat_map(|pattern| ["-e", pattern])).run()?;
        // Python takes a cache for current if its source has the same size, and was changed in the same second.
        let sources = names(&self.git("ls-files -z -- *.py").run()?);
        let mut caches: Vec<_> = sources.iter().map(|file| Path::new(file).with_file_name("__pycache__")).collect();
        caches.dedup();
        caches.iter().try_for_each(|cache| self.remove_below(cache))?;
        self.copy_untracked_hooks(source, &config)?;
        self.update_submodules(&super::submodules::Gitlinks::new(), record)
    }

    /// Removes what is at `relative`, unless a link leads there.
    pub(super) fn remove_below(&self, relative: &Path) -> Result<()> {
        if files::stays_below(self.root(), relative) { files::remove(&self.root().join(relative)) } else { Ok(()) }
    }

    /// Takes back all that was added to a trial folder since `commit`.
    pub fn drop_commits_since(&self, commit: &Commit) -> Result<()> {
        self.move_to(commit, &mut LockedRecord::of(self)?)
    }

    /// Commits these files in a trial folder as they are in `commit`, or their deletion if it lacks them.
    pub fn take_files(&self, commit: &Commit, files: &[String]) -> Result<()> {
        let restore = self.git("restore --staged --worktree --pathspec-from-file=- --pathspec-file-nul --source");
        restore.arg(commit.as_str()).env("GIT_LITERAL_PATHSPECS", "1").input(files.join("\0").as_bytes())?.run()?;
        let commit = self.git("commit --quiet --allow-empty --no-gpg-sign -m Trial");
        self.commit_with(commit, &LockedRecord::of(self)?).map(drop)
    }

    /// Gives the user's repository a trial folder's HEAD, and gives its tree. Call it before any code runs there.
    pub fn seal_trial(&self) -> Result<String> {
        self.publish_with(&mut LockedRecord::of(self)?)?;
        Ok(text(&self.git("rev-parse HEAD^{tree}").run()?))
    }

    /// Lets the user's `git gc` have what was tried here, such as a commit that they have since dropped.
    pub fn release_trial(&self) -> Result<()> {
        LockedRecord::of(self).and_then(|record| record.lock.unpin(&record))
    }

    pub fn is_trial(&self) -> bool {
        Record::read(self.root()).ok().flatten().is_some_and(|record| record.stage == Stage::Disposable)
    }

    /// Whether the check that `key` stands for passed when it was last run here.
    pub fn remembered_verdict(&self, key: &str) -> Result<Option<bool>> {
        let verdicts = Record::read(self.root())?.unwrap_or_default().verdicts;
        let last = verdicts.into_iter().rfind(|(known, ..)| known == key);
        let holds = |(_, passed, at): &(String, bool, SystemTime)| {
            *passed || at.elapsed().is_ok_and(|age| age < FAILURE_HOLDS_FOR)
        };
        Ok(last.filter(holds).map(|(_, passed, _)| passed))
    }

    pub fn remember_verdict(&self, key: &str, passed: bool) -> Result<()> {
        let mut record = LockedRecord::of(self)?;
        if record.verdicts.len() >= MAX_VERDICTS {
            record.verdicts.remove(0);
        }
        record.verdicts.push((key.to_owned(), passed, SystemTime::now()));
        record.save()
    }

    /// Deletes the trial folder at `path`, if there is one.
    pub fn remove_trial(path: &Path) -> Result<()> {
        if let Some(repository) =
            Self::open(path).filter(Self::is_linked).and_then(|found| Self::open(found.repository()))
        {
            repository.discard_linked(path)?;
        }
        CloneLock::take(path)?.discard()
    }
}
