//! Announcements that have not reached their targets yet.

use ekiden_schemas::{EventId, Timestamp, event::Announcement};

use super::Tx;
use crate::Result;

/// An announcement that waits for one target.
pub(crate) struct Outgoing {
    pub(crate) announcement: Announcement,
    pub(crate) failures: u32,
    pub(crate) due_at: Timestamp,
}

impl Tx<'_> {
    pub(crate) fn save_outgoing(&self, target: &str, outgoing: &Outgoing) -> Result<()> {
        let Outgoing { announcement, failures, due_at } = outgoing;
        let columns = "target, event, failures, due_at, announcement";
        self.put("outbox", columns, &[&target, &announcement.id, failures, due_at, announcement])
    }

    /// A target's oldest. The others wait behind it, which keeps their order and spares a service that is down.
    pub(crate) fn next_outgoing(&self, target: &str) -> Result<Option<Outgoing>> {
        let sql = "SELECT announcement, failures, due_at FROM outbox WHERE target = ? ORDER BY event LIMIT 1";
        self.one(sql, &[&target], |row| {
            Ok(Outgoing { announcement: row.take()?, failures: row.take()?, due_at: row.take()? })
        })
    }

    pub(crate) fn drop_outgoing(&self, target: &str, event: EventId) -> Result<()> {
        self.execute("DELETE FROM outbox WHERE target = ? AND event = ?", &[&target, &event]).map(drop)
    }

    /// Clears what waits for any target but these.
    pub(crate) fn drop_outgoing_except(&self, targets: &Vec<String>) -> Result<()> {
        self.execute("DELETE FROM outbox WHERE target NOT IN (SELECT value FROM json_each(?))", &[targets]).map(drop)
    }
}
