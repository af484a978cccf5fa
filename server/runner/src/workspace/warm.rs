//! What is kept so that no card pays for a cold build: trial folders, and the build output of landed cards.

use std::{
    fs,
    path::{Path, PathBuf},
};

use ekiden_adapters::git::Checkout;
use ekiden_schemas::{BoardName, Home, RunId, text};

use crate::Result;

/// Sets of build output that are kept for one board's repository.
const MAX_SPARES: usize = 4;

fn name(board: &BoardName, repository: &Path) -> String {
    text::digest([board.to_string().as_bytes(), repository.as_os_str().as_encoded_bytes()].concat())[..8].to_owned()
}

/// Where a board's landings merge and check, one at a time.
pub(crate) fn landing_folder(home: &Home, board: &BoardName, repository: &Path) -> PathBuf {
    home.workspaces().join(format!("{}-landing", name(board, repository)))
}

/// Where a check tries a card's tests without the rest of its work.
pub(crate) fn tests_folder(home: &Home, run: RunId) -> PathBuf {
    home.workspaces().join(format!("run-{run}-tests"))
}

fn all_spares(home: &Home) -> PathBuf {
    home.workspaces().join(".spare")
}

pub(crate) fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

/// Keeps the build output of a worktree that is about to be removed.
pub(super) fn keep_build_output(home: &Home, board: &BoardName, worktree: &Checkout) -> Result<()> {
    let spares = all_spares(home).join(name(board, worktree.repository()));
    let own_name = worktree.root().file_name().unwrap_or_default();
    // It is gathered aside, so that nobody takes half of it.
    let gathered = all_spares(home).join(own_name);
    if entries(&spares).count() < MAX_SPARES && worktree.give_build_output(&gathered)? {
        fs::create_dir_all(&spares).and_then(|()| fs::rename(&gathered, spares.join(own_name))).ok();
    }
    Ok(())
}

/// Gives a new worktree the build output of an earlier one, if any is spare.
pub(crate) fn take_build_output(home: &Home, board: &BoardName, worktree: &Checkout) -> Result<()> {
    let taken = all_spares(home).join(worktree.root().file_name().unwrap_or_default());
    let mut spares = entries(&all_spares(home).join(name(board, worktree.repository())));
    if spares.any(|spare| fs::rename(spare, &taken).is_ok()) {
        worktree.take_build_output(&taken)?;
    }
    Ok(())
}

/// The trial folders and the spare build output. They hold nobody's work.
pub fn warm_folders(home: &Home) -> Vec<PathBuf> {
    let is_trial = |path: &PathBuf| ["-landing", "-tests"].iter().any(|end| path.to_string_lossy().ends_with(end));
    entries(&home.workspaces()).filter(is_trial).chain(entries(&all_spares(home))).collect()
}

pub fn remove_warm_folder(path: &Path) -> Result<()> {
    if path.parent().is_some_and(|above| above.ends_with(".spare")) {
        fs::remove_dir_all(path).map_err(|error| ekiden_schemas::Code::Unavailable.because(format!("{error}.")))
    } else {
        Ok(Checkout::remove_trial(path)?)
    }
}
