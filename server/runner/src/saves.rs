//! The saves of uncommitted work in the user's own folders. A run has one for each time that it started, and one for
//! each time that it was restored, numbered from 1. The ignored files of a worktree that is removed are saved here too.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
};

use ekiden_adapters::{
    git::{
        Checkout,
        saves::{Limits, Restored, Save},
    },
    sandbox::follow_links,
};
use ekiden_schemas::{Code, Home, RunId, text};

use crate::{Result, home};

/// How many of the latest runs are looked through for a save whose copies can be shared.
const RECENT_RUNS: usize = 8;

/// Saves the work in the folder in which a run is about to start, unless ekiden made that.
pub fn save(home: &Home, run: RunId, folder: &Path) -> Result<()> {
    if follow_links(folder).starts_with(follow_links(&home.workspaces())) {
        return Ok(());
    }
    add(home, run, folder).map(drop)
}

/// Adds what has been written since to a run's first save, if it has one.
pub(crate) fn keep_later_versions(home: &Home, run: RunId, folder: &Path) -> Result<()> {
    let first = home.saves_of(run).join("1");
    if first.exists() {
        Save::open(&first)?.keep_later_versions(folder)?;
    }
    Ok(())
}

/// What the run's first save had no room for, from the largest.
pub(crate) fn left_out(home: &Home, run: RunId) -> Vec<PathBuf> {
    let first = Save::open(&home.saves_of(run).join("1"));
    first.iter().flat_map(|save| save.left_out().rev().map(|path| save.root().join(path))).collect()
}

/// Saves the ignored files of a worktree that is about to be removed, or fails if they do not all fit. Gives the folder
/// with the copies, if there are any.
pub(crate) fn save_ignored_files(home: &Home, run: RunId, worktree: &Checkout) -> Result<Option<PathBuf>> {
    if !worktree.has_own_ignored_files()? {
        return Ok(None);
    }
    check_ignored_files_fit(worktree)?;
    let copies = add(home, run, worktree.root())?.copies();
    Ok(fs::read_dir(&copies).is_ok_and(|mut entries| entries.next().is_some()).then_some(copies))
}

pub(crate) fn check_ignored_files_fit(worktree: &Checkout) -> Result<()> {
    let left_out = text::list(Save::would_leave_out(worktree.root())?.iter().map(|path| path.display()));
    if left_out.is_empty() {
        return Ok(());
    }
    Err(Code::Limit
        .because(format!("It has the only copy of {left_out}, which git ignores and which could not be saved."))
        .next("Move that out or delete it, and run `ekiden kanban gc`."))
}

fn add(home: &Home, run: RunId, folder: &Path) -> Result<Save> {
    let (place, _lock) = next_place(home, run)?;
    let runs = numbers_in(&home.saves()).into_iter().rev().map(|run| home.saves().join(run.to_string()));
    let earlier = runs.take(RECENT_RUNS).filter_map(|run| Save::open(&run.join("1")).ok());
    Ok(Save::make(folder, &place, Limits::WORK, earlier)?)
}

/// The numbers of a run's saves, in order.
pub fn of_run(home: &Home, run: RunId) -> Vec<u64> {
    numbers_in(&home.saves_of(run))
}

/// Brings one save back. Gives it, what was done, and the number of the save of what that replaced.
pub fn restore(home: &Home, run: RunId, number: u64) -> Result<(Save, Restored, u64)> {
    let save = Save::open(&home.saves_of(run).join(number.to_string()))?;
    // The folder's place is the card's, should that be reopened.
    if save.root().starts_with(follow_links(&home.workspaces())) {
        return Err(Code::Conflict
            .because(format!("That worktree has been removed. Its ignored files are in {}.", save.copies().display()))
            .next("Copy what you need from there."));
    }
    let (place, _lock) = next_place(home, run)?;
    let next = next_number(home, run);
    let restored = save.restore(&place).map_err(|error| {
        let kept =
            if place.exists() { format!(" What was overwritten is in {}.", place.display()) } else { String::new() };
        Code::Unavailable.because(format!("{error}{kept} The saved files are in {}.", save.copies().display()))
    })?;
    Ok((save, restored, next))
}

/// Where a run's next save goes, with a lock. Saves are made one at a time, so that a batch of children shares copies.
fn next_place(home: &Home, run: RunId) -> Result<(PathBuf, File)> {
    let folder = home.saves_of(run);
    let lock = home::make_private(&folder).and_then(|()| File::open(home.saves()));
    let lock = lock.and_then(|lock| lock.lock().map(|()| lock)).map_err(|error| {
        Code::Unavailable
            .because(format!("{} cannot be used: {error}.", folder.display()))
            .next("Check the home's disk.")
    })?;
    Ok((folder.join(next_number(home, run).to_string()), lock))
}

fn next_number(home: &Home, run: RunId) -> u64 {
    of_run(home, run).last().map_or(1, |last| last + 1)
}

fn numbers_in(folder: &Path) -> Vec<u64> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut numbers: Vec<_> = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    numbers.sort_unstable();
    numbers
}
