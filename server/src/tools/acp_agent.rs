//! The agent behind an ACP session.

use std::sync::Arc;

use agent_client_protocol::Error;
use ekiden_adapters::agents::{ClientOptions, Relay, RelayClient, Vendor};
use ekiden_core::{
    prompts::hook_brief::{self, Guidance},
    rules::runs::sessions,
};
use ekiden_runner::session::SessionAgent;
use ekiden_schemas::{
    SessionId,
    memory::{HandedOff, Handoff},
};
use serde_json::Value;
use tokio_util::task::TaskTracker;

use super::Session;
use crate::Result;

/// An agent with its session open. Dropping it ends the agent and all that it started.
pub(crate) struct AcpAgent(SessionAgent);

/// What goes before a prompt when an agent has started or compacted.
pub(crate) struct AcpBrief {
    pub(crate) text: String,
    /// False if the board's brief could not be read, and so is still owed.
    pub(crate) is_complete: bool,
}

impl AcpAgent {
    /// The connection to the agent.
    pub(crate) fn relay(&self) -> &Relay {
        &self.0.relay
    }

    /// Whether the agent could not load the conversation that it had before.
    pub(crate) fn has_lost_conversation(&self) -> bool {
        self.0.has_forgotten
    }

    /// Sends the agent a request. If it goes away instead of answering, the error says why.
    pub(crate) async fn request(&self, method: &str, params: Value) -> Result<Value, Error> {
        self.0.request(method, params).await
    }

    pub(crate) fn is_gone(&self) -> bool {
        self.0.is_gone()
    }

    pub(crate) fn end(&self) {
        self.0.end();
    }
}

impl Session {
    pub(crate) fn may_start_agent(&self) -> bool {
        sessions::may_start_agent(&self.caller)
    }

    /// `supervisors` gets a task that lasts until the agent's processes are gone and its run is recorded.
    pub(crate) async fn start_acp_agent(
        &self,
        id: SessionId,
        options: ClientOptions,
        client: Arc<dyn RelayClient>,
        supervisors: &TaskTracker,
    ) -> Result<AcpAgent> {
        Box::pin(self.engine.start_session_agent(self.scope()?, id, options, client, supervisors)).await.map(AcpAgent)
    }

    pub(crate) async fn acp_brief(self: &Arc<Self>, agent: &AcpAgent) -> AcpBrief {
        let brief = match self.call_silently(Handoff::default()).await {
            Ok(HandedOff::Brief { brief, .. }) => Some(brief),
            _ => None,
        };
        // Hermes shows a model none of an MCP server's instructions.
        let guidance = if agent.0.vendor == Some(Vendor::Hermes) { Guidance::Included } else { Guidance::Omitted };
        let text = hook_brief::compose(agent.0.instructions.as_deref(), guidance, brief.as_deref());
        AcpBrief { text, is_complete: brief.is_some() }
    }
}
