//! Makes or reopens a worktree, and merges in what it lacks.

use std::path::{Path, PathBuf};

use ekiden_adapters::git::{self, Checkout, Unmerged};
use ekiden_schemas::{
    Code, Commit,
    protocol::{GitState, Worktree, WorktreeRequest},
};

use super::publish;
use crate::Result;

/// These start the name of each branch that ekiden chose, and so may delete. Git has no room for the first beside a
/// branch named `ekiden`.
const OUR_BRANCHES: [&str; 2] = ["ekiden/", "ekiden-work/"];

pub(super) fn is_our_branch(branch: &str) -> bool {
    OUR_BRANCHES.iter().any(|ours| branch.starts_with(ours))
}

pub(crate) fn open_repository(folder: &Path) -> Result<Checkout> {
    Checkout::open(folder).ok_or_else(|| {
        Code::Unavailable.because(format!("The repository {} is gone.", folder.display())).next("Restore it.")
    })
}

pub(super) struct Opened {
    /// The checkout that it branches from.
    pub(super) source: Checkout,
    pub(super) checkout: Checkout,
    pub(super) worktree: Worktree,
    /// What its worker has to merge first.
    pub(super) unmerged: Unmerged,
}

pub(super) fn open(path: PathBuf, request: WorktreeRequest) -> Result<Opened> {
    let source = Checkout::discover(&request.source).ok_or_else(|| {
        let from = request.source.display();
        Code::Unavailable
            .because(format!("{from} is no longer a git repository."))
            .next("Restore it, or change the workspace.")
    })?;
    let branch = request.earlier.as_ref().map(|earlier| earlier.branch.clone()).or(request.branch);
    let branch = match branch {
        Some(branch) => branch,
        None => format!("{}{}", OUR_BRANCHES[usize::from(source.tip("ekiden")?.is_some())], request.name),
    };
    // With its folder and its branch gone, as after landing, earlier work is no starting point.
    let remains = Checkout::open(&path).is_some() || source.tip(&branch)?.is_some();
    let earlier = request.earlier.filter(|_| remains);
    let (start, base_branch) = match request.target.as_deref().map(|target| source.tip(target)).transpose()?.flatten() {
        Some(tip) => (tip, request.target),
        None => (source.head()?, source.position()?.branch),
    };
    let checkout = source.make_worktree(&path, &branch, &start)?;

    let git = GitState { repository: source.repository().to_owned(), base_branch, ..GitState::default() };
    let mut worktree = earlier.unwrap_or(Worktree { path, branch, git, is_behind: false });
    let mut wanted = publish::published_in(source.repository(), &request.parents)?;
    if let Some(base_branch) = worktree.git.base_branch.as_ref().filter(|_| std::mem::take(&mut worktree.is_behind)) {
        wanted.extend(source.tip(base_branch)?);
    }
    let unmerged = catch_up(&checkout, wanted, &mut worktree.git.bases)?;
    match checkout.publish() {
        // The worker is the one who can mend its commits, and its gate tells it how.
        Ok(_) | Err(git::Error::Withheld { .. }) => {}
        Err(error) => return Err(error.into()),
    }
    Ok(Opened { source, checkout, worktree, unmerged })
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
