//! A session whose calls all go to an `ekiden serve`, as the bearer of a token. Each call is a request of its own, so
//! the session outlives any one server.

use std::{
    fs::File,
    io::{BufRead, BufReader},
    path::Path,
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use ekiden_adapters::server::{self, Request, Server};
use ekiden_core::model::Caller;
use ekiden_schemas::{
    BoardName, Code, Envelope, Home, Reader, Refusal, Refused, Request as _, Timestamp,
    admin::{ListEvents, Token, TokenRole},
    kanban::Attach,
    text,
};
use serde::Deserialize;
use serde_json::{Map, Value, json};
use url::Url;

use super::{Imported, LocalCaller, Reply, ReplyBody, Session, Tool, arguments, attachments};
use crate::{Result, engine::Engine};

const TOKEN: &str = "EKIDEN_TOKEN";
/// Longer than a call waits by default, with an outage of the server's store on top.
const CALL_TIME: Duration = Duration::from_mins(6);
const TRANSFER_TIME: Duration = Duration::from_hours(1);
const RETRY_PAUSE: Duration = Duration::from_secs(2);

/// The header in which an export's warnings come, as the values of a query.
pub(crate) const WARNINGS_HEADER: &str = "ekiden-warnings";

pub(super) struct ServerLink {
    server: Server,
    /// Those that came with replies which the caller does not read.
    notices: Mutex<Vec<String>>,
}

/// What `/session` says of a token.
#[derive(Deserialize)]
struct Bearer {
    name: String,
    role: Option<TokenRole>,
    boards: Vec<BoardName>,
}

impl Session {
    pub(crate) fn through_server(home: Home, url: Url, local: LocalCaller) -> Result<Arc<Self>> {
        let engine = Arc::new(Engine::for_client(home));
        if let Some(folder) = &local.folder {
            engine.mask_keys_of(folder);
        }
        let settings = engine.settings()?;
        let token = text::filled(settings.variable(TOKEN)).map(|token| token.trim().to_owned());
        let has_token = token.is_some();
        let server = Server::new(url, token, &settings.network())?;
        let asked = server.get(&Request { path: "/session", query: &[], is_repeatable: true, time: CALL_TIME });
        let Bearer { name, role, boards } = match asked {
            Err(refusal) if refusal.cause().contains("no token") && !has_token => {
                return Err(Code::Forbidden
                    .because(format!("The server asks for a token, and {TOKEN} is not set."))
                    .next("Set it, here or in the home's .env. `ekiden token create` makes one."));
            }
            answer => answer?.json()?,
        };
        let mut caller = match role {
            Some(role) => Caller::bearer(&Token { name, role, boards, created_at: Timestamp(0) }),
            None => Caller::agent(&name, None),
        };
        caller.remote = true;
        let server = Some(Arc::new(ServerLink { server, notices: Mutex::default() }));
        let LocalCaller { client, board, folder, .. } = local;
        Ok(Arc::new(Self { client, folder, board, server, ..Self::new(&engine, caller) }))
    }

    pub(crate) fn is_through_server(&self) -> bool {
        self.server.is_some()
    }

    /// What the flags say, as the server's doors take it.
    fn query(&self) -> Vec<(&'static str, String)> {
        let board = self.board.as_ref().map(|board| ("board", board.to_string()));
        let client = self.client.map(|client| ("client", client.to_string()));
        let reader = (self.reader == Reader::Model).then(|| ("reader", "model".to_owned()));
        [board, client, reader].into_iter().flatten().collect()
    }
}

impl ServerLink {
    pub(super) fn call_blocking(&self, session: &Session, tool: &str, arguments: Value) -> Reply {
        self.with_kept_notices(self.send(session, tool, arguments))
    }

    pub(super) async fn call(self: Arc<Self>, session: Arc<Session>, tool: &str, arguments: Value) -> Reply {
        let result = self.clone().send_on_thread(session, tool, arguments).await;
        self.with_kept_notices(result)
    }

    pub(super) async fn call_silently(
        self: Arc<Self>,
        session: Arc<Session>,
        tool: &str,
        arguments: Value,
    ) -> Result<ReplyBody> {
        self.send_on_thread(session, tool, arguments).await?.result
    }

    fn with_kept_notices(&self, sent: Result<Reply>) -> Reply {
        let notices = std::mem::take(&mut *self.notices.lock().unwrap_or_else(PoisonError::into_inner));
        Reply { notices, ..sent.unwrap_or_else(Into::into) }
    }

    /// A call may wait for minutes, and so would starve the blocking pool.
    async fn send_on_thread(self: Arc<Self>, session: Arc<Session>, tool: &str, arguments: Value) -> Result<Reply> {
        let (sender, receiver) = tokio::sync::oneshot::channel();
        let shutdown = session.shutdown().clone();
        let tool = tool.to_owned();
        let sending =
            std::thread::Builder::new().spawn(move || drop(sender.send(self.send(&session, &tool, arguments))));
        sending.map_err(|error| Code::Unavailable.because(format!("The call cannot be sent: {error}.")))?;
        match shutdown.run_until_cancelled(receiver).await {
            Some(reply) => reply.unwrap_or_else(|_| Err(Refusal::after_panic())),
            None => Err(Code::Unavailable.because("The client has gone, so the call is no longer waited for.")),
        }
    }

    /// The reply's notices are kept for the next one that the caller reads.
    fn send(&self, session: &Session, name: &str, mut given: Value) -> Result<Reply> {
        #[derive(Deserialize)]
        struct Response {
            result: Option<Envelope<Map<String, Value>>>,
            error: Option<Value>,
        }
        let tool = Tool::named(name).ok_or_else(|| Tool::unknown(name, &mut session.tools()))?;
        // The server does not know this machine's keys.
        if !tool.reads_only {
            session.engine.search_for_keys();
        }
        session.engine.settings()?.mask().apply_to_fields(&mut given);
        // What is wrong with the arguments is for the server to say.
        let read = arguments::read(tool.arguments(), given.clone()).unwrap_or_default();
        let wait = read.get("wait_seconds").and_then(Value::as_u64).unwrap_or_default().min(u32::MAX.into());
        let params = if name == Attach::NAME { with_file_sent(session, read)?.unwrap_or(given) } else { given };
        let time = CALL_TIME + Duration::from_secs(wait);
        let request = Request { path: "/rpc", query: &session.query(), is_repeatable: tool.reads_only, time };
        let message = json!({"jsonrpc": "2.0", "id": 1, "method": name, "params": params});
        let Response { result, error } = self.server.post(&request, &message.to_string())?.json()?;
        let Envelope { ok, body, warnings, notices, .. } = result.ok_or_else(|| {
            Code::Invalid
                .because(format!("The server does not take this call: {}.", error.unwrap_or_default()["message"]))
        })?;
        self.notices.lock().unwrap_or_else(PoisonError::into_inner).extend(notices);
        let body = ReplyBody::of(&body)?;
        let result =
            if ok { Ok(body) } else { body.parse().and_then(|Refused { error, code }| Err(code.because(error))) };
        Ok(Reply { result, warnings, notices: Vec::new() })
    }

    /// Runs `react` now, and after each new event. It returns only a failure.
    pub(super) async fn on_each_event<F>(session: &Arc<Session>, mut react: impl FnMut() -> F) -> Refusal
    where
        F: Future<Output = Result<()>>,
    {
        let mut asked = ListEvents::default();
        loop {
            let waited = session.call_silently(asked.clone()).await;
            let reacted = match waited {
                Ok(found) if asked.after.is_some() && found.events.is_empty() => Ok(()),
                Ok(found) => {
                    asked = ListEvents { after: Some(found.last_id), wait_seconds: Some(50), ..asked };
                    react().await
                }
                Err(refusal) => Err(refusal),
            };
            match reacted {
                Ok(()) => {}
                Err(refusal) if refusal.code() == Code::Unavailable => tokio::time::sleep(RETRY_PAUSE).await,
                Err(refusal) => return refusal,
            }
        }
    }

    pub(super) fn export(&self, session: &Session, write_line: &mut dyn FnMut(&str) -> bool) -> Result<Vec<String>> {
        let request = Request { path: "/export", query: &session.query(), is_repeatable: true, time: TRANSFER_TIME };
        let answer = self.server.get(&request)?;
        let warnings = url::form_urlencoded::parse(answer.header(WARNINGS_HEADER).unwrap_or_default().as_bytes());
        let warnings = warnings.map(|(_, warning)| warning.into_owned()).collect();
        for line in BufReader::new(answer.into_reader()).lines() {
            if !write_line(&line.map_err(|error| server::cut(&error).next("Export the board again."))?) {
                break;
            }
        }
        Ok(warnings)
    }

    pub(super) fn import(&self, session: &Session, file: &File) -> Result<Imported> {
        let request = Request { path: "/import", query: &session.query(), is_repeatable: true, time: TRANSFER_TIME };
        self.server.post_file(&request, file)?.json()
    }
}

/// The arguments of `kanban_attach` with the content of its `path`, which is on this machine. None unless that is
/// its one source.
fn with_file_sent(session: &Session, mut read: Map<String, Value>) -> Result<Option<Value>> {
    let Some(Value::String(path)) = read.shift_remove("path") else { return Ok(None) };
    if read.contains_key("content_base64") || read.contains_key("url") {
        return Ok(None);
    }
    let board = session.board.clone().unwrap_or_default();
    let folder = session.folder.clone().unwrap_or_default();
    let file = attachments::read_on_worker(&session.engine, &board, &folder, Path::new(&path))?;
    read.insert("content_base64".to_owned(), file.content_base64.into());
    read.entry("filename").or_insert(path.into());
    Ok(Some(read.into()))
}
