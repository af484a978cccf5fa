//! Checkpoints, and the decisions, rejections and rules that stand.

pub mod checkpoint;
pub mod handoff_file;
mod likeness;
pub mod rejections;
pub mod relevance;
pub mod shared_file;
pub mod standing;
