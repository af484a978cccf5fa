//! Asking the remotes themselves what has been pushed.

use std::{process::Command, time::Duration};

use super::{
    Checkout, Error, Result,
    command::{read_all, run_within, text},
    confine,
};

const TIMEOUT: Duration = Duration::from_mins(1);

impl Checkout {
    /// As [`Self::is_pushed`], but a clone's own remote-tracking refs count for nothing, since its agent can write them.
    /// A branch of one of the user's remotes must end at HEAD instead. This blocks on the network.
    pub fn is_surely_pushed(&self) -> Result<bool> {
        let user_repo = self.user_repo()?;
        let Some(head) = self.resolve("HEAD")? else { return Ok(false) };
        if user_repo.is_held_by(&head, &["refs/remotes"])? {
            return Ok(true);
        }
        let mut unreached = None;
        for remote in text(&user_repo.git("remote").run()?).lines() {
            let address = text(&user_repo.git("remote get-url --push --").arg(remote).run()?);
            match user_repo.branches_at(&address) {
                Ok(branches) if branches.lines().any(|line| line.starts_with(head.as_str())) => return Ok(true),
                Ok(_) => {}
                Err(error) => unreached = Some(error),
            }
        }
        unreached.map_or(Ok(false), Err)
    }

    /// The output of `git ls-remote --heads` for a remote. That needs the user's keys, so it runs unconfined, and
    /// therefore reads no repository's config.
    fn branches_at(&self, address: &str) -> Result<String> {
        let mut git = Command::new(confine::find_program_outside("git", self).ok_or(Error::Missing)?);
        confine::isolate(&mut git, self.root());
        git.env("GIT_DIR", "/dev/null").args(["ls-remote", "--heads", "--", address]);
        let output = run_within(None, git, Some(TIMEOUT), read_all).map_err(Error::at(self.root()))?;
        if output.status.success() {
            return Ok(text(&output.stdout));
        }
        Err(Error::Failed {
            action: "ls-remote".to_owned(),
            folder: self.root().to_owned(),
            stderr: text(&output.stderr),
        })
    }
}
