//! Looking for secrets in a card's commits, before the user's repository or its target gets them.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::File,
    io::{self, BufRead, BufReader, Read},
    os::unix::ffi::OsStrExt,
    path::Path,
};

use aho_corasick::AhoCorasick;
use ekiden_schemas::protocol::Work;

use super::{
    Checkout, Commit, Error, OwnCommits, Result,
    command::{Git, lines, names, read_all, text},
    confine, files,
    lfs::POINTER_BYTES,
    record::LockedRecord,
};
use crate::sandbox::key_search::{self, has_sure_secret, holds_keys, is_made_up};

/// Shorter secrets are not looked for, since they would turn up in ordinary code by chance.
const SHORTEST_SECRET: usize = 6;

/// The secrets and the included files that no commit may take out of one checkout.
pub(super) struct SecretScan<'a> {
    checkout: &'a Checkout,
    secrets: Vec<String>,
    included: BTreeSet<String>,
}

/// The commits up to `tip` that `known` does not reach.
struct NewCommits<'a> {
    user_repo: &'a Checkout,
    /// The temporary folder in which their objects lie, if the repository does not have them yet.
    quarantine: Option<&'a Path>,
    tip: &'a Commit,
    known: Vec<&'a str>,
}

/// Why commits are held back. Each field is a clause of the error's text.
struct Fault {
    reason: String,
    remedy: String,
}

impl Checkout {
    /// As [`Self::refuse_secrets`], for work that may never have been checked.
    pub fn refuse_secrets_in(&self, work: &Work) -> Result<()> {
        if work.is_in_users_folder { self.refuse_secrets(&work.head, &self.own_commits(work)?) } else { Ok(()) }
    }

    /// Fails if a card's commits in the user's own checkout hold a secret that is new to its history. A clone's commits
    /// are searched as they are published.
    pub fn refuse_secrets(&self, tip: &Commit, own: &OwnCommits) -> Result<()> {
        if self.is_clone() || !own.has_work() {
            return Ok(());
        }
        let known = own.bases.iter().map(Commit::as_str).collect();
        let scan = SecretScan::new(self, self.known_secrets()?, BTreeSet::new());
        scan.refuse(&NewCommits { user_repo: self, quarantine: None, tip, known })
    }

    /// The home's secrets, and those in the key files that lie uncommitted in this checkout of the user's.
    fn known_secrets(&self) -> Result<Vec<String>> {
        let mut secrets = confine::host()?.secrets();
        secrets.extend(self.key_files()?.iter().flat_map(|file| secrets_of(self.root(), file)));
        Ok(secrets)
    }
}

impl<'a> SecretScan<'a> {
    fn new(checkout: &'a Checkout, mut secrets: Vec<String>, included: BTreeSet<String>) -> Self {
        secrets.retain(|secret| secret.len() >= SHORTEST_SECRET);
        secrets.sort();
        secrets.dedup();
        Self { checkout, secrets, included }
    }

    pub(super) fn of(clone: &'a Checkout, record: &LockedRecord) -> Result<Self> {
        let mut secrets = clone.source()?.known_secrets()?;
        if !record.included.is_empty() {
            // The user's file and the clone's copy are both read, since either may have changed since the copy was
            // made.
            let folders = [&record.source, &record.lock.workspace];
            let files = folders.iter().flat_map(|folder| record.included.iter().map(move |path| (folder, path)));
            secrets.extend(
                clone.confined(|| {
                    Ok(files.flat_map(|(top, file)| secrets_of(top, Path::new(file))).collect::<Vec<_>>())
                })?,
            );
        }
        let included = if clone.root() == record.lock.workspace { record.included.clone() } else { BTreeSet::new() };
        Ok(Self::new(clone, secrets, included))
    }

    /// Fails if a commit up to `tip` that the user's repository lacks adds an included file, or a secret that is new to
    /// its history.
    pub(super) fn check(&self, user_repo: &Checkout, pack: &File, tip: &Commit) -> Result<()> {
        if self.secrets.is_empty() && self.included.is_empty() {
            return Ok(());
        }
        let objects = tempfile::tempdir().map_err(Error::in_temporary)?;
        let theirs = user_repo.common_dir.join("objects");
        files::replace(objects.path(), "info/alternates", theirs.as_os_str().as_bytes())
            .map_err(Error::in_temporary)?;
        let new = NewCommits { user_repo, quarantine: Some(objects.path()), tip, known: vec!["--all"] };
        new.git("unpack-objects -q").stdin(pack)?.run()?;
        self.refuse(&new)
    }

