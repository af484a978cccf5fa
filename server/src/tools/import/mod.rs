//! Bringing whole boards in. An export file and a Hermes home each become a stream of entries for the one importer.

mod file;
mod hermes;
mod importer;

pub(super) use self::{file::import_file, hermes::import_hermes};
pub(crate) use self::{
    hermes::ImportedBoards,
    importer::{Imported, OnProgress},
};
