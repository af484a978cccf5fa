//! What a command works with: a caller's tools, and somewhere to write.

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
    sync::Arc,
};

use ekiden_schemas::{Code, Refusal, Request, json_size::JsonSize};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::Value;
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;

use super::output::Output;
use crate::{
    Result,
    tools::{ReplyBody, Session},
};

/// Room for the largest attachment in base64.
const MAX_JSON_BYTES: u64 = 40 << 20;

pub(crate) struct Console<'a> {
    pub(crate) session: Arc<Session>,
    pub(crate) out: &'a mut Output,
    chat: Option<Chat>,
}

/// A slash command waits on its server's runtime, until it is cancelled.
pub(crate) struct Chat {
    pub(crate) runtime: Handle,
    pub(crate) cancelled: CancellationToken,
}

impl<'a> Console<'a> {
    pub(crate) fn new(session: Arc<Session>, out: &'a mut Output) -> Self {
        out.reader = session.reader();
        Self { session, out, chat: None }
    }

    pub(crate) fn in_chat(session: Arc<Session>, out: &'a mut Output, chat: Chat) -> Self {
        Self { chat: Some(chat), ..Self::new(session, out) }
    }

    /// Calls a tool and reports its reply, which `show` words for a person.
    pub(crate) fn call_and_report<R: Request>(
        &mut self,
        request: &R,
        show: impl FnOnce(&mut Output, &R::Reply),
    ) -> Result<()> {
        let reply = self.call(request)?;
        self.out.report(&reply, |out| show(out, &reply));
        Ok(())
    }

    /// Calls a tool. Its warnings and notices go with the next report.
    pub(crate) fn call<R: Request>(&mut self, request: &R) -> Result<R::Reply> {
        self.call_by_name(R::NAME, serde_json::to_value(request).map_err(|error| wrong_argument(&error))?)
    }

    /// As [`Self::call`], for arguments that a user wrote as JSON.
    pub(crate) fn call_by_name<T: DeserializeOwned>(&mut self, tool: &str, arguments: Value) -> Result<T> {
        self.call_for_json(tool, arguments)?.parse()
    }

    /// As [`Self::call_by_name`], and leaves the reply as JSON text.
    pub(crate) fn call_for_json(&mut self, tool: &str, arguments: Value) -> Result<ReplyBody> {
        let reply = match &self.chat {
            None => self.session.call_blocking(tool, arguments),
            Some(Chat { runtime, cancelled }) => runtime
                .block_on(cancelled.run_until_cancelled(self.session.call(tool, arguments)))
                .ok_or_else(|| Code::Superseded.because("The command was called off."))?,
        };
        self.out.warnings.extend(reply.warnings);
        self.out.notices.extend(reply.notices);
        reply.result
    }

    /// Does the same to each of several things. One that is refused does not stop the others.
    pub(crate) fn each<T>(
        &mut self,
        mut things: Vec<T>,
        mut act: impl FnMut(&mut Self, T) -> Result<()>,
    ) -> Result<()> {
        let Some(last) = things.pop() else { return Ok(()) };
        for thing in things {
            act(self, thing).unwrap_or_else(|refusal| self.out.refuse(refusal));
        }
        act(self, last)
    }

    /// Refuses a command that never ends where the output is shown only at the end.
    pub(crate) fn check_can_stream(&self) -> Result<()> {
        match self.chat {
            Some(_) => {
                Err(Code::Invalid.because("A chat cannot follow along.").next("Run this command in a terminal."))
            }
            None => Ok(()),
        }
    }

    /// Reads a JSON file, or for `-` stdin.
    pub(crate) fn read_json(&self, path: &Path) -> Result<Value> {
        if self.chat.is_some() {
            return Err(Code::Forbidden.because("A slash command reads no file.").next("Give the fields as flags."));
        }
        let (name, source): (_, io::Result<Box<dyn Read>>) = if path == "-" {
            ("The input".to_owned(), Ok(Box::new(io::stdin())))
        } else {
            (path.display().to_string(), File::open(path).map(|file| Box::new(file) as _))
        };
        let mut bytes = Vec::new();
        let read = source.and_then(|source| source.take(MAX_JSON_BYTES + 1).read_to_end(&mut bytes));
        if read.map_err(|error| unreadable(&name, &error))? as u64 > MAX_JSON_BYTES {
            return Err(Code::Limit
                .because(format!("{name} is over 40 MiB, the limit for one call."))
                .next("Split it up."));
        }
        parse_json(&bytes, &name)
    }
}

fn wrong_argument(error: &serde_json::Error) -> Refusal {
    Code::Invalid.because(format!("An argument is wrong: {error}."))
}

/// A blank text is no arguments.
pub(crate) fn parse_json(bytes: &[u8], name: &str) -> Result<Value> {
    let text = str::from_utf8(bytes)
        .map_err(|_| Code::Invalid.because(format!("{name} is not UTF-8.")).next("Save it so."))?;
    match text.trim_start_matches('\u{feff}') {
        text if text.trim().is_empty() => Ok(Value::Null),
        text => {
            let broken = |error| Code::Invalid.because(format!("{name} is not JSON: {error}."));
            serde_json::from_str::<IgnoredAny>(text).map_err(broken)?;
            JsonSize::of(text).check(name)?;
            serde_json::from_str(text).map_err(broken)
        }
    }
}

pub(crate) fn unreadable(name: &str, error: &io::Error) -> Refusal {
    Code::Invalid.because(format!("{name} cannot be read: {error}."))
}
