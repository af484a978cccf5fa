//! `kanban_complete`: from someone's word that a card is done to its acceptance.

use std::path::PathBuf;

use ekiden_schemas::{
    Code, Refusal, RunId, TaskId,
    card::Status,
    kanban::{Complete, Completed, Fields, GateStage, InitialStatus, NewCard},
    run::{RunKind, RunStatus},
};

use super::{boards, claims, create, flow, gate, landing, review, threads, view};
use crate::{
    Result,
    ctx::Ctx,
    memory::revival::Rejections,
    model::{Card, Claimed, Job, Role, RunRecord},
    runs::{dispatch, ending},
    text,
};

/// What came of a completion. All three are committed.
#[derive(Debug)]
pub(crate) enum Completion {
    Accepted(Completed),
    /// This check run will settle it.
    Checking(RunId),
    Refused(Refusal),
}

pub(crate) fn complete(ctx: &Ctx, asked: Complete) -> Result<Completion> {
    let mut card = claims::own_or_named(ctx, claims::card_of(ctx, asked.task_id, asked.run_id)?)?;
    if let Some(run) = repeated(ctx, &card, &asked)? {
        if text::filled(asked.summary).is_some_and(|summary| run.summary.as_ref() != Some(&summary)) {
            ctx.warn("The card was completed already, so this call changed nothing. Add to it with kanban_comment.");
        }
        return Ok(Completion::Accepted(reply(&card, &run)));
    }
    ctx.fence()?;
    let holder = claims::fenced_holder(ctx, &card, asked.run_id)?;
    let is_holder = holder.as_ref().is_some_and(|run| run.holder() == ctx.caller.owner);
    let overrides = overrides(ctx, &card, &asked, is_holder)?;
    check_can_complete(ctx, &card, holder.as_ref(), overrides)?;
    check_arguments(ctx, &asked)?;

    let unseen = if is_holder { ctx.tx.notices_about(&ctx.caller.owner, &card.id)? } else { Vec::new() };
    if !unseen.is_empty() {
        ctx.tx.drop_notices(&ctx.caller.owner, &card.id)?;
        return Ok(Completion::Refused(Code::Conflict.because(format!(
            "{} is not completed yet, as there are comments that you have not seen. Act on them if need be, then call \
             kanban_complete again.\n{}",
            card.id,
            unseen.join("\n")
        ))));
    }

    let mut claimed = word(ctx, &card, asked);
    if overrides {
        if card.checks_files() || card.reviewer().is_some() || card.spec.land {
            ctx.warn("You overrode the card's gate: it was not checked, reviewed or landed.");
        }
        return accept(ctx, &mut card, claimed, true).map(Completion::Accepted);
    }
    if let Some(lack) = gate::lacks_evidence(&card, &claimed.completion) {
        return gate::record_failure(ctx, &mut card, &lack).map(Completion::Refused);
    }
    if (card.checks_files() || card.spec.land) && ctx.caller.remote {
        claimed.needs_person =
            Some(format!("{} worked on another machine, whose files cannot be checked.", ctx.caller.name));
        claimed.workspace = None;
    }
    if let Some(own) = landing::repository(ctx, &card)?
        && claimed.workspace.as_ref().is_some_and(|workspace| workspace.repository.as_ref() != Some(&own))
    {
        let fault = format!("It lands in {}. Complete it from there, or from a worktree of that.", own.display());
        return gate::record_failure(ctx, &mut card, &fault).map(Completion::Refused);
    }
    submit(ctx, &mut card, claimed)
}

