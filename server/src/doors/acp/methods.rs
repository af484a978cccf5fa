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
use ekiden_adapters::agents::ClientOptions;
use ekiden_schemas::{Code, NextStep, SessionId, text};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};
use tokio_util::task::TaskTracker;

use super::{
    client::{Client, Location},
    conversation::Conversation,
    failure::Result,
};
use crate::tools::{AcpSession, Group, ReplyLimit, ReplyPermit, Session, is_listed, unknown_acp_session};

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
    replies: ReplyLimit,
}

/// What `session/new`, `session/load` and `session/resume` have in common.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct OpenRequest {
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
        Self {
            client,
            caller,
            profile,
            capabilities: Mutex::default(),
            open: Mutex::default(),
            supervisors: TaskTracker::new(),
            replies: ReplyLimit::default(),
        }
    }

    pub(super) async fn answer(&self, id: RawJsonRpcId, method: Arc<str>, params: Value) {
        // Boxed, so that each of many idle connections does not hold room for a whole turn.
        match &*method {
            "session/new" | "session/load" | "session/resume" => match Box::pin(self.open(&method, &params)).await {
                Ok((conversation, response)) => {
                    // Clients drop the updates of a session that they have not heard of.
                    self.respond(id, Ok(response)).await;
                    conversation.feed.attach().await;
                }
                Err(error) => self.respond(id, Err(error)).await,
            },
            "_ekiden/tools/call" => match Box::pin(self.call_tool(params)).await {
                Ok((reply, _permit)) => self.respond(id, Ok(reply)).await,
                Err(error) => self.respond(id, Err(error)).await,
            },
            _ => self.respond(id, Box::pin(self.call(&method, params)).await).await,
        }
    }

    async fn respond(&self, id: RawJsonRpcId, answer: Result<Value>) {
        self.client.respond(id, answer.map_err(|failure| failure.into_error(self.caller.reader()))).await;
    }

    pub(super) fn handle_notification(&self, method: &str, params: &Value) {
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

    async fn call(&self, method: &str, params: Value) -> Result<Value> {
        match method {
            "initialize" => Ok(self.initialize(parse(&params)?)),
            "session/prompt" => self.conversation(&params)?.prompt(parse::<PromptRequest>(&params)?).await,
            "session/set_mode" | "session/set_config_option" | "session/set_model" => {
                self.conversation(&params)?.forward(method, params).await
            }
            "session/list" => self.list(parse(&params)?).await,
            "session/close" => self.close_session(session_id(&params)?).await.map(|()| json!({})),
            "session/delete" => self.delete_session(session_id(&params)?).await.map(|()| json!({})),
            "_ekiden/tools/list" => {
                let tools = self.caller.tools().filter(|tool| tool.group != Group::Admin);
                let tools = tools.filter(|tool| is_listed(tool.arguments(), self.caller.client())).map(
                    |tool| json!({"name": tool.name, "description": tool.description(), "inputSchema": tool.arguments()}),
                );
                Ok(json!({"tools": tools.collect::<Vec<_>>()}))
            }
            _ => Err(Error::new(
                ErrorCode::METHOD_NOT_FOUND,
                format!("There is no method `{}`.", text::headline(method)),
            )
            .into()),
        }
    }

    async fn call_tool(&self, params: Value) -> Result<(Value, ReplyPermit)> {
        let ToolCall { name, arguments } = parse(&params)?;
        let within = (!params["sessionId"].is_null()).then(|| self.conversation(&params)).transpose()?;
        let caller = within.as_ref().map_or(&self.caller, |conversation| &conversation.caller);
        let (reply, permit) = caller.call_paced(&name, arguments, &self.replies).await;
        Ok((reply.into_json(caller.reader()).parse().unwrap_or_default(), permit))
    }

    /// Behind a bridge, each new client of this process begins with this. Its sessions stay open for it to load.
    fn initialize(&self, request: InitializeRequest) -> Value {
        self.client.forget_questions();
        let mut capabilities = request.client_capabilities;
        // An agent's login is made in its own program, and ekiden offers none.
        capabilities.auth = ClientCapabilities::default().auth;
        if self.client.location == Location::Network {
            // The agent's paths mean nothing on the client's machine.
            capabilities.fs = ClientCapabilities::default().fs;
            capabilities.terminal = false;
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

    async fn open(&self, method: &str, params: &Value) -> Result<(Arc<Conversation>, Value)> {
        let OpenRequest { cwd, mcp_servers } = parse(params)?;
        if self.client.location == Location::Network
            && mcp_servers.iter().any(|server| matches!(server, McpServer::Stdio(_)))
        {
            return Err(Code::Forbidden
                .because("A stdio entry in `mcpServers` would run a command on the server.")
                .next("Leave it out, or give it by URL.")
                .into());
        }
        let record = if method == "session/new" {
            self.check_open_limit()?;
            let profile = self.profile.clone();
            self.caller.create_acp_session(profile, cwd).await?
        } else {
            self.caller.find_acp_session(session_id(params)?).await?
        };
        let conversation = self.conversation_of(&record, mcp_servers)?;
        if method == "session/load" {
            conversation.feed.replay().await?;
        }
        let mut response = conversation.start().await;
        if method == "session/new" {
            response["sessionId"] = json!(record.id);
        }
        Ok((conversation, response))
    }

    /// The session's conversation, which may be open already.
    fn conversation_of(&self, record: &AcpSession, servers: Vec<McpServer>) -> Result<Arc<Conversation>> {
        if let Some(conversation) = self.conversations().get(&record.id) {
            return Ok(conversation.clone());
        }
        self.check_open_limit()?;
        let capabilities = self.capabilities.lock().unwrap_or_else(PoisonError::into_inner).clone();
        let caller = self.caller.in_acp_session(record);
        let client_setup = ClientOptions { capabilities, servers };
        let conversation =
            Conversation::new(record.id, caller, self.client.clone(), client_setup, self.supervisors.clone());
        self.conversations().insert(record.id, conversation.clone());
        Ok(conversation)
    }

    fn check_open_limit(&self) -> Result<()> {
        if self.conversations().len() < MAX_OPEN {
            return Ok(());
        }
        Err(Code::Limit
            .because(format!("{MAX_OPEN} sessions are open."))
            .next(NextStep::new("End one with session/close.", "Close one first."))
            .into())
    }

    async fn list(&self, asked: ListSessionsRequest) -> Result<Value> {
        let page = self.caller.list_acp_sessions(asked.cwd, asked.cursor).await?;
        let describe = |found: AcpSession| {
            SessionInfo::new(found.id.to_string(), found.cwd)
                .title(found.title)
                .updated_at(text::time(found.updated_at))
        };
        let sessions: Vec<_> = page.sessions.into_iter().map(describe).collect();
        Ok(json!({"sessions": sessions, "nextCursor": page.next_cursor}))
    }

    async fn close_session(&self, id: SessionId) -> Result<()> {
        self.caller.find_acp_session(id).await?;
        let conversation = self.conversations().remove(&id);
        if let Some(conversation) = conversation {
            conversation.close().await;
        }
        Ok(())
    }

    async fn delete_session(&self, id: SessionId) -> Result<()> {
        self.close_session(id).await?;
        Ok(self.caller.delete_acp_session(id).await?)
    }

    fn conversation(&self, params: &Value) -> Result<Arc<Conversation>> {
        let id = session_id(params)?;
        self.conversations().get(&id).cloned().ok_or_else(|| {
            Code::NotFound
                .because(format!("The session {id} is not open here."))
                .next(NextStep::new("Call session/load first.", "Load it first."))
                .into()
        })
    }

    fn conversations(&self) -> MutexGuard<'_, HashMap<SessionId, Arc<Conversation>>> {
        self.open.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn session_id(params: &Value) -> Result<SessionId> {
    let id = params["sessionId"]
        .as_str()
        .ok_or_else(|| Code::Invalid.because("The request names no session.").next("Give a `sessionId`."))?;
    id.parse().map_err(|_| unknown_acp_session(id).into())
}

fn parse<T: DeserializeOwned>(params: &Value) -> Result<T> {
    serde_path_to_error::deserialize(params).map_err(|error| {
        Code::Invalid.because(format!("The parameters are wrong: {}.", text::headline(&error.to_string()))).into()
    })
}
