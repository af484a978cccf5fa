//! Choosing the code that drives an agent. Only this file knows every driver.

use std::sync::Arc;

use futures_util::future::BoxFuture;

use super::{Definition, Kind, Oversight};
use crate::agents::{
    Agent, ClientOptions, Ending, Host, Preset, Relay, RelayClient, Setup,
    acp::{Acp, Dialect, Endpoint},
    claude::Claude,
    codex::Codex,
    command::Command,
    openclaw::OpenClaw,
};

/// Whether an ACP agent is started with our pre-tool hook.
#[derive(Clone, Copy, PartialEq, Eq)]
enum PreToolHook {
    Installed,
    Absent,
}

impl Definition {
    /// A conversation with this agent. Nothing starts before its first turn.
    pub fn open(&self, setup: Setup, host: Arc<dyn Host>) -> Box<dyn Agent> {
        let setup = self.adapt_setup(setup);
        let command = self.command.clone();
        let hook = match self.preset() {
            Some(Preset::CodexAcp) if setup.wrappers.is_some() => PreToolHook::Installed,
            _ if self.oversight() == Oversight::Hook => PreToolHook::Installed,
            _ => PreToolHook::Absent,
        };
        match (self.acp(hook), self.preset()) {
            (Some((endpoint, dialect)), _) => Box::new(Acp::new(endpoint, dialect, setup, host)),
            (None, Some(Preset::Claude)) => Box::new(Claude::new(command, setup, host)),
            (None, Some(Preset::Codex)) => Box::new(Codex::new(command, setup, host)),
            (None, Some(Preset::Openclaw)) => Box::new(OpenClaw::new(command, &self.env, setup, host)),
            (None, None | Some(Preset::Hermes | Preset::ClaudeAcp | Preset::CodexAcp)) => {
                Box::new(Command::new(command, host))
            }
        }
    }

    pub fn speaks_acp(&self) -> bool {
        self.acp(PreToolHook::Absent).is_some()
    }

    /// Starts the agent for another ACP client, whose user decides what it may do, so it gets no hook of ours.
    ///
    /// The future holds the agent's process, and gives the reason once that is gone.
    pub async fn relay(
        &self,
        setup: Setup,
        host: &Arc<dyn Host>,
        client_options: ClientOptions,
        client: Arc<dyn RelayClient>,
    ) -> Result<(Relay, BoxFuture<'static, Ending>), Ending> {
        let Some((endpoint, dialect)) = self.acp(PreToolHook::Absent) else {
            return Err(Ending::NotStarted("The agent does not speak ACP.".to_owned()));
        };
        let setup = Setup { hook: Vec::new(), ..self.adapt_setup(setup) };
        Relay::open(endpoint, dialect, &setup, host, client_options, client).await
    }

    /// Tells our server and our hook which vendor calls them, and takes the server away from an agent on another machine.
    fn adapt_setup(&self, mut setup: Setup) -> Setup {
        if let Some(vendor) = self.preset().and_then(Preset::vendor) {
            setup.server.extend(["--client".to_owned(), vendor.to_string()]);
            setup.hook.push(vendor.to_string());
        }
        if !self.has_our_tools() {
            setup.server.clear();
        }
        setup
    }

    /// Where the agent is and how it speaks ACP, if it does.
    fn acp(&self, hook: PreToolHook) -> Option<(Endpoint, Dialect)> {
        let hooked = hook == PreToolHook::Installed;
        let dialect = match &self.kind {
            Kind::Command | Kind::Preset(Preset::Claude | Preset::Codex | Preset::Openclaw) => return None,
            Kind::Remote(url) => return Some((Endpoint::Remote(url.clone()), Dialect::Plain)),
            Kind::Acp => Dialect::Plain,
            Kind::Preset(Preset::ClaudeAcp) => Dialect::Claude,
            Kind::Preset(Preset::CodexAcp) => Dialect::Codex { hooked },
            Kind::Preset(Preset::Hermes) => Dialect::Hermes { hooked },
        };
        Some((Endpoint::Program(self.command.clone()), dialect))
    }
}
