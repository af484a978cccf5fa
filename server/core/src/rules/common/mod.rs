//! What the other rules share: which board, card, profile or path is meant, the limits, and the scheduler.

pub mod boards;
pub mod holders;
pub mod paths;
pub mod profiles;
pub(crate) mod scheduler;
pub(crate) mod tree;

pub(crate) mod next_step;
pub(crate) mod paging;
