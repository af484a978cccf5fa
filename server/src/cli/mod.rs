//! The command line, which is one more door: each command turns its flags into tool calls, and their replies into text.

mod access;
mod acp;
mod cells;
mod command;
mod console;
mod delegate;
mod doctor;
mod flags;
mod habits;
mod hook;
mod kanban;
mod memory;
mod moving;
mod output;
mod profiles;
mod progress;
#[cfg(test)]
mod published;
mod restore;
mod runs;
mod serve;
mod setup;
mod slash;
mod status;
mod table;

use std::{
    ffi::OsString,
    io::{self, IsTerminal},
    path::PathBuf,
    process::ExitCode,
    sync::Arc,
};

use clap::{Args, Parser};
use ekiden_adapters::agents::Vendor;
use ekiden_schemas::{BoardName, Code, RunId};
use tracing::level_filters::LevelFilter;
use tracing_subscriber::{filter::Targets, prelude::*};

pub(crate) use self::slash::slash;
use self::{command::Command, console::Console, output::Output};
use crate::{
    Result,
    engine::Engine,
    home::Home,
    text,
    tools::{Local, Session},
};

const EXAMPLES: &str = "\
Examples:
  ekiden delegate 'Explain how sessions expire' --profile research
  ekiden kanban create 'Fix the login form' --assignee coder
  ekiden status";

/// A durable Kanban board, isolated delegation and checkpoints for coding agents
#[derive(Parser)]
#[command(name = "ekiden", version, max_term_width = 110, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    globals: Globals,
}

#[derive(Args)]
#[command(next_help_heading = "Global options")]
struct Globals {
    /// Print the reply as one line of JSON
    #[arg(long, global = true)]
    json: bool,
    /// The board [default: this repository's]
    #[arg(long = "board", global = true, value_name = "SLUG")]
    boards: Vec<BoardName>,
    /// The folder that holds everything [default: ~/.ekiden]
    #[arg(long, global = true, value_name = "DIR")]
    home: Option<PathBuf>,
    /// The name to act under
    #[arg(id = "as", long = "as", aliases = ["author", "created-by"], global = true, value_name = "NAME")]
    name: Option<String>,
    /// Act as a person, as on a terminal
    #[arg(long, global = true)]
    as_person: bool,
}

pub(crate) fn run(arguments: &[OsString]) -> ExitCode {
    let Cli { command, globals } = match parse(arguments) {
        Ok(cli) => cli,
        Err(error) => return misused(error, arguments),
    };
    let mut out = Output::standard(globals.json);
    start_logging(&mut out);
    if let Err(refusal) = command.run(&globals, &mut out) {
        out.refuse(refusal);
    }
    out.finish()
}

/// Only the command that is named is built, which saves each process time and memory. Help needs them all.
fn parse<P: Parser>(words: &[OsString]) -> Result<P, clap::Error> {
    P::try_parse_from(words).or_else(|_| {
        let mut whole = P::command();
        whole.build();
        P::from_arg_matches(&whole.try_get_matches_from(words)?)
    })
}

/// Shows the help that was asked for, or says what is wrong with the command line.
fn misused(mut error: clap::Error, arguments: &[OsString]) -> ExitCode {
    habits::advise(&mut error, arguments);
    if error.use_stderr() && arguments.iter().take_while(|word| *word != "--").any(|word| word == "--json") {
        let mut out = Output::standard(true);
        out.refuse(Code::Invalid.because(error.to_string().trim_start_matches("error: ").trim_end()));
        out.finish();
    } else {
        error.print().ok();
    }
    ExitCode::from(if error.use_stderr() { 2 } else { 0 })
}

fn start_logging(out: &mut Output) {
    let level = variable("EKIDEN_LOG").map_or(LevelFilter::WARN, |level| {
        level.trim().parse().unwrap_or_else(|_| {
            out.note("EKIDEN_LOG is ignored. Set it to off, error, warn, info, debug or trace.");
            LevelFilter::WARN
        })
    });
    // rmcp warns of each error that it answers a client with, which would let any client fill the log.
    let rmcp = if level == LevelFilter::WARN { LevelFilter::ERROR } else { level };
    let lines = tracing_subscriber::fmt::layer().with_writer(io::stderr).log_internal_errors(false);
    tracing_subscriber::registry()
        .with(Targets::new().with_default(level).with_target("rmcp", rmcp))
        .with(lines)
        .init();
}

/// A variable of the environment. A blank one counts as unset.
fn variable(name: &str) -> Option<String> {
    text::filled(std::env::var_os(name).map(|value| value.to_string_lossy().into_owned()))
}

impl Globals {
    fn home(&self) -> Result<Home> {
        Home::locate(self.home.clone())
    }

    /// Each `--board`, else `EKIDEN_BOARD`.
    fn boards(&self) -> Result<Vec<BoardName>> {
        let Some(named) = variable("EKIDEN_BOARD").filter(|_| self.boards.is_empty()) else {
            return Ok(self.boards.clone());
        };
        let board = named.parse().map_err(|error| Code::Invalid.because(format!("EKIDEN_BOARD is wrong: {error}.")))?;
        Ok(vec![board])
    }

    fn board(&self) -> Result<Option<BoardName>> {
        let mut boards = self.boards()?;
        boards.dedup();
        if boards.len() > 1 {
            return Err(Code::Invalid.because("This command works on one board. Give --board once."));
        }
        Ok(boards.pop())
    }

    /// The caller of a door that programs talk to. `run` is the run that its command line says it serves.
    fn session(&self, client: Option<Vendor>, run: Option<RunId>) -> Result<Arc<Session>> {
        Session::local(Engine::open(self.home()?, run)?, Local { client, ..self.local(self.board()?) })
    }

    /// The caller of a command, who on a terminal is a person.
    fn console<'a>(&self, out: &'a mut Output) -> Result<Console<'a>> {
        self.console_on(self.board()?, out)
    }

    fn console_on<'a>(&self, board: Option<BoardName>, out: &'a mut Output) -> Result<Console<'a>> {
        // A person may redirect one stream, as in `ekiden export > file`. An agent's shell tool captures two or all.
        let streams = [io::stdin().is_terminal(), io::stdout().is_terminal(), io::stderr().is_terminal()];
        let is_person = self.as_person || streams.into_iter().filter(|is_terminal| *is_terminal).count() >= 2;
        let session = Session::local(Engine::open(self.home()?, None)?, Local { is_person, ..self.local(board) })?;
        let console = Console::new(session, out);
        console.tend();
        Ok(console)
    }

    fn local(&self, board: Option<BoardName>) -> Local {
        let folder = std::env::current_dir().ok();
        Local { name: self.name.clone(), is_person: self.as_person, client: None, board, folder }
    }
}
