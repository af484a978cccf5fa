//! What a worker does between runs: it removes finished workspaces, and looks whether a red branch has been mended.

use std::{
    collections::{HashMap, HashSet},
    fs,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use ekiden_adapters::git::{Checkout, ExchangeError, Remote};
use ekiden_schemas::{
    BoardName, Code, Home,
    protocol::{FinishedFolder, Upkeep, WorkerRequest, Workspace},
};

use super::{files, uplink::Uplink};
use crate::{
    Result, process,
    settings::Settings,
    workspace::{Finished, Removed, warm::entries},
};

/// The server has the transcript and the attachments. What else a run leaves serves only a follow-up.
const RUN_FILES_KEPT: Duration = Duration::from_hours(7 * 24);

/// Someone may merge by hand the work of a worktree that had to stay.
const TRY_AGAIN_AFTER: Duration = Duration::from_hours(1);

/// The remote of this machine's clone of a board's repository. None if its config names no clone.
pub(super) fn remote_of(settings: &Settings, board: &BoardName) -> Result<Option<Remote>> {
    let Some(named) = settings.config.boards.get(board).and_then(|board| board.repository.as_ref()) else {
        return Ok(None);
    };
    let path = named
        .strip_prefix("~/")
        .map_or_else(|| named.into(), |below| std::env::home_dir().unwrap_or_default().join(below));
    let repository = Checkout::open(&path).filter(|_| path.is_absolute()).ok_or_else(|| {
        Code::Invalid
            .because(format!(
                "`repository` under [boards.{board}] in config.toml is {named}, which is no git repository."
            ))
            .next("Clone the board's repository, and give the whole path of the clone.")
    })?;
    Ok(Some(repository.remote(settings.config.remote(board))))
}

#[derive(Default)]
pub(super) struct Upkeeper {
    /// The worktrees that held work which is nowhere else, with whether their cards had landed, and when that was.
    kept: HashMap<(PathBuf, bool), Instant>,
}

impl Upkeeper {
    pub(super) fn pass(&mut self, home: &Home, settings: &Settings, uplink: &Uplink) -> Result<()> {
        remove_old_run_files(home);
        let folders = entries(&home.workspaces());
        let folders = folders.filter_map(|folder| folder.file_name()?.to_str().map(str::to_owned)).collect();
        let Upkeep { finished, red_targets } = uplink.call_blocking(WorkerRequest::Upkeep { folders })?;
        for (board, branch) in red_targets {
            let refs = remote_of(settings, &board)?.map(|remote| remote.fetch()).transpose()?;
            if let Some(tip) = refs.and_then(|refs| refs.tip(&branch).cloned()) {
                uplink.call_blocking::<()>(WorkerRequest::TargetAt { board, branch, tip })?;
            }
        }
        self.kept.retain(|_, since| since.elapsed() < TRY_AGAIN_AFTER);
        let mut caught_up = HashSet::new();
        for folder in finished.iter().filter(|folder| folder.workspace.path().parent() == Some(&home.workspaces())) {
            let path = folder.workspace.path();
            let key = (path.to_owned(), folder.has_landed);
            if self.kept.contains_key(&key) {
                continue;
            }
            // Whether its work is merged is judged by the target as the remote has it.
            if let Some(target) = folder.workspace.git().and_then(|git| git.base_branch.as_ref())
                && caught_up.insert((&folder.board, target))
                && let Some(remote) = remote_of(settings, &folder.board)?
                && let Err(ExchangeError::Unreachable(refusal)) = remote.catch_up(target)
            {
                return Err(refusal);
            }
            if let Some(why) = remove(home, folder).unwrap_or_else(|refusal| Some(refusal.to_string())) {
                tracing::info!("{} stays. {why}", path.display());
                self.kept.insert(key, Instant::now());
            }
        }
        Ok(())
    }
}

/// Says why it stays, if it does.
fn remove(home: &Home, folder: &FinishedFolder) -> Result<Option<String>> {
    let FinishedFolder { board, workspace, deliverables, has_landed, run } = folder;
    let Workspace::Worktree(worktree) = workspace else {
        return fs::remove_dir_all(workspace.path())
            .map(|()| None)
            .map_err(|error| files::unusable(workspace.path(), &error));
    };
    let finished = Finished { worktree, deliverables, has_landed: *has_landed };
    Ok(match finished.put_away(home, board, *run)? {
        Removed::Merged { .. } => None,
        Removed::No(why) => Some(why),
    })
}

fn remove_old_run_files(home: &Home) {
    let is_old = |folder: &Path| {
        let changed = folder.metadata().and_then(|folder| folder.modified());
        changed.is_ok_and(|at| at.elapsed().is_ok_and(|age| age > RUN_FILES_KEPT))
    };
    for folder in entries(&home.all_attachments()).chain(entries(&home.saves())).filter(|folder| is_old(folder)) {
        fs::remove_dir_all(folder).ok();
    }
    for folder in entries(&home.runs()).filter(|folder| is_old(folder)) {
        let run = folder.file_name().and_then(|name| name.to_str()?.parse().ok());
        if run.is_some_and(|run| files::ticket(home, run).is_err() && process::is_lost(home, run)) {
            fs::remove_dir_all(folder).ok();
        }
    }
}
