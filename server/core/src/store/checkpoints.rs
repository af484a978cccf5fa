//! Checkpoints.

use std::path::Path;

use ekiden_schemas::{BoardName, CheckpointId, TaskId};

use super::{ReadTx, Tx, columns::Params};
use crate::{
    Result,
    model::{CheckpointRecord, Owner},
};

/// Checkpoints of board ?1 that are shared or belong to owner ?2, and hold the folded words ?3 unless null.
const LISTED: &str = "board = ?1 AND (shared OR owner = ?2) AND (?3 IS NULL OR \
                      holds_words((SELECT group_concat(atom, ' ') FROM json_tree(notes)), ?3))";

const CHECKPOINT: &str = "id, board, card, owner, shared, folder, created_by, created_at, checkout, notes";

/// Whose latest checkpoint is wanted.
pub enum CheckpointOf<'a> {
    Card(TaskId),
    Owner(&'a Owner),
    Folder(&'a Path),
    Board,
}

impl ReadTx<'_> {
    fn checkpoints_where(&self, condition: &str, params: Params) -> Result<Vec<(CheckpointRecord, i64)>> {
        self.all(&format!("SELECT {CHECKPOINT}, seq FROM checkpoints WHERE {condition}"), params, |row| {
            let record = CheckpointRecord {
                id: row.get("id")?,
                board: row.get("board")?,
                card: row.get("card")?,
                owner: row.get("owner")?,
                shared: row.get("shared")?,
                folder: row.get("folder")?,
                created_by: row.get("created_by")?,
                created_at: row.get("created_at")?,
                repository: row.get("checkout")?,
                notes: row.get("notes")?,
            };
            Ok((record, row.get("seq")?))
        })
    }

    pub fn checkpoint(&self, id: CheckpointId) -> Result<Option<CheckpointRecord>> {
        Ok(self.checkpoints_where("id = ?", &[&id])?.pop().map(|(record, _)| record))
    }

    /// The checkpoints that are not shared, and that belong to a card or to one of its runs.
    pub(crate) fn private_checkpoints(&self, card: TaskId) -> Result<Vec<CheckpointId>> {
        let sql = "SELECT id FROM checkpoints WHERE NOT shared \
                   AND (card = ?1 OR owner IN (SELECT 'run:' || id FROM runs WHERE card = ?1))";
        self.values(sql, &[&card])
    }

    pub(crate) fn latest_checkpoint(
        &self,
        board: &BoardName,
        whose: &CheckpointOf,
    ) -> Result<Option<CheckpointRecord>> {
        let latest = |condition: &str, params: Params| {
            self.checkpoints_where(&format!("{condition} ORDER BY seq DESC LIMIT 1"), params)
        };
        let mut found = match whose {
            CheckpointOf::Card(card) => latest("card = ?", &[card]),
            CheckpointOf::Owner(owner) => latest("owner = ? AND board = ?", &[owner, board]),
            CheckpointOf::Folder(folder) => {
                latest("folder = ? AND +board = ? AND shared", &[&folder.to_path_buf(), board])
            }
            CheckpointOf::Board => latest("board = ? AND shared = 1", &[board]),
        }?;
        Ok(found.pop().map(|(record, _)| record))
    }

    /// A page of checkpoints with their places, newest first, and how many there are in all.
    pub(crate) fn recent_checkpoints(
        &self,
        board: &BoardName,
        reader: &Owner,
        words: Option<&str>,
        before: i64,
        limit: u32,
    ) -> Result<(Vec<(CheckpointRecord, i64)>, u64)> {
        let page = format!("{LISTED} AND seq < ?4 ORDER BY seq DESC LIMIT ?5");
        let found = self.checkpoints_where(&page, &[board, reader, &words, &before, &limit])?;
        Ok((found, self.count(&format!("SELECT count(*) FROM checkpoints WHERE {LISTED}"), &[board, reader, &words])?))
    }
}

impl Tx<'_> {
    pub(crate) fn fresh_checkpoint_id(&self) -> Result<CheckpointId> {
        self.fresh_id("checkpoints")
    }

    pub fn insert_checkpoint(&self, c: &CheckpointRecord) -> Result<()> {
        #[rustfmt::skip]
        let params: Params = &[
            &c.id, &c.board, &c.card, &c.owner, &c.shared, &c.folder, &c.created_by, &c.created_at, &c.repository, &c.notes,
        ];
        self.insert("checkpoints", CHECKPOINT, params).map(drop)
    }
}
