//! The variables by which a preset finds its account.

use std::collections::BTreeMap;

use super::{Preset, Vendor};

/// A cloud that serves Claude in place of the user's own login.
struct Cloud {
    /// The variable that selects this cloud.
    switch: &'static str,
    /// The cloud's credentials, which are inherited only if it is selected.
    keys: &'static [&'static str],
}

const AWS_KEYS: &[&str] = &[
    "AWS_ACCESS_KEY_ID",
    "AWS_SECRET_ACCESS_KEY",
    "AWS_SESSION_TOKEN",
    "AWS_BEARER_TOKEN_BEDROCK",
    "AWS_CONTAINER_AUTHORIZATION_TOKEN",
    "ANTHROPIC_AWS_API_KEY",
];

const CLOUDS: [Cloud; 5] = [
    Cloud { switch: "CLAUDE_CODE_USE_BEDROCK", keys: AWS_KEYS },
    Cloud { switch: "CLAUDE_CODE_USE_MANTLE", keys: AWS_KEYS },
    Cloud { switch: "CLAUDE_CODE_USE_ANTHROPIC_AWS", keys: AWS_KEYS },
    Cloud { switch: "CLAUDE_CODE_USE_VERTEX", keys: &["CLOUDSDK_AUTH_ACCESS_TOKEN"] },
    Cloud {
        switch: "CLAUDE_CODE_USE_FOUNDRY",
        keys: &["ANTHROPIC_FOUNDRY_API_KEY", "ANTHROPIC_FOUNDRY_AUTH_TOKEN", "AZURE_CLIENT_SECRET"],
    },
];

/// A gateway's address is inherited only together with a key for it, or the user's own login would be sent there.
const GATEWAY: &str = "ANTHROPIC_BASE_URL";
const GATEWAY_KEYS: [&str; 2] = ["ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_API_KEY"];

#[rustfmt::skip]
const CLAUDE_SETTINGS: &[&str] = &[
    "CLAUDE_CONFIG_DIR", "CLAUDE_CODE_EXECUTABLE", "CLAUDE_CODE_CLIENT_CERT", "CLAUDE_CODE_CLIENT_KEY", "CLAUDE_CODE_CLIENT_KEY_PASSPHRASE",
    "ANTHROPIC_CUSTOM_HEADERS", "ANTHROPIC_MODEL", "ANTHROPIC_SMALL_FAST_MODEL",
    "ANTHROPIC_DEFAULT_OPUS_MODEL", "ANTHROPIC_DEFAULT_SONNET_MODEL", "ANTHROPIC_DEFAULT_HAIKU_MODEL",
    "AWS_PROFILE", "AWS_REGION", "AWS_DEFAULT_REGION", "AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "AWS_CA_BUNDLE", "AWS_ROLE_ARN",
    "AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_CONTAINER_CREDENTIALS_FULL_URI", "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
    "ANTHROPIC_BEDROCK_BASE_URL", "ANTHROPIC_BEDROCK_MANTLE_BASE_URL", "CLAUDE_CODE_SKIP_BEDROCK_AUTH", "CLAUDE_CODE_SKIP_MANTLE_AUTH",
    "ANTHROPIC_AWS_BASE_URL", "ANTHROPIC_AWS_WORKSPACE_ID",
    "ANTHROPIC_VERTEX_PROJECT_ID", "ANTHROPIC_VERTEX_BASE_URL", "CLOUD_ML_REGION", "GOOGLE_APPLICATION_CREDENTIALS", "GOOGLE_CLOUD_PROJECT",
    "CLOUDSDK_CONFIG", "CLAUDE_CODE_SKIP_VERTEX_AUTH",
    "ANTHROPIC_FOUNDRY_RESOURCE", "ANTHROPIC_FOUNDRY_BASE_URL", "CLAUDE_CODE_SKIP_FOUNDRY_AUTH", "AZURE_CLIENT_ID", "AZURE_TENANT_ID",
];

