//! Finding a repository from its files alone: this runs at every start, and where git is not installed.

use std::{
    ffi::OsStr,
    fs,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use super::{Error, Result, confine, files, record::Record};

/// A folder that git works in: a main checkout, a linked worktree, a submodule, a bare repository, or a clone of ours.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Checkout {
    root: PathBuf,
    repository: PathBuf,
    /// Holds this checkout's HEAD and index.
    pub(super) git_dir: PathBuf,
    /// Holds the objects and branches that all worktrees share.
    pub(super) common_dir: PathBuf,
    pub(super) kind: Kind,
}

/// Who made a checkout's git folder.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    UserMade,
    /// Made by ekiden from the user's checkout `source`, at the top of a workspace or as a submodule in it.
    Clone {
        workspace: PathBuf,
        source: PathBuf,
    },
    /// Made by an agent or a set-up command, somewhere in a workspace.
    AgentMade {
        workspace: PathBuf,
    },
}

impl Checkout {
    /// The nearest checkout at or above `folder`. From a workspace in the home, nothing above that is found.
    pub fn discover(folder: &Path) -> Option<Self> {
        let folder = folder.canonicalize().ok()?;
        match workspace_of(&folder) {
            Some(workspace) => folder.ancestors().take_while(|above| above.starts_with(&workspace)).find_map(Self::at),
            None => folder.ancestors().find_map(Self::at),
        }
    }

    /// The checkout whose root is `folder` itself.
    pub fn open(folder: &Path) -> Option<Self> {
        Self::at(&folder.canonicalize().ok()?)
    }

    /// The clone of ours that holds `folder`, perhaps in one of its submodules.
    pub fn clone_around(folder: &Path) -> Option<Self> {
        Self::at(&workspace_of(&crate::sandbox::follow_links(folder))?).filter(Self::is_clone)
    }

    fn at(root: &Path) -> Option<Self> {
        let Some(workspace) = workspace_of(root) else { return Self::from_git_files(root) };
        if root == workspace
            && let Some(record) = Record::read(root).ok()?
        {
            return Some(Self::clone_at(root, root, &record.repository, &record.source));
        }
        // An agent may have written the files that say where the git folder is, so they are believed only if they point
        // inside its workspace.
        let found = Self::from_git_files(root)?;
        if [&found.git_dir, &found.common_dir, &found.repository].iter().all(|folder| folder.starts_with(&workspace)) {
            return Some(Self { kind: Kind::AgentMade { workspace }, ..found });
        }
        (root == workspace && found.is_known_to_its_repository()).then_some(found)
    }

    fn from_git_files(root: &Path) -> Option<Self> {
        let bare = || (!root.ends_with(".git") && is_repository(root)).then(|| root.to_owned());
        let git_dir = git_dir_of(root).or_else(bare)?;
        let linked = read_path_file(&git_dir.join("commondir"), "").and_then(|path| path.canonicalize().ok());
        let (common_dir, repository) = match linked {
            Some(common_dir) => (common_dir.clone(), main_folder(common_dir)),
            None if git_dir == root => (git_dir.clone(), main_folder(git_dir.clone())),
            None => (git_dir.clone(), root.to_owned()),
        };
        let kind = Kind::UserMade;
        is_repository(&common_dir).then(|| Self { root: root.to_owned(), repository, git_dir, common_dir, kind })
    }

    /// The clone at `root`, which need not exist yet.
    pub(super) fn clone_at(root: &Path, workspace: &Path, repository: &Path, source: &Path) -> Self {
        // Some of git's commands move a submodule's git folder into its superproject's.
        let moved = git_dir_of(root).filter(|git_dir| root != workspace && git_dir.starts_with(workspace));
        let git_dir = moved.unwrap_or_else(|| root.join(".git"));
        Self {
            root: root.to_owned(),
            repository: repository.to_owned(),
            common_dir: git_dir.clone(),
            git_dir,
            kind: Kind::Clone { workspace: workspace.to_owned(), source: source.to_owned() },
        }
    }

    /// Whether the repository's own files list this folder as a linked worktree. The folder's claim alone could be
    /// forged.
    fn is_known_to_its_repository(&self) -> bool {
        let named = read_path_file(&self.git_dir.join("gitdir"), "").and_then(|path| path.canonicalize().ok());
        self.git_dir.parent() == Some(&self.common_dir.join("worktrees")) && named == Some(self.root.join(".git"))
    }

    /// Fails if the folder is gone, or if it is a clone whose git folder now stands for another.
    pub(super) fn check_intact(&self) -> Result<()> {
        if !self.root.is_dir() {
            return Err(Error::FolderGone(self.root.clone()));
        }
        let is_own = || {
            self.git_dir.canonicalize().is_ok_and(|found| found == self.git_dir && found.is_dir())
                && self.git_dir.join("commondir").symlink_metadata().is_err()
        };
        if self.is_clone() && !is_own() { Err(Error::Replaced(self.git_dir.clone())) } else { Ok(()) }
    }

