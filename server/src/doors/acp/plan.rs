//! The board's open cards as a plan. Each plan replaces the last, so the agent's own and ours are sent as one.

use agent_client_protocol::v1::schema::{Plan, PlanEntry, PlanEntryPriority, PlanEntryStatus};
use ekiden_schemas::{
    card::{Row, Status},
    text,
};

#[derive(Default)]
pub(super) struct Plans {
    pub(super) agents_own: Vec<PlanEntry>,
    shown: Vec<PlanEntry>,
}

impl Plans {
    /// The plan with these cards, unless the client has it already.
    pub(super) fn changed(&mut self, cards: &[Row]) -> Option<Plan> {
        let entries: Vec<_> = self.agents_own.iter().cloned().chain(cards.iter().map(entry)).collect();
        (entries != self.shown).then(|| {
            self.shown.clone_from(&entries);
            Plan::new(entries)
        })
    }

    pub(super) fn forget_shown(&mut self) {
        self.shown.clear();
    }
}

fn entry(card: &Row) -> PlanEntry {
    let priority = match card.priority {
        1.. => PlanEntryPriority::High,
        0 => PlanEntryPriority::Medium,
        ..0 => PlanEntryPriority::Low,
    };
    let is_begun = matches!(card.status, Status::Running | Status::Review);
    let status = if is_begun { PlanEntryStatus::InProgress } else { PlanEntryStatus::Pending };
    PlanEntry::new(format!("{} ({}, {})", text::headline(&card.title), card.id, card.status), priority, status)
}
