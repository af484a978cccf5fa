//! Saving the uncommitted work in a folder of the user's, and bringing it back.
//!
//! A save is a folder of plain copies with a manifest. Making one changes nothing in the user's repository.

mod later;
mod refs;
mod restore;
mod store;
mod uncommitted;

use std::{
    ffi::OsString,
    fs, io,
    path::{Path, PathBuf},
    time::SystemTime,
};

pub use restore::Restored;
use serde::{Deserialize, Serialize};

use super::{Commit, Error, Result};

const MANIFEST: &str = "manifest.json";
/// Holds the copies, each at its path.
const FILES: &str = "files";
/// Holds the blobs that only the index had, each under its id.
const STAGED: &str = "staged";

/// How much is saved.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub files: usize,
    pub bytes: u64,
}

impl Limits {
    /// The limit on uncommitted work. If there is more, nothing is saved.
    pub const WORK: Self = Self { files: 20_000, bytes: 512 << 20 };
    /// The limit on the ignored files and folders that are no build output.
    const IGNORED: Self = Self { files: 5000, bytes: 256 << 20 };
    /// The limit on each folder such as `out/`, which may hold a result and more often holds a build.
    const RESULTS: Self = Self { files: 200, bytes: 16 << 20 };
    /// An ignored file that is larger is [data](SavedData).
    const LARGEST_SETTINGS_FILE: u64 = 1 << 20;
    const NONE: Self = Self { files: usize::MAX, bytes: u64::MAX };
}

/// One save on the disk.
#[derive(Debug)]
pub struct Save {
    place: PathBuf,
    manifest: Manifest,
}

/// The list of what a save holds. Its paths are relative to `root`, and are stored as bytes, since a name need not be
/// text.
#[derive(Debug, Serialize, Deserialize)]
struct Manifest {
    root: OsString,
    /// A checkout comes before those inside it.
    checkouts: Vec<SavedCheckout>,
    files: Vec<SavedFile>,
    #[serde(default)]
    data: Vec<SavedData>,
    /// The ignored paths for which there was no room.
    #[serde(default)]
    left_out: Vec<OsString>,
}

/// An ignored folder or a large ignored file. It may be a database, whose old files must not be mixed with newer ones.
/// Git's config and hooks count too, since the user is more likely to have changed those than an agent.
#[derive(Debug, Serialize, Deserialize)]
struct SavedData {
    path: OsString,
    /// With the empty ones.
    folders: Vec<OsString>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct SavedCheckout {
    path: OsString,
    head: Option<Commit>,
    branch: Option<String>,
    /// What the index had for each path with uncommitted work.
    index: Vec<IndexEntry>,
    #[serde(default)]
    refs: refs::SavedRefs,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct IndexEntry {
    /// Relative to the top of the entry's checkout.
    path: OsString,
    /// Empty for a file that is not tracked. A file in conflict has several.
    versions: Vec<Version>,
    /// Whether this differs from HEAD.
    is_staged: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Version {
    mode: String,
    id: String,
    stage: String,
}

#[derive(Debug, Serialize, Deserialize)]
struct SavedFile {
    path: OsString,
    content: Content,
}

#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Content {
    /// A later save shares the copy of a file that has the same `stamp`.
    File {
        mode: u32,
        stamp: Option<String>,
    },
    Link(OsString),
    Deleted,
}

impl Save {
    /// Saves the work in `folder` at `place`, which appears whole or not at all. Unchanged files share the copies of
    /// one of the `earlier` saves.
    pub fn make(folder: &Path, place: &Path, limits: Limits, earlier: impl IntoIterator<Item = Self>) -> Result<Self> {
        let began = SystemTime::now();
        let work = uncommitted::UncommittedWork::in_folder(folder, limits)?.with_ignored();
        let earlier = earlier.into_iter().find(|save| save.root() == work.root);
        let save = store::store(work, place, earlier.as_ref())?;
        save.note_look(began).map(|()| save)
    }

    pub fn open(place: &Path) -> Result<Self> {
        let path = place.join(MANIFEST);
        let manifest = fs::read(&path).and_then(|json| serde_json::from_slice(&json).map_err(io::Error::from));
        Ok(Self { place: place.to_owned(), manifest: manifest.map_err(Error::at(&path))? })
    }

    /// The folder whose work this is.
    pub fn root(&self) -> &Path {
        Path::new(&self.manifest.root)
    }

    /// The ignored files and folders that it lacks, other than build output, from the smallest.
    pub fn left_out(&self) -> impl DoubleEndedIterator<Item = &Path> {
        self.manifest.left_out.iter().map(Path::new)
    }

    /// The same for a save that is not made yet.
    pub fn would_leave_out(folder: &Path) -> Result<Vec<PathBuf>> {
        let work = uncommitted::UncommittedWork::in_folder(folder, Limits::WORK)?.with_ignored();
        Ok(work.left_out.into_iter().map(PathBuf::from).collect())
    }

    /// The folder in which a person finds the copies.
    pub fn copies(&self) -> PathBuf {
        self.place.join(FILES)
    }
}

impl Version {
    fn is_submodule(&self) -> bool {
        self.mode == "160000"
    }
}
