//! Handlers that delete cards, boards and old files. The rules say what may go, and it is removed after their commit.
#![expect(clippy::needless_pass_by_value, reason = "every handler has the registry's one signature")]

use std::{fs, path::Path};

use ekiden_core::rules::{
    board::{
        deletion,
        retention::{self, Removable, RemovableWorkspace},
    },
    tokens,
};
use ekiden_runner::workspace::{self, Removal};
use ekiden_schemas::{
    Home,
    admin::{Collect, Collected, Delete, Empty, RemoveBoard},
};

use super::call::{Call, Step};
use crate::Result;

pub(super) fn collect(call: &Call, asked: Collect) -> Result<Step<Collected>> {
    let due = call.read(|ctx| {
        tokens::check_unlimited(ctx)?;
        retention::due(ctx, asked.log_retention_days)
    })?;
    if asked.dry_run == Some(true) {
        return Ok(Step::Done(remove(&call.session.engine.home, &due, Removal::DryRun)));
    }
    let mut collected = remove(&call.session.engine.home, &due, Removal::ForReal);
    collected.events_removed = call.write(|ctx| {
        retention::forget_removed(ctx, &due)?;
        asked.event_retention_days.map_or(Ok(0), |days| retention::prune_events(ctx, days))
    })?;
    Ok(Step::Done(collected))
}

pub(super) fn delete_card(call: &Call, asked: Delete) -> Result<Step<Empty>> {
    remove_for_good(call, &call.write(|ctx| deletion::delete_card(ctx, asked.task_id))?)
}

pub(super) fn remove_board(call: &Call, asked: RemoveBoard) -> Result<Step<Empty>> {
    remove_for_good(call, &call.write(|ctx| deletion::remove_board(ctx, &asked))?)
}

/// No later `gc` knows of what stays, so the caller is told of it now.
fn remove_for_good(call: &Call, removable: &Removable) -> Result<Step<Empty>> {
    for (path, why) in remove(&call.session.engine.home, removable, Removal::ForReal).kept {
        call.warn(format!("{} stays. {why}", path.display()));
    }
    call.write(|ctx| retention::forget_removed(ctx, removable)).map(|()| Step::Done(Empty {}))
}

/// Only what is in the home is ever deleted, whatever the store says.
fn remove(home: &Home, removable: &Removable, removal: Removal) -> Collected {
    let mut collected = Collected::default();
    let mut note = |path: &Path, why_kept: Option<String>| match why_kept {
        Some(why) => drop(collected.kept.insert(path.to_owned(), why)),
        None => collected.removed.push(path.to_owned()),
    };
    let workspaces =
        removable.workspaces.iter().filter(|(path, _)| path.starts_with(home.workspaces()) && path.exists());
    for (path, RemovableWorkspace { workspace, deliverables }) in workspaces {
        let why_kept = match workspace.worktree() {
            Some(worktree) => workspace::remove_worktree(worktree, deliverables, removal)
                .unwrap_or_else(|refusal| Some(refusal.to_string())),
            None => remove_path(path, removal),
        };
        note(path, why_kept);
    }
    for path in removable.paths.iter().filter(|path| path.exists()) {
        note(path, remove_path(path, removal));
    }
    collected
}

/// Gives the reason if it stays.
fn remove_path(path: &Path, removal: Removal) -> Option<String> {
    let removed = match removal {
        Removal::DryRun => Ok(()),
        Removal::ForReal if path.is_dir() => fs::remove_dir_all(path),
        Removal::ForReal => fs::remove_file(path),
    };
    removed.err().map(|error| error.to_string())
}
