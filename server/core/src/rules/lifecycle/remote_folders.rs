//! A card's folder on a worker: how it moves to another, and when it may go.

use ekiden_schemas::{
    BoardName, Commit, RunId, TaskId, Timestamp,
    config::LandingStyle,
    protocol::{FinishedFolder, RemoteWork, Upkeep, Workspace},
    run::RunKind,
};

use crate::{
    Result,
    model::{Card, LandingHold, RunInput, RunRecord, WorkerRecord},
    rules::{
        board::retention,
        common::{boards, holders},
        context::{Ctx, ReadCtx},
    },
};

/// Each machine that a card comes to gets a new folder, so what an earlier stay left there is never in the way.
pub(super) fn folder_name(card: &Card) -> String {
    match card.state.moves {
        0 => card.id.to_string(),
        moves => format!("{}-{moves}", card.id),
    }
}

fn works_in_cards_folder(run: &RunRecord) -> bool {
    matches!(run.kind(), RunKind::Work | RunKind::Review | RunKind::Check)
}

/// Has the folder of a run's card made anew on the run's worker, if it is on another. Only what was pushed comes along.
pub(super) fn bring_along(ctx: &Ctx, run: &RunRecord, worker: &WorkerRecord) -> Result<()> {
    let Some(mut card) = run.card.filter(|_| works_in_cards_folder(run)).map(|id| ctx.card(id)).transpose()? else {
        return Ok(());
    };
    if card.worker().is_none_or(|earlier| earlier == worker.name) {
        return Ok(());
    }
    card.state.moves += 1;
    // A worker that starts here has no conversation already, and one that comes back must not go on in its old folder.
    card.state.starts_afresh |= run.kind() != RunKind::Work;
    let name = folder_name(&card);
    card.state.workspace = match card.state.workspace.take() {
        Some(Workspace::Worktree(mut worktree)) if card.state.pushed.is_some() => {
            rename(&mut worktree, worker, &name);
            // A merge that was under way is in no commit.
            worktree.is_behind |= card.state.conflict.is_some();
            worktree.git.ignored = None;
            Some(Workspace::Worktree(worktree))
        }
        Some(Workspace::Scratch { .. }) => Some(Workspace::Scratch { path: worker.workspace(&name) }),
        _ => None,
    };
    if run.kind() == RunKind::Check {
        let mut submission = ctx.tx.submission(run.id)?;
        submission.workspace.clone_from(&card.state.workspace);
        ctx.tx.save_run_input(run.id, &RunInput::Check(Box::new(submission)))?;
    }
    ctx.tx.save_card(&card)
}

fn rename(worktree: &mut ekiden_schemas::protocol::Worktree, worker: &WorkerRecord, name: &str) {
    worktree.path = worker.workspace(name);
    worktree.branch = format!("{}/{name}", worktree.branch.split('/').next().unwrap_or_default());
}

/// None unless the run is on a worker that has the board's repository.
pub(crate) fn remote_work(ctx: &ReadCtx, run: &RunRecord) -> Result<Option<RemoteWork>> {
    let Some(worker) = run.worker.as_ref().map(|name| ctx.tx.worker(name)).transpose()?.flatten() else {
        return Ok(None);
    };
    let board = boards::existing(ctx, &run.board)?;
    let Some(repository) =
        board.folder.filter(|_| board.repository && worker.offer.repositories.contains_key(&run.board))
    else {
        return Ok(None);
    };
    let card = run.card.filter(|_| works_in_cards_folder(run)).map(|id| ctx.card(id)).transpose()?;
    let restore = card.and_then(|card| {
        let worktree = card.state.workspace.as_ref()?.worktree()?.clone();
        let handed_in = worktree.git.head.clone().filter(|_| run.kind() == RunKind::Review);
        Some((worktree, card.state.pushed.map(|pushed| handed_in.unwrap_or(pushed))?))
    });
    let landing = ctx.config.boards.get(&run.board).and_then(|board| board.landing).unwrap_or(LandingStyle::Merge);
    Ok(Some(RemoteWork { repository, landing, restore }))
}

pub(crate) fn note_pushed(ctx: &Ctx, run: &RunRecord, commit: Commit) -> Result<()> {
    let mut card = holders::card_to_read(ctx, run.card)?;
    if works_in_cards_folder(run) && card.worker().is_some() && card.worker() == run.worker.as_deref() {
        card.state.pushed = Some(commit);
        ctx.tx.save_card(&card)?;
    }
    Ok(())
}

