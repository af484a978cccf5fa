//! `kanban_complete`: whose word that a card is done counts, and which goes to a check.

use std::path::PathBuf;

use ekiden_schemas::{
    Code, NextStep, Refusal, RunId, TaskId,
    card::Status,
    kanban::{Complete, Completed, GateStage},
    protocol::Workspace,
    run::{RunKind, RunStatus},
    text,
};

use super::{accept, claims, decision, gate, review, view, work};
use crate::{
    Result,
    model::{Caller, Card, CompletionNotes, Move, RunInput, RunRecord, RunState, Submission},
    rules::{
        common::{holders, next_step},
        context::{Ctx, ReadCtx},
        runs::outcome,
    },
};

/// How often in a row a command agent starts over for news. Two that comment on each other's cards would never end.
const MAX_RESTARTS_FOR_NEWS: usize = 3;

/// What came of a completion. All three are committed.
#[derive(Debug)]
pub enum Completion {
    Accepted(Completed),
    /// This check run will decide it.
    Checking(RunId),
    Refused(Refusal),
}

pub fn complete(ctx: &Ctx, asked: Complete) -> Result<Completion> {
    let mut card = holders::card_to_change(ctx, holders::named_card(ctx, asked.task_id, asked.run_id)?)?;
    if let Some(run) = repeated(ctx, &card, &asked)? {
        if text::filled(asked.summary).is_some_and(|summary| run.summary.as_ref() != Some(&summary)) {
            let step = NextStep::new("Add to it with kanban_comment.", "Add to it with a comment.");
            ctx.warn(ctx.advise("The card was completed already, so this call changed nothing.", &step));
        }
        return Ok(Completion::Accepted(accept::reply(&card, &run)));
    }
    ctx.refuse_ended_run()?;
    decision::check_unchanged(ctx, &card, asked.if_unchanged_since)?;
    let holder = holders::verified_holder(ctx, &card, asked.run_id)?;
    let is_holder = holder.as_ref().is_some_and(|run| run.holder() == ctx.caller.owner);
    let overrides = overrides(ctx, &card, &asked, is_holder)?;
    check_can_complete(ctx, &card, holder.as_ref(), overrides)?;
    check_arguments(ctx, &asked)?;

    let unseen = if is_holder { ctx.tx.notices_about(&ctx.caller.owner, &card.id)? } else { Vec::new() };
    if !unseen.is_empty() {
        ctx.tx.drop_notices(&ctx.caller.owner, &card.id)?;
        return Ok(Completion::Refused(unseen_news(card.id, &unseen.join("\n"))));
    }

    let mut submission = submission_of(ctx, &card, asked.into());
    if overrides {
        if has_gate(&card) {
            ctx.warn("You overrode the card's gate: it was not checked, reviewed or landed.");
        }
        return accept::override_gate(ctx, &mut card, submission).map(Completion::Accepted);
    }
    if let Some(lack) = gate::lacks_evidence(&card, &submission.notes) {
        return gate::record_failure(ctx, &mut card, &lack).map(Completion::Refused);
    }
    if (card.checks_files() || card.spec.land) && is_out_of_reach(ctx.caller) {
        submission.needs_person =
            Some(format!("{} worked on another machine, whose files cannot be checked.", ctx.caller.name));
        submission.workspace = None;
    }
    if card.spec.land && card.state.has_doubtful_commits {
        let why =
            "Commits were made while nobody held it, and may not be its own. Approve it if all in its diff is to land.";
        submission.needs_person.get_or_insert(why.to_owned());
    }
    let board = ctx.tx.board(&card.board)?.filter(|_| card.spec.land);
    if let Some(own) = board.and_then(|board| work::origin(ctx, &board, &card)).map(|origin| origin.repository)
        && submission
            .workspace
            .as_ref()
            .is_some_and(|workspace| workspace.git().is_none_or(|git| git.repository != own))
    {
        let fault = format!("It lands in {}. Complete it from there, or from a worktree of that.", own.display());
        return gate::record_failure(ctx, &mut card, &fault).map(Completion::Refused);
    }
    submit(ctx, &mut card, submission)
}

fn unseen_news(card: TaskId, news: &str) -> Refusal {
    Code::Conflict
        .because(format!("{card} is not completed yet, as there are comments or changes that you have not seen."))
        .next(NextStep::new(
            "Act on them if need be, then call kanban_complete again.",
            "Act on them if need be, then run `ekiden kanban complete` again.",
        ))
        .quoting(news)
}

/// A completion that goes on to a review. The card keeps the reviewer that it gets here, so no later completion is
/// done without one.
pub fn for_review(ctx: &Ctx, asked: Complete, reviewer: Option<&str>) -> Result<Completion> {
    if let Some(card) = open_card(ctx, &asked)? {
        // A person's completion of another's work would override the gate and the review.
        if let Some(holder) = ctx.holder_of(&card)?
            && holder.holder() != ctx.caller.owner
        {
            return Err(Code::Conflict
                .because(format!("{} is held by {}, whose work it is to hand in.", card.id, holder.profile))
                .next(NextStep::new(
                    "Give it a `reviewer` with kanban_update instead.",
                    format!("Run `ekiden kanban edit {} --reviewer NAME` instead.", card.id),
                )));
        }
        review::appoint(ctx, &card, reviewer)?;
    }
    complete(ctx, asked)
}

