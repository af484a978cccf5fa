//! Fetching from a remote and pushing to it, by which commits travel between machines.
//!
//! That needs the user's keys, so git runs unconfined. It therefore reads no repository's config: it is given an empty
//! git folder that only shares the repository's objects.

use std::{collections::BTreeMap, fmt::Write, fs, process::Command, time::Duration};

use ekiden_schemas::{
    Code, Refusal, TaskId,
    protocol::{CARD_REFS, card_ref},
};
use tempfile::TempDir;

use super::{
    Checkout, Commit, Error, FastForward,
    command::{FileLock, Output, read_all, run_within, text},
    confine,
    state::branch_ref,
};

const TIMEOUT: Duration = Duration::from_mins(5);

/// A clean-up in the empty git folder would take the repository's objects for garbage.
const SETTINGS: [&str; 4] =
    ["core.hooksPath=/dev/null", "gc.auto=0", "maintenance.auto=false", "fetch.writeCommitGraph=false"];

type Result<T> = std::result::Result<T, ExchangeError>;

#[derive(Debug)]
pub enum ExchangeError {
    /// Trying again may work.
    Unreachable(Refusal),
    Refused(Refusal),
}

impl From<Error> for ExchangeError {
    fn from(error: Error) -> Self {
        Self::Refused(error.into())
    }
}

impl From<ExchangeError> for Refusal {
    fn from(error: ExchangeError) -> Self {
        let (ExchangeError::Unreachable(refusal) | ExchangeError::Refused(refusal)) = error;
        refusal
    }
}

/// One of a repository's remotes.
#[derive(Clone)]
pub struct Remote {
    repository: Checkout,
    name: String,
}

/// A remote's branches and its refs for cards, by their full names.
pub struct RemoteRefs(BTreeMap<String, Commit>);

impl RemoteRefs {
    pub fn tip(&self, branch: &str) -> Option<&Commit> {
        self.0.get(&branch_ref(branch))
    }

    pub fn of_card(&self, card: TaskId) -> impl Iterator<Item = &Commit> {
        self.0.iter().filter(move |(name, commit)| **name == card_ref(card, commit)).map(|(_, commit)| commit)
    }
}

impl Checkout {
    pub fn remote(&self, name: &str) -> Remote {
        Remote { repository: self.clone(), name: name.to_owned() }
    }

    pub fn has_commit(&self, commit: &Commit) -> super::Result<bool> {
        Ok(self.resolve(commit.as_str())?.is_some())
    }

    fn uses_lfs(&self, commit: &Commit) -> super::Result<bool> {
        let search = self.git("grep --quiet --fixed-strings -e filter=lfs").arg(commit.as_str());
        Ok(search.args(["--", ":(glob)**/.gitattributes"]).run_or_none()?.is_some())
    }
}

impl Remote {
    pub fn repository(&self) -> &Checkout {
        &self.repository
    }

    /// Refuses a repository whose commits would not travel whole.
    pub fn check_usable(&self) -> Result<()> {
        let repository = &self.repository;
        self.address("--push")?;
        let is_partial = repository.git("config --get-regexp").arg(r"^remote\..*\.promisor$").run_or_none()?.is_some();
        let fault = if is_partial || repository.common_dir.join("shallow").exists() {
            Some(("is a shallow or a partial clone", "Clone all of it."))
        } else if repository.uses_lfs(&repository.head()?)? {
            Some(("uses Git LFS, whose files workers do not exchange", "Run its cards on the server's own machine."))
        } else {
            None
        };
        let refuse = |(cause, step)| refused(format!("{} {cause}.", repository.root().display()), step);
        fault.map_or(Ok(()), |fault| Err(refuse(fault)))
    }

    /// Pushes nothing, but finds out whether the remote would listen.
    pub fn check_can_push(&self) -> Result<()> {
        self.push(&["--dry-run".to_owned()], &[format!("{}:{CARD_REFS}/trial", self.repository.head()?)])
    }

