//! The folder in which a card or a child is worked on.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use crate::{Commit, PathPatterns};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Workspace {
    /// An empty folder that ekiden made.
    Scratch {
        path: PathBuf,
    },
    /// A folder that was there already, and is never deleted. `git` is None outside a repository.
    Folder {
        path: PathBuf,
        git: Option<GitState>,
    },
    Worktree(Worktree),
}

/// A checkout that ekiden made, on a branch of its own.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Worktree {
    pub path: PathBuf,
    /// Where in it the work is done, from its top.
    pub subfolder: PathBuf,
    pub branch: String,
    pub git: GitState,
    /// Whether the base branch must be merged in before the next attempt.
    pub is_behind: bool,
}

/// Where the work in a repository started, and where it ended.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct GitState {
    /// The main folder of the repository.
    pub repository: PathBuf,
    /// The branch that the work started from, and lands on. None if HEAD was detached.
    pub base_branch: Option<String>,
    /// The first base commit, then each that the server merged in. What matches one of them is not the card's work.
    /// `None` stands for a repository with no commit yet.
    pub bases: Vec<Option<Commit>>,
    /// Commits that are someone else's, as are all before them: the tips of other branches, and the parents' work.
    pub others: Vec<Commit>,
    /// The card's own commits when it last passed its gate. They stay its own, whichever branch has them since.
    pub passed: Vec<Commit>,
    /// The commit that was handed in.
    pub head: Option<Commit>,
    /// None unless the card forbids files.
    pub ignored: Option<IgnoredFiles>,
}

/// The forbidden files that git ignores, as they were when the work began.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct IgnoredFiles {
    /// The `forbidden_files` that they were looked for by.
    pub patterns: Vec<String>,
    pub digests: BTreeMap<String, String>,
}

/// What a card handed in. Its own commits are those of `head` that no base and no other commit has, so no later move
/// of a branch changes them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Work {
    pub repository: PathBuf,
    /// Where the commits were made.
    pub folder: PathBuf,
    /// Whether that is the user's folder, in which other cards may have landed meanwhile.
    pub is_in_users_folder: bool,
    pub head: Commit,
    pub bases: Vec<Commit>,
    pub others: Vec<Commit>,
    /// These are its own in any case.
    pub passed: Vec<Commit>,
}

impl Workspace {
    pub fn path(&self) -> &Path {
        match self {
            Self::Scratch { path } | Self::Folder { path, .. } | Self::Worktree(Worktree { path, .. }) => path,
        }
    }

    /// Where its agent and its check are started.
    pub fn work_folder(&self) -> PathBuf {
        let subfolder = self.worktree().map(|worktree| worktree.subfolder.iter());
        self.path().iter().chain(subfolder.into_iter().flatten()).collect()
    }

    /// None until a commit is handed in, and if nothing is known of where the work began.
    pub fn work(&self) -> Option<Work> {
        let git = self.git().filter(|git| !git.bases.is_empty())?;
        Some(Work {
            repository: git.repository.clone(),
            folder: self.path().to_owned(),
            is_in_users_folder: !self.is_ours(),
            head: git.head.clone()?,
            bases: git.bases.iter().flatten().cloned().collect(),
            others: git.others.clone(),
            passed: git.passed.clone(),
        })
    }

    /// Whether ekiden made the folder, and so may delete it.
    pub fn is_ours(&self) -> bool {
        !matches!(self, Self::Folder { .. })
    }

    pub fn worktree(&self) -> Option<&Worktree> {
        match self {
            Self::Worktree(worktree) => Some(worktree),
            Self::Scratch { .. } | Self::Folder { .. } => None,
        }
    }

    pub fn git(&self) -> Option<&GitState> {
        match self {
            Self::Scratch { .. } => None,
            Self::Folder { git, .. } => git.as_ref(),
            Self::Worktree(worktree) => Some(&worktree.git),
        }
    }

    pub fn git_mut(&mut self) -> Option<&mut GitState> {
        match self {
            Self::Scratch { .. } => None,
            Self::Folder { git, .. } => git.as_mut(),
            Self::Worktree(worktree) => Some(&mut worktree.git),
        }
    }

    /// The commit that was handed in.
    pub fn head(&self) -> Option<&Commit> {
        self.git()?.head.as_ref()
    }
}

impl GitState {
    /// Whether the ignored files that these patterns forbid have been noted.
    pub fn has_noted(&self, patterns: &[String]) -> bool {
        patterns.iter().all(|pattern| self.ignored.as_ref().is_some_and(|noted| noted.patterns.contains(pattern)))
    }

    /// Takes from `now` only the files that no earlier pattern covered, so that no change to one is forgotten.
    pub fn note_ignored(&mut self, mut now: IgnoredFiles, subfolder: &Path) {
        if let Some(earlier) = self.ignored.take() {
            let covered = PathPatterns::new(&earlier.patterns).map(|patterns| patterns.also_from(subfolder));
            now.digests.retain(|file, _| !covered.as_ref().is_ok_and(|covered| covered.matches(file)));
            now.digests.extend(earlier.digests);
            now.patterns.retain(|pattern| !earlier.patterns.contains(pattern));
            now.patterns.extend(earlier.patterns);
        }
        self.ignored = Some(now);
    }

    pub fn add_others(&mut self, commits: impl IntoIterator<Item = Commit>) {
        for commit in commits {
            if !self.others.contains(&commit) {
                self.others.push(commit);
            }
        }
    }

    /// The commit that was handed in, unless it is only one of the bases.
    pub fn new_head(&self) -> Option<&Commit> {
        self.head.as_ref().filter(|_| !self.bases.contains(&self.head))
    }
}
