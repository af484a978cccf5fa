//! Finds dependencies that were edited in Cargo's cache. Cargo checks a crate only as it unpacks it, and its errors name
//! the unpacked files, so an agent may "fix" one there. Work that passes only then would fail on any other machine.

use std::{
    collections::BTreeSet,
    fs, io,
    path::{Path, PathBuf},
    time::SystemTime,
};

use serde::Deserialize;

use super::known_paths::User;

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

/// Renames each edited dependency of the project in `folder`, so that Cargo unpacks it anew. Gives the new paths.
pub fn set_aside(user: User, folder: &Path) -> io::Result<Vec<PathBuf>> {
    let lock = folder.ancestors().map(|above| above.join("Cargo.lock")).find(|lock| lock.is_file());
    let Some(lock) = lock.and_then(|lock| toml::from_str::<LockFile>(&fs::read_to_string(lock).ok()?).ok()) else {
        return Ok(Vec::new());
    };
    let crates: BTreeSet<_> = lock.package.iter().map(|used| format!("{}-{}", used.name, used.version)).collect();
    let commits: BTreeSet<_> =
        lock.package.iter().filter_map(|used| Some(used.source.as_ref()?.rsplit_once('#')?.1)).collect();
    let is_used = |unpacked: &PathBuf| {
        let name = unpacked.file_name().unwrap_or_default().to_string_lossy();
        crates.contains(&*name) || commits.iter().any(|commit| commit.starts_with(&*name))
    };
    let caches = ["CARGO_HOME/registry/src", "CARGO_HOME/git/checkouts"].map(|name| user.resolve_path(name));
    let unpacked = caches.iter().flatten().flat_map(|cache| folders_in(cache)).flat_map(|source| folders_in(&source));
    let mut moved = Vec::new();
    for edited in unpacked.filter(is_used).filter(|unpacked| is_edited(unpacked)) {
        let aside = edited.with_added_extension(format!("edited-{}", jiff::Timestamp::now().as_millisecond()));
        match fs::rename(&edited, &aside) {
            // Another run has done it.
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            renamed => renamed.map(|()| moved.push(aside))?,
        }
    }
    Ok(moved)
}

fn is_edited(unpacked: &Path) -> bool {
    let Ok(unpacked_at) = unpacked.join(MARKER).metadata().and_then(|marker| marker.modified()) else { return false };
    // An archive may date its files in the future.
    let is_later = |changed: SystemTime| unpacked_at < changed && changed <= SystemTime::now();
    let mut unvisited = vec![unpacked.to_owned()];
    while let Some(folder) = unvisited.pop() {
        for entry in fs::read_dir(folder).into_iter().flatten().flatten().filter(|entry| entry.file_name() != ".git") {
            match entry.metadata() {
                Ok(found) if found.is_dir() => unvisited.push(entry.path()),
                Ok(found) if found.modified().is_ok_and(is_later) => return true,
                _ => {}
            }
        }
    }
    false
}

/// No link is followed, since an agent may have made it.
fn folders_in(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir())).map(|entry| entry.path())
}
