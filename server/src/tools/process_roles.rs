//! The roles in which ekiden starts itself, each through a hidden subcommand. None has a caller.

use std::{io::Read, path::Path};

use ekiden_adapters::agents::Vendor;
use ekiden_schemas::RunId;

use crate::{Result, home::Home, notify, supervisor};

/// This program's own file.
pub(crate) fn binary() -> &'static Path {
    supervisor::process::binary()
}

/// `ekiden supervise`: sees one run through, from its admission to its exit.
pub(crate) fn supervise(home: Home, run: RunId) -> Result<()> {
    supervisor::supervise(home, run)
}

/// `ekiden tend`: records the loss of runs whose supervisors have died, and starts their retries.
pub(crate) fn recover_lost_runs(home: Home) -> Result<()> {
    supervisor::recover(home)
}

/// `ekiden announce`: sends what the outbox holds for one target.
pub(crate) fn send_notifications(home: Home, target_key: &str) -> Result<()> {
    notify::sender::run(home, target_key)
}

/// `ekiden pre-tool`: answers an agent's hook about one tool call. Any failure, even to find the home, is a denial.
pub(crate) fn judge_tool_call(home: Result<Home>, vendor: Vendor, input: &mut dyn Read) -> String {
    supervisor::pre_tool(home, vendor, input)
}
