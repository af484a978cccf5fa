//! What follows when a completion is past the gate.

use ekiden_schemas::{
    Code, TaskId,
    card::Status,
    kanban::{Completed, Fields, GateStage, InitialStatus, NewCard},
    protocol::{CheckFacts, Inspection, Workspace},
    run::RunStatus,
    text,
};

use super::{create, flow, gate, review, threads};
use crate::{
    Result,
    model::{Card, GateRecord, GithubLink, HandIn, Move, Role, RunRecord, RunState, Submission},
    rules::{
        common::{boards, holders},
        context::Ctx,
        runs::outcome,
    },
    store::KeySpace,
};

/// How many uncommitted files, and how many shrunk tests, a card keeps the names of.
const MAX_NAMED_FILES: usize = 100;

/// Ends a check run with the gate's verdict on what it found, and accepts the completion if that passes.
pub(crate) fn after_check(ctx: &Ctx, check: &mut RunRecord, facts: &CheckFacts) -> Result<()> {
    let mut submission = ctx.tx.submission(check.id)?;
    let mut card = holders::card_to_read(ctx, check.card)?;
    let is_waiting = matches!(card.status(), Status::Running | Status::Ready | Status::Blocked);
    if card.current_run != submission.holder || !is_waiting {
        return outcome::end(ctx, check, RunStatus::Cancelled, Some("The card changed hands meanwhile."));
    }
    let submitter = submission.by.clone();
    let ctx = &ctx.acting_as(&submitter);
    if let Some(fault) = gate::verdict(ctx, &card, submission.workspace.as_ref(), facts)? {
        gate::record_failure(ctx, &mut card, &fault)?;
        return outcome::end(ctx, check, RunStatus::Failed, Some(&fault));
    }
    outcome::end(ctx, check, RunStatus::Completed, None)?;
    if card.checks_files() || card.spec.land {
        let checks = text::list(card.spec.checks().map(|line| format!("`{line}`")));
        let detail = if checks.is_empty() { "Every check held.".to_owned() } else { format!("{checks} passed.") };
        card.state.gate = Some(GateRecord { passed: true, detail, checked_at: ctx.now });
    }
    let reasons = [
        submission.needs_person.take(),
        gate::doubt(&card, &submitter, check.id, facts),
        gate::workflow_doubt(ctx, &card, &submitter, facts),
    ];
    submission.needs_person = reasons.into_iter().flatten().reduce(|first, second| format!("{first} {second}"));
    if let (Inspection::Checkout(found), Some(git)) =
        (&facts.inspection, submission.workspace.as_mut().and_then(Workspace::git_mut))
    {
        // This fixes which commits are the card's own.
        git.head.clone_from(&found.head);
        git.add_others(found.others.clone());
        git.passed.clone_from(&found.own_commits);
        card.state.checked_head.clone_from(&found.head);
        card.state.uncommitted = found.uncommitted_files.iter().take(MAX_NAMED_FILES).cloned().collect();
        card.state.shrunk_tests = found.shrunk_tests.iter().take(MAX_NAMED_FILES).cloned().collect();
    }
    accept(ctx, &mut card, submission).map(drop)
}

/// Records a completion, and sends the card on: to review, to landing, or to `done`.
pub(super) fn accept(ctx: &Ctx, card: &mut Card, submission: Submission) -> Result<Completed> {
    let run = record_hand_in(ctx, card, submission)?;
    let released = review::request_or_pass(ctx, card)?;
    record_released(ctx, card, run, released)
}

/// Records a person's completion, and calls the card done with no check, review or landing.
pub(super) fn override_gate(ctx: &Ctx, card: &mut Card, submission: Submission) -> Result<Completed> {
    let run = record_hand_in(ctx, card, submission)?;
    let released = flow::finish(ctx, card, Move::Override)?;
    record_released(ctx, card, run, released)
}

