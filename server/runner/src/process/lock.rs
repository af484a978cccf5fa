//! A run is alive while some process holds its lock. That needs no pid, and is still true after a reboot.

use std::{fs::File, io};

use ekiden_schemas::{Home, RunId};

use crate::home::make_private;

/// A share of a run's lock. It is given up by closing and never by unlocking, which would also take it from every
/// process that it was handed to.
#[derive(Debug)]
pub struct RunLock {
    pub(super) run: RunId,
    pub(super) file: File,
}

impl RunLock {
    /// Makes the run's folder and takes a share. Do this before the commit that marks the run as running, or another
    /// process could find it lost at once.
    pub fn take(home: &Home, run: RunId) -> io::Result<Self> {
        make_private(&home.run(run))?;
        let file = File::options().read(true).append(true).create(true).open(home.run_lock(run))?;
        file.lock_shared()?;
        Ok(Self { run, file })
    }
}

/// Whether no process holds the run's lock. In doubt, as when we are out of descriptors, it is not lost.
pub fn is_lost(home: &Home, run: RunId) -> bool {
    match File::options().append(true).open(home.run_lock(run)) {
        // Unlocked by name, since a child that another thread is starting has a copy of the descriptor for a moment.
        Ok(file) => file.try_lock().is_ok() && file.unlock().is_ok(),
        Err(error) => error.kind() == io::ErrorKind::NotFound,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_run_is_lost_only_when_every_share_is_gone() {
        let scratch = tempfile::tempdir().unwrap();
        let (home, run) = (Home::at(scratch.path().into()), RunId(1));
        assert!(is_lost(&home, run));
        let (first, second) = (RunLock::take(&home, run).unwrap(), RunLock::take(&home, run).unwrap());
        first.file.unlock().unwrap();
        assert!(!is_lost(&home, run));
        second.file.unlock().unwrap();
        assert!(is_lost(&home, run));
    }
}
