//! Handlers of the board's tools.
#![expect(clippy::needless_pass_by_value, reason = "every handler has the registry's one signature")]

use std::path::{Path, PathBuf};

use ekiden_adapters::git;
use ekiden_core::{
    prompts::card_context,
    rules::{
        board::{
            attachments, block, claims,
            complete::{self, Completion},
            create, edit, holdups, links, review, threads, view, work,
        },
        context::{Ctx, ReadCtx},
    },
};
use ekiden_runner::workspace;
use ekiden_schemas::{
    TaskId,
    card::{Status, Verdict},
    kanban::{
        AddComment, Attachments, Block, Blocked, Claim, Claimed, Commented, Complete, Completed, Create, Created,
        GateStage, Heartbeat, Link, Linked, List, ListAttachments, Listed, Moved, Renewed, RequestChanges,
        RequestReview, Review, Show, Shown, Unblock, Update, Wait, Waited,
    },
};

use super::{
    attachments::store_artifacts,
    call::{Call, Step, write_prepared},
    decisions, workspaces,
};
use crate::Result;

/// Ten pages of a reply.
const MAX_SHOWN_DIFF_BYTES: usize = 90_000;

pub(super) fn create(call: &Call, asked: Create) -> Result<Step<Created>> {
    call.session.show_connection()?;
    decisions::write_in_step(call, |ctx| create::create(ctx, asked)).map(Step::Done)
}

pub(super) fn show(call: &Call, asked: Show) -> Result<Step<Shown>> {
    let mut step = call.read_reply(|ctx| match view::card_to_show(ctx, &asked)? {
        Some(card) => view::show(ctx, &card, &asked, || card_context::worker_context(ctx, &card)),
        None => view::show_main_channel(ctx, &asked),
    })?;
    if let Step::Done(Shown { task: Some(card), diff, .. }) = &mut step
        && asked.diff == Some(true)
    {
        match workspaces::diff_of(call, card.id, MAX_SHOWN_DIFF_BYTES) {
            Ok(found) => *diff = Some(found.diff),
            Err(refusal) => call.warn(refusal.words(call.session.reader())),
        }
    }
    Ok(step)
}

pub(super) fn list(call: &Call, asked: List) -> Result<Step<Listed>> {
    call.read_reply(|ctx| view::list(ctx, asked))
}

pub(super) fn update(call: &Call, asked: Update) -> Result<Step<Moved>> {
    let forbids_files = asked.fields.forbidden_files.is_some();
    let moved = call.write(|ctx| edit::update(ctx, asked))?;
    if forbids_files {
        let unnoted = call.read(|ctx| Ok(claims::unnoted_ignored_files(&ctx.card(moved.task_id)?)))?;
        note_ignored_files(call, moved.task_id, unnoted)?;
    }
    if moved.status == Status::Archived {
        let planned = call.read(|ctx| {
            if ctx.card(moved.task_id)?.spec.is_plan { ctx.tx.parents(moved.task_id) } else { Ok(Vec::new()) }
        })?;
        for card in planned.into_iter().chain([moved.task_id]) {
            call.session.engine.free_if_archived(card);
        }
    }
    Ok(Step::Done(moved))
}

pub(super) fn link(call: &Call, asked: Link) -> Result<Step<Linked>> {
    call.write(|ctx| links::link(ctx, asked.parent_id, asked.child_id)).map(Step::Done)
}

pub(super) fn claim(call: &Call, asked: Claim) -> Result<Step<Claimed>> {
    call.session.show_connection()?;
    let mut unnoted = None;
    let claimed = decisions::write_in_step(call, |ctx| {
        let Some(held) = claims::claim(ctx, &asked)? else { return Ok(Claimed::default()) };
        unnoted = claims::unnoted_ignored_files(&held.card);
        claims::reply(ctx, &held, card_context::worker_context(ctx, &held.card)?)
    })?;
    if let Some(card) = claimed.task_id {
        note_ignored_files(call, card, unnoted)?;
    }
    let renewed = &call.session.renewed_claims;
    if let Some(run) = claimed.run_id.filter(|_| asked.ttl_seconds.unwrap_or_default() == 0 && !renewed.is_closed()) {
        renewed.send_modify(|claims| claims.push(run));
    }
    Ok(Step::Done(claimed))
}

/// Notes how a card's forbidden ignored files are now. That takes git, and so is done between transactions.
fn note_ignored_files(call: &Call, card: TaskId, unnoted: Option<(PathBuf, Vec<String>)>) -> Result<()> {
    let Some((folder, patterns)) = unnoted else { return Ok(()) };
    match workspace::forbidden_ignored_files(&folder, &patterns) {
        Ok(files) => call.write(|ctx| claims::note_ignored_files(ctx, card, files.unwrap_or_default()))?,
        Err(refusal) => call.warn(format!("The card cannot pass its gate as it is. {refusal}")),
    }
    Ok(())
}

