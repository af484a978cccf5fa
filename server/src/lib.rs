//! ekiden gives any MCP or ACP client a durable Kanban board, isolated delegation with enforced limits, and
//! checkpoints, all in SQLite.
//!
//! Its interface is its tools, routes and command line. This library is the whole program, behind [`main`].

mod access;
mod board;
mod cli;
mod commands;
mod ctx;
mod doors;
mod engine;
mod for_core;
mod git_host;
mod home;
mod machine;
mod mask;
mod memory;
mod model;
mod notify;
mod page;
mod runs;
mod sandbox;
mod saves;
mod settings;
#[cfg(test)]
mod simulation;
mod store;
mod supervisor;
#[expect(dead_code, reason = "`text::nearest` has no caller left")]
mod text;
mod tools;

/// Runs ekiden with the process's own arguments.
///
/// ekiden starts its supervisors by running the current executable again, so call this first thing in `main`.
pub fn main() -> std::process::ExitCode {
    let arguments: Vec<_> = std::env::args_os().collect();
    let played = supervisor::confinement::intercept(&arguments).or_else(|| supervisor::process::intercept(&arguments));
    played.unwrap_or_else(|| cli::run(&arguments))
}

/// Whatever goes wrong is worded for the caller where it happens, and travels up unchanged.
type Result<T, E = ekiden_schemas::Refusal> = std::result::Result<T, E>;

/// Property tests are repeatable, and write no file.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
