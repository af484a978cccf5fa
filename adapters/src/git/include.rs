//! `.worktreeinclude`: the ignored files, such as `.env`, that a new worktree needs too.

use std::{
    collections::HashSet,
    ffi::OsStr,
    fs, io,
    os::unix::{ffi::OsStrExt, fs::symlink},
    path::{Path, PathBuf},
};

use super::{
    Checkout, Result,
    command::{lines, names, records},
    files,
    record::LockedRecord,
};

const LIST: &str = ".worktreeinclude";

impl Checkout {
    /// Copies to a clone each file of this checkout that git ignores and that `.worktreeinclude` matches, in the syntax
    /// of `.gitignore`. A file that is already there is kept. No commit that adds one of them is published.
    pub fn copy_included(&self, clone: &Self) -> Result<()> {
        let ignored = self.list_included()?;
        if ignored.is_empty() {
            return Ok(());
        }
        let mut record = LockedRecord::of(clone)?;
        record.included.extend(names(&ignored));
        record.save()?;
        // Two builds' files must not mix, and a virtualenv would go on serving the checkout that it was made in.
        let built = clone.build_folders()?;
        let listed = names(&ignored);
        let virtualenvs = listed.iter().filter_map(|file| file.strip_suffix("/pyvenv.cfg"));
        let left_out: Vec<_> =
            built.iter().map(String::as_str).chain(virtualenvs).map(|folder| format!("{folder}/")).collect();
        let is_wanted = |file: &&[u8]| !left_out.iter().any(|folder| file.starts_with(folder.as_bytes()));
        let wanted: Vec<_> = records(&ignored).filter(is_wanted).flat_map(|file| [file, b"\0"]).collect();
        clone.copy_in(self, &wanted.concat())?;
        // Any other copy may be a build's output, whatever its name.
        let is_dotenv = |file: &String| file.rsplit('/').next().is_some_and(|name| name.starts_with(".env"));
        if listed.iter().all(is_dotenv) { Ok(()) } else { clone.touch_tracked_files() }
    }

    /// The files that [`Self::copy_included`] copies, relative to the root.
    pub fn included(&self) -> Result<Vec<PathBuf>> {
        Ok(records(&self.list_included()?).map(|name| OsStr::from_bytes(name).into()).collect())
    }

    fn list_included(&self) -> Result<Vec<u8>> {
        if !self.root().join(LIST).is_file() {
            return Ok(Vec::new());
        }
        let listed = self.git("ls-files -z --others --ignored --exclude-from").arg(LIST).run()?;
        Ok(self.git("check-ignore -z --stdin").input(&listed)?.run_or_none()?.unwrap_or_default())
    }

    /// Copies the files in a `-z` list from `source`, and has git ignore them here whatever `.gitignore` says.
    pub(super) fn copy_in(&self, source: &Self, list: &[u8]) -> Result<()> {
        let patterns: Vec<_> = records(list).map(pattern_of).collect();
        self.add_excludes(patterns.iter().map(Vec::as_slice))?;
        self.confined(|| {
            // A commit may have put a link in the place of a file's folder.
            let paths = records(list).map(|name| Path::new(OsStr::from_bytes(name)));
            paths.filter(|path| files::stays_below(self.root(), path)).try_for_each(|path| {
                let from = source.root().join(path);
                let copied = self.copy_file(&from, &self.root().join(path));
                copied.map_err(|cause| io::Error::other(format!("{} was not copied: {cause}", from.display())))
            })
        })
    }

    fn copy_file(&self, from: &Path, to: &Path) -> io::Result<()> {
        let found = from.symlink_metadata()?;
        // Git lists a nested repository as one folder.
        if found.is_dir() || to.symlink_metadata().is_ok() {
            return Ok(());
        }
        fs::create_dir_all(to.parent().expect("a file in a worktree has a folder"))?;
        if found.is_symlink() {
            return symlink(fs::read_link(from)?, to);
        }
        // Half a file must neither pass for a whole one when this is repeated, nor lie where it could be committed.
        let mut draft = tempfile::NamedTempFile::new_in(&self.git_dir)?;
        io::copy(&mut files::open_no_follow(from)?, draft.as_file_mut())?;
        draft.as_file().set_permissions(found.permissions())?;
        draft.as_file().set_modified(found.modified()?.min(std::time::SystemTime::now()))?;
        draft.persist(to)?;
        Ok(())
    }

    /// Adds these patterns to a clone's `info/exclude`, unless they are there. Any other checkout is left alone.
    pub fn exclude(&self, patterns: &[&str]) -> Result<()> {
        self.add_excludes(patterns.iter().map(|pattern| pattern.as_bytes()))
    }

    fn add_excludes<'a>(&self, patterns: impl Iterator<Item = &'a [u8]> + Send) -> Result<()> {
        if !self.is_clone() {
            return Ok(());
        }
        self.check_intact()?;
        self.confined(|| {
            let before = files::read_or_empty(&self.git_dir.join("info/exclude"))?;
            let mut present: HashSet<_> = lines(&before).collect();
            let mut after = before.clone();
            if after.last().is_some_and(|&last| last != b'\n') {
                after.push(b'\n');
            }
            for pattern in patterns {
                if present.insert(pattern) {
                    after.extend([pattern, b"\n"].concat());
                }
            }
            files::replace(&self.git_dir, "info/exclude", &after)
        })
    }
}

/// The line of an ignore file that matches this one path.
fn pattern_of(path: &[u8]) -> Vec<u8> {
    let mut pattern = vec![b'/'];
    for &byte in path {
        match byte {
            b'\n' | b'\r' => pattern.push(b'?'),
            b'*' | b'?' | b'[' | b'\\' | b' ' => pattern.extend([b'\\', byte]),
            _ => pattern.push(byte),
        }
    }
    pattern
}
