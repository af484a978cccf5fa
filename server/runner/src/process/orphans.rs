//! Ending what a killed keeper left behind.

use std::{
    collections::HashSet,
    fs::{self, File},
    os::unix::ffi::OsStrExt,
    thread,
    time::{Duration, Instant},
};

use ekiden_schemas::{Home, RunId};
use rustix::process::Signal;

use super::{
    is_lost,
    marker::{Marker, is_held},
    table::{Entry, Identity, boot, own_pid},
};

/// How long a process may take to die of SIGKILL before we go on without it.
const TIMEOUT: Duration = Duration::from_secs(5);

/// Kills the orphans of every dead keeper of this home, waits until they are gone, and removes those keepers'
/// markers. Call it with a `lost` run before its work is tried again.
pub(crate) fn end_orphans(home: &Home, lost: Option<RunId>) {
    // One sweep at a time: a slow one could otherwise take the run's next attempt for the orphans of its last.
    let Ok(_turn) = File::open(home.markers()).and_then(|folder| folder.lock().map(|()| folder)) else { return };
    for file in fs::read_dir(home.markers()).into_iter().flatten().flatten() {
        let path = file.path();
        let run = Marker::read(&path).map(|marker| marker.run).filter(|&run| Some(run) == lost);
        // A dying keeper may let go of its run's lock a moment before its marker's.
        let deadline = Instant::now() + TIMEOUT;
        while is_held(&path) && run.is_some_and(|run| is_lost(home, run)) && Instant::now() < deadline {
            thread::sleep(Duration::from_millis(1));
        }
        if !is_held(&path) {
            if let Some(marker) = Marker::read(&path).filter(|marker| marker.boot == boot()) {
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
    let deadline = Instant::now() + TIMEOUT;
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
    let deadline = Instant::now() + TIMEOUT;
    while family.iter().any(|process| process.is_alive()) && Instant::now() < deadline {
        thread::sleep(Duration::from_millis(2));
    }
}
