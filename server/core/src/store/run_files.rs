//! Whose files lie under a run's number. Two databases may each have had a run of that number in one home.

use std::{
    fs, io,
    path::{Path, PathBuf},
    time::UNIX_EPOCH,
};

use ekiden_schemas::{Home, RunId};

use super::make_private;

pub(super) fn exist(home: &Home, run: RunId) -> bool {
    home.run(run).exists() || home.saves_of(run).exists()
}

/// Tells one run's folder from any other's: the nanosecond at which its lock was made. Nothing writes to that file.
pub(super) fn mark(home: &Home, run: RunId) -> Option<i64> {
    let made = home.run_lock(run).metadata().and_then(|lock| lock.modified()).ok()?;
    made.duration_since(UNIX_EPOCH).ok()?.as_nanos().try_into().ok()
}

/// Moves away the files under a run's number, and tells whether there were any.
pub(super) fn set_aside(home: &Home, run: RunId) -> io::Result<bool> {
    if !exist(home, run) {
        return Ok(false);
    }
    let free = mark(home, run).filter(|mark| !place_aside(home, run, *mark).exists());
    let mark = free.unwrap_or_else(|| fastrand::i64(0..));
    folders(home, run, mark).into_iter().try_for_each(|(own, aside)| move_folder(&own, &aside)).map(|()| true)
}

/// Puts back the files with this mark, if they have been set aside.
pub(super) fn bring_back(home: &Home, run: RunId, mark: i64) -> io::Result<()> {
    let place = place_aside(home, run, mark);
    if exist(home, run) || !place.exists() {
        return Ok(());
    }
    folders(home, run, mark).into_iter().try_for_each(|(own, aside)| move_folder(&aside, &own))?;
    fs::remove_dir(place)
}

fn place_aside(home: &Home, run: RunId, mark: i64) -> PathBuf {
    home.runs_set_aside().join(format!("{run}-{mark}"))
}

/// Each of a run's folders, with where it lies when it is set aside.
fn folders(home: &Home, run: RunId, mark: i64) -> [(PathBuf, PathBuf); 2] {
    let place = place_aside(home, run, mark);
    [(home.saves_of(run), place.join("saves")), (home.run(run), place.join("run"))]
}

fn move_folder(from: &Path, to: &Path) -> io::Result<()> {
    if !from.exists() {
        return Ok(());
    }
    to.parent().map(make_private).transpose()?;
    fs::rename(from, to)
}
