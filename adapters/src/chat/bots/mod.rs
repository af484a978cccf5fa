//! A bot on each service, behind one trait. Every connection is outbound, every call blocks, and no error holds a token.

mod config;
mod discord;
mod http;
mod slack;
mod socket;
mod telegram;

use std::time::Duration;

use ekiden_schemas::{
    Refusal, Timestamp,
    chat::{Message, Post, Press},
    config::{Chat, ChatKind},
};
use serde_json::Value;

pub use self::config::{first_mistake, is_token, table_to_append, unset_token};
use crate::network::Network;

/// Shown to the presser alone, where a service can do that.
const PRESS_IGNORED: &str = "That request is no longer open, or is not yours to answer.";

pub trait Bot: Send + Sync {
    /// Connects, and passes on what it hears until the connection ends or `hear` fails. It returns `Ok` if the service
    /// only asks for a new connection. A message is confirmed to the service once `hear` has taken it.
    fn listen(&self, hear: &mut Hear) -> Result<(), Trouble>;

    /// The messages since a time, in a thread or else in the channel, that a new connection is not sent by itself.
    fn history(&self, thread: Option<&str>, since: Timestamp) -> Result<Vec<Message>, Trouble>;

    /// Gives the thread's id, or none if this chat has no threads. `root` is a message of ours in the channel.
    fn open_thread(&self, title: &str, root: Option<&str>) -> Result<Option<String>, Trouble>;

    fn post(&self, post: &Post) -> Result<Sent, Trouble>;
}

/// For a press, it tells whether that was taken.
pub type Hear<'a> = dyn FnMut(Heard) -> Result<bool, Trouble> + 'a;

pub enum Heard {
    /// From now on, nothing is missed.
    Connected,
    /// The service has shown that the connection works.
    Alive,
    /// Nothing for a moment, which is a chance to stop.
    Silence,
    /// The connection works, but something keeps messages from it.
    Flaw(String),
    Message(Message),
    Press(Press),
}

pub struct Sent {
    pub message: String,
    /// How long the service wants to be left alone now.
    pub pause: Duration,
}

/// Why a bot could not go on. Each text has its next step.
#[derive(Debug, thiserror::Error)]
pub enum Trouble {
    #[error("The service asks for a pause of {} s.", .0.as_secs())]
    RateLimited(Duration),
    /// A later try may work.
    #[error("{0}")]
    Failed(String),
    /// Somebody has to change something first.
    #[error("{0}")]
    Refused(String),
    #[error("The bridge was stopped.")]
    Stopped,
}

impl From<Refusal> for Trouble {
    fn from(refusal: Refusal) -> Self {
        Self::Failed(refusal.to_string())
    }
}

/// A `[[chat]]`, with the values of its variables.
#[derive(Clone, PartialEq)]
pub struct Account {
    pub chat: Chat,
    pub token: Option<String>,
    pub app_token: Option<String>,
    pub network: Network,
}

impl Account {
    /// Sends nothing yet.
    pub fn bot(&self) -> Result<Box<dyn Bot>, Trouble> {
        let chat = &self.chat;
        let checked = |name: &str, value: &Option<String>| match value {
            None => Err(Trouble::Refused(unset_token(name))),
            Some(token) if is_token(token) => Ok(token.clone()),
            Some(_) => Err(Trouble::Refused(format!("{name} is no token. Copy it into the home's .env again."))),
        };
        let token = checked(&chat.token_env, &self.token)?;
        let api = |usual| http::Api::new(chat.api_url.as_deref().unwrap_or(usual), &self.network);
        let channel = chat.channel.to_string();
        Ok(match chat.kind {
            ChatKind::Telegram => Box::new(telegram::Telegram::new(api("https://api.telegram.org")?, token, channel)),
            ChatKind::Discord => Box::new(discord::Discord::new(api("https://discord.com/api/v10")?, &token, channel)),
            ChatKind::Slack => {
                let app_token = checked(chat.app_token_env.as_deref().unwrap_or_default(), &self.app_token)?;
                Box::new(slack::Slack::new(api("https://slack.com/api")?, token, app_token, channel))
            }
        })
    }
}

/// An id, which a service gives as a string or as a number.
fn id(value: &Value) -> Option<String> {
    value.as_str().map(str::to_owned).or_else(|| value.as_i64().map(|number| number.to_string()))
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn malformed() -> Trouble {
    Trouble::Failed("The service's answer lacks a field. Check `api_url`.".to_owned())
}
