//! The system's table of processes: `/proc` on Linux, and the `sysinfo` crate elsewhere.
//!
//! `ps` would not do: on macOS it is setuid, and a sandbox runs no such program.

use std::fs;

use rustix::process::{Pid, Signal};
use serde::{Deserialize, Serialize};

pub(super) const LINUX: bool = cfg!(target_os = "linux");

/// Names one process of this boot for good, which a pid alone does not.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) struct Identity {
    pub(super) pid: i32,
    /// When it started, in a unit that is good only for comparing.
    pub(super) started: i64,
}

/// A row of the table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Entry {
    pub(super) id: Identity,
    /// 0 at the top.
    pub(super) parent: i32,
    pub(super) zombie: bool,
}

impl Entry {
    #[cfg(target_os = "linux")]
    pub(super) fn of(pid: i32) -> Option<Self> {
        Self::from_stat(&String::from_utf8_lossy(&fs::read(format!("/proc/{pid}/stat")).ok()?))
    }

    #[cfg(target_os = "linux")]
    pub(super) fn all() -> Vec<Self> {
        let folders = fs::read_dir("/proc").into_iter().flatten().flatten();
        folders.filter_map(|folder| Self::of(folder.file_name().to_str()?.parse().ok()?)).collect()
    }

    #[cfg(not(target_os = "linux"))]
    pub(super) fn of(pid: i32) -> Option<Self> {
        Self::from_sysinfo(Some(pid)).pop()
    }

    #[cfg(not(target_os = "linux"))]
    pub(super) fn all() -> Vec<Self> {
        Self::from_sysinfo(None)
    }

    #[cfg(any(test, target_os = "linux"))]
    fn from_stat(stat: &str) -> Option<Self> {
        // The program's name stands in brackets, and may hold anything.
        let (pid, rest) = stat.split_once(" (")?;
        let fields: Vec<_> = rest.rsplit_once(')')?.1.split_whitespace().collect();
        let id = Identity { pid: pid.parse().ok()?, started: fields.get(19)?.parse().ok()? };
        Some(Self { id, parent: fields[1].parse().ok()?, zombie: fields[0] == "Z" })
    }

    /// One process, or all. macOS tells neither the parent nor the start of another user's, so both are then 0.
    #[cfg(any(test, not(target_os = "linux")))]
    fn from_sysinfo(pid: Option<i32>) -> Vec<Self> {
        use sysinfo::{ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System};

        let Ok(mut system) = System::new() else { return Vec::new() };
        let one = pid.map(|pid| [sysinfo::Pid::from_u32(pid.cast_unsigned())]);
        let wanted = one.as_ref().map_or(ProcessesToUpdate::All, |one| ProcessesToUpdate::Some(one));
        system.refresh_processes_specifics(wanted, true, ProcessRefreshKind::nothing().without_tasks());
        let entries = system.processes().values().map(|process| Self {
            id: Identity { pid: process.pid().as_u32().cast_signed(), started: process.start_time().cast_signed() },
            parent: process.parent().map_or(0, |parent| parent.as_u32().cast_signed()),
            zombie: process.status() == ProcessStatus::Zombie,
        });
        entries.collect()
    }
}

impl Identity {
    pub(super) fn is_alive(self) -> bool {
        Entry::of(self.pid).is_some_and(|entry| entry.id == self && !entry.zombie)
    }

    pub(super) fn session(self) -> Option<i32> {
        // `getsid` would give 0 for a session led from outside our pid namespace, which is no `Pid`.
        if LINUX {
            let stat = fs::read(format!("/proc/{}/stat", self.pid)).ok()?;
            return String::from_utf8_lossy(&stat).rsplit_once(')')?.1.split_whitespace().nth(3)?.parse().ok();
        }
        rustix::process::getsid(Some(Pid::from_raw(self.pid)?)).ok().map(Pid::as_raw_pid)
    }

    /// Signals this process, and never another that has been given its pid.
    pub(super) fn signal(self, signal: Signal) {
        let Some(pid) = Pid::from_raw(self.pid) else { return };
        let is_same = || Entry::of(self.pid).is_some_and(|entry| entry.id == self);
        #[cfg(target_os = "linux")]
        if let Ok(handle) = rustix::process::pidfd_open(pid, rustix::process::PidfdFlags::empty()) {
            if is_same() {
                rustix::process::pidfd_send_signal(handle, signal).ok();
            }
            return;
        }
        if is_same() {
            rustix::process::kill_process(pid, signal).ok();
        }
    }

    /// Whether the process was started with all these `NAME=value` variables. Known only on Linux.
    pub(super) fn has_environment(self, variables: &[Vec<u8>]) -> bool {
        let Ok(block) = fs::read(format!("/proc/{}/environ", self.pid)) else { return false };
        variables.iter().all(|wanted| block.split(|&byte| byte == 0).any(|variable| variable == wanted))
    }
}

/// The children of this process, which must have one thread.
pub(super) fn children() -> Vec<Pid> {
    let me = own_pid();
    let pids: Vec<i32> = match fs::read_to_string(format!("/proc/self/task/{me}/children")) {
        Ok(list) => list.split_whitespace().filter_map(|pid| pid.parse().ok()).collect(),
        Err(_) => Entry::all().iter().filter(|entry| entry.parent == me).map(|entry| entry.id.pid).collect(),
    };
    pids.into_iter().filter_map(Pid::from_raw).collect()
}

pub(super) fn own_pid() -> i32 {
    rustix::process::getpid().as_raw_pid()
}

/// Tells this boot from others. Empty where start times are dates, and so need no such help.
pub(super) fn boot() -> String {
    fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default().trim().replace('-', "")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn sysinfo_gives_one_process_as_it_lists_it() {
        let [me] = Entry::from_sysinfo(Some(own_pid()))[..] else { panic!("not one process") };
        assert_eq!(
            (me.id.pid, me.parent, me.zombie),
            (own_pid(), std::os::unix::process::parent_id().cast_signed(), false)
        );
        assert!(Entry::from_sysinfo(None).contains(&me));
        assert_eq!(Entry::from_sysinfo(Some(i32::MAX)), []);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn no_name_shifts_a_field(name in r"[() \nZ1한]{0,15}") {
            let stat = format!("77 ({name}) Z 42 77 77 0 -1 4194560 1 0 0 0 0 0 0 0 20 0 1 0 123456 0 0");
            let entry = Entry { id: Identity { pid: 77, started: 123_456 }, parent: 42, zombie: true };
            prop_assert_eq!(Entry::from_stat(&stat), Some(entry));
            prop_assert_eq!(Entry::from_stat(&stat[..stat.len() - 20]), None);
        }
    }
}
