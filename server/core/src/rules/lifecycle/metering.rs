//! Writes what an agent has used into the ledger, as its run goes.

use ekiden_schemas::{
    protocol::{ModelRequest, Reading},
    run::Usage,
};

use super::{caps, setbacks};
use crate::{
    Result,
    model::{Charge, RunRecord, Total},
    rules::{
        common::{
            budgets, holds,
            prices::{self, Requests},
            times,
        },
        context::Ctx,
    },
    store::Posting,
};

/// No request or turn is larger. It keeps an agent's nonsense from overflowing the sums.
const MAX_TOKENS: u64 = 1 << 40;
pub(crate) const MAX_USD: f64 = 1e9;

/// Records a reading, and saves the run with its new usage.
pub(crate) fn record(ctx: &Ctx, run: &mut RunRecord, reading: Reading) -> Result<()> {
    let Some(agent) = run.state.agent() else { return Ok(()) };
    for window in &reading.windows {
        ctx.tx.save_window(&holds::account(&agent.profile.agent, &run.lineage, run.worker.as_deref()), window)?;
        ctx.wake_timers_by(window.resets_at);
    }
    if reading.requests.is_empty() && reading.turn.is_none() {
        return Ok(());
    }
    let payers = budgets::payers_of_run(ctx, run)?;
    let day = times::today(ctx).date;
    let posting = Posting { run, plan: budgets::nearest_plan(&payers), at: ctx.now, day: &day };
    let (_, before) = total(ctx, run)?;
    for request in reading.requests {
        record_request(ctx, &posting, request)?;
    }
    if let Some(turn) = reading.turn {
        end_turn(ctx, &posting, bounded(turn))?;
    }
    let (usage, after) = total(ctx, run)?;
    if usage == Usage::default() {
        return Ok(());
    }
    ctx.tx.move_total(&day, &before, &after)?;
    for card in &payers {
        ctx.tx.move_total(&card.id, &before, &after)?;
    }
    run.usage = Usage { tool_calls: run.usage.tool_calls, ..usage };
    ctx.tx.save_run(run)?;
    if after.counted() != before.counted() {
        setbacks::note_success(ctx, run)?;
    }
    caps::tell_of_budgets(ctx, run)
}

fn total(ctx: &Ctx, run: &RunRecord) -> Result<(Usage, Total)> {
    let (usage, counted_usd) = ctx.tx.charged_to(run.id)?;
    Ok((usage, Total { cost: usage.into(), counted_usd }))
}

fn record_request(ctx: &Ctx, posting: &Posting, request: ModelRequest) -> Result<()> {
    let run = posting.run;
    if !ctx.tx.has_charge(run.id, &request.id)? {
        ctx.tx.drop_notices_sent_by(run.id, request.sent_at_ms.unwrap_or(i64::MAX))?;
    }
    let model = request.model.or_else(|| run.state.agent()?.profile.model.clone());
    ctx.tx.save_charge(posting, &priced(ctx, request.id, model, bounded(request.usage), Requests::One))
}

/// Adds what a turn used beyond its known requests, and shares the agent's own cost of the turn among them all.
fn end_turn(ctx: &Ctx, posting: &Posting, turn: Usage) -> Result<()> {
    let run = posting.run;
    let mut charges = ctx.tx.open_charges(run.id)?;
    let mut known = Usage::default();
    for charge in &charges {
        known += charge.usage;
    }
    let rest = Usage {
        input_tokens: turn.input_tokens.saturating_sub(known.input_tokens),
        cache_read_tokens: turn.cache_read_tokens.saturating_sub(known.cache_read_tokens),
        cache_write_tokens: turn.cache_write_tokens.saturating_sub(known.cache_write_tokens),
        output_tokens: turn.output_tokens.saturating_sub(known.output_tokens),
        ..Usage::default()
    };
    if rest.tokens() > 0 || (charges.is_empty() && turn.cost_usd.is_some()) {
        let model =
            charges.last().and_then(|last| last.model.clone()).or_else(|| run.state.agent()?.profile.model.clone());
        let rest = priced(ctx, format!("turn {:x}", fastrand::u64(..)), model, rest, Requests::Several);
        ctx.tx.save_charge(posting, &rest)?;
        charges.push(rest);
    }
    if let Some(cost) = turn.cost_usd {
        // A charge with no tokens gets a share only if there is no other.
        let weight =
            |charge: &Charge| prices::assumed_cost(charge.model.as_deref(), &charge.usage).max(f64::MIN_POSITIVE);
        let whole: f64 = charges.iter().map(weight).sum();
        for charge in charges {
            let usage = Usage { cost_usd: Some(weight(&charge) / whole * cost), ..charge.usage };
            ctx.tx.save_charge(posting, &priced(ctx, charge.request, charge.model, usage, Requests::Several))?;
        }
    }
    ctx.tx.close_charges(run.id).map(drop)
}

fn priced(ctx: &Ctx, request: String, model: Option<String>, usage: Usage, requests: Requests) -> Charge {
    let cost_usd = prices::cost(ctx.config, model.as_deref(), &usage, requests);
    let counted_usd = cost_usd.unwrap_or_else(|| prices::assumed_cost(model.as_deref(), &usage));
    Charge { request, model, usage: Usage { cost_usd, ..usage }, counted_usd }
}

pub(crate) fn bounded(usage: Usage) -> Usage {
    Usage {
        input_tokens: usage.input_tokens.min(MAX_TOKENS),
        cache_read_tokens: usage.cache_read_tokens.min(MAX_TOKENS),
        cache_write_tokens: usage.cache_write_tokens.min(MAX_TOKENS),
        output_tokens: usage.output_tokens.min(MAX_TOKENS),
        cost_usd: usage.cost_usd.filter(|cost| *cost >= 0.0).map(|cost| cost.min(MAX_USD)),
        ..Usage::default()
    }
}
