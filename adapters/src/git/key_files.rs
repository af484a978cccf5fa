//! The files of keys that lie in a checkout and in no commit, such as `.env`.

use std::path::PathBuf;

use super::{Checkout, Result, command::names};
use crate::{
    projects::is_build_output,
    sandbox::key_search::{self, PROJECT_DEPTH, has_key_name, holds_keys},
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

    /// Those of them that cannot be new work, as a `secrets.py` or a folder `credentials/` may be.
    pub fn sure_key_files(&self) -> Result<Vec<PathBuf>> {
        let mut found = self.key_files()?;
        let ignored = if found.iter().any(|path| path.is_dir()) { self.ignored_entries()? } else { Vec::new() };
        let is_ignored = |folder: &PathBuf| ignored.iter().any(|entry| self.root().join(entry) == *folder);
        found.retain(|path| if path.is_dir() { is_ignored(path) } else { holds_keys(path) });
        Ok(found)
    }
}
