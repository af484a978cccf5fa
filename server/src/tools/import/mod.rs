//! Bringing whole boards in. An export file, a Hermes home and Beads's issues each become entries for the one importer.

mod beads;
mod file;
mod hermes;
mod importer;

pub(super) use self::{beads::import_beads, file::import_file, hermes::import_hermes};
pub(crate) use self::{
    hermes::ImportedBoards,
    importer::{Imported, OnProgress},
};
