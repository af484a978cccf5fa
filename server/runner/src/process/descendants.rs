//! Keeping track of a process's descendants, where the system cannot make it their subreaper.
//!
//! Agents start each command in a session of its own. Once its parent has died, nothing ties such a command to the
//! agent, so the tree is walked before anything is signalled, and from time to time before that.

use std::{
    collections::HashSet,
    thread,
    time::{Duration, Instant},
};

use rustix::process::Signal;

use super::{
    orphans::end_family,
    table::{Entry, Identity},
};

pub(super) struct Descendants {
    root: i32,
    known: HashSet<Identity>,
}

impl Descendants {
    /// The root must live, or stay unreaped, for as long as this is used.
    pub(super) fn of(root: i32) -> Self {
        Self { root, known: HashSet::new() }
    }

    /// Forgets those that have ended, and adds the children of the others and all in the sessions that they lead.
    pub(super) fn refresh(&mut self) {
        let table: Vec<_> = Entry::all().into_iter().map(|entry| (entry, entry.id.session())).collect();
        self.known = table.iter().map(|(entry, _)| entry.id).filter(|id| self.known.contains(id)).collect();
        let mut pids: HashSet<_> = self.known.iter().map(|id| id.pid).chain([self.root]).collect();
        loop {
            let before = pids.len();
            for (entry, session) in &table {
                let is_kin = pids.contains(&entry.parent) || session.is_some_and(|leader| pids.contains(&leader));
                if is_kin && pids.insert(entry.id.pid) {
                    self.known.insert(entry.id);
                }
            }
            if pids.len() == before {
                return;
            }
        }
    }

    /// Asks all to end, and at the deadline kills those that have not.
    pub(super) fn end(&mut self, deadline: Instant) {
        self.refresh();
        for process in &self.known {
            process.signal(Signal::TERM);
            process.signal(Signal::CONT);
        }
        while Instant::now() < deadline && self.known.iter().any(|process| process.is_alive()) {
            thread::sleep(Duration::from_millis(20));
            self.refresh();
        }
        end_family(self.root, |process| self.known.contains(&process));
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::{
        io::{BufRead, BufReader},
        process::{Command, Stdio},
    };

    use super::*;

    /// The test is no subreaper, so orphans leave its tree just as they leave a keeper's on macOS.
    #[test]
    fn commands_in_sessions_of_their_own_are_ended_after_their_parent_has_died() {
        // The command ignores SIGTERM, and has already left an orphan in its session.
        let command = "trap '' TERM; orphan=$(sleep 60 >/dev/null & echo $!); echo $$ $orphan; exec sleep 60";
        let mut agent = Command::new("sh");
        let mut agent =
            agent.args(["-c", r#"setsid sh -c "$0" & wait"#, command]).stdout(Stdio::piped()).spawn().unwrap();
        let mut stranger = Command::new("sleep").arg("60").spawn().unwrap();
        let pids = BufReader::new(agent.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        let left: Vec<_> = pids.split(' ').map(|pid| Entry::of(pid.parse().unwrap()).unwrap().id).collect();
        assert_eq!(left.iter().map(|process| process.session()).collect::<Vec<_>>(), [Some(left[0].pid); 2]);

        let root = Entry::of(agent.id().cast_signed()).unwrap().id;
        let mut descendants = Descendants::of(root.pid);
        descendants.refresh();
        agent.kill().unwrap();
        while root.is_alive() {
            thread::yield_now();
        }
        descendants.end(Instant::now() + Duration::from_millis(50));

        let was_spared = stranger.try_wait().unwrap().is_none();
        stranger.kill().and_then(|()| stranger.wait()).and_then(|_| agent.wait()).unwrap();
        assert_eq!(left.iter().map(|process| process.is_alive()).collect::<Vec<_>>(), [false; 2]);
        assert!(was_spared);
    }
}
