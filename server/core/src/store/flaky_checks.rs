//! The checks that have failed and then passed on the same files.

use ekiden_schemas::{BoardName, RunId, Timestamp, status::FlakyCheck};

use super::{ReadTx, Tx};
use crate::Result;

impl ReadTx<'_> {
    pub(crate) fn flaky_checks_since(&self, since: Timestamp) -> Result<Vec<FlakyCheck>> {
        let sql =
            "SELECT board, verify, times, last_at, run FROM flaky_checks WHERE last_at >= ? ORDER BY last_at DESC";
        self.all(sql, &[&since], |row| {
            Ok(FlakyCheck {
                board: row.get("board")?,
                verify: row.get("verify")?,
                times: row.get("times")?,
                last_at: row.get("last_at")?,
                run_id: row.get("run")?,
            })
        })
    }
}

impl Tx<'_> {
    pub(crate) fn count_flake(&self, board: &BoardName, verify: &str, run: RunId, at: Timestamp) -> Result<()> {
        let sql = "INSERT INTO flaky_checks (board, verify, times, last_at, run) VALUES (?1, ?2, 1, ?3, ?4) \
                   ON CONFLICT DO UPDATE SET times = times + 1, last_at = ?3, run = ?4";
        self.execute(sql, &[board, &verify, &at, &run]).map(drop)
    }
}
