//! Checkpoints, and the decisions, rejections and rules that stand.

pub mod checkpoint;
pub mod handoff_file;
pub mod rejections;
pub mod standing;
