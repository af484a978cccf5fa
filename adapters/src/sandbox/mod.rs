//! Confining a program by the kernel: Landlock on Linux, and `sandbox-exec` on macOS.
//!
//! A [`Sandbox`] is a list of paths, each with its [`Access`]. The deepest rule above a path decides, and a path below
//! no rule can be read. The same list binds the kernel and judges the file tools that run in an agent's own process.

pub mod key_search;
pub mod known_paths;
#[cfg(target_os = "linux")]
mod landlock;
#[cfg(target_os = "linux")]
mod mounts;
mod seatbelt;
#[cfg(test)]
mod tests;

use std::{
    collections::{BTreeMap, BTreeSet},
    ffi::OsStr,
    io,
    ops::Bound,
    path::{Component, Path, PathBuf},
    process::Command,
};

use serde::{Deserialize, Serialize};

/// What a confined program may do with a path, from least to most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Access {
    /// Only the names in a folder can be seen.
    Hidden,
    Read,
    Write,
}

/// The limits of a confined program. Links in a path are followed when it is added, and never later.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sandbox {
    rules: BTreeMap<PathBuf, Access>,
    /// The paths under which the program may connect to other processes' Unix sockets. Being writable is not enough,
    /// since the sockets of ssh-agent and tmux lie in `/tmp`.
    sockets: BTreeSet<PathBuf>,
    /// The folders that are writable only because they are temporary.
    temporary: BTreeSet<PathBuf>,
    /// The covers: what [`Self::exec`] mounts over a path, where the system allows mounts.
    covers: BTreeMap<PathBuf, Cover>,
    /// The covered paths among a project's own files. The folders above them are not held in place, since nothing could
    /// then be moved in or out of those.
    in_project: BTreeSet<PathBuf>,
    /// The covered paths that git ignores, and that a search therefore passes over.
    ignored: BTreeSet<PathBuf>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
enum Cover {
    /// A read-only view of the path itself, which lies in a writable folder.
    ReadOnly,
    /// An empty folder or file that cannot be opened. It replaces any rule that hides the path.
    Empty,
    /// A copy of the file without its secrets. It replaces any rule that hides the path.
    Copy(PathBuf),
}

impl Sandbox {
    /// Sets the access to an absolute path and all that is below it, in place of an earlier rule for the same path.
    pub fn set(&mut self, path: &Path, access: Access) {
        self.rules.insert(follow_links(path), access);
    }

    /// Hides a path, unless a rule names that very path, as one of the user's config may.
    pub fn hide_unless_set(&mut self, path: &Path) {
        self.rules.entry(follow_links(path)).or_insert(Access::Hidden);
    }

    /// Makes a path writable, and the sockets in it usable.
    pub fn allow_writes_and_sockets(&mut self, path: &Path) {
        self.set(path, Access::Write);
        self.sockets.insert(follow_links(path));
    }

    /// Makes a folder that all programs share writable, less whatever is later [protected](Self::protect) in it.
    pub fn add_temporary(&mut self, folder: &Path) {
        self.set(folder, Access::Write);
        self.temporary.insert(follow_links(folder));
    }

    /// Keeps something of the user's from being writable just because it lies in a temporary folder. The whole entry of
    /// that folder is protected, since what stands beside a project there is the user's too.
    pub fn protect(&mut self, path: &Path) {
        let path = follow_links(path);
        for folder in &self.temporary {
            if let Some(entry) = path.strip_prefix(folder).ok().and_then(|below| below.iter().next()) {
                self.rules.entry(folder.join(entry)).or_insert(Access::Read);
            } else if path == *folder {
                self.rules.insert(path.clone(), Access::Read);
            }
        }
    }

    /// Makes a path read-only if it is writable.
    pub fn keep_from_writing(&mut self, path: &Path) {
        if self.access(&follow_links(path)) == Access::Write {
            self.set(path, Access::Read);
        }
    }

    /// Makes a writable path read-only while its folder still takes new files. This binds only a program that
    /// [`Self::exec`] starts, and on Linux only where the system allows mounts.
    pub fn freeze(&mut self, path: &Path) {
        let path = follow_links(path);
        if self.access(&path) == Access::Write {
            self.covers.insert(path, Cover::ReadOnly);
        }
    }

