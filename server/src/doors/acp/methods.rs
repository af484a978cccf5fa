//! The methods that a client calls.

use std::{
    collections::HashMap,
    path::PathBuf,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use agent_client_protocol::{
    Error, ErrorCode, RawJsonRpcId,
    v1::schema::{ClientCapabilities, InitializeRequest, ListSessionsRequest, McpServer, PromptRequest, SessionInfo},
};
use ekiden_adapters::agents::Wishes;
use ekiden_schemas::{Code, SessionId};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};
use tokio_util::task::TaskTracker;

use super::{client::Client, conversation::Conversation, read, refused, write};
use crate::{
    model::SessionRecord,
    runs::session,
    text,
    tools::{Group, Session, Turn, Turns, is_listed},
};

/// Sessions that one client may have open, each with a process.
const MAX_OPEN: usize = 64;

/// One client's connection.
pub(super) struct Door {
    pub(super) client: Arc<Client>,
    caller: Arc<Session>,
    profile: Option<String>,
    capabilities: Mutex<ClientCapabilities>,
    open: Mutex<HashMap<SessionId, Arc<Conversation>>>,
    supervisors: TaskTracker,
    turns: Turns,
}

/// What `session/new`, `session/load` and `session/resume` have in common.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Opening {
    cwd: PathBuf,
    #[serde(default)]
    mcp_servers: Vec<McpServer>,
}

#[derive(Deserialize)]
struct ToolCall {
    name: String,
    #[serde(default)]
    arguments: Value,
}

impl Door {
    pub(super) fn new(caller: Arc<Session>, client: Arc<Client>, profile: Option<String>) -> Self {
        let (capabilities, open, turns) = Default::default();
        Self { client, caller, profile, capabilities, open, supervisors: TaskTracker::new(), turns }
    }

    pub(super) async fn answer(&self, id: RawJsonRpcId, method: Arc<str>, params: Value) {
        // Boxed, so that each of many idle connections does not hold room for a whole turn.
        match &*method {
            "session/new" | "session/load" | "session/resume" => match Box::pin(self.open(&method, &params)).await {
                Ok((conversation, response)) => {
                    // Clients drop the updates of a session that they have not heard of.
                    self.client.respond(id, Ok(response)).await;
                    conversation.feed.attach().await;
                }
                Err(error) => self.client.respond(id, Err(error)).await,
            },
            "_ekiden/tools/call" => match Box::pin(self.call_tool(params)).await {
                Ok((reply, _turn)) => self.client.respond(id, Ok(reply)).await,
                Err(error) => self.client.respond(id, Err(error)).await,
            },
            _ => self.client.respond(id, Box::pin(self.call(&method, params)).await).await,
        }
    }

    pub(super) fn notice(&self, method: &str, params: &Value) {
        if let ("session/cancel", Ok(conversation)) = (method, self.conversation(params)) {
            conversation.cancel();
        }
    }

    /// Ends every agent, and waits until nothing is left of them.
    pub(super) async fn close(&self) {
        let open = std::mem::take(&mut *self.conversations());
        for conversation in open.into_values() {
            conversation.close().await;
        }
        self.supervisors.close();
        self.supervisors.wait().await;
    }

    async fn call(&self, method: &str, params: Value) -> Result<Value, Error> {
        match method {
            "initialize" => Ok(self.initialize(parse(&params)?)),
            "session/prompt" => self.conversation(&params)?.prompt(parse::<PromptRequest>(&params)?).await,
            "session/set_mode" | "session/set_config_option" | "session/set_model" => {
                self.conversation(&params)?.forward(method, params).await
            }
            "session/list" => self.list(parse(&params)?).await,
            "session/close" | "session/delete" => self.leave(session_id(&params)?, method == "session/delete").await,
            "_ekiden/tools/list" => {
                let tools = self.caller.tools().filter(|tool| tool.group != Group::Admin);
                let tools = tools.filter(|tool| is_listed(tool.arguments(), self.caller.client)).map(
                    |tool| json!({"name": tool.name, "description": tool.description(), "inputSchema": tool.arguments()}),
                );
                Ok(json!({"tools": tools.collect::<Vec<_>>()}))
            }
            _ => Err(Error::new(
                ErrorCode::METHOD_NOT_FOUND,
                format!("There is no method `{}`.", text::headline(method)),
            )),
        }
    }

    async fn call_tool(&self, params: Value) -> Result<(Value, Turn), Error> {
        let ToolCall { name, arguments } = parse(&params)?;
        let within = (!params["sessionId"].is_null()).then(|| self.conversation(&params)).transpose()?;
        let caller = within.as_ref().map_or(&self.caller, |conversation| &conversation.caller);
        let (reply, turn) = caller.call_in_turn(&name, arguments, &self.turns).await;
        Ok((reply.into_json().into(), turn))
    }

