//! The keeper: it starts one program, and sees to it that no descendant outlives it or the supervisor.
//!
//! It has one thread, and signals only its own unreaped children and their groups. Their pids cannot have been
//! reused, so it never hits a stranger. Where it cannot adopt orphans, it also ends the [`Descendants`] that it has seen.

use std::{
    collections::HashSet,
    io::{self, BufRead, BufReader, Read, Write},
    os::{
        fd::{AsFd, OwnedFd},
        unix::{net::UnixStream, process::CommandExt},
    },
    path::Path,
    process::{Command, Stdio},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    thread,
    time::{Duration, Instant},
};

use ekiden_schemas::{Home, RunId};
use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    io::Errno,
    process::{self, Pid, Signal, WaitOptions},
};
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGTERM};

use super::{
    RunLock, cannot_run,
    descendants::Descendants,
    marker::HeldMarker,
    table::{self, LINUX},
    wire::{self, KeeperReport, Launch, Program},
};

/// The time between SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_secs(2);

/// After this long, what is left cannot be killed: it belongs to another user, or is stuck in the kernel.
pub(super) const GIVE_UP: Duration = Duration::from_secs(15);

/// How often descendants are looked for, where they cannot be adopted.
const WALK_INTERVAL: Timespec = Timespec { tv_sec: 1, tv_nsec: 0 };

/// The keeper's `main`.
pub(super) fn keep(home: &Home, run: RunId) -> io::Result<()> {
    process::setsid()?;
    // Started as `/proc/self/exe`, we would be listed as "exe".
    std::fs::write("/proc/self/comm", "ekiden").ok();
    let socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let pipes = wire::receive_pipes(&socket)?;
    close_fds::set_fds_cloexec(3, &[]);
    let mut incoming = BufReader::new(&socket);
    let mut launch = String::new();
    incoming.read_line(&mut launch)?;
    let Launch { program, supervisor, binary } = serde_json::from_str(&launch)?;
    let is_orphaned = || std::os::unix::process::parent_id() != supervisor;

    let signals = Signals::catch()?;
    let lock = RunLock::take(home, run)?;
    // Looked at only now: with the lock held, the run cannot be found lost and tried again behind our back.
    let hung_up = is_orphaned() || run_program(home, run, &program, pipes, &mut incoming, &signals)?;

    // A dying supervisor closes its socket a moment before it lets go of the run's lock and its children.
    let deadline = Instant::now() + GRACE;
    while hung_up && !is_orphaned() && Instant::now() < deadline {
        thread::sleep(Duration::from_millis(1));
    }
    // Whoever signalled us wants ekiden stopped, not the work tried again.
    if !is_orphaned() || signals.told_to_stop() {
        return Ok(());
    }
    adopt_orphans(false)?;
    drop(lock);
    let mut recover = Command::new(&binary);
    Err(cannot_run(binary.as_ref(), &recover.arg("--home").arg(home.root()).arg("tend").stdin(Stdio::null()).exec()))
}

/// Runs the program until no descendant is left, and tells whether the supervisor hung up.
fn run_program(
    home: &Home,
    run: RunId,
    program: &Program,
    pipes: [OwnedFd; 3],
    incoming: &mut BufReader<&UnixStream>,
    signals: &Signals,
) -> io::Result<bool> {
    let mut socket = *incoming.get_ref();
    let mut report = |report: KeeperReport| wire::line(&report).and_then(|line| socket.write_all(&line)).is_ok();
    adopt_orphans(true)?;
    let mut marker = HeldMarker::new(home, run)?;
    let mut tree = match start(program, pipes) {
        Ok(agent) => Tree { agent, status: None, descendants: (!LINUX).then(|| Descendants::of(table::own_pid())) },
        Err(failure) => {
            marker.remove();
            return Ok(!report(failure));
        }
    };
    // Without the note, the agent of a killed keeper can still be known by its environment.
    marker.note_agent(tree.agent.as_raw_pid()).ok();
    let mut hung_up = !report(KeeperReport::Started);
    while !hung_up && tree.reap() && tree.status.is_none() && !signals.told_to_stop() {
        tree.walk();
        let timeout = tree.descendants.is_some().then_some(&WALK_INTERVAL);
        if !incoming.buffer().is_empty() || signals.wait(Some(incoming.get_ref()), timeout) {
            hung_up = !matches!(incoming.read(&mut [0]), Ok(1));
            break;
        }
    }
    if tree.end(signals) {
        marker.remove();
    }
    Ok(!report(KeeperReport::Ended(tree.status.unwrap_or(Signal::KILL.as_raw()))) || hung_up)
}

