//! What follows when an agent ends its turn: a follow-up, its one reminder, or nothing more.

use ekiden_schemas::{RunId, run::RunKind};

use crate::{
    Result,
    model::{RunRecord, RunState},
    rules::{
        board::complete,
        common::holders,
        context::{Agent, Ctx, ReadCtx},
        delegation::control,
        runs::{identity, notices},
    },
};

/// What an agent is given next.
#[derive(Debug, PartialEq)]
pub enum NextTurn {
    /// The messages that its parent has sent, or the news about its card that came too late for its turn.
    FollowUp(String),
    Reminder(Undone),
}

/// The duty that an agent has left undone.
#[derive(Debug, PartialEq)]
pub enum Undone {
    Report,
    /// With what the gate last refused during this run.
    Card {
        gate_fault: Option<String>,
    },
    Verdict,
    Parts,
}

/// A worker keeps its slot until the check of its completion is over, and hears nothing before that.
pub(crate) fn is_being_checked(ctx: &ReadCtx, run: RunId) -> Result<bool> {
    Ok(ctx.tx.active_runs_below(run)?.iter().any(|below| below.kind() == RunKind::Check))
}

/// Whether a run has reason to be silent: it waits for its children, its check or a person.
pub(crate) fn is_waiting_on_others(ctx: &ReadCtx, run: RunId) -> Result<bool> {
    let has_asked = ctx.tx.waiting_approvals(ctx.now)?.iter().any(|approval| approval.run_id == run);
    Ok(has_asked || !ctx.tx.active_runs_below(run)?.is_empty())
}

/// A command that exits with 0 on a card has said that the card is done, and the gate has its say.
pub(crate) fn complete_for_command(ctx: &Ctx, run: &RunRecord, stdout: String) -> Result<()> {
    if run.kind() == RunKind::Work && run.status.is_open() {
        complete::on_exit_zero(&ctx.acting_as(&identity::caller_of(ctx, run)?), stdout)?;
    }
    Ok(())
}

/// None if the agent is to stop. It is reminded once after each prompt, and only if it could act on that.
pub fn next(ctx: &Ctx, mut run: RunRecord, agent: &Agent) -> Result<Option<NextTurn>> {
    if !run.status.is_open() {
        return Ok(None);
    }
    let was_reminded = run.state.agent().is_some_and(|agent| agent.was_reminded);
    let news = if agent.keeps_conversation { take_news(ctx, &run)? } else { None };
    let next = match control::take_messages(&mut run).or(news) {
        Some(messages) => Some(NextTurn::FollowUp(messages)),
        None if was_reminded || !agent.keeps_conversation || !agent.has_our_tools => None,
        None => undone(ctx, &run)?.map(NextTurn::Reminder),
    };
    if let (Some(next), Some(agent)) = (&next, run.state.agent_mut()) {
        agent.was_reminded = matches!(next, NextTurn::Reminder(_));
        ctx.tx.save_run(&run)?;
    }
    Ok(next)
}

fn take_news(ctx: &Ctx, run: &RunRecord) -> Result<Option<String>> {
    let Some(card) = run.card.filter(|_| run.kind() == RunKind::Work) else { return Ok(None) };
    let unread = ctx.tx.notices_about(&run.holder(), &card)?;
    ctx.tx.drop_notices(&run.holder(), &card)?;
    Ok((!unread.is_empty()).then(|| notices::in_words(&unread)))
}

fn undone(ctx: &ReadCtx, run: &RunRecord) -> Result<Option<Undone>> {
    Ok(match &run.state {
        RunState::Child { child, .. } if child.report.is_none() => Some(Undone::Report),
        RunState::Work { .. } => {
            let gate = holders::card_to_read(ctx, run.card)?.state.gate;
            let failed = gate.filter(|gate| !gate.passed && Some(gate.checked_at) >= run.started_at);
            Some(Undone::Card { gate_fault: failed.map(|gate| gate.detail) })
        }
        RunState::Review { .. } => Some(Undone::Verdict),
        RunState::Decompose { parts, .. } if parts.is_empty() => Some(Undone::Parts),
        _ => None,
    })
}
