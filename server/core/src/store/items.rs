//! Decisions, rejections and rules. An item's number is its place in the order in which they were added.

use std::collections::HashSet;

use ekiden_schemas::{
    BoardName, ItemId,
    memory::{Item, ItemKind},
};

use super::{ReadTx, Tx, columns::Params, sql::Row};
use crate::{Result, model::DecisionsFile};

const ITEM: &str = "id, kind, text, why, created_by, created_at, end_reason, source, goes_against";
const STANDING: &str = "board = ?1 AND end_reason IS NULL";

fn item(row: &Row) -> Result<Item> {
    Ok(Item {
        id: row.get("id")?,
        kind: row.get("kind")?,
        text: row.get("text")?,
        why: row.get("why")?,
        created_by: row.get("created_by")?,
        created_at: row.get("created_at")?,
        end_reason: row.get("end_reason")?,
        source: row.get("source")?,
        goes_against: row.get("goes_against")?,
    })
}

impl ReadTx<'_> {
    pub fn item(&self, id: ItemId) -> Result<Option<(Item, BoardName)>> {
        self.one(&format!("SELECT {ITEM}, board FROM items WHERE id = ?"), &[&id], |row| {
            Ok((item(row)?, row.get("board")?))
        })
    }

    pub(crate) fn numbered_item(&self, number: i64) -> Result<Option<Item>> {
        self.one(&format!("SELECT {ITEM} FROM items WHERE seq = ?"), &[&number], item)
    }

    /// Oldest first.
    pub fn items(&self, board: &BoardName, include_ended: bool) -> Result<Vec<Item>> {
        let sql = format!("SELECT {ITEM} FROM items WHERE board = ? AND (? OR end_reason IS NULL) ORDER BY seq");
        self.all(&sql, &[board, &include_ended], item)
    }

    /// The newest of one kind that stand, newest first.
    pub(crate) fn newest_items(&self, board: &BoardName, kind: ItemKind, limit: u32) -> Result<Vec<Item>> {
        let sql = format!("SELECT {ITEM} FROM items WHERE {STANDING} AND kind = ?2 ORDER BY seq DESC LIMIT ?3");
        self.all(&sql, &[board, &kind, &limit], item)
    }

    pub fn count_standing(&self, board: &BoardName) -> Result<u64> {
        self.count(&format!("SELECT count(*) FROM items INDEXED BY items_standing WHERE {STANDING}"), &[board])
    }

    /// Those that stand, and go against an earlier one.
    pub(crate) fn opposing_items(&self, board: &BoardName) -> Result<Vec<Item>> {
        let sql =
            format!("SELECT {ITEM} FROM items INDEXED BY items_opposing WHERE {STANDING} AND goes_against IS NOT NULL");
        self.all(&sql, &[board], item)
    }

    /// The number of the latest item of any board.
    pub(crate) fn last_item_place(&self) -> Result<i64> {
        Ok(self.value("SELECT max(seq) FROM items", &[])?.unwrap_or_default())
    }

    /// The items that stand and came after a number, oldest first.
    pub(crate) fn items_after(&self, board: &BoardName, place: i64) -> Result<Vec<Item>> {
        let sql = format!("SELECT {ITEM} FROM items WHERE +board = ? AND seq > ? AND end_reason IS NULL ORDER BY seq");
        self.all(&sql, &[board, &place], item)
    }

    /// The items that `DECISIONS.toml` had when it was last read or written.
    pub(crate) fn items_in_file(&self, board: &BoardName) -> Result<HashSet<ItemId>> {
        Ok(self.values("SELECT id FROM items WHERE board = ? AND is_in_file", &[board])?.into_iter().collect())
    }

    pub fn decisions_file(&self, board: &BoardName) -> Result<DecisionsFile> {
        let sql = "SELECT stamp, is_published, is_behind, mistakes FROM decisions_files WHERE board = ?";
        let found = self.one(sql, &[board], |row| {
            Ok(DecisionsFile {
                stamp: row.get("stamp")?,
                is_published: row.get("is_published")?,
                is_behind: row.get("is_behind")?,
                mistakes: row.get("mistakes")?,
            })
        })?;
        Ok(found.unwrap_or_default())
    }
}

impl Tx<'_> {
    pub(crate) fn fresh_item_id(&self) -> Result<ItemId> {
        self.fresh_id("items")
    }

    pub fn save_item(&self, board: &BoardName, i: &Item) -> Result<()> {
        self.index_stored_item(i.id, false)?;
        #[rustfmt::skip]
        let params: Params = &[
            &i.id, &i.kind, &i.text, &i.why, &i.created_by, &i.created_at, &i.end_reason, &i.source, &i.goes_against, board,
        ];
        self.put("items", &format!("{ITEM}, board"), params)?;
        self.execute("UPDATE decisions_files SET is_behind = 1 WHERE board = ?", &[board])?;
        self.index_stored_item(i.id, true)
    }

    fn index_stored_item(&self, id: ItemId, stands: bool) -> Result<()> {
        let sql = format!("SELECT {ITEM}, board, seq FROM items WHERE id = ? AND end_reason IS NULL");
        let stored = self.one(&sql, &[&id], |row| Ok((item(row)?, row.get("board")?, row.get("seq")?)))?;
        stored.map_or(Ok(()), |(item, board, number)| self.index_item(&board, number, &item, stands))
    }

    pub(crate) fn set_item_in_file(&self, id: ItemId, is_in_file: bool) -> Result<()> {
        self.execute("UPDATE items SET is_in_file = ? WHERE id = ?", &[&is_in_file, &id]).map(drop)
    }

    pub fn save_decisions_file(&self, board: &BoardName, file: &DecisionsFile) -> Result<()> {
        let params: Params = &[board, &file.stamp, &file.is_published, &file.is_behind, &file.mistakes];
        self.put("decisions_files", "board, stamp, is_published, is_behind, mistakes", params)
    }
}
