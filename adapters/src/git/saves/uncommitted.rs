//! Finding what in a folder no commit could bring back.

use std::{
    collections::{BTreeMap, BTreeSet},
    ffi::{OsStr, OsString},
    fs,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use super::{IndexEntry, Limits, SavedCheckout, SavedData, Version, refs::SavedRefs};
use crate::{
    git::{
        Checkout, Error, Position, Result,
        command::{records, split_at_byte, text},
        confine, files,
    },
    projects::{is_build_output, may_hold_results},
};

/// The uncommitted work in one folder. Its paths are relative to `root`.
pub(super) struct UncommittedWork {
    pub(super) root: PathBuf,
    pub(super) checkouts: Vec<SavedCheckout>,
    pub(super) files: BTreeSet<PathBuf>,
    pub(super) data: Vec<SavedData>,
    pub(super) left_out: Vec<OsString>,
    /// Whole paths, of which [`Self::with_ignored`] adds what fits.
    pub(super) ignored: Vec<PathBuf>,
    /// The same for folders such as `out/`, which nobody is told of if they do not fit.
    results: Vec<PathBuf>,
    limits: Limits,
    bytes: u64,
    /// Ekiden's home may lie in the folder, and is no work of the user's.
    home: PathBuf,
}

/// What lies at or below an ignored path.
#[derive(Default)]
struct Contents {
    files: Vec<PathBuf>,
    folders: Vec<OsString>,
    bytes: u64,
}

/// A checkout's index.
#[derive(Default)]
pub(super) struct Index {
    pub(super) versions: BTreeMap<OsString, Vec<Version>>,
    /// The files that are marked assume-unchanged or skip-worktree, whose edits `git status` does not show.
    assumed_unchanged: Vec<OsString>,
}

impl UncommittedWork {
    pub(super) fn new(root: &Path, limits: Limits) -> Result<Self> {
        let home = confine::host()?.home().to_owned();
        Ok(Self {
            root: root.to_owned(),
            checkouts: Vec::new(),
            files: BTreeSet::new(),
            data: Vec::new(),
            left_out: Vec::new(),
            ignored: Vec::new(),
            results: Vec::new(),
            limits,
            bytes: 0,
            home,
        })
    }

    pub(super) fn in_folder(folder: &Path, limits: Limits) -> Result<Self> {
        let folder = folder.canonicalize().map_err(Error::at(folder))?;
        let Some(checkout) = Checkout::discover(&folder).filter(|_| confine::find_program("git").is_some()) else {
            let mut work = Self::new(&folder, limits)?;
            return work.add_folder(&folder).map(|()| work);
        };
        let mut work = Self::new(checkout.root(), limits)?;
        work.add_checkout(&checkout, &folder)?;
        let is_ignored = || Ok::<_, Error>(checkout.git("check-ignore --").arg(&folder).run_or_none()?.is_some());
        if folder != checkout.root() && !checkout.is_bare() && is_ignored()? {
            work.add_folder(&folder)?;
        }
        Ok(work)
    }

    /// Adds the changes to all of a checkout's tracked files, and the other files in `folder`. The checkout may be a
    /// whole home folder, of which git tracks a few files.
    fn add_checkout(&mut self, checkout: &Checkout, folder: &Path) -> Result<()> {
        if checkout.is_bare() {
            return Ok(());
        }
        let status = || checkout.git("status --porcelain -z --no-renames --ignore-submodules=dirty");
        let listing = status().args(["--untracked-files=all", "--ignored=matching", "--"]);
        let mut listed = listing.env("GIT_LITERAL_PATHSPECS", "1").arg(folder).run()?;
        if folder != checkout.root() {
            listed.extend(status().arg("--untracked-files=no").run()?);
        }
        let index = Index::of(checkout)?;
        let mut staged_by_path = BTreeMap::new();
        let mut folders = Vec::new();
        for (state, name) in records(&listed).filter_map(|record| record.split_at_checked(3)) {
            let is_folder = name.ends_with(b"/");
            let name = OsStr::from_bytes(name);
            let path = checkout.root().join(name);
            match state {
                _ if path.starts_with(&self.home) && self.home.starts_with(&self.root) => {}
                b"!! " if is_folder && is_build_output(&name.to_string_lossy()) => {
                    self.results.extend(may_hold_results(&name.to_string_lossy()).then_some(path));
                }
                b"!! " => self.ignored.push(path),
                // Git lists a nested repository as one folder.
                b"?? " if is_folder => folders.push(path),
                // The index holds nothing yet of a file that is only meant to be added.
                b" A " => self.add_file(&path)?,
                _ => {
                    self.add_file(&path)?;
                    // A file that was taken out of the index is listed twice.
                    *staged_by_path.entry(name.to_owned()).or_default() |= !matches!(state[0], b' ' | b'?');
                }
            }
        }
        for path in index.assumed_unchanged.iter().map(|name| checkout.root().join(name)).filter(|path| path.exists()) {
            self.add_file(&path)?;
        }
        let Position { head, branch } = checkout.position()?;
        let entries = staged_by_path
            .into_iter()
            .map(|(path, is_staged)| IndexEntry { versions: index.versions_of(&path), path, is_staged })
            .collect();
        self.checkouts.push(SavedCheckout {
            path: self.relative(checkout.root()).into(),
            head,
            branch,
            index: entries,
            refs: SavedRefs::of(checkout)?,
        });
        let hooks = fs::read_dir(checkout.common_dir.join("hooks")).into_iter().flatten().flatten();
        let hooks = hooks.map(|entry| entry.path()).filter(|hook| hook.extension() != Some("sample".as_ref()));
        let settings = hooks.chain([checkout.common_dir.join("config")]);
        let is_theirs = |path: &PathBuf| !checkout.is_clone() && path.starts_with(&self.root) && path.exists();
        self.ignored.extend(settings.filter(is_theirs));

        let submodules = index.versions.iter().filter(|(_, versions)| versions.iter().any(Version::is_submodule));
        folders.extend(submodules.map(|(name, _)| checkout.root().join(name)));
        for folder in
            folders.iter().filter(|folder| folder.canonicalize().is_ok_and(|real| real == **folder && real.is_dir()))
        {
            self.add_folder(folder)?;
        }
        Ok(())
    }

    /// Adds all of a folder, but for what the repositories in it have committed.
    fn add_folder(&mut self, folder: &Path) -> Result<()> {
        if let Some(checkout) = Checkout::open(folder).filter(|_| confine::find_program("git").is_some()) {
            return self.add_checkout(&checkout, checkout.root());
        }
        for entry in fs::read_dir(folder).map_err(Error::at(folder))? {
            let path = entry.map_err(Error::at(folder))?.path();
            if path == self.home || path.ends_with(".git") {
                continue;
            }
            if is_folder(&path) { self.add_folder(&path)? } else { self.add_file(&path)? }
        }
        Ok(())
    }

    /// Adds a file, or every file in a folder.
    pub(super) fn add_tree(&mut self, path: &Path) -> Result<()> {
        if !is_folder(path) {
            return self.add_file(path);
        }
        let mut entries = fs::read_dir(path).map_err(Error::at(path))?;
        entries.try_for_each(|entry| self.add_tree(&entry.map_err(Error::at(path))?.path()))
    }

    pub(super) fn add_file(&mut self, path: &Path) -> Result<()> {
        if self.files.insert(self.relative(path).to_owned()) {
            self.bytes += path.symlink_metadata().ok().filter(fs::Metadata::is_file).map_or(0, |file| file.len());
        }
        if self.files.len() > self.limits.files {
            return Err(Error::TooMuchWork {
                folder: self.root.clone(),
                excess: format!("{} files", self.limits.files),
            });
        }
        self.check_size(0)
    }

    /// Fails if the files, with `more` bytes, are over the limit.
    pub(super) fn check_size(&self, more: u64) -> Result<()> {
        if self.bytes.saturating_add(more) <= self.limits.bytes {
            return Ok(());
        }
        Err(Error::TooMuchWork { folder: self.root.clone(), excess: format!("{} MiB", self.limits.bytes >> 20) })
    }

    /// Adds as many of the ignored files and folders as [`Limits::IGNORED`] allows, the smallest first. A folder is saved
    /// whole or not at all, since a part of a database is of no use.
    pub(super) fn with_ignored(mut self) -> Self {
        let ignored = std::mem::take(&mut self.ignored);
        let mut measured: Vec<_> = ignored.iter().map(|path| (path, self.measure(path, Limits::IGNORED))).collect();
        measured.sort_by_key(|(_, contents)| contents.as_ref().map_or(u64::MAX, |contents| contents.bytes));
        let results = std::mem::take(&mut self.results);
        measured.extend(results.iter().map(|path| (path, self.measure(path, Limits::RESULTS))));
        let mut room = Limits::IGNORED;
        for (path, contents) in measured {
            let is_result = results.contains(path);
            let is_gits = self.relative(path).iter().any(|name| name == ".git");
            let path = self.relative(path).into();
            let Some(Contents { files, folders, bytes }) =
                contents.filter(|contents| contents.files.len() <= room.files && contents.bytes <= room.bytes)
            else {
                self.left_out.extend((!is_result).then_some(path));
                continue;
            };
            room = Limits { files: room.files - files.len(), bytes: room.bytes - bytes };
            self.files.extend(files);
            if is_gits || !folders.is_empty() || bytes > Limits::LARGEST_SETTINGS_FILE {
                self.data.push(SavedData { path, folders });
            }
        }
        self
    }

    /// None if the files are over the limits, if one cannot be read, or if they include a repository or ekiden's home.
    fn measure(&self, path: &Path, limits: Limits) -> Option<Contents> {
        let mut contents = Contents::default();
        let mut unvisited = vec![path.components().collect::<PathBuf>()];
        while let Some(path) = unvisited.pop() {
            let found = path.symlink_metadata().ok()?;
            let count = contents.files.len() + contents.folders.len() + unvisited.len();
            if path == self.home || path.ends_with(".git") || count >= limits.files {
                return None;
            } else if found.is_dir() {
                let entries = fs::read_dir(&path).ok()?.flatten().take(limits.files + 1);
                unvisited.extend(entries.map(|entry| entry.path()));
                contents.folders.push(self.relative(&path).into());
            } else if found.is_file() {
                contents.bytes += files::open_no_follow(&path).ok().map(|_| found.len())?;
                contents.files.push(self.relative(&path).to_owned());
            } else if found.is_symlink() {
                contents.files.push(self.relative(&path).to_owned());
            }
        }
        Some(contents).filter(|contents| contents.bytes <= limits.bytes)
    }

    fn relative<'a>(&self, path: &'a Path) -> &'a Path {
        path.strip_prefix(&self.root).unwrap_or(path)
    }
}

impl Index {
    pub(super) fn of(checkout: &Checkout) -> Result<Self> {
        let listed = checkout.git("ls-files -z --stage -v").run()?;
        let mut index = Self::default();
        for (fields, name) in records(&listed).filter_map(|record| split_at_byte(record, b'\t')) {
            let (fields, name) = (text(fields), OsStr::from_bytes(name).to_owned());
            let [tag, mode, id, stage] = fields.split(' ').collect::<Vec<_>>()[..] else { continue };
            if matches!(tag, "h" | "S" | "s") {
                index.assumed_unchanged.push(name.clone());
            }
            let version = Version { mode: mode.to_owned(), id: id.to_owned(), stage: stage.to_owned() };
            index.versions.entry(name).or_default().push(version);
        }
        Ok(index)
    }

    pub(super) fn versions_of(&self, path: &OsStr) -> Vec<Version> {
        self.versions.get(path).cloned().unwrap_or_default()
    }
}

/// Whether this is a folder, and no link to one.
pub(super) fn is_folder(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|found| found.is_dir())
}
