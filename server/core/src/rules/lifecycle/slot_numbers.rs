//! Gives each run a small number, and with it ten ports, that no other live run has.

use ekiden_schemas::run::RunKind;

use crate::{Result, model::RunRecord, rules::context::ReadCtx};

/// After this many, the ports would repeat.
const MAX_SLOT_NUMBER: u16 = 2000;

/// The numbers in use, which are read at the first lease.
#[derive(Default)]
pub(super) struct SlotNumbers(Option<Vec<u16>>);

impl SlotNumbers {
    pub(super) fn lease(&mut self, ctx: &ReadCtx, run: &RunRecord) -> Result<Option<u16>> {
        // A check uses what its worker's set-up has started.
        if let Some(worker) = run.owner.run().filter(|_| run.kind() == RunKind::Check) {
            return Ok(ctx.run(worker)?.slot_number);
        }
        let taken = match &mut self.0 {
            Some(taken) => taken,
            empty => empty.insert(
                ctx.tx.active_runs()?.iter().filter(|run| run.live).filter_map(|run| run.slot_number).collect(),
            ),
        };
        // A card goes on with the ports that its set-up was given, on which that may be listening.
        let uses_cards_folder = matches!(run.kind(), RunKind::Work | RunKind::Review | RunKind::Check);
        let earlier =
            run.card.filter(|_| uses_cards_folder).map(|card| ctx.tx.last_slot_number(card)).transpose()?.flatten();
        let mut untaken = (1..=MAX_SLOT_NUMBER).filter(|number| !taken.contains(number));
        // A machine on which no port can be bound still gets its numbers.
        let fresh = || untaken.clone().take(50).find(|number| ctx.machine.are_ports_free(ctx.home.ports(*number)));
        let number = earlier.filter(|number| !taken.contains(number)).or_else(fresh).or_else(|| untaken.next());
        taken.extend(number);
        Ok(number)
    }
}