    /// The same for a path among a project's own files, unless a rule names that very path.
    pub fn freeze_unless_set(&mut self, path: &Path) {
        if !self.rules.contains_key(&follow_links(path)) {
            self.in_project.insert(follow_links(path));
            self.freeze(path);
        }
    }

    /// Has [`Self::exec`] hide the hidden paths in a writable folder with mounts, where it can, so that the folder
    /// still takes new files.
    pub fn cover_hidden_below(&mut self, folder: &Path) {
        let folder = follow_links(folder);
        let is_wholly_hidden =
            |(path, access): &(&Path, Access)| *access == Access::Hidden && self.rules_below(path).next().is_none();
        let hidden: Vec<_> =
            self.rules_below(&folder).filter(is_wholly_hidden).map(|(path, _)| path.to_owned()).collect();
        self.covers.extend(hidden.into_iter().map(|path| (path, Cover::Empty)));
    }

    /// Lets [`Self::exec`] show a readable copy in place of a hidden file, for programs that fail on one that is refused.
    pub fn replace(&mut self, hidden: &Path, copy: &Path) {
        self.set(copy, Access::Read);
        self.covers.insert(follow_links(hidden), Cover::Copy(copy.to_owned()));
    }

    /// Covers a key file in a folder that has to take new files, unless a rule names that very path. Commands find
    /// `copy` in its place, or nothing that they can open. Where nothing can be mounted, only [`Self::access`] hides it.
    pub fn cover_unless_set(&mut self, path: &Path, copy: Option<&Path>, is_ignored: bool) {
        let path = follow_links(path);
        self.ignored.extend(is_ignored.then(|| path.clone()));
        self.in_project.extend((self.rules.get(&path) != Some(&Access::Hidden)).then(|| path.clone()));
        match (self.rules.get(&path), copy) {
            (None, Some(copy)) => self.replace(&path, copy),
            (None, None) => drop(self.covers.insert(path, Cover::Empty)),
            // The rule is there to show the file, and would keep its folder from taking new ones.
            (Some(Access::Read), _) if path.parent().is_some_and(|folder| self.access(folder) == Access::Write) => {
                self.rules.remove(&path);
                self.freeze(&path);
            }
            (Some(_), _) => {}
        }
    }

    /// The paths that something else is shown in place of.
    pub fn covered(&self) -> impl Iterator<Item = &Path> {
        self.covers.iter().filter(|(_, cover)| **cover != Cover::ReadOnly).map(|(path, _)| path.as_path())
    }

    fn frozen(&self) -> impl Iterator<Item = &Path> {
        self.covers.iter().filter(|(_, cover)| **cover == Cover::ReadOnly).map(|(path, _)| path.as_path())
    }

    /// Drops the rules below a folder, so that the folder's own access holds for all of it.
    pub fn clear_below(&mut self, folder: &Path) {
        let folder = follow_links(folder);
        self.rules.retain(|path, _| *path == folder || !path.starts_with(&folder));
    }

    /// The access to a path whose links [have been followed](follow_links).
    pub fn access(&self, resolved: &Path) -> Access {
        if self.covered().any(|covered| resolved.starts_with(covered)) {
            return Access::Hidden;
        }
        let access = resolved.ancestors().find_map(|above| self.rules.get(above)).copied().unwrap_or(Access::Read);
        if self.frozen().any(|frozen| resolved.starts_with(frozen)) { access.min(Access::Read) } else { access }
    }

    /// The least access to anything at or below a path whose links have been followed, less the covered files that git ignores.
    pub fn least_access(&self, resolved: &Path) -> Access {
        if self.covered().any(|covered| covered.starts_with(resolved) && !self.ignored.contains(covered)) {
            return Access::Hidden;
        }
        self.rules_below(resolved).map(|(_, access)| access).fold(self.access(resolved), Access::min)
    }

    /// The paths that are hidden, with all below them that no other rule shows.
    pub fn hidden(&self) -> impl Iterator<Item = &Path> {
        self.rules.iter().filter(|(_, access)| **access == Access::Hidden).map(|(path, _)| path.as_path())
    }