/// The completion that a command agent implies by exiting with 0. It has no way to give evidence. News that it has
/// not read stays where it is, and has it started again when its run finishes.
pub fn on_exit_zero(ctx: &Ctx, stdout: String) -> Result<Completion> {
    ctx.refuse_ended_run()?;
    let mut card = holders::card_to_change(ctx, None)?;
    let mut submission =
        submission_of(ctx, &card, CompletionNotes { summary: Some(stdout), ..CompletionNotes::default() });
    if !card.spec.acceptance.is_empty() {
        submission.needs_person = Some("Its worker gave no evidence for the acceptance items.".to_owned());
    }
    let unseen = ctx.tx.notices_about(&ctx.caller.owner, &card.id)?;
    if !unseen.is_empty() {
        let runs = ctx.tx.runs_of_card(card.id)?;
        let ended = runs.iter().rev().filter(|run| run.kind() == RunKind::Work && !run.status.is_open());
        if ended.take_while(|run| run.status == RunStatus::Reclaimed).count() < MAX_RESTARTS_FOR_NEWS {
            return Ok(Completion::Refused(unseen_news(card.id, &unseen.join("\n"))));
        }
        ctx.tx.drop_notices(&ctx.caller.owner, &card.id)?;
        let unread = "Comments or changes kept coming, and its worker has not read the last.".to_owned();
        submission.needs_person = Some(submission.needs_person.map_or(unread.clone(), |why| format!("{why} {unread}")));
    }
    submit(ctx, &mut card, submission)
}

/// The reply to a completion that went to a check: what came of it, or that the check goes on.
pub fn reply_after_check(ctx: &ReadCtx, check: RunId) -> Result<Completed> {
    let check = ctx.run(check)?;
    let card = holders::card_to_read(ctx, check.card)?;
    let why = check.error.as_deref().unwrap_or_default();
    match (check.status, card.state.finished_by) {
        (RunStatus::Completed, Some(run)) => Ok(accept::reply(&card, &ctx.run(run)?)),
        (RunStatus::Queued | RunStatus::Running, _) => Ok(Completed {
            task_id: card.id,
            run_id: card.current_run.unwrap_or(check.id),
            status: card.status(),
            gate: Some(GateStage::Checking),
            released: Vec::new(),
            follow_ups: Vec::new(),
        }),
        (RunStatus::Blocked, _) => Err(unseen_news(card.id, why)),
        (RunStatus::Failed | RunStatus::TimedOut, _) => Err(gate::refusal(card.id, why)),
        _ => Err(Code::Superseded
            .because(format!("The check of {} was called off. {why}", card.id))
            .next(next_step::show(card.id))),
    }
}

/// The card that a completion is about, unless it only repeats one. It is refused if it is not the caller's to make.
pub fn open_card(ctx: &ReadCtx, asked: &Complete) -> Result<Option<Card>> {
    let card = holders::card_to_change(ctx, holders::named_card(ctx, asked.task_id, asked.run_id)?)?;
    if repeated(ctx, &card, asked)?.is_some() {
        return Ok(None);
    }
    ctx.refuse_ended_run()?;
    let holder = holders::verified_holder(ctx, &card, asked.run_id)?;
    check_can_complete(ctx, &card, holder.as_ref(), ctx.caller.is_person()).map(|()| Some(card))
}

/// The card and the folder whose commits a completion hands in, unless it only repeats one, or is not the caller's.
pub fn submitted_card_and_folder(ctx: &ReadCtx, asked: &Complete) -> Option<(TaskId, PathBuf)> {
    let card = open_card(ctx, asked).ok()??;
    Some((card.id, claims::workspace_for_completion(ctx, &card)?.path().to_owned()))
}

/// Refuses a completion whose commits could not be published, unless it overrides the gate.
pub fn refuse_unpublished(ctx: &Ctx, card: TaskId, asked: &Complete, fault: &str) -> Result<Option<Refusal>> {
    let mut card = ctx.card(card)?;
    let holder = holders::verified_holder(ctx, &card, asked.run_id)?;
    if overrides(ctx, &card, asked, holder.is_some_and(|run| run.holder() == ctx.caller.owner))? {
        ctx.warn(fault);
        return Ok(None);
    }
    gate::record_failure(ctx, &mut card, fault).map(Some)
}

/// The run that already finished the card, if this call only repeats that.
fn repeated(ctx: &ReadCtx, card: &Card, asked: &Complete) -> Result<Option<RunRecord>> {
    let Some(id) = card.state.finished_by.filter(|id| asked.run_id.is_none_or(|given| given == *id)) else {
        return Ok(None);
    };
    let is_landing = || card.current_run.is_some_and(|id| ctx.run(id).is_ok_and(|run| run.kind() == RunKind::Land));
    let stands =
        card.completed_at.is_some() || (asked.force != Some(true) && (card.status() == Status::Review || is_landing()));
    Ok(Some(ctx.run(id)?).filter(|run| stands && run.holder() == ctx.caller.owner))
}

