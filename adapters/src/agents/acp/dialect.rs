//! Where the ACP presets differ from a plain ACP agent.

use std::io;

use ekiden_schemas::config::Approvals;
use serde_json::{Map, Value, json};

use crate::agents::{Ending, Host, Launch, RUN_SERVER, SERVER, Setup, claude, codex, hermes, process::with_arguments};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::agents) enum Dialect {
    Plain,
    Claude,
    /// codex-acp is `hooked`, which means that it runs our pre-tool hook, if its commands are confined.
    Codex {
        hooked: bool,
    },
    /// Hermes is `hooked` unless an administrator already uses the config overlay that would hold our hook.
    Hermes {
        hooked: bool,
    },
}

impl Dialect {
    pub(super) async fn launch(self, command: &[String], setup: &Setup, host: &dyn Host) -> Result<Launch, Ending> {
        let unwritten = |error: io::Error| Ending::NotStarted(format!("Its config was not written: {error}"));
        let mut launch = Launch { command: command.to_vec(), env: Vec::new() };
        match self {
            Self::Plain => {}
            Self::Claude => {
                launch.env.push(claude::bounded_retries());
                launch.env.extend(setup.model.clone().map(|model| ("ANTHROPIC_MODEL".to_owned(), model)));
            }
            Self::Codex { hooked } => {
                let mut settings = codex::settings(setup);
                if hooked {
                    settings.extend(codex::confining_settings(host, command, setup).await?);
                }
                settings.extend(setup.model.as_ref().map(|model| ("model".to_owned(), json!(model))));
                launch.env.push(("CODEX_CONFIG".to_owned(), Value::Object(settings).to_string()));
                launch.env.push(("NO_BROWSER".to_owned(), "1".to_owned()));
            }
            Self::Hermes { hooked: true } => return hermes::launch_with_overlay(command, setup).map_err(unwritten),
            Self::Hermes { hooked: false } if setup.wrappers.is_some() => {
                return Err(Ending::NotStarted(
                    "An administrator manages Hermes here, so it takes no hook of ekiden's and cannot be confined. Use \
                     another agent, or give the profile approvals = \"allow\"."
                        .to_owned(),
                ));
            }
            Self::Hermes { hooked: false } => launch.command = with_arguments(command, ["acp"]),
        }
        Ok(launch)
    }

    /// Whether our hook counts and decides every call, so that ACP must do neither again.
    pub(super) fn is_hooked(self) -> bool {
        matches!(self, Self::Hermes { hooked: true } | Self::Codex { hooked: true })
    }

