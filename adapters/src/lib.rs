//! Everything in ekiden that knows an outside program. Nothing here touches the store.

pub mod chat;
pub mod clients;
pub mod git;
pub mod github;
pub mod hermes;

pub mod agents;
