//! The hook by which a client fetches the brief unasked. Whatever goes wrong, the client must be able to go on.

use std::{io, sync::mpsc, thread, time::Duration};

use clap::Args;
use ekiden_adapters::{
    agents::Vendor,
    clients::hook::{self, Event},
};
use ekiden_schemas::{Code, run::RunKind};

use super::{Globals, Output, flags};
use crate::{
    Result,
    engine::{self, Engine, Scope},
    home::Home,
    machine,
    memory::brief::GUIDANCE,
    runs::brief::{Findings, prompt},
    tools::{Local, Session},
};

/// The user's prompt waits for the hook, and a locked or unreachable home can hang.
const PATIENCE: Duration = Duration::from_secs(5);
/// Claude Code and Hermes put anything over 10,000 characters in a file, and show the model only a preview.
const MAX_CHARS: usize = 9500;

/// Print the brief for a client's hook; `ekiden setup` installs this
#[derive(Args)]
pub(super) struct Hook {
    /// The client whose event is on stdin
    #[arg(ignore_case = true, value_parser = flags::word::<Vendor>())]
    client: Vendor,
}

impl Hook {
    pub(super) fn run(self, globals: &Globals, out: &mut Output) {
        let event = Event::read(io::stdin());
        if !event.needs_brief() {
            return;
        }
        let text = globals.home().and_then(|home| {
            let here = globals.local(globals.board()?);
            let local = Local { client: Some(self.client), folder: event.cwd.clone().or(here.folder), ..here };
            in_time(move || context(home, local, &event))
        });
        let text = text.unwrap_or_else(|refusal| {
            Some(format!("ekiden's brief could not be read. Tell the user to run `ekiden doctor`. {refusal}"))
        });
        if let Some(text) = text {
            out.verbatim(format!("{}\n", hook::answer(self.client, &text)));
        }
    }
}

fn in_time<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    let (sender, receiver) = mpsc::channel();
    thread::spawn(move || sender.send(work()));
    receiver.recv_timeout(PATIENCE).map_err(|error| match error {
        mpsc::RecvTimeoutError::Timeout => Code::Unavailable.because("The home did not answer in time."),
        mpsc::RecvTimeoutError::Disconnected => engine::panicked(),
    })?
}

/// This is no tool call: it uses up no notice and none of a run's iterations, and writes nothing.
fn context(home: Home, local: Local, event: &Event) -> Result<Option<String>> {
    let engine = Engine::open(home, None)?;
    if !engine.exists() {
        return Ok(Some(GUIDANCE.to_owned()));
    }
    let here = machine::here(local.folder.as_deref(), local.board.clone());
    let session = Session::local(engine.clone(), local)?;
    // A mistake in the config is no reason to forget what was decided.
    let scope = Scope { caller: session.caller.clone(), here, settings: engine.settings().unwrap_or_default() };
    let Some(id) = engine.inside else {
        return Ok(Some(format!("{GUIDANCE}\n\n{}", session.unasked_brief(scope)?)));
    };
    let run = engine.read(&scope, |ctx| ctx.run(id))?;
    match (run.kind, event.follows_compaction()) {
        // `ekiden acp` gives the brief between turns, but cannot in the middle of one.
        (RunKind::Session, false) => return Ok(None),
        (RunKind::Session, true) | (_, false) => {}
        // The run's task was summarised along with the rest.
        (_, true) => {
            let task = engine.read(&scope, |ctx| prompt(ctx, &run, &Findings::default()))?;
            if task.chars().count() <= MAX_CHARS {
                return Ok(Some(task));
            }
        }
    }
    session.unasked_brief(scope).map(Some)
}
