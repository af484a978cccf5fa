//! Which run a card that nobody holds is to get, or why it gets none yet.

use ekiden_schemas::{Code, card::Status, run::RunKind, text};

use crate::{
    Result,
    model::{Card, Lineage, QuotaHold, ResolvedProfile, Reviewer},
    rules::{
        common::{
            next_step, profiles,
            scheduler::{Scheduler, Slot},
        },
        context::ReadCtx,
    },
};

/// The run that a card wants.
pub struct WantedRun {
    pub duty: Duty,
    pub profile: ResolvedProfile,
}

/// What an agent may be started on a card for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Duty {
    Work,
    Review,
    Decompose,
}

impl From<Duty> for RunKind {
    fn from(duty: Duty) -> Self {
        match duty {
            Duty::Work => Self::Work,
            Duty::Review => Self::Review,
            Duty::Decompose => Self::Decompose,
        }
    }
}

/// Why a card in triage, ready or review has no run.
pub(super) fn why_no_run(ctx: &ReadCtx, card: &Card) -> Result<String> {
    // Most cards wait for a reason that needs no look at the other runs.
    if let Err(reason) = duty_and_profile(ctx, card) {
        return Ok(reason);
    }
    let scheduler = Scheduler::load(ctx)?;
    let admitted = wanted_run(ctx, &ctx.tx.quota_holds()?, &scheduler, card)
        .and_then(|wanted| scheduler.check(&Slot::for_card(wanted.duty.into(), card)).map_err(|wait| wait.to_string()));
    Ok(admitted.err().unwrap_or_else(|| "Its agent is about to start.".to_owned()))
}

/// The run that a card wants, or why it wants none now.
pub(crate) fn wanted_run(
    ctx: &ReadCtx,
    holds: &[QuotaHold],
    scheduler: &Scheduler,
    card: &Card,
) -> Result<WantedRun, String> {
    let (duty, name) = duty_and_profile(ctx, card)?;
    let decomposing = || scheduler.slots.iter().filter(|slot| slot.kind == RunKind::Decompose).count();
    let unasked = ctx.config.kanban.auto_decompose_per_tick;
    if duty == Duty::Decompose && !card.state.decompose && decomposing() >= unasked as usize {
        return Err(format!("At most {unasked} cards are decomposed unasked at a time, and it waits its turn."));
    }
    let mut profile =
        resolve_or_fall_back(ctx, holds, name, &card.lineage).map_err(|refusal| refusal.words(ctx.reader))?;
    // A fallback, a reviewer or a decomposer may be another vendor's agent, which has no such model.
    if duty == Duty::Work && profile.name == name {
        profile.model = card.spec.model.clone().or(profile.model);
        profile.provider = card.spec.provider.clone().or(profile.provider);
    }
    let did_the_work = |run| ctx.run(run).is_ok_and(|run| run.profile == profile.name);
    if duty == Duty::Review && profile.name != name && card.state.finished_by.is_some_and(did_the_work) {
        return Err(format!("`{name}` is out of quota, and its fallback did the work, so it waits for `{name}`."));
    }
    Ok(WantedRun { duty, profile })
}

/// What a card needs done and by which profile, going by the card and the config alone.
fn duty_and_profile<'a>(ctx: &ReadCtx<'a>, card: &'a Card) -> Result<(Duty, &'a str), String> {
    let kanban = &ctx.config.kanban;
    let wanted = match card.status() {
        Status::Triage if card.state.decompose || (kanban.auto_decompose && card.state.failures == 0) => {
            (Duty::Decompose, kanban.orchestrator_profile.as_str())
        }
        Status::Triage => {
            let failed = if card.state.failures > 0 { " Decomposing it did not finish." } else { "" };
            return Err(ctx.advise(&format!("It is in triage.{failed}"), &next_step::release(card.id)));
        }
        Status::Review => (Duty::Review, profiles::reviewer_of(ctx, card).ok_or_else(|| why_no_reviewer(card))?),
        _ => (Duty::Work, profiles::worker_of(ctx, card).ok_or_else(|| why_no_worker(ctx, card))?),
    };
    match card.due_at {
        _ if card.current_run.is_some() => Err("A run holds it.".to_owned()),
        Some(at) => Err(format!("Its last run failed, and it is tried again at {}.", text::time(at))),
        None => Ok(wanted),
    }
}

fn why_no_reviewer(card: &Card) -> String {
    match &card.state.needs_person {
        Some(why) => format!("It waits for a person's review. {why}"),
        None => format!("It waits for a review by {}.", card.reviewer().and_then(Reviewer::name).unwrap_or("a person")),
    }
}

fn why_no_worker(ctx: &ReadCtx, card: &Card) -> String {
    let claim = next_step::a_claim(ctx.reader);
    match card.assignee.as_deref() {
        Some(name) if !profiles::exists(ctx, name) => {
            format!("`{name}` is not a profile, so it waits for a person or {claim}.")
        }
        Some(_) => format!("kanban.dispatch is off, so it waits for {claim}."),
        None => format!("It has no assignee, so it waits for a person or {claim}."),
    }
}

/// The profile itself, or while that is out of quota, the first of its fallbacks that can work.
pub(crate) fn resolve_or_fall_back(
    ctx: &ReadCtx,
    holds: &[QuotaHold],
    name: &str,
    lineage: &Lineage,
) -> Result<ResolvedProfile> {
    let hold_of = |name: &str| holds.iter().find(|hold| hold.profile == name && hold.until > ctx.now);
    let Some(hold) = hold_of(name) else { return profiles::resolve(ctx, name, lineage) };
    let fallbacks = ctx.config.profiles.get(name).into_iter().flat_map(|profile| &profile.fallback);
    let mut usable =
        fallbacks.filter(|name| hold_of(name).is_none()).filter_map(|name| profiles::resolve(ctx, name, lineage).ok());
    usable.next().ok_or_else(|| {
        let until = text::time(hold.until);
        Code::Unavailable.because(format!("`{name}` is out of quota, and is tried again at {until}. {}", hold.reason))
    })
}
