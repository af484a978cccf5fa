//! Markers: each keeper leaves a file in the home, named for its process, by which its descendants know their run.
//!
//! Agents strip the environment of what they start, so a variable alone could not tell them.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
};

use ekiden_schemas::{Home, RunId};
use serde::{Deserialize, Serialize};

use super::table::{Entry, Identity, boot, own_pid};
use crate::home::make_private;

/// The run of this home that this process descends from.
pub fn enclosing_run(home: &Home) -> Option<RunId> {
    fs::read_dir(home.markers()).ok()?.next()?.ok()?;
    let boot = boot();
    // An ancestor that dies during a walk breaks the chain. Its children then have a new parent, so walk again.
    (0..50).find_map(|_| walk(home, &boot).ok()).flatten()
}

struct BrokenChain;

fn walk(home: &Home, boot: &str) -> Result<Option<RunId>, BrokenChain> {
    let mut child = Entry::of(own_pid()).ok_or(BrokenChain)?;
    while child.parent != 0 {
        let parent = Entry::of(child.parent).filter(|parent| parent.id.started <= child.id.started);
        child = parent.ok_or(BrokenChain)?;
        if let Some(marker) = Marker::read(&path(home, boot, child.id)) {
            return Ok(Some(marker.run));
        }
    }
    Ok(None)
}

/// What a marker says. Its file holds one line of JSON for each state, and the last whole one counts.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Marker {
    pub(super) run: RunId,
    pub(super) boot: String,
    pub(super) keeper: Identity,
    pub(super) agent: Option<Identity>,
}

impl Marker {
    pub(super) fn read(path: &Path) -> Option<Self> {
        fs::read_to_string(path).ok()?.lines().rev().find_map(|line| serde_json::from_str(line).ok())
    }
}

/// A keeper's own marker, which stays locked for as long as the keeper lives.
pub(super) struct HeldMarker {
    marker: Marker,
    path: PathBuf,
    file: File,
}

impl HeldMarker {
    pub(super) fn new(home: &Home, run: RunId) -> io::Result<Self> {
        let keeper = Entry::of(own_pid()).ok_or_else(|| io::Error::other("cannot read the table of processes"))?.id;
        let marker = Marker { run, boot: boot(), keeper, agent: None };
        let path = path(home, &marker.boot, keeper);
        // Made elsewhere, so that it is never seen unlocked and taken for a dead keeper's.
        let draft = home.run(run).join(format!("keeper-{}", keeper.pid));
        let mut posted = Self { marker, path, file: File::create(&draft)? };
        posted.file.lock()?;
        posted.append()?;
        make_private(&home.markers())?;
        fs::rename(draft, &posted.path)?;
        Ok(posted)
    }

    pub(super) fn note_agent(&mut self, pid: i32) -> io::Result<()> {
        self.marker.agent = Entry::of(pid).map(|entry| entry.id);
        self.append()
    }

    /// Says that no descendant is left. A marker that is only dropped stays, and leads to the orphans.
    pub(super) fn remove(self) {
        fs::remove_file(self.path).ok();
    }

    fn append(&mut self) -> io::Result<()> {
        self.file.write_all((serde_json::to_string(&self.marker)? + "\n").as_bytes())
    }
}

/// Whether the marker's keeper lives. In doubt it does.
pub(super) fn is_held(path: &Path) -> bool {
    File::open(path)
        .map_or_else(|error| error.kind() != io::ErrorKind::NotFound, |file| file.try_lock_shared().is_err())
}

fn path(home: &Home, boot: &str, keeper: Identity) -> PathBuf {
    home.markers().join(format!("{}-{}-{boot}", keeper.pid, keeper.started))
}
