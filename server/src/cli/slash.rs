//! The commands as they are typed in a chat.

use std::{ffi::OsString, sync::Arc};

use clap::Parser;
use ekiden_schemas::BoardName;
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;

use super::{Console, Output, command::Work, console::Chat, habits};
use crate::{engine, tools::Session};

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

/// Carries out words such as `kanban list` for a caller, and gives all that the command has to say as plain text.
///
/// The caller may be on another machine, so it cannot name a home or itself, and no file or stdin is read. Dropping the
/// future stops any waiting.
pub(crate) async fn slash(session: Arc<Session>, words: Vec<String>) -> String {
    let chat = Chat { runtime: Handle::current(), called_off: CancellationToken::new() };
    let _call_off = chat.called_off.clone().drop_guard();
    let (tell, said) = tokio::sync::oneshot::channel();
    // Not on the blocking pool, which its own calls need.
    let spawned = std::thread::Builder::new().spawn(move || {
        let (words, mut out) = (words.into_iter().map(OsString::from).collect::<Vec<_>>(), Output::text());
        match super::parse(&words) {
            Ok(Slash { work, json, board }) => {
                out.json = json;
                let session = board.map_or(session.clone(), |board| session.on(board));
                let done = work.run(&mut Console::in_chat(session, &mut out, chat));
                done.unwrap_or_else(|refusal| out.refuse(refusal));
            }
            Err(mut error) => {
                habits::advise(&mut error, &words);
                out.line(error.to_string().trim_end());
            }
        }
        tell.send(out.into_text()).ok();
    });
    match spawned {
        Ok(_) => said.await.unwrap_or_else(|_| engine::panicked().to_string()),
        Err(error) => format!("The command could not be started: {error}. Try it again."),
    }
}
