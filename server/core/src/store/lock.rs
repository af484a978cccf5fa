//! The file lock on which writers queue. SQLite's own busy handler polls, and starves some writers for seconds.

use std::{
    fs::{File, TryLockError},
    io,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc},
    thread::{self, JoinHandle},
    time::Duration,
};

use ekiden_schemas::Code;

use crate::Result;

/// How long to wait for a holder that may have been stopped.
const TIMEOUT: Duration = Duration::from_secs(10);

pub(super) struct WriterLock {
    path: PathBuf,
    file: File,
    stuck_waiter: StuckWaiter,
}

/// The thread whose wait for the lock last timed out. While it still waits, so would any other, so they are refused at
/// once.
#[derive(Clone, Default)]
pub(super) struct StuckWaiter(Arc<Mutex<Option<JoinHandle<()>>>>);

/// Holds the lock until it is dropped.
pub(super) enum Guard<'a> {
    AtOnce(&'a File),
    Queued(File),
}

impl WriterLock {
    pub(super) fn open(path: PathBuf, stuck_waiter: StuckWaiter) -> io::Result<Self> {
        Ok(Self { file: open(&path)?, path, stuck_waiter })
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
        if self.stuck_waiter.is_waiting() {
            return Err(stuck());
        }
        let file = open(&self.path)?;
        let (sender, receiver) = mpsc::sync_channel(1);
        let waiter = thread::Builder::new().stack_size(64 * 1024);
        let waiter = waiter.spawn(move || drop(sender.send(wait(&file).map(|()| Guard::Queued(file)))))?;
        receiver.recv_timeout(TIMEOUT).unwrap_or_else(|_| {
            *self.stuck_waiter.thread() = Some(waiter);
            Err(stuck())
        })
    }
}

impl StuckWaiter {
    /// A moment's grace lets it finish if the lock has only just been freed.
    fn is_waiting(&self) -> bool {
        let is_unfinished = || self.thread().as_ref().is_some_and(|thread| !thread.is_finished());
        is_unfinished() && {
            thread::sleep(Duration::from_millis(200));
            is_unfinished()
        }
    }

    fn thread(&self) -> MutexGuard<'_, Option<JoinHandle<()>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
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
