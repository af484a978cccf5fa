//! From a new connection to a session that is ready for a prompt.

use agent_client_protocol::{
    Agent, Error, ErrorCode, JsonRpcRequest, UntypedMessage,
    schema::ProtocolVersion,
    v1::{
        ConnectionTo,
        schema::{
            AgentCapabilities, ClientCapabilities, Implementation, InitializeRequest, LoadSessionRequest, McpServer,
            McpServerStdio, NewSessionRequest, PromptCapabilities, ResumeSessionRequest, SessionConfigOption,
            SessionConfigOptionCategory, SessionId, SessionModeState, SetSessionConfigOptionRequest,
            SetSessionModeRequest,
        },
    },
};
use serde_json::json;

use super::{Dialect, dialect::Product};
use crate::agents::{Host, SERVER, Setup};

/// What the ACP client that ekiden acts for wants of a session.
#[derive(Clone, Debug, Default)]
pub struct ClientOptions {
    pub capabilities: ClientCapabilities,
    /// The client's own MCP servers, which are listed after ekiden's.
    pub servers: Vec<McpServer>,
}

/// A session as it stands once its model and mode are set.
#[derive(Clone, Debug)]
pub struct OpenedSession {
    pub session: SessionId,
    pub modes: Option<SessionModeState>,
    pub options: Option<Vec<SessionConfigOption>>,
    /// The kinds of content that the agent accepts in a prompt.
    pub prompt_capabilities: PromptCapabilities,
    pub(super) product: Option<Product>,
}

/// Opens a new session or the `earlier` one, with our server, the run's model and its mode.
pub(super) async fn open(
    agent: &ConnectionTo<Agent>,
    dialect: Dialect,
    setup: &Setup,
    host: &dyn Host,
    earlier: Option<String>,
    client_options: ClientOptions,
) -> Result<OpenedSession, Error> {
    let us = Implementation::new(SERVER, env!("CARGO_PKG_VERSION"));
    let hello =
        InitializeRequest::new(ProtocolVersion::V1).client_info(us).client_capabilities(client_options.capabilities);
    let answer = agent.send_request(hello).block_task().await?;
    let capabilities = answer.agent_capabilities;
    let product = answer.agent_info.and_then(|info| info.name.parse().ok());
    let builder =
        SessionBuilder { agent, dialect, setup, host, capabilities, product, client_servers: client_options.servers };
    let title = dialect.title(setup).filter(|_| earlier.is_none());
    let earlier = earlier.map(SessionId::from);
    let mut opened = match builder.session(earlier.clone(), builder.servers()).await {
        // A bridge to an agent on another machine cannot start our server and refuses the session, so try again without
        // it.
        Err(error) if dialect == Dialect::Plain && !setup.server.is_empty() && !agent.is_incoming_closed() => {
            let opened = builder.session(earlier, Vec::new()).await?;
            host.transcribe(&format!("[The agent works without ekiden's tools, which it refused: {error}]\n"));
            opened
        }
        opened => opened?,
    };
    let session = opened.session.clone();
    if let Some(title) = title {
        let request = UntypedMessage::new("session/set_title", json!({"sessionId": session, "title": title}))?;
        agent.send_request(request).block_task().await.map_err(|error| {
            let message = format!(
                "It took no title for its session ({}), so it cannot be confined. Update codex-acp.",
                error.message
            );
            Error::new(error.code, message).data(error.data)
        })?;
    }
    if let Some(model) = dialect.model(setup) {
        let older = UntypedMessage::new("session/set_model", json!({"sessionId": session, "modelId": model}))?;
        builder.set_option(&mut opened, "model", &model, SessionConfigOptionCategory::Model, older).await?;
        if matches!(dialect, Dialect::Hermes { .. }) {
            // Changing its model makes Hermes forget the session's tools.
            builder.session(Some(session.clone()), builder.servers()).await?;
        }
    }
    if let Some(mode) = dialect.mode(setup) {
        let older = SetSessionModeRequest::new(session, mode.to_owned());
        builder.set_option(&mut opened, "mode", mode, SessionConfigOptionCategory::Mode, older).await?;
        if let Some(modes) = &mut opened.modes {
            modes.current_mode_id = mode.to_owned().into();
        }
    }
    Ok(opened)
}

