//! Merging in a worktree of our own.

use super::{
    Checkout, Commit, Result,
    command::{Git, names},
    record::LockedRecord,
};

/// What is left for a worker to merge. Empty when everything went in.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Unmerged {
    /// The files with conflicts in the merge that is under way.
    pub conflicts: Vec<String>,
    /// The commits whose merge has not begun.
    pub commits: Vec<Commit>,
}

impl Checkout {
    /// Merges each commit that HEAD lacks, in order. It stops at the first conflict and leaves that in place, and it
    /// starts no merge over uncommitted changes to tracked files. Repeating it goes on from where things stand.
    pub fn merge_in(&self, commits: &[Commit]) -> Result<Unmerged> {
        let mut record = LockedRecord::of(self)?;
        let mut left = Unmerged { conflicts: self.conflicts()?, commits: Vec::new() };
        let mut under_way = self.resolve("MERGE_HEAD")?;
        for commit in commits {
            if under_way.as_ref() == Some(commit) || self.has_merged(commit)? {
                continue;
            }
            if under_way.is_some() || !self.git("status --porcelain --untracked-files=no").run()?.is_empty() {
                left.commits.push(commit.clone());
                continue;
            }
            left.conflicts = self.merge(commit, &format!("Merge commit {}", commit.short()), &mut record)?;
            under_way = (!left.conflicts.is_empty()).then(|| commit.clone());
        }
        Ok(left)
    }

    /// Notes that these commits of others are about to be merged, in case the run is killed before it has said so. Gives
    /// all that were ever noted.
    pub fn note_merging(&self, commits: &[Commit]) -> Result<Vec<Commit>> {
        let mut record = LockedRecord::of(self)?;
        if !commits.is_empty() {
            record.merged_in.extend_from_slice(commits);
            record.save()?;
        }
        Ok(record.merged_in.clone())
    }

    /// Merges one commit, by fast-forward if it can, and gives the files with conflicts.
    pub(super) fn merge(&self, commit: &Commit, message: &str, record: &mut LockedRecord) -> Result<Vec<String>> {
        // Each flag overrides a setting that would prompt, stop short of the commit, or refuse.
        let merge = self.git_merge("--ff --commit --no-edit --no-gpg-sign")?;
        self.combine(merge.arg("-m").arg(message).arg(commit.as_str()), record)
    }

    /// Runs a git command that makes commits, as the user if git knows who that is.
    pub(super) fn commit_with(&self, mut git: Git<'_>, record: &LockedRecord) -> Result<Vec<u8>> {
        let knows_user =
            || ["var GIT_COMMITTER_IDENT", "var GIT_AUTHOR_IDENT"].iter().all(|ask| self.git(ask).run().is_ok());
        if !record.lock.knows_user.get_or_init(knows_user) {
            for role in ["AUTHOR", "COMMITTER"] {
                git = git.default_env(&format!("GIT_{role}_NAME"), "ekiden");
                git = git.default_env(&format!("GIT_{role}_EMAIL"), "ekiden@localhost");
            }
        }
        git.holding(&record.lock.file)?.run()
    }

    /// Runs a merge or a cherry-pick, and gives the files with conflicts.
    pub(super) fn combine(&self, git: Git<'_>, record: &mut LockedRecord) -> Result<Vec<String>> {
        let before = self.gitlinks()?;
        let merged = self.commit_with(git, record);
        let conflicts = if merged.is_ok() { Vec::new() } else { self.conflicts()? };
        if conflicts.is_empty() {
            merged?;
        }
        self.update_submodules(&before, record)?;
        Ok(conflicts)
    }

    /// The files that still have the conflict markers of a merge of one of these commits.
    pub fn files_with_conflict_markers(&self, commits: &[&Commit]) -> Result<Vec<String>> {
        if commits.is_empty() {
            return Ok(Vec::new());
        }
        let grep = self.git("grep -z --files-with-matches --no-color --full-name --basic-regexp");
        let grep = commits.iter().fold(grep, |grep, commit| grep.arg("-e").arg(format!("^>>>>>>> {commit}")));
        Ok(names(&grep.run_or_none()?.unwrap_or_default()))
    }

    /// The files that a merge has left in conflict.
    pub fn conflicts(&self) -> Result<Vec<String>> {
        let mut files = names(&self.git("diff-files -z --name-only --diff-filter=U").run()?);
        files.dedup();
        Ok(files)
    }
}
