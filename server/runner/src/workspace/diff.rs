//! Shows a card's work.

use ekiden_adapters::git::Checkout;
use ekiden_schemas::{Code, Commit, protocol::Workspace};

use super::{publish, worktree};
use crate::Result;

/// Whether the card is done. A folder of the user's own goes on changing after that, so then only the commit that was
/// handed in counts.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    Open,
    Done,
}

/// What was done in a workspace, cut at `limit` bytes.
pub fn diff(workspace: &Workspace, stage: Stage, limit: usize) -> Result<String> {
    let git =
        workspace.git().ok_or_else(|| Code::Conflict.because("The card was not worked on in a git repository."))?;
    let shows_folder = workspace.is_ours() || stage == Stage::Open || git.new_head().is_none();
    let folder = Checkout::discover(workspace.path()).filter(|_| workspace.path().is_dir() && shows_folder);
    let repository = worktree::open_repository(&git.repository)?;
    let is_published = publish::publish(workspace.path()).is_ok();
    let tip = match (&folder, workspace.worktree()) {
        (Some(folder), _) => folder.position()?.head,
        (None, Some(worktree)) => repository.tip(&worktree.branch)?.or(git.head.clone()),
        (None, None) => git.head.clone(),
    };
    // The latest base that has been merged leaves out the most of other cards' work.
    let is_merged = |base: &&Commit| tip.as_ref().is_some_and(|tip| repository.contains(tip, base).unwrap_or_default());
    let first = git.bases.first().map_or(tip.as_ref(), Option::as_ref);
    let base = git.bases.iter().flatten().rfind(is_merged).or(first);
    let patch = match (folder, &tip) {
        // A worker can change how git shows things in its own worktree, and not in the user's repository.
        (Some(folder), Some(tip)) if folder.is_clone() && is_published && folder.state()?.dirty.is_empty() => {
            repository.diff_between(base, tip, limit)?
        }
        (Some(folder), _) => folder.diff(base, limit)?,
        (None, Some(tip)) => repository.diff_between(base, tip, limit)?,
        (None, None) => return Err(Code::Conflict.because("The card's workspace is gone, and it left no commit.")),
    };
    Ok(if patch.truncated {
        format!("{}\n[The diff is cut here, at {limit} bytes.]\n", patch.text)
    } else {
        patch.text
    })
}