fn start(program: &Program, [stdin, stdout, stderr]: [OwnedFd; 3]) -> Result<Pid, KeeperReport> {
    let Some((name, arguments)) = program.command.split_first() else {
        return Err(KeeperReport::NotStarted { errno: None, reason: "the command is empty".into() });
    };
    let cwd = Path::new(&program.cwd);
    if !cwd.is_dir() {
        return Err(KeeperReport::NotStarted { errno: None, reason: format!("the folder {} is gone", cwd.display()) });
    }
    let mut command = Command::new(name);
    command.args(arguments).current_dir(cwd).env_clear().envs(program.env.iter().cloned());
    match command.stdin(stdin).stdout(stdout).stderr(stderr).process_group(0).spawn() {
        Ok(child) => Ok(Pid::from_child(&child)),
        Err(cause) => Err(KeeperReport::NotStarted {
            errno: cause.raw_os_error(),
            reason: cannot_run(name.as_ref(), &cause).to_string(),
        }),
    }
}

/// Whether descendants that lose their parent become our children. Only Linux can do that.
#[cfg_attr(not(target_os = "linux"), expect(unused_variables, clippy::unnecessary_wraps, reason = "Linux only"))]
fn adopt_orphans(adopt: bool) -> io::Result<()> {
    #[cfg(target_os = "linux")]
    process::set_child_subreaper(adopt.then(process::getpid))?;
    Ok(())
}

/// The program and its descendants.
struct Tree {
    agent: Pid,
    status: Option<i32>,
    /// None where orphans become our children.
    descendants: Option<Descendants>,
}

impl Tree {
    fn walk(&mut self) {
        if let Some(descendants) = &mut self.descendants {
            descendants.refresh();
        }
    }

    /// Reaps the children that have ended, and tells whether any is left.
    fn reap(&mut self) -> bool {
        loop {
            match process::wait(WaitOptions::NOHANG) {
                Ok(Some((pid, status))) if pid == self.agent => self.status = self.status.or(Some(status.as_raw())),
                Ok(Some(_)) | Err(Errno::INTR) => {}
                Ok(None) => return true,
                Err(_) => return false,
            }
        }
    }

    /// Ends every descendant, and tells whether that worked. Each death hands us the next generation.
    fn end(&mut self, signals: &Signals) -> bool {
        let began = Instant::now();
        let mut warned = HashSet::new();
        while self.reap() {
            if began.elapsed() > GIVE_UP {
                return false;
            }
            self.walk();
            for child in table::children() {
                let group = process::getpgid(Some(child)).ok().filter(|&group| group != process::getpid());
                let send = |signal| match group {
                    Some(group) => process::kill_process_group(group, signal).ok(),
                    None => process::kill_process(child, signal).ok(),
                };
                if began.elapsed() > GRACE {
                    send(Signal::KILL);
                } else if warned.insert(group.unwrap_or(child)) {
                    send(Signal::TERM);
                    send(Signal::CONT);
                }
            }
            // No signal tells us of an adoption.
            signals.wait(None, Some(&Timespec { tv_sec: 0, tv_nsec: 20_000_000 }));
        }
        if let Some(descendants) = &mut self.descendants {
            descendants.end(began + GRACE);
        }
        true
    }
}

/// Signals as something to wait for.
struct Signals {
    receiver: UnixStream,
    stop: Arc<AtomicBool>,
}

impl Signals {
    fn catch() -> io::Result<Self> {
        let (receiver, sender) = UnixStream::pair()?;
        receiver.set_nonblocking(true)?;
        let stop = Arc::default();
        for signal in [SIGCHLD, SIGHUP, SIGINT, SIGTERM] {
            if signal != SIGCHLD {
                signal_hook::flag::register(signal, Arc::clone(&stop))?;
            }
            signal_hook::low_level::pipe::register(signal, sender.try_clone()?)?;
        }
        Ok(Self { receiver, stop })
    }

    fn told_to_stop(&self) -> bool {
        self.stop.load(Ordering::SeqCst)
    }

    /// Sleeps until a signal comes, time is up or `socket` can be read, and tells whether it can.
    fn wait(&self, socket: Option<&UnixStream>, timeout: Option<&Timespec>) -> bool {
        let sources = [&self.receiver].into_iter().chain(socket);
        let mut sources: Vec<_> = sources.map(|source| PollFd::new(source, PollFlags::IN)).collect();
        // The signal that interrupts it is one that we are waiting for.
        poll(&mut sources, timeout).ok();
        while (&self.receiver).read(&mut [0; 64]).is_ok_and(|count| count > 0) {}
        sources.get(1).is_some_and(|socket| !socket.revents().is_empty())
    }
}
