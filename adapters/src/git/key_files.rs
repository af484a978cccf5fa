//! The files of keys that lie in a checkout and in no commit, such as `.env`.

use std::path::{Path, PathBuf};

use super::{Checkout, Result, command::names, files};
use crate::{
    projects::is_build_output,
    sandbox::{
        follow_links,
        key_search::{self, PROJECT_DEPTH, has_key_name, holds_keys},
    },
};

impl Checkout {
    /// The untracked and ignored files whose names say that they hold keys, less those that `.worktreeinclude` gives
    /// to worktrees.
    pub fn key_files(&self) -> Result<Vec<PathBuf>> {
        if self.is_bare() {
            return Ok(Vec::new());
        }
        let mut found = names(&self.git("ls-files -z --others --directory").run()?);
        let is_new_folder = |path: &&String| path.ends_with('/') && !has_key_name(path) && !is_build_output(path);
        let folders: Vec<_> = found.iter().filter(is_new_folder).map(|path| self.root().join(path)).collect();
        let within = key_search::key_files(folders.iter().map(PathBuf::as_path), PROJECT_DEPTH);
        found.retain(|path| has_key_name(path));
        found.extend(within.iter().filter_map(|file| Some(file.strip_prefix(self.root()).ok()?.to_str()?.to_owned())));
        let included = if found.is_empty() { Vec::new() } else { self.included()? };
        found.retain(|path| !included.iter().any(|file| file.starts_with(path)));
        Ok(found.iter().map(|path| self.root().join(path)).collect())
    }

    /// Those of them that cannot be new work, as a `secrets.py` or a folder `credentials/` may be, each with whether git
    /// ignores it. A link within the checkout is left out, since what it leads to is listed itself or is committed.
    pub fn sure_key_files(&self) -> Result<Vec<(PathBuf, bool)>> {
        let found = self.key_files()?;
        let ignored = if found.is_empty() { Vec::new() } else { self.ignored_entries()? };
        let is_ignored = |path: &Path| ignored.iter().any(|entry| path.starts_with(self.root().join(entry)));
        let is_sure = |path: &PathBuf| match path.symlink_metadata() {
            Ok(found) if found.is_dir() => is_ignored(path),
            Ok(found) if found.is_symlink() && follow_links(path).starts_with(self.root()) => false,
            _ => holds_keys(self.root(), path),
        };
        Ok(found.into_iter().filter(is_sure).map(|path| (path.clone(), is_ignored(&path))).collect())
    }

    /// This checkout's own list of what git ignores, and its text with these files added.
    pub fn exclude_list_with<'a>(&self, files: impl IntoIterator<Item = &'a Path>) -> (PathBuf, String) {
        let list = self.common_dir.join("info/exclude");
        let mut text = files::read_text(&list).unwrap_or_default();
        for file in files.into_iter().filter_map(|file| file.strip_prefix(self.root()).ok()) {
            text.push_str("\n/");
            for letter in file.to_string_lossy().chars() {
                text.extend("\\*?[ ".contains(letter).then_some('\\').into_iter().chain([letter]));
            }
        }
        (list, text)
    }
}
