//! What differs from a base commit. A base of `None` is a repository that had no commit yet.

use std::{collections::BTreeSet, fs::File, io, path::Path};

use super::{
    Checkout, Commit, Error, Result,
    command::{Git, names, text},
    files,
};
use crate::projects::{is_build_output, may_hold_results};

/// A unified diff.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Patch {
    pub text: String,
    /// Whether the size limit cut it short.
    pub truncated: bool,
}

impl Checkout {
    /// Every path that differs from `base` in HEAD, the index or the folder, sorted. Untracked files count, ignored
    /// ones do not, and a rename gives both names.
    pub fn changed_since(&self, base: Option<&Commit>) -> Result<Vec<String>> {
        let state = self.full_state()?;
        let mut paths = BTreeSet::from_iter(state.dirty);
        if let Some(head) = &state.head {
            paths.extend(self.changed_between(base, head)?);
        }
        Ok(paths.into_iter().collect())
    }

    /// The paths that neither git nor a build could bring back: what is uncommitted, and what is ignored and is no build
    /// output. A wholly untracked or ignored folder is one entry.
    pub fn unrecoverable(&self) -> Result<Vec<String>> {
        if self.is_bare() {
            return Ok(Vec::new());
        }
        let ignored = self.ignored_entries()?;
        Ok(self.state()?.dirty.into_iter().chain(ignored.into_iter().filter(|path| !is_build_output(path))).collect())
    }

    /// Whether a clone has ignored files other than build output and unchanged copies of the user's.
    pub fn has_own_ignored_files(&self) -> Result<bool> {
        let source = self.source()?;
        let is_copy = |path: &String| {
            let [own, users] = [self, &source].map(|checkout| checkout.root().join(path));
            let size =
                |file: &Path| file.metadata().ok().filter(|found| found.len() < 1 << 20).map(|found| found.len());
            size(&own).is_some_and(|own| Some(own) == size(&users))
                && files::read(&own).is_ok_and(|own| files::read(&users).is_ok_and(|users| own == users))
        };
        Ok(self
            .ignored_entries()?
            .iter()
            .any(|path| (!is_build_output(path) || may_hold_results(path)) && !is_copy(path)))
    }

    /// Every path that differs between two commits, as the user's repository has them.
    pub(super) fn changed_between(&self, base: Option<&Commit>, tip: &Commit) -> Result<Vec<String>> {
        self.user_repo()?.differing_files(base, tip)
    }

    pub(super) fn differing_files(&self, base: Option<&Commit>, tip: &Commit) -> Result<Vec<String>> {
        let git = self.git("diff-tree -r -z --name-only --no-renames --ignore-submodules=none");
        Ok(names(&git.arg(self.tree(base)?).arg(tip.as_str()).arg("--").run()?))
    }

    /// The folder as it is now against `base`, untracked files included, in at most `limit` bytes.
    pub fn diff(&self, base: Option<&Commit>, limit: usize) -> Result<Patch> {
        // Git shows only what an index names, so the untracked files are named in a copy of it.
        let scratch = tempfile::tempdir().map_err(Error::in_temporary)?;
        let index = scratch.path().join("index");
        self.check_intact()?;
        copy_index(&self.git_dir.join("index"), &index).map_err(Error::at(&index))?;
        self.git("add --all --intent-to-add --ignore-errors")
            .scratch(scratch.path())
            .env("GIT_INDEX_FILE", &index)
            .run_or_none()?;
        Patch::read(
            self.unified().scratch(scratch.path()).env("GIT_INDEX_FILE", &index).arg(self.tree(base)?).arg("--"),
            limit,
        )
    }

    /// One commit against `base`, in at most `limit` bytes. This needs no worktree of the commit's own.
    pub fn diff_between(&self, base: Option<&Commit>, tip: &Commit, limit: usize) -> Result<Patch> {
        Patch::read(self.unified().arg(self.tree(base)?).arg(tip.as_str()).arg("--"), limit)
    }

    /// A file as a commit has it, if it does.
    pub fn text_at(&self, commit: &Commit, path: &str) -> Result<Option<String>> {
        let id = self.git("rev-parse --quiet --verify").arg(format!("{commit}:{path}")).run_or_none()?;
        id.map(|id| Ok(text(&self.git("cat-file -p").arg(text(&id)).run()?))).transpose()
    }

    pub(super) fn unified(&self) -> Git<'_> {
        self.git("diff --no-color --no-ext-diff --no-textconv --find-renames --src-prefix=a/ --dst-prefix=b/")
            .arg("--ignore-submodules=dirty")
    }

    pub(super) fn tree(&self, base: Option<&Commit>) -> Result<String> {
        match base {
            Some(commit) => Ok(commit.to_string()),
            None => Ok(text(&self.git("hash-object -t tree --stdin").run()?)),
        }
    }
}

impl Patch {
    pub(super) fn read(diff: Git<'_>, limit: usize) -> Result<Self> {
        let (mut bytes, truncated) = diff.run_up_to(limit)?;
        if truncated {
            bytes.truncate(bytes.iter().rposition(|&byte| byte == b'\n').map_or(0, |end| end + 1));
        }
        Ok(Self { text: String::from_utf8_lossy(&bytes).into_owned(), truncated })
    }
}

/// Copies an index with its modification time, by which git knows to check again a file that changed just as the index
/// was written.
pub(super) fn copy_index(from: &Path, to: &Path) -> io::Result<()> {
    if !from.exists() {
        return Ok(());
    }
    let (mut index, mut copy) = (files::open_no_follow(from)?, File::create_new(to)?);
    io::copy(&mut index, &mut copy)?;
    copy.set_modified(index.metadata()?.modified()?)
}
