//! The tasks of `ekiden serve` that keep a board in step with an outside service. They reach the engine as doors do.

pub(crate) mod chat;
