//! The files of keys that lie in a checkout and in no commit, such as `.env`.

use std::path::PathBuf;

use super::{Checkout, Result, command::names};
use crate::{
    projects::is_build_output,
    sandbox::{PROJECT_DEPTH, dotenv_files},
};

/// Names of folders end in `/`. A folder called `.env` is a virtualenv.
#[rustfmt::skip]
const ENDINGS: &[&str] = &[
    ".env", ".envrc", ".dev.vars", ".npmrc", ".netrc", ".pypirc", ".pem", ".key", ".p12", ".pfx", ".jks", ".keystore",
    ".tfvars", ".tfstate", "settings.local.json", "local.settings.json", "secrets/", "credentials/",
];
const STARTS: &[&str] =
    &[".env.", ".env-", "secrets.", ".secrets", "credentials.", "service-account", "id_rsa", "id_ed25519"];

impl Checkout {
    /// The untracked and ignored files whose names say that they hold keys, less those that `.worktreeinclude` gives
    /// to worktrees. In a folder with no tracked file, only such files as `.env` count, unless its own name does.
    pub fn key_files(&self) -> Result<Vec<PathBuf>> {
        if self.is_bare() {
            return Ok(Vec::new());
        }
        let mut found = names(&self.git("ls-files -z --others --directory").run()?);
        let is_new_folder = |path: &&String| path.ends_with('/') && !is_key_file(path) && !is_build_output(path);
        let folders: Vec<_> = found.iter().filter(is_new_folder).map(|path| self.root().join(path)).collect();
        let within = dotenv_files(folders.iter().map(PathBuf::as_path), PROJECT_DEPTH);
        found.retain(|path| is_key_file(path));
        found.extend(within.iter().filter_map(|file| Some(file.strip_prefix(self.root()).ok()?.to_str()?.to_owned())));
        let included = if found.is_empty() { Vec::new() } else { self.included()? };
        found.retain(|path| !included.iter().any(|file| file.starts_with(path)));
        Ok(found.iter().map(|path| self.root().join(path)).collect())
    }
}

fn is_key_file(path: &str) -> bool {
    let name = path.split_inclusive('/').next_back().unwrap_or(path).to_lowercase();
    ENDINGS.iter().any(|ending| name.ends_with(ending))
        || (!name.ends_with('/') && STARTS.iter().any(|start| name.starts_with(start)))
}
