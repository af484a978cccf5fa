//! The agents that need no entry in the config.

use strum::VariantArray;

use super::Vendor;

/// A program that ekiden knows how to drive. It parses from, and displays as, the agent's name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumString, strum::VariantArray)]
#[strum(serialize_all = "kebab-case")]
pub enum Preset {
    Claude,
    Codex,
    Hermes,
    ClaudeAcp,
    CodexAcp,
    Openclaw,
}

impl Preset {
    /// Every preset, in order of preference.
    pub const ALL: &[Self] = Self::VARIANTS;

    /// The name of its program.
    pub fn program(self) -> &'static str {
        match self {
            Self::Claude => "claude",
            Self::Codex => "codex",
            Self::Hermes => "hermes",
            Self::ClaudeAcp => "claude-agent-acp",
            Self::CodexAcp => "codex-acp",
            Self::Openclaw => "openclaw",
        }
    }

    /// The command line that installs it.
    pub fn install(self) -> &'static str {
        match self {
            Self::Claude => "npm install -g @anthropic-ai/claude-code",
            Self::Codex => "npm install -g @openai/codex",
            Self::Hermes => "pip install 'hermes-agent[mcp,acp]'",
            Self::ClaudeAcp => "npm install -g @agentclientprotocol/claude-agent-acp",
            Self::CodexAcp => "npm install -g @agentclientprotocol/codex-acp",
            Self::Openclaw => "npm install -g openclaw",
        }
    }

    /// The preset that reaches the same agent over ACP, which may be this one.
    #[must_use]
    pub fn over_acp(self) -> Option<Self> {
        match self {
            Self::Claude | Self::ClaudeAcp => Some(Self::ClaudeAcp),
            Self::Codex | Self::CodexAcp => Some(Self::CodexAcp),
            Self::Hermes => Some(self),
            Self::Openclaw => None,
        }
    }

    /// The vendor whose MCP client and hooks the agent uses.
    pub fn vendor(self) -> Option<Vendor> {
        match self {
            Self::Claude | Self::ClaudeAcp => Some(Vendor::Claude),
            Self::Codex | Self::CodexAcp => Some(Vendor::Codex),
            Self::Hermes => Some(Vendor::Hermes),
            Self::Openclaw => None,
        }
    }
}
