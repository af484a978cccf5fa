//! Boards, the repositories bound to them, pauses, and idempotency keys.

use std::path::Path;

use ekiden_schemas::{BoardName, Code};
use serde::{Serialize, de::DeserializeOwned};

use super::{
    Tx,
    sql::{Exact, Row, failure, to_json},
};
use crate::{Result, model::Board};

const COLUMNS: &str = "slug, name, description, folder, is_repository, paused, hidden";

fn board(row: &mut Row) -> Result<Board> {
    Ok(Board {
        slug: row.take()?,
        name: row.take()?,
        description: row.take()?,
        folder: row.take()?,
        repository: row.take()?,
        paused: row.take()?,
        hidden: row.take()?,
    })
}

fn binding_key(repository: Option<&Path>) -> std::path::PathBuf {
    repository.map(Path::to_owned).unwrap_or_default()
}

impl Tx<'_> {
    /// Finds a hidden board too.
    pub(crate) fn board(&self, slug: &BoardName) -> Result<Option<Board>> {
        self.one(&format!("SELECT {COLUMNS} FROM boards WHERE slug = ?"), &[slug], board)
    }

    pub(crate) fn boards(&self) -> Result<Vec<Board>> {
        self.all(&format!("SELECT {COLUMNS} FROM boards WHERE NOT hidden ORDER BY slug"), &[], board)
    }

    pub(crate) fn hidden_boards(&self) -> Result<Vec<Board>> {
        self.all(&format!("SELECT {COLUMNS} FROM boards WHERE hidden ORDER BY slug"), &[], board)
    }

    pub(crate) fn save_board(&self, board: &Board) -> Result<()> {
        let Board { slug, name, description, folder, repository, paused, hidden } = board;
        self.put("boards", COLUMNS, &[slug, name, description, folder, repository, paused, hidden])
    }

    /// The board of a repository, or with `None`, of all that lies outside one.
    pub(crate) fn binding(&self, repository: Option<&Path>) -> Result<Option<BoardName>> {
        self.value("SELECT board FROM bindings WHERE repository = ?", &[&binding_key(repository)])
    }

    pub(crate) fn bind(&self, repository: Option<&Path>, board: &BoardName) -> Result<()> {
        self.put("bindings", "repository, board", &[&binding_key(repository), board])
    }

    pub(crate) fn unbind_all(&self, board: &BoardName) -> Result<()> {
        self.execute("DELETE FROM bindings WHERE board = ?", &[board]).map(drop)
    }

    /// Deletes a board with all that is on it. Log the removal first, so that the latest event id stays taken.
    pub(crate) fn delete_board(&self, board: &BoardName) -> Result<()> {
        let dependants = [
            "labels WHERE card_seq IN (SELECT seq FROM cards WHERE board = ?)",
            "links WHERE child IN (SELECT id FROM cards WHERE board = ?)",
            "attachments WHERE card IN (SELECT id FROM cards WHERE board = ?)",
            "jobs WHERE run IN (SELECT id FROM runs WHERE board = ?)",
            "trees WHERE root IN (SELECT id FROM runs WHERE board = ?)",
            "approvals WHERE run IN (SELECT id FROM runs WHERE board = ?)",
            "boards WHERE slug = ?",
        ];
        for rows in dependants {
            self.execute(&format!("DELETE FROM {rows}"), &[board])?;
        }
        // A later board of this name is another board. A token with no board left would see them all, so it goes.
        self.execute("DELETE FROM tokens WHERE (SELECT min(value = ?) FROM json_each(boards))", &[board])?;
        self.execute(
            "UPDATE tokens SET boards = (SELECT json_group_array(value) FROM json_each(boards) WHERE value <> ?)",
            &[board],
        )?;
        let tables = [
            "cards",
            "card_counts",
            "comments",
            "threads",
            "runs",
            "delegations",
            "notices",
            "remembered_approvals",
            "repeats",
            "checkpoints",
            "items",
            "events",
        ];
        for table in tables {
            self.execute(&format!("DELETE FROM {table} WHERE board = ?"), &[board])?;
        }
        Ok(())
    }

    /// Whether the whole home is paused.
    pub(crate) fn is_paused(&self) -> Result<bool> {
        Ok(self.value("SELECT paused FROM home", &[])?.unwrap_or_default())
    }

    pub(crate) fn set_paused(&self, paused: bool) -> Result<()> {
        self.execute("UPDATE home SET paused = ?", &[&paused]).map(drop)
    }

    /// What was remembered for an idempotency key.
    pub(crate) fn recall<T: DeserializeOwned>(
        &self,
        board: &BoardName,
        tool: &str,
        key: Option<&str>,
    ) -> Result<Option<T>> {
        let Some(key) = key else { return Ok(None) };
        let sql = "SELECT answer FROM repeats WHERE board = ? AND tool = ? AND key = ?";
        let answer = self.value::<String>(sql, &[board, &tool, &key])?;
        answer.map(|answer| serde_json::from_str(&answer)).transpose().map_err(|error| {
            Code::Internal
                .because(format!("What the idempotency key gave before cannot be read: {error}. Use another."))
        })
    }

    pub(crate) fn remember(
        &self,
        board: &BoardName,
        tool: &str,
        key: Option<&str>,
        answer: &(impl Serialize + DeserializeOwned),
    ) -> Result<()> {
        let Some(key) = key else { return Ok(()) };
        let answer = to_json(answer, self.mask()).map_err(failure)?;
        self.put("repeats", "board, tool, key, answer", &[board, &tool, &key, &Exact(&answer)])
    }
}
