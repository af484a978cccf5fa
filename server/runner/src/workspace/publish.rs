//! Brings the commits in a run's worktree to the user's repository.

use std::path::Path;

use ekiden_adapters::git::{Checkout, Publication};
use ekiden_schemas::protocol::Work;

use crate::{Result, run::Run};

/// Publishes the worktree that holds `folder`, if one does. Gives a warning if its branch could not be moved.
pub fn publish(folder: &Path) -> Result<Option<String>> {
    let Some(worktree) = Checkout::clone_around(folder) else {
        return Ok(None);
    };
    Ok(match worktree.publish()? {
        Publication::Done => None,
        Publication::BranchLeft(warning) => Some(warning),
    })
}

/// Makes sure that a work's repository has its commits.
pub(crate) fn publish_work(repository: &Checkout, work: &Work) -> Result<()> {
    if repository.contains(&work.head, &work.head).is_err() {
        publish(&work.folder)?;
    }
    Ok(())
}

/// If the branch of a run's own worktree lacks its last commits, gives them another.
pub(crate) async fn other_branch(run: &Run) -> Option<String> {
    let worktree = Checkout::open(&run.folder()?)?;
    run.blocking(move || Ok(worktree.branch_for_head()?)).await.ok()?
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
