//! Giving a folder a git folder of its own, which works as the user's does and borrows its objects.

use std::{fs, os::unix::ffi::OsStrExt};

use super::{
    Checkout, Commit, Error, Result,
    config::{self, Config},
    files,
    record::LockedRecord,
    state::branch_ref,
    submodules::Gitlinks,
};

/// Where a new clone's HEAD is.
pub(super) enum Start {
    /// On a branch that the user's repository has.
    Branch(String),
    Detached(Commit),
}

impl Checkout {
    /// Creates this clone from `source`, with all its files and submodules.
    pub(super) fn populate(&self, source: &Self, start: &Start, record: &mut LockedRecord) -> Result<()> {
        fs::create_dir_all(self.root()).map_err(Error::at(self.root()))?;
        let head = match start {
            Start::Branch(branch) => format!("ref: {}\n", branch_ref(branch)),
            Start::Detached(commit) => format!("{commit}\n"),
        };
        let config = self.make_git_dir(source, head.as_bytes())?;
        source.pin_commit(&record.lock.head_ref(), &self.head()?)?;
        self.git("reset --hard --quiet --no-recurse-submodules").holding(&record.lock.file)?.run()?;
        self.copy_untracked_hooks(source, &config)?;
        self.update_submodules(&Gitlinks::new(), record)
    }

    /// Makes the git folder alone, with this content of `HEAD`. Gives the config of `source`.
    pub(super) fn make_git_dir(&self, source: &Self, head: &[u8]) -> Result<Config> {
        let config = source.config()?;
        self.confined(|| {
            fs::create_dir(&self.git_dir)?;
            for folder in ["objects/pack", "refs/heads", "refs/tags", "hooks", "info"] {
                fs::create_dir_all(self.git_dir.join(folder))?;
            }
            let objects = source.common_dir.join("objects");
            files::replace(
                &self.git_dir,
                "objects/info/alternates",
                &[objects.as_os_str().as_bytes(), b"\n"].concat(),
            )?;
            files::replace(&self.git_dir, "HEAD", head)?;
            let shared =
                ["hooks", "info/exclude", "info/attributes", "git-crypt"].map(|name| (&source.common_dir, name));
            let mut carried = shared.into_iter().chain([(&source.git_dir, "info/sparse-checkout")]);
            carried.try_for_each(|(folder, name)| files::copy_tree(&folder.join(name), &self.git_dir.join(name)))
        })?;
        self.write_config(source, &config)?;
        self.copy_refs(source, &[])?;
        Ok(config)
    }

    /// Copies the hooks that lie among the files of `source` and are in no commit, as husky's are.
    pub(super) fn copy_untracked_hooks(&self, source: &Self, config: &Config) -> Result<()> {
        let Some(folder) = config::hooks_among_files(config).filter(|_| !source.is_bare()) else { return Ok(()) };
        let untracked = source.git("ls-files -z --others --").env("GIT_LITERAL_PATHSPECS", "1").arg(folder).run()?;
        self.copy_in(source, &untracked)
    }

    /// Points a ref of ours at a commit, so that `git gc` keeps it. The ref's log keeps earlier commits too, which a
    /// clone may still build on.
    pub(super) fn pin_commit(&self, name: &str, commit: &Commit) -> Result<()> {
        self.git("update-ref --create-reflog -m ekiden").arg(name).arg(commit.as_str()).run().map(drop)
    }
}
