//! The compare-and-swap that moves a branch, and the receipt that it leaves.

use std::{fs, io::Write, path::PathBuf};

use crate::git::{
    Checkout, Commit, Error, Result,
    command::{FileLock, lines, text},
    files,
    state::branch_ref,
};

/// Git runs it as an alias, and so in the same sandbox and with the same settings as any other call.
const SCRIPT: &str = concat!("alias.ekiden-land=!land() {\n", include_str!("swap.sh"), "}; land");

/// The file in the repository's git folder that lists the commits to which branches were lately moved. A branch's own log
/// would not do: it goes with the branch, and is out of sight during a rename.
const RECEIPTS: &str = "ekiden-landed";
const KEPT_RECEIPTS: usize = 100;

#[derive(Clone, Copy)]
pub(super) struct Move<'a> {
    pub(super) branch: &'a str,
    pub(super) onto: &'a Commit,
    pub(super) merged: &'a Commit,
}

/// Unless it is `Done`, nothing has changed.
pub(super) enum Swapped {
    Done,
    /// Another git has locked the index.
    Busy,
    /// The branch or HEAD is not where it was.
    Changed,
    /// Git would have to overwrite something, and says what.
    Refused(String),
}

impl Checkout {
    /// An error may leave something to [clear up](Self::clear_up_after).
    pub(super) fn swap(&self, step: Move, is_checked_out: bool, branch_lock: &FileLock) -> Result<Swapped> {
        let script = self.git_with(Some(SCRIPT), "ekiden-land").arg(branch_ref(step.branch));
        let script = script.arg(step.onto.as_str()).arg(step.merged.as_str()).arg(is_checked_out.to_string());
        let script = script.args([self.git_dir.join("index"), self.draft_index(step), self.common_dir.join(RECEIPTS)]);
        let output = text(&script.holding(branch_lock)?.run()?);
        let (result, said) = output.split_once('\n').unwrap_or((&output, ""));
        match result {
            "moved" => Ok(Swapped::Done),
            "busy" => Ok(Swapped::Busy),
            "changed" => Ok(Swapped::Changed),
            "refused" => Ok(Swapped::Refused(said.trim_start_matches("error: ").trim_end_matches('.').to_owned())),
            _ => {
                // The shell starts its own errors with its name, which is the whole script.
                let stderr = said.rsplit("}; land: ").next().unwrap_or(said).into();
                Err(Error::Failed { action: "land".into(), folder: self.root().to_owned(), stderr })
            }
        }
    }

    /// For a branch that is checked out nowhere.
    pub(super) fn swap_branch_alone(&self, step: Move, branch_lock: &FileLock) -> Result<()> {
        let update = self.git("update-ref --create-reflog -m").arg("ekiden: land").arg(branch_ref(step.branch));
        update.arg(step.merged.as_str()).arg(step.onto.as_str()).holding(branch_lock)?.run()?;
        self.confined(|| {
            let mut receipts = fs::File::options().create(true).append(true).open(self.common_dir.join(RECEIPTS))?;
            writeln!(receipts, "{}", step.merged)
        })
    }

    pub(super) fn index_lock(&self) -> PathBuf {
        self.git_dir.join("index.lock")
    }

    /// The copy of the index that is updated with the files, and takes its place once the branch has moved.
    pub(super) fn draft_index(&self, step: Move) -> PathBuf {
        self.git_dir.join(format!("ekiden-index-{}", step.merged))
    }

    /// Whether a branch was moved to `commit`, whatever has become of it since. A kill may come before the receipt.
    pub(super) fn has_moved_to(&self, commit: &Commit) -> Result<bool> {
        Ok(lines(&self.receipts()?).any(|id| id == commit.as_str().as_bytes())
            || self.is_held_by(commit, &["refs/heads"])?)
    }

    pub(super) fn drop_old_receipts(&self) -> Result<()> {
        let receipts = self.receipts()?;
        let all: Vec<_> = receipts.split_inclusive(|&byte| byte == b'\n').collect();
        if all.len() < 2 * KEPT_RECEIPTS {
            return Ok(());
        }
        self.confined(|| files::replace(&self.common_dir, RECEIPTS, &all[all.len() - KEPT_RECEIPTS..].concat()))
    }

    fn receipts(&self) -> Result<Vec<u8>> {
        let path = self.common_dir.join(RECEIPTS);
        files::read_or_empty(&path).map_err(Error::at(&path))
    }
}
