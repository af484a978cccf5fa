//! Who may export, import, back up and restore. These handle streams, so they are no tools.

use std::{
    io::BufRead,
    path::{Path, PathBuf},
};

use ekiden_core::store::RestoreReport;
use ekiden_schemas::{Code, NextStep};

use super::{
    Imported, ImportedBoards, Session,
    backup::{self, BackupFile},
    export,
    import::{self, OnProgress},
};
use crate::{Result, engine::Scope};

impl Session {
    /// Gives `write_line` each line of one snapshot of the caller's board, for as long as that returns true. Gives
    /// warnings of what is missing.
    pub(crate) fn export(&self, write_line: &mut dyn FnMut(&str) -> bool) -> Result<Vec<String>> {
        self.check_outside_runs()?;
        let mut write = |entry: &export::entry::Entry| write_line(&serde_json::to_string(entry).unwrap_or_default());
        export::export(&self.engine, &self.scope()?, &mut write)
    }

    /// Writes a backup to `file`, or else to a new file in the home.
    pub(crate) fn back_up(&self, file: Option<PathBuf>) -> Result<BackupFile> {
        self.check_outside_runs()?;
        backup::back_up(&self.engine, file)
    }

    pub(crate) fn restore_backup(&self, file: &Path) -> Result<RestoreReport> {
        self.check_is_person("restores")?;
        backup::restore(&self.engine, file)
    }

    pub(crate) fn import_beads(&self, path: &Path, progress: OnProgress) -> Result<Imported> {
        import::import_beads(&self.engine, &self.importer_scope()?, path, progress)
    }

    pub(crate) fn import_file(&self, source: &mut dyn BufRead, progress: OnProgress) -> Result<Imported> {
        import::import_file(&self.engine, &self.importer_scope()?, source, progress)
    }

    pub(crate) fn import_hermes(&self, hermes_home: &Path, progress: OnProgress) -> Result<ImportedBoards> {
        import::import_hermes(&self.engine, &self.importer_scope()?, hermes_home, progress)
    }

    /// Only a person imports, since an import brings in cards that no rule has checked, with their commands.
    fn importer_scope(&self) -> Result<Scope> {
        self.check_is_person("imports")?;
        self.scope()
    }

    fn check_outside_runs(&self) -> Result<()> {
        let Some(run) = self.caller.run() else { return Ok(()) };
        let step = NextStep::new("Call kanban_list.", "Run `ekiden kanban list`.");
        Err(Code::Forbidden.because(format!("Run {run} may not copy whole boards.")).next(step))
    }
}
