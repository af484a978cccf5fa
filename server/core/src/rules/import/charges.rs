//! What an imported board has cost. It counts toward its cards' budgets, and not toward this home's day.

use std::collections::HashMap;

use ekiden_schemas::{BoardName, RunId, TaskId, run::Usage};

use crate::{
    Result,
    model::{ChargeRecord, RunRecord, Total},
    rules::{
        common::{budgets, times},
        context::Ctx,
        lifecycle::metering,
    },
};

/// The request of the one charge that stands for all of a run, as in the migration to format 2.
const WHOLE_RUN: &str = "before the ledger";

/// The sums of the charges that one import has added.
#[derive(Default)]
pub struct Charges {
    added: HashMap<Payer, (Usage, f64)>,
    /// One for each new run that used anything, in case the source has no ledger.
    whole_runs: Vec<ChargeRecord>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Payer {
    Run(RunId),
    /// The run has been deleted.
    Plan(TaskId),
}

impl Charges {
    /// Whether the charge is new.
    pub fn add(&mut self, ctx: &Ctx, board: &BoardName, mut charge: ChargeRecord) -> Result<bool> {
        if charge.run.map(|run| ctx.tx.has_charge(run, WHOLE_RUN)).transpose()? == Some(true) {
            return Ok(false);
        }
        charge.usage = metering::bounded(charge.usage.into()).into();
        charge.counted_usd = charge.counted_usd.clamp(0.0, metering::MAX_USD);
        let is_new = ctx.tx.insert_charge(board, &charge)?;
        if let Some(payer) = charge.run.map(Payer::Run).or(charge.plan.map(Payer::Plan)).filter(|_| is_new) {
            let (usage, counted_usd) = self.added.entry(payer).or_default();
            *usage += charge.usage.into();
            *counted_usd += charge.counted_usd;
        }
        Ok(is_new)
    }

    pub fn note_run(&mut self, ctx: &Ctx, run: &RunRecord) {
        if run.usage.tokens() == 0 && run.usage.cost_usd.is_none_or(|cost| cost <= 0.0) {
            return;
        }
        let at = run.ended_at.unwrap_or(ctx.now);
        self.whole_runs.push(ChargeRecord {
            run: Some(run.id),
            request: WHOLE_RUN.to_owned(),
            at,
            day: times::date_of(ctx, at),
            plan: None,
            profile: run.profile.clone(),
            model: None,
            usage: run.usage.into(),
            counted_usd: run.usage.cost_usd.unwrap_or_default(),
        });
    }

    /// Adds the sums to the cards that pay for them. Every card must be in its plan by now.
    pub fn finish(mut self, ctx: &Ctx, board: &BoardName) -> Result<()> {
        for charge in std::mem::take(&mut self.whole_runs) {
            if charge.run.is_some_and(|run| !self.added.contains_key(&Payer::Run(run))) {
                self.add(ctx, board, charge)?;
            }
        }
        for (payer, (usage, counted_usd)) in self.added {
            let cards = match payer {
                Payer::Run(run) => budgets::payers_of_run(ctx, &ctx.run(run)?)?.iter().map(|card| card.id).collect(),
                Payer::Plan(plan) => vec![plan],
            };
            for card in cards {
                ctx.tx.move_total(&card, &Total::default(), &Total { cost: usage.into(), counted_usd })?;
            }
        }
        Ok(())
    }
}