    /// The checkout whose branches and history count: the user's repository for a clone, and otherwise this one.
    pub fn user_repo(&self) -> Result<Self> {
        if !self.is_clone() {
            return Ok(self.clone());
        }
        Self::open(&self.repository).ok_or_else(|| Error::FolderGone(self.repository.clone()))
    }

    /// The user's checkout that a clone was made from, and otherwise this one.
    pub(super) fn source(&self) -> Result<Self> {
        let Kind::Clone { source, .. } = &self.kind else { return Ok(self.clone()) };
        let is_usable = |source: &Self| !source.is_clone() && source.repository == self.repository;
        Self::open(source).filter(is_usable).map_or_else(|| self.user_repo(), Ok)
    }

    /// The folders of the user's that a clone borrows from, and that nothing in it may write to.
    pub fn users_folders(&self) -> Vec<PathBuf> {
        let Kind::Clone { source, .. } = &self.kind else { return Vec::new() };
        let git_dir = self.user_repo().ok().map(|user_repo| user_repo.common_dir);
        [self.repository.clone(), source.clone()].into_iter().chain(git_dir).collect()
    }

    /// Whether ekiden made this checkout, with a git folder of its own.
    pub fn is_clone(&self) -> bool {
        matches!(self.kind, Kind::Clone { .. })
    }

    /// The top of this checkout, canonical.
    pub fn root(&self) -> &Path {
        &self.root
    }

    /// The main checkout's folder, canonical, which is the same for all its worktrees and our clones of it. A
    /// submodule is a repository of its own, and a bare repository is its own folder.
    pub fn repository(&self) -> &Path {
        &self.repository
    }

    /// The folders, beside the root, that a sandbox must let an agent write to if it is to commit here.
    pub fn git_dirs(&self) -> Vec<PathBuf> {
        if self.check_intact().is_err() {
            return Vec::new();
        }
        let mut folders = vec![self.common_dir.clone(), self.git_dir.clone()];
        folders.dedup();
        folders
    }

    /// The paths in the [git folders](Self::git_dirs) that a commit on the current branch has no need to change: the
    /// settings, the hooks, the stash and the other branches.
    pub fn paths_not_needed_to_commit(&self) -> Vec<PathBuf> {
        /// Protecting a branch's file costs a mount before every command, so only so many are listed.
        const MAX_LOOSE_BRANCHES: usize = 100;
        let branches = self.common_dir.join("refs/heads");
        let own = self.position().ok().and_then(|position| Some(branches.join(position.branch?)));
        let mut unvisited = vec![branches];
        let mut others = Vec::new();
        while let Some(path) = unvisited.pop().filter(|_| others.len() < MAX_LOOSE_BRANCHES) {
            match fs::read_dir(&path) {
                Ok(entries) => {
                    unvisited.extend(entries.flatten().map(|entry| entry.path()).filter(|entry| !entry.is_symlink()));
                }
                Err(_) if Some(&path) != own.as_ref() => others.push(path),
                Err(_) => {}
            }
        }
        let shared = ["config", "hooks", "info", "packed-refs", "refs/stash", "logs/refs/stash"];
        shared
            .iter()
            .map(|name| self.common_dir.join(name))
            .chain([self.git_dir.join("config.worktree")])
            .chain(others)
            .collect()
    }

    pub(super) fn is_linked(&self) -> bool {
        self.git_dir != self.common_dir
    }

    pub(super) fn is_bare(&self) -> bool {
        !self.is_linked() && (self.git_dir == self.root || setting(&self.common_dir, "bare").as_deref() == Some("true"))
    }
}

/// Whether a canonical path lies in one of the home's workspaces.
pub fn is_in_workspace(path: &Path) -> bool {
    workspace_of(path).is_some()
}

/// The workspace in the home that holds a canonical path, if one does.
pub(super) fn workspace_of(path: &Path) -> Option<PathBuf> {
    let host = confine::host().ok()?;
    let name = path.strip_prefix(host.workspaces()).ok()?.iter().next()?;
    Some(host.workspaces().join(name))
}

/// The git folder that `root/.git` is or points to. `root` must be canonical, and the result is too.
fn git_dir_of(root: &Path) -> Option<PathBuf> {
    let dot_git = root.join(".git");
    if dot_git.symlink_metadata().ok()?.is_dir() {
        return Some(dot_git);
    }
    let git_dir = if dot_git.is_dir() { dot_git } else { read_path_file(&dot_git, "gitdir: ")? };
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
pub(super) fn read_path_file(file: &Path, prefix: &str) -> Option<PathBuf> {
    let content = files::read(file).ok()?;
    let path = content.strip_prefix(prefix.as_bytes())?.trim_ascii_end();
    file.parent().filter(|_| !path.is_empty()).map(|folder| folder.join(OsStr::from_bytes(path)))
}

/// A `core` setting in the form that git itself writes.
fn setting(common_dir: &Path, key: &str) -> Option<String> {
    let config = files::read_text(&common_dir.join("config")).ok()?;
    let mut pairs = config.lines().filter_map(|line| line.split_once('='));
    pairs.find(|(name, _)| name.trim() == key).map(|(_, value)| value.trim().trim_matches('"').to_owned())
}
