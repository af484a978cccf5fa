//! Everything in ekiden that knows an outside program. Nothing here touches the store.
//!
//! The items are shared between ekiden's own crates only, and may change in any release.
#![doc(hidden)]

pub mod agents;
pub mod beads;
pub mod cargo_cache;
pub mod chat;
pub mod clients;
pub mod decisions_file;
pub mod environment;
pub mod file_system;
pub mod git;
pub mod github;
pub mod hermes;
pub mod network;
pub mod projects;
mod rpc;
pub mod sandbox;
pub mod secrets;
pub mod server;
pub mod service;
pub mod staged_file;

/// Property tests are repeatable, and write no file.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
