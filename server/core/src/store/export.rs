//! Walking over all that is on a board.

use ekiden_schemas::{BoardName, CheckpointId, DelegationId, TaskId, Thread, card::Comment};

use super::{ReadTx, columns::Column};
use crate::Result;

/// Each of these goes from the oldest to the newest, and holds one row at a time.
impl ReadTx<'_> {
    pub fn each_card_id(&self, board: &BoardName, visit: impl FnMut(TaskId) -> Result<()>) -> Result<()> {
        self.each_id("cards", board, visit)
    }

    pub fn each_delegation_id(&self, board: &BoardName, visit: impl FnMut(DelegationId) -> Result<()>) -> Result<()> {
        self.each_id("delegations", board, visit)
    }

    pub fn each_checkpoint_id(&self, board: &BoardName, visit: impl FnMut(CheckpointId) -> Result<()>) -> Result<()> {
        self.each_id("checkpoints", board, visit)
    }

    fn each_id<T: Column>(&self, table: &str, board: &BoardName, mut visit: impl FnMut(T) -> Result<()>) -> Result<()> {
        let sql = format!("SELECT id FROM {table} WHERE board = ? ORDER BY seq");
        self.visit(&sql, &[board], &mut |row| visit(row.get("id")?).map(|()| true))
    }

    pub fn each_comment(&self, board: &BoardName, mut visit: impl FnMut(Thread, Comment) -> Result<()>) -> Result<()> {
        let sql = "SELECT thread, id, author, created_at, body FROM comments WHERE +board = ? ORDER BY id";
        self.visit(sql, &[board], &mut |row| visit(row.get("thread")?, super::threads::comment(row)?).map(|()| true))
    }
}