    fn rules_below<'a>(&'a self, folder: &'a Path) -> impl Iterator<Item = (&'a Path, Access)> {
        let after = self.rules.range::<Path, _>((Bound::Excluded(folder), Bound::Unbounded));
        after.take_while(move |(path, _)| path.starts_with(folder)).map(|(path, access)| (path.as_path(), *access))
    }

    /// A command that is confined provided that it is started [inside](Self::enter) this sandbox.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        if !cfg!(target_os = "macos") {
            return Command::new(program);
        }
        let mut command = Command::new(seatbelt::PROGRAM);
        command.args(seatbelt::arguments(self)).arg(program);
        command
    }

    /// Does `work` on a thread of its own. On Linux that thread is confined, with every process that it starts. If it
    /// cannot be, `work` is not done.
    pub fn enter<T: Send>(&self, work: impl FnOnce() -> T + Send) -> io::Result<T> {
        let mut value = None;
        self.enter_erased(Box::new(|| value = Some(work())))?;
        Ok(value.expect("a thread that was confined has done its work"))
    }

    /// Starting a thread is compiled once, and not for each kind of work.
    fn enter_erased(&self, work: Box<dyn FnOnce() + Send + '_>) -> io::Result<()> {
        std::thread::scope(|scope| {
            let thread = std::thread::Builder::new().spawn_scoped(scope, || self.restrict().map(|()| work()))?;
            thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    }

    /// Replaces this process, which must have one thread, with a [command](Self::command). Returns only if it fails.
    pub fn exec(&self, command: &mut Command) -> io::Error {
        #[cfg(target_os = "linux")]
        let restricted = mounts::mount_covers(self).and_then(|covered| covered.restrict());
        #[cfg(not(target_os = "linux"))]
        let restricted = self.restrict();
        restricted.err().unwrap_or_else(|| std::os::unix::process::CommandExt::exec(command))
    }

    #[cfg(target_os = "linux")]
    fn restrict(&self) -> io::Result<()> {
        landlock::restrict_thread(self)
    }

    #[cfg(not(target_os = "linux"))]
    fn restrict(&self) -> io::Result<()> {
        support().map(drop).map_err(io::Error::other)
    }
}

/// What this system's sandbox fails to stop that a newer one would, or why it has no sandbox.
pub fn support() -> Result<Vec<&'static str>, &'static str> {
    #[cfg(target_os = "linux")]
    return landlock::support();
    #[cfg(not(target_os = "linux"))]
    if Path::new(seatbelt::PROGRAM).exists() { Ok(Vec::new()) } else { Err("this system has no sandbox-exec") }
}

/// Whether covers can be mounted here. The process must have one thread, and is of no other use afterwards.
pub fn try_mounts() -> bool {
    #[cfg(target_os = "linux")]
    return mounts::enter_own_mounts().is_ok();
    #[cfg(not(target_os = "linux"))]
    false
}

/// Where an absolute path leads on this machine. It need not exist: writing through a dangling link makes its target.
pub fn follow_links(path: &Path) -> PathBuf {
    /// The kernel gives up after this many links, so a path with a longer chain cannot be opened anyway.
    const MAX_LINKS: u8 = 40;
    fn walk(resolved: &mut PathBuf, path: &Path, links: &mut u8) {
        for step in path.components() {
            match step {
                Component::CurDir => {}
                Component::ParentDir => drop(resolved.pop()),
                step => {
                    resolved.push(step);
                    if let Ok(target) = resolved.read_link()
                        && *links < MAX_LINKS
                    {
                        *links += 1;
                        resolved.pop();
                        walk(resolved, &target, links);
                    }
                }
            }
        }
    }
    let mut resolved = PathBuf::new();
    walk(&mut resolved, path, &mut 0);
    if cfg!(target_os = "macos") {
        // macOS's disks accept any letter case, and its `realpath` gives the case that is stored.
        let stored = |above: &Path| Some(above.canonicalize().ok()?.join(resolved.strip_prefix(above).ok()?));
        return resolved.ancestors().find_map(stored).unwrap_or_else(|| resolved.clone()).components().collect();
    }
    resolved
}