/// Beside the clouds' switches, the variables that say whose account is used. None is a key, an address or a program.
#[rustfmt::skip]
const ACCOUNT: &[&str] = &[
    "CLAUDE_CONFIG_DIR", "CODEX_HOME", "HERMES_HOME",
    "AWS_PROFILE", "AWS_REGION", "ANTHROPIC_VERTEX_PROJECT_ID", "CLOUD_ML_REGION", "ANTHROPIC_FOUNDRY_RESOURCE",
];

fn account_variables() -> impl Iterator<Item = &'static str> {
    ACCOUNT.iter().copied().chain(CLOUDS.iter().map(|cloud| cloud.switch))
}

pub fn chooses_account(name: &str) -> bool {
    account_variables().any(|known| known == name)
}

/// The variables by which this environment chooses its agents' accounts.
pub fn chosen_account(variable: impl Fn(&str) -> Option<String>) -> BTreeMap<String, String> {
    account_variables().filter_map(|name| Some((name.to_owned(), variable(name)?))).collect()
}

impl Cloud {
    fn is_chosen(&self, variable: impl Fn(&str) -> Option<String>) -> bool {
        variable(self.switch)
            .is_some_and(|value| ["1", "true", "yes", "on"].contains(&value.trim().to_lowercase().as_str()))
    }
}

impl Preset {
    /// The variables that the preset takes only from the home's `.env`. An inherited key would be billed in place of
    /// the user's subscription.
    pub fn keys(self) -> &'static [&'static str] {
        match self {
            Self::Claude | Self::ClaudeAcp => {
                &["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN", "ANTHROPIC_BASE_URL"]
            }
            Self::Codex | Self::CodexAcp => &["CODEX_API_KEY", "OPENAI_API_KEY"],
            Self::Hermes | Self::Openclaw => &["ANTHROPIC_API_KEY", "OPENAI_API_KEY", "OPENROUTER_API_KEY"],
        }
    }

    /// The variables that the preset may inherit, to find its own login and config.
    pub fn inherits(self) -> Vec<&'static str> {
        let settings: &[&str] = match self {
            Self::Claude | Self::ClaudeAcp => {
                let of_clouds = CLOUDS.iter().flat_map(|cloud| cloud.keys.iter().chain([&cloud.switch]));
                return CLAUDE_SETTINGS
                    .iter()
                    .chain(of_clouds)
                    .chain(&GATEWAY_KEYS)
                    .chain([&GATEWAY])
                    .copied()
                    .collect();
            }
            Self::Codex => &["CODEX_HOME", "CODEX_ACCESS_TOKEN", "CODEX_CA_CERTIFICATE"],
            Self::CodexAcp => &["CODEX_HOME", "CODEX_ACCESS_TOKEN", "CODEX_CA_CERTIFICATE", "CODEX_PATH"],
            Self::Hermes => &["HERMES_HOME", "HERMES_MANAGED_DIR"],
            Self::Openclaw => &["OPENCLAW_HOME", "OPENCLAW_STATE_DIR", "OPENCLAW_CONFIG_PATH"],
        };
        settings.to_vec()
    }

    /// The preset's login variables with their values, given the home's `.env` and our own environment.
    pub(super) fn login(
        self,
        dotenv: &dyn Fn(&str) -> Option<String>,
        inherited: &dyn Fn(&str) -> Option<String>,
    ) -> BTreeMap<String, String> {
        let either = |name: &str| dotenv(name).or_else(|| inherited(name));
        let has_gateway = self.vendor() == Some(Vendor::Claude)
            && self.keys().iter().all(|name| dotenv(name).is_none())
            && inherited(GATEWAY).is_some()
            && GATEWAY_KEYS.iter().any(|name| inherited(name).is_some());
        let is_inherited = |name: &str| {
            let mut clouds = CLOUDS.iter().filter(|cloud| cloud.keys.contains(&name)).peekable();
            match clouds.peek() {
                Some(_) => clouds.any(|cloud| cloud.is_chosen(either)),
                None => has_gateway || !self.keys().contains(&name),
            }
        };
        let names = self.keys().iter().copied().chain(self.inherits());
        let value = |name: &str| if is_inherited(name) { either(name) } else { dotenv(name) };
        names.filter_map(|name| Some((name.to_owned(), value(name)?))).collect()
    }
}