    fn refuse(&self, new: &NewCommits) -> Result<()> {
        let commits = new.walk("rev-list --boundary").run()?;
        let bases: Vec<_> = lines(&commits).filter_map(|line| line.strip_prefix(b"-")).map(text).collect();
        let Some(Fault { reason, remedy }) = self.find_fault(new, &bases)? else { return Ok(()) };
        let undo = bases.first().map_or("git update-ref -d HEAD".to_owned(), |base| format!("git reset --soft {base}"));
        Err(Error::Withheld {
            cause: format!("The new commits in {} cannot be handed in, as {reason}.", self.checkout.root().display()),
            next_step: format!(
                "A later commit that removes it is not enough: run `{undo}`, {remedy}, and commit again."
            ),
        })
    }

    /// The first included file or new secret in the new commits, which build on the commits `bases`.
    fn find_fault(&self, new: &NewCommits, bases: &[String]) -> Result<Option<Fault>> {
        let added = new.walk("log -z -c --root --format= --name-only --no-renames --diff-filter=A --no-show-signature");
        // Once `git add -A` has taken a key file of the user's, nothing else tells it from the project's files.
        let is_users_key = |file: &str| {
            let (top, is_for_tests) = (self.checkout.root(), is_made_up(Path::new(file)) || file.contains(".env.test"));
            let file = top.join(file);
            !self.checkout.is_clone() && !is_for_tests && holds_keys(top, &file) && has_sure_secret(&file)
        };
        if let Some(file) =
            names(&added.run()?).into_iter().find(|file| self.included.contains(file) || is_users_key(file))
        {
            let what =
                if self.included.contains(&file) { "was copied from the user's checkout" } else { "holds a key" };
            let reason = format!("they add {file}, which {what} and belongs in no commit");
            let quoted = shlex::try_quote(&file).unwrap_or_default();
            let remedy = format!("then `git rm --cached --ignore-unmatch {quoted}`");
            return Ok(Some(Fault { reason, remedy }));
        }
        for (secret, place) in self.find_secrets(new)? {
            // Git looks for each line of a pattern by itself, so the longest stands for a key of several.
            let pattern = secret.lines().max_by_key(|line| line.len()).unwrap_or(secret);
            let grep = new.git("grep --quiet --fixed-strings --no-textconv -f -").args(bases).arg("--");
            if bases.is_empty() || grep.input(pattern.as_bytes())?.run_or_none()?.is_none() {
                let remedy = "take the secret out, stage the change".to_owned();
                return Ok(Some(Fault { reason: format!("{place} holds a secret"), remedy }));
            }
        }
        Ok(None)
    }

    /// Each secret that a new object holds, with the first place where it was found.
    fn find_secrets(&self, new: &NewCommits) -> Result<BTreeMap<&str, String>> {
        let mut found = BTreeMap::new();
        if self.secrets.is_empty() {
            return Ok(found);
        }
        let objects = new.walk("rev-list --objects --missing=allow-promisor").run()?;
        let contents = new.git("cat-file").arg("--batch=%(objectsize) %(rest)").input(&objects)?;
        contents.stream(|stdout| {
            let finder = AhoCorasick::new(&self.secrets).map_err(io::Error::other)?;
            let (mut stdout, mut header) = (BufReader::new(stdout), Vec::new());
            while stdout.read_until(b'\n', &mut header)? > 0 {
                let line = text(&std::mem::take(&mut header));
                let (size, path) = line.split_once(' ').unwrap_or((&line, ""));
                let size: u64 = size.parse().map_err(|_| io::Error::other(format!("git answered {line:?}")))?;
                let mut object = stdout.by_ref().take(size);
                let start = read_all(object.by_ref().take(POINTER_BYTES))?;
                let content: Box<dyn Read> = match self.checkout.lfs_content(&start) {
                    Some(file) => Box::new(start.as_slice().chain(object).chain(file)),
                    None => Box::new(start.as_slice().chain(object)),
                };
                for hit in finder.stream_find_iter(content) {
                    let place = if path.is_empty() { "a commit's message" } else { path };
                    found.entry(self.secrets[hit?.pattern()].as_str()).or_insert_with(|| place.to_owned());
                }
                stdout.skip_until(b'\n')?;
            }
            Ok(())
        })?;
        Ok(found)
    }
}

/// The secrets in a file below `top`, if it is a key file.
fn secrets_of(top: &Path, file: &Path) -> Vec<String> {
    let file = top.join(file);
    if holds_keys(top, &file) { key_search::secrets_of(&file) } else { Vec::new() }
}

impl NewCommits<'_> {
    fn git(&self, words: &'static str) -> Git<'_> {
        let git = self.user_repo.git(words);
        match self.quarantine {
            Some(objects) => git.scratch(objects).env("GIT_OBJECT_DIRECTORY", objects),
            None => git,
        }
    }

    fn walk(&self, words: &'static str) -> Git<'_> {
        self.git(words).args([self.tip.as_str(), "--not"]).args(&self.known).arg("--")
    }
}
