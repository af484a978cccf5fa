//! Where Hermes keeps its boards, and how to read one without touching it.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use ekiden_schemas::{Code, Refusal};
use rusqlite::Connection;
use serde::Deserialize;
use tempfile::TempDir;

/// A database, and the files beside it that may hold its latest changes.
const PARTS: [&str; 3] = ["kanban.db", "kanban.db-wal", "kanban.db-journal"];
const COPY_ATTEMPTS: u32 = 10;

/// One of Hermes's boards.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Board {
    pub slug: String,
    pub database: PathBuf,
    /// Holds its `attachments` and `logs`.
    pub(super) files: PathBuf,
    /// Its `board.json`.
    settings: PathBuf,
    is_removed: bool,
}

/// What `board.json` says.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Settings {
    pub name: Option<String>,
    pub description: Option<String>,
    pub default_workdir: Option<PathBuf>,
    pub archived: bool,
}

/// A private copy of a board's database. Even a reader of the original would make and lock files beside it.
pub struct Snapshot<'b> {
    pub(super) board: &'b Board,
    pub(super) connection: Connection,
    _folder: TempDir,
}

/// Why a board's database cannot be read.
#[derive(Debug, thiserror::Error)]
pub enum Unreadable {
    #[error("{} cannot be read: {cause}.", database.display())]
    Failed { database: PathBuf, cause: String },
    /// The database changed during every attempt to copy it.
    #[error("{} cannot be read: {BUSY}; stop its gateway, and try again.", database.display())]
    Busy { database: PathBuf },
}

const BUSY: &str = "Hermes keeps writing to it";

impl From<Unreadable> for Refusal {
    fn from(error: Unreadable) -> Self {
        match error {
            Unreadable::Failed { .. } => Code::Invalid.because(error.to_string()),
            Unreadable::Busy { database } => Code::Invalid
                .because(format!("{} cannot be read: {BUSY}.", database.display()))
                .next("Stop its gateway, and try again."),
        }
    }
}

/// The folder that holds the boards. All profiles share those of the home that they lie in.
pub fn root_of(profile: &Path) -> PathBuf {
    let profiles = profile.parent().filter(|folder| folder.ends_with("profiles"));
    profiles.and_then(Path::parent).unwrap_or(profile).to_owned()
}

/// The boards under `root` that have not been removed: `default`, then the others by name.
pub fn list(root: &Path) -> Vec<Board> {
    let default = Board {
        slug: "default".to_owned(),
        database: root.join(PARTS[0]),
        files: root.join("kanban"),
        settings: root.join("kanban/boards/default/board.json"),
        is_removed: false,
    };
    let default = Some(default).filter(|board| board.database.is_file());
    default.into_iter().chain(boards_in(&root.join("kanban/boards"))).collect()
}

/// The boards that were removed but not deleted. Each slug ends in the time of that.
pub fn removed(root: &Path) -> Vec<Board> {
    let boards = boards_in(&root.join("kanban/boards/_archived"));
    boards.into_iter().map(|board| Board { is_removed: true, ..board }).collect()
}

fn boards_in(folder: &Path) -> Vec<Board> {
    let board = |entry: fs::DirEntry| {
        let slug = entry.file_name().into_string().ok()?;
        let files = entry.path();
        let board = Board {
            slug,
            database: files.join(PARTS[0]),
            settings: files.join("board.json"),
            files,
            is_removed: false,
        };
        board.database.is_file().then_some(board)
    };
    let mut boards: Vec<_> = fs::read_dir(folder).into_iter().flatten().flatten().filter_map(board).collect();
    boards.sort_by(|a, b| a.slug.cmp(&b.slug));
    boards
}

/// The cards on all boards that are neither done nor archived.
pub fn open_cards(root: &Path) -> Result<u32, Unreadable> {
    const COUNT: &str = "SELECT count(*) FROM tasks WHERE status NOT IN ('done', 'archived')";
    let count = |board: &Board| {
        let counted = board.snapshot()?.connection.query_row(COUNT, [], |row| row.get::<_, u32>(0));
        counted.map_err(|cause| board.unreadable(&cause))
    };
    list(root).iter().map(count).sum()
}

impl Board {
    /// As in Hermes, a file that is missing or broken leaves the defaults.
    pub fn settings(&self) -> Settings {
        let text = fs::read_to_string(&self.settings).unwrap_or_default();
        let settings: Settings = serde_json::from_str(text.trim_start_matches('\u{feff}')).unwrap_or_default();
        Settings { archived: settings.archived || self.is_removed, ..settings }
    }

    pub fn snapshot(&self) -> Result<Snapshot<'_>, Unreadable> {
        let folder = self.copy()?;
        let connection = Connection::open(folder.path().join(PARTS[0])).map_err(|cause| self.unreadable(&cause))?;
        Ok(Snapshot { board: self, connection, _folder: folder })
    }

    /// Copies until the files have stayed the same throughout.
    fn copy(&self) -> Result<TempDir, Unreadable> {
        let parts = PARTS.map(|name| self.database.with_file_name(name));
        let sizes_and_times =
            || parts.each_ref().map(|part| fs::metadata(part).ok().map(|file| (file.len(), file.modified().ok())));
        for _ in 0..COPY_ATTEMPTS {
            let folder = tempfile::tempdir().map_err(|cause| self.unreadable(&cause))?;
            let before = sizes_and_times();
            let mut present = parts.iter().zip(PARTS).filter(|(part, _)| part.is_file());
            // Not `fs::copy`, since the copy must be writable even where the original is not.
            let copied = present.try_for_each(|(part, name)| {
                io::copy(&mut fs::File::open(part)?, &mut fs::File::create(folder.path().join(name))?).map(drop)
            });
            if sizes_and_times() == before {
                return copied.map(|()| folder).map_err(|cause| self.unreadable(&cause));
            }
        }
        Err(Unreadable::Busy { database: self.database.clone() })
    }

    pub(super) fn unreadable(&self, cause: &dyn std::error::Error) -> Unreadable {
        Unreadable::Failed { database: self.database.clone(), cause: cause.to_string() }
    }
}
