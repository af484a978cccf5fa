//! What is trusted about a clone. It is kept beside the workspaces, where no confined agent can write.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    io::{self, Write},
    ops::{Deref, DerefMut},
    path::{Path, PathBuf},
    sync::OnceLock,
    time::SystemTime,
};

use ekiden_schemas::{BoardName, RunId, TaskId};
use serde::{Deserialize, Serialize};

use super::{Checkout, Commit, Error, Result, command::FileLock, confine, files};
use crate::sandbox::follow_links;

const FOLDER: &str = ".clones";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Record {
    pub(super) stage: Stage,
    /// The main folder of the user's repository.
    pub(super) repository: PathBuf,
    /// The user's checkout whose settings the clone was given.
    pub(super) source: PathBuf,
    /// The clone of the worker that asked for this one, and that may want to merge its branch.
    pub(super) parent: Option<PathBuf>,
    pub(super) branch: Option<String>,
    /// Where we last put the branch in the user's repository. If it is anywhere else, someone else has moved it.
    pub(super) tip: Option<Commit>,
    /// Where we were about to put it, in case we were killed before we could note that it is there.
    pub(super) next_tip: Option<Commit>,
    /// HEAD, as last published.
    pub(super) head: Option<Commit>,
    /// The clone's submodules, by their paths from the top of the workspace.
    pub(super) submodules: BTreeMap<PathBuf, Submodule>,
    /// The files that `.worktreeinclude` brought in.
    pub(super) included: BTreeSet<String>,
    /// The mark of the set-up that last ran to its end. See [`Checkout::mark_set_up`].
    pub(super) set_up: Option<String>,
    /// The commits of others that we have begun to merge into it.
    pub(super) merged_in: Vec<Commit>,
    pub(super) owed_teardown: Option<OwedTeardown>,
    /// In a trial folder, the latest checks, whether each passed, and when.
    pub(super) verdicts: Vec<(String, bool, SystemTime)>,
}

/// The run whose set-up has not been torn down, with all that it takes to do so once that run is gone.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct OwedTeardown {
    pub run: RunId,
    pub board: BoardName,
    pub card: Option<TaskId>,
    pub slot_number: Option<u16>,
    /// Whether the folder may hold code that a confined agent wrote.
    pub is_untrusted: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Stage {
    /// The folder holds nobody's work: it is half made, half removed, or a trial folder.
    #[default]
    Disposable,
    /// The folder holds work, and its git folder is being built from the linked worktree's git folder at this path.
    Converting(PathBuf),
    Ready,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Submodule {
    /// The user's checkout of it.
    pub(super) repository: PathBuf,
    /// HEAD, as last published. None while it is being made.
    pub(super) head: Option<Commit>,
}

impl Record {
    /// The record of the workspace at this canonical path, if it is a clone.
    pub(super) fn read(workspace: &Path) -> Result<Option<Self>> {
        let path = file_of(workspace, "json");
        match fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            read => read.and_then(|json| Ok(serde_json::from_slice(&json)?)).map_err(Error::at(&path)),
        }
    }

    /// Each clone's folder, with its record.
    pub(super) fn all() -> Vec<(PathBuf, Self)> {
        let Ok(host) = confine::host() else { return Vec::new() };
        let entries = fs::read_dir(host.workspaces().join(FOLDER)).into_iter().flatten().flatten();
        let read = |entry: fs::DirEntry| {
            let workspace = host.workspaces().join(entry.file_name().to_str()?.strip_suffix(".json")?);
            Self::read(&workspace).ok()?.map(|record| (workspace, record))
        };
        entries.filter_map(read).collect()
    }

    /// Whether the branch is at `tip` because we put it there.
    pub(super) fn has_published(&self, tip: &Commit) -> bool {
        self.tip.iter().chain(&self.next_tip).any(|ours| ours == tip)
    }
}

fn file_of(workspace: &Path, extension: &str) -> PathBuf {
    workspace.with_file_name(FOLDER).join(workspace.file_name().unwrap_or_default()).with_added_extension(extension)
}

