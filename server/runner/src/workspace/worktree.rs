//! Makes or reopens a worktree, and merges in what it lacks.

use std::path::{Path, PathBuf};

use ekiden_adapters::git::{self, Checkout, Unmerged};
use ekiden_schemas::Code;
use ekiden_schemas::Commit;

use super::published_in;
use crate::{Result, model::Workspace, runs::placement::Order, text};

/// These start the name of each branch that ekiden chose, and so may delete. Git has no room for the first beside a
/// branch named `ekiden`.
const OUR_BRANCHES: [&str; 2] = ["ekiden/", "ekiden-work/"];

pub(super) fn is_our_branch(branch: &str) -> bool {
    OUR_BRANCHES.iter().any(|ours| branch.starts_with(ours))
}

pub(super) struct Opened {
    /// The checkout that it branches from.
    pub(super) source: Checkout,
    pub(super) checkout: Checkout,
    pub(super) workspace: Workspace,
    /// What its worker has to merge first.
    pub(super) unmerged: Option<String>,
}

pub(super) fn open(from: &Path, path: PathBuf, order: Order) -> Result<Opened> {
    let source = Checkout::discover(from).ok_or_else(|| {
        let from = from.display();
        Code::Unavailable.because(format!("{from} is no longer a git repository. Restore it, or change the workspace."))
    })?;
    let earlier = order.earlier.filter(|earlier| earlier.made);
    let branch = earlier.as_ref().and_then(|earlier| earlier.branch.clone()).or(order.branch);
    let branch = match branch {
        Some(branch) => branch,
        None => format!("{}{}", OUR_BRANCHES[usize::from(source.tip("ekiden")?.is_some())], order.name),
    };
    // With its folder and its branch gone, as after landing, earlier work is no starting point.
    let remains = Checkout::open(&path).is_some() || source.tip(&branch)?.is_some();
    let earlier = earlier.filter(|_| remains);
    let (start, base_branch) = match order.target.as_deref().map(|target| source.tip(target)).transpose()?.flatten() {
        Some(tip) => (tip, order.target),
        None => (source.head()?, source.position()?.1),
    };
    let checkout = source.make_worktree(&path, &branch, &start)?;

    let repository = Some(source.repository().to_owned());
    let fresh = Workspace { path, made: true, repository, branch: Some(branch), base_branch, ..Workspace::default() };
    let mut workspace = earlier.unwrap_or(fresh);
    let mut wanted = published_in(source.repository(), order.parents)?;
    if let Some(base_branch) = workspace.base_branch.as_ref().filter(|_| std::mem::take(&mut workspace.behind)) {
        wanted.extend(source.tip(base_branch)?);
    }
    let left = catch_up(&checkout, wanted, &mut workspace.bases)?;
    match checkout.publish() {
        // The worker is the one who can mend its commits, and its gate tells it how.
        Ok(_) | Err(git::Error::Withheld(_)) => {}
        Err(error) => return Err(error.into()),
    }
    Ok(Opened { source, checkout, workspace, unmerged: instructions(&left) })
}

/// Merges in what is wanted, and adds it to the bases, so that it is not taken for the card's own work.
fn catch_up(checkout: &Checkout, wanted: Vec<Commit>, bases: &mut Vec<Option<Commit>>) -> Result<Unmerged> {
    let mut incoming = lacking(checkout, wanted)?;
    // What a person has committed on the card's branch is part of the card's work, and so is no base.
    let added = checkout.tip_moved_by_others()?;
    let left = checkout.merge_in(&added.into_iter().chain(incoming.clone()).collect::<Vec<_>>())?;
    if bases.is_empty() {
        bases.push(Some(checkout.head()?));
        incoming = lacking(checkout, incoming)?;
    }
    for commit in incoming.into_iter().map(Some) {
        if !bases.contains(&commit) {
            bases.push(commit);
        }
    }
    Ok(left)
}

fn lacking(checkout: &Checkout, commits: Vec<Commit>) -> Result<Vec<Commit>> {
    let mut lacking = Vec::new();
    for commit in commits {
        if !lacking.contains(&commit) && !checkout.has_merged(&commit)? {
            lacking.push(commit);
        }
    }
    Ok(lacking)
}

fn instructions(left: &Unmerged) -> Option<String> {
    let (conflicts, commits) = (text::list(&left.conflicts), text::list(&left.commits));
    let resolve = format!("A merge is under way here, with conflicts in {conflicts}. Resolve them and commit.");
    match (left.conflicts.is_empty(), left.commits.is_empty()) {
        (true, true) => None,
        (false, true) => Some(resolve),
        (false, false) => Some(format!("{resolve} Then run `git merge` for each of: {commits}.")),
        (true, false) => Some(format!("Commit what is here, then run `git merge` for each of: {commits}.")),
    }
}
