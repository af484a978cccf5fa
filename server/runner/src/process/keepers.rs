//! The supervisor's side of its keepers.

use std::{
    io,
    os::{
        fd::{AsFd, OwnedFd},
        unix::process::{CommandExt, ExitStatusExt},
    },
    path::Path,
    process::{ExitStatus, Stdio},
    sync::{Mutex, MutexGuard, PoisonError},
};

use ekiden_schemas::{Home, RunId};
use futures_util::{FutureExt, future::BoxFuture};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::{UnixStream, unix::pipe},
    process::{Child, Command},
    sync::oneshot,
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use super::{
    binary, cannot_run, end_orphans,
    keeper::GIVE_UP,
    log, ourselves,
    table::LINUX,
    wire::{self, KeeperReport, Launch, Program},
};

/// Starts the programs of one run, each under a keeper of its own. The process must hold the run's lock.
pub(crate) struct Keepers {
    home: Home,
    run: RunId,
    watchers: TaskTracker,
    /// Cancelled to end the programs that have been started so far, and then replaced.
    ending: Mutex<CancellationToken>,
}

/// A program that has started.
pub(crate) struct RunningProgram {
    pub(crate) stdin: pipe::Sender,
    pub(crate) stdout: pipe::Receiver,
    pub(crate) stderr: pipe::Receiver,
    /// How the program ended, once no descendant is left. An error means that its keeper was killed, and its orphans
    /// have been ended. Dropping this ends the program: SIGTERM, then SIGKILL after a short grace.
    pub(crate) exit: BoxFuture<'static, io::Result<ExitStatus>>,
}

impl Keepers {
    pub(crate) fn new(home: Home, run: RunId) -> Self {
        let watchers = TaskTracker::new();
        // A closed tracker still takes tasks, and its `wait` returns whenever it has none.
        watchers.close();
        Self { home, run, watchers, ending: Mutex::default() }
    }

    /// Starts a program. An error means that it is not running, and says why.
    pub(crate) async fn start(&self, program: Program) -> io::Result<RunningProgram> {
        let ((its_stdin, stdin), (stdout, its_stdout), (stderr, its_stderr)) = (io::pipe()?, io::pipe()?, io::pipe()?);
        let (socket, its_socket) = std::os::unix::net::UnixStream::pair()?;
        wire::send_pipes(&socket, [its_stdin.as_fd(), its_stdout.as_fd(), its_stderr.as_fd()])?;
        drop((its_stdin, its_stdout, its_stderr));
        socket.set_nonblocking(true)?;
        let socket = UnixStream::from_std(socket)?;
        let launch = wire::line(&Launch { program, supervisor: std::process::id(), binary: binary().into() })?;
        let keeper = Keeper { home: self.home.clone(), child: self.spawn(its_socket.into())?, socket };

        // The watcher owns the keeper from the first, so dropping this future at any point leaves nothing running.
        let ending = self.ending().child_token();
        let end_on_drop = ending.clone().drop_guard();
        let (started, has_started) = oneshot::channel();
        let watcher = self.watchers.spawn(keeper.watch(launch, started, ending));
        let exit = async move {
            let _end_on_drop = end_on_drop;
            watcher.await?
        };
        if has_started.await.is_err() {
            return Err(exit.await.err().unwrap_or_else(|| io::Error::other("the program was ended as it started")));
        }
        Ok(RunningProgram {
            stdin: pipe::Sender::from_owned_fd(stdin.into())?,
            stdout: pipe::Receiver::from_owned_fd(stdout.into())?,
            stderr: pipe::Receiver::from_owned_fd(stderr.into())?,
            exit: exit.boxed(),
        })
    }

    /// Ends every program that was started, and waits until nothing is left of them. Others may be started afterwards.
    pub(crate) async fn end_all(&self) {
        std::mem::take(&mut *self.ending()).cancel();
        self.watchers.wait().await;
    }

    fn ending(&self) -> MutexGuard<'_, CancellationToken> {
        self.ending.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn spawn(&self, socket: OwnedFd) -> io::Result<Child> {
        // The keeper must speak our version of the wire, even if the binary has been replaced.
        let program = if LINUX { Path::new("/proc/self/exe") } else { binary() };
        let mut command = ourselves(program, &self.home, "keep", self.run);
        command.arg0(binary()).stdin(socket).stdout(Stdio::null()).stderr(log(&self.home, self.run)?);
        Command::from(command).spawn().map_err(|cause| cannot_run(binary(), &cause))
    }
}

struct Keeper {
    home: Home,
    child: Child,
    socket: UnixStream,
}

impl Keeper {
    async fn watch(
        mut self,
        launch: Vec<u8>,
        started: oneshot::Sender<()>,
        ending: CancellationToken,
    ) -> io::Result<ExitStatus> {
        let mut started = Some(started);
        let last = self.converse(&launch, &mut started, &ending).await;
        if last.is_none() {
            // The program may have run, and nothing says that it cannot, so this is no failure to start.
            announce(&mut started);
            self.child.start_kill().ok();
        }
        let keeper_status = self.child.wait().await?;
        match last {
            Some(KeeperReport::Ended(status)) => Ok(ExitStatus::from_raw(status)),
            Some(KeeperReport::NotStarted { errno, reason }) => {
                let kind = errno.map_or(io::ErrorKind::Other, |errno| io::Error::from_raw_os_error(errno).kind());
                Err(io::Error::new(kind, reason))
            }
            Some(KeeperReport::Started) | None => {
                tokio::task::spawn_blocking(move || end_orphans(&self.home, None)).await?;
                Err(io::Error::other(format!("its keeper process was lost ({keeper_status})")))
            }
        }
    }

    /// The keeper's last report, or none if it died or stopped answering.
    async fn converse(
        &mut self,
        launch: &[u8],
        started: &mut Option<oneshot::Sender<()>>,
        ending: &CancellationToken,
    ) -> Option<KeeperReport> {
        self.socket.write_all(launch).await.ok()?;
        let (reader, mut writer) = self.socket.split();
        let mut lines = BufReader::new(reader).lines();
        let listen = async {
            let mut next = async || serde_json::from_str(&lines.next_line().await.ok()??).ok();
            match next().await? {
                KeeperReport::Started => {
                    announce(started);
                    next().await
                }
                other => Some(other),
            }
        };
        let end = async {
            ending.cancelled().await;
            writer.write_all(b"!").await.ok();
            tokio::time::sleep(GIVE_UP).await;
        };
        tokio::select! {
            biased;
            report = listen => report,
            () = end => None,
        }
    }
}

fn announce(started: &mut Option<oneshot::Sender<()>>) {
    if let Some(started) = started.take() {
        started.send(()).ok();
    }
}
