//! A run from its admission to its exit, and what each step means for its card or its parent.

pub mod cancel;
pub mod dispatch;
pub mod finish;
pub(crate) mod placement;
mod slot_numbers;
pub mod turns;
