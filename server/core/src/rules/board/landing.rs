//! When a card is landed, and what follows from the result. A land run does the git work.

use std::path::PathBuf;

use ekiden_schemas::{
    Code, RunId, TaskId,
    admin::Landing,
    card::Status,
    event::Change,
    protocol::{LandingFacts, LandingResult, Workspace},
    run::{RunKind, RunStatus},
    text,
};

use super::{flow, view};
use crate::{
    Result,
    model::{Board, Card, Move, RunRecord, RunState},
    rules::{
        common::holders,
        context::{Ctx, Position, ReadCtx},
        runs::outcome,
    },
};

/// The branch on which a new card is to land by itself. It is fixed now, as the user may well switch to another before
/// the card starts.
pub(super) fn target(ctx: &ReadCtx, board: &Board, card: &Card) -> Result<Option<String>> {
    if !card.spec.land {
        return Ok(None);
    }
    let creator = ctx.caller.card.map(|id| ctx.card(id)).transpose()?;
    let inherited = creator.filter(|creator| creator.workspace_path == card.workspace_path);
    Ok(inherited.and_then(|creator| creator.state.target).or_else(|| origin(ctx, board, card)?.branch))
}

/// The repository in which a card is to land by itself.
pub(super) fn repository(ctx: &ReadCtx, card: &Card) -> Result<Option<PathBuf>> {
    if !card.spec.land {
        return Ok(None);
    }
    Ok(ctx.tx.board(&card.board)?.and_then(|board| origin(ctx, &board, card)).map(|position| position.repository))
}

/// The checkout that a card's work starts from.
fn origin(ctx: &ReadCtx, board: &Board, card: &Card) -> Option<Position> {
    ctx.machine.position(card.workspace_path.as_ref().or(card.state.source.as_ref()).or(board.folder.as_ref())?)
}

/// Takes in the commits that someone has added to a card's worktree since it was handed in.
pub(super) fn take_in_commits(ctx: &ReadCtx, card: &mut Card) {
    if let Some(Workspace::Worktree(worktree)) = &mut card.state.workspace
        && let Some(head) = ctx.machine.position(&worktree.path).and_then(|position| position.head)
        && worktree.git.head.as_ref() != Some(&head)
    {
        worktree.git.head = Some(head);
        card.state.landed = None;
    }
}

/// Queues a landing. A card that is not done yet is held by that run until it is.
pub(super) fn queue(ctx: &Ctx, card: &mut Card) -> Result<RunId> {
    let mut run = RunRecord::new(RunState::Land { losses: 0 }, card.board.clone(), Some(card.id), ctx.caller);
    outcome::queue(ctx, &mut run, None)?;
    if card.status() != Status::Done {
        card.status.apply(Move::Land)?;
        card.current_run = Some(run.id);
    }
    ctx.tx.save_card(card).map(|()| run.id)
}

/// `ekiden kanban land`. Gives the run to wait for, unless the card has landed already.
pub fn request(ctx: &Ctx, id: TaskId) -> Result<Option<RunId>> {
    let mut card = ctx.card(id)?;
    let under_way = ctx.tx.active_runs_of_card(id)?;
    if let Some(run) = under_way.iter().find(|run| run.kind() == RunKind::Land) {
        return Ok(Some(run.id));
    }
    take_in_commits(ctx, &mut card);
    if card.state.landed.is_some() {
        return Ok(None);
    }
    if card.status() != Status::Done {
        return Err(
            Code::Conflict.because(format!("Only a done card is landed. {}", view::describe_status(ctx, &card)?))
        );
    }
    if card.head().is_none() {
        return Err(
            Code::Conflict.because(format!("{id} was not worked on in a git repository, so it has nothing to land."))
        );
    }
    queue(ctx, &mut card).map(Some)
}

