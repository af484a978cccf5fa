//! Waking other processes: one FIFO for each waiter, in a folder for its topic.
//!
//! inotify runs out at 128 instances, and a few stopped receivers fill a datagram sender's buffer. FIFOs have neither
//! fault.

use std::{
    fs::{self, File},
    io::{self, ErrorKind, Write},
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
};

use ekiden_schemas::RunId;
use rustix::{fs::OFlags, io::Errno};
use tokio::net::unix::pipe;

use crate::home::{self, Home};

/// What a process waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Topic {
    /// Any new event.
    Changes,
    /// A deadline sooner than those known.
    Timers,
    /// Something for this run's supervisor. Ringing every supervisor at every commit would cost milliseconds.
    Run(RunId),
}

impl Topic {
    fn folder(self, home: &Home) -> PathBuf {
        match self {
            Self::Changes => home.waiters().join("changes"),
            Self::Timers => home.waiters().join("timers"),
            Self::Run(run) => home.run(run).join("waiters"),
        }
    }
}

/// A subscription, which lasts until it is dropped. It must be made inside a Tokio runtime.
pub(crate) struct Waiter {
    path: PathBuf,
    receiver: pipe::Receiver,
    /// With no writer, a FIFO would read as ended for ever.
    _writer: File,
}

impl Waiter {
    pub(super) fn new(home: &Home, topic: Topic) -> io::Result<Self> {
        let folder = topic.folder(home);
        home::make_private(&folder)?;
        let name = format!("{}-{:08x}", std::process::id(), fastrand::u32(..));
        // A FIFO with no reader counts as dead, so it is opened elsewhere and then moved in.
        let (unseen, path) = (folder.with_file_name(&name), folder.join(name));
        make_fifo(&unseen)?;
        let receiver = pipe::OpenOptions::new().open_receiver(&unseen)?;
        let writer = open_for_writing(&unseen)?;
        fs::rename(unseen, &path)?;
        Ok(Self { path, receiver, _writer: writer })
    }

    /// Returns once the topic has been rung since the last return. Cancelling it loses nothing.
    pub(crate) async fn rung(&self) {
        let mut bytes = [0; 512];
        loop {
            if self.receiver.readable().await.is_err() {
                // Only a runtime that is shutting down fails here.
                return std::future::pending().await;
            }
            let mut rung = false;
            while self.receiver.try_read(&mut bytes).is_ok_and(|count| count > 0) {
                rung = true;
            }
            if rung {
                return;
            }
        }
    }
}

impl Drop for Waiter {
    fn drop(&mut self) {
        // The next ring removes it otherwise.
        fs::remove_file(&self.path).ok();
    }
}

/// Never blocks and never fails: a full FIFO has been rung already, and one with no reader is cleared away.
pub(super) fn ring(home: &Home, topic: Topic) {
    for entry in fs::read_dir(topic.folder(home)).into_iter().flatten().flatten() {
        match open_for_writing(&entry.path()).and_then(|mut fifo| fifo.write(&[0])) {
            Err(error) if Errno::from_io_error(&error) == Some(Errno::NXIO) => drop(fs::remove_file(entry.path())),
            Err(error)
                if !matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::NotFound | ErrorKind::BrokenPipe) =>
            {
                tracing::warn!(%error, ?topic, "a waiter could not be woken");
            }
            _ => {}
        }
    }
}

fn open_for_writing(path: &Path) -> io::Result<File> {
    File::options().write(true).custom_flags(OFlags::NONBLOCK.bits().cast_signed()).open(path)
}

#[cfg(not(target_vendor = "apple"))]
fn make_fifo(path: &Path) -> io::Result<()> {
    use rustix::fs::{CWD, Mode, mkfifoat};
    Ok(mkfifoat(CWD, path, Mode::RUSR | Mode::WUSR)?)
}

/// `rustix` has no `mkfifoat` here.
#[cfg(target_vendor = "apple")]
fn make_fifo(path: &Path) -> io::Result<()> {
    let made = std::process::Command::new("/usr/bin/mkfifo").args(["-m", "600"]).arg(path).status()?.success();
    if made { Ok(()) } else { Err(io::Error::other("mkfifo failed")) }
}
