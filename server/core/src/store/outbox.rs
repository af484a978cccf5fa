//! Announcements that have not reached their targets yet, and the targets that fail.

use ekiden_schemas::{EventId, Timestamp, event::Announcement};

use super::{ReadTx, Topic, Tx};
use crate::Result;

/// An announcement that waits for one target.
pub struct Outgoing {
    pub announcement: Announcement,
    pub failures: u32,
    pub due_at: Timestamp,
}

/// Why a target's last announcement did not arrive.
pub struct TargetFailure {
    /// The first of the failures in a row.
    pub since: Timestamp,
    pub kind: FailureKind,
    pub cause: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum FailureKind {
    /// The announcement will be sent again.
    Postponed,
    /// The announcement was dropped, and the next will be tried.
    Dropped,
    /// The target is never tried again.
    Gone,
}

impl ReadTx<'_> {
    pub(crate) fn target_failure(&self, target: &str) -> Result<Option<TargetFailure>> {
        self.one("SELECT since, kind, cause FROM target_failures WHERE target = ?", &[&target], |row| {
            Ok(TargetFailure { since: row.get("since")?, kind: row.get("kind")?, cause: row.get("cause")? })
        })
    }

    /// A target's oldest. The others wait behind it, which keeps their order and spares a service that is down.
    pub fn next_outgoing(&self, target: &str) -> Result<Option<Outgoing>> {
        let sql = "SELECT announcement, failures, due_at FROM outbox WHERE target = ? ORDER BY event LIMIT 1";
        self.one(sql, &[&target], |row| {
            Ok(Outgoing {
                announcement: row.get("announcement")?,
                failures: row.get("failures")?,
                due_at: row.get("due_at")?,
            })
        })
    }
}

impl Tx<'_> {
    /// A target that was failing already keeps its `since`.
    pub fn save_target_failure(&self, target: &str, failure: &TargetFailure) -> Result<()> {
        let TargetFailure { since, kind, cause } = failure;
        let sql = "INSERT INTO target_failures (target, since, kind, cause) VALUES (?1, ?2, ?3, ?4) \
                   ON CONFLICT DO UPDATE SET kind = ?3, cause = ?4";
        self.notify(Topic::Changes);
        self.execute(sql, &[&target, since, kind, cause]).map(drop)
    }

    pub fn clear_target_failure(&self, target: &str) -> Result<()> {
        if self.execute("DELETE FROM target_failures WHERE target = ?", &[&target])? > 0 {
            self.notify(Topic::Changes);
        }
        Ok(())
    }

    pub fn drop_all_outgoing(&self, target: &str) -> Result<()> {
        self.execute("DELETE FROM outbox WHERE target = ?", &[&target]).map(drop)
    }

    pub fn save_outgoing(&self, target: &str, outgoing: &Outgoing) -> Result<()> {
        let Outgoing { announcement, failures, due_at } = outgoing;
        let columns = "target, event, failures, due_at, announcement";
        self.put("outbox", columns, &[&target, &announcement.id, failures, due_at, announcement])
    }

    pub fn drop_outgoing(&self, target: &str, event: EventId) -> Result<()> {
        self.execute("DELETE FROM outbox WHERE target = ? AND event = ?", &[&target, &event]).map(drop)
    }

    /// Clears what waits for any target but these.
    pub fn drop_outgoing_except(&self, targets: &Vec<String>) -> Result<()> {
        self.execute("DELETE FROM outbox WHERE target NOT IN (SELECT value FROM json_each(?))", &[targets]).map(drop)
    }
}