/// The reply to [`request`]: what came of the run, or that it goes on.
pub fn reply(ctx: &ReadCtx, id: TaskId, run: Option<RunRecord>) -> Result<Landing> {
    let card = ctx.card(id)?;
    match run {
        Some(RunRecord { error: Some(why), status, .. }) if status != RunStatus::Completed => {
            Err(Code::Conflict.because(format!("{id} was not landed, and is now {}. {why}", card.status())))
        }
        run => Ok(Landing {
            task_id: id,
            settled: run.is_none_or(|run| run.is_over()),
            branch: base_branch(&card).map(str::to_owned),
            commit: card.state.landed.map(|commit| commit.to_string()),
        }),
    }
}

fn base_branch(card: &Card) -> Option<&str> {
    card.state.workspace.as_ref()?.git()?.base_branch.as_deref()
}

/// Ends a land run by what it found, and moves its card on.
pub(crate) fn record_result(ctx: &Ctx, run: &mut RunRecord, facts: &LandingFacts) -> Result<()> {
    let mut card = holders::card_to_read(ctx, run.card)?;
    let branch = base_branch(&card).unwrap_or_default().to_owned();
    run.summary =
        facts.not_removed.as_ref().map(|why| format!("Only commits are landed, and the worktree stays. {why}"));
    match &facts.result {
        // The branch has moved, so this is recorded even if the landing was called off meanwhile.
        LandingResult::Landed(commit) => {
            outcome::end(ctx, run, RunStatus::Completed, None)?;
            ctx.log_card(&card, &Change::Landed { branch, commit: commit.to_string() })?;
            card.state.landed = Some(commit.clone());
            if card.current_run == Some(run.id) {
                flow::finish(ctx, &mut card, Move::Finish).map(drop)
            } else {
                ctx.tx.save_card(&card)
            }
        }
        _ if !run.status.is_open() => Ok(()),
        LandingResult::Conflicted { files } => {
            let why = format!(
                "It could not be landed, as it conflicts with {branch} in {}. Finish merging {branch} into your \
                 branch, keeping what both sides meant, and commit.",
                text::list(files)
            );
            return_to_worker(ctx, run, &mut card, &why)
        }
        LandingResult::VerifyFailed { failure, install_failure } => {
            let mut why =
                format!("It could not be landed, as its check fails once it is merged with {branch}.\n{failure}");
            if let Some(install_failure) = install_failure {
                why.extend(["\nIts dependencies were not installed. ", install_failure]);
            }
            return_to_worker(ctx, run, &mut card, &why)
        }
        LandingResult::BranchKeptMoving { attempts } => leave_to_person(
            ctx,
            run,
            &mut card,
            &format!("{branch} moved {attempts} times while the merge was being checked."),
        ),
        LandingResult::Obstructed(why) => leave_to_person(ctx, run, &mut card, why),
    }
}

fn return_to_worker(ctx: &Ctx, run: &mut RunRecord, card: &mut Card, why: &str) -> Result<()> {
    fail(ctx, run, card, why)?;
    if let Some(Workspace::Worktree(worktree)) = &mut card.state.workspace {
        worktree.is_behind = true;
    }
    flow::send_back(ctx, card, why)
}

fn leave_to_person(ctx: &Ctx, run: &mut RunRecord, card: &mut Card, why: &str) -> Result<()> {
    fail(ctx, run, card, why)?;
    if card.current_run != Some(run.id) {
        return Ok(());
    }
    // A review, unlike a block, goes on to landing again with no new worker.
    card.state.needs_person = Some(format!(
        "It could not be landed. {why}\nThen approve it to try again. If you have merged it yourself, run \
         `ekiden kanban complete {} --force`.",
        card.id
    ));
    flow::request_review(ctx, card)
}

fn fail(ctx: &Ctx, run: &mut RunRecord, card: &Card, why: &str) -> Result<()> {
    outcome::end(ctx, run, RunStatus::Failed, Some(why))?;
    ctx.log_card(card, &Change::LandingFailed { reason: text::headline(why) })
}
