//! Shows a card's work.

use ekiden_adapters::git::Checkout;
use ekiden_schemas::Code;
use ekiden_schemas::Commit;

use super::{publish, repository};
use crate::{Result, model::Workspace};

/// What was done in a workspace. A folder of the user's own goes on changing after the card is done, so then only the
/// commit that was handed in counts.
pub fn diff(workspace: &Workspace, is_done: bool, limit: usize) -> Result<String> {
    let handed_in = workspace.head.as_ref().filter(|_| !workspace.bases.contains(&workspace.head));
    let folder = Checkout::discover(&workspace.path)
        .filter(|_| workspace.path.is_dir() && (workspace.made || !is_done || handed_in.is_none()));
    let repository = repository(workspace)?;
    let is_published = publish(&workspace.path).is_ok();
    let tip = match (&folder, &workspace.branch) {
        (Some(folder), _) => folder.position()?.0,
        (None, Some(branch)) => repository.tip(branch)?.or(workspace.head.clone()),
        (None, None) => workspace.head.clone(),
    };
    // The latest base that has been merged leaves out the most of other cards' work.
    let is_merged = |base: &&Commit| tip.as_ref().is_some_and(|tip| repository.contains(tip, base).unwrap_or_default());
    let first = workspace.bases.first().map_or(tip.as_ref(), Option::as_ref);
    let base = workspace.bases.iter().flatten().rfind(is_merged).or(first);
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
