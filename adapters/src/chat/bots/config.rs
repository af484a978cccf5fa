//! Checking and writing `[[chat]]` tables.

use ekiden_schemas::config::{Chat, ChatKind};
use url::{Host, Url};

/// The first table that is wrong, and why. No value is quoted, since a token may have been put in its place.
pub fn first_mistake(chats: &[Chat]) -> Option<(usize, &'static str)> {
    chats.iter().enumerate().find_map(|(index, chat)| Some((index, mistake(chat, &chats[..index])?)))
}

fn mistake(chat: &Chat, earlier: &[Chat]) -> Option<&'static str> {
    let is_name = |name: &String| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    let is_id = |id: String| match chat.kind {
        ChatKind::Telegram => id.parse::<i64>().is_ok(),
        ChatKind::Discord => id.parse::<u64>().is_ok(),
        ChatKind::Slack => !id.is_empty() && id.chars().all(|c| c.is_ascii_uppercase() || c.is_ascii_digit()),
    };
    let channel = chat.channel.to_string();
    Some(if !chat.app_token_env.iter().chain([&chat.token_env]).all(is_name) {
        "`token_env` and `app_token_env` take the name of a variable in .env, and not the token"
    } else if (chat.kind == ChatKind::Slack) != chat.app_token_env.is_some() {
        "`app_token_env` is needed for Slack, and for nothing else"
    } else if !is_id(channel.clone()) {
        "`channel` takes the channel's id, and not its name"
    } else if !chat.allowed_users.iter().chain(&chat.allowed_bots).all(|id| is_id(id.to_string())) {
        "`allowed_users` and `allowed_bots` take ids, since anyone can take a name"
    } else if chat.api_url.as_ref().is_some_and(|url| !Url::parse(url).is_ok_and(|url| is_private(&url, "http"))) {
        "`api_url` must be an https:// address, or http:// on loopback, since the token is sent to it"
    } else if earlier.iter().any(|other| other.token_env == chat.token_env) {
        "another [[chat]] has this `token_env`, and a token can have only one listener; make another bot"
    } else if earlier.iter().any(|other| other.kind == chat.kind && other.channel.to_string() == channel) {
        "another [[chat]] has this `channel`; give each board its own"
    } else {
        return None;
    })
}

/// Whether nobody on the way can read what is sent to an address of this scheme, or of its secure form.
pub(super) fn is_private(url: &Url, scheme: &str) -> bool {
    let is_loopback = url.host().is_some_and(|host| match host {
        Host::Domain(name) => name == "localhost",
        Host::Ipv4(address) => address.is_loopback(),
        Host::Ipv6(address) => address.is_loopback(),
    });
    url.scheme().strip_prefix(scheme).is_some_and(|rest| rest == "s" || (rest.is_empty() && is_loopback))
}

/// Whether it can stand in a URL, a header and `.env` as it is.
pub fn is_token(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_.:=".contains(c))
}

pub fn unset_token(name: &str) -> String {
    format!("{name} is not set. Put the token in the home's .env.")
}

/// The text that adds a chat to the end of a config.
pub fn table_to_append(config: &str, chat: &Chat) -> Result<String, &'static str> {
    let table = format!("\n[[chat]]\n{}", toml::to_string(chat).map_err(|_| "the chat cannot be written as TOML")?);
    let whole = format!("{}{table}", config.trim_start_matches('\u{feff}'));
    whole.parse::<toml::Table>().map(|_| table).map_err(|_| "write its `chat` list as [[chat]] tables first")
}
