//! Clearing up after a move that stopped half way, because git failed or was killed itself.

use std::{
    collections::HashSet,
    ffi::OsString,
    fs,
    os::unix::ffi::{OsStrExt, OsStringExt},
    path::Path,
};

use super::swap::Move;
use crate::git::{
    Checkout, Commit, Result,
    command::{read_all, records},
    files,
    state::branch_ref,
};

impl Checkout {
    /// Waits for a [fast-forward](Self::fast_forward) whose caller was killed, clears up after it, and tells whether it
    /// moved the branch.
    pub fn recover_fast_forward(&self, branch: &str, onto: &Commit, merged: &Commit) -> Result<bool> {
        let _branch_lock = self.lock_branches()?;
        let elsewhere = [self.checkout_of(branch).unwrap_or_default(), self.clone_holding(branch)];
        for checkout in elsewhere.iter().flatten().chain([self]) {
            // The move must be recorded all the same.
            if let Err(error) = checkout.clear_up_after(Move { branch, onto, merged }) {
                tracing::warn!(%error, "a checkout was left half updated");
            }
        }
        self.has_moved_to(merged)
    }

    /// Removes the locks of this move, and no others. Then the index and the files follow HEAD, forward or back.
    pub(super) fn clear_up_after(&self, step: Move) -> Result<()> {
        self.check_intact()?;
        let is_ours = |lock: &Path| files::read_text(lock).is_ok_and(|id| id.trim_end() == step.merged.as_str());
        let draft = self.draft_index(step);
        let ref_lock = self.common_dir.join(branch_ref(step.branch)).with_added_extension("lock");
        let mut locks = Vec::new();
        if is_ours(&ref_lock) {
            // Git locks HEAD along with the branch that it names, and writes nothing in that lock.
            let is_checked_out = self.position()?.branch.as_deref() == Some(step.branch);
            locks.extend(is_checked_out.then(|| self.git_dir.join("HEAD.lock")));
            locks.push(ref_lock);
        }
        locks.extend(Some(self.index_lock()).filter(|lock| is_ours(lock)));
        locks.push(draft.with_added_extension("lock"));
        self.remove_files(&locks)?;
        if !draft.exists() {
            return Ok(());
        }
        if self.has_merged(step.merged)? {
            // The branch moves only once every file is written.
            self.git("read-tree -m -i").arg(step.onto.as_str()).arg(step.merged.as_str()).run()?;
        } else {
            self.take_back_files(step)?;
        }
        self.git("update-index -q --refresh").run_or_none()?;
        self.remove_files(&[draft])
    }

    /// Puts back each file that the move has written or removed, unless the user has edited or staged it since.
    fn take_back_files(&self, step: Move) -> Result<()> {
        let staged = self.git("diff-index --cached -z --name-only --no-renames").arg(step.onto.as_str()).arg("--");
        let staged = staged.run()?;
        let staged: HashSet<_> = records(&staged).collect();
        let unstaged = |ways| -> Result<Vec<_>> {
            let mut paths = self.paths_of(step, ways)?;
            paths.retain(|path| !staged.contains(path.as_os_str().as_bytes()));
            Ok(paths)
        };
        let mut written = unstaged("AMT")?;
        written.retain(|path| self.is_written_from(step.merged, path));
        self.confined(|| {
            for path in &written {
                fs::remove_file(self.root().join(path))?;
                let mut folders = path.ancestors().skip(1).filter(|folder| !folder.as_os_str().is_empty());
                folders.try_for_each(|folder| fs::remove_dir(self.root().join(folder))).ok();
            }
            Ok(())
        })?;
        let mut missing = unstaged("DMT")?;
        missing.retain(|path| self.root().join(path).symlink_metadata().is_err());
        let list: Vec<_> = missing.iter().flat_map(|path| [path.as_os_str().as_bytes(), b"\0"]).collect();
        // Without `--force`, this overwrites nothing.
        self.git("checkout-index --quiet -z --stdin").input(&list.concat())?.run_or_none().map(drop)
    }

    /// Whether the file holds its version in `commit`, or the start of that.
    fn is_written_from(&self, commit: &Commit, file: &Path) -> bool {
        let path = self.root().join(file);
        let found = fs::read_link(&path)
            .map(|target| target.into_os_string().into_vec())
            .or_else(|_| files::open_no_follow(&path).and_then(read_all));
        let mut name = OsString::from(format!("{commit}:"));
        name.push(file);
        let is_start = |found: Vec<u8>| {
            let version = self.git("cat-file --filters").arg(name).run_up_to(found.len());
            version.is_ok_and(|(start, _)| start == found)
        };
        files::stays_below(self.root(), file) && found.is_ok_and(is_start)
    }

    fn remove_files(&self, paths: &[impl AsRef<Path> + Sync]) -> Result<()> {
        self.confined(|| paths.iter().filter(|path| path.as_ref().exists()).try_for_each(fs::remove_file))
    }
}
