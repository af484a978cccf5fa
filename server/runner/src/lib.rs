//! The part of ekiden that acts and observes: processes, the sandbox, workspaces, agents, checks and landings.
//!
//! It knows nothing of the store or the rules. All that it hears and says goes over a [`Link`], in the words of
//! [the protocol](ekiden_schemas::protocol).
#![doc(hidden)]

mod agent;
mod check;
mod check_scripts;
mod command;
pub mod confinement;
pub mod enforcement;
pub mod environment;
pub mod git_host;
pub mod home;
mod host;
mod land;
mod link;
mod policy;
pub mod process;
mod recipes;
mod retrials;
mod rollout;
mod run;
pub mod saves;
pub mod session;
pub mod settings;
pub mod supervisor;
pub mod tool_calls;
pub mod transcript;
mod unconfined;
mod watch;
mod weakened_tests;
pub mod worker;
pub mod workspace;

pub use link::Link;

type Result<T, E = ekiden_schemas::Refusal> = std::result::Result<T, E>;

/// Property tests are repeatable, and write no file.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
