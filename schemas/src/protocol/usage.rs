//! What an agent has said of its own use of a model.

use serde::{Deserialize, Serialize};

use crate::{Timestamp, run::Usage};

/// One look at an agent's use. Sending a request or a window again changes nothing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Reading {
    pub requests: Vec<ModelRequest>,
    pub windows: Vec<UsageWindow>,
    /// At the end of a turn, all that the agent says it used in it. That includes the turn's requests.
    pub turn: Option<Usage>,
}

/// One request to a model, as far as it has got.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ModelRequest {
    /// Unique within the run.
    pub id: String,
    pub model: Option<String>,
    pub usage: Usage,
    /// Whether the answer is still coming, so that stopping now would throw away what is paid for.
    pub is_streaming: bool,
    /// When it was sent, in Unix milliseconds. None if no news can reach the agent during a request.
    pub sent_at_ms: Option<i64>,
}

/// How much of one of a subscription's limits is used.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct UsageWindow {
    /// The agent's name for it, such as `five_hour`.
    pub name: String,
    pub used_percent: f64,
    pub resets_at: Timestamp,
}

impl From<ModelRequest> for Reading {
    fn from(request: ModelRequest) -> Self {
        Self { requests: vec![request], ..Self::default() }
    }
}
