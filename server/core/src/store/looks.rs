//! Which finished cards each caller has been shown.

use ekiden_schemas::{BoardName, TaskId, Timestamp};

use super::{ReadTx, Tx};
use crate::{Result, model::Owner};

/// Where finished cards are shown. Each has its own last look.
#[derive(Clone, Copy, Debug, strum::Display, strum::EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum View {
    Status,
    Brief,
}

/// A caller has been shown the cards that were done before `at`, and of those done in that second, the ones `seen`.
#[derive(Clone, Debug)]
pub struct Look {
    pub(crate) board: BoardName,
    pub(crate) view: View,
    pub(crate) at: Timestamp,
    pub(crate) seen: Vec<String>,
}

impl ReadTx<'_> {
    pub(crate) fn last_look(&self, board: &BoardName, owner: &Owner, view: View) -> Result<Option<Look>> {
        let sql = "SELECT at, seen FROM looks WHERE board = ? AND owner = ? AND view = ?";
        self.one(sql, &[board, owner, &view], |row| {
            Ok(Look { board: board.clone(), view, at: row.get("at")?, seen: row.get("seen")? })
        })
    }

    /// The done cards that a look did not show, the latest first.
    pub(crate) fn done_since(&self, look: &Look) -> Result<Vec<(TaskId, Timestamp)>> {
        let sql = "SELECT id, completed_at FROM cards INDEXED BY cards_by_completion \
                   WHERE board = ?1 AND status = 'done' AND coalesce(completed_at, 0) >= ?2 \
                   AND (completed_at > ?2 OR id NOT IN (SELECT value FROM json_each(?3))) \
                   ORDER BY coalesce(completed_at, 0) DESC, seq";
        self.all(sql, &[&look.board, &look.at, &look.seen], |row| Ok((row.get("id")?, row.get("completed_at")?)))
    }
}

impl Tx<'_> {
    pub fn save_look(&self, owner: &Owner, look: &Look) -> Result<()> {
        self.put("looks", "board, owner, view, at, seen", &[&look.board, owner, &look.view, &look.at, &look.seen])
    }
}
