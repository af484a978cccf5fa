//! Git, through the `git` program. Every call blocks.
//!
//! Everything starts from a [`Checkout`]. Each call on a repository is confined. None runs its hooks or fsmonitor, or
//! prompts. Only a partial clone, LFS and [`Checkout::is_surely_pushed`] reach the network.
//!
//! A worktree of ours is a *clone*: it has a git folder of its own, which borrows the user's objects. An agent can write
//! all of it, so what is trusted about it is kept in a record outside, its commits reach the user's repository only
//! through [`Checkout::publish`], and questions about history are put to that repository.

mod changes;
mod clone;
mod command;
mod config;
mod confine;
mod discover;
mod files;
mod include;
mod land;
mod lfs;
mod linked;
mod merge;
mod publish;
mod record;
mod refs;
mod remotes;
mod removal;
pub mod saves;
mod screen;
mod signing;
mod state;
mod submodules;
#[cfg(test)]
mod tests;
mod worktree;

use std::{
    io,
    path::{Path, PathBuf},
};

pub use changes::Patch;
pub use confine::{Host, set_host};
pub(crate) use confine::{find_program_outside, isolate};
pub use discover::Checkout;
use ekiden_schemas::{Code, Commit, NotACommit, Refusal};
pub use land::{Aside, Forward};
pub use merge::Unmerged;
pub use publish::Publication;
pub use removal::Obstacle;
pub use state::{Movement, State};

/// Why git could not do what was asked.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("git is not on PATH. Install it, or use a scratch or dir workspace with no check that needs git.")]
    Missing,
    #[error("The folder {0} is gone. Restore it, or give the card another workspace.")]
    FolderGone(PathBuf),
    #[error("The repository {0} has no commit yet. Make a first commit, or use a scratch or dir workspace.")]
    NoCommit(PathBuf),
    #[error("There is no branch {branch} in {repository}. Make it again with `git branch`, then retry.")]
    NoBranch { branch: String, repository: PathBuf },
    #[error("{0} holds files and is not a worktree of this repository. Move it away, or name another path.")]
    Occupied(PathBuf),
    #[error("The branch {branch} is checked out in {folder}. Switch to another there, or name another branch.")]
    CheckedOut { branch: String, folder: PathBuf },
    #[error(
        "{0} is no longer the git folder that ekiden made. Put that back, or move the workspace away so that it is \
         made again from its branch."
    )]
    Replaced(PathBuf),
    #[error(
        "The submodule {folder} lacks the commit {commit}. Run `git submodule update` in your checkout, then retry."
    )]
    SubmoduleBehind { folder: PathBuf, commit: Commit },
    /// Commits that would carry a secret out of their workspace. This says which file, and what to do.
    #[error("{0}")]
    Withheld(String),
    #[error("{folder} has more than {excess} that no commit holds. Commit or ignore what you can.")]
    TooMuchWork { folder: PathBuf, excess: String },
    #[error("git was not run, as this process has no home to take its sandbox from.")]
    NoHost,
    #[error(transparent)]
    NotACommit(#[from] NotACommit),
    #[error("`git {action}` failed in {folder}: {said}\nPut that right, then retry.")]
    Failed { action: String, folder: PathBuf, said: String },
    #[error("Cannot use {path}: {cause}. Put that right, then retry.")]
    Io { path: PathBuf, cause: io::Error },
}

impl Error {
    /// For `map_err`.
    fn at(path: &Path) -> impl FnOnce(io::Error) -> Self {
        |cause| Self::Io { path: path.to_owned(), cause }
    }

    fn in_temporary(cause: io::Error) -> Self {
        Self::Io { path: std::env::temp_dir(), cause }
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        let code = if matches!(error, Error::Withheld(_)) { Code::GateFailed } else { Code::Unavailable };
        code.because(error.to_string())
    }
}

type Result<T> = std::result::Result<T, Error>;
