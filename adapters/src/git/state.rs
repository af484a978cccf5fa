//! Where a checkout and its branches stand.

use std::io::{BufRead, BufReader, ErrorKind};

use super::{
    Checkout, Commit, Error, Result,
    command::{names, records, text},
    files,
};

/// A checkout at one moment.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct State {
    /// None before the first commit.
    pub head: Option<Commit>,
    /// None when HEAD is detached.
    pub branch: Option<String>,
    /// Staged, unstaged and untracked paths, from the root. A wholly untracked folder is one entry, ending in `/`.
    pub dirty: Vec<String>,
}

/// Where a checkout's HEAD is.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Position {
    /// None before the first commit.
    pub head: Option<Commit>,
    /// None when HEAD is detached.
    pub branch: Option<String>,
}

/// The commits that HEAD has gained since some moment.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NewCommits {
    pub count: usize,
    /// Newest first.
    pub subjects: Vec<String>,
    /// The commits that it had then and no longer has.
    pub lost: usize,
}

impl Checkout {
    /// HEAD, the branch and the dirty files, from one process.
    pub fn state(&self) -> Result<State> {
        if self.is_bare() {
            return self.position().map(|Position { head, branch }| State { head, branch, dirty: Vec::new() });
        }
        self.status("--untracked-files=normal")
    }

    /// Whether a file at the root is new, or has changes that are not committed.
    pub fn differs_from_head(&self, name: &str) -> Result<bool> {
        Ok(!self.git("status --porcelain --untracked-files=all --ignored --").arg(name).run()?.is_empty())
    }

    /// The patches by which HEAD's history has changed a file at the root, newest first, up to 32 MiB.
    pub fn changes_to(&self, name: &str) -> Result<String> {
        let log =
            self.git("log --format= --patch --unified=0 --full-history --no-ext-diff --no-textconv --no-color HEAD --");
        log.arg(name).run_up_to(32 << 20).map(|(patches, _)| text(&patches))
    }

    /// As [`Self::state`], but with every file of an untracked folder.
    pub fn full_state(&self) -> Result<State> {
        self.status("--untracked-files=all")
    }

    fn status(&self, untracked: &str) -> Result<State> {
        let git = self.git("status --porcelain=v2 -z --branch --no-ahead-behind --no-renames");
        let mut state = State::default();
        for record in names(&git.arg(untracked).run()?) {
            let after = |fields: usize| record.splitn(fields + 1, ' ').nth(fields).map(str::to_owned);
            match record.split(' ').take(2).collect::<Vec<_>>()[..] {
                ["#", "branch.oid"] => state.head = after(2).and_then(|id| id.parse().ok()),
                ["#", "branch.head"] => state.branch = after(2).filter(|name| name != "(detached)"),
                ["1", _] => state.dirty.extend(after(8)),
                ["u", _] => state.dirty.extend(after(10)),
                ["?", _] => state.dirty.extend(after(1)),
                _ => {}
            }
        }
        Ok(state)
    }

