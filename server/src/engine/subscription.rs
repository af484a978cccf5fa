//! The receiving end of a [`Topic`]: a FIFO in its folder.

use std::{
    fs::{self, File},
    io,
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
};

use ekiden_core::store::Topic;
use ekiden_runner::home;
use ekiden_schemas::Home;
use rustix::fs::OFlags;
use tokio::net::unix::pipe;

/// A subscription, which lasts until it is dropped. It must be made inside a Tokio runtime.
pub(super) struct Subscription {
    path: PathBuf,
    receiver: pipe::Receiver,
    /// With no writer, a FIFO would read as ended for ever.
    _writer: File,
}

impl Subscription {
    pub(super) fn new(home: &Home, topic: Topic) -> io::Result<Self> {
        let folder = topic.folder(home);
        home::make_private(&folder)?;
        let name = format!("{}-{:08x}", std::process::id(), fastrand::u32(..));
        // A FIFO with no reader counts as dead, so it is opened elsewhere and then moved in.
        let unseen = folder.with_file_name(&name);
        let path = folder.join(name);
        make_fifo(&unseen)?;
        let receiver = pipe::OpenOptions::new().open_receiver(&unseen)?;
        let writer = File::options().write(true).custom_flags(OFlags::NONBLOCK.bits().cast_signed()).open(&unseen)?;
        fs::rename(unseen, &path)?;
        Ok(Self { path, receiver, _writer: writer })
    }

    /// Returns once the topic has been notified since the last return. Cancelling it loses nothing.
    pub(super) async fn notified(&self) {
        let mut bytes = [0; 512];
        loop {
            if self.receiver.readable().await.is_err() {
                // Only a runtime that is shutting down fails here.
                return std::future::pending().await;
            }
            let mut is_notified = false;
            while self.receiver.try_read(&mut bytes).is_ok_and(|count| count > 0) {
                is_notified = true;
            }
            if is_notified {
                return;
            }
        }
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        // The next notification removes it otherwise.
        fs::remove_file(&self.path).ok();
    }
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
