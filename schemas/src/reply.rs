//! What every reply has in common.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::word_enum;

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
    /// News for the caller, told once: finished delegations, and comments on the card that it holds.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notices: Vec<String>,
}

/// Why a call was refused.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, thiserror::Error)]
#[error("{error}")]
pub struct Refusal {
    /// What was refused, why, and what to call next.
    pub error: String,
    pub code: Code,
}

word_enum! {
    /// The kind of a refusal.
    Code { Invalid, NotFound, Conflict, Forbidden, Limit, Superseded, GateFailed, Unavailable, Internal }
}

impl Code {
    /// A refusal of this kind.
    pub fn because(self, error: impl Into<String>) -> Refusal {
        Refusal { error: error.into(), code: self }
    }
}
