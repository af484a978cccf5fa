//! GitHub, through the `gh` program and the user's own login.

use std::process::Command;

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
    #[error("Looking for a pull request needs `gh`, which is not on PATH. Install it and run `gh auth login`.")]
    Missing,
    #[error("`gh pr list` failed: {0}\nCheck `gh auth status` and the repository's remote, then retry.")]
    Failed(String),
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Code::Unavailable.because(error.to_string())
    }
}
