//! Where Hermes keeps its boards.

use std::{
    fs,
    path::{Path, PathBuf},
};

use rusqlite::{Connection, OpenFlags};

/// One of Hermes's boards.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Board {
    pub slug: String,
    pub database: PathBuf,
}

/// A board's file cannot be read.
#[derive(Debug, thiserror::Error)]
#[error("{} cannot be read: {cause}.", database.display())]
pub struct Unreadable {
    database: PathBuf,
    cause: rusqlite::Error,
}

/// The folder that holds the boards. All profiles share those of the home that they lie in.
pub fn root_of(profile: &Path) -> PathBuf {
    let profiles = profile.parent().filter(|folder| folder.ends_with("profiles"));
    profiles.and_then(Path::parent).unwrap_or(profile).to_owned()
}

/// The boards under `root` that have not been removed: `default`, then the others by name.
pub fn list(root: &Path) -> Vec<Board> {
    let folders = fs::read_dir(root.join("kanban/boards")).into_iter().flatten().flatten();
    let mut named: Vec<_> =
        folders.filter_map(|entry| Some((entry.file_name().into_string().ok()?, entry.path()))).collect();
    named.sort();
    let all = [("default".to_owned(), root.to_owned())].into_iter().chain(named);
    all.map(|(slug, folder)| Board { slug, database: folder.join("kanban.db") })
        .filter(|board| board.database.is_file())
        .collect()
}

/// The cards on all boards that are neither done nor archived.
pub fn open_cards(root: &Path) -> Result<u32, Unreadable> {
    const COUNT: &str = "SELECT count(*) FROM tasks WHERE status NOT IN ('done', 'archived')";
    list(root).iter().map(|board| board.read(|file| file.query_row(COUNT, [], |row| row.get::<_, u32>(0)))).sum()
}

impl Board {
    pub(super) fn read<T>(&self, read: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T, Unreadable> {
        Connection::open_with_flags(&self.database, OpenFlags::SQLITE_OPEN_READ_ONLY)
            .and_then(|file| read(&file))
            .map_err(|cause| Unreadable { database: self.database.clone(), cause })
    }
}
