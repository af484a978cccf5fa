//! Boards, the repositories bound to them, and pauses.

use std::path::Path;

use ekiden_schemas::BoardName;

use super::{ReadTx, Tx, sql::Row};
use crate::{Result, model::Board};

const COLUMNS: &str = "slug, name, description, folder, is_repository, paused, hidden";

fn board(row: &Row) -> Result<Board> {
    Ok(Board {
        slug: row.get("slug")?,
        name: row.get("name")?,
        description: row.get("description")?,
        folder: row.get("folder")?,
        repository: row.get("is_repository")?,
        paused: row.get("paused")?,
        hidden: row.get("hidden")?,
    })
}

fn binding_key(repository: Option<&Path>) -> std::path::PathBuf {
    repository.map(Path::to_owned).unwrap_or_default()
}

impl ReadTx<'_> {
    /// Finds a hidden board too.
    pub fn board(&self, slug: &BoardName) -> Result<Option<Board>> {
        self.unless_known(&self.last_board, slug, || {
            self.one(&format!("SELECT {COLUMNS} FROM boards WHERE slug = ?"), &[slug], board)
        })
    }

    pub fn boards(&self) -> Result<Vec<Board>> {
        self.all(&format!("SELECT {COLUMNS} FROM boards WHERE NOT hidden ORDER BY slug"), &[], board)
    }

    pub(crate) fn hidden_boards(&self) -> Result<Vec<Board>> {
        self.all(&format!("SELECT {COLUMNS} FROM boards WHERE hidden ORDER BY slug"), &[], board)
    }

    /// The board of a repository, or with `None`, of all that lies outside one.
    pub(crate) fn binding(&self, repository: Option<&Path>) -> Result<Option<BoardName>> {
        self.value("SELECT board FROM bindings WHERE repository = ?", &[&binding_key(repository)])
    }

    /// Whether the whole home is paused.
    pub(crate) fn is_paused(&self) -> Result<bool> {
        Ok(self.value("SELECT paused FROM home", &[])?.unwrap_or_default())
    }
}

impl Tx<'_> {
    pub fn save_board(&self, board: &Board) -> Result<()> {
        let Board { slug, name, description, folder, repository, paused, hidden } = board;
        self.put("boards", COLUMNS, &[slug, name, description, folder, repository, paused, hidden])
    }

    pub fn bind(&self, repository: Option<&Path>, board: &BoardName) -> Result<()> {
        self.put("bindings", "repository, board", &[&binding_key(repository), board])
    }

    pub(crate) fn unbind_all(&self, board: &BoardName) -> Result<()> {
        self.execute("DELETE FROM bindings WHERE board = ?", &[board]).map(drop)
    }

    pub fn set_paused(&self, paused: bool) -> Result<()> {
        self.execute("UPDATE home SET paused = ?", &[&paused]).map(drop)
    }
}
