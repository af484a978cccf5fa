//! News that waits for a caller's next reply, or for a run's next model request.

use ekiden_schemas::{BoardName, RunId};

use super::{ReadTx, Topic, Tx};
use crate::{
    Result,
    model::{Notice, Owner},
};

impl ReadTx<'_> {
    /// The boards on which there is news that has not been sent to an owner.
    pub fn boards_with_notices(&self, to: &Owner) -> Result<Vec<BoardName>> {
        // Every call asks, and DISTINCT would build a table each time.
        let mut boards = self.values("SELECT board FROM notices WHERE owner = ? AND sent_at_ms IS NULL", &[to])?;
        boards.sort_unstable();
        boards.dedup();
        Ok(boards)
    }

    /// The notices about one card or delegation that no model is known to have read, oldest first.
    pub(crate) fn notices_about(&self, to: &Owner, subject: &impl ToString) -> Result<Vec<String>> {
        self.values("SELECT text FROM notices WHERE owner = ? AND subject = ? ORDER BY id", &[to, &subject.to_string()])
    }

    /// The oldest notices that fit in `max_chars`, and at least one. `takes` judges those that are for one connection.
    fn unsent_notices(
        &self,
        to: &Owner,
        board: &BoardName,
        max_chars: usize,
        takes: &dyn Fn(u64) -> bool,
    ) -> Result<Vec<(i64, String)>> {
        const MAX_NOTICES: usize = 10;
        let sql =
            "SELECT id, connection, text FROM notices WHERE owner = ? AND board = ? AND sent_at_ms IS NULL ORDER BY id";
        let (mut found, mut chars) = (Vec::new(), 0);
        self.visit(sql, &[to, board], &mut |row| {
            if row.get::<Option<u64>>("connection")?.is_none_or(takes) {
                let text: String = row.get("text")?;
                chars += text.chars().count();
                if chars <= max_chars || found.is_empty() {
                    found.push((row.get("id")?, text));
                }
            }
            Ok(chars <= max_chars && found.len() < MAX_NOTICES)
        })?;
        Ok(found)
    }
}

impl Tx<'_> {
    pub(crate) fn add_notice(&self, notice: &Notice) -> Result<()> {
        let Notice { to, connection, board, subject, text } = notice;
        if let Some(run) = to.run() {
            self.notify(Topic::Run(run));
        }
        self.insert("notices", "owner, connection, board, subject, text", &[to, connection, board, subject, text])
            .map(drop)
    }

    /// Removes and gives the notices for a reply.
    pub fn take_notices(
        &self,
        to: &Owner,
        board: &BoardName,
        max_chars: usize,
        takes: &dyn Fn(u64) -> bool,
    ) -> Result<Vec<String>> {
        let take = |(id, text): (i64, String)| self.execute("DELETE FROM notices WHERE id = ?", &[&id]).map(|_| text);
        self.unsent_notices(to, board, max_chars, takes)?.into_iter().map(take).collect()
    }

    /// Marks and gives the notices that a runner is about to put before its agent.
    pub(crate) fn send_notices(
        &self,
        run: RunId,
        board: &BoardName,
        max_chars: usize,
        at_ms: i64,
    ) -> Result<Vec<String>> {
        let mark = |(id, text): (i64, String)| {
            self.execute("UPDATE notices SET sent_at_ms = ? WHERE id = ?", &[&at_ms, &id]).map(|_| text)
        };
        self.unsent_notices(&Owner::Run(run), board, max_chars, &|_| true)?.into_iter().map(mark).collect()
    }

    /// Removes the notices that a model request of this time has had.
    pub(crate) fn drop_notices_sent_by(&self, run: RunId, at_ms: i64) -> Result<()> {
        self.execute("DELETE FROM notices WHERE owner = ? AND sent_at_ms <= ?", &[&Owner::Run(run), &at_ms]).map(drop)
    }

    pub fn drop_notices(&self, to: &Owner, subject: &impl ToString) -> Result<()> {
        self.execute("DELETE FROM notices WHERE owner = ? AND subject = ?", &[to, &subject.to_string()]).map(drop)
    }

    /// Whether there were any.
    pub(crate) fn drop_all_notices(&self, to: &Owner) -> Result<bool> {
        Ok(self.execute("DELETE FROM notices WHERE owner = ?", &[to])? > 0)
    }
}
