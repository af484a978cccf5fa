//! The commands as they are typed in a chat.

use std::{ffi::OsString, sync::Arc};

use clap::{Parser, Subcommand};
use ekiden_schemas::BoardName;
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;

use super::{
    console::{Chat, Console},
    output::Output,
    parsing,
    shared::SharedCommand,
    status,
};
use crate::tools::Session;

pub(crate) const UNCLOSED_QUOTE: &str =
    "A quotation mark is not closed. Put text that has an apostrophe between double quotes.";

#[derive(Parser)]
#[command(name = "/", no_binary_name = true, term_width = 100)]
struct Slash {
    #[command(subcommand)]
    work: Work,
    /// Give the reply as JSON
    #[arg(long, global = true)]
    json: bool,
    /// The board [default: this session's]
    #[arg(long, global = true, value_name = "SLUG")]
    board: Option<BoardName>,
}

#[derive(Subcommand)]
enum Work {
    /// Show what needs you, and what is at work
    Status,
    #[command(flatten)]
    Shared(Box<SharedCommand>),
}

/// Carries out words such as `kanban list` for a caller, and gives all that the command has to say as plain text.
///
/// The caller may be on another machine, so it cannot name a home or itself, and no file or stdin is read. Dropping the
/// future stops any waiting.
pub(crate) async fn run(session: Arc<Session>, words: Vec<String>) -> String {
    let reader = session.reader();
    let chat = Chat { runtime: Handle::current(), cancelled: CancellationToken::new() };
    let _cancel_on_drop = chat.cancelled.clone().drop_guard();
    let (sender, receiver) = tokio::sync::oneshot::channel();
    // Not on the blocking pool, which its own calls need.
    let spawned = std::thread::Builder::new().spawn(move || {
        let words: Vec<_> = words.into_iter().map(OsString::from).collect();
        let mut out = Output::text();
        match parsing::parse(&words) {
            Ok(Slash { work, json, board }) => {
                out.json = json;
                let session = board.map_or(session.clone(), |board| session.with_board(board));
                let console = &mut Console::in_chat(session, &mut out, chat);
                let done = match work {
                    Work::Status => status::status(console),
                    Work::Shared(work) => work.run(console),
                };
                done.unwrap_or_else(|refusal| out.refuse(refusal));
            }
            Err(error) => out.line(error.to_string().trim_end()),
        }
        sender.send(out.into_text()).ok();
    });
    match spawned {
        Ok(_) => receiver.await.unwrap_or_else(|_| ekiden_schemas::Refusal::after_panic().words(reader)),
        Err(error) => format!("The command could not be started: {error}. Try it again."),
    }
}
