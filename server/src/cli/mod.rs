//! The command line, which is one more door.

use std::{
    ffi::OsString,
    io::{IsTerminal, Read},
    path::PathBuf,
    process::ExitCode,
    sync::Arc,
};

use clap::{Args, Parser, Subcommand};
use ekiden_adapters::agents::Vendor;
use ekiden_schemas::{BoardName, Code, RunId};
use serde_json::Value;

use crate::{
    Result, doors,
    engine::Engine,
    home::Home,
    notify, supervisor,
    tools::{Group, Local, Reply, Session},
};

/// A durable Kanban board, isolated delegation and checkpoints for coding agents.
#[derive(Parser)]
#[command(name = "ekiden", version)]
struct Cli {
    #[command(flatten)]
    globals: Globals,
    #[command(subcommand)]
    command: Command,
}

#[derive(Args)]
struct Globals {
    /// The folder that holds everything [default: `EKIDEN_HOME`, else ~/.ekiden]
    #[arg(long, global = true, value_name = "DIR")]
    home: Option<PathBuf>,
    /// The board [default: this repository's]
    #[arg(long, global = true, env = "EKIDEN_BOARD", value_name = "SLUG")]
    board: Option<BoardName>,
    /// The name to act under
    #[arg(long = "as", global = true, value_name = "NAME")]
    name: Option<String>,
    /// Act as a person, as on a terminal
    #[arg(long, global = true)]
    as_person: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Serve MCP on stdin and stdout
    Mcp {
        /// Suit replies and waits to this client: claude, codex or hermes
        #[arg(long)]
        client: Option<Vendor>,
        /// The groups of tools to offer
        #[arg(long, value_delimiter = ',', ignore_case = true, default_value = "kanban,delegate,memory")]
        tools: Vec<Group>,
        #[arg(long, hide = true)]
        run: Option<RunId>,
    },
    /// Call one tool, and print its reply
    Call {
        tool: String,
        /// The arguments, or - to read them from stdin
        json: Option<String>,
    },
    #[command(hide = true)]
    Supervise { run: RunId },
    #[command(hide = true)]
    Tend,
    #[command(hide = true)]
    Announce { key: String },
    #[command(hide = true)]
    PreTool { vendor: Vendor },
}

pub(crate) fn run(arguments: Vec<OsString>) -> ExitCode {
    let Cli { globals, command } = Cli::parse_from(arguments);
    tracing_subscriber::fmt().with_writer(std::io::stderr).with_max_level(tracing::Level::WARN).init();
    let done = match command {
        Command::Mcp { client, tools, run } => {
            globals.session(client, run, false).and_then(|session| doors::mcp::serve_stdio(session, tools))
        }
        Command::Call { tool, json } => return call(&globals, &tool, json),
        Command::Supervise { run } => Home::locate(globals.home).and_then(|home| supervisor::supervise(home, run)),
        Command::Announce { key } => Home::locate(globals.home).and_then(|home| notify::sender::run(home, &key)),
        Command::Tend => Home::locate(globals.home).and_then(supervisor::recover),
        Command::PreTool { vendor } => {
            println!("{}", supervisor::pre_tool(Home::locate(globals.home), vendor, std::io::stdin()));
            Ok(())
        }
    };
    done.map_or_else(
        |refusal| {
            eprintln!("ekiden: {refusal}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

fn call(globals: &Globals, tool: &str, json: Option<String>) -> ExitCode {
    let reply = || -> Result<Reply> {
        let mut text = json.unwrap_or_default();
        if text == "-" {
            text.clear();
            std::io::stdin().read_to_string(&mut text).map_err(|error| Code::Invalid.because(error.to_string()))?;
        }
        let arguments = if text.trim().is_empty() { Ok(Value::Null) } else { serde_json::from_str(&text) };
        let arguments =
            arguments.map_err(|error| Code::Invalid.because(format!("The arguments are not JSON: {error}.")))?;
        let session = globals.session(None, None, std::io::stdin().is_terminal() && std::io::stdout().is_terminal())?;
        session.engine.tend().ok();
        Ok(session.call_blocking(tool, arguments))
    };
    let reply = reply().unwrap_or_else(Into::into);
    let code = if reply.result.is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE };
    println!("{}", Value::from(reply.into_json()));
    code
}

impl Globals {
    fn session(&self, client: Option<Vendor>, run: Option<RunId>, on_terminal: bool) -> Result<Arc<Session>> {
        let local = Local {
            name: self.name.clone(),
            is_person: self.as_person || on_terminal,
            client,
            board: self.board.clone(),
            folder: std::env::current_dir().ok(),
        };
        Session::local(Engine::open(Home::locate(self.home.clone())?, run)?, local)
    }
}
