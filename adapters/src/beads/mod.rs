//! Reads the issues of Beads, a tracker that keeps them in a repository as JSON Lines.

mod cards;
mod file;
mod graph;
mod issue;

pub use self::{
    cards::{Board, Card},
    file::locate,
};

use std::path::Path;

use ekiden_schemas::{Refusal, Timestamp};

/// What could not be carried as it was: what happened, and to what.
pub type Notes = Vec<(&'static str, String)>;

/// Reads a whole file, or refuses it with every line that is at fault. `progress` is told how many issues have been read.
pub fn read(file: &Path, now: Timestamp, progress: &dyn Fn(u64)) -> Result<Board, Refusal> {
    let mut notes = Notes::new();
    let issues = file::read(file, &mut notes, progress)?;
    Ok(cards::convert(issues, now, notes))
}
