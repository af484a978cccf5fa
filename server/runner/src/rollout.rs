//! Follows Codex's record of a run's thread, and reports what it has used.
//!
//! How far it has been read is kept in the run's folder, so that the supervisor, the hook and whoever recovers a lost run
//! can each go on from there. A request that is read twice is counted once.

use std::{fs, io::Write, path::PathBuf};

use ekiden_adapters::agents::Rollout;
use ekiden_schemas::{
    Home, RunId,
    protocol::{Order, Reading, Report},
};

use crate::{Link, Result};

fn path(home: &Home, run: RunId) -> PathBuf {
    home.run(run).join("rollout.json")
}

/// None unless the run's agent is Codex, and has a thread.
pub(crate) fn load(home: &Home, run: RunId) -> Option<Rollout> {
    serde_json::from_slice(&fs::read(path(home, run)).ok()?).ok()
}

pub(crate) fn save(home: &Home, run: RunId, rollout: &Rollout) {
    let write = || -> std::io::Result<()> {
        let mut draft = tempfile::NamedTempFile::new_in(home.run(run))?;
        draft.write_all(&serde_json::to_vec(rollout)?)?;
        draft.persist(path(home, run))?;
        Ok(())
    };
    if let Err(error) = write() {
        tracing::warn!(%error, "the place in Codex's record was not saved");
    }
}

/// Reports what is new, and gives the engine's answer.
pub(crate) fn report(home: &Home, run: RunId, link: &dyn Link) -> Result<Order> {
    let Some(before) = load(home, run) else { return Ok(Order::GoOn) };
    let mut rollout = before.clone();
    let reading = rollout.read();
    let order = if reading == Reading::default() { Order::GoOn } else { link.report(Report::Used(reading))? };
    if rollout != before {
        save(home, run, &rollout);
    }
    Ok(order)
}

/// What has not been reported, for a run's last report.
pub(crate) fn rest(home: &Home, run: RunId) -> Option<Reading> {
    Some(load(home, run)?.read())
}