struct SessionBuilder<'a> {
    agent: &'a ConnectionTo<Agent>,
    dialect: Dialect,
    setup: &'a Setup,
    host: &'a dyn Host,
    capabilities: AgentCapabilities,
    product: Option<Product>,
    client_servers: Vec<McpServer>,
}

impl SessionBuilder<'_> {
    fn servers(&self) -> Vec<McpServer> {
        let ours = self.setup.server.split_first().map(|(program, arguments)| {
            McpServer::Stdio(McpServerStdio::new(self.dialect.server_name(), program).args(arguments.to_vec()))
        });
        ours.into_iter().chain(self.client_servers.clone()).collect()
    }

    async fn session(&self, earlier: Option<SessionId>, servers: Vec<McpServer>) -> Result<OpenedSession, Error> {
        let unwritten = |error| Error::new(ErrorCode::INTERNAL_ERROR, format!("Its skills were not copied: {error}"));
        let cwd = &self.setup.cwd;
        let meta = self.dialect.session_meta(self.setup).map_err(unwritten)?;
        let writable =
            if matches!(self.dialect, Dialect::Codex { .. }) { self.setup.writable.clone() } else { Vec::new() };
        let (session, modes, options) = match earlier {
            None => {
                let request = NewSessionRequest::new(cwd).mcp_servers(servers).additional_directories(writable);
                let made = self.agent.send_request(request.meta(meta)).block_task().await?;
                (made.session_id, made.modes, made.config_options)
            }
            Some(id) if self.capabilities.load_session => {
                let request = LoadSessionRequest::new(id.clone(), cwd).mcp_servers(servers).meta(meta);
                let request = request.additional_directories(writable);
                let loaded = self.agent.send_request(request).block_task().await?;
                (id, loaded.modes, loaded.config_options)
            }
            Some(id) if self.capabilities.session_capabilities.resume.is_some() => {
                let request = ResumeSessionRequest::new(id.clone(), cwd).mcp_servers(servers).meta(meta);
                let resumed = self.agent.send_request(request).block_task().await?;
                (id, resumed.modes, resumed.config_options)
            }
            Some(_) => return Err(Error::new(ErrorCode::INVALID_REQUEST, "It cannot load a conversation again.")),
        };
        Ok(OpenedSession {
            session,
            modes,
            options,
            prompt_capabilities: self.capabilities.prompt_capabilities.clone(),
            product: self.product,
        })
    }

    /// Sets the session's model or mode: by the config option of this `category` if the agent has one, and otherwise by
    /// the `older` request.
    async fn set_option(
        &self,
        opened: &mut OpenedSession,
        what: &str,
        value: &str,
        category: SessionConfigOptionCategory,
        older: impl JsonRpcRequest,
    ) -> Result<(), Error> {
        let option = opened.options.iter().flatten().find(|option| option.category.as_ref() == Some(&category));
        let outcome = match option {
            Some(option) => {
                let request = SetSessionConfigOptionRequest::new(opened.session.clone(), option.id.clone(), value);
                self.agent.send_request(request).block_task().await.map(|set| opened.options = Some(set.config_options))
            }
            None => self.agent.send_request(older).block_task().await.map(drop),
        };
        match outcome {
            Err(error) if error.code == ErrorCode::METHOD_NOT_FOUND => {
                self.host.transcribe(&format!("[The agent offers no choice of {what}, so `{value}` is not used.]\n"));
                Ok(())
            }
            outcome => outcome.map_err(|error| {
                let message = format!("It refused the {what} `{value}`: {}", error.message);
                Error::new(error.code, message).data(error.data)
            }),
        }
    }
}