/// A completion that goes on to a review. The card keeps the reviewer that it gets here, so no later completion is
/// done without one.
pub(crate) fn for_review(ctx: &Ctx, asked: Complete, reviewer: Option<&str>) -> Result<Completion> {
    if let Some(card) = open_card(ctx, &asked)? {
        // A person's completion of another's work would override the gate and the review.
        if let Some(holder) = card.current_run.map(|id| ctx.run(id)).transpose()?
            && holder.holder() != ctx.caller.owner
        {
            return Err(Code::Conflict.because(format!(
                "{} is held by {}, whose work it is to hand in. Give it a `reviewer` with kanban_update instead.",
                card.id, holder.profile
            )));
        }
        review::appoint(ctx, &card, reviewer)?;
    }
    complete(ctx, asked)
}

/// The completion that a command agent implies by exiting with 0. It has no way to give evidence, or to read comments.
pub(crate) fn implied(ctx: &Ctx, stdout: String) -> Result<Completion> {
    ctx.fence()?;
    let mut card = claims::own_or_named(ctx, None)?;
    let mut claimed = word(ctx, &card, Complete { summary: Some(stdout), ..Complete::default() });
    if !card.spec.acceptance.is_empty() {
        claimed.needs_person = Some("Its worker gave no evidence for the acceptance items.".to_owned());
    }
    submit(ctx, &mut card, claimed)
}

/// The reply to a completion that went to a check: what came of it, or with `anyway`, that it goes on.
pub(crate) fn checked(ctx: &Ctx, check: RunId, anyway: bool) -> Result<Option<Completed>> {
    let check = ctx.run(check)?;
    let card = claims::named_or_own(ctx, check.card)?;
    let why = check.error.as_deref().unwrap_or_default();
    match (check.status, card.state.finished_by) {
        (RunStatus::Completed, Some(run)) => Ok(Some(reply(&card, &ctx.run(run)?))),
        (RunStatus::Queued | RunStatus::Running, _) => Ok(anyway.then(|| Completed {
            task_id: card.id,
            run_id: card.current_run.unwrap_or(check.id),
            status: card.status,
            gate: Some(GateStage::Checking),
            released: Vec::new(),
            follow_ups: Vec::new(),
        })),
        (RunStatus::Failed | RunStatus::TimedOut, _) => Err(gate::refusal(card.id, why)),
        _ => Err(Code::Superseded.because(format!("The check of {} was called off. {why} See kanban_show.", card.id))),
    }
}

/// The card that a completion is about, unless it only repeats one. It is refused if it is not the caller's to make.
pub(crate) fn open_card(ctx: &Ctx, asked: &Complete) -> Result<Option<Card>> {
    let card = claims::own_or_named(ctx, claims::card_of(ctx, asked.task_id, asked.run_id)?)?;
    if repeated(ctx, &card, asked)?.is_some() {
        return Ok(None);
    }
    ctx.fence()?;
    let holder = claims::fenced_holder(ctx, &card, asked.run_id)?;
    check_can_complete(ctx, &card, holder.as_ref(), ctx.caller.is_person()).map(|()| Some(card))
}

/// The card and the folder whose commits a completion hands in, unless it only repeats one, or is not the caller's.
pub(crate) fn hands_in(ctx: &Ctx, asked: &Complete) -> Option<(TaskId, PathBuf)> {
    let card = open_card(ctx, asked).ok()??;
    Some((card.id, claims::outside_workspace(ctx, &card, false)?.path))
}

/// Refuses a completion whose commits could not be published, unless it overrides the gate.
pub(crate) fn refuse_unpublished(ctx: &Ctx, card: TaskId, asked: &Complete, fault: &str) -> Result<Option<Refusal>> {
    let mut card = ctx.card(card)?;
    let holder = claims::fenced_holder(ctx, &card, asked.run_id)?;
    if overrides(ctx, &card, asked, holder.is_some_and(|run| run.holder() == ctx.caller.owner))? {
        ctx.warn(fault);
        return Ok(None);
    }
    gate::record_failure(ctx, &mut card, fault).map(Some)
}

