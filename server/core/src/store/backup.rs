//! A backup is a copy of the database with two more tables: the home's attachments and handoffs, and the
//! [marks](run_files::mark) of its runs' folders. It works as `ekiden.db` too, and is then unpacked at its first use.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::{Component, Path, PathBuf},
};

use ekiden_schemas::{BoardName, CheckpointId, Code, Home, Refusal, RunId, TaskId, mask::Mask};
use rusqlite::Connection;

use super::{ReadTx, Store, Tx, make_private, open, run_files, sql::failure};
use crate::Result;

const ADD_TABLES: &str = "CREATE TABLE backup_files (path TEXT PRIMARY KEY, content BLOB NOT NULL) STRICT;
    CREATE TABLE backup_runs (run INTEGER PRIMARY KEY, mark INTEGER NOT NULL) STRICT";
const DROP_TABLES: &str = "DROP TABLE IF EXISTS backup_files; DROP TABLE IF EXISTS backup_runs";

/// The only folders of the home that a backup writes in.
const ATTACHMENTS: &str = "attachments";
const HANDOFFS: &str = "handoffs";

/// The files that go with a database.
#[derive(Debug, Default)]
pub struct BackupContents {
    pub attachments: u64,
    pub handoffs: u64,
    /// Those that the database names, and that are not there.
    pub missing: Vec<PathBuf>,
}

impl Store {
    /// Fills an empty file with one snapshot, and the files that it names.
    pub fn back_up(&self, file: &Path) -> Result<BackupContents> {
        self.with_connection(&mut |pooled| snapshot(&pooled.connection, file))?;
        pack(file, &self.home)
    }
}

/// Unlike SQLite's backup calls, this does not start over at each write.
pub(super) fn snapshot(database: &Connection, file: &Path) -> Result<()> {
    database.execute("VACUUM INTO ?", [&*file.to_string_lossy()]).map(drop).map_err(failure)
}

/// Adds the two tables to a snapshot.
pub(super) fn pack(file: &Path, home: &Home) -> Result<BackupContents> {
    let copy = open(file)?;
    let mut contents = BackupContents::default();
    Tx::run(&copy, home, "BEGIN", &Mask::default(), &mut |tx| {
        copy.execute_batch(&format!("{DROP_TABLES}; {ADD_TABLES}")).map_err(failure)?;
        contents = tx.contents(home)?;
        for file in [tx.attachment_files(home)?, tx.handoff_files(home)?].concat() {
            let Some(path) = file.strip_prefix(home.root()).ok().filter(|path| may_be_packed(path)) else { continue };
            let content = match fs::read(&file) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
                read => read.map_err(|error| unusable(&file, &error))?,
            };
            let sql = "INSERT OR IGNORE INTO backup_files (path, content) VALUES (?, ?)";
            copy.execute(sql, (&*path.to_string_lossy(), content)).map_err(failure)?;
        }
        for run in tx.values::<RunId>("SELECT id FROM runs", &[])? {
            if let Some(mark) = run_files::mark(home, run) {
                copy.execute("INSERT INTO backup_runs (run, mark) VALUES (?, ?)", (run.0, mark)).map_err(failure)?;
            }
        }
        Ok(())
    })?;
    Ok(contents)
}

/// A run of a backup, and the mark that its folder had.
pub(super) struct MarkedRun {
    pub(super) id: RunId,
    pub(super) mark: Option<i64>,
}

impl MarkedRun {
    pub(super) fn has_own_files(&self, home: &Home) -> bool {
        self.mark.is_some() && self.mark == run_files::mark(home, self.id)
    }

    pub(super) fn bring_back_files(&self, home: &Home) -> Result<()> {
        let brought = self.mark.map(|mark| run_files::bring_back(home, self.id, mark)).transpose();
        brought.map(drop).map_err(|error| unusable(&home.run(self.id), &error))
    }

    pub(super) fn set_other_files_aside(&self, home: &Home) -> Result<bool> {
        run_files::set_aside(home, self.id).map_err(|error| unusable(&home.run(self.id), &error))
    }
}

/// Unpacks a backup that someone has copied to `ekiden.db`. The caller holds the writer lock.
pub(super) fn unpack_in_place(database: &Connection, home: &Home) -> Result<()> {
    if !is_packed(database)? {
        return Ok(());
    }
    write_files(database, home)?;
    for run in runs(database)?.into_iter().filter(|run| !run.has_own_files(home)) {
        run.set_other_files_aside(home)?;
        run.bring_back_files(home)?;
    }
    drop_tables(database)
}

