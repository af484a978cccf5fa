//! Claims from outside: leases, and the fence that keeps a late holder from writing.

use std::cell::LazyCell;

use ekiden_schemas::{
    Code, Request, RunId, TaskId, Thread,
    card::Status,
    event::Change,
    kanban::{Claim, Claimed, Heartbeat, Renewed},
    run::{RunKind, RunStatus},
};

use super::{boards, brief, flow, view};
use crate::{
    Result,
    ctx::Ctx,
    model::{Card, Role, RunRecord, Workspace},
    runs::{
        dispatch, ending, profiles,
        schedule::{Floor, Seat},
    },
    text,
};

pub(crate) fn claim(ctx: &Ctx, asked: &Claim) -> Result<Claimed> {
    let named = asked.task_id.map(|id| ctx.card(id)).transpose()?;
    let board = match &named {
        Some(card) => boards::existing(ctx, &card.board)?.slug,
        None => boards::current(ctx, asked.board.as_ref())?.slug,
    };
    let key = asked.idempotency_key.as_deref();
    if let Some(earlier) = ctx.tx.recall::<RunId>(&board, Claim::NAME, key)? {
        let run = ctx.run(earlier)?;
        return match run.card {
            Some(card) if run.owner == ctx.caller.owner && run.status == RunStatus::Reclaimed => Err(Code::Superseded
                .because(format!("That claim on {card} has lapsed, or was taken away. Claim again with a new key."))),
            Some(card) if run.owner == ctx.caller.owner => reply(ctx, &ctx.card(card)?, run.id, false),
            _ => Err(Code::Conflict.because("Another caller has claimed with that idempotency_key. Use another.")),
        };
    }

    // Few cards name files, so the runs at work are seldom needed.
    let floor = LazyCell::new(|| dispatch::floor(ctx));
    let obstacle = |card: &Card| -> Result<Option<String>> {
        let seat = Seat::for_card(RunKind::Claim, card);
        if seat.footprint.is_none() && card.started_at.is_none() {
            return Ok(None);
        }
        let floor: &Floor = floor.as_ref().map_err(Clone::clone)?;
        Ok(floor.check(&seat).err().map(|wait| wait.to_string()))
    };
    let found = match named {
        Some(card) if card.status != Status::Ready => return Err(unclaimable(&card, &view::standing(ctx, &card)?)),
        Some(card) => Some(obstacle(&card)?.map_or(Ok(()), |why| Err(unclaimable(&card, &why))).map(|()| card)?),
        None => {
            let is_free = |card: &Card| Ok(!is_reserved(ctx, card) && obstacle(card)?.is_none());
            ctx.tx.cards_in(&board, Status::Ready, 1, is_free)?.pop()
        }
    };
    let Some(mut card) = found else { return Ok(Claimed::default()) };

    let mut run = RunRecord::new(RunKind::Claim, board, Some(card.id), &ctx.caller.name, ctx.caller);
    let lease = asked.ttl_seconds.filter(|ttl| *ttl > 0).unwrap_or(ctx.config.kanban.claim_ttl_seconds.get());
    (run.status, run.started_at, run.state.lease_seconds) = (RunStatus::Running, Some(ctx.now), Some(lease));
    run.state.footprint = Seat::for_card(RunKind::Claim, &card).footprint;
    run.expires_at = Some(ctx.after(lease));
    ctx.deadline(ctx.after(lease));
    ctx.tx.insert_run(&mut run)?;
    ctx.tx.remember(&run.board, Claim::NAME, key, &run.id)?;

    card.state.workspace = outside_workspace(ctx, &card, true);
    if let Some(workspace) = card.state.workspace.as_ref().filter(|workspace| workspace.made && !ctx.caller.remote) {
        ctx.warn(format!("This card's work is in {}. Go on there: its gate looks there.", workspace.path.display()));
    }
    take(ctx, &mut card, &run)?;
    reply(ctx, &card, run.id, true)
}

