//! Writing a backup of the whole home, and restoring one.

use std::{
    fs::File,
    io,
    path::{self, Path, PathBuf},
};

use ekiden_core::store::{BackupContents, RestoreReport};
use ekiden_runner::{home, process};
use ekiden_schemas::Code;
use tempfile::NamedTempFile;

use crate::{Result, engine::Engine};

pub(crate) struct BackupFile {
    pub(crate) path: PathBuf,
    pub(crate) size: u64,
    pub(crate) contents: BackupContents,
}

/// The file appears whole or not at all, and replaces nothing.
pub(super) fn back_up(engine: &Engine, named: Option<PathBuf>) -> Result<BackupFile> {
    if !engine.exists() {
        let root = engine.home.root().display();
        return Err(Code::NotFound
            .because(format!("{root} holds no database to back up."))
            .next("Name the home with --home."));
    }
    let backups = engine.home.backups();
    let is_named = named.is_some();
    let path = named.unwrap_or_else(|| backups.join(dated("ekiden")));
    let unwritable = |error: io::Error| {
        Code::Unavailable.because(format!("{} cannot be written: {error}.", path.display())).next("Name another file.")
    };
    if path.exists() {
        return Err(Code::Conflict.because(format!("{} exists already.", path.display())).next("Name a new file."));
    }
    if !is_named {
        home::make_private(&backups).map_err(unwritable)?;
    }
    let absolute = path::absolute(&path).map_err(unwritable)?;
    let folder = absolute.parent().unwrap_or(&absolute);
    let draft = NamedTempFile::new_in(folder).map_err(unwritable)?;
    let contents = engine.store.back_up(draft.path())?;
    let size = draft.as_file().sync_all().and_then(|()| {
        let file = draft.persist_noclobber(&absolute)?;
        File::open(folder)?.sync_all()?;
        Ok(file.metadata()?.len())
    });
    size.map_err(unwritable).map(|size| BackupFile { path: absolute, size, contents })
}

/// The file itself is only read.
pub(super) fn restore(engine: &Engine, file: &Path) -> Result<RestoreReport> {
    let home = &engine.home;
    let restore = || {
        let unreadable = |error| Code::Invalid.because(format!("It cannot be read: {error}.")).next("Check its name.");
        let mut source = File::open(file).map_err(unreadable)?;
        if has_log(file) {
            return Err(Code::Invalid
                .because("It is a database whose latest changes are in its -wal file.")
                .next("Run `ekiden backup` on that home, and name what it writes."));
        }
        let no_room = |error| engine.store.unusable(&error);
        home::make_private(&home.backups()).map_err(no_room)?;
        let scratch = tempfile::tempdir_in(home.backups()).map_err(no_room)?;
        let copy = scratch.path().join("ekiden.db");
        io::copy(&mut source, &mut File::create(&copy).map_err(no_room)?).map_err(|error| {
            Code::Unavailable.because(format!("It cannot be copied: {error}.")).next("Check it, and the home's disk.")
        })?;
        let keep_at = home.backups().join(dated("before-restore"));
        engine.store.restore(&copy, &keep_at, &|run| !process::is_lost(home, run))
    };
    restore().map_err(|refusal| refusal.context(&format!("{} was not restored.", file.display())))
}

fn has_log(database: &Path) -> bool {
    let mut log = database.as_os_str().to_owned();
    log.push("-wal");
    Path::new(&log).metadata().is_ok_and(|log| log.len() > 0)
}

fn dated(name: &str) -> String {
    format!("{name}-{}.db", jiff::Timestamp::now().strftime("%Y%m%dT%H%M%S%.3fZ"))
}