/// A person overrides the gate by asking to. They may complete what someone else is working on if it has none.
fn overrides(ctx: &ReadCtx, card: &Card, asked: &Complete, is_holder: bool) -> Result<bool> {
    let forced = asked.force == Some(true);
    if forced && !ctx.caller.is_person() {
        return Err(Code::Forbidden
            .because("Only a person overrides a gate.")
            .next("Leave `force` out, and meet the gate."));
    }
    let takes_over = ctx.caller.is_person() && card.current_run.is_some() && !is_holder;
    if takes_over && !forced && has_gate(card) {
        let id = card.id;
        return Err(Code::Conflict
            .because(format!("Another run holds {id}, so its work cannot be checked, reviewed or landed for you."))
            .next(NextStep::new(
                "Wait for that run, or give `force` to call the card done without those.",
                format!(
                    "Wait for it, or end it with `ekiden kanban block {id}` and complete it again. With `--force`, the card is done without those."
                ),
            )));
    }
    Ok(forced || takes_over)
}

fn has_gate(card: &Card) -> bool {
    card.checks_files() || card.reviewer().is_some() || card.spec.land
}

fn check_can_complete(ctx: &ReadCtx, card: &Card, holder: Option<&RunRecord>, overrides: bool) -> Result<()> {
    if card.spec.is_plan {
        return Err(Code::Conflict
            .because(format!("{} is a plan, and is done when its cards are.", card.id))
            .next("Complete or archive those."));
    }
    match (card.status(), holder) {
        (Status::Running, Some(run)) => holders::check_holder(ctx, card, run),
        (Status::Ready, _) => Ok(()),
        (Status::Blocked, _) if ctx.caller.is_person() => Ok(()),
        (status, _) if overrides && Move::Override.is_legal_from(status) => Ok(()),
        _ => Err(Code::Conflict.because(format!(
            "{} cannot be completed. {}",
            card.id,
            view::describe_status(ctx, card)?
        ))),
    }
}

fn check_arguments(ctx: &ReadCtx, asked: &Complete) -> Result<()> {
    let is_blank = |text: &Option<String>| text.as_deref().is_none_or(|text| text.trim().is_empty());
    if is_blank(&asked.summary) && is_blank(&asked.result) && !ctx.caller.is_person() {
        return Err(Code::Invalid
            .because("The completion has no summary.")
            .next("Give a `summary` of what was done, for the cards that build on this one."));
    }
    asked.created_cards.iter().flatten().try_for_each(|id| ctx.card(*id).map(drop))
}

/// Whether a caller's work is on another machine. A person on the dashboard speaks of the files on this one.
fn is_out_of_reach(caller: &Caller) -> bool {
    caller.remote && !caller.is_person()
}

fn submission_of(ctx: &ReadCtx, card: &Card, notes: CompletionNotes) -> Submission {
    let mut workspace = claims::workspace_for_completion(ctx, card);
    let head =
        workspace.as_ref().and_then(|workspace| ctx.machine.position(workspace.git().map(|_| workspace.path())?)?.head);
    let on_worker = card.worker().and(ctx.location.head.as_ref().or(card.state.pushed.as_ref()));
    if let Some(git) = workspace.as_mut().and_then(Workspace::git_mut) {
        git.head = head.or(on_worker.cloned()).or(git.head.take());
    }
    Submission { by: ctx.caller.clone(), holder: card.current_run, notes, workspace, needs_person: None }
}

fn submit(ctx: &Ctx, card: &mut Card, submission: Submission) -> Result<Completion> {
    // A reviewer is told of shrunk tests, and whoever builds on a worktree of what was left in it.
    let has_news = submission.workspace.as_ref().is_some_and(|workspace| {
        workspace.worktree().is_some() || (workspace.git().is_some() && card.reviewer().is_some())
    });
    if is_out_of_reach(&submission.by) || !(card.checks_files() || card.spec.land || has_news) {
        return accept::accept(ctx, card, submission).map(Completion::Accepted);
    }
    let under_way = ctx.tx.active_runs_of_card(card.id)?;
    if let Some(mut check) = under_way.into_iter().find(|run| run.kind() == RunKind::Check && run.status.is_open()) {
        let head =
            |submission: &Submission| submission.workspace.as_ref().and_then(|workspace| workspace.head().cloned());
        if matches!(ctx.tx.run_input(check.id)?, Some(RunInput::Check(earlier)) if head(&earlier) == head(&submission))
        {
            return Ok(Completion::Checking(check.id));
        }
        outcome::end(ctx, &mut check, RunStatus::Cancelled, Some("A later commit was handed in."))?;
    }
    let mut check = RunRecord::new(RunState::Check, card.board.clone(), Some(card.id), ctx.caller);
    outcome::queue(ctx, &mut check, Some(&RunInput::Check(Box::new(submission))))?;
    Ok(Completion::Checking(check.id))
}
