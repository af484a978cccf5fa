//! Agents that speak the Agent Client Protocol, of which we are the client.

mod call;
mod connection;
mod dialect;
mod listener;
mod opencode;
mod relay;
mod session;

use std::sync::Arc;

use agent_client_protocol::{
    Client, on_receive_notification, on_receive_request,
    v1::{
        ConnectionTo,
        schema::{PromptRequest, PromptResponse, RequestPermissionRequest, SessionId, SessionNotification, StopReason},
    },
};
use async_trait::async_trait;
pub(super) use connection::Endpoint;
use connection::{Connection, Transport};
pub(super) use dialect::Dialect;
use dialect::Product;
use ekiden_schemas::run::Usage;
use listener::{Listener, Updates};
pub use relay::{Relay, RelayClient};
pub use session::{ClientOptions, OpenedSession};

use super::{Agent, Ending, Host, Setup, Turn, report};

pub(super) struct Acp {
    endpoint: Endpoint,
    dialect: Dialect,
    setup: Setup,
    host: Arc<dyn Host>,
    session: Option<String>,
    /// What the session has cost so far, and for opencode its tokens.
    total: Usage,
    /// The open session, between turns. A turn takes it out, so that a turn that is abandoned or fails drops the
    /// process too.
    idle: Option<ActiveSession>,
}

/// An agent with our session open.
struct ActiveSession {
    connection: Connection,
    listener: Arc<Listener>,
    session: SessionId,
    product: Option<Product>,
    /// The tokens that this process has reported, if it reports totals.
    spent: Usage,
}

impl Acp {
    pub(super) fn new(endpoint: Endpoint, dialect: Dialect, setup: Setup, host: Arc<dyn Host>) -> Self {
        let session = setup.earlier_conversation();
        let total = setup.earlier_usage();
        Self { endpoint, dialect, setup, host, session, total, idle: None }
    }

    async fn start(&mut self) -> Result<ActiveSession, Ending> {
        let listener = Arc::new(Listener::new(self.host.clone(), self.dialect));
        let mut connection = self.connect(&listener).await?;
        let earlier = self.session.clone();
        match session::open(
            &connection.agent,
            self.dialect,
            &self.setup,
            &*self.host,
            earlier,
            ClientOptions::default(),
        )
        .await
        {
            Ok(OpenedSession { session, product, .. }) => {
                self.session = Some(session.to_string());
                Ok(ActiveSession { connection, listener, session, product, spent: Usage::default() })
            }
            Err(error) => Err(connection.explain(&error, self.dialect).await),
        }
    }

    async fn connect(&self, listener: &Arc<Listener>) -> Result<Connection, Ending> {
        let transport = Transport::open(&self.endpoint, self.dialect, &self.setup, &self.host).await?;
        let (updates, requests) = (listener.clone(), listener.clone());
        let handlers = Client
            .v1()
            .on_receive_notification(
                async move |notification: SessionNotification, _agent| {
                    updates.on_update(notification.update);
                    Ok(())
                },
                on_receive_notification!(),
            )
            .on_receive_request(
                async move |request: RequestPermissionRequest, responder, agent: ConnectionTo<_>| {
                    // The answer is awaited in a task of its own: a handler blocks the connection, and a person may
                    // take minutes.
                    let answer = requests.answer(request);
                    agent.spawn(async move { responder.respond(answer.await) })
                },
                on_receive_request!(),
            );
        Connection::connect(transport, handlers, &self.host).await
    }

    async fn try_turn(&mut self, prompt: &str) -> Result<Turn, Ending> {
        let mut active = match self.idle.take() {
            Some(active) if !active.connection.agent.is_incoming_closed() => active,
            _ => self.start().await?,
        };
        active.listener.begin_turn(active.product);
        let request =
            PromptRequest::new(active.session.clone(), vec![self.dialect.escape_prompt(prompt, &self.setup).into()]);
        let response = active.connection.agent.send_request(request).block_task().await;
        let Updates { text, cost_usd, has_failed } = active.listener.end_turn();
        let mut usage = Usage { cost_usd: report::cost_growth(&mut self.total.cost_usd, cost_usd), ..Usage::default() };
        let response = match response {
            Ok(response) => response,
            Err(error) => {
                return Ok(Turn { text, usage, ending: active.connection.explain(&error, self.dialect).await });
            }
        };
        let ending = match response.stop_reason {
            StopReason::EndTurn if has_failed => report::failure(&text),
            StopReason::EndTurn => {
                self.dialect.hidden_failure(&text).map_or(Ending::Normal, |failure| report::failure(&failure))
            }
            StopReason::MaxTokens | StopReason::MaxTurnRequests => Ending::OutOfTurns,
            StopReason::Refusal => Ending::Failed("The model refused to go on.".to_owned()),
            // Some agents give another stop reason when a permission is refused. After a normal ending they are
            // reminded to report.
            _ => Ending::Normal,
        };
        let tokens = tokens(&response);
        if let Some(export) = self.export_command(&active) {
            // A run may have only one process at a time, so the agent is stopped for the export. The next turn loads
            // the session again.
            drop(active);
            let total = opencode::session_tokens(&*self.host, export).await;
            usage += total.map_or(tokens, |total| report::growth(&mut self.total, total));
        } else {
            usage += if self.dialect.reports_totals() { report::growth(&mut active.spent, tokens) } else { tokens };
            self.idle = Some(active);
        }
        Ok(Turn { text, usage, ending })
    }

    fn export_command(&self, active: &ActiveSession) -> Option<Vec<String>> {
        match (&self.endpoint, active.product) {
            (Endpoint::Program(command), Some(Product::OpenCode)) => {
                opencode::export_command(command, &active.session.to_string())
            }
            _ => None,
        }
    }
}

#[async_trait]
impl Agent for Acp {
    async fn turn(&mut self, prompt: &str) -> Turn {
        self.try_turn(prompt).await.unwrap_or_else(Turn::from)
    }

    fn conversation(&self) -> Option<&str> {
        self.session.as_deref()
    }
}

fn tokens(response: &PromptResponse) -> Usage {
    let Some(usage) = &response.usage else { return Usage::default() };
    // Agents differ on whether `input_tokens` holds the cached ones. The total always does.
    let input_tokens = usage.total_tokens.saturating_sub(usage.output_tokens).max(usage.input_tokens);
    Usage { input_tokens, output_tokens: usage.output_tokens, ..Usage::default() }
}
