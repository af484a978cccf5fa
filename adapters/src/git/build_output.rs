//! A clone's build output: freeing it, and passing it on to another clone.

use std::{fs, path::Path};

use rustix::fs::{AtFlags, CWD, Timespec, Timestamps, UTIME_NOW};

use super::{Checkout, Error, Result, command::records, files};
use crate::projects::{self, BUILD_OUTPUT};

impl Checkout {
    /// The ignored folders that a build makes again, from the top.
    pub fn build_folders(&self) -> Result<Vec<String>> {
        let entries = self.ignored_entries()?;
        let folders = entries.iter().filter_map(|entry| entry.strip_suffix('/'));
        let is_built = |folder: &&str| folder.rsplit('/').next().is_some_and(|name| BUILD_OUTPUT.contains(&name));
        Ok(folders
            .filter(is_built)
            .filter(|folder| files::stays_below(self.root(), Path::new(folder)))
            .map(str::to_owned)
            .collect())
    }

    pub fn remove_build_folder(&self, folder: &str) -> Result<()> {
        self.remove_below(Path::new(folder))
    }

    /// Moves the build folders that work at another path into the new folder `to`. Tells whether there was one.
    pub fn give_build_output(&self, to: &Path) -> Result<bool> {
        let mut folders = self.build_folders()?;
        folders.retain(|folder| projects::can_be_moved(&self.root().join(folder)));
        for folder in &folders {
            let place =
                to.join(percent_encoding::utf8_percent_encode(folder, percent_encoding::NON_ALPHANUMERIC).to_string());
            fs::create_dir_all(to).and_then(|()| fs::rename(self.root().join(folder), place)).map_err(Error::at(to))?;
        }
        Ok(!folders.is_empty())
    }

    /// Moves in those folders of [`Self::give_build_output`] that this clone ignores and lacks, and deletes the rest.
    pub fn take_build_output(&self, from: &Path) -> Result<()> {
        // This comes first, so that a kill leaves no output that looks newer than its sources.
        self.touch_tracked_files()?;
        for entry in fs::read_dir(from).map_err(Error::at(from))?.flatten() {
            let name = entry.file_name();
            let folder = percent_encoding::percent_decode(name.as_encoded_bytes()).decode_utf8_lossy();
            let place = self.root().join(&*folder);
            if files::stays_below(self.root(), Path::new(&*folder))
                && place.parent().is_some_and(Path::is_dir)
                && place.symlink_metadata().is_err()
                && self.git("check-ignore --quiet --").arg(format!("{folder}/")).run_or_none()?.is_some()
            {
                fs::rename(entry.path(), &place).map_err(Error::at(&place))?;
            }
        }
        files::remove(from)
    }

    /// Makes every source newer than any output that was built elsewhere, since build tools go by the time.
    pub(super) fn touch_tracked_files(&self) -> Result<()> {
        use std::os::unix::ffi::OsStrExt;
        let now = Timespec { tv_sec: 0, tv_nsec: UTIME_NOW };
        let tracked = self.git("ls-files -z --recurse-submodules").run()?;
        for file in records(&tracked).map(|name| Path::new(std::ffi::OsStr::from_bytes(name))) {
            if files::stays_below(self.root(), file) {
                let times = Timestamps { last_access: now, last_modification: now };
                // A sparse checkout lacks some.
                rustix::fs::utimensat(CWD, self.root().join(file), &times, AtFlags::SYMLINK_NOFOLLOW).ok();
            }
        }
        self.git("update-index -q --refresh").run_or_none().map(drop)
    }
}
