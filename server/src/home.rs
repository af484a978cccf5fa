//! The home folder, and where each thing lives in it.

use std::{
    fs::DirBuilder,
    io,
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
};

use ekiden_adapters::sandbox::follow_links;
use ekiden_schemas::{BoardName, CheckpointId, Code, Refusal, RunId, SessionId, TaskId};

/// A home. Naming one creates nothing.
#[derive(Clone, Debug)]
pub(crate) struct Home {
    root: PathBuf,
}

impl Home {
    /// The folder given, else `EKIDEN_HOME`, else `~/.ekiden`.
    pub(crate) fn locate(given: Option<PathBuf>) -> Result<Self, Refusal> {
        let root = given
            .or_else(|| std::env::var_os("EKIDEN_HOME").filter(|value| !value.is_empty()).map(PathBuf::from))
            .or_else(default_root)
            .ok_or_else(|| Code::Unavailable.because("There is no home folder. Give --home or set EKIDEN_HOME."))?;
        let root = std::path::absolute(&root)
            .map_err(|error| Code::Invalid.because(format!("{} cannot be the home: {error}.", root.display())))?;
        Ok(Self { root })
    }

    /// Whether this is the home of a process that is told of none.
    pub(crate) fn is_default(&self) -> bool {
        default_root().is_some_and(|root| root == self.root)
    }

    pub(crate) fn root(&self) -> &Path {
        &self.root
    }

    pub(crate) fn database(&self) -> PathBuf {
        self.root.join("ekiden.db")
    }

    pub(crate) fn config(&self) -> PathBuf {
        self.root.join("config.toml")
    }

    pub(crate) fn env_file(&self) -> PathBuf {
        self.root.join(".env")
    }

    /// Writers queue on this file.
    pub(crate) fn writer_lock(&self) -> PathBuf {
        self.root.join("writer.lock")
    }

    /// Holds one FIFO for each waiting process.
    pub(crate) fn waiters(&self) -> PathBuf {
        self.root.join("waiters")
    }

    /// Holds one file for each live keeper, which names its run.
    pub(crate) fn markers(&self) -> PathBuf {
        self.root.join("keepers")
    }

    /// Holds the lock of each notification target's sender.
    pub(crate) fn senders(&self) -> PathBuf {
        self.root.join("senders")
    }

    pub(crate) fn notify_log(&self) -> PathBuf {
        self.root.join("notify.log")
    }

    /// Holds a run's lock, its transcript and the files that its preset needs.
    pub(crate) fn run(&self, run: RunId) -> PathBuf {
        self.root.join("runs").join(run.to_string())
    }

    pub(crate) fn transcript(&self, run: RunId) -> PathBuf {
        self.run(run).join("transcript.log")
    }

    /// Holds the user's uncommitted work, as it was before each run that worked beside it. No agent may read it.
    pub(crate) fn saves(&self) -> PathBuf {
        self.root.join("saves")
    }

    pub(crate) fn saves_of(&self, run: RunId) -> PathBuf {
        self.saves().join(run.to_string())
    }

    /// Holds every scratch folder and worktree that ekiden makes.
    pub(crate) fn workspaces(&self) -> PathBuf {
        self.root.join("workspaces")
    }

    /// The workspace that a folder is, or lies in. None if ekiden did not make it.
    pub(crate) fn workspace_of(&self, folder: &Path) -> Option<PathBuf> {
        let workspaces = follow_links(&self.workspaces());
        Some(workspaces.join(follow_links(folder).strip_prefix(&workspaces).ok()?.iter().next()?))
    }

    pub(crate) fn has_workspace(&self, folder: &Path) -> bool {
        self.workspace_of(folder).is_some()
    }

    pub(crate) fn sandboxes(&self) -> PathBuf {
        self.root.join("sandboxes")
    }

    /// Holds a live run's limits, its wrappers and its temporary folder. No other run can read it.
    pub(crate) fn sandbox(&self, run: RunId) -> PathBuf {
        self.sandboxes().join(run.to_string())
    }

    /// Holds the package caches that confined programs do not share with the user.
    pub(crate) fn caches(&self) -> PathBuf {
        self.root.join("caches")
    }

    /// The folders that agents may read. All else in the home is keys, settings, or the database and its copies.
    pub(crate) fn shared_folders(&self) -> [PathBuf; 4] {
        ["workspaces", "attachments", "runs", "handoffs"].map(|name| self.root.join(name))
    }

    /// Where the agent of an ACP session works if its caller may name no folder.
    pub(crate) fn session_scratch(&self, session: SessionId) -> PathBuf {
        self.workspaces().join(session.to_string())
    }

    pub(crate) fn attachments(&self, card: TaskId) -> PathBuf {
        self.root.join("attachments").join(card.to_string())
    }

    pub(crate) fn handoff(&self, board: &BoardName, checkpoint: CheckpointId) -> PathBuf {
        self.root.join("handoffs").join(board.as_str()).join(format!("{checkpoint}.md"))
    }
}

fn default_root() -> Option<PathBuf> {
    std::env::home_dir().map(|user| user.join(".ekiden"))
}

/// Makes a folder and those above it, for the user alone.
pub(crate) fn make_private(folder: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)
}