/// The run that already finished the card, if this call only repeats that.
fn repeated(ctx: &Ctx, card: &Card, asked: &Complete) -> Result<Option<RunRecord>> {
    let Some(id) = card.state.finished_by.filter(|id| asked.run_id.is_none_or(|given| given == *id)) else {
        return Ok(None);
    };
    let is_landing = || card.current_run.is_some_and(|id| ctx.run(id).is_ok_and(|run| run.kind == RunKind::Land));
    let stands =
        card.completed_at.is_some() || (asked.force != Some(true) && (card.status == Status::Review || is_landing()));
    Ok(Some(ctx.run(id)?).filter(|run| stands && run.holder() == ctx.caller.owner))
}

/// A person overrides the gate by asking to, or by completing what someone else is working on.
fn overrides(ctx: &Ctx, card: &Card, asked: &Complete, is_holder: bool) -> Result<bool> {
    let forced = asked.force == Some(true);
    if forced && !ctx.caller.is_person() {
        return Err(Code::Forbidden.because("Only a person overrides a gate. Leave `force` out, and meet the gate."));
    }
    Ok(forced || (ctx.caller.is_person() && card.current_run.is_some() && !is_holder))
}

fn check_can_complete(ctx: &Ctx, card: &Card, holder: Option<&RunRecord>, overrides: bool) -> Result<()> {
    match (card.status, holder) {
        (Status::Running, Some(run)) => claims::check_holder(ctx, card, run),
        (Status::Ready, _) => Ok(()),
        (Status::Blocked, _) if ctx.caller.is_person() => Ok(()),
        (Status::Triage | Status::Todo | Status::Scheduled | Status::Review, _) if overrides => Ok(()),
        _ => Err(Code::Conflict.because(format!("{} cannot be completed. {}", card.id, view::standing(ctx, card)?))),
    }
}

fn check_arguments(ctx: &Ctx, asked: &Complete) -> Result<()> {
    let is_blank = |text: &Option<String>| text.as_deref().is_none_or(|text| text.trim().is_empty());
    if is_blank(&asked.summary) && is_blank(&asked.result) && !ctx.caller.is_person() {
        return Err(Code::Invalid.because("Give a `summary` of what was done, for the cards that build on this one."));
    }
    asked.created_cards.iter().flatten().try_for_each(|id| ctx.card(*id).map(drop))
}

fn word(ctx: &Ctx, card: &Card, completion: Complete) -> Claimed {
    let mut workspace = claims::outside_workspace(ctx, card, false);
    if let Some(workspace) = workspace.as_mut().filter(|workspace| workspace.repository.is_some()) {
        workspace.head =
            ctx.machine.position(&workspace.path).and_then(|position| position.head).or(workspace.head.take());
    }
    Claimed { by: ctx.caller.clone(), holder: card.current_run, completion, workspace, needs_person: None }
}

fn submit(ctx: &Ctx, card: &mut Card, claimed: Claimed) -> Result<Completion> {
    let can_be_checked = !claimed.by.remote;
    if !(can_be_checked && (card.checks_files() || card.spec.land)) {
        return accept(ctx, card, claimed, false).map(Completion::Accepted);
    }
    let under_way = ctx.tx.active_runs_of_card(card.id)?;
    if let Some(mut check) = under_way.into_iter().find(|run| run.kind == RunKind::Check && run.status.is_open()) {
        let head = |claimed: &Claimed| claimed.workspace.as_ref().and_then(|workspace| workspace.head.clone());
        if matches!(ctx.tx.job(check.id)?, Some(Job::Check(earlier)) if head(&earlier) == head(&claimed)) {
            return Ok(Completion::Checking(check.id));
        }
        ending::end(ctx, &mut check, RunStatus::Cancelled, Some("A later commit was handed in."))?;
    }
    let mut check = RunRecord::new(RunKind::Check, card.board.clone(), Some(card.id), "gate", ctx.caller);
    dispatch::queue(ctx, &mut check, Some(&Job::Check(Box::new(claimed))))?;
    Ok(Completion::Checking(check.id))
}

