//! The folder in which a card or a child is worked on.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::Commit;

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
    /// The commit that was handed in.
    pub head: Option<Commit>,
}

impl Workspace {
    pub fn path(&self) -> &Path {
        match self {
            Self::Scratch { path } | Self::Folder { path, .. } | Self::Worktree(Worktree { path, .. }) => path,
        }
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
    /// The commit that was handed in, unless it is only one of the bases.
    pub fn new_head(&self) -> Option<&Commit> {
        self.head.as_ref().filter(|_| !self.bases.contains(&self.head))
    }
}
