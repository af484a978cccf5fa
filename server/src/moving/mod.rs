//! Whole boards on their way in and out, and backups. These handle streams, so they are commands and no tools.
//!
//! A board travels as a stream of [`entry::Entry`]s. An export file and a Hermes home are two sources of one, and a
//! single importer takes both.

mod backup;
mod entry;
mod export;
mod file;
mod hermes;
mod import;
mod settle;
mod vetting;

use ekiden_schemas::{BoardName, Code};

pub(crate) use self::{backup::backup, export::export, file::import_file, hermes::import_hermes, import::Imported};
use crate::{Result, engine::Scope, tools::Session};

/// Is told, now and then, how many records of a board have been read.
type OnProgress<'a> = &'a dyn Fn(&BoardName, u64);

/// An import brings in cards that no rule has checked, with their commands.
fn importer_scope(session: &Session) -> Result<Scope> {
    if !session.caller.is_person() {
        return Err(Code::Forbidden.because("Only a person imports. Run this on a terminal, or with --as-person."));
    }
    session.scope()
}

fn check_outside_runs(session: &Session) -> Result<()> {
    match session.caller.run() {
        Some(run) => Err(Code::Forbidden.because(format!("Run {run} may not copy whole boards. Call kanban_list."))),
        None => Ok(()),
    }
}
