//! The versions that files have had since a save was made. The user may go on working beside an agent, and nothing
//! tells their edits from its own, so every version is kept.

use std::{
    collections::HashMap,
    fs::{self, File},
    io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use jiff::Timestamp;

use super::{Limits, Save, restore::have_same_bytes, uncommitted::UncommittedWork};
use crate::git::{Error, Result, files};

/// Holds each version at the file's path, with the time of the change added to the name.
const LATER: &str = "later";
/// Its time is when the folder was last looked through.
const LOOKED: &str = "looked";
/// A file's time may lag the clock.
const TIME_MARGIN: Duration = Duration::from_secs(2);
/// What is copied at one look. More than that is a program's output.
const AT_ONCE: Limits = Limits { files: 200, bytes: 16 << 20 };

/// A file that has changed since the last look.
struct Changed<'a> {
    path: &'a Path,
    bytes: u64,
    copy: PathBuf,
}

impl Save {
    /// Copies each uncommitted file in `folder` that has changed since the last call. Large files and ignored folders are
    /// left out, since nobody types those.
    pub fn keep_later_versions(&self, folder: &Path) -> Result<()> {
        let (looked, began) = (self.place.join(LOOKED), SystemTime::now());
        let since = looked.metadata().and_then(|found| found.modified()).unwrap_or(SystemTime::UNIX_EPOCH);
        let work = UncommittedWork::in_folder(folder, Limits::NONE)?;
        let ignored = work.ignored.iter().filter_map(|path| path.strip_prefix(&work.root).ok());
        let paths = work.files.iter().map(PathBuf::as_path).chain(ignored);
        let mut changed: Vec<_> = paths.filter_map(|path| self.change_to(&work.root, path, since)).collect();

        // A person changes few files in a folder at a time, so theirs come first.
        let mut in_folder = HashMap::<_, usize>::new();
        for file in &changed {
            *in_folder.entry(file.path.parent()).or_default() += 1;
        }
        changed.sort_by_key(|file| (in_folder[&file.path.parent()], file.path.iter().count(), file.bytes));
        let (mut room, mut failure) = (AT_ONCE.bytes, None);
        for Changed { path, bytes, copy } in changed.into_iter().take(AT_ONCE.files) {
            let Some(left) = room.checked_sub(bytes) else { continue };
            room = left;
            failure = failure.or(self.copy_whole(&work.root.join(path), &copy).map_err(Error::at(path)).err());
        }
        self.note_look(began)?;
        failure.map_or(Ok(()), Err)
    }

    pub(super) fn note_look(&self, began: SystemTime) -> Result<()> {
        let looked = self.place.join(LOOKED);
        File::create(&looked).and_then(|file| file.set_modified(began - TIME_MARGIN)).map_err(Error::at(&looked))
    }

    /// The folder in which a person finds them, if there are any.
    pub fn later_versions(&self) -> Option<PathBuf> {
        Some(self.place.join(LATER)).filter(|folder| folder.exists())
    }

    fn change_to<'a>(&self, root: &Path, path: &'a Path, since: SystemTime) -> Option<Changed<'a>> {
        let file = root.join(path);
        let found = file.symlink_metadata().ok().filter(fs::Metadata::is_file)?;
        let at = Timestamp::new(found.ctime(), found.ctime_nsec().try_into().ok()?).ok()?;
        if SystemTime::UNIX_EPOCH + at.as_duration().unsigned_abs() < since
            || found.len() > Limits::LARGEST_SETTINGS_FILE
            || !files::stays_below(root, path)
        {
            return None;
        }
        let copy = self.place.join(LATER).join(path).with_added_extension(at.strftime("%FT%H%M%S%.3fZ").to_string());
        let is_saved = copy.exists() || have_same_bytes(&self.copies().join(path), &file).unwrap_or(false);
        (!is_saved).then_some(Changed { path, bytes: found.len(), copy })
    }

    fn copy_whole(&self, file: &Path, copy: &Path) -> io::Result<()> {
        fs::create_dir_all(copy.parent().unwrap_or(&self.place))?;
        let mut draft = tempfile::NamedTempFile::new_in(&self.place)?;
        io::copy(&mut files::open_no_follow(file)?, &mut draft)?;
        draft.persist(copy)?;
        Ok(())
    }
}
