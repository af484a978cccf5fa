//! Brings the commits in a run's worktree to the user's repository.

use std::path::Path;

use ekiden_adapters::git::{Checkout, Publication};
use ekiden_schemas::Commit;

use crate::{
    Result,
    runs::{ending::Cause, placement::HandedIn},
    supervisor::supervised::Supervised,
};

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
pub(crate) fn published_in(repository: &Path, handed_in: Vec<HandedIn>) -> Result<Vec<Commit>> {
    let mut commits = Vec::new();
    for work in handed_in.into_iter().filter(|work| work.repository == repository) {
        publish_commit(repository, &work.folder, &work.commit)?;
        commits.push(work.commit);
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
pub(crate) async fn publish_own(run: &Supervised) -> Result<Option<String>> {
    let Some(workspace) = run.current()?.state.workspace else { return Ok(None) };
    run.chore(move || publish(&workspace.path)).await
}

/// Publishes what a run leaves. One whose own commits cannot be published has not succeeded.
pub(crate) async fn publish_at_exit(run: &Supervised, cause: Cause) -> Cause {
    let published = publish_own(run).await;
    if let Some(note) = published.clone().unwrap_or_else(|refusal| Some(refusal.to_string())) {
        run.transcribe(&format!("\n[ekiden] {note}\n"));
    }
    let is_own = || run.current().is_ok_and(|run| run.state.workspace.is_some_and(|workspace| workspace.made));
    match published {
        Err(refusal) if cause == Cause::Succeeded && is_own() => Cause::Failed(refusal.to_string()),
        _ => cause,
    }
}
