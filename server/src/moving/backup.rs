//! A copy of the whole database.

use std::{
    fs::File,
    io,
    path::{self, PathBuf},
};

use ekiden_schemas::Code;
use tempfile::NamedTempFile;

use crate::{Result, home, tools::Session};

/// Gives the file and its size. It appears whole or not at all, and replaces nothing.
pub(crate) fn backup(session: &Session, named: Option<PathBuf>) -> Result<(PathBuf, u64)> {
    super::check_outside_runs(session)?;
    let engine = &session.engine;
    if !engine.exists() {
        let root = engine.home.root().display();
        return Err(Code::NotFound.because(format!("{root} holds no database to back up. Name the home with --home.")));
    }
    let (backups, is_named) = (engine.home.root().join("backups"), named.is_some());
    let dated = || backups.join(jiff::Timestamp::now().strftime("ekiden-%Y%m%dT%H%M%S%.3fZ.db").to_string());
    let path = named.unwrap_or_else(dated);
    let unwritable = |error: io::Error| {
        Code::Unavailable.because(format!("{} cannot be written: {error}. Name another file.", path.display()))
    };
    if path.exists() {
        return Err(Code::Conflict.because(format!("{} exists already. Name a new file.", path.display())));
    }
    if !is_named {
        home::make_private(&backups).map_err(unwritable)?;
    }
    let whole = path::absolute(&path).map_err(unwritable)?;
    let folder = whole.parent().unwrap_or(&whole);
    let draft = NamedTempFile::new_in(folder).map_err(unwritable)?;
    engine.store.copy_to(draft.path())?;
    let size = draft.as_file().sync_all().and_then(|()| {
        let file = draft.persist_noclobber(&whole)?;
        File::open(folder)?.sync_all()?;
        Ok(file.metadata()?.len())
    });
    size.map_err(unwritable).map(|size| (whole, size))
}
