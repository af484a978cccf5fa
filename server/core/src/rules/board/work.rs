//! A card's work: where it starts and lands, and which of its parents' it builds on.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
};

use ekiden_schemas::{
    Commit, TaskId,
    card::{Status, WorkspaceKind},
    protocol::{ParentWork, Workspace},
    run::RunKind,
    text,
};

use crate::{
    Result,
    model::{Board, Card},
    rules::context::{Position, ReadCtx},
};

/// Fixes a card's target and subfolder, as the user may well switch branch before it starts. One that a run makes gets
/// those of the run's own card.
pub(super) fn fix_origin(ctx: &ReadCtx, board: &Board, card: &mut Card) -> Result<()> {
    let creator = ctx.caller.card.map(|id| ctx.card(id)).transpose()?;
    if let Some(creator) =
        creator.filter(|creator| creator.workspace_path == card.workspace_path && creator.target().is_some())
    {
        card.state.target = creator.target().map(str::to_owned);
        card.state.subfolder = creator.state.subfolder;
        return Ok(());
    }
    if card.workspace_kind != WorkspaceKind::Worktree && !card.spec.land {
        return Ok(());
    }
    let Some(position) = origin(ctx, board, card) else { return Ok(()) };
    let named = card.workspace_path.as_ref().or(ctx.location.folder.as_ref());
    card.state.subfolder = named.map(|folder| below(&position.root, &ctx.machine.resolve(folder))).unwrap_or_default();
    card.state.target = card.state.target.take().or(position.branch);
    Ok(())
}

fn below(top: &Path, folder: &Path) -> PathBuf {
    folder.strip_prefix(top).map(Path::to_owned).unwrap_or_default()
}

/// The checkout that a card's work starts from.
pub(super) fn origin(ctx: &ReadCtx, board: &Board, card: &Card) -> Option<Position> {
    ctx.machine.position(card.workspace_path.as_ref().or(card.state.source.as_ref()).or(board.folder.as_ref())?)
}

/// The tips of a checkout's branches, but for the commit that it is on.
pub(super) fn other_tips(ctx: &ReadCtx, position: &Position) -> Vec<Commit> {
    let mut tips = ctx.machine.branch_tips(&position.root);
    tips.retain(|tip| Some(tip) != position.head.as_ref());
    tips
}

/// When a card in the user's folder is claimed again, a commit that is new there may be its last holder's or the user's.
pub(super) fn note_commits_between_claims(ctx: &ReadCtx, card: &mut Card) {
    let Some(Workspace::Folder { path, git: Some(git) }) = &mut card.state.workspace else { return };
    let Some(position) = ctx.machine.position(ctx.location.folder.as_ref().unwrap_or(path)) else { return };
    let target = git.base_branch.as_ref().and_then(|branch| ctx.machine.tip(&git.repository, branch));
    let known: Vec<_> = git.bases.iter().chain([&git.head, &target]).flatten().chain(&git.others).cloned().collect();
    let mut new = other_tips(ctx, &position);
    new.retain(|tip| !known.contains(tip));
    // Once it has passed its gate, its own commits are known, and so other branches are not its own.
    if !git.passed.is_empty() {
        git.add_others(std::mem::take(&mut new));
    }
    card.state.has_doubtful_commits |= !new.is_empty() || position.head.is_some_and(|head| !known.contains(&head));
}

/// Where a card was checked, from the top of its checkout.
pub(super) fn subfolder(ctx: &ReadCtx, card: &Card) -> PathBuf {
    match &card.state.workspace {
        Some(Workspace::Worktree(worktree)) => worktree.subfolder.clone(),
        Some(workspace) if let Some(position) = ctx.machine.position(workspace.path()) => {
            below(&position.root, &ctx.machine.resolve(workspace.path()))
        }
        _ => card.state.subfolder.clone(),
    }
}

/// Whether a card has handed in its work, and has not been sent back since.
pub fn is_handed_in(ctx: &ReadCtx, card: &Card) -> Result<bool> {
    let is_landing = ctx.holder_of(card)?.is_some_and(|run| run.kind() == RunKind::Land);
    Ok(card.completed_at.is_some() || card.status() == Status::Review || is_landing)
}