/// Gives a ready card to a run.
pub(crate) fn take(ctx: &Ctx, card: &mut Card, run: &RunRecord) -> Result<()> {
    (card.status, card.current_run, card.due_at) = (Status::Running, Some(run.id), None);
    card.started_at.get_or_insert(ctx.now);
    ctx.tx.save_card(card)?;
    ctx.log_card(card, &Change::Claimed { holder: run.profile.clone() })
}

/// Whether a card is left for the worker that its profile is about to get.
fn is_reserved(ctx: &Ctx, card: &Card) -> bool {
    let profile = profiles::worker_of(ctx.config, card).filter(|profile| *profile != ctx.caller.name);
    profile.is_some_and(|profile| profiles::staff(ctx, profile, &card.lineage).is_ok())
}

fn unclaimable(card: &Card, why: &str) -> ekiden_schemas::Refusal {
    Code::Conflict
        .because(format!("{} cannot be claimed. {why} Call kanban_claim with no task_id for another.", card.id))
}

fn reply(ctx: &Ctx, card: &Card, run: RunId, created: bool) -> Result<Claimed> {
    Ok(Claimed {
        task_id: Some(card.id),
        run_id: Some(run),
        created,
        task: Some(card.to_task(ctx.tx.body(card.id)?)),
        worker_context: Some(brief::context(ctx, card)?),
        comments: ctx.tx.comments(&card.board, Thread::Card(card.id), 30)?,
    })
}

/// Where a card is worked on by a caller that is no run: where it was before, the folder it names, or the caller's.
/// The first base commit is kept for as long as the repository is the same.
pub(super) fn outside_workspace(ctx: &Ctx, card: &Card, starts_now: bool) -> Option<Workspace> {
    let earlier = card.state.workspace.clone();
    // A worktree that has been landed is gone.
    let earlier = earlier.filter(|workspace| !workspace.made || ctx.machine.is_folder(&workspace.path) || !starts_now);
    if earlier.as_ref().is_some_and(|workspace| workspace.made || !starts_now) {
        return earlier;
    }
    let Some(path) = card.workspace_path.as_ref().or(ctx.here.folder.as_ref()) else { return earlier };
    let mut workspace = Workspace { path: path.clone(), ..Workspace::default() };
    if let Some(position) = ctx.machine.position(path) {
        match earlier.filter(|earlier| earlier.repository.as_ref() == Some(&position.repository)) {
            Some(earlier) => (workspace.bases, workspace.base_branch) = (earlier.bases, earlier.base_branch),
            None if starts_now => (workspace.bases, workspace.base_branch) = (vec![position.head], position.branch),
            None => {
                let base = card.state.gate_base.clone().filter(|base| base.repository == position.repository);
                (workspace.bases, workspace.base_branch) =
                    (Vec::from_iter(base.map(|base| base.commit)), position.branch);
            }
        }
        workspace.base_branch = card.state.target.clone().or(workspace.base_branch);
        workspace.repository = Some(position.repository);
    }
    Some(workspace)
}

pub(crate) fn heartbeat(ctx: &Ctx, asked: Heartbeat) -> Result<Renewed> {
    let card = own_or_named(ctx, card_of(ctx, asked.task_id, asked.run_id)?)?;
    let mut run = fenced_holder(ctx, &card, asked.run_id)?.ok_or_else(|| {
        Code::Conflict.because(format!("{} is {}, and nobody holds it. Call kanban_claim.", card.id, card.status))
    })?;
    check_holder(ctx, &card, &run)?;
    renew(ctx, &mut run)?;
    ctx.log_card(&card, &Change::Heartbeat { note: asked.note })?;
    Ok(Renewed { task_id: card.id, run_id: run.id })
}

/// Starts a lease afresh. Renewals on a live server's own initiative are not events: they would bury the others.
pub(crate) fn renew(ctx: &Ctx, run: &mut RunRecord) -> Result<()> {
    let Some(lease) = run.state.lease_seconds.filter(|_| run.status.is_open()) else { return Ok(()) };
    run.expires_at = Some(ctx.after(lease));
    ctx.tx.save_run(run)
}

