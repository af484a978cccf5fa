//! Reading and writing in folders where an agent may have put a link or a pipe in any file's place.

use std::{
    fs::{self, File},
    io::{self, Read, Write},
    os::unix::fs::symlink,
    path::{Component, Path},
};

use rustix::fs::{Mode, OFlags};

use super::{Error, Result, command::read_all};

/// Opens a regular file. Opening a pipe in the usual way would wait for ever.
pub(super) fn open(path: &Path) -> io::Result<File> {
    open_regular(path, OFlags::empty())
}

/// Opens a regular file, and fails if the last part of `path` is a symbolic link.
pub(super) fn open_no_follow(path: &Path) -> io::Result<File> {
    open_regular(path, OFlags::NOFOLLOW)
}

fn open_regular(path: &Path, flags: OFlags) -> io::Result<File> {
    let file =
        File::from(rustix::fs::open(path, flags | OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC, Mode::empty())?);
    if file.metadata()?.is_file() { Ok(file) } else { Err(io::Error::other(format!("{} is no file", path.display()))) }
}

pub(super) fn read(path: &Path) -> io::Result<Vec<u8>> {
    read_all(open(path)?)
}

pub(super) fn read_text(path: &Path) -> io::Result<String> {
    // Most of these files are one line. A bare `File` would first ask for its size and position.
    let mut text = String::with_capacity(128);
    open(path)?.take(u64::MAX).read_to_string(&mut text).map(|_| text)
}

pub(super) fn read_or_empty(path: &Path) -> io::Result<Vec<u8>> {
    match read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
        read => read,
    }
}

/// Whether `relative` stays below `root`: it has only plain names, and none of its folders is a link.
pub(super) fn stays_below(root: &Path, relative: &Path) -> bool {
    let mut folders = relative.ancestors().skip(1).filter(|folder| !folder.as_os_str().is_empty());
    relative.components().all(|part| matches!(part, Component::Normal(_)))
        && !folders.any(|folder| root.join(folder).is_symlink())
}

/// Puts a whole file in the place of whatever is at `relative`.
pub(super) fn replace(root: &Path, relative: impl AsRef<Path>, content: &[u8]) -> io::Result<()> {
    let path = root.join(&relative);
    if !stays_below(root, relative.as_ref()) {
        return Err(io::Error::other(format!("{} lies behind a link", path.display())));
    }
    fs::create_dir_all(path.parent().unwrap_or(root))?;
    let mut draft = tempfile::NamedTempFile::new_in(root)?;
    draft.write_all(content)?;
    draft.persist(path)?;
    Ok(())
}

/// Copies a file or a folder, if there is one. A link in it goes on leading to the same place.
pub(super) fn copy_tree(from: &Path, to: &Path) -> io::Result<()> {
    if from.is_file() {
        return fs::copy(from, to).map(drop);
    }
    if !from.is_dir() {
        return Ok(());
    }
    fs::create_dir_all(to)?;
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let copy = to.join(entry.file_name());
        if entry.file_type()?.is_symlink() {
            symlink(crate::sandbox::follow_links(&entry.path()), copy)?;
        } else {
            copy_tree(&entry.path(), &copy)?;
        }
    }
    Ok(())
}

pub(super) fn is_absent_or_empty(path: &Path) -> bool {
    fs::read_dir(path).map_or_else(|error| error.kind() == io::ErrorKind::NotFound, |mut items| items.next().is_none())
}

/// Removes a file, a link or a whole folder, if there is one.
pub(super) fn remove(path: &Path) -> Result<()> {
    let removed = path
        .symlink_metadata()
        .and_then(|found| if found.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) });
    match removed {
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(Error::at(path)(error)),
        _ => Ok(()),
    }
}