/// The work of a card's parents, and of theirs in turn as far as it has not landed on the card's target. A parent that
/// had no worktree, such as a sign-off, passes on its own parents' work as direct.
pub(crate) fn of_parents(ctx: &ReadCtx, card: &Card) -> Result<Vec<ParentWork>> {
    enum Step {
        Enter(TaskId),
        Add(Box<ParentWork>),
    }
    let direct = direct_parents(ctx, card)?;
    let mut found = Vec::new();
    let mut seen = HashSet::new();
    let mut steps: Vec<_> = ctx.tx.parents(card.id)?.into_iter().map(Step::Enter).collect();
    while let Some(step) = steps.pop() {
        match step {
            Step::Add(work) => found.push(*work),
            Step::Enter(id) if seen.insert(id) => {
                let parent = ctx.card(id)?;
                let landed = parent.state.landed.clone().filter(|_| parent.target() == card.target());
                let has_landed = landed.is_some();
                if let Some(work) = parent.work() {
                    let is_checked =
                        parent.completed_at.is_some() && parent.state.checked_head.as_ref() == Some(&work.head);
                    let title = text::headline(&parent.title);
                    let checks = parent.spec.checks().cloned().collect();
                    let subfolder = subfolder(ctx, &parent);
                    let is_direct = direct.contains(&id);
                    steps.push(Step::Add(Box::new(ParentWork {
                        card: id,
                        checks,
                        subfolder,
                        title,
                        work,
                        landed,
                        is_checked,
                        is_direct,
                    })));
                }
                if !has_landed {
                    steps.extend(ctx.tx.parents(id)?.into_iter().map(Step::Enter));
                }
            }
            Step::Enter(_) => {}
        }
    }
    Ok(found)
}

fn direct_parents(ctx: &ReadCtx, card: &Card) -> Result<HashSet<TaskId>> {
    let mut direct = HashSet::new();
    let mut unvisited = vec![card.id];
    while let Some(child) = unvisited.pop() {
        for id in ctx.tx.parents(child)?.into_iter().filter(|id| direct.insert(*id)) {
            if ctx.card(id)?.work().is_none_or(|work| work.is_in_users_folder) {
                unvisited.push(id);
            }
        }
    }
    Ok(direct)
}

/// A sentence on the files that a card left uncommitted.
pub fn left_uncommitted(card: &Card) -> Option<String> {
    let folder = card.state.workspace.as_ref().filter(|_| !card.state.uncommitted.is_empty())?.path().display();
    let files = text::list(&card.state.uncommitted);
    Some(format!("These files are not committed in {folder}, so they neither land nor reach other cards: {files}."))
}

/// What whoever reviews a card must not miss.
pub(crate) fn notes_for_review(card: &Card) -> Vec<String> {
    let shrunk = text::list(&card.state.shrunk_tests);
    let shrunk = (!shrunk.is_empty()).then(|| format!("These test files were deleted or shrank: {shrunk}."));
    shrunk.into_iter().chain(left_uncommitted(card)).collect()
}

/// A sentence on the commits that were added to a card's worktree after it was handed in.
pub(super) fn later_commits(ctx: &ReadCtx, card: &Card) -> Option<String> {
    let worktree = card.state.workspace.as_ref()?.worktree()?;
    let head = ctx.machine.position(&worktree.path)?.head;
    (head != worktree.git.head).then(|| {
        format!(
            "{} has commits that came after its gate. They do not land unless the card is completed again.",
            worktree.branch
        )
    })
}

/// Readies a card that has landed for more work, to which its earlier commits do not belong.
pub(super) fn start_afresh(card: &mut Card) {
    if card.state.landed.take().is_some()
        && let Some(git) = card.state.workspace.as_mut().and_then(Workspace::git_mut)
        && let Some(head) = git.head.take()
    {
        git.bases.push(Some(head.clone()));
        git.add_others([head]);
        git.passed.clear();
    }
}