    /// Brings in the objects of every branch and every card, and moves no ref.
    pub fn fetch(&self) -> Result<RemoteRefs> {
        let git_dir = self.empty_git_dir()?;
        let refspecs = ["refs/heads", CARD_REFS].map(|refs| format!("+{refs}/*:{refs}/*"));
        let address = self.address("--all")?;
        let fetch =
            ["fetch", "--quiet", "--no-tags", "--no-recurse-submodules", "--", &address, &refspecs[0], &refspecs[1]];
        let output = self.run(&git_dir, &fetch)?;
        if !output.status.success() {
            return Err(self.unreachable(&output));
        }
        let listed =
            self.run(&git_dir, &["for-each-ref", "--format=%(refname) %(objectname)", "refs/heads", CARD_REFS])?;
        let parse = |line: &str| line.split_once(' ').and_then(|(name, id)| Some((name.to_owned(), id.parse().ok()?)));
        Ok(RemoteRefs(text(&listed.stdout).lines().filter_map(parse).collect()))
    }

    /// Fetches, and moves the repository's own copy of a branch to where the remote has it.
    pub fn catch_up(&self, branch: &str) -> Result<RemoteRefs> {
        // Otherwise a slow fetch would find the branch ahead of what it saw.
        let _turn = self.lock()?;
        let refs = self.fetch()?;
        let tip = refs.tip(branch).ok_or_else(|| {
            refused(format!("The remote `{}` has no branch {branch}.", self.name), "Push it, and then retry.")
        })?;
        self.follow(branch, tip).map(|()| refs)
    }

    fn lock(&self) -> super::Result<FileLock> {
        FileLock::take(&self.repository.common_dir.join("ekiden-fetch"))
    }

    fn follow(&self, branch: &str, tip: &Commit) -> Result<()> {
        let Self { repository, name } = self;
        let tracking = format!("refs/remotes/{name}/{branch}");
        if repository.ref_tip(&tracking)?.as_ref() != Some(tip) {
            repository.git("update-ref --no-deref").arg(tracking).arg(tip.as_str()).run()?;
        }
        let Some(own) = repository.tip(branch)? else {
            return Ok(repository
                .git("update-ref --no-deref")
                .arg(branch_ref(branch))
                .args([tip.as_str(), ""])
                .run()
                .map(drop)?);
        };
        let folder = repository.root().display();
        if own == *tip {
            return Ok(());
        } else if !repository.contains(tip, &own)? {
            let cause = format!("{branch} in {folder} has commits that {name}/{branch} lacks.");
            return Err(refused(cause, &format!("Push them, or reset it to {name}/{branch}, and then retry.")));
        }
        match repository.fast_forward(branch, &own, tip)? {
            FastForward::Done => Ok(()),
            FastForward::InTheWay(why) => Err(refused(why, "Then retry.")),
            FastForward::Moved => {
                Err(ExchangeError::Unreachable(Code::Conflict.because(format!("{branch} in {folder} keeps moving."))))
            }
        }
    }

    /// Makes sure that the remote has a commit of a card.
    pub fn push_for_card(&self, card: TaskId, commit: &Commit) -> Result<()> {
        if self.repository.is_held_by(commit, &[&format!("refs/remotes/{}", self.name)])? {
            return Ok(());
        }
        self.push(&[], &[format!("{commit}:{}", card_ref(card, commit))]).or_else(|error| match error {
            // The card's worker and its check may push the same commit at once.
            ExchangeError::Refused(_) if self.fetch()?.of_card(card).any(|pushed| pushed == commit) => Ok(()),
            error => Err(error),
        })
    }

    pub fn delete_card_refs(&self, commits: &[(TaskId, Commit)]) -> Result<()> {
        let refspecs: Vec<_> = commits.iter().map(|(card, commit)| format!(":{}", card_ref(*card, commit))).collect();
        if refspecs.is_empty() { Ok(()) } else { self.push(&[], &refspecs) }
    }

    /// Moves a branch on the remote from `onto` to its descendant `merged`, unless it is no longer there. So of two
    /// machines that try at once, one succeeds.
    pub fn fast_forward(&self, branch: &str, onto: &Commit, merged: &Commit) -> Result<FastForward> {
        let changes =
            text(&self.repository.git("diff-tree -r --no-renames").args([onto.as_str(), merged.as_str()]).run()?);
        if changes.lines().any(|line| line.split(' ').nth(1) == Some("160000")) || self.repository.uses_lfs(merged)? {
            let why = "It moves a submodule or uses Git LFS, and workers push the contents of neither.";
            return Ok(FastForward::InTheWay(why.to_owned()));
        }
        let name = branch_ref(branch);
        match self.push(&[format!("--force-with-lease={name}:{onto}")], &[format!("{merged}:{name}")]) {
            Ok(()) => {}
            // A remote words a lost race as it does a rule against the push.
            Err(ExchangeError::Refused(_)) if self.fetch()?.tip(branch) != Some(onto) => return Ok(FastForward::Moved),
            Err(error) => return Err(error),
        }
        if let Err(error) = self.lock().map_err(Into::into).and_then(|_turn| self.follow(branch, merged)) {
            tracing::debug!(?error, "the branch is left for the next fetch to move");
        }
        Ok(FastForward::Done)
    }

