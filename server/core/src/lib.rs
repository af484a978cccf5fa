//! The part of ekiden that decides. It is given the time and the facts, and starts no process.
//!
//! Each folder uses only those before it: [`model`], [`store`], [`rules`], [`prompts`], [`protocol`].
#![doc(hidden)]

mod markdown;
pub mod model;
pub mod prompts;
pub mod protocol;
pub mod rules;
#[cfg(test)]
mod simulation;
pub mod store;
mod words;

type Result<T, E = ekiden_schemas::Refusal> = std::result::Result<T, E>;

/// Property tests are repeatable, and write no file.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
