//! Processes, as `/proc` shows them.

use std::{fs, iter};

use rustix::process::{Pid, Signal, kill_process};
use serde::{Deserialize, Serialize};

use crate::until;

/// A process, with its start time, so that a reused pid is never mistaken for it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Process {
    pub pid: u32,
    started: u64,
}

impl Process {
    /// The live process with this id.
    pub fn of(pid: u32) -> Option<Self> {
        stat(pid).map(|(process, _)| process)
    }

    pub fn current() -> Self {
        Self::of(std::process::id()).expect("/proc shows this process")
    }

    pub fn is_alive(self) -> bool {
        Self::of(self.pid) == Some(self)
    }

    /// Read from `/proc`, since `getsid` panics on session 0, which init and some containers have.
    pub fn leads_session(self) -> bool {
        let stat = self.read("stat");
        stat.rsplit(')').next().and_then(|fields| fields.split_whitespace().nth(3)) == Some(&self.pid.to_string())
    }

    /// Its parent, and so on upwards.
    pub fn ancestors(self) -> Vec<Self> {
        iter::successors(stat(self.pid), |&(_, parent)| stat(parent)).skip(1).map(|(process, _)| process).collect()
    }

    /// Its command line, which is empty once it has ended.
    pub fn arguments(self) -> Vec<String> {
        self.read("cmdline").split_terminator('\0').map(str::to_owned).collect()
    }

    /// One of its files in `/proc`, which is empty once it has ended.
    pub fn read(self, file: &str) -> String {
        String::from_utf8_lossy(&fs::read(format!("/proc/{}/{file}", self.pid)).unwrap_or_default()).into_owned()
    }

    /// Waits for its end.
    #[track_caller]
    pub fn gone(self) {
        until(&format!("the end of {:?}", self.arguments()), || !self.is_alive());
    }

    /// The live processes that started no earlier than this one.
    pub(crate) fn contemporaries(self) -> impl Iterator<Item = Self> {
        let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
        let all = entries.filter_map(|entry| Self::of(entry.file_name().to_str()?.parse().ok()?));
        all.filter(move |other| other.started >= self.started && *other != self)
    }

    /// Signals it, unless it has ended. It must be one of [`World::processes`](crate::World::processes).
    pub fn signal(self, signal: Signal) {
        if let Some(pid) = Pid::from_raw(self.pid.cast_signed()).filter(|_| self.is_alive()) {
            // It may have ended just now.
            _ = kill_process(pid, signal);
        }
    }
}

/// A live process, and its parent's id.
fn stat(pid: u32) -> Option<(Process, u32)> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    let fields: Vec<_> = stat.rsplit_once(')')?.1.split_whitespace().collect();
    if matches!(*fields.first()?, "Z" | "X") {
        return None;
    }
    Some((Process { pid, started: fields.get(19)?.parse().ok()? }, fields.get(1)?.parse().ok()?))
}
