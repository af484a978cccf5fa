//! When a card is landed, and what follows from the result. A land run does the git work.

use std::path::PathBuf;

use ekiden_schemas::Commit;
use ekiden_schemas::{
    Code, RunId, TaskId,
    admin::Landing,
    card::Status,
    event::Change,
    run::{RunKind, RunStatus},
};

use super::{flow, view};
use crate::{
    Result,
    ctx::{Ctx, Position},
    model::{Board, Card, RunRecord},
    runs::{dispatch, ending},
    text,
};

/// What a land run found.
#[derive(Debug)]
pub(crate) enum Landed {
    /// The base branch has the work, as of this commit.
    At(Commit),
    /// A conflict or a failing check, which is for the worker to mend.
    Refused(String),
    /// Something that only a person can clear, such as their own uncommitted changes.
    Stuck(String),
}

/// The branch on which a new card is to land by itself. It is fixed now, as the user may well switch to another before
/// the card starts.
pub(super) fn target(ctx: &Ctx, board: &Board, card: &Card) -> Result<Option<String>> {
    if !card.spec.land {
        return Ok(None);
    }
    let creator = ctx.caller.card.map(|id| ctx.card(id)).transpose()?;
    let inherited = creator.filter(|creator| creator.workspace_path == card.workspace_path);
    Ok(inherited.and_then(|creator| creator.state.target).or_else(|| origin(ctx, board, card)?.branch))
}

/// The repository in which a card is to land by itself.
pub(super) fn repository(ctx: &Ctx, card: &Card) -> Result<Option<PathBuf>> {
    if !card.spec.land {
        return Ok(None);
    }
    Ok(ctx.tx.board(&card.board)?.and_then(|board| origin(ctx, &board, card)).map(|position| position.repository))
}

/// The checkout that a card's work starts from.
fn origin(ctx: &Ctx, board: &Board, card: &Card) -> Option<Position> {
    ctx.machine.position(card.workspace_path.as_ref().or(card.state.source.as_ref()).or(board.folder.as_ref())?)
}

/// Takes in the commits that someone has added to a card's worktree since it was handed in.
pub(super) fn take_in_commits(ctx: &Ctx, card: &mut Card) {
    let worktree = card.state.workspace.as_mut().filter(|workspace| workspace.made && workspace.repository.is_some());
    if let Some(worktree) = worktree
        && let Some(head) = ctx.machine.position(&worktree.path).and_then(|position| position.head)
        && worktree.head.as_ref() != Some(&head)
    {
        (worktree.head, card.state.landed) = (Some(head), None);
    }
}

pub(super) fn has_work(card: &Card) -> bool {
    card.state.workspace.as_ref().is_some_and(|workspace| workspace.head.is_some())
}

/// Queues a landing. A card that is not done yet is held by that run until it is.
pub(super) fn queue(ctx: &Ctx, card: &mut Card) -> Result<RunId> {
    let mut run = RunRecord::new(RunKind::Land, card.board.clone(), Some(card.id), "landing", ctx.caller);
    dispatch::queue(ctx, &mut run, None)?;
    if card.status != Status::Done {
        (card.status, card.current_run) = (Status::Running, Some(run.id));
    }
    ctx.tx.save_card(card).map(|()| run.id)
}

/// `ekiden kanban land`. Gives the run to wait for, unless the card has landed already.
pub(crate) fn request(ctx: &Ctx, id: TaskId) -> Result<Option<RunId>> {
    let mut card = ctx.card(id)?;
    let under_way = ctx.tx.active_runs_of_card(id)?;
    if let Some(run) = under_way.iter().find(|run| run.kind == RunKind::Land) {
        return Ok(Some(run.id));
    }
    take_in_commits(ctx, &mut card);
    if card.state.landed.is_some() {
        return Ok(None);
    }
    if card.status != Status::Done {
        return Err(Code::Conflict.because(format!("Only a done card is landed. {}", view::standing(ctx, &card)?)));
    }
    if !has_work(&card) {
        return Err(
            Code::Conflict.because(format!("{id} was not worked on in a git repository, so it has nothing to land."))
        );
    }
    queue(ctx, &mut card).map(Some)
}

/// The reply to [`request`]: what came of it, or with `anyway`, that it goes on.
pub(crate) fn result(ctx: &Ctx, id: TaskId, run: Option<RunId>, anyway: bool) -> Result<Option<Landing>> {
    let (card, run) = (ctx.card(id)?, run.map(|run| ctx.run(run)).transpose()?);
    match run {
        Some(run) if !run.is_over() && !anyway => Ok(None),
        Some(RunRecord { error: Some(why), status, .. }) if status != RunStatus::Completed => {
            Err(Code::Conflict.because(format!("{id} was not landed, and is now {}. {why}", card.status)))
        }
        run => Ok(Some(Landing {
            task_id: id,
            settled: run.is_none_or(|run| run.is_over()),
            branch: card.state.workspace.and_then(|workspace| workspace.base_branch),
            commit: card.state.landed.map(|commit| commit.to_string()),
        })),
    }
}

pub(crate) fn settle(ctx: &Ctx, run: &mut RunRecord, landed: Landed) -> Result<()> {
    let Some(id) = run.card else { return Ok(()) };
    let mut card = ctx.card(id)?;
    let (is_wanted, holds) = (run.status.is_open(), card.current_run == Some(run.id));
    match landed {
        // The branch has moved, so this is recorded even if the landing was called off meanwhile.
        Landed::At(commit) => {
            ending::end(ctx, run, RunStatus::Completed, None)?;
            let branch = card.state.workspace.as_ref().and_then(|workspace| workspace.base_branch.clone());
            ctx.log_card(&card, &Change::Landed { branch: branch.unwrap_or_default(), commit: commit.to_string() })?;
            card.state.landed = Some(commit);
            if holds { flow::finish(ctx, &mut card).map(drop) } else { ctx.tx.save_card(&card) }
        }
        _ if !is_wanted => Ok(()),
        Landed::Refused(why) => {
            fail(ctx, run, &card, &why)?;
            if let Some(workspace) = &mut card.state.workspace {
                workspace.behind = true;
            }
            flow::send_back(ctx, &mut card, &why)
        }
        Landed::Stuck(why) => {
            fail(ctx, run, &card, &why)?;
            if !holds {
                return Ok(());
            }
            // A review, unlike a block, goes on to landing again with no new worker.
            card.state.needs_person = Some(format!(
                "It could not be landed. {why}\nThen approve it to try again. If you have merged it yourself, run \
                 `ekiden kanban complete {id} --force`."
            ));
            super::review::request(ctx, &mut card)
        }
    }
}

fn fail(ctx: &Ctx, run: &mut RunRecord, card: &Card, why: &str) -> Result<()> {
    ending::end(ctx, run, RunStatus::Failed, Some(why))?;
    ctx.log_card(card, &Change::LandingFailed { reason: text::headline(why) })
}
