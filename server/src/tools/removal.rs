//! Handlers that delete cards, boards and old files. The rules say what may go, and it is removed after their commit.
#![expect(clippy::needless_pass_by_value, reason = "every handler has the registry's one signature")]

use std::path::Path;

use ekiden_core::rules::{
    board::{
        deletion,
        retention::{self, Removable},
    },
    tokens,
};
use ekiden_runner::workspace::{self, Removal, Removed};
use ekiden_schemas::{
    Commit, TaskId,
    admin::{Collect, Collected, Delete, Empty, RemoveBoard},
};

use super::call::{Call, Step};
use crate::{Result, engine::disk::finished_worktree};

const DAY: u64 = 24 * 60 * 60;

pub(super) fn collect(call: &Call, asked: Collect) -> Result<Step<Collected>> {
    let due = call.read(|ctx| {
        tokens::check_unlimited(ctx)?;
        retention::due(ctx, asked.log_retention_days)
    })?;
    if asked.dry_run == Some(true) {
        return Ok(Step::Done(remove(call, &due, Removal::DryRun).collected));
    }
    let Swept { mut collected, merged } = remove(call, &due, Removal::ForReal);
    collected.events_removed = call.write(|ctx| {
        retention::forget_removed(ctx, &due)?;
        merged.into_iter().try_for_each(|(card, branch, commit)| retention::note_merged(ctx, card, branch, commit))?;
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
    for (path, why) in remove(call, removable, Removal::ForReal).collected.kept {
        let Some(worktree) = removable.workspaces.get(&path).and_then(finished_worktree) else {
            call.warn(format!("{} stays. {why}", path.display()));
            continue;
        };
        call.warn(match worktree.remove_folder().unwrap_or_else(|refusal| Some(refusal.to_string())) {
            Some(why) => {
                worktree.free_build_output(Removal::ForReal).ok();
                format!("{} stays. {why}", path.display())
            }
            None => format!("The branch {} stays. {why}", worktree.worktree.branch),
        });
    }
    call.write(|ctx| retention::forget_removed(ctx, removable))?;
    call.session.engine.store.empty_log().map(|()| Step::Done(Empty {}))
}

#[derive(Default)]
struct Swept {
    collected: Collected,
    /// The cards whose work was found on these branches, as of these commits.
    merged: Vec<(TaskId, String, Commit)>,
}

impl Swept {
    fn note(&mut self, path: &Path, why_kept: Option<String>) {
        match why_kept {
            Some(why) => drop(self.collected.kept.insert(path.to_owned(), why)),
            None => self.collected.removed.push(path.to_owned()),
        }
    }
}

/// Only what is in the home is ever deleted, whatever the store says.
fn remove(call: &Call, removable: &Removable, removal: Removal) -> Swept {
    let home = &call.session.engine.home;
    let tear_down = |path: &Path| match removal {
        Removal::ForReal => workspace::tear_down_skipped(home, &call.scope.settings, path, &removable.slots_in_use),
        Removal::DryRun => Ok(()),
    };
    let mut swept = Swept::default();
    for (path, found) in
        removable.workspaces.iter().filter(|(path, _)| path.starts_with(home.workspaces()) && path.exists())
    {
        let Some(worktree) = finished_worktree(found) else {
            swept.note(path, remove_path(call, path, removal));
            continue;
        };
        let removed = tear_down(path).and_then(|()| {
            let Some(run) = found.last_run else { return worktree.remove(removal, |_| Ok(())) };
            let (removed, copies) = worktree.collect(home, run, removal)?;
            if let Some(copies) = copies.filter(|_| removable.save_days > 0) {
                call.warn(format!(
                    "The ignored files of {}, less its build output, are saved in {}.",
                    path.display(),
                    copies.display()
                ));
            }
            Ok(removed)
        });
        match removed.unwrap_or_else(|refusal| Removed::No(refusal.to_string())) {
            Removed::Merged { branch, commit } => {
                swept.merged.extend(found.card.map(|card| (card, branch, commit)));
                swept.note(path, None);
            }
            Removed::No(why) => {
                if found.is_abandoned {
                    swept.collected.removed.extend(worktree.free_build_output(removal).unwrap_or_default());
                }
                swept.note(path, Some(why));
            }
        }
    }
    let is_young_save = |path: &Path| {
        let age = path.metadata().and_then(|found| found.modified()).map(|at| at.elapsed().unwrap_or_default());
        path.starts_with(home.saves()) && age.is_ok_and(|age| age.as_secs() / DAY < removable.save_days.into())
    };
    for path in removable.paths.iter().filter(|path| call.session.engine.has_path(path) && !is_young_save(path)) {
        swept.note(path, remove_path(call, path, removal));
    }
    for path in workspace::warm_folders(home).iter().filter(|_| removable.warm_folders) {
        let remove = |()| if removal == Removal::ForReal { workspace::remove_warm_folder(path) } else { Ok(()) };
        let removed = tear_down(path).and_then(remove);
        swept.note(path, removed.err().map(|refusal| refusal.to_string()));
    }
    swept
}

/// Gives the reason if it stays.
fn remove_path(call: &Call, path: &Path, removal: Removal) -> Option<String> {
    if removal == Removal::ForReal { call.session.engine.remove_path(path).err() } else { None }
}
