//! The user's uncommitted work that a move would harm. `git read-tree` refuses to overwrite an edited or an untracked
//! file, but it overwrites an ignored one, brings back a deleted one, and goes on in the middle of a merge.

use std::{
    collections::{BTreeSet, HashSet},
    ffi::OsStr,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use super::swap::Move;
use crate::git::{
    Checkout, Result,
    command::{names, records},
};

const MAX_NAMED: usize = 20;

impl Checkout {
    /// Names what is in the way in this checkout.
    pub(super) fn obstacle_to(&self, step: Move) -> Result<Option<String>> {
        if self.resolve("MERGE_HEAD")?.is_some() || self.resolve("CHERRY_PICK_HEAD")?.is_some() {
            return Ok(Some("an unfinished merge".to_owned()));
        }
        let incoming: HashSet<_> = self.changed_between(Some(step.onto), step.merged)?.into_iter().collect();
        let mut found: BTreeSet<_> =
            self.full_state()?.dirty.into_iter().filter(|file| incoming.contains(file)).collect();
        found.extend(self.untracked_in_place_of_added(step)?);
        Ok((!found.is_empty()).then(|| found.into_iter().take(MAX_NAMED).collect::<Vec<_>>().join(", ")))
    }

    /// The untracked files, ignored or not, that are where the move adds a file or a folder.
    fn untracked_in_place_of_added(&self, step: Move) -> Result<Vec<String>> {
        let added = self.paths_of(step, "A")?;
        let occupants: BTreeSet<_> = added.iter().filter_map(|file| self.occupant(file)).collect();
        if occupants.is_empty() {
            return Ok(Vec::new());
        }
        // On a disk that ignores case, a file that is renamed from `a` to `A` is in its own place.
        let folded = |path: &Path| path.to_string_lossy().to_lowercase();
        let deleted: HashSet<_> = self.paths_of(step, "D")?.iter().map(|path| folded(path)).collect();
        let mut untracked = Vec::new();
        for path in occupants {
            if self.root().join(path).symlink_metadata().is_ok_and(|found| found.is_dir()) {
                let list = self.git("ls-files -z --others --").env("GIT_LITERAL_PATHSPECS", "1");
                untracked.extend(names(&list.arg(path).run()?));
            } else if !deleted.contains(&folded(path)) {
                untracked.push(path.display().to_string());
            }
        }
        Ok(untracked)
    }

    /// What is at the path `file`, or in the place of one of its folders.
    fn occupant<'a>(&self, file: &'a Path) -> Option<&'a Path> {
        let from_top = file.ancestors().collect::<Vec<_>>().into_iter().rev().skip(1);
        let mut existing = from_top.map_while(|path| Some((path, self.root().join(path).symlink_metadata().ok()?)));
        existing.find(|(path, found)| *path == file || !found.is_dir()).map(|(path, _)| path)
    }

    /// The paths that the move changes in one of these ways, which are letters of `--diff-filter`.
    pub(super) fn paths_of(&self, step: Move, ways: &str) -> Result<Vec<PathBuf>> {
        let repository = self.user_repo()?;
        let diff = repository.git("diff-tree -r -z --name-only --no-renames").arg(format!("--diff-filter={ways}"));
        let listed = diff.arg(step.onto.as_str()).arg(step.merged.as_str()).arg("--").run()?;
        Ok(records(&listed).map(|name| OsStr::from_bytes(name).into()).collect())
    }
}
