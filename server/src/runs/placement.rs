//! Where a run is to work, and the record of where it does. The supervisor makes the folder.

use std::{collections::HashSet, path::PathBuf};

use ekiden_schemas::Commit;
use ekiden_schemas::{Code, RunId, TaskId, card::WorkspaceKind, run::RunKind};

use crate::{
    Result,
    board::boards,
    ctx::Ctx,
    model::{CardState, Job, RunRecord, Site, Workspace},
};

/// The workspace that a run needs.
pub(crate) struct Order {
    pub(crate) site: Site,
    /// Names a folder that has to be made.
    pub(crate) name: String,
    pub(crate) branch: Option<String>,
    /// The branch to start from and land on, instead of the one that is checked out.
    pub(crate) target: Option<String>,
    /// Where an earlier attempt worked.
    pub(crate) earlier: Option<Workspace>,
    /// The commits to build on.
    pub(crate) parents: Vec<HandedIn>,
}

/// The commit with which a card was completed.
pub(crate) struct HandedIn {
    pub(crate) repository: PathBuf,
    /// Where it was made.
    pub(crate) folder: PathBuf,
    pub(crate) commit: Commit,
}

pub(crate) fn order(ctx: &Ctx, run: &RunRecord) -> Result<Order> {
    let board = boards::existing(ctx, &run.board)?;
    let mut order = Order {
        site: Site::Scratch,
        name: run.delegation.map_or(format!("run-{}", run.id), |delegation| format!("{delegation}-{}", run.id)),
        branch: None,
        target: None,
        earlier: run.state.workspace.clone(),
        parents: Vec::new(),
    };
    let card = run.card.map(|id| ctx.card(id)).transpose()?;
    match (ctx.tx.job(run.id)?, card) {
        (Some(Job::Child(job)), _) => order.site = job.site,
        (_, Some(card)) if run.kind == RunKind::Work => {
            let source = card.state.source.filter(|source| ctx.machine.is_folder(source));
            match (card.workspace_kind, card.workspace_path.or(source).or(board.folder)) {
                (WorkspaceKind::Dir, Some(folder)) => order.site = Site::Dir(folder),
                (WorkspaceKind::Worktree, Some(folder)) => {
                    (order.site, order.parents) = (Site::Worktree(folder), handed_in(ctx, card.id, |_| true)?);
                }
                _ => {}
            }
            (order.name, order.branch) = (card.id.to_string(), card.spec.branch);
            (order.target, order.earlier) = (card.state.target, card.state.workspace);
        }
        // A run causes no run in a folder outside its own.
        _ if run.kind == RunKind::Reply && run.owner.run().is_some() => {
            let asker = run.owner.run().map(|id| ctx.run(id)).transpose()?.and_then(|asker| asker.state.workspace);
            let folder = asker.map(|workspace| workspace.path).filter(|folder| ctx.machine.is_folder(folder));
            order.site = folder.map_or(Site::Scratch, Site::Dir);
        }
        // Whoever reviews, plans or answers looks at the card's work, or failing that, at the project.
        (_, card) => {
            let named = card.map(|card| [card.state.workspace.map(|workspace| workspace.path), card.workspace_path]);
            let mut folders = named.into_iter().flatten().chain([board.folder]).flatten();
            order.site = folders.find(|folder| ctx.machine.is_folder(folder)).map_or(Site::Scratch, Site::Dir);
        }
    }
    Ok(order)
}

/// What a card's parents handed in. One that had no worktree, such as a sign-off, passes on its own parents' work.
fn handed_in(ctx: &Ctx, card: TaskId, counts: fn(&CardState) -> bool) -> Result<Vec<HandedIn>> {
    let (mut commits, mut seen, mut unvisited) = (Vec::new(), HashSet::new(), vec![card]);
    while let Some(child) = unvisited.pop() {
        for id in ctx.tx.parents(child)?.into_iter().filter(|id| seen.insert(*id)) {
            let parent = ctx.card(id)?;
            let (counts, worked_in) = (counts(&parent.state), parent.state.workspace.unwrap_or_default());
            if !worked_in.made || worked_in.head.is_none() {
                unvisited.push(id);
            }
            if counts && let Some((repository, commit)) = worked_in.repository.zip(worked_in.head) {
                commits.push(HandedIn { repository, folder: worked_in.path, commit });
            }
        }
    }
    Ok(commits)
}

/// The commits in its parents' worktrees that a card's landing has to bring along.
pub(crate) fn unlanded_parents(ctx: &Ctx, card: TaskId) -> Result<Vec<HandedIn>> {
    handed_in(ctx, card, |parent| parent.landed.is_none() && parent.workspace.as_ref().is_some_and(|at| at.made))
}

/// Records that a run's work is about to start, and where. From now on, losing it counts as a failure.
pub(crate) fn begin(ctx: &Ctx, id: RunId, workspace: Option<Workspace>) -> Result<RunRecord> {
    let mut run = ctx.run(id)?;
    if !run.status.is_open() {
        return Err(Code::Superseded.because("The run was ended before it began."));
    }
    run.state.begun = true;
    match workspace {
        Some(workspace) => record(ctx, &mut run, workspace)?,
        None => ctx.tx.save_run(&run)?,
    }
    Ok(run)
}

/// Records where a run works.
pub(crate) fn record(ctx: &Ctx, run: &mut RunRecord, workspace: Workspace) -> Result<()> {
    if let Some(id) = run.card.filter(|_| run.kind == RunKind::Work) {
        let mut card = ctx.card(id)?;
        card.state.workspace = Some(workspace.clone());
        ctx.tx.save_card(&card)?;
        // Its brief holds every comment so far.
        ctx.tx.drop_notices(&run.holder(), &id)?;
    }
    run.state.workspace = Some(workspace);
    ctx.tx.save_run(run)
}