    pub(super) fn server_name(self) -> &'static str {
        match self {
            Self::Codex { .. } | Self::Hermes { hooked: false } => RUN_SERVER,
            _ => SERVER,
        }
    }

    /// The `_meta` of the request that opens a session.
    pub(super) fn session_meta(self, setup: &Setup) -> io::Result<Option<Map<String, Value>>> {
        if self != Self::Claude {
            return Ok(None);
        }
        // Without `strictMcpConfig`, Claude Code also starts the user's MCP servers and the repository's.
        let mut options = json!({"tools": claude::tools(&setup.toolsets), "strictMcpConfig": true});
        if claude::ignores_project(setup) {
            let plugins = claude::skills_plugin(setup)?.map(|folder| json!({"type": "local", "path": folder}));
            options["settings"] = claude::settings(setup);
            options["settingSources"] = json!(["user"]);
            options["additionalDirectories"] = json!([setup.cwd]);
            options["plugins"] = plugins.into_iter().collect();
        }
        let mut meta = json!({"options": options});
        if !setup.hook.is_empty() {
            // Only Claude Code's own events say what each request used. An editor's session has no use for them.
            meta["emitRawSDKMessages"] = json!([{"type": "stream_event"}, {"type": "result"}]);
        }
        Ok(Some(Map::from_iter([("claudeCode".to_owned(), meta)])))
    }

    /// The prompt, escaped so that the agent does not take a mention in it for an order to read a file outside the
    /// workspace.
    pub(super) fn escape_prompt(self, prompt: &str, setup: &Setup) -> String {
        if self == Self::Claude { claude::without_outside_mentions(prompt, &setup.cwd) } else { prompt.to_owned() }
    }

    /// The title to give a new session. Without one, codex-acp has a model invent it in a second thread, which gets none
    /// of our settings and so starts the user's MCP servers in the workspace.
    pub(super) fn title(self, setup: &Setup) -> Option<String> {
        let folder = setup.cwd.file_name().unwrap_or_default().display();
        (self == Self::Codex { hooked: true }).then(|| format!("ekiden: {folder}"))
    }

    /// The model to ask the session for, unless the launch has already set it.
    pub(super) fn model(self, setup: &Setup) -> Option<String> {
        match (self, &setup.provider, &setup.model) {
            (Self::Hermes { hooked: false }, Some(provider), Some(model)) => Some(format!("{provider}:{model}")),
            (Self::Plain | Self::Hermes { hooked: false }, _, model) => model.clone(),
            _ => None,
        }
    }

    /// The mode to ask the session for. In the default modes of Claude's and Codex's ACP adapters, a model approves
    /// calls and ekiden is never asked.
    pub(super) fn mode(self, setup: &Setup) -> Option<&str> {
        setup.mode.as_deref().or(match self {
            Self::Claude => Some("default"),
            Self::Codex { hooked } if hooked || setup.approvals == Approvals::Allow => Some("agent-full-access"),
            Self::Codex { .. } => Some("workspace-write"),
            Self::Plain | Self::Hermes { .. } => None,
        })
    }

    /// The request that puts news before the model during a turn. None if the agent has no such request, or takes the
    /// news from our hook.
    pub(super) fn steering(self) -> Option<Steering> {
        match self {
            Self::Hermes { .. } => Some(Steering::SlashCommand),
            Self::Claude | Self::Codex { hooked: false } => Some(Steering::Extension),
            Self::Plain | Self::Codex { hooked: true } => None,
        }
    }

    /// Whether a message is the agent's receipt for news, which it sends as if the model had said it.
    pub(super) fn is_receipt(self, text: &str) -> bool {
        matches!(self, Self::Hermes { .. }) && text.starts_with("⏩ Steer queued")
    }

    /// Whether a line of stderr is routine logging, which cannot be turned off and would bury the transcript.
    pub(super) fn is_routine_log(self, line: &str) -> bool {
        match self {
            Self::Hermes { .. } => line.contains(" [INFO] ") || line.contains("tools.registry: check_fn "),
            Self::Claude => line.starts_with("[session/") || line.starts_with("[idle-compaction]"),
            Self::Plain | Self::Codex { .. } => false,
        }
    }

    /// Whether the tokens in a prompt's response are those of the whole session.
    pub(super) fn reports_totals(self) -> bool {
        matches!(self, Self::Hermes { .. })
    }

    /// The model's failure, where an agent ended its turn normally with that as its text.
    pub(super) fn hidden_failure(self, text: &str) -> Option<String> {
        match self {
            Self::Hermes { .. } => hermes::failure(text),
            // A fallback for a codex-acp that does not pass on its thread's status.
            Self::Codex { .. } => {
                let signs =
                    ["unexpected status ", "exceeded retry limit", "Quota exceeded", "You’ve hit your usage limit"];
                text.lines().last().filter(|line| signs.iter().any(|sign| line.starts_with(sign))).map(str::to_owned)
            }
            Self::Plain | Self::Claude => None,
        }
    }
}

#[derive(Clone, Copy)]
pub(super) enum Steering {
    /// A second prompt, which starts with `/steer`.
    SlashCommand,
    /// `_session/steering`.
    Extension,
}

impl Steering {
    pub(super) fn request(self, session: &str, news: &str) -> (&'static str, Value) {
        let prompt = |text: &str| json!([{"type": "text", "text": text}]);
        match self {
            Self::SlashCommand => {
                ("session/prompt", json!({"sessionId": session, "prompt": prompt(&format!("/steer {news}"))}))
            }
            Self::Extension => {
                // Otherwise a session that has just ended its turn would start another, which nobody waits for.
                let meta = json!({"steering": {"idleBehavior": "promptRequired"}});
                ("_session/steering", json!({"sessionId": session, "prompt": prompt(news), "_meta": meta}))
            }
        }
    }
}

/// An agent of kind `acp` that needs a workaround, because it leaves something out of the protocol's own fields. It is
/// recognised by the name that it gives itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString)]
pub(super) enum Product {
    /// Gemini CLI gives a shell line only as the title of its call.
    #[strum(serialize = "gemini-cli")]
    Gemini,
    /// opencode reports the tokens of only the last request of a turn.
    OpenCode,
}
