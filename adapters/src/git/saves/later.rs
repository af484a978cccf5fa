//! The versions that files have had since a save was made. The user may go on working beside an agent, and nothing
//! tells their edits from its own, so every version is kept.

use std::{
    collections::HashMap,
    fs, io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use jiff::Timestamp;

use super::{Content, Limits, Save, restore::have_same_bytes, store, uncommitted::UncommittedWork};
use crate::git::{Error, Result, files};

/// Holds each version at the file's path, with the time of the change added to the name.
const LATER: &str = "later";

impl Save {
    /// Copies each uncommitted file in `folder` that is not as it was saved, unless that version has been copied. Large
    /// files and ignored folders are left out, since nobody types those.
    pub fn keep_later_versions(&self, folder: &Path) -> Result<()> {
        let work = UncommittedWork::in_folder(folder, Limits::WORK)?;
        let saved: HashMap<_, _> =
            self.manifest.files.iter().map(|file| (Path::new(&file.path), &file.content)).collect();
        let ignored = work.ignored.iter().filter_map(|path| path.strip_prefix(&work.root).ok());
        let mut failure = None;
        for path in work.files.iter().map(PathBuf::as_path).chain(ignored) {
            let kept = self.keep_version(&work.root, path, saved.get(path).copied());
            failure = failure.or(kept.map_err(Error::at(path)).err());
        }
        failure.map_or(Ok(()), Err)
    }

    /// The folder in which a person finds them, if there are any.
    pub fn later_versions(&self) -> Option<PathBuf> {
        Some(self.place.join(LATER)).filter(|folder| folder.exists())
    }

    fn keep_version(&self, root: &Path, path: &Path, saved: Option<&Content>) -> io::Result<()> {
        let Some(content @ Content::File { stamp, .. }) = &store::describe(root, path)? else { return Ok(()) };
        let file = root.join(path);
        let found = file.symlink_metadata()?;
        if found.len() > Limits::LARGEST_SETTINGS_FILE || (stamp.is_some() && saved == Some(content)) {
            return Ok(());
        }
        let changed = Timestamp::new(found.ctime(), found.ctime_nsec().try_into().unwrap_or_default());
        let changed = changed.map_err(io::Error::other)?;
        let later = self.place.join(LATER);
        let copy = later.join(path).with_added_extension(changed.strftime("%FT%H%M%S%.3fZ").to_string());
        let is_saved = || have_same_bytes(&self.copies().join(path), &file).unwrap_or(false);
        if copy.exists() || is_saved() {
            return Ok(());
        }
        fs::create_dir_all(copy.parent().unwrap_or(&later))?;
        let mut draft = tempfile::NamedTempFile::new_in(&self.place)?;
        io::copy(&mut files::open_no_follow(&file)?, &mut draft)?;
        draft.persist(copy)?;
        Ok(())
    }
}
