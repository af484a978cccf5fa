//! `ekiden kanban takeover` and `handback`.

use std::{
    path::Path,
    process::Command,
    sync::{Arc, atomic::AtomicBool},
};

use clap::Args;
use ekiden_schemas::{
    Code, TaskId, Thread, admin,
    kanban::{AddComment, NewStatus, Show, Update},
    run::RunKind,
};
use signal_hook::consts::SIGINT;

use super::edit;
use crate::{
    Result,
    commands::{console::Console, flags, progress::Progress},
};

/// Stop a card's worker, claim the card, and open the worker's conversation in its agent's own interface
#[derive(Args)]
pub(crate) struct TakeOver {
    /// The card
    id: TaskId,
    /// Only stop the worker and claim the card
    #[arg(long)]
    no_open: bool,
}

/// Give up your claim on a card, so that its worker goes on in its conversation
#[derive(Args)]
pub(crate) struct HandBack {
    /// The card
    id: TaskId,
    /// What the worker should know, which is added to the thread
    note: Vec<String>,
}

impl TakeOver {
    pub(super) fn run(self, console: &mut Console) -> Result<()> {
        let id = self.id;
        let progress = Progress::start(console.out, "Stopping its worker");
        let taken = console.call(&admin::TakeOver { task_id: id })?;
        drop(progress);
        let opens = !self.no_open && !console.out.json && console.check_can_stream().is_ok();
        console.out.report(&taken, |out| {
            let place = taken.folder.as_ref().map(|folder| format!(" Its work is in {}.", folder.display()));
            out.line(format!("{id} is yours, as run {}.{}", taken.run_id, place.unwrap_or_default()));
            match shlex::try_join(taken.command.iter().map(String::as_str)) {
                Ok(line) if line.is_empty() => out.note("It has no conversation that can be opened."),
                Ok(line) if !opens => out.line(format!("To open its conversation there: {line}")),
                _ => {}
            }
        });
        let opened = match (taken.command.split_first(), &taken.folder) {
            (Some((program, arguments)), Some(folder)) if opens => open(console, id, program, arguments, folder),
            _ => Ok(()),
        };
        if !console.out.json {
            console.out.note(format!(
                "When you are done: `ekiden kanban complete {id}`, or `ekiden kanban handback {id} [NOTE]`."
            ));
        }
        opened
    }
}

fn open(console: &mut Console, card: TaskId, program: &str, arguments: &[String], folder: &Path) -> Result<()> {
    let variables = console.session.worker_variables(card)?;
    console.out.flush();
    // Ctrl-C is meant for the agent, which would otherwise be left sharing the terminal with the shell.
    signal_hook::flag::register(SIGINT, Arc::<AtomicBool>::default()).ok();
    let status = Command::new(program).args(arguments).envs(variables).current_dir(folder).status();
    status.map(drop).map_err(|error| {
        Code::Unavailable.because(format!("`{program}` could not be started: {error}. The card is yours all the same."))
    })
}

impl HandBack {
    pub(super) fn run(self, console: &mut Console) -> Result<()> {
        let shown = console.call(&Show { task_id: Some(Thread::Card(self.id)), ..Show::default() })?;
        // For any other card, the same update would release or reopen it.
        if !shown.runs.iter().any(|run| run.kind == RunKind::Claim && run.status.is_open()) {
            return Err(Code::Conflict
                .because(format!("You hold no claim on {}.", self.id))
                .next(format!("`ekiden kanban show {}` says where it stands.", self.id)));
        }
        if let Some(body) = flags::sentence(&self.note) {
            console.call(&AddComment {
                task_id: Some(Thread::Card(self.id)),
                body,
                idempotency_key: None,
                board: None,
            })?;
        }
        edit::update(console, "Handed back", &Update { status: Some(NewStatus::Todo), ..edit::unchanged(self.id) })
    }
}
