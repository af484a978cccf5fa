//! Ending what a killed keeper left behind.

use std::{
    collections::HashSet,
    fs,
    os::unix::ffi::OsStrExt,
    thread,
    time::{Duration, Instant},
};

use ekiden_schemas::RunId;
use rustix::process::Signal;

use super::{
    marker::{Marker, is_stale},
    table::{Entry, Identity, boot, own_pid},
};
use crate::home::Home;

/// How long a process may take to die of SIGKILL before we go on without it.
const PATIENCE: Duration = Duration::from_secs(5);

/// Kills the orphans of every dead keeper of this home, waits until they are gone, and removes those keepers'
/// markers. Call it with a `lost` run before its work is tried again.
pub(crate) fn end_orphans(home: &Home, lost: Option<RunId>) {
    for file in fs::read_dir(home.markers()).into_iter().flatten().flatten() {
        let path = file.path();
        let marker = Marker::read(&path);
        // A dying keeper lets go of its run's lock and its marker's at different moments.
        if is_stale(&path) || marker.as_ref().is_some_and(|marker| Some(marker.run) == lost) {
            if let Some(marker) = marker.filter(|marker| marker.boot == boot()) {
                end_those_of(home, &marker);
            }
            fs::remove_file(path).ok();
        }
    }
}

fn end_those_of(home: &Home, marker: &Marker) {
    // These give away a daemon that has left both the agent's tree and its session.
    let variables = [
        [b"EKIDEN_HOME=", home.root().as_os_str().as_bytes()].concat(),
        format!("EKIDEN_RUN={}", marker.run).into_bytes(),
    ];
    end_family(marker.keeper.pid, |process| {
        Some(process) == marker.agent
            || (process.started >= marker.keeper.started && process.has_environment(&variables))
    });
}

/// Kills the processes that `is_known` picks, and their descendants. Once one of them is found in `session`, which
/// shows that its number has not passed to a stranger, the rest of that session goes too. This process is spared.
pub(super) fn end_family(session: i32, is_known: impl Fn(Identity) -> bool) {
    let deadline = Instant::now() + PATIENCE;
    let mut family: Vec<Identity> = Vec::new();
    let mut pids = HashSet::new();
    let mut whole_session = false;
    // Each is stopped first, so that it neither forks nor, by dying, hides whose children its own were.
    loop {
        let before = family.len();
        for Entry { id, parent, .. } in Entry::all() {
            if id.pid == own_pid() || pids.contains(&id.pid) {
                continue;
            }
            let in_session = || id.session() == Some(session);
            if pids.contains(&parent) || is_known(id) || (whole_session && in_session()) {
                id.signal(Signal::STOP);
                whole_session |= in_session();
                pids.insert(id.pid);
                family.push(id);
            }
        }
        if family.len() == before || Instant::now() > deadline {
            break;
        }
    }
    for process in &family {
        process.signal(Signal::KILL);
    }
    let deadline = Instant::now() + PATIENCE;
    while family.iter().any(|process| process.is_alive()) && Instant::now() < deadline {
        thread::sleep(Duration::from_millis(2));
    }
}
