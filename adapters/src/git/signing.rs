//! Finding out beforehand whether an agent will be able to sign its commits.

use std::{ffi::OsStr, process::Stdio, time::Duration};

use super::{
    Checkout, Error, Result,
    command::{read_all, run_within, text},
    confine,
};
use crate::sandbox::{Access, Sandbox};

/// A signer that takes longer is waiting for a person.
const TIMEOUT: Duration = Duration::from_secs(30);

impl Checkout {
    /// Git's error message, if commits here are to be signed and that fails in this sandbox and environment.
    pub fn signing_fault(&self, sandbox: &Sandbox, env: &[(impl AsRef<OsStr>, impl AsRef<OsStr>)]) -> Option<String> {
        self.try_signing(sandbox, env).unwrap_or_else(|error| Some(error.to_string()))
    }

    fn try_signing(&self, sandbox: &Sandbox, env: &[(impl AsRef<OsStr>, impl AsRef<OsStr>)]) -> Result<Option<String>> {
        // The environment may turn signing on or off.
        let settings = env.iter().filter_map(|(name, value)| Some((name.as_ref().to_str()?, value)));
        let settings = settings.filter(|(name, _)| name.starts_with("GIT_CONFIG_"));
        let question = self.git("config --type=bool --get commit.gpgsign");
        let wanted = settings.fold(question, |git, (name, value)| git.env(name, value)).run_or_none()?;
        if wanted.is_none_or(|wanted| text(&wanted) != "true") {
            return Ok(None);
        }
        let empty_tree = text(&self.git("hash-object -t tree --stdin").run()?);
        // The trial commit goes to a temporary object folder, and is deleted with it.
        let objects = tempfile::tempdir().map_err(Error::in_temporary)?;
        let mut sandbox = sandbox.clone();
        sandbox.set(objects.path(), Access::Write);
        let mut git = confine::git_command(&sandbox)?;
        git.env_clear().envs(env.iter().map(|(name, value)| (name, value))).env("GIT_OBJECT_DIRECTORY", objects.path());
        git.args(["commit-tree", "-S", "-m", "Try signing", &empty_tree]).current_dir(self.root()).stdin(Stdio::null());
        let output = run_within(Some(&sandbox), git, Some(TIMEOUT), read_all).map_err(Error::at(self.root()))?;
        Ok(match output.status.code() {
            Some(0) => None,
            Some(_) => Some(text(&output.stderr)),
            None => {
                Some(format!("signing did not finish in {} s, and may be waiting for a passphrase", TIMEOUT.as_secs()))
            }
        })
    }
}
