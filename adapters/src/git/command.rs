//! Running `git` so that neither the repository nor our own environment changes what it does.

use std::{
    ffi::OsStr,
    fs::File,
    io::{self, Read, Seek},
    path::Path,
    process::{Command, Output, Stdio},
    thread,
    time::{Duration, Instant},
};

use super::{Checkout, Error, Result};

const SETTINGS: [&str; 9] = [
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    // Workers commit to the same repository while we work.
    "core.filesRefLockTimeout=2000",
    "core.packedRefsTimeout=5000",
    // Either would leave a process behind.
    "gc.auto=0",
    "maintenance.auto=false",
    "core.quotePath=false",
    "rerere.enabled=false",
    "submodule.recurse=false",
];

/// Git's variables that say who the user is and how git is installed. The others could point it at another repository.
const KEPT: [&str; 6] = ["GIT_AUTHOR_", "GIT_COMMITTER_", "GIT_CONFIG_", "GIT_EXEC_PATH", "GIT_LFS_", "GIT_SSH"];

/// Git does not wait for the lock of an index, which an editor's `git status` may hold at any moment.
const LOCK_PATIENCE: Duration = Duration::from_secs(3);

/// One call of git.
pub(super) struct Git<'a> {
    command: Command,
    action: &'static str,
    folder: &'a Path,
}

/// Our turn at a repository's list of worktrees and its branches. Git's own commands for them race with each other.
pub(super) struct Turn(File);

impl Checkout {
    /// Prepares `git WORDS`, where `words` is split at spaces.
    pub(super) fn git(&self, words: &'static str) -> Git<'_> {
        self.git_with(None, words)
    }

    /// Prepares `git merge WORDS`, whatever strategy or options the user has set for the branch.
    pub(super) fn git_merge(&self, words: &'static str) -> Result<Git<'_>> {
        let branch = self.position()?.1.filter(|branch| !branch.contains('='));
        let no_options = branch.map(|branch| format!("branch.{branch}.mergeoptions="));
        let mut merge = self.git_with(no_options.as_deref(), "merge");
        merge.command.args("--quiet --strategy=recursive --no-squash --no-autostash --no-verify-signatures".split(' '));
        merge.command.args(words.split(' '));
        Ok(merge)
    }

    fn git_with(&self, setting: Option<&str>, words: &'static str) -> Git<'_> {
        let mut command = Command::new("git");
        isolate(&mut command, self.root());
        command.env("LC_ALL", "C").env("GIT_OPTIONAL_LOCKS", "0");
        command.args(SETTINGS.into_iter().chain(setting).flat_map(|setting| ["-c", setting])).args(words.split(' '));
        Git { command, action: words.split(" -").next().unwrap_or(words), folder: self.root() }
    }

    /// Waits until no other ekiden process is changing this repository.
    pub(super) fn take_turn(&self) -> Result<Turn> {
        let path = self.common_dir.join("ekiden-turn");
        let open = File::options().read(true).append(true).create(true).open(&path);
        open.and_then(|file| file.lock().map(|()| Turn(file))).map_err(Error::at(&path))
    }
}

/// Makes a program that uses git see the repository at `root` and no other, and ask nothing.
pub(crate) fn isolate(command: &mut Command, root: &Path) {
    for (name, _) in std::env::vars_os() {
        let text = name.to_string_lossy();
        if text.starts_with("GIT_") && !KEPT.iter().any(|kept| text.starts_with(kept)) {
            command.env_remove(&name);
        }
    }
    command.env_remove("GIT_CONFIG_PARAMETERS").env("GIT_TERMINAL_PROMPT", "0");
    // A worktree that has lost its `.git` must not be taken for part of a repository above it.
    command.env("GIT_CEILING_DIRECTORIES", root.parent().unwrap_or(root));
    command.current_dir(root).stdin(Stdio::null());
}

impl Git<'_> {
    pub(super) fn arg(mut self, argument: impl AsRef<OsStr>) -> Self {
        self.command.arg(argument);
        self
    }

    pub(super) fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    pub(super) fn stdin(mut self, file: File) -> Self {
        self.command.stdin(file);
        self
    }

    /// Shares the turn with git, which goes on to its end even if we are killed.
    pub(super) fn during(self, turn: &Turn) -> Result<Self> {
        let shared = turn.0.try_clone().map_err(Error::at(self.folder))?;
        Ok(self.stdin(shared))
    }

    /// What git printed. Any exit but 0 is an error.
    pub(super) fn run(mut self) -> Result<Vec<u8>> {
        let output = self.output()?;
        if output.status.success() { Ok(output.stdout) } else { Err(self.failure(&output.stderr)) }
    }

    /// What git printed, or nothing if it answered "no" by exiting with 1.
    pub(super) fn ask(mut self) -> Result<Option<Vec<u8>>> {
        let output = self.output()?;
        match output.status.code() {
            Some(0) => Ok(Some(output.stdout)),
            Some(1) => Ok(None),
            _ => Err(self.failure(&output.stderr)),
        }
    }

    /// The first `limit` bytes that git prints, and whether there were more.
    pub(super) fn run_up_to(mut self, limit: usize) -> Result<(Vec<u8>, bool)> {
        // A second pipe could fill while we read the first.
        let mut stderr = tempfile::tempfile().map_err(Error::at(&std::env::temp_dir()))?;
        let mut read = || {
            let mut child = self.command.stdout(Stdio::piped()).stderr(stderr.try_clone()?).spawn()?;
            let (mut printed, mut said) = (Vec::new(), Vec::new());
            let stdout = child.stdout.take().expect("stdout is piped");
            // Closing the pipe ends a git that has more to print.
            let outcome = stdout.take((limit as u64).saturating_add(1)).read_to_end(&mut printed);
            let status = child.wait()?;
            outcome?;
            stderr.rewind()?;
            stderr.read_to_end(&mut said)?;
            Ok((status, printed, said))
        };
        let (status, mut printed, said) = read().map_err(|cause| self.not_run(cause))?;
        let cut = printed.len() > limit;
        printed.truncate(limit);
        if cut || status.success() { Ok((printed, cut)) } else { Err(self.failure(&said)) }
    }

    fn output(&mut self) -> Result<Output> {
        let deadline = Instant::now() + LOCK_PATIENCE;
        loop {
            let output = self.command.output().map_err(|cause| self.not_run(cause))?;
            let locked = !output.status.success() && text(&output.stderr).contains(".lock': File exists");
            if !locked || Instant::now() > deadline {
                return Ok(output);
            }
            thread::sleep(Duration::from_millis(50));
        }
    }

    fn not_run(&self, cause: io::Error) -> Error {
        match cause.kind() {
            _ if !self.folder.is_dir() => Error::FolderGone(self.folder.to_owned()),
            io::ErrorKind::NotFound => Error::Missing,
            _ => Error::Io { path: "git".into(), cause },
        }
    }

    fn failure(&self, stderr: &[u8]) -> Error {
        let said = text(stderr).chars().take(2000).collect();
        Error::Failed { action: self.action.to_owned(), folder: self.folder.to_owned(), said }
    }
}

/// Output as text, without the line end.
pub(super) fn text(output: &[u8]) -> String {
    String::from_utf8_lossy(output).trim_end_matches('\n').to_owned()
}

/// The records of `-z` output.
pub(super) fn records(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    output.split_inclusive(|&byte| byte == 0).map(|record| record.strip_suffix(b"\0").unwrap_or(record))
}

/// The records of `-z` output, as text.
pub(super) fn names(output: &[u8]) -> Vec<String> {
    records(output).map(|name| String::from_utf8_lossy(name).into_owned()).collect()
}
