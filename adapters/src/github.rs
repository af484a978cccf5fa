//! GitHub, through the `gh` program and the user's own login.

use std::{fmt, process::Command};

use ekiden_schemas::{Code, Commit, Refusal};
use serde::Deserialize;

use crate::git::{self, Checkout};

/// Whether an open or merged pull request from `branch` ends at `head`. By the name alone, `gh` also finds those from
/// other people's forks, and from earlier uses of the branch. This blocks on the network.
pub fn has_pull_request(checkout: &Checkout, branch: &str, head: Option<&Commit>) -> Result<bool, Error> {
    let mut gh = Command::new(git::find_program_outside("gh", checkout).ok_or(Error::Missing)?);
    // It has the user's login, so it must not read a config that an agent wrote.
    git::isolate(&mut gh, if checkout.is_clone() { checkout.repository() } else { checkout.root() });
    gh.args(["pr", "list", "--state", "all", "--json", "state,headRefOid", "--head", branch]);
    // The last two would put colour into the JSON.
    gh.env("GH_PROMPT_DISABLED", "1").env_remove("GH_FORCE_TTY").env_remove("CLICOLOR_FORCE");
    let output = gh.output().map_err(|cause| Error::Failed(cause.to_string()))?;
    if !output.status.success() {
        return Err(Error::Failed(String::from_utf8_lossy(&output.stderr).trim().chars().take(1000).collect()));
    }
    let requests: Vec<PullRequest> = serde_json::from_slice(&output.stdout)
        .map_err(|cause| Error::Failed(format!("its answer is not the JSON that was asked for ({cause})")))?;
    let has_head = |request: &PullRequest| request.head_ref_oid.as_ref().is_none_or(|tip| Some(tip) == head);
    Ok(requests.iter().any(|request| request.state != "CLOSED" && has_head(request)))
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct PullRequest {
    state: String,
    head_ref_oid: Option<Commit>,
}

/// Why GitHub could not be asked.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    Missing,
    Failed(String),
}

impl Error {
    fn cause(&self) -> String {
        match self {
            Self::Missing => "Looking for a pull request needs `gh`, which is not on PATH.".to_owned(),
            Self::Failed(reason) => format!("`gh pr list` failed: {reason}"),
        }
    }

    fn next_step(&self) -> &'static str {
        match self {
            Self::Missing => "Install it and run `gh auth login`.",
            Self::Failed(_) => "Check `gh auth status` and the repository's remote, then retry.",
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        // The output of `gh` may have several lines, so the next step starts a new one.
        let separator = if matches!(self, Self::Failed(_)) { '\n' } else { ' ' };
        write!(formatter, "{}{separator}{}", self.cause(), self.next_step())
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Code::Unavailable.because(error.cause()).next(error.next_step())
    }
}
