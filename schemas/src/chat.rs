//! What passes between a chat service and the board, in words that are the same for every service.

use crate::Timestamp;

/// Whoever wrote a message or pressed a button.
#[derive(Clone, Debug, PartialEq)]
pub struct Author {
    pub id: String,
    pub name: String,
    pub is_bot: bool,
}

/// A message that somebody other than our bot wrote.
#[derive(Clone, Debug, PartialEq)]
pub struct Message {
    /// Unique within the channel and its threads.
    pub id: String,
    /// On Discord, a thread is a channel of its own.
    pub channel: String,
    pub thread: Option<String>,
    pub reply_to: Option<String>,
    pub author: Author,
    /// Without the mention of our bot, and without anything that it quotes.
    pub text: String,
    pub mentions_bot: bool,
    pub sent_at: Timestamp,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Press {
    pub id: String,
    pub author: Author,
    /// The `data` of the [`Button`].
    pub data: String,
}

/// A message of ours, which is short enough for every service.
#[derive(Clone, Debug, PartialEq)]
pub struct Post {
    /// The same on each try, so that a service can tell a repeat.
    pub key: String,
    pub thread: Option<String>,
    pub text: String,
    pub buttons: Vec<Button>,
    /// When it was made, if an earlier try may have arrived.
    pub tried_since: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Button {
    pub label: String,
    pub data: String,
}
