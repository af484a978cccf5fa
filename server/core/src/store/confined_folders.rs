//! The folders that may hold code of a confined agent.
//!
//! `0` is the character after `/`, so the paths within a folder are those between its name with each of the two.

use std::path::{Path, PathBuf};

use super::{ReadTx, Tx};
use crate::Result;

impl ReadTx<'_> {
    /// The edited folders, less those within `except`.
    pub(crate) fn edited_folders(&self, except: &Path) -> Result<Vec<PathBuf>> {
        let sql = "SELECT path FROM confined_folders WHERE is_edited AND (path < ?1 || '/' OR path >= ?1 || '0')";
        self.values(sql, &[&except.to_owned()])
    }

    /// Whether a folder with a confined agent's code is this one, lies above it, or lies within it.
    pub(crate) fn overlaps_confined_folder(&self, folder: &Path) -> Result<bool> {
        for above in folder.ancestors() {
            if self.value::<i64>("SELECT 1 FROM confined_folders WHERE path = ?", &[&above.to_owned()])?.is_some() {
                return Ok(true);
            }
        }
        let sql = "SELECT 1 FROM confined_folders WHERE path > ?1 || '/' AND path < ?1 || '0' LIMIT 1";
        Ok(self.value::<i64>(sql, &[&folder.to_owned()])?.is_some())
    }
}

impl Tx<'_> {
    /// A folder that the agent itself could write to.
    pub(crate) fn add_edited_folder(&self, folder: &Path) -> Result<()> {
        self.put("confined_folders", "path, is_edited", &[&folder.to_owned(), &true])
    }

    /// A folder that the agent's code may be merged or copied into.
    pub(crate) fn add_reached_folder(&self, folder: &Path) -> Result<()> {
        self.execute("INSERT OR IGNORE INTO confined_folders (path, is_edited) VALUES (?, 0)", &[&folder.to_owned()])
            .map(drop)
    }

    /// The code goes with a folder that is moved.
    pub(crate) fn move_confined_folders(&self, from: &Path, to: &Path) -> Result<()> {
        let sql = "UPDATE OR REPLACE confined_folders SET path = ?2 || substr(path, length(?1) + 1) \
                   WHERE path = ?1 OR (path > ?1 || '/' AND path < ?1 || '0')";
        self.execute(sql, &[&from.to_owned(), &to.to_owned()]).map(drop)
    }

    pub(crate) fn forget_confined_folder(&self, folder: &Path) -> Result<()> {
        let sql = "DELETE FROM confined_folders WHERE path = ?1 OR (path > ?1 || '/' AND path < ?1 || '0')";
        self.execute(sql, &[&folder.to_owned()]).map(drop)
    }
}
