//! The rules of memory: checkpoints, what stands, and the briefs that bring both back.

pub(crate) mod brief;
pub(crate) mod checkpoint;
pub(crate) mod markdown;
pub(crate) mod pass;
pub(crate) mod revival;
pub(crate) mod standing;
