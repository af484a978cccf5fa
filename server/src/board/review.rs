//! Review, and goal mode, which is the same loop with more rounds.

use ekiden_schemas::{
    Code, TaskId,
    card::{Status, Verdict},
    config::Config,
    event::Change,
    kanban::{Fields, Moved, Review, Update},
    run::RunStatus,
};

use super::{claims, edit, fields, flow, landing, view};
use crate::{
    Result,
    ctx::Ctx,
    model::{Card, Owner, Role},
    runs::{ending, profiles},
    text,
};

/// Gives a card that has no reviewer the one that its worker asks for, else a person.
pub(super) fn appoint(ctx: &Ctx, card: &Card, asked: Option<&str>) -> Result<()> {
    let mut asked = asked.and_then(fields::name).filter(|name| Some(name.as_str()) != card.reviewer());
    if let Some(own) = card.reviewer() {
        if asked.is_some() {
            ctx.warn(format!("The card's own reviewer, `{own}`, reviews it."));
        }
        return Ok(());
    }
    if let Some(name) = asked.as_deref().filter(|name| *name != "person") {
        profiles::check(ctx.config, name)?;
        if ctx.caller.role == Role::RemoteWorker {
            ctx.warn("A worker token starts no agent, so a person reviews it.");
            asked = None;
        }
    }
    let fields = Fields { reviewer: Some(asked.unwrap_or_else(|| "person".to_owned())), ..Fields::default() };
    edit::update(ctx, Update { task_id: card.id, status: None, unlink: None, clear: None, fields }).map(drop)
}

/// Sends a card that is past its gate to review, or on if it needs none. Gives the cards released.
pub(super) fn request_or_pass(ctx: &Ctx, card: &mut Card) -> Result<Vec<TaskId>> {
    hold_for_parents(ctx, card)?;
    if card.reviewer().is_none() && card.state.needs_person.is_none() {
        return pass(ctx, card);
    }
    // A fallback or a default assignee can turn out to be the reviewer.
    let worker = card.state.finished_by.map(|id| ctx.run(id)).transpose()?.map(|run| run.profile);
    if let Some(name) = reviewing_profile(ctx.config, card).filter(|name| Some(*name) == worker.as_deref()) {
        card.state.needs_person = Some(format!("`{name}` did the work, so it cannot review it."));
    }
    request(ctx, card).map(|()| Vec::new())
}

/// Whether to land a card before a parent that was reopened meanwhile is left to a person.
fn hold_for_parents(ctx: &Ctx, card: &mut Card) -> Result<bool> {
    let reopened = text::list(if card.spec.land { ctx.tx.open_parents(card.id)? } else { Vec::new() });
    if !reopened.is_empty() {
        card.state.needs_person = Some(format!("It would land before its unfinished parents: {reopened}."));
    }
    Ok(!reopened.is_empty())
}

pub(crate) fn request(ctx: &Ctx, card: &mut Card) -> Result<()> {
    (card.status, card.current_run) = (Status::Review, None);
    ctx.tx.save_card(card)?;
    let profile = reviewing_profile(ctx.config, card);
    if profile.is_some() {
        ctx.dispatch();
    }
    let reviewer = card.reviewer().filter(|_| card.state.needs_person.is_none()).unwrap_or("person").to_owned();
    ctx.log_card(card, &Change::ReviewRequested { reviewer, needs_person: profile.is_none() })
}

/// The profile that gets a run to review the card, unless that is left to a person.
pub(crate) fn reviewing_profile<'a>(config: &Config, card: &'a Card) -> Option<&'a str> {
    card.reviewer().filter(|name| card.state.needs_person.is_none() && profiles::exists(config, name))
}

fn pass(ctx: &Ctx, card: &mut Card) -> Result<Vec<TaskId>> {
    if card.spec.land && landing::has_work(card) {
        landing::queue(ctx, card).map(|_| Vec::new())
    } else {
        flow::finish(ctx, card)
    }
}

pub(crate) fn review(ctx: &Ctx, asked: Review) -> Result<Moved> {
    let mut card = claims::own_or_named(ctx, asked.task_id)?;
    if card.status != Status::Review {
        return Err(Code::Conflict.because(format!("{} is not in review. {}", card.id, view::standing(ctx, &card)?)));
    }
    check_reviewer(ctx, &card)?;
    let note = text::filled(asked.note);
    if asked.verdict == Verdict::RequestChanges && note.is_none() {
        return Err(Code::Invalid.because("`request_changes` needs a `note` that tells the worker what to change."));
    }
    ctx.log_card(&card, &Change::Reviewed { verdict: asked.verdict, note: note.clone() })?;
    if let Some(mut run) = ctx.own_run()? {
        run.summary =
            Some(note.as_ref().map_or(asked.verdict.to_string(), |note| format!("{}: {note}", asked.verdict)));
        ending::end(ctx, &mut run, RunStatus::Completed, None)?;
    }
    flow::take_back(ctx, &mut card, &format!("{} gave the verdict.", ctx.caller.name))?;
    let mut released = Vec::new();
    if let (Verdict::RequestChanges, Some(note)) = (asked.verdict, note) {
        flow::send_back(ctx, &mut card, &format!("{} reviewed it: {note}", ctx.caller.name))?;
    } else if ctx.caller.is_person() {
        // The diff that was approved shows them. They have passed no gate, so no agent's word will do.
        landing::take_in_commits(ctx, &mut card);
        released = pass(ctx, &mut card)?;
    } else if hold_for_parents(ctx, &mut card)? {
        request(ctx, &mut card)?;
    } else {
        released = pass(ctx, &mut card)?;
    }
    Ok(Moved { released, ..flow::moved(&card) })
}

fn check_reviewer(ctx: &Ctx, card: &Card) -> Result<()> {
    if ctx.caller.is_person() {
        return Ok(());
    }
    if card.state.needs_person.is_some() || card.reviewer().is_none_or(|name| name == "person") {
        return Err(Code::Forbidden.because(format!(
            "{0} waits for a person's verdict, which no agent can give. Ask the user to run `ekiden kanban review {0}`.",
            card.id
        )));
    }
    let worker: Option<Owner> = card.state.finished_by.map(|id| ctx.run(id)).transpose()?.map(|run| run.holder());
    if worker.as_ref() == Some(&ctx.caller.owner) {
        return Err(
            Code::Forbidden.because("No agent reviews its own work. Call kanban_wait for the reviewer's verdict.")
        );
    }
    Ok(())
}
