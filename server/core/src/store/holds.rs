//! Held profiles, and the usage windows of subscriptions.

use ekiden_schemas::{Timestamp, protocol::UsageWindow};

use super::{ReadTx, Tx};
use crate::{Result, model::Hold};

impl ReadTx<'_> {
    /// Those that have ended too, since the next hold of the same profile is longer.
    pub(crate) fn holds(&self) -> Result<Vec<Hold>> {
        self.all("SELECT profile, kind, until, strikes, reason FROM holds", &[], |row| {
            Ok(Hold {
                profile: row.get("profile")?,
                kind: row.get("kind")?,
                until: row.get("until")?,
                times_in_a_row: row.get("strikes")?,
                reason: row.get("reason")?,
            })
        })
    }

    /// The windows that are at least this full and have not reset, each with its account. The last to reset is first.
    pub(crate) fn full_windows(&self, percent: f64, now: Timestamp) -> Result<Vec<(String, UsageWindow)>> {
        let sql = "SELECT account, name, used_percent, resets_at FROM usage_windows \
                   WHERE used_percent >= ? AND resets_at > ? ORDER BY resets_at DESC";
        self.all(sql, &[&percent, &now], |row| {
            let account = row.get("account")?;
            Ok((
                account,
                UsageWindow {
                    name: row.get("name")?,
                    used_percent: row.get("used_percent")?,
                    resets_at: row.get("resets_at")?,
                },
            ))
        })
    }
}

impl Tx<'_> {
    pub(crate) fn save_hold(&self, hold: &Hold) -> Result<()> {
        let Hold { profile, kind, until, times_in_a_row, reason } = hold;
        self.put("holds", "profile, kind, until, strikes, reason", &[profile, kind, until, times_in_a_row, reason])
    }

    /// Whether there was such a hold.
    pub(crate) fn forget_ended_hold(&self, profile: &str, now: Timestamp) -> Result<bool> {
        Ok(self.execute("DELETE FROM holds WHERE profile = ? AND until <= ?", &[&profile, &now])? > 0)
    }

    pub(crate) fn save_window(&self, account: &str, window: &UsageWindow) -> Result<()> {
        let UsageWindow { name, used_percent, resets_at } = window;
        self.put("usage_windows", "account, name, used_percent, resets_at", &[&account, name, used_percent, resets_at])
    }

    pub(crate) fn forget_windows(&self) -> Result<()> {
        self.execute("DELETE FROM usage_windows", &[]).map(drop)
    }
}