    /// How far HEAD is past `commit`, with at most `subjects` subjects, from one process. None if the commit is gone.
    pub fn moved_since(&self, commit: &Commit, subjects: usize) -> Result<Option<NewCommits>> {
        let log = self
            .git("log -z --no-show-signature --left-right --format=%m%s")
            .arg(format!("{commit}...HEAD"))
            .arg("--")
            .run();
        match log {
            Ok(log) => {
                let gained = || records(&log).filter_map(|record| record.strip_prefix(b">"));
                let count = gained().count();
                let subjects = gained().take(subjects).map(text).collect();
                Ok(Some(NewCommits { count, subjects, lost: records(&log).count() - count }))
            }
            Err(_) if self.resolve(commit.as_str())?.is_none() => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// HEAD, where a repository with no commit is an error.
    pub fn head(&self) -> Result<Commit> {
        self.position()?.head.ok_or_else(|| Error::NoCommit(self.repository().to_owned()))
    }

    /// HEAD and the branch, as in [`State`]. Every claim needs them, so they are read from git's files where those
    /// are plain text, and no process is started.
    pub fn position(&self) -> Result<Position> {
        self.check_intact()?;
        if let Some(position) = self.read_position() {
            return Ok(position);
        }
        let name = self.git("symbolic-ref --quiet HEAD").run_or_none()?;
        let branch = name.and_then(|name| text(&name).strip_prefix("refs/heads/").map(str::to_owned));
        Ok(Position { head: self.resolve("HEAD")?, branch })
    }

    fn read_position(&self) -> Option<Position> {
        let head = files::read_text(&self.git_dir.join("HEAD")).ok()?;
        let Some(name) = head.trim_end().strip_prefix("ref: ") else {
            return Some(Position { head: Some(head.trim_end().parse().ok()?), branch: None });
        };
        // `HEAD` names the branch `.invalid` when the refs are kept in a reftable, which only git can read.
        let branch = name.strip_prefix("refs/heads/").filter(|&branch| branch != ".invalid")?;
        Some(Position { head: self.read_ref(name).ok()?, branch: Some(branch.to_owned()) })
    }

    fn read_ref(&self, name: &str) -> std::io::Result<Option<Commit>> {
        let id = match files::read_text(&self.common_dir.join(name)) {
            Err(error) if error.kind() == ErrorKind::NotFound => self.packed(name)?,
            id => Some(id?),
        };
        id.map(|id| id.trim_end().parse()).transpose().map_err(std::io::Error::other)
    }

    /// The tips of at most 200 branches, read from git's files. Those that have moved lately come first.
    pub fn branch_tips(&self) -> Vec<Commit> {
        const MAX_TIPS: usize = 200;
        let mut tips = Vec::new();
        let mut folders = vec![self.common_dir.join("refs/heads")];
        while let Some(folder) = folders.pop() {
            for entry in std::fs::read_dir(folder).into_iter().flatten().flatten() {
                match entry.file_type() {
                    _ if tips.len() == MAX_TIPS => return tips,
                    Ok(kind) if kind.is_dir() => folders.push(entry.path()),
                    Ok(kind) if kind.is_file() => {
                        tips.extend(files::read_text(&entry.path()).ok().and_then(|id| id.trim_end().parse().ok()));
                    }
                    _ => {}
                }
            }
        }
        let packed = files::open(&self.common_dir.join("packed-refs")).into_iter();
        let lines = packed.flat_map(|file| BufReader::new(file).lines().map_while(std::io::Result::ok));
        let room = MAX_TIPS - tips.len();
        tips.extend(lines.filter_map(|line| line.split_once(" refs/heads/")?.0.parse::<Commit>().ok()).take(room));
        tips
    }

    fn packed(&self, name: &str) -> std::io::Result<Option<String>> {
        let file = match files::open(&self.common_dir.join("packed-refs")) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            file => file?,
        };
        for line in BufReader::new(file).lines() {
            if let Some((id, _)) = line?.split_once(' ').filter(|&(_, named)| named == name) {
                return Ok(Some(id.to_owned()));
            }
        }
        Ok(None)
    }

    /// The last commit of a branch in the user's repository, if there is such a branch.
    pub fn tip(&self, branch: &str) -> Result<Option<Commit>> {
        self.user_repo()?.ref_tip(&branch_ref(branch))
    }

    pub(super) fn ref_tip(&self, name: &str) -> Result<Option<Commit>> {
        // With a reftable, `refs/heads` is a file, so this read fails and git is asked.
        self.read_ref(name).or_else(|_| self.resolve(name))
    }

    pub fn existing_tip(&self, branch: &str) -> Result<Commit> {
        let missing = || Error::NoBranch { branch: branch.to_owned(), repository: self.repository().to_owned() };
        self.tip(branch)?.ok_or_else(missing)
    }

    /// Whether `commit` is `tip` or one of its ancestors. The user's repository answers, so both must be published.
    pub fn contains(&self, tip: &Commit, commit: &Commit) -> Result<bool> {
        self.user_repo()?.is_ancestor(commit, tip)
    }

    /// Whether HEAD, published or not, has `commit`. A clone answers from its own files, which its agent can forge.
    pub fn has_merged(&self, commit: &Commit) -> Result<bool> {
        self.is_ancestor(commit, &self.head()?)
    }

    pub(super) fn is_ancestor(&self, commit: &Commit, tip: &Commit) -> Result<bool> {
        Ok(self.git("merge-base --is-ancestor").arg(commit.as_str()).arg(tip.as_str()).run_or_none()?.is_some())
    }

    /// Whether a remote's branch held HEAD when it was last pushed to or fetched, here or in the user's repository.
    pub fn is_pushed(&self) -> Result<bool> {
        let Some(head) = self.resolve("HEAD")? else { return Ok(false) };
        Ok(self.user_repo()?.is_held_by(&head, &["refs/remotes"])?
            || (self.is_clone() && self.is_held_by(&head, &["refs/remotes"])?))
    }

    /// Whether a ref below one of these prefixes has the commit.
    pub(super) fn is_held_by(&self, commit: &Commit, prefixes: &[&str]) -> Result<bool> {
        Ok(!self.git("for-each-ref --count=1 --contains").arg(commit.as_str()).args(prefixes).run()?.is_empty())
    }

    pub(super) fn resolve(&self, revision: &str) -> Result<Option<Commit>> {
        let id = self.git("rev-parse --quiet --verify").arg(format!("{revision}^{{commit}}")).run_or_none()?;
        Ok(id.map(|id| text(&id).try_into()).transpose()?)
    }
}

/// A branch's full name, which git takes for neither a tag nor an option.
pub(super) fn branch_ref(branch: &str) -> String {
    format!("refs/heads/{branch}")
}