/// What a worker that has these folders is to see to. Paths are as they are stored.
pub(crate) fn upkeep(ctx: &ReadCtx, worker: &WorkerRecord, folders: &[String]) -> Result<Upkeep> {
    let mut upkeep = Upkeep::default();
    for name in folders {
        upkeep.finished.extend(finished_folder(ctx, worker, name)?.filter(|folder| worker.sees(&folder.board)));
    }
    for (run, branch, _) in red_landings(ctx)? {
        let target = (run.board, branch);
        if worker.sees(&target.0) && !upkeep.red_targets.contains(&target) {
            upkeep.red_targets.push(target);
        }
    }
    Ok(upkeep)
}

fn finished_folder(ctx: &ReadCtx, worker: &WorkerRecord, name: &str) -> Result<Option<FinishedFolder>> {
    let (owner, number) = name.split_once('-').unwrap_or((name, ""));
    let may_go = |workspace: &Workspace, idle_since: Option<Timestamp>| {
        workspace.worktree().is_some() || retention::is_scratch_due(ctx, idle_since)
    };
    let Ok(id) = owner.parse::<TaskId>() else {
        let run = number.parse::<RunId>().ok().map(|id| ctx.tx.run_record(id)).transpose()?.flatten();
        let Some(run) = run.filter(RunRecord::is_over) else { return Ok(None) };
        // A parent may yet look into its child's folder.
        if run.parent().map(|id| ctx.tx.run_record(id)).transpose()?.flatten().is_some_and(|parent| parent.live) {
            return Ok(None);
        }
        let workspace = run.workspace().filter(|own| own.is_ours() && own.path() == worker.workspace(name));
        return Ok(workspace.filter(|own| may_go(own, run.ended_at)).map(|own| FinishedFolder {
            board: run.board.clone(),
            workspace: own.clone(),
            deliverables: Vec::new(),
            has_landed: false,
            run: Some(run.id),
        }));
    };
    let Some(card) = ctx.tx.card(id)?.filter(|card| !card.is_open() && card.worker().is_some()) else {
        return Ok(None);
    };
    let is_current = name == folder_name(&card);
    let Some(mut workspace) = card.state.workspace else { return Ok(None) };
    match &mut workspace {
        Workspace::Worktree(worktree) => rename(worktree, worker, name),
        Workspace::Scratch { path } => *path = worker.workspace(name),
        Workspace::Folder { .. } => return Ok(None),
    }
    let runs = ctx.tx.runs_of_card(id)?;
    let idle_since = runs.iter().filter_map(|run| run.ended_at).max().max(card.completed_at);
    Ok((runs.iter().all(RunRecord::is_over) && may_go(&workspace, idle_since)).then(|| FinishedFolder {
        board: card.board,
        workspace,
        deliverables: card.spec.deliverables,
        has_landed: is_current && card.state.landed.is_some(),
        run: card.state.finished_by,
    }))
}

/// The landings on workers that wait for a red branch, each with that branch and its tip.
fn red_landings(ctx: &ReadCtx) -> Result<Vec<(RunRecord, String, Commit)>> {
    let mut found = Vec::new();
    for run in ctx.tx.queued_landings()? {
        let Some(LandingHold::RedTarget { tip, .. }) = run.state.landing().and_then(|landing| landing.hold.clone())
        else {
            continue;
        };
        let card = holders::card_to_read(ctx, run.card)?;
        found.extend(card.target().filter(|_| card.worker().is_some()).map(|branch| (run, branch.to_owned(), tip)));
    }
    Ok(found)
}

/// Has the landings that wait for a branch tried again, if it has moved.
pub fn note_target(ctx: &Ctx, worker: &WorkerRecord, board: &BoardName, branch: &str, tip: &Commit) -> Result<()> {
    for (mut run, target, red_tip) in red_landings(ctx)? {
        let has_moved = worker.sees(board) && run.board == *board && target == branch && red_tip != *tip;
        if let Some(landing) = run.state.landing_mut().filter(|_| has_moved) {
            landing.hold = None;
            ctx.tx.save_run(&run)?;
            ctx.request_dispatch();
        }
    }
    Ok(())
}
