//! What an agent's name stands for.

mod open;

use std::{collections::BTreeMap, path::Path};

use ekiden_schemas::config::{self, AgentKind};
use url::Url;

use super::{Preset, Vendor, hermes, process::with_arguments};

/// How to start an agent: a preset, an entry in the config, or a preset that an entry adjusts.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Definition {
    kind: Kind,
    /// Empty for a remote agent, and only then.
    command: Vec<String>,
    env: BTreeMap<String, String>,
    pass_env: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Kind {
    Command,
    Acp,
    Remote(Url),
    Preset(Preset),
}

/// How an agent's tool calls come to be seen and decided.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Oversight {
    /// Every call waits for our pre-tool hook.
    Hook,
    /// The agent announces its calls over ACP, and asks about those that it chooses to.
    Updates,
    /// Only calls of our own tools are seen, by our server.
    Unseen,
}

/// Why a name gives no agent.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BadAgent {
    #[error("`{0}` is neither a preset nor an agent in config.toml. Add an [agents.{0}] entry with kind and command.")]
    Unknown(String),
    #[error("[agents.{name}] in config.toml {fault}.")]
    Entry { name: String, fault: &'static str },
}

impl Definition {
    /// Lays the config's entry for `name`, if there is one, over the preset of that name, if there is one.
    /// An entry with a `kind` or a `url` replaces the preset.
    pub fn resolve(name: &str, entry: Option<&config::Agent>) -> Result<Self, BadAgent> {
        let preset = name.parse::<Preset>().ok();
        if preset.is_none() && entry.is_none() {
            return Err(BadAgent::Unknown(name.to_owned()));
        }
        let config::Agent { kind, mut command, url, env, pass_env } = entry.cloned().unwrap_or_default();
        let fault = |fault| BadAgent::Entry { name: name.to_owned(), fault };
        let kind = match (url, kind, preset) {
            (Some(_), ..) if !command.is_empty() => return Err(fault("has both `url` and `command`. Remove one")),
            (Some(_), Some(AgentKind::Command), _) => return Err(fault("has a `url`, so its kind must be \"acp\"")),
            (Some(url), ..) => match Url::parse(&url) {
                Ok(url) if ["ws", "wss"].contains(&url.scheme()) => Kind::Remote(url),
                _ => return Err(fault("needs a `url` such as \"wss://example.com/acp\", with ws:// or wss://")),
            },
            (None, Some(AgentKind::Acp), _) => Kind::Acp,
            (None, Some(AgentKind::Command), _) => Kind::Command,
            (None, None, Some(preset)) => Kind::Preset(preset),
            (None, None, None) => return Err(fault("needs kind = \"acp\" or kind = \"command\"")),
        };
        match (&kind, command.first()) {
            (Kind::Remote(_), _) => {}
            (Kind::Preset(preset), None) => command.push(preset.program().to_owned()),
            (_, Some(program)) if !program.is_empty() => {}
            _ => return Err(fault("needs a `command`, such as [\"my-agent\", \"--flag\"]")),
        }
        if env.keys().chain(&pass_env).any(|name| name.is_empty() || name.contains(['=', '\0'])) {
            return Err(fault("names a variable that is empty or holds `=`. `pass_env` takes names, `env` values"));
        }
        Ok(Self { kind, command, env, pass_env })
    }

    pub fn preset(&self) -> Option<Preset> {
        match self.kind {
            Kind::Preset(preset) => Some(preset),
            _ => None,
        }
    }

    /// The program and the arguments that go before a preset's own.
    pub fn command(&self) -> &[String] {
        &self.command
    }

    /// The program that must exist, as a path or a name on `PATH`. A remote agent has none.
    pub fn program(&self) -> Option<&str> {
        self.command.first().map(String::as_str)
    }

    /// The variables that the agent gets beside the allow-list, given the home's `.env` and our own environment.
    pub fn environment(
        &self,
        dotenv: impl Fn(&str) -> Option<String>,
        inherited: impl Fn(&str) -> Option<String>,
    ) -> BTreeMap<String, String> {
        let mut variables = self.preset().map(|preset| preset.login(&dotenv, &inherited)).unwrap_or_default();
        let passed = |name: &String| Some((name.clone(), dotenv(name).or_else(|| inherited(name))?));
        variables.extend(self.pass_env.iter().filter_map(passed).chain(self.env.clone()));
        variables
    }

