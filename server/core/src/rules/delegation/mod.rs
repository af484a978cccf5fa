//! Children: starting, steering and cancelling them, and their results.

pub mod control;
pub mod delegate;
mod output_schema;
pub mod results;
pub mod subagents;
