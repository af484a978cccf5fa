//! `.worktreeinclude`: the ignored files, such as `.env`, that a new worktree needs too.

use std::{
    ffi::OsStr,
    fs,
    io::{self, Seek, Write},
    os::unix::{ffi::OsStrExt, fs::symlink},
    path::{Path, PathBuf},
};

use super::{Checkout, Error, Result, command::records};

const LIST: &str = ".worktreeinclude";

impl Checkout {
    /// Copies to `worktree` each file of this checkout that git ignores and that `.worktreeinclude` matches, in the
    /// syntax of `.gitignore`. A file that is already there is kept.
    pub fn copy_included(&self, worktree: &Self) -> Result<()> {
        self.included()?.iter().try_for_each(|name| {
            let from = self.root().join(name);
            copy(&from, &worktree.root().join(name)).map_err(Error::at(&from))
        })
    }

    /// The files that [`Self::copy_included`] copies, relative to the root.
    pub fn included(&self) -> Result<Vec<PathBuf>> {
        if !self.root().join(LIST).is_file() {
            return Ok(Vec::new());
        }
        let listed = self.git("ls-files -z --others --ignored --exclude-from").arg(LIST).run()?;
        let input = tempfile::tempfile().and_then(|mut file| {
            file.write_all(&listed)?;
            file.rewind().map(|()| file)
        });
        let input = input.map_err(Error::at(&std::env::temp_dir()))?;
        let ignored = self.git("check-ignore -z --stdin").stdin(input).ask()?.unwrap_or_default();
        Ok(records(&ignored).map(|name| OsStr::from_bytes(name).into()).collect())
    }
}

fn copy(from: &Path, to: &Path) -> io::Result<()> {
    let kind = from.symlink_metadata()?.file_type();
    // Git lists a nested repository as one folder.
    if kind.is_dir() || to.symlink_metadata().is_ok() {
        return Ok(());
    }
    let folder = to.parent().expect("a file in a worktree has a folder");
    fs::create_dir_all(folder)?;
    if kind.is_symlink() {
        return symlink(fs::read_link(from)?, to);
    }
    // Half a file must not pass for a whole one when this is repeated.
    let partial = folder.join(".ekiden-partial");
    fs::copy(from, &partial)?;
    fs::rename(partial, to)
}
