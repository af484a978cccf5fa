//! Puts a worker's paths in place of the stored ones in what it is sent, and the other way round in what it reports.
//!
//! The store has a board's repository under the server's path, so that work from any machine is of one repository.

use std::path::{Path, PathBuf};

use ekiden_schemas::{
    BoardName, Code, Home, RunId, TaskId, json,
    protocol::{
        Found, MergeResult, Order, Report, Upkeep, Workspace, Worktree, is_plain_path, path_on, with_native_paths,
    },
    run::RunKind,
};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

use crate::{
    Result,
    model::{RunRecord, WorkerRecord},
    rules::{
        board::attachments,
        context::{Ctx, ReadCtx},
        lifecycle::{remote_folders, workers::WorkerIdentity},
        runs::{identity, tickets::TicketedRequest},
    },
};

/// The paths of one board on one worker.
pub struct WorkerPaths {
    worker: String,
    /// The board's repository as it is stored, and as the worker has it.
    repository: Option<(PathBuf, PathBuf)>,
    /// The folder for attachments, here and on the worker, which fetches those that it is told of.
    attachments: [String; 2],
}

impl WorkerPaths {
    /// For the run of a request, which is refused if it has been fenced.
    pub fn of_request(ctx: &ReadCtx, request: &TicketedRequest) -> Result<Self> {
        request.check(ctx)?;
        let worker =
            ctx.tx.worker(&request.worker)?.ok_or_else(|| Code::Internal.because("A ticket has no worker."))?;
        Self::new(ctx, &worker, &ctx.run(request.ticket.run)?.board)
    }

    fn new(ctx: &ReadCtx, worker: &WorkerRecord, board: &BoardName) -> Result<Self> {
        let stored = ctx.tx.board(board)?.filter(|board| board.repository).and_then(|board| board.folder);
        let workers_home = Home::at(worker.offer.workspaces.parent().unwrap_or(Path::new("/")).to_owned());
        Ok(Self {
            worker: worker.name.clone(),
            repository: stored.zip(worker.offer.repositories.get(board).cloned()),
            attachments: [ctx.home, &workers_home].map(|home| format!("{}/", home.all_attachments().display())),
        })
    }

    pub fn order(&self, order: Order) -> Result<Order> {
        if order == Order::GoOn { Ok(order) } else { self.native(&order) }
    }

    pub fn native<T: Serialize + DeserializeOwned>(&self, message: &T) -> Result<T> {
        let translated = json::to_value(message).and_then(|mut value| {
            self.translate(&mut value);
            json::from_value(&value)
        });
        translated.map_err(|error| Code::Internal.because(format!("A message cannot be sent to a worker: {error}.")))
    }

    fn translate(&self, value: &mut Value) {
        match value {
            Value::String(text) => {
                *text = match &self.repository {
                    Some((stored, native)) if stored.as_os_str() == text.as_str() => {
                        native.to_string_lossy().into_owned()
                    }
                    _ => with_native_paths(&self.worker, &text.replace(&self.attachments[0], &self.attachments[1])),
                };
            }
            Value::Array(items) => items.iter_mut().for_each(|item| self.translate(item)),
            Value::Object(fields) => fields.values_mut().for_each(|field| self.translate(field)),
            _ => {}
        }
    }

    fn report(&self, mut report: Report) -> Result<Report> {
        match &mut report {
            Report::WorktreeMade(worktree) | Report::StartingAgent { workspace: Workspace::Worktree(worktree), .. } => {
                let Worktree { path, subfolder, git, .. } = worktree;
                if subfolder.is_absolute() || !is_plain_path(&Path::new("/").join(subfolder)) {
                    return Err(Code::Invalid.because("A subfolder lies within its worktree."));
                }
                *path = self.stored(path)?;
                git.repository = self.stored_repository(&git.repository)?;
            }
            Report::StartingAgent { workspace: Workspace::Scratch { path }, .. } => *path = self.stored(path)?,
            Report::StartingAgent { workspace: Workspace::Folder { path, git }, .. } => {
                *path = self.stored(path)?;
                if let Some(git) = git {
                    git.repository = self.stored_repository(&git.repository)?;
                }
            }
            _ => {}
        }
        Ok(report)
    }

