//! ekiden gives any MCP or ACP client a durable Kanban board, isolated delegation with enforced limits, and
//! checkpoints, all in SQLite.
//!
//! Its interface is its tools, routes and command line. This library is the whole program, behind [`main`].
//!
//! Each folder uses only those before it: `engine`, `tools`, `commands`, `doors`, `bridges`, `cli`.

mod bridges;
mod cli;
mod commands;
mod doors;
mod engine;
mod tools;

/// Runs ekiden with the process's own arguments.
///
/// ekiden starts its supervisors by running the current executable again, so call this first thing in `main`.
pub fn main() -> std::process::ExitCode {
    let arguments: Vec<_> = std::env::args_os().collect();
    let exit_code =
        ekiden_runner::confinement::intercept(&arguments).or_else(|| ekiden_runner::process::intercept(&arguments));
    exit_code.unwrap_or_else(|| cli::run(&arguments))
}

type Result<T, E = ekiden_schemas::Refusal> = std::result::Result<T, E>;

/// Property tests are repeatable, and write no file.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
