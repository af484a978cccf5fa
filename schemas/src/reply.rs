//! What every reply has in common.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A reply: `ok`, the tool's own fields or a refusal's, and advice and news.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Envelope<T> {
    /// False for a refusal.
    pub ok: bool,
    #[serde(flatten)]
    pub body: T,
    /// Advice about this call.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    /// News for the caller, told once: finished delegations, new rules, and comments on or edits of the card that it holds.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notices: Vec<String>,
    /// For a model: the local date and time of each Unix time in the reply.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub dates: BTreeMap<String, String>,
}
