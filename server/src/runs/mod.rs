//! The rules of runs: delegation, what starts next, and what follows when a run ends.

pub(crate) mod approvals;
pub(crate) mod brief;
pub(crate) mod confined;
pub(crate) mod control;
pub(crate) mod delegate;
pub(crate) mod dispatch;
pub(crate) mod ending;
pub(crate) mod identity;
mod output_schema;
pub(crate) mod oversight;
pub(crate) mod placement;
pub(crate) mod profiles;
pub(crate) mod requests;
pub(crate) mod schedule;
pub(crate) mod session;
pub(crate) mod subagents;
pub(crate) mod tree;
pub(crate) mod view;
