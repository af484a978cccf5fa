//! Agents that speak the Agent Client Protocol, of which we are the client.

mod call;
mod connection;
mod dialect;
mod listener;
mod opencode;
mod relay;
mod session;

use std::{pin::pin, sync::Arc};

use agent_client_protocol::{
    Client, Error, UntypedMessage, on_receive_notification, on_receive_request,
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

use super::{Agent, Earlier, Ending, Host, Setup, Turn, report};

pub(super) struct Acp {
    endpoint: Endpoint,
    dialect: Dialect,
    setup: Setup,
    host: Arc<dyn Host>,
    session: Option<String>,
    /// For opencode, the session's tokens so far.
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
        let earlier = self.setup.earlier.clone();
        let listener = Arc::new(Listener::new(self.host.clone(), self.dialect, earlier.as_ref()));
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
                self.host.conversing(&session.to_string());
                self.session = Some(session.to_string());
                Ok(ActiveSession { connection, listener, session, product, spent: Usage::default() })
            }
            Err(error) => Err(connection.explain(&error, self.dialect).await),
        }
    }

    async fn connect(&self, listener: &Arc<Listener>) -> Result<Connection, Ending> {
        let transport = Transport::open(&self.endpoint, self.dialect, &self.setup, &self.host).await?;
        let updates = listener.clone();
        let events = listener.clone();
        let requests = listener.clone();
        let handlers = Client
            .v1()
            .on_receive_notification(
                async move |notification: SessionNotification, _agent| {
                    updates.on_update(notification.update);
                    Ok(())
                },
                on_receive_notification!(),
            )
            .on_receive_notification(
                async move |notification: UntypedMessage, _agent| {
                    if notification.method == "_claude/sdkMessage" {
                        events.on_claude_event(&notification.params["message"]);
                    }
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
        let response = self.prompt(&active, prompt).await;
        let Updates { text, cost_usd, claudes_turn, has_failed } = active.listener.end_turn();
        let mut usage = claudes_turn.unwrap_or(Usage { cost_usd, ..Usage::default() });
        if let Some(conversation) = self.session.clone() {
            let mut so_far = self.setup.earlier_usage();
            so_far += usage;
            self.setup.earlier = Some(Earlier { conversation, usage: so_far, was_cut_off: false });
        }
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
        let tokens = if claudes_turn.is_some() { Usage::default() } else { tokens(&response) };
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

    /// Sends a prompt, and until it is answered, the news that comes.
    async fn prompt(&self, active: &ActiveSession, prompt: &str) -> Result<PromptResponse, Error> {
        let agent = &active.connection.agent;
        let escaped = |text: &str| self.dialect.escape_prompt(text, &self.setup);
        // The agent may have taken seconds to start.
        let prompt = self.host.take_news().map_or_else(|| prompt.to_owned(), |news| format!("{prompt}\n\n{news}"));
        let request = PromptRequest::new(active.session.clone(), vec![escaped(&prompt).into()]);
        let mut response = pin!(agent.send_request(request).block_task());
        let Some(steering) = self.dialect.steering() else { return response.await };
        loop {
            tokio::select! {
                biased;
                response = &mut response => return response,
                () = self.host.wait_for_news() => {}
            }
            let Some(news) = self.host.take_news() else { continue };
            let (method, params) = steering.request(&active.session.to_string(), &escaped(&news));
            // News that no model request takes is given again when the turn ends, so a failure here loses nothing. It
            // is awaited, since Hermes makes a turn of it if the first has just ended.
            agent.send_request(UntypedMessage::new(method, params)?).block_task().await.ok();
        }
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
}

fn tokens(response: &PromptResponse) -> Usage {
    let Some(usage) = &response.usage else { return Usage::default() };
    // Agents differ on whether `input_tokens` holds the cached ones. The total always does.
    let input_tokens = usage.total_tokens.saturating_sub(usage.output_tokens).max(usage.input_tokens);
    Usage {
        input_tokens,
        cache_read_tokens: usage.cached_read_tokens.unwrap_or_default(),
        cache_write_tokens: usage.cached_write_tokens.unwrap_or_default(),
        output_tokens: usage.output_tokens,
        ..Usage::default()
    }
}