    /// Behind a bridge, each new client of this process begins with this. Its sessions stay open for it to load.
    fn initialize(&self, request: InitializeRequest) -> Value {
        self.client.forget_questions();
        let mut capabilities = request.client_capabilities;
        // An agent's login is made in its own program, and ekiden offers none.
        capabilities.auth = ClientCapabilities::default().auth;
        if !self.client.is_local {
            // The agent's paths mean nothing on the client's machine.
            (capabilities.fs, capabilities.terminal) = Default::default();
        }
        *self.capabilities.lock().unwrap_or_else(PoisonError::into_inner) = capabilities;
        json!({
            "protocolVersion": 1,
            "agentInfo": {"name": "ekiden", "version": env!("CARGO_PKG_VERSION")},
            "authMethods": [],
            "agentCapabilities": {
                "loadSession": true,
                "promptCapabilities": {"image": true, "embeddedContext": true},
                "mcpCapabilities": {"http": true},
                "sessionCapabilities": {"list": {}, "resume": {}, "close": {}, "delete": {}},
            },
        })
    }

    async fn open(&self, method: &str, params: &Value) -> Result<(Arc<Conversation>, Value), Error> {
        let Opening { cwd, mcp_servers } = parse(params)?;
        if !self.client.is_local && mcp_servers.iter().any(|server| matches!(server, McpServer::Stdio(_))) {
            return Err(refused(Code::Forbidden.because(
                "A stdio entry in `mcpServers` would run a command on the server. Leave it out, or give it by URL.",
            )));
        }
        let record = if method == "session/new" {
            self.check_room()?;
            let profile = self.profile.clone();
            write(&self.caller, move |ctx| session::open(ctx, profile, cwd)).await?
        } else {
            let id = session_id(params)?;
            read(&self.caller, move |ctx| session::find(ctx, id)).await?
        };
        let conversation = self.admit(&record, mcp_servers)?;
        if method == "session/load" {
            conversation.feed.replay().await?;
        }
        let mut response = conversation.greet().await;
        if method == "session/new" {
            response["sessionId"] = json!(record.id);
        }
        Ok((conversation, response))
    }

    /// The session's conversation, which may be open already.
    fn admit(&self, record: &SessionRecord, servers: Vec<McpServer>) -> Result<Arc<Conversation>, Error> {
        if let Some(conversation) = self.conversations().get(&record.id) {
            return Ok(conversation.clone());
        }
        self.check_room()?;
        let capabilities = self.capabilities.lock().unwrap_or_else(PoisonError::into_inner).clone();
        let caller = self.caller.within(record.id, record.cwd.clone(), record.state.board.clone());
        let wishes = Wishes { capabilities, servers };
        let conversation = Conversation::new(record.id, caller, self.client.clone(), wishes, self.supervisors.clone());
        self.conversations().insert(record.id, conversation.clone());
        Ok(conversation)
    }

    fn check_room(&self) -> Result<(), Error> {
        if self.conversations().len() < MAX_OPEN {
            return Ok(());
        }
        Err(refused(Code::Limit.because(format!("{MAX_OPEN} sessions are open. End one with session/close."))))
    }

    async fn list(&self, asked: ListSessionsRequest) -> Result<Value, Error> {
        let (found, next_cursor) =
            read(&self.caller, move |ctx| session::list(ctx, asked.cwd.as_ref(), asked.cursor.as_deref())).await?;
        let describe = |found: SessionRecord| {
            SessionInfo::new(found.id.to_string(), found.cwd)
                .title(found.state.title)
                .updated_at(text::time(found.updated_at))
        };
        Ok(json!({"sessions": found.into_iter().map(describe).collect::<Vec<_>>(), "nextCursor": next_cursor}))
    }

    async fn leave(&self, id: SessionId, delete: bool) -> Result<Value, Error> {
        read(&self.caller, move |ctx| session::find(ctx, id)).await?;
        let conversation = self.conversations().remove(&id);
        if let Some(conversation) = conversation {
            conversation.close().await;
        }
        if delete {
            write(&self.caller, move |ctx| session::delete(ctx, id)).await?;
            tokio::fs::remove_dir_all(self.caller.engine.home.session_scratch(id)).await.ok();
        }
        Ok(json!({}))
    }

    fn conversation(&self, params: &Value) -> Result<Arc<Conversation>, Error> {
        let id = session_id(params)?;
        self.conversations().get(&id).cloned().ok_or_else(|| {
            refused(Code::NotFound.because(format!("The session {id} is not open here. Call session/load first.")))
        })
    }

    fn conversations(&self) -> MutexGuard<'_, HashMap<SessionId, Arc<Conversation>>> {
        self.open.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn session_id(params: &Value) -> Result<SessionId, Error> {
    let id = params["sessionId"].as_str().ok_or_else(|| refused(Code::Invalid.because("Give a `sessionId`.")))?;
    id.parse().map_err(|_| refused(session::unknown(id)))
}

fn parse<T: DeserializeOwned>(params: &Value) -> Result<T, Error> {
    serde_path_to_error::deserialize(params).map_err(|error| {
        refused(Code::Invalid.because(format!("The parameters are wrong: {}.", text::headline(&error.to_string()))))
    })
}
