//! Finds the `.env` files of the user's projects, since Landlock can hide a file by its path but not by its name.

use std::{
    collections::VecDeque,
    fs,
    path::{Path, PathBuf},
};

use crate::{projects::is_build_output, secrets::is_dotenv};

/// As in `~/code/acme/shop/api`.
pub const PROJECT_DEPTH: usize = 4;
/// These bound the search, and what each confined command pays for the rules. The nearest are found first.
const MAX_ENTRIES: usize = 50_000;
const MAX_FILES: usize = 100;

/// Folders of a home that hold no projects. On macOS, a look at most of them would ask the user for leave.
const SKIPPED: [&str; 8] = ["Library", "Pictures", "Movies", "Music", "Videos", "Downloads", "snap", "go"];

/// The `.env` files in these folders and down to `max_depth` below them, other than examples. No link is followed.
pub fn dotenv_files<'a>(roots: impl IntoIterator<Item = &'a Path>, max_depth: usize) -> Vec<PathBuf> {
    let mut unvisited: VecDeque<_> = roots.into_iter().map(|root| (root.to_owned(), 0)).collect();
    let mut found = Vec::new();
    let mut room = MAX_ENTRIES;
    while let Some((folder, depth)) = unvisited.pop_front().filter(|_| room > 0 && found.len() < MAX_FILES) {
        for entry in fs::read_dir(folder).into_iter().flatten().flatten().take(room) {
            room -= 1;
            let name = entry.file_name().to_string_lossy().into_owned();
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                let is_skipped =
                    name.starts_with('.') || SKIPPED.contains(&&*name) || is_build_output(&format!("{name}/"));
                unvisited.extend((depth < max_depth && !is_skipped).then(|| (entry.path(), depth + 1)));
            } else if is_dotenv(&entry.path()) && !is_example(&name) && !found.contains(&entry.path()) {
                found.push(entry.path());
            }
        }
    }
    found
}

fn is_example(name: &str) -> bool {
    ["example", "sample", "template", "dist"].iter().any(|word| name.to_lowercase().contains(word))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_files_of_projects_are_found_once_and_examples_and_dependencies_are_left() {
        let home = tempfile::tempdir().unwrap();
        let wanted = ["code/blog/.env", "code/acme/shop/api/.env.local"];
        let left = ["code/blog/.env.example", "code/blog/node_modules/x/.env", ".cache/x/.env", "a/b/c/d/e/.env"];
        for file in wanted.iter().chain(&left).map(|name| home.path().join(name)) {
            fs::create_dir_all(file.parent().unwrap()).and_then(|()| fs::write(file, "")).unwrap();
        }
        assert_eq!(
            dotenv_files([&home.path().join("code"), home.path()], PROJECT_DEPTH),
            wanted.map(|name| home.path().join(name))
        );
    }
}
