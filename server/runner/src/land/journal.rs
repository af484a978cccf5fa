//! A note that a landing is about to move a branch, by which the move is recorded even if the landing is killed.

use std::{
    fs,
    io::Write,
    path::{Path, PathBuf},
};

use ekiden_adapters::git::Checkout;
use ekiden_schemas::{
    Code, Commit, Home, RunId,
    protocol::{Found, LandingFacts, MergeResult},
};
use serde::{Deserialize, Serialize};

use crate::Result;

#[derive(Serialize, Deserialize)]
struct Journal {
    repository: PathBuf,
    /// Where the branch is to be moved.
    head: Commit,
    facts: LandingFacts,
}

fn path(home: &Home, run: RunId) -> PathBuf {
    home.run(run).join("landing.json")
}

pub(super) fn write(home: &Home, run: RunId, repository: &Path, head: &Commit, facts: &LandingFacts) -> Result<()> {
    // The other cards are simply tried again.
    let mut facts = LandingFacts { flaky_checks: Vec::new(), ..facts.clone() };
    facts.merges.retain(|merge| matches!(merge.result, MergeResult::Merged(_)));
    let journal = Journal { repository: repository.to_owned(), head: head.clone(), facts };
    let path = path(home, run);
    let write = || {
        let mut file = fs::File::create(&path)?;
        file.write_all(&serde_json::to_vec(&journal)?)?;
        file.sync_all()
    };
    write().map_err(|error| Code::Unavailable.because(format!("{} cannot be written: {error}.", path.display())))
}

pub(super) fn remove(home: &Home, run: RunId) {
    fs::remove_file(path(home, run)).ok();
}

/// Clears up after a lost landing, and gives what it would have reported if it moved the branch.
pub(crate) fn found_after_loss(home: &Home, run: RunId) -> Option<Found> {
    let Journal { repository, head, facts } = serde_json::from_slice(&fs::read(path(home, run)).ok()?).ok()?;
    let has_moved =
        Checkout::open(&repository)?.recover_fast_forward(&facts.target, facts.tip.as_ref()?, &head).ok()?;
    has_moved.then(|| Found::Landing(Box::new(facts)))
}