/// The sole right to make, change or remove the clone in one workspace.
pub(super) struct CloneLock {
    pub(super) workspace: PathBuf,
    pub(super) file: FileLock,
    /// Whether git has a name and an address to commit with, once that has been asked.
    pub(super) knows_user: OnceLock<bool>,
}

impl CloneLock {
    pub(super) fn take(path: &Path) -> Result<Self> {
        let workspace = follow_links(path);
        let host = confine::host()?;
        if workspace.parent() != Some(host.workspaces()) {
            return Err(Error::at(path)(io::Error::other("it is not among the home's workspaces")));
        }
        let folder = host.workspaces().join(FOLDER);
        fs::create_dir_all(&folder).map_err(Error::at(&folder))?;
        let lock_path = file_of(&workspace, "lock");
        loop {
            let file = FileLock::take(&lock_path)?;
            // The last holder may have removed the clone and the lock file with it. The lock is then taken again on a
            // new file.
            if file.is_on(&lock_path) {
                return Ok(Self { workspace, file, knows_user: OnceLock::new() });
            }
        }
    }

    /// The ref that keeps the clone's HEAD, and so the objects that it borrows, from the user's `git gc`.
    pub(super) fn head_ref(&self) -> String {
        format!("refs/ekiden/heads/{}", self.name())
    }

    pub(super) fn name(&self) -> String {
        self.workspace.file_name().unwrap_or_default().to_string_lossy().into_owned()
    }

    /// Deletes the clone's [ref](Self::head_ref) in the user's repository and in its submodules.
    pub(super) fn unpin(&self, record: &Record) -> Result<()> {
        let submodules = record.submodules.values().map(|submodule| &submodule.repository);
        for repository in submodules.chain([&record.repository]).filter_map(|folder| Checkout::open(folder)) {
            repository.git("update-ref -d").arg(self.head_ref()).run()?;
        }
        Ok(())
    }

    /// Deletes the clone whatever it holds. A folder that has no record is left.
    pub(super) fn discard(self) -> Result<()> {
        if let Some(record) = Record::read(&self.workspace)? {
            self.unpin(&record)?;
            files::remove(&self.workspace)?;
            files::remove(&file_of(&self.workspace, "json"))?;
        }
        files::remove(&file_of(&self.workspace, "lock"))
    }
}

/// A record that nobody else can change meanwhile.
pub(super) struct LockedRecord {
    pub(super) lock: CloneLock,
    pub(super) record: Record,
}

impl LockedRecord {
    pub(super) fn of(clone: &Checkout) -> Result<Self> {
        let lock = CloneLock::take(clone.root())?;
        let record = Record::read(&lock.workspace)?.ok_or_else(|| Error::FolderGone(clone.root().to_owned()))?;
        Ok(Self { lock, record })
    }

    /// Starts the record of a clone of `source`, in place of any other.
    pub(super) fn begin(lock: CloneLock, source: &Checkout, stage: Stage) -> Result<Self> {
        let repository = source.repository().to_owned();
        let source = source.root().to_owned();
        let locked = Self { lock, record: Record { stage, repository, source, ..Record::default() } };
        locked.save().map(|()| locked)
    }

    pub(super) fn checkout(&self) -> Checkout {
        Checkout::clone_at(&self.lock.workspace, &self.lock.workspace, &self.repository, &self.source)
    }

    /// Writes the record and waits for the disk. If a power cut took it back to `Disposable`, its folder would be
    /// deleted.
    pub(super) fn save(&self) -> Result<()> {
        let path = file_of(&self.lock.workspace, "json");
        let write = || {
            let draft = path.with_extension("draft");
            let mut file = fs::File::create(&draft)?;
            file.write_all(&serde_json::to_vec(&self.record)?)?;
            file.sync_data()?;
            fs::rename(draft, &path)?;
            fs::File::open(self.lock.workspace.with_file_name(FOLDER))?.sync_all()
        };
        write().map_err(Error::at(&path))
    }
}

impl Deref for LockedRecord {
    type Target = Record;

    fn deref(&self) -> &Record {
        &self.record
    }
}

impl DerefMut for LockedRecord {
    fn deref_mut(&mut self) -> &mut Record {
        &mut self.record
    }
}
