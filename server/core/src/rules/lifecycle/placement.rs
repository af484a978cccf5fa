//! Where a run is to work, and the record of where it does. The runner makes the folder.

use std::{collections::HashSet, path::Path};

use ekiden_schemas::{
    TaskId,
    card::WorkspaceKind,
    protocol::{GitState, ParentWork, Workspace, WorkspaceRequest, WorktreeRequest},
    run::RunKind,
};

use crate::{
    Result,
    model::{Board, Card, CardState, RunInput, RunRecord, Site},
    rules::{
        common::boards,
        context::{Ctx, ReadCtx},
    },
};

/// The workspace that an agent's run needs.
pub(crate) fn request(ctx: &ReadCtx, run: &RunRecord) -> Result<WorkspaceRequest> {
    let board = boards::existing(ctx, &run.board)?;
    let card = run.card.map(|id| ctx.card(id)).transpose()?;
    let site = match (ctx.tx.run_input(run.id)?, card) {
        (Some(RunInput::Child(input)), _) => input.site,
        (_, Some(card)) if run.kind() == RunKind::Work => return for_worker(ctx, board, card),
        // A run causes no run in a folder outside its own.
        _ if run.kind() == RunKind::Reply && run.owner.run().is_some() => {
            let asker = run.owner.run().map(|id| ctx.run(id)).transpose()?;
            first_folder(ctx, [asker.as_ref().and_then(RunRecord::workspace).map(Workspace::path)])
        }
        // Whoever reviews, plans or answers looks at the card's work, or failing that, at the project.
        (_, card) => {
            let worked_in = card.as_ref().and_then(|card| card.state.workspace.as_ref()).map(Workspace::path);
            let named = card.as_ref().and_then(|card| card.workspace_path.as_deref());
            first_folder(ctx, [worked_in, named, board.folder.as_deref()])
        }
    };
    let name = run.delegation.map_or(format!("run-{}", run.id), |delegation| format!("{delegation}-{}", run.id));
    Ok(match site {
        Site::Scratch => WorkspaceRequest::Scratch { name },
        Site::Dir(path) => {
            WorkspaceRequest::Folder { path, earlier: run.workspace().and_then(Workspace::git).cloned() }
        }
        Site::Worktree(source) => {
            let earlier = run.workspace().and_then(Workspace::worktree).cloned();
            let request = WorktreeRequest { name, source, branch: None, target: None, earlier, parents: Vec::new() };
            WorkspaceRequest::Worktree(Box::new(request))
        }
    })
}

fn first_folder<'a>(ctx: &ReadCtx, folders: impl IntoIterator<Item = Option<&'a Path>>) -> Site {
    let found = folders.into_iter().flatten().find(|folder| ctx.machine.is_folder(folder));
    found.map_or(Site::Scratch, |folder| Site::Dir(folder.to_owned()))
}

fn for_worker(ctx: &ReadCtx, board: Board, card: Card) -> Result<WorkspaceRequest> {
    let name = card.id.to_string();
    let earlier = card.state.workspace.as_ref();
    let source = card.state.source.filter(|source| ctx.machine.is_folder(source));
    Ok(match (card.workspace_kind, card.workspace_path.or(source).or(board.folder)) {
        (WorkspaceKind::Dir, Some(path)) => {
            WorkspaceRequest::Folder { path, earlier: earlier.and_then(Workspace::git).cloned() }
        }
        (WorkspaceKind::Worktree, Some(source)) => WorkspaceRequest::Worktree(Box::new(WorktreeRequest {
            name,
            source,
            branch: card.spec.branch,
            target: card.state.target,
            earlier: earlier.and_then(Workspace::worktree).cloned(),
            parents: parents_work(ctx, card.id, |_| true)?,
        })),
        (WorkspaceKind::Scratch, _) | (_, None) => WorkspaceRequest::Scratch { name },
    })
}

/// The commits in its parents' worktrees that a card's landing has to bring along.
pub(crate) fn unlanded_parents(ctx: &ReadCtx, card: TaskId) -> Result<Vec<ParentWork>> {
    parents_work(ctx, card, |parent| {
        parent.landed.is_none() && parent.workspace.as_ref().is_some_and(Workspace::is_ours)
    })
}

/// What a card's parents handed in. One that had no worktree, such as a sign-off, passes on its own parents' work.
fn parents_work(ctx: &ReadCtx, card: TaskId, is_wanted: fn(&CardState) -> bool) -> Result<Vec<ParentWork>> {
    let mut found = Vec::new();
    let mut seen = HashSet::new();
    let mut unvisited = vec![card];
    while let Some(child) = unvisited.pop() {
        for id in ctx.tx.parents(child)?.into_iter().filter(|id| seen.insert(*id)) {
            let parent = ctx.card(id)?;
            let workspace = parent.state.workspace.as_ref();
            if !workspace.is_some_and(Workspace::is_ours) || parent.head().is_none() {
                unvisited.push(id);
            }
            if let Some(workspace) = workspace.filter(|_| is_wanted(&parent.state))
                && let Some(GitState { repository, head: Some(commit), .. }) = workspace.git().cloned()
            {
                found.push(ParentWork { repository, folder: workspace.path().to_owned(), commit });
            }
        }
    }
    Ok(found)
}

/// Records where a run works. The caller saves the run.
pub(crate) fn record(ctx: &Ctx, run: &mut RunRecord, workspace: Workspace) -> Result<()> {
    if let Some(id) = run.card.filter(|_| run.kind() == RunKind::Work) {
        let mut card = ctx.card(id)?;
        card.state.workspace = Some(workspace.clone());
        ctx.tx.save_card(&card)?;
        // Its first prompt holds every comment so far.
        ctx.tx.drop_notices(&run.holder(), &id)?;
    }
    if let Some(agent) = run.state.agent_mut() {
        agent.workspace = Some(workspace);
    }
    Ok(())
}