/// Makes the cards of lapsed claims ready again.
pub(crate) fn lapse(ctx: &Ctx) -> Result<()> {
    for mut run in ctx.tx.lapsed_claims(ctx.now)? {
        let Some(id) = run.card else { continue };
        // Its holder is only waiting for the server.
        if ctx.tx.active_runs_of_card(id)?.iter().any(|other| other.kind == RunKind::Check) {
            renew(ctx, &mut run)?;
            continue;
        }
        let mut card = ctx.card(id)?;
        flow::take_back(ctx, &mut card, "The claim lapsed, as it was not renewed in time.")?;
        ending::end(ctx, &mut ctx.run(run.id)?, RunStatus::Reclaimed, None)?;
        flow::route(ctx, &mut card)?;
    }
    Ok(())
}

/// The card that a call names, by its id or by a run on it.
pub(crate) fn card_of(ctx: &Ctx, named: Option<TaskId>, run: Option<RunId>) -> Result<Option<TaskId>> {
    match run.filter(|_| named.is_none()) {
        Some(run) => Ok(ctx.run(run)?.card),
        None => Ok(named),
    }
}

/// The card named, else the caller's own: that of its run, or the only one that it has claimed.
pub(crate) fn named_or_own(ctx: &Ctx, named: Option<TaskId>) -> Result<Card> {
    if let Some(id) = named.or(ctx.caller.card) {
        return ctx.card(id);
    }
    match held(ctx)?.as_slice() {
        [only] => ctx.card(*only),
        [] => Err(Code::Invalid.because("Give `task_id`, as you hold no card. kanban_list shows the ids.")),
        many => Err(Code::Invalid.because(format!("Give `task_id`, as you hold several cards: {}.", text::list(many)))),
    }
}

/// The cards that the caller has claimed on its present board. One name may be at work in several repositories.
pub(crate) fn held(ctx: &Ctx) -> Result<Vec<TaskId>> {
    let board = boards::current(ctx, None)?.slug;
    let claims = ctx.tx.claims_of(&ctx.caller.owner)?;
    Ok(claims.iter().filter(|claim| claim.board == board).filter_map(|claim| claim.card).collect())
}

/// The caller's claimed card, if it has just one.
pub(crate) fn only_held(ctx: &Ctx) -> Result<Option<TaskId>> {
    Ok(if let [only] = held(ctx)?[..] { Some(only) } else { None })
}

/// As [`named_or_own`], but a run gets only its own card.
pub(crate) fn own_or_named(ctx: &Ctx, named: Option<TaskId>) -> Result<Card> {
    let card = named_or_own(ctx, named)?;
    if ctx.caller.run().is_some() && ctx.caller.card != Some(card.id) {
        let error = format!("{} is not your card. Leave `task_id` out, or use kanban_comment to speak of it.", card.id);
        return Err(Code::Forbidden.because(error));
    }
    Ok(card)
}

/// The run that holds a card, after refusing an old `run_id`, and a worker token that does not hold the card.
pub(crate) fn fenced_holder(ctx: &Ctx, card: &Card, run_id: Option<RunId>) -> Result<Option<RunRecord>> {
    if let Some(old) = run_id.filter(|id| card.current_run != Some(*id)) {
        return Err(Code::Superseded.because(format!(
            "Run {old} does not hold {}, which is now {}. Stop working on it; kanban_claim takes a ready card.",
            card.id, card.status
        )));
    }
    let holder = card.current_run.map(|id| ctx.run(id)).transpose()?;
    if ctx.caller.role == Role::RemoteWorker && holder.as_ref().is_none_or(|run| run.holder() != ctx.caller.owner) {
        let error = format!("A worker token works only on what it has claimed. Call kanban_claim for {}.", card.id);
        return Err(Code::Forbidden.because(error));
    }
    Ok(holder)
}

pub(super) fn check_holder(ctx: &Ctx, card: &Card, run: &RunRecord) -> Result<()> {
    if run.holder() == ctx.caller.owner || ctx.caller.is_person() {
        return Ok(());
    }
    Err(Code::Forbidden.because(format!(
        "{} is held by {}, and only its holder or a person can do that. Call kanban_wait or kanban_comment instead.",
        card.id, run.profile
    )))
}
