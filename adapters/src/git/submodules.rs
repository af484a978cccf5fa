//! A clone's submodules. Each that the user has initialised is in turn a clone of their checkout of it.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use super::{
    Checkout, Commit, Error, Result,
    clone::Start,
    command::{records, text},
    files,
    record::{LockedRecord, Record, Submodule},
};

/// The commit that the index names for each submodule, by its path.
pub(super) type Gitlinks = BTreeMap<PathBuf, Commit>;

impl Checkout {
    pub(super) fn gitlinks(&self) -> Result<Gitlinks> {
        if !self.root().join(".gitmodules").is_file() {
            return Ok(Gitlinks::new());
        }
        let index = self.git("ls-files -z --stage").run()?;
        let parse = |entry: &[u8]| {
            let entry = text(entry.strip_prefix(b"160000 ")?);
            let (id, path) = entry.split_once(" 0\t")?;
            Some((PathBuf::from(path), id.parse().ok()?))
        };
        Ok(records(&index).filter_map(parse).collect())
    }

    /// Makes the submodules that are missing, and moves those that were at their commit in `before` to their new one.
    pub(super) fn update_submodules(&self, before: &Gitlinks, record: &mut LockedRecord) -> Result<()> {
        let workspace = record.lock.workspace.clone();
        for (path, commit) in self.gitlinks()?.into_iter().filter(|(path, commit)| before.get(path) != Some(commit)) {
            let root = self.root().join(&path);
            let from_top = root.strip_prefix(&workspace).unwrap_or(&root).to_owned();
            // A sparse checkout has no folder for a submodule that it leaves out.
            if !is_plain_folder(&workspace, &from_top) {
                continue;
            }
            let Some(theirs) = Self::open(&self.source()?.root().join(&path)) else { continue };
            if theirs.resolve(commit.as_str())?.is_none() {
                return Err(Error::SubmoduleBehind { folder: theirs.root().to_owned(), commit });
            }
            let recorded = record.submodules.get(&from_top);
            let is_recorded = recorded.is_some();
            let is_half_made = recorded.is_some_and(|submodule| submodule.head.is_none());
            if is_half_made || files::is_absent_or_empty(&root) {
                let mut submodule = Submodule { repository: theirs.root().to_owned(), head: None };
                record.submodules.insert(from_top.clone(), submodule.clone());
                record.save()?;
                files::remove(&root)?;
                let clone = Self::clone_at(&root, &workspace, theirs.root(), theirs.root());
                clone.populate(&theirs, &Start::Detached(commit.clone()), record)?;
                submodule.head = Some(commit);
                record.submodules.insert(from_top, submodule);
                record.save()?;
            } else if is_recorded {
                let clone = Self::clone_at(&root, &workspace, theirs.root(), theirs.root());
                if clone.position()?.head.as_ref() == before.get(&path) {
                    let inner = clone.gitlinks()?;
                    clone.git("checkout --quiet --detach").arg(commit.as_str()).holding(&record.lock.file)?.run()?;
                    clone.update_submodules(&inner, record)?;
                }
            }
        }
        Ok(())
    }

    /// Makes again the submodules that a kill left half made.
    pub(super) fn finish_submodules(&self, record: &mut LockedRecord) -> Result<()> {
        if record.submodules.values().all(|submodule| submodule.head.is_some()) {
            return Ok(());
        }
        let mut whole = self.gitlinks()?;
        whole.retain(|path, _| record.submodules.get(path).is_none_or(|submodule| submodule.head.is_some()));
        self.update_submodules(&whole, record)
    }

    /// The clones that were made for this one's submodules and are still there, at any depth, with their paths.
    pub(super) fn submodule_clones(&self, record: &Record) -> Vec<(PathBuf, Self)> {
        let made = record.submodules.iter().filter(|(_, submodule)| submodule.head.is_some());
        let there =
            made.filter(|(path, _)| is_plain_folder(self.root(), path) && self.root().join(path).join(".git").exists());
        let open = |(path, submodule): (&PathBuf, &Submodule)| {
            let theirs = &submodule.repository;
            (path.clone(), Self::clone_at(&self.root().join(path), self.root(), theirs, theirs))
        };
        there.map(open).collect()
    }
}

fn is_plain_folder(root: &Path, relative: &Path) -> bool {
    files::stays_below(root, relative) && root.join(relative).symlink_metadata().is_ok_and(|found| found.is_dir())
}