    fn stored(&self, path: &Path) -> Result<PathBuf> {
        is_plain_path(path)
            .then(|| path_on(&self.worker, path))
            .ok_or_else(|| Code::Invalid.because(format!("{} is not absolute, or has a `..`.", path.display())))
    }

    fn stored_repository(&self, path: &Path) -> Result<PathBuf> {
        match &self.repository {
            Some((stored, native)) if native == path => Ok(stored.clone()),
            _ => self.stored(path),
        }
    }
}

/// As [`super::on_report`], once however often it is sent. A server's timers see to any retry.
pub fn on_report(ctx: &Ctx, request: &TicketedRequest, report: Report) -> Result<Order> {
    let paths = WorkerPaths::of_request(ctx, request)?;
    let run = request.ticket.run;
    let answer = || {
        check_subjects(ctx, run, &report)?;
        Ok(super::on_report(ctx, run, paths.report(report)?)?.order)
    };
    paths.order(request.once(ctx, "report", answer)?)
}

/// Refuses a report that names what is not its run's to speak of. What has been deleted since is let through.
fn check_subjects(ctx: &ReadCtx, id: RunId, report: &Report) -> Result<()> {
    let own = ctx.run(id)?;
    let is_in_queue = |run: RunId| -> Result<bool> {
        let is_alike = |run: RunRecord| run.board == own.board && run.kind() == RunKind::Land;
        Ok(own.kind() == RunKind::Land && ctx.tx.run_record(run)?.is_none_or(is_alike))
    };
    let mut is_own = true;
    match report {
        Report::CommandEnded { approval, .. } => {
            is_own = ctx.tx.commands_of(id)?.iter().any(|command| command.approval == *approval);
        }
        Report::Merging => is_own = is_in_queue(id)?,
        Report::RemovingWorktree(run) => is_own = is_in_queue(*run)?,
        Report::Finished(facts) if let Some(Found::Landing(landing)) = &facts.found => {
            for merge in &landing.merges {
                is_own &= is_in_queue(merge.run)?;
                if let MergeResult::Merged(works) | MergeResult::AlreadyThere(works) = &merge.result {
                    for work in works {
                        is_own &= ctx.tx.card(work.card)?.is_none_or(|card| card.board == own.board);
                    }
                }
            }
        }
        _ => {}
    }
    if is_own {
        Ok(())
    } else {
        Err(Code::Forbidden.because(format!("The report names what is no concern of run {id}.")))
    }
}

/// The stored attachments of a card on the run's board, from the card's folder for them.
pub fn attachments(ctx: &ReadCtx, request: &TicketedRequest, card: TaskId) -> Result<Vec<PathBuf>> {
    request.check(ctx)?;
    let caller = identity::caller_of(ctx, &ctx.run(request.ticket.run)?)?;
    let listed = attachments::list(&ReadCtx { caller: &caller, ..*ctx }, Some(card))?.attachments;
    let below = |path: PathBuf| path.strip_prefix(ctx.home.attachments(card)).map(Path::to_owned).ok();
    Ok(listed.into_iter().filter_map(|file| below(file.stored_path?)).collect())
}

pub fn upkeep(ctx: &ReadCtx, who: &WorkerIdentity, folders: &[String]) -> Result<Upkeep> {
    let worker = who.record(ctx)?;
    let mut upkeep = remote_folders::upkeep(ctx, &worker, folders)?;
    for folder in &mut upkeep.finished {
        folder.workspace = WorkerPaths::new(ctx, &worker, &folder.board)?.native(&folder.workspace)?;
    }
    Ok(upkeep)
}
