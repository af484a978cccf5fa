//! The file lock on which writers queue. SQLite's own busy handler polls, and starves some writers for seconds.

use std::{
    fs::{File, TryLockError},
    io,
    path::{Path, PathBuf},
    sync::{
        Arc, Mutex, MutexGuard, OnceLock, PoisonError,
        mpsc::{self, RecvTimeoutError},
    },
    thread::{self, JoinHandle},
    time::{Duration, Instant, SystemTime},
};

use ekiden_schemas::{Code, Home};

use crate::Result;

/// How long to wait for a holder that has no heartbeat, and so may have been stopped.
const TIMEOUT: Duration = Duration::from_secs(10);
const HEARTBEAT: Duration = Duration::from_secs(1);

/// How long a process waits for another writer.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Patience {
    /// For as long as that writer is seen to be at work.
    #[default]
    WhileAtWork,
    /// The same, but past this time no longer than for one that is stopped.
    Until(Instant),
    /// Even if that writer is stopped, or is another program. This is for work that could not be done again.
    Unlimited,
}

pub(super) struct WriterLock {
    path: PathBuf,
    file: File,
    waiting: Arc<Waiting>,
}

/// What all of a process's waits for the lock share.
#[derive(Default)]
pub(super) struct Waiting {
    pub(super) patience: OnceLock<Patience>,
    /// The thread whose wait last timed out. While it still waits, so would any other, so they are refused at once.
    stuck_thread: Mutex<Option<JoinHandle<()>>>,
}

/// Holds the lock until it is dropped.
pub(super) enum Guard<'a> {
    AtOnce(&'a File),
    Queued(File),
}

impl WriterLock {
    pub(super) fn open(path: PathBuf, waiting: Arc<Waiting>) -> io::Result<Self> {
        Ok(Self { file: open(&path)?, path, waiting })
    }

    pub(super) fn exclusive(&self) -> Result<Guard<'_>> {
        self.take(File::try_lock, File::lock)
    }

    pub(super) fn shared(&self) -> Result<Guard<'_>> {
        self.take(File::try_lock_shared, File::lock_shared)
    }

    fn take(
        &self,
        attempt: fn(&File) -> Result<(), TryLockError>,
        wait: fn(&File) -> io::Result<()>,
    ) -> Result<Guard<'_>> {
        let guard = match attempt(&self.file) {
            Ok(()) => Ok(Guard::AtOnce(&self.file)),
            Err(TryLockError::WouldBlock) => self.queue(wait),
            Err(TryLockError::Error(error)) => Err(error),
        };
        guard.map_err(|error| {
            let path = self.path.display();
            Code::Unavailable.because(format!("{path} could not be locked: {error}. Nothing was changed."))
        })
    }

    /// `flock` has no time-out, so a thread waits on a descriptor of its own, and lets go if we have given up.
    fn queue(&self, wait: fn(&File) -> io::Result<()>) -> io::Result<Guard<'static>> {
        let stuck = || {
            io::Error::other(format!(
                "another ekiden process has held it for over {} s. If that one is stopped, resume or end it, then \
                 repeat the call",
                TIMEOUT.as_secs()
            ))
        };
        let patience = self.waiting.patience();
        if patience != Patience::Unlimited && self.waiting.is_stuck() {
            return Err(stuck());
        }
        let file = open(&self.path)?;
        let (sender, receiver) = mpsc::sync_channel(1);
        let waiter = thread::Builder::new().stack_size(64 * 1024);
        let waiter = waiter.spawn(move || drop(sender.send(wait(&file).map(|()| Guard::Queued(file)))))?;
        let read_heartbeat = || self.file.metadata().and_then(|metadata| metadata.modified()).ok();
        let mut heartbeat = read_heartbeat();
        let mut last_seen = Instant::now();
        while patience == Patience::Unlimited || last_seen.elapsed() < TIMEOUT {
            match receiver.recv_timeout(HEARTBEAT) {
                Ok(guard) => return guard,
                Err(RecvTimeoutError::Disconnected) => break,
                Err(RecvTimeoutError::Timeout) => {}
            }
            let is_too_late = matches!(patience, Patience::Until(deadline) if Instant::now() > deadline);
            if std::mem::replace(&mut heartbeat, read_heartbeat()) != heartbeat && !is_too_late {
                last_seen = Instant::now();
            }
        }
        *self.waiting.thread() = Some(waiter);
        Err(stuck())
    }
}

/// Touches the lock's file until it is dropped, so that other writers go on waiting for a long transaction.
pub(super) struct Heartbeat {
    _stop: mpsc::Sender<()>,
}

impl Heartbeat {
    /// Only the lock's holder may start one.
    pub(super) fn start(home: &Home) -> Self {
        let (stop, stopped) = mpsc::channel();
        let started = open(&home.writer_lock()).and_then(|file| {
            thread::Builder::new().spawn(move || {
                while stopped.recv_timeout(HEARTBEAT) == Err(RecvTimeoutError::Timeout) {
                    file.set_modified(SystemTime::now()).ok();
                }
            })
        });
        if let Err(error) = started {
            tracing::warn!(%error, "other writers may take this one for stopped");
        }
        Self { _stop: stop }
    }
}

impl Waiting {
    pub(super) fn patience(&self) -> Patience {
        self.patience.get().copied().unwrap_or_default()
    }

    /// A moment's grace lets the stuck thread finish if the lock has only just been freed.
    fn is_stuck(&self) -> bool {
        let is_unfinished = || self.thread().as_ref().is_some_and(|thread| !thread.is_finished());
        is_unfinished() && {
            thread::sleep(Duration::from_millis(200));
            is_unfinished()
        }
    }

    fn thread(&self) -> MutexGuard<'_, Option<JoinHandle<()>>> {
        self.stuck_thread.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Guard<'_> {
    fn drop(&mut self) {
        // Closing would not be enough while a process that we are starting still shares the descriptor.
        let unlocked = match self {
            Self::AtOnce(file) => file.unlock(),
            Self::Queued(file) => file.unlock(),
        };
        if let Err(error) = unlocked {
            tracing::error!(%error, "the writer lock could not be released");
        }
    }
}

fn open(path: &Path) -> io::Result<File> {
    File::options().create(true).append(true).open(path)
}