/// Records a completion that is past the gate, and sends the card on: to review, to landing, or to `done`.
pub(super) fn accept(ctx: &Ctx, card: &mut Card, claimed: Claimed, overridden: bool) -> Result<Completed> {
    let Claimed { completion, workspace, needs_person, .. } = claimed;
    let holder = card.current_run.map(|id| ctx.run(id)).transpose()?;
    let mut run = if let Some(run) = holder.filter(|run| run.holder() == ctx.caller.owner) {
        card.current_run = None;
        run
    } else {
        let mut run = RunRecord::new(RunKind::Claim, card.board.clone(), Some(card.id), &ctx.caller.name, ctx.caller);
        (run.status, run.started_at) = (RunStatus::Running, Some(ctx.now));
        ctx.tx.insert_run(&mut run)?;
        run
    };
    flow::take_back(ctx, card, &format!("{} completed the card.", ctx.caller.name))?;
    run.state.follow_ups = follow_up(ctx, card, completion.follow_ups.unwrap_or_default())?;
    run.summary = text::filled(completion.summary).or_else(|| completion.result.clone());
    (run.state.evidence, run.state.metadata) = (completion.evidence.unwrap_or_default(), completion.metadata);
    ending::end(ctx, &mut run, RunStatus::Completed, None)?;

    card.started_at.get_or_insert(ctx.now);
    card.state.workspace = workspace.or(card.state.workspace.take());
    (card.state.finished_by, card.state.result, card.state.needs_person) =
        (Some(run.id), completion.result, needs_person);
    (card.state.failures, card.state.stop, card.due_at) = (0, None, None);
    run.state.released = if overridden { flow::finish(ctx, card)? } else { review::request_or_pass(ctx, card)? };
    if !run.state.released.is_empty() {
        ctx.tx.save_run(&run)?;
    }
    Ok(reply(card, &run))
}

/// Makes a card of each title, once however often this card is completed.
fn follow_up(ctx: &Ctx, card: &Card, titles: Vec<String>) -> Result<Vec<TaskId>> {
    if titles.is_empty() {
        return Ok(Vec::new());
    }
    let (board, rejections) = (boards::existing(ctx, &card.board)?, Rejections::of(ctx, &card.board)?);
    let mut ids = Vec::new();
    for title in titles.into_iter().filter(|title| !title.trim().is_empty()) {
        let key = format!("{} {}", card.id, text::digest(&title));
        if let Some(id) = ctx.tx.recall(&card.board, "follow_ups", Some(&key))? {
            ids.push(id);
            continue;
        }
        let body = Some(format!("Follows from {}: {}", card.id, text::headline(&card.title)));
        // A worker token starts no agent, and a default assignee would get one.
        let is_held = ctx.caller.role == Role::RemoteWorker && ctx.config.kanban.default_assignee.is_some();
        let new = NewCard {
            fields: Fields { title: Some(title.clone()), body, ..Fields::default() },
            initial_status: is_held.then_some(InitialStatus::Blocked),
            ..NewCard::default()
        };
        match create::one(ctx, &board, new, &rejections) {
            Ok(made) => {
                ctx.tx.remember(&card.board, "follow_ups", Some(&key), &made.id)?;
                ids.push(made.id);
            }
            // Finished work is not thrown away over this, and neither is the thought.
            Err(refusal) if refusal.code() == Code::Limit => {
                ctx.warn(refusal.to_string());
                threads::record(ctx, &card.board, Some(card), format!("[info] Left to do: {title}"))?;
            }
            Err(refusal) => return Err(refusal),
        }
    }
    Ok(ids)
}

fn reply(card: &Card, run: &RunRecord) -> Completed {
    Completed {
        task_id: card.id,
        run_id: run.id,
        status: card.status,
        gate: (card.status == Status::Running).then_some(GateStage::Landing),
        released: run.state.released.clone(),
        follow_ups: run.state.follow_ups.clone(),
    }
}