/// False for a backup of format 1, which is the database alone.
fn is_packed(backup: &Connection) -> Result<bool> {
    backup.table_exists(None, "backup_runs").map_err(failure)
}

pub(super) fn runs(backup: &Connection) -> Result<Vec<MarkedRun>> {
    let sql = if is_packed(backup)? {
        "SELECT id, mark FROM runs LEFT JOIN backup_runs ON run = id"
    } else {
        "SELECT id, NULL FROM runs"
    };
    let mut statement = backup.prepare(sql).map_err(failure)?;
    let runs = statement.query_map([], |row| Ok(MarkedRun { id: RunId(row.get(0)?), mark: row.get(1)? }));
    runs.and_then(Iterator::collect).map_err(failure)
}

/// Writes a backup's files into the home. An attachment's path has a digest of its content, and a handoff's the id of
/// its checkpoint, so none takes the place of another.
pub(super) fn write_files(backup: &Connection, home: &Home) -> Result<()> {
    if !is_packed(backup)? {
        return Ok(());
    }
    let mut statement = backup.prepare("SELECT path, content FROM backup_files").map_err(failure)?;
    let files = statement.query_map([], |row| Ok((row.get::<_, String>(0)?, row.get::<_, Vec<u8>>(1)?)));
    for file in files.map_err(failure)? {
        let (path, content) = file.map_err(failure)?;
        if !may_be_packed(Path::new(&path)) {
            return Err(Code::Invalid
                .because(format!("The backup holds {path:?}, which is no attachment or handoff."))
                .next("Use another backup."));
        }
        let file = home.root().join(path);
        if !fs::read(&file).is_ok_and(|here| here == content) {
            write_durably(&file, &content).map_err(|error| unusable(&file, &error))?;
        }
    }
    Ok(())
}

pub(super) fn drop_tables(backup: &Connection) -> Result<()> {
    backup.execute_batch(&format!("BEGIN; {DROP_TABLES}; COMMIT; VACUUM")).map_err(failure)
}

fn may_be_packed(path: &Path) -> bool {
    path.components().all(|part| matches!(part, Component::Normal(_)))
        && path.parent().is_some_and(|folder| folder.starts_with(ATTACHMENTS) || folder.starts_with(HANDOFFS))
}

fn write_durably(path: &Path, content: &[u8]) -> io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    make_private(folder)?;
    let draft = folder.join(".restoring");
    let mut file = File::create(&draft)?;
    file.write_all(content)?;
    file.sync_all()?;
    fs::rename(draft, path)?;
    File::open(folder)?.sync_all()
}

pub(super) fn unusable(path: &Path, error: &io::Error) -> Refusal {
    Code::Unavailable
        .because(format!("{} cannot be used: {error}.", path.display()))
        .next("Check its permissions, and the space on its disk.")
}

impl ReadTx<'_> {
    /// Where the file of each attachment should be.
    pub fn attachment_files(&self, home: &Home) -> Result<Vec<PathBuf>> {
        let sql = "SELECT DISTINCT card, stored_path FROM attachments WHERE stored_path IS NOT NULL";
        self.all(sql, &[], |row| {
            Ok(home.attachments(row.get::<TaskId>("card")?).join(row.get::<PathBuf>("stored_path")?))
        })
    }

    fn handoff_files(&self, home: &Home) -> Result<Vec<PathBuf>> {
        self.all("SELECT board, id FROM checkpoints", &[], |row| {
            Ok(home.handoff(&row.get::<BoardName>("board")?, row.get::<CheckpointId>("id")?))
        })
    }

    /// Counts the files that this database names, as far as the home has them.
    pub(super) fn contents(&self, home: &Home) -> Result<BackupContents> {
        let mut missing = Vec::new();
        let mut count = |mut files: Vec<PathBuf>| {
            missing.extend(files.extract_if(.., |file| !file.is_file()));
            files.len() as u64
        };
        let attachments = count(self.attachment_files(home)?);
        let handoffs = count(self.handoff_files(home)?);
        Ok(BackupContents { attachments, handoffs, missing })
    }
}
