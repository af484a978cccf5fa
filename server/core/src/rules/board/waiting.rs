//! Which run a card that nobody holds is to get, or why it gets none yet.

use ekiden_schemas::{card::Status, run::RunKind, spelling, text};

use crate::{
    Result,
    model::{Card, PERSON, ResolvedProfile, Reviewer},
    rules::{
        common::{
            budgets::{self, Budget},
            holds::{self, Obstacle},
            next_step,
            pool::Pool,
            profiles,
            scheduler::{Scheduler, Slot, WaitReason},
        },
        context::ReadCtx,
    },
};

/// The run that a card wants.
pub struct WantedRun {
    pub duty: Duty,
    pub profile: ResolvedProfile,
    /// None for this machine.
    pub worker: Option<String>,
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
pub(super) fn why_no_run(ctx: &ReadCtx, card: &Card) -> Result<Obstacle> {
    // Most cards wait for a reason that needs no look at the other runs.
    if let Err(obstacle) = duty_and_profile(ctx, card) {
        return Ok(obstacle);
    }
    let spent = budgets::spent_for_card(ctx, card)?.or(budgets::of_today(ctx)?.into_iter().find(Budget::is_spent));
    if let Some(spent) = spent {
        return Ok(Obstacle::from(&spent));
    }
    let scheduler = Scheduler::load(ctx)?;
    Ok(match wanted_run(ctx, &scheduler, &Pool::load(ctx)?, card).map(|wanted| scheduler.check(&wanted.slot(card))) {
        Err(obstacle) => obstacle,
        Ok(Err(pause @ (WaitReason::Paused | WaitReason::BoardPaused(_)))) => Obstacle::lasting(pause.to_string()),
        Ok(Err(wait)) => Obstacle::passing(wait.to_string()),
        Ok(Ok(())) => Obstacle::passing("Its agent is about to start."),
    })
}

impl WantedRun {
    pub(crate) fn slot(&self, card: &Card) -> Slot {
        Slot { profile: self.profile.name.clone(), ..Slot::for_card(self.duty.into(), card) }
    }
}

/// The run that a card wants, or why it wants none now.
pub(crate) fn wanted_run(
    ctx: &ReadCtx,
    scheduler: &Scheduler,
    pool: &Pool,
    card: &Card,
) -> Result<WantedRun, Obstacle> {
    let (duty, name) = duty_and_profile(ctx, card)?;
    let decomposing = || scheduler.slots.iter().filter(|slot| slot.kind == RunKind::Decompose).count();
    let unasked = ctx.config.kanban.auto_decompose_per_tick;
    if duty == Duty::Decompose && !card.state.decompose && decomposing() >= unasked as usize {
        return Err(Obstacle::passing(format!(
            "At most {unasked} cards are decomposed unasked at a time, and it waits its turn."
        )));
    }
    let mut profile =
        profiles::resolve(ctx, name, &card.lineage).map_err(|refusal| Obstacle::lasting(refusal.words(ctx.reader)))?;
    let worker = holds::or_fallback(ctx, &mut profile, &card.lineage, &|profile| pool.for_card(ctx, card, profile))?;
    // A fallback, a reviewer or a decomposer may be another vendor's agent, which has no such model.
    if duty == Duty::Work && profile.name == name {
        profile.model = card.spec.model.clone().or(profile.model);
        profile.provider = card.spec.provider.clone().or(profile.provider);
    }
    let did_the_work = |run| ctx.run(run).is_ok_and(|run| run.profile == profile.name);
    if duty == Duty::Review && profile.name != name && card.state.finished_by.is_some_and(did_the_work) {
        return Err(Obstacle::passing(format!(
            "`{name}` is held, and its fallback did the work, so it waits for `{name}`."
        )));
    }
    Ok(WantedRun { duty, profile, worker })
}

/// What a card needs done and by which profile, going by the card and the config alone.
fn duty_and_profile<'a>(ctx: &ReadCtx<'a>, card: &'a Card) -> Result<(Duty, &'a str), Obstacle> {
    let kanban = &ctx.config.kanban;
    let is_planned = card.spec.is_plan || card.state.plan.is_some();
    let wanted = match card.status() {
        Status::Triage
            if card.state.decompose || (kanban.auto_decompose && card.state.failures == 0 && !is_planned) =>
        {
            (Duty::Decompose, kanban.orchestrator_profile.as_str())
        }
        Status::Triage => {
            let failed = if card.state.failures > 0 { " Decomposing it did not finish." } else { "" };
            return Err(Obstacle::lasting(ctx.advise(
                &format!("It is in triage.{failed}"),
                &next_step::release(card.state.plan.unwrap_or(card.id)),
            )));
        }
        Status::Review => {
            (Duty::Review, profiles::reviewer_of(ctx, card).ok_or_else(|| Obstacle::lasting(why_no_reviewer(card)))?)
        }
        _ if card.assignee.as_deref() == Some(PERSON) => return Err(Obstacle::lasting(why_no_worker(ctx, card))),
        _ => (Duty::Work, profiles::worker_of(ctx, card).ok_or_else(|| wait_for_claim(ctx, card))?),
    };
    match card.due_at {
        _ if card.current_run.is_some() => Err(Obstacle::passing("A run holds it.")),
        Some(at) => {
            Err(Obstacle::passing(format!("Its last run failed, and it is tried again at {}.", text::time(at))))
        }
        None => Ok(wanted),
    }
}

fn why_no_reviewer(card: &Card) -> String {
    match &card.state.needs_person {
        Some(why) => format!("It waits for a person's review. {why}"),
        None => format!("It waits for a review by {}.", card.reviewer().and_then(Reviewer::name).unwrap_or("a person")),
    }
}

/// Any agent may claim a card that has no worker, but nobody is likely to come for a profile's misspelt name.
fn wait_for_claim(ctx: &ReadCtx, card: &Card) -> Obstacle {
    let why = why_no_worker(ctx, card);
    let Some(name) = card.assignee.as_deref().filter(|name| !profiles::exists(ctx, name)) else {
        return Obstacle::passing(why);
    };
    let names = profiles::names(ctx);
    match spelling::misspelt(name, &names.iter().map(String::as_str).collect::<Vec<_>>()) {
        Some(meant) => Obstacle::lasting(format!("{why} The nearest profile is `{meant}`.")),
        None => Obstacle::passing(why),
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
