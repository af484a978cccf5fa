//! Makes or reopens a worktree, and merges in what it lacks.

use std::path::{Path, PathBuf};

use ekiden_adapters::git::{self, Checkout, Unmerged};
use ekiden_schemas::{
    Code, Commit,
    protocol::{GitState, ParentWork, Workspace, Worktree, WorktreeRequest},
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
    /// Whether its folder has just been made.
    pub(super) is_new: bool,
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
    let is_new = Checkout::open(&path).is_none();
    let has_branch = source.tip(&branch)?.is_some();
    let earlier = request.earlier.filter(|_| !is_new || has_branch);
    let fetched = |target: &str| if request.follows_remote { source.fetched_tip(target) } else { Ok(None) };
    let (start, base_branch) = match request.target {
        Some(target)
            if earlier.is_none()
                && let Some(tip) = fetched(&target)? =>
        {
            (tip, Some(target))
        }
        Some(target) if earlier.is_none() && (source.head().is_ok() || source.tip(&target)?.is_some()) => {
            (source.existing_tip(&target)?, Some(target))
        }
        _ => (source.head()?, source.position()?.branch),
    };
    let mut earlier_cards_heads = Vec::new();
    for finished in request.finished_on_branch {
        let clone = Checkout::open(&finished.path).filter(Checkout::is_clone);
        clone.as_ref().map(Checkout::give_up_branch).transpose()?;
        earlier_cards_heads.extend(clone.and_then(|clone| clone.head().ok()).or(finished.git.head));
    }
    let checkout = source.make_worktree(&path, &branch, &start)?;

    let git = GitState { repository: source.repository().to_owned(), base_branch, ..GitState::default() };
    let mut worktree = earlier.unwrap_or(Worktree { path, subfolder: PathBuf::new(), branch, git, is_behind: false });
    let repository = checkout.user_repo()?;
    let parents: Vec<_> =
        request.parents.iter().filter(|parent| parent.work.repository == repository.repository()).collect();
    let target = match worktree.git.base_branch.as_deref() {
        Some(target) => fetched(target)?.or(repository.tip(target)?),
        None => None,
    };
    let pushed = request.pushed_by_others.filter(|commit| repository.contains(commit, commit).is_ok());
    let unmerged = catch_up(&repository, &checkout, &parents, target, pushed, is_new, &mut worktree)?;
    worktree.git.add_others(earlier_cards_heads);
    // A folder that no commit has is in no worktree.
    let is_there = |folder: &&Path| {
        checkout
            .root()
            .join(folder)
            .canonicalize()
            .is_ok_and(|found| found.is_dir() && found.starts_with(checkout.root()))
    };
    request.subfolder.ancestors().find(is_there).unwrap_or(Path::new("")).clone_into(&mut worktree.subfolder);
    match checkout.publish() {
        // The worker is the one who can mend its commits, and its gate tells it how.
        Ok(_) | Err(git::Error::Withheld { .. }) => {}
        Err(error) => return Err(error.into()),
    }
    Ok(Opened { source, checkout, worktree, unmerged, is_new })
}

/// Merges in the parents' work, and the target if the card is behind it. Notes all that is not the card's own work.
fn catch_up(
    repository: &Checkout,
    checkout: &Checkout,
    parents: &[&ParentWork],
    target: Option<Commit>,
    pushed_by_others: Option<Commit>,
    is_new: bool,
    worktree: &mut Worktree,
) -> Result<Unmerged> {
    let head = checkout.head()?;
    let others = other_tips(repository, worktree, &head)?;
    let git = &mut worktree.git;
    // A worktree from format 1 has only bases.
    if git.others.is_empty() {
        git.others = git.bases.iter().flatten().cloned().collect();
    }
    let is_first_attempt = git.bases.is_empty();
    git.add_others(is_first_attempt.then_some(head).into_iter().chain(others));
    let mut incoming = Vec::new();
    for (index, parent) in parents.iter().enumerate().filter(|(_, parent)| parent.is_direct) {
        if let Some(landed) = &parent.landed {
            // What the user has taken off the target since must not come back.
            let is_on_target = target.as_ref().is_some_and(|tip| repository.contains(tip, landed).unwrap_or_default());
            incoming.extend(is_on_target.then(|| landed.clone()));
            continue;
        }
        publish::publish_work(repository, &parent.work)?;
        if checkout.has_work(&checkout.head()?, &parent.work)? {
            continue;
        }
        let is_below = |other: &&&ParentWork| other.landed.is_none() && !other.is_direct;
        let works: Vec<_> =
            parents[..index].iter().filter(is_below).chain([parent]).map(|parent| &parent.work).collect();
        if is_first_attempt && checkout.replay_unless_mergeable(&works)? {
            git.add_others([checkout.head()?]);
        } else {
            incoming.push(parent.work.head.clone());
        }
    }
    incoming.extend(target.filter(|_| std::mem::take(&mut worktree.is_behind)));
    let mut incoming = lacking(checkout, incoming)?;
    // What a person has committed on the card's branch is part of the card's work, and so is no base.
    let added = checkout.tip_moved_by_others()?.into_iter().chain(pushed_by_others);
    git.add_others(checkout.note_merging(&incoming)?);
    let to_merge: Vec<_> = added.chain(incoming.clone()).collect();
    // A new folder has no merge under way.
    let left = if is_new && to_merge.is_empty() { Unmerged::default() } else { checkout.merge_in(&to_merge)? };
    if is_first_attempt {
        git.bases.push(Some(checkout.head()?));
        incoming = lacking(checkout, incoming)?;
    }
    for commit in incoming.into_iter().map(Some) {
        if !git.bases.contains(&commit) {
            git.bases.push(commit);
        }
    }
    Ok(left)
}

/// The branches that the worker can see and merge, but for its own, its children's, and any that builds on its work.
fn other_tips(repository: &Checkout, worktree: &Worktree, head: &Commit) -> Result<Vec<Commit>> {
    let mut so_far = worktree.clone();
    so_far.git.head = repository.tip(&worktree.branch)?;
    let own = Workspace::Worktree(so_far).work().map(|work| repository.own_commits(&work)).transpose()?;
    let is_childs =
        |name: &str| OUR_BRANCHES.iter().any(|ours| name.strip_prefix(ours).is_some_and(|rest| rest.starts_with("d_")));
    let start = worktree.git.others.iter().chain(worktree.git.bases.iter().flatten()).next().unwrap_or(head);
    Ok(repository.other_tips(start, own.as_ref(), |name| name != worktree.branch && !is_childs(name))?)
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
