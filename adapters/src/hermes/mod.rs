//! Hermes's own Kanban files. They are only ever read: writing to one that Hermes has open can corrupt it.

pub mod boards;
pub mod records;
mod rows;
