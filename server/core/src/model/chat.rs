//! What a chat bridge keeps.

use ekiden_schemas::{EventId, TaskId, Timestamp};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq)]
pub struct BridgeState {
    /// Nothing from before this is mirrored, either way.
    pub started_at: Timestamp,
    /// The events up to this one have their posts.
    pub last_event: EventId,
    /// The messages up to this time have been read.
    pub read_until: Timestamp,
    pub heard_at: Option<Timestamp>,
    pub listen_failure: Option<String>,
    pub send_failure: Option<String>,
}

/// A message of ours: in the outbox at first, and then a link from the service's message to what it was about.
#[derive(Clone, Debug, PartialEq)]
pub struct ChatPost {
    /// Random, so that a button of another home names nothing here.
    pub id: i64,
    pub card: Option<TaskId>,
    pub destination: Destination,
    pub text: String,
    pub ask: Option<Ask>,
    /// The block or review that `ask` is about.
    pub event: Option<EventId>,
    pub created_at: Timestamp,
    pub is_tried: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Destination {
    Channel,
    /// The card's thread, or the channel where there can be none.
    CardThread,
    /// The card's thread or nowhere, since the channel has been told the same.
    CardThreadOnly,
    /// The thread of the message that it answers.
    Thread(String),
}

/// What a post asks of a person.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ask {
    Answer,
    Retry,
    /// To give a run that its own cap stopped as much again.
    RenewBudget,
    RaiseBudget {
        payer: TaskId,
        from_usd: f64,
    },
    Verdict,
    /// What to change, once a review has been sent back.
    Changes,
    Permission(i64),
}
