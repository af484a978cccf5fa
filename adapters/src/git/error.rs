//! Git's failures, each with its cause and its next step.

use std::{
    fmt, io,
    path::{Path, PathBuf},
};

use ekiden_schemas::{Code, Commit, NotACommit, Refusal};

/// Why git could not do what was asked.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    Missing,
    FolderGone(PathBuf),
    NoCommit(PathBuf),
    NoBranch {
        branch: String,
        repository: PathBuf,
    },
    Occupied(PathBuf),
    CheckedOut {
        branch: String,
        folder: PathBuf,
    },
    Replaced(PathBuf),
    SubmoduleBehind {
        folder: PathBuf,
        commit: Commit,
    },
    /// Commits were not published, because they would carry a secret out of their workspace.
    Withheld {
        cause: String,
        next_step: String,
    },
    TooMuchWork {
        folder: PathBuf,
        excess: String,
    },
    NoHost,
    NotACommit(#[from] NotACommit),
    Failed {
        action: String,
        folder: PathBuf,
        stderr: String,
    },
    Io {
        path: PathBuf,
        cause: io::Error,
    },
}

impl Error {
    /// For `map_err`: turns an I/O error into one that names `path`.
    pub(super) fn at(path: &Path) -> impl FnOnce(io::Error) -> Self {
        |cause| Self::Io { path: path.to_owned(), cause }
    }

    /// For `map_err`: turns an I/O error into one that names the system's temporary folder.
    pub(super) fn in_temporary(cause: io::Error) -> Self {
        Self::Io { path: std::env::temp_dir(), cause }
    }

    fn cause(&self) -> String {
        match self {
            Self::Missing => "git is not on PATH.".to_owned(),
            Self::FolderGone(folder) => format!("The folder {} is gone.", folder.display()),
            Self::NoCommit(repository) => format!("The repository {} has no commit yet.", repository.display()),
            Self::NoBranch { branch, repository } => {
                format!("There is no branch {branch} in {}.", repository.display())
            }
            Self::Occupied(path) => format!("{} holds files and is not a worktree of this repository.", path.display()),
            Self::CheckedOut { branch, folder } => {
                format!("The branch {branch} is checked out in {}.", folder.display())
            }
            Self::Replaced(git_dir) => format!("{} is no longer the git folder that ekiden made.", git_dir.display()),
            Self::SubmoduleBehind { folder, commit } => {
                format!("The submodule {} lacks the commit {commit}.", folder.display())
            }
            Self::Withheld { cause, .. } => cause.clone(),
            Self::TooMuchWork { folder, excess } => {
                format!("{} has more than {excess} that no commit holds.", folder.display())
            }
            Self::NoHost => "git was not run, as this process has no home to take its sandbox from.".to_owned(),
            Self::NotACommit(error) => error.to_string(),
            Self::Failed { action, folder, stderr } => {
                format!("`git {action}` failed in {}: {stderr}", folder.display())
            }
            Self::Io { path, cause } => format!("Cannot use {}: {cause}.", path.display()),
        }
    }

    fn next_step(&self) -> Option<&str> {
        Some(match self {
            Self::Missing => "Install it, or use a scratch or dir workspace with no check that needs git.",
            Self::FolderGone(_) => "Restore it, or give the card another workspace.",
            Self::NoCommit(_) => "Make a first commit, or use a scratch or dir workspace.",
            Self::NoBranch { .. } => {
                "Make it again with `git branch`, or name another with `ekiden kanban edit ID --target BRANCH`. Then retry."
            }
            Self::Occupied(_) => "Move it away, or name another path.",
            Self::CheckedOut { .. } => "Switch to another there, or name another branch.",
            Self::Replaced(_) => "Put that back, or move the workspace away so that it is made again from its branch.",
            Self::SubmoduleBehind { .. } => "Run `git submodule update` in your checkout, then retry.",
            Self::Withheld { next_step, .. } => next_step,
            Self::TooMuchWork { .. } => "Commit or ignore what you can.",
            Self::Failed { .. } | Self::Io { .. } => "Put that right, then retry.",
            Self::NoHost | Self::NotACommit(_) => return None,
        })
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Git's own output may have several lines, so the next step starts a new one.
        let separator = if matches!(self, Self::Failed { .. }) { '\n' } else { ' ' };
        match self.next_step() {
            Some(step) => write!(formatter, "{}{separator}{step}", self.cause()),
            None => formatter.write_str(&self.cause()),
        }
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        let code = if matches!(error, Error::Withheld { .. }) { Code::GateFailed } else { Code::Unavailable };
        let refusal = code.because(error.cause());
        match error.next_step() {
            Some(step) => refusal.next(step),
            None => refusal,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refusal_keeps_the_cause_apart_and_displays_as_the_error_does() {
        let error = Error::FolderGone("/shop".into());
        let shown = error.to_string();
        assert_eq!(shown, "The folder /shop is gone. Restore it, or give the card another workspace.");
        let refusal = Refusal::from(error);
        assert_eq!(refusal.cause(), "The folder /shop is gone.");
        assert_eq!(refusal.to_string(), shown);
    }
}