/// Ends the caller's run with what it handed in, and gives that run. A caller that had none gets one for the record.
fn record_hand_in(ctx: &Ctx, card: &mut Card, submission: Submission) -> Result<RunRecord> {
    let Submission { notes, workspace, needs_person, .. } = submission;
    let mut run = if let Some(run) = ctx.holder_of(card)?.filter(|run| run.holder() == ctx.caller.owner) {
        card.current_run = None;
        run
    } else {
        let claim = RunState::Claim { lease_seconds: None, footprint: None };
        let mut run = RunRecord::new(claim, card.board.clone(), Some(card.id), ctx.caller);
        run.start(ctx.now);
        ctx.tx.insert_run(&mut run)?;
        run
    };
    flow::take_back(ctx, card, &format!("{} completed the card.", ctx.caller.name))?;
    run.summary = text::filled(notes.summary).or_else(|| notes.result.clone());
    run.hand_in = HandIn {
        evidence: notes.evidence.unwrap_or_default(),
        metadata: notes.metadata,
        released: Vec::new(),
        follow_ups: create_follow_ups(ctx, card, notes.follow_ups.unwrap_or_default())?,
    };
    outcome::end(ctx, &mut run, RunStatus::Completed, None)?;

    card.started_at.get_or_insert(ctx.now);
    card.due_at = None;
    let earlier_head = card.head().cloned();
    card.state.workspace = workspace.or(card.state.workspace.take());
    if card.head() != earlier_head.as_ref() {
        card.state.landed = None;
    }
    if card.state.checked_head.as_ref() != card.head() {
        card.state.uncommitted.clear();
        card.state.shrunk_tests.clear();
    }
    card.state.finished_by = Some(run.id);
    card.state.result = notes.result;
    card.state.needs_person = needs_person;
    card.state.failures = 0;
    card.state.block_reason = None;
    Ok(run)
}

fn record_released(ctx: &Ctx, card: &Card, mut run: RunRecord, released: Vec<TaskId>) -> Result<Completed> {
    if !released.is_empty() {
        run.hand_in.released = released;
        ctx.tx.save_run(&run)?;
    }
    Ok(reply(card, &run))
}

/// Makes a card of each title, once however often this card is completed.
fn create_follow_ups(ctx: &Ctx, card: &Card, titles: Vec<String>) -> Result<Vec<TaskId>> {
    if titles.is_empty() {
        return Ok(Vec::new());
    }
    let board = boards::existing(ctx, &card.board)?;
    let mut ids = Vec::new();
    for title in titles.into_iter().filter(|title| !title.trim().is_empty()) {
        let key = format!("{} {}", card.id, text::digest(&title));
        if let Some(id) = ctx.tx.earlier_answer(&card.board, KeySpace::FollowUps, Some(&key))? {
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
        match create::follow_up(ctx, &board, new, card) {
            Ok(made) => {
                ctx.tx.save_answer(&card.board, KeySpace::FollowUps, Some(&key), &made.id)?;
                if ctx.config.boards.get(&card.board).is_some_and(|board| board.github.tracks_issues()) {
                    ctx.tx
                        .save_github_link(&GithubLink { needs_issue: true, ..GithubLink::new(made.id, made.board) })?;
                }
                ids.push(made.id);
            }
            // Finished work is not thrown away over this, and neither is the thought.
            Err(refusal) if refusal.code() == Code::Limit => {
                ctx.warn(refusal.words(ctx.reader));
                threads::record(ctx, &card.board, Some(card), format!("[info] Left to do: {title}"))?;
            }
            Err(refusal) => return Err(refusal),
        }
    }
    Ok(ids)
}

pub(super) fn reply(card: &Card, run: &RunRecord) -> Completed {
    Completed {
        task_id: card.id,
        run_id: run.id,
        status: card.status(),
        gate: (card.status() == Status::Running).then_some(GateStage::Landing),
        released: run.hand_in.released.clone(),
        follow_ups: run.hand_in.follow_ups.clone(),
    }
}
