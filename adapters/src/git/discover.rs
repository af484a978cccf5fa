//! Finding a repository from its files alone: this runs at every start, and where git is not installed.

use std::{
    ffi::OsStr,
    fs,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

/// A folder that git works in: a main checkout, a linked worktree, a submodule or a bare repository.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Checkout {
    root: PathBuf,
    repository: PathBuf,
    /// Holds this checkout's HEAD and index.
    pub(super) git_dir: PathBuf,
    /// Holds the objects and branches that all worktrees share.
    pub(super) common_dir: PathBuf,
}

impl Checkout {
    /// The nearest checkout at or above `folder`.
    pub fn discover(folder: &Path) -> Option<Self> {
        folder.canonicalize().ok()?.ancestors().find_map(Self::at)
    }

    /// The checkout whose root is `folder` itself.
    pub fn open(folder: &Path) -> Option<Self> {
        Self::at(&folder.canonicalize().ok()?)
    }

    fn at(root: &Path) -> Option<Self> {
        let bare = || (!root.ends_with(".git") && is_repository(root)).then(|| root.to_owned());
        let git_dir = git_dir_of(root).or_else(bare)?;
        let linked = pointer(&git_dir.join("commondir"), "").and_then(|path| path.canonicalize().ok());
        let (common_dir, repository) = match linked {
            Some(common_dir) => (common_dir.clone(), main_folder(common_dir)),
            None if git_dir == root => (git_dir.clone(), main_folder(git_dir.clone())),
            None => (git_dir.clone(), root.to_owned()),
        };
        is_repository(&common_dir).then(|| Self { root: root.to_owned(), repository, git_dir, common_dir })
    }

    /// The top of this checkout, canonical.
    pub fn root(&self) -> &Path {
        &self.root
    }

    /// The main checkout's folder, canonical, which is the same for all its worktrees. A submodule is a repository of
    /// its own, and a bare repository is its own folder.
    pub fn repository(&self) -> &Path {
        &self.repository
    }

    /// The folders, beside the root, that a sandbox must let an agent write to if it is to commit here.
    pub fn git_dirs(&self) -> Vec<PathBuf> {
        let mut folders = vec![self.common_dir.clone(), self.git_dir.clone()];
        folders.dedup();
        folders
    }

    pub(super) fn is_linked(&self) -> bool {
        self.git_dir != self.common_dir
    }

    pub(super) fn is_bare(&self) -> bool {
        !self.is_linked() && (self.git_dir == self.root || setting(&self.common_dir, "bare").as_deref() == Some("true"))
    }
}

/// `root` is canonical, and so is the result.
fn git_dir_of(root: &Path) -> Option<PathBuf> {
    let dot_git = root.join(".git");
    if dot_git.symlink_metadata().ok()?.is_dir() {
        return Some(dot_git);
    }
    let git_dir = if dot_git.is_dir() { dot_git } else { pointer(&dot_git, "gitdir: ")? };
    git_dir.canonicalize().ok()
}

fn is_repository(folder: &Path) -> bool {
    folder.join("HEAD").is_file() && folder.join("objects").is_dir() && folder.join("refs").is_dir()
}

fn main_folder(common_dir: PathBuf) -> PathBuf {
    let above = common_dir.parent().filter(|above| git_dir_of(above).as_ref() == Some(&common_dir));
    // A submodule's git folder lies in its superproject's, and names its checkout.
    let named = || common_dir.join(setting(&common_dir, "worktree")?).canonicalize().ok();
    above.map(Path::to_owned).or_else(named).unwrap_or(common_dir)
}

/// The path that one of git's one-line files holds after `prefix`. It may be relative to the file's folder.
pub(super) fn pointer(file: &Path, prefix: &str) -> Option<PathBuf> {
    let content = fs::read(file).ok()?;
    let path = content.strip_prefix(prefix.as_bytes())?.trim_ascii_end();
    file.parent().filter(|_| !path.is_empty()).map(|folder| folder.join(OsStr::from_bytes(path)))
}

/// A `core` setting in the form that git itself writes.
fn setting(common_dir: &Path, key: &str) -> Option<String> {
    let config = fs::read_to_string(common_dir.join("config")).ok()?;
    let mut pairs = config.lines().filter_map(|line| line.split_once('='));
    pairs.find(|(name, _)| name.trim() == key).map(|(_, value)| value.trim().trim_matches('"').to_owned())
}
