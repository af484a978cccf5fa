//! A copy of the whole database.

use std::{
    fs::File,
    io,
    path::{self, PathBuf},
};

use ekiden_runner::home;
use ekiden_schemas::Code;
use tempfile::NamedTempFile;

use crate::{Result, engine::Engine};

pub(crate) struct BackupFile {
    pub(crate) path: PathBuf,
    pub(crate) size: u64,
}

/// The file appears whole or not at all, and replaces nothing.
pub(super) fn back_up(engine: &Engine, named: Option<PathBuf>) -> Result<BackupFile> {
    if !engine.exists() {
        let root = engine.home.root().display();
        return Err(Code::NotFound
            .because(format!("{root} holds no database to back up."))
            .next("Name the home with --home."));
    }
    let backups = engine.home.root().join("backups");
    let is_named = named.is_some();
    let dated = || backups.join(jiff::Timestamp::now().strftime("ekiden-%Y%m%dT%H%M%S%.3fZ.db").to_string());
    let path = named.unwrap_or_else(dated);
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
    engine.store.copy_to(draft.path())?;
    let size = draft.as_file().sync_all().and_then(|()| {
        let file = draft.persist_noclobber(&absolute)?;
        File::open(folder)?.sync_all()?;
        Ok(file.metadata()?.len())
    });
    size.map_err(unwritable).map(|size| BackupFile { path: absolute, size })
}
