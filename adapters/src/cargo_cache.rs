//! Finds dependencies that were edited in Cargo's cache. Cargo checks a crate only as it unpacks it, and its errors name
//! the unpacked files, so an agent may "fix" one there. Work that passes only then would fail on any other machine.

use std::{
    collections::BTreeSet,
    fs, io,
    path::{Path, PathBuf},
    process::Command,
    time::SystemTime,
};

use serde::Deserialize;

use crate::{git::Checkout, sandbox::known_paths::User};

/// Cargo writes this file last, once a crate is unpacked or checked out.
const MARKER: &str = ".cargo-ok";

#[derive(Deserialize)]
struct LockFile {
    package: Vec<Package>,
}

#[derive(Deserialize)]
struct Package {
    name: String,
    version: String,
    source: Option<String>,
}

impl Package {
    /// A crate's folder has its name and version, and a checkout's has the start of its commit.
    fn is_in(&self, unpacked: &Path) -> bool {
        let folder = name_of(unpacked);
        match self.source.as_ref().and_then(|source| source.rsplit_once('#')) {
            Some((_, commit)) => commit.starts_with(folder),
            None => folder.strip_prefix(&self.name).and_then(|rest| rest.strip_prefix('-')) == Some(&self.version),
        }
    }
}

/// Renames each edited dependency of the project in `folder`, so that Cargo unpacks and builds it anew. Gives the new
/// paths.
pub fn set_aside_edited(user: User, folder: &Path) -> io::Result<Vec<PathBuf>> {
    let Some(top) = folder.ancestors().find(|above| above.join("Cargo.lock").is_file()) else { return Ok(Vec::new()) };
    let lock = fs::read_to_string(top.join("Cargo.lock")).ok().and_then(|text| toml::from_str::<LockFile>(&text).ok());
    let packages = lock.map(|lock| lock.package).unwrap_or_default();
    let caches = ["CARGO_HOME/registry/src", "CARGO_HOME/git/checkouts"].map(|name| user.resolve_path(name));
    let sources = caches.iter().flatten().flat_map(|cache| folders_in(cache));
    let mut moved = Vec::new();
    for unpacked in sources.flat_map(|source| folders_in(&source)) {
        let names: Vec<_> = packages.iter().filter(|used| used.is_in(&unpacked)).map(|used| &*used.name).collect();
        if names.is_empty() || !is_edited(&unpacked) {
            continue;
        }
        forget_builds(top, &names)?;
        let aside = unpacked.with_added_extension(format!("edited-{}", jiff::Timestamp::now().as_millisecond()));
        match fs::rename(&unpacked, &aside) {
            // Another run has done it.
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            renamed => renamed.map(|()| moved.push(aside))?,
        }
    }
    Ok(moved)
}

/// Whether one of its own files has changed. A new one does not count, since some build scripts write beside theirs.
fn is_edited(unpacked: &Path) -> bool {
    let written = written_since_unpacking(unpacked);
    if written.is_empty() {
        return false;
    }
    let own = match Checkout::open(unpacked).filter(|_| unpacked.join(".git").exists()) {
        Some(checkout) => checkout.head().and_then(|head| checkout.files_at(&head)).ok(),
        None => files_in_archive(unpacked),
    };
    own.is_none_or(|own| own.iter().any(|file| written.contains(&unpacked.join(file))))
}

fn written_since_unpacking(unpacked: &Path) -> BTreeSet<PathBuf> {
    let mut written = BTreeSet::new();
    let Ok(unpacked_at) = unpacked.join(MARKER).metadata().and_then(|marker| marker.modified()) else { return written };
    // An archive may date its files in the future.
    let is_later = |changed: SystemTime| unpacked_at < changed && changed <= SystemTime::now();
    let mut unvisited = vec![unpacked.to_owned()];
    while let Some(folder) = unvisited.pop() {
        for entry in fs::read_dir(folder).into_iter().flatten().flatten().filter(|entry| entry.file_name() != ".git") {
            match entry.metadata() {
                Ok(found) if found.is_dir() => unvisited.push(entry.path()),
                Ok(found) if found.modified().is_ok_and(is_later) => drop(written.insert(entry.path())),
                _ => {}
            }
        }
    }
    written
}

/// `registry/src/INDEX/NAME` is unpacked from `registry/cache/INDEX/NAME.crate`.
fn files_in_archive(unpacked: &Path) -> Option<Vec<String>> {
    let (index, registry) = (unpacked.parent()?, unpacked.ancestors().nth(3)?);
    let archive = registry.join("cache").join(name_of(index)).join(name_of(unpacked)).with_added_extension("crate");
    let listed = archive.is_file().then(|| Command::new("tar").arg("-tzf").arg(&archive).output())?.ok()?;
    let names = String::from_utf8_lossy(&listed.stdout);
    listed.status.success().then(|| names.lines().filter_map(|name| Some(name.split_once('/')?.1.to_owned())).collect())
}

/// Cargo takes a dependency's build to be fresh for as long as it has a fingerprint, in `target/[TRIPLE/]PROFILE`.
fn forget_builds(top: &Path, names: &[&str]) -> io::Result<()> {
    let targets = folders_in(top).filter(|folder| folder.ends_with("target"));
    let profiles = targets.flat_map(|target| folders_in(&target));
    let profiles = profiles.flat_map(|folder| folders_in(&folder).chain([folder]));
    let lists = profiles.flat_map(|profile| folders_in(&profile)).filter(|folder| folder.ends_with(".fingerprint"));
    let is_theirs = |print: &PathBuf| name_of(print).rsplit_once('-').is_some_and(|(name, _)| names.contains(&name));
    lists.flat_map(|list| folders_in(&list)).filter(is_theirs).try_for_each(fs::remove_dir_all)
}

/// No link is followed, since an agent may have made it.
fn folders_in(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir())).map(|entry| entry.path())
}

fn name_of(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or("?")
}