    fn push(&self, options: &[String], refspecs: &[String]) -> Result<()> {
        let address = self.address("--push")?;
        let mut words = vec!["push", "--porcelain", "--no-verify", "--no-follow-tags", "--recurse-submodules=no"];
        words.extend(
            options.iter().map(String::as_str).chain(["--", &address]).chain(refspecs.iter().map(String::as_str)),
        );
        let output = self.run(&self.empty_git_dir()?, &words)?;
        if output.status.success() {
            return Ok(());
        }
        let stdout = text(&output.stdout);
        // With `remote failure`, the remote never said what became of the ref.
        let rejection = stdout.lines().find(|line| line.starts_with('!') && !line.contains("[remote failure]"));
        let Some(rejection) = rejection.and_then(|line| line.rsplit('\t').next()) else {
            return Err(self.unreachable(&output));
        };
        let refusal = Code::Forbidden.because(format!("The remote `{}` refused a push: {rejection}.", self.name));
        Err(ExchangeError::Refused(refusal.quoting(text(&output.stderr))))
    }

    fn address(&self, which: &str) -> Result<String> {
        let listed = self.repository.git("remote get-url").args([which, "--", &self.name]).run().map_err(|_| {
            let cause = format!("{} has no remote `{}`.", self.repository.root().display(), self.name);
            refused(cause, "Add it, or name another as the board's `remote` in config.toml.")
        })?;
        Ok(text(&listed).lines().next().unwrap_or_default().to_owned())
    }

    /// It lies in the home, where no confined program can give it a config. Its refs tell the remote what not to send.
    fn empty_git_dir(&self) -> Result<TempDir> {
        let list = self.repository.git("for-each-ref --count=200 --sort=-committerdate --format=%(objectname)");
        let tips = text(&list.args(["refs/heads", "refs/remotes"]).run()?);
        let home = confine::host()?.home().join("exchange");
        let make = || {
            fs::create_dir_all(&home)?;
            let git_dir = tempfile::tempdir_in(&home)?;
            let mut refs = String::new();
            for (number, tip) in tips.lines().enumerate() {
                writeln!(refs, "{tip} refs/known/{number:03}").ok();
            }
            let is_sha256 = tips.lines().next().is_some_and(|tip| tip.len() == 64);
            let format =
                if is_sha256 { "repositoryformatversion = 1\n[extensions]\nobjectformat = sha256\n" } else { "" };
            fs::create_dir(git_dir.path().join("refs"))?;
            fs::write(git_dir.path().join("HEAD"), "ref: refs/heads/none\n")?;
            fs::write(git_dir.path().join("config"), format!("[core]\nbare = true\n{format}"))?;
            fs::write(git_dir.path().join("packed-refs"), refs).map(|()| git_dir)
        };
        Ok(make().map_err(Error::at(&home))?)
    }

    fn run(&self, git_dir: &TempDir, words: &[&str]) -> Result<Output<Vec<u8>>> {
        let repository = &self.repository;
        let mut git = Command::new(confine::find_program_outside("git", repository).ok_or(Error::Missing)?);
        confine::isolate(&mut git, repository.root());
        git.env("GIT_DIR", git_dir.path()).env("GIT_OBJECT_DIRECTORY", repository.common_dir.join("objects"));
        git.env("LC_ALL", "C").args(SETTINGS.iter().flat_map(|setting| ["-c", setting])).args(words);
        Ok(run_within(None, git, Some(TIMEOUT), read_all).map_err(Error::at(repository.root()))?)
    }

    fn unreachable(&self, output: &Output<Vec<u8>>) -> ExchangeError {
        let refusal = Code::Unavailable
            .because(format!("The remote `{}` of {} cannot be reached.", self.name, self.repository.root().display()))
            .next(
                "Check the network, and that git has its keys with no prompt and without the repository's own config.",
            );
        ExchangeError::Unreachable(refusal.quoting(text(&output.stderr)))
    }
}

fn refused(cause: String, step: &str) -> ExchangeError {
    ExchangeError::Refused(Code::Conflict.because(cause).next(step))
}
