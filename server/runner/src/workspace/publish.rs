//! Brings the commits in a run's worktree to the user's repository.

use std::path::Path;

use ekiden_adapters::git::{Checkout, Publication};
use ekiden_schemas::{Commit, protocol::ParentWork};

use crate::{Result, run::Run};

/// Publishes the worktree that holds `folder`, if one does. Gives a warning if its branch could not be moved.
pub fn publish(folder: &Path) -> Result<Option<String>> {
    // A submodule is published with the worktree around it.
    let Some(worktree) = folder.ancestors().filter_map(Checkout::open).find(Checkout::is_clone) else {
        return Ok(None);
    };
    Ok(match worktree.publish()? {
        Publication::Done => None,
        Publication::BranchLeft(warning) => Some(warning),
    })
}

/// The commits that cards have handed in to `repository`, once it has them. A person may have added one by hand.
pub(crate) fn published_in(repository: &Path, handed_in: &[ParentWork]) -> Result<Vec<Commit>> {
    let mut commits = Vec::new();
    for work in handed_in.iter().filter(|work| work.repository == repository) {
        publish_commit(repository, &work.folder, &work.commit)?;
        commits.push(work.commit.clone());
    }
    Ok(commits)
}

/// Publishes the worktree that holds `folder`. What has become of that is no fault if `repository` has `commit`.
pub(crate) fn publish_commit(repository: &Path, folder: &Path, commit: &Commit) -> Result<()> {
    let has_commit = || Checkout::open(repository).is_some_and(|found| found.contains(commit, commit).is_ok());
    match publish(folder) {
        Err(refusal) if !has_commit() => Err(refusal),
        _ => Ok(()),
    }
}

/// Publishes the worktree in which a run works, if it does.
pub(crate) async fn publish_own(run: &Run) -> Result<Option<String>> {
    let Some(folder) = run.folder() else { return Ok(None) };
    run.blocking(move || publish(&folder)).await
}

/// Publishes what a run leaves, and says why if that fails.
pub(crate) async fn publish_at_exit(run: &Run) -> Option<String> {
    let published = publish_own(run).await.map_err(|refusal| refusal.to_string());
    if let Ok(Some(note)) | Err(note) = &published {
        run.transcribe(&format!("\n[ekiden] {note}\n"));
    }
    published.err()
}