pub(super) fn heartbeat(call: &Call, asked: Heartbeat) -> Result<Step<Renewed>> {
    call.write(|ctx| claims::heartbeat(ctx, asked)).map(Step::Done)
}

pub(super) fn complete(call: &Call, asked: Complete) -> Result<Step<Completed>> {
    submit(call, asked, complete::complete)
}

pub(super) fn request_review(call: &Call, asked: RequestReview) -> Result<Step<Completed>> {
    let RequestReview { task_id, run_id, summary, reviewer, evidence, artifacts, metadata, wait_seconds } = asked;
    let summary = Some(summary);
    let completion =
        Complete { task_id, run_id, summary, evidence, artifacts, metadata, wait_seconds, ..Complete::default() };
    submit(call, completion, |ctx, completion| complete::for_review(ctx, completion, reviewer.as_deref()))
}

fn submit(
    call: &Call,
    asked: Complete,
    rule: impl FnOnce(&Ctx, Complete) -> Result<Completion>,
) -> Result<Step<Completed>> {
    let artifacts = store_artifacts(call, &asked)?;
    let seconds = asked.wait_seconds;
    let unpublished = |ctx: &ReadCtx| {
        let (card, folder) = complete::submitted_card_and_folder(ctx, &asked)?;
        git::is_in_workspace(&ctx.machine.resolve(&folder)).then_some((card, folder))
    };
    let publish = |(card, folder): (_, PathBuf)| publish_work(call, &asked, card, &folder);
    // The rule itself refuses a run that has ended, unless that repeats the completion that ended it.
    let completion = write_prepared(
        |rule| call.write_even_if_ended(rule),
        unpublished,
        publish,
        |ctx| {
            let completion = rule(ctx, asked.clone())?;
            if let Some((card, uploads)) = artifacts.filter(|_| !matches!(completion, Completion::Refused(_))) {
                attachments::attach_artifacts(ctx, &card, uploads)?;
            }
            Ok(completion)
        },
    )?;
    match completion {
        Completion::Accepted(completed) => Ok(Step::Done(completed)),
        Completion::Refused(refusal) => Err(refusal),
        Completion::Checking(check) => call.wait(seconds, move |call, time| {
            let completed = call.read(|ctx| complete::reply_after_check(ctx, check))?;
            if completed.gate == Some(GateStage::Checking) {
                return Ok(time.is_up().then_some(completed));
            }
            let card = call.read(|ctx| ctx.card(completed.task_id))?;
            if let Some(warning) =
                work::left_uncommitted(&card).filter(|_| card.work().is_some_and(|work| !work.is_in_users_folder))
            {
                call.warn(warning);
            }
            Ok(Some(completed))
        }),
    }
}

/// Whoever waits for a card looks at its branch as soon as it is done, so the commits go first.
fn publish_work(call: &Call, asked: &Complete, card: TaskId, folder: &Path) -> Result<()> {
    match workspace::publish(folder) {
        Ok(warning) => warning.into_iter().for_each(|warning| call.warn(warning)),
        Err(fault) => {
            call.write(|ctx| complete::refuse_unpublished(ctx, card, asked, &fault.to_string()))?
                .map_or(Ok(()), Err)?;
        }
    }
    Ok(())
}

pub(super) fn block(call: &Call, asked: Block) -> Result<Step<Blocked>> {
    call.write(|ctx| block::block(ctx, &asked)).map(Step::Done)
}

pub(super) fn unblock(call: &Call, asked: Unblock) -> Result<Step<Moved>> {
    call.write(|ctx| block::unblock(ctx, asked)).map(Step::Done)
}

pub(super) fn review(call: &Call, asked: Review) -> Result<Step<Moved>> {
    call.write(|ctx| review::review(ctx, asked)).map(Step::Done)
}

pub(super) fn request_changes(call: &Call, asked: RequestChanges) -> Result<Step<Moved>> {
    review(call, Review::new(asked.task_id, Verdict::RequestChanges, Some(asked.reason)))
}

pub(super) fn comment(call: &Call, asked: AddComment) -> Result<Step<Commented>> {
    call.write(|ctx| threads::comment(ctx, asked)).map(Step::Done)
}

pub(super) fn attachments(call: &Call, asked: ListAttachments) -> Result<Step<Attachments>> {
    call.read_reply(|ctx| attachments::list(ctx, asked.task_id))
}

pub(super) fn wait(call: &Call, asked: Wait) -> Result<Step<Waited>> {
    call.wait(asked.wait_seconds, move |call, time| {
        call.read(|ctx| holdups::wait_reply(ctx, &asked.task_ids, time.is_up()))
    })
}