    /// The names of the variables by which a preset finds its account.
    pub fn login_variables(&self) -> Vec<String> {
        let names = self.preset().map(|preset| [preset.keys(), &preset.inherits()].concat()).unwrap_or_default();
        names.into_iter().map(str::to_owned).collect()
    }

    /// The command line that opens a conversation for a person in the agent's own interface, if it has one. `folder` is
    /// where it is to work, and `is_trusted` whether the settings there may be read, which an agent may have written.
    pub fn interactive(&self, conversation: &str, folder: &Path, is_trusted: bool) -> Option<Vec<String>> {
        let preset = self.preset()?;
        let vendor = preset.vendor()?;
        // An ACP adapter keeps its conversations where the vendor's own program does.
        let is_adapter = matches!(preset, Preset::ClaudeAcp | Preset::CodexAcp);
        let program = if is_adapter { vec![vendor.to_string()] } else { self.command.clone() };
        let folder = folder.to_string_lossy();
        let arguments: &[&str] = match vendor {
            Vendor::Claude if !is_trusted => &["--resume", conversation, "--setting-sources", "user"],
            Vendor::Claude | Vendor::Hermes => &["--resume", conversation],
            Vendor::Codex => &["resume", conversation, "-C", &folder],
        };
        Some(with_arguments(&program, arguments.iter().copied()))
    }

    /// Whether ekiden can get between this agent and its shell.
    pub fn can_be_confined(&self) -> bool {
        self.preset().and_then(Preset::vendor).is_some()
    }

    /// The variables that the config passes on by name. Their values count as secrets, wherever they came from.
    pub fn pass_env(&self) -> &[String] {
        &self.pass_env
    }

    /// Whether a normal ending is the agent's report of success, with its text as the summary. Any other agent must
    /// call one of our tools to say so.
    pub fn is_command(&self) -> bool {
        self.kind == Kind::Command
    }

    /// Whether the agent is given our tools. One on another machine is not, since it cannot start our server.
    pub fn has_our_tools(&self) -> bool {
        !matches!(&self.kind, Kind::Remote(url) if !is_loopback(url))
    }

    /// Whether a second turn goes on in the first one's conversation. Otherwise it would start afresh.
    pub fn continues(&self) -> bool {
        !matches!(self.kind, Kind::Command | Kind::Preset(Preset::Openclaw))
    }

    pub fn oversight(&self) -> Oversight {
        match self.kind {
            Kind::Command | Kind::Preset(Preset::Openclaw) => Oversight::Unseen,
            Kind::Preset(Preset::Hermes) if hermes::is_managed_by_admin() => Oversight::Updates,
            Kind::Preset(Preset::Claude | Preset::Codex | Preset::Hermes) => Oversight::Hook,
            Kind::Acp | Kind::Remote(_) | Kind::Preset(Preset::ClaudeAcp | Preset::CodexAcp) => Oversight::Updates,
        }
    }

    /// The limits of a profile that cannot be enforced on this agent, as sentences for a person.
    pub fn unenforced(&self, is_confined: bool) -> Vec<&'static str> {
        let general = match self.oversight() {
            Oversight::Hook => None,
            Oversight::Updates if is_confined || self.preset() == Some(Preset::ClaudeAcp) => None,
            Oversight::Updates => Some("approvals and toolsets hold only for the calls that this agent asks about."),
            Oversight::Unseen if !self.is_command() => {
                Some("approvals and max_iterations do not hold for this agent's own tools.")
            }
            Oversight::Unseen => Some("approvals, toolsets and max_iterations do not hold for this agent's own tools."),
        };
        let particular = match self.kind {
            _ if !self.has_our_tools() => Some("An agent on another machine gets neither our tools nor the workspace."),
            Kind::Preset(Preset::Codex) => Some("Codex reads files through its shell, so read needs terminal too."),
            Kind::Preset(Preset::CodexAcp) if !is_confined => {
                Some("Codex runs any command that its sandbox permits without asking.")
            }
            Kind::Preset(Preset::Hermes) if is_confined && hermes::is_managed_by_admin() => {
                Some("An administrator manages Hermes here, so it cannot be confined, and starts only under allow.")
            }
            Kind::Preset(Preset::Hermes) if general.is_some() => {
                Some("An administrator manages Hermes here, so it runs without ekiden's hook and keeps its subagents.")
            }
            _ => None,
        };
        general.into_iter().chain(particular).collect()
    }
}

fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(url::Host::Ipv4(address)) => address.is_loopback(),
        Some(url::Host::Ipv6(address)) => address.is_loopback(),
        host => host == Some(url::Host::Domain("localhost")),
    }
}
