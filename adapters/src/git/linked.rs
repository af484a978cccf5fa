//! The linked worktrees that version 0.1 made, whose git folders lie in the user's repository.

use std::{
    fs,
    path::{Path, PathBuf},
};

use super::{
    Checkout, Error, Result,
    changes::copy_index,
    discover::{Kind, read_path_file, workspace_of},
    files,
    record::{CloneLock, LockedRecord, Record, Stage},
};
use crate::sandbox::follow_links;

/// The entries of a linked worktree's git folder that are not copied as they are: they hold no state of its work, or
/// are carried over in another way.
const NOT_COPIED: [&str; 7] = ["commondir", "gitdir", "locked", "config.worktree", "ekiden-prepared", "info", "index"];

impl Checkout {
    /// If `folder` lies in a linked worktree among the home's workspaces, makes that a clone in place, with its files,
    /// its index and any merge or rebase that is under way. The clone's commits are published to `branch`.
    pub fn convert_linked(folder: &Path, branch: Option<&str>) -> Result<()> {
        let Some(workspace) = workspace_of(&follow_links(folder)) else { return Ok(()) };
        let linked = || Self::open(&workspace).filter(|found| found.kind == Kind::UserMade);
        if linked().is_none()
            && Record::read(&workspace)?.is_none_or(|record| !matches!(record.stage, Stage::Converting(_)))
        {
            return Ok(());
        }
        let lock = CloneLock::take(&workspace)?;
        let mut record = match (Record::read(&workspace)?, linked()) {
            (Some(record), _) => LockedRecord { lock, record },
            (None, Some(linked)) => {
                let repository =
                    Self::open(linked.repository()).ok_or_else(|| Error::FolderGone(linked.repository().to_owned()))?;
                let mut record = LockedRecord::begin(lock, &repository, Stage::Converting(linked.git_dir.clone()))?;
                record.branch = branch.map(str::to_owned);
                record.tip = branch.map(|branch| repository.tip(branch)).transpose()?.flatten();
                record.save()?;
                record
            }
            (None, None) => return Ok(()),
        };
        let Stage::Converting(old) = record.stage.clone() else { return Ok(()) };
        // `gitdir` is the first file removed from the old git folder, so its absence shows that the new one is
        // complete.
        if old.join("gitdir").exists() {
            record.checkout().build_from_linked(&old, &record)?;
            files::remove(&old.join("gitdir"))?;
        }
        files::remove(&old)?;
        record.stage = Stage::Ready;
        record.save()
    }

    /// Builds this clone's git folder from `old`, the git folder that it had as a linked worktree.
    fn build_from_linked(&self, old: &Path, record: &LockedRecord) -> Result<()> {
        let user_repo = self.user_repo()?;
        // With the worktree's own git folder, git gives the config and the sparse patterns that held there.
        let mut source = user_repo.clone();
        old.clone_into(&mut source.git_dir);
        let head = files::read(&old.join("HEAD")).map_err(Error::at(old))?;
        files::remove(&self.git_dir)?;
        let config = self.make_git_dir(&source, &head)?;
        self.confined(|| {
            for entry in fs::read_dir(old)? {
                let name = entry?.file_name();
                if !NOT_COPIED.iter().any(|left| name == *left) && Path::new(&name).extension() != Some("lock".as_ref())
                {
                    files::copy_tree(&old.join(&name), &self.git_dir.join(&name))?;
                }
            }
            copy_index(&old.join("index"), &self.git_dir.join("index"))
        })?;
        self.repoint_submodules(self.root(), old)?;
        self.copy_untracked_hooks(&user_repo, &config)?;

        let Some(head) = self.position()?.head else { return Ok(()) };
        user_repo.pin_commit(&record.lock.head_ref(), &head)?;
        // What is staged lies among the user's objects, where nothing will keep it from their `git gc` any more.
        let pack = self.git("pack-objects --quiet --revs --indexed-objects --missing=allow-any");
        pack.arg(self.git_dir.join("objects/pack/pack"))
            .input(format!("^{head}^{{tree}}\n").as_bytes())?
            .run()
            .map(drop)
    }

    /// Has the submodules below `folder` use the copies of their git folders, which lay in `old`.
    fn repoint_submodules(&self, folder: &Path, old: &Path) -> Result<()> {
        let Some(checkout) = Self::open(folder) else { return Ok(()) };
        for root in checkout.gitlinks()?.into_keys().map(|path| folder.join(path)) {
            let Some(was) = read_path_file(&root.join(".git"), "gitdir: ").map(|path| follow_links(&path)) else {
                continue;
            };
            if let Ok(below) = was.strip_prefix(old) {
                let git_dir = self.git_dir.join(below);
                let line = format!("gitdir: {}\n", git_dir.display());
                self.confined(|| files::replace(&root, ".git", line.as_bytes()))?;
            }
            if let Some(git_dir) =
                read_path_file(&root.join(".git"), "gitdir: ").filter(|path| path.starts_with(&self.git_dir))
            {
                self.git("config --file").arg(git_dir.join("config")).arg("core.worktree").arg(&root).run()?;
                self.repoint_submodules(&root, old)?;
            }
        }
        Ok(())
    }

    /// Forgets a linked worktree at `path` whose folder was deleted, and deletes one that git never finished making.
    /// `git worktree prune` would also forget the user's own worktrees on a disk that is not mounted.
    pub(super) fn clear_linked_remains(&self, path: &Path) -> Result<()> {
        for git_dir in self.linked_git_dirs_of(path) {
            if fs::read(git_dir.join("locked")).is_ok_and(|reason| reason.trim_ascii() == b"initializing") {
                files::remove(path)?;
            }
            if files::is_absent_or_empty(path) {
                files::remove(&git_dir)?;
            }
        }
        Ok(())
    }

    /// Deletes the linked worktree at `path` whatever it holds. A folder that git has no record of is left.
    pub(super) fn discard_linked(&self, path: &Path) -> Result<()> {
        self.linked_git_dirs_of(path)
            .iter()
            .try_for_each(|git_dir| files::remove(path).and_then(|()| files::remove(git_dir)))
    }

    /// The git folders of all linked worktrees, the user's own among them.
    pub(super) fn linked_git_dirs(&self) -> impl Iterator<Item = PathBuf> {
        fs::read_dir(self.common_dir.join("worktrees")).into_iter().flatten().flatten().map(|entry| entry.path())
    }

    fn linked_git_dirs_of(&self, path: &Path) -> Vec<PathBuf> {
        let dot_git = follow_links(path).join(".git");
        let names_it = |git_dir: &PathBuf| {
            read_path_file(&git_dir.join("gitdir"), "").is_some_and(|to| follow_links(&to) == dot_git)
        };
        self.linked_git_dirs().filter(names_it).collect()
    }
}
