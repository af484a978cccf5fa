//! The ledger's records.

use ekiden_schemas::{RunId, TaskId, Timestamp, run::Usage, spend::Cost};
use serde::{Deserialize, Serialize};

/// One model request in the ledger, or what a turn used beyond its known requests.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Charge {
    /// Unique within its run.
    pub request: String,
    pub model: Option<String>,
    /// Its `cost_usd` is None if the model has no known price.
    pub usage: Usage,
    /// What it counts for toward a cap in dollars, which is assumed if it has no cost.
    pub counted_usd: f64,
}

/// A whole row of the ledger, as an export has it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ChargeRecord {
    /// None once the run has been deleted.
    pub run: Option<RunId>,
    pub request: String,
    pub at: Timestamp,
    /// The local date.
    pub day: String,
    pub plan: Option<TaskId>,
    pub profile: String,
    pub model: Option<String>,
    pub usage: StoredUsage,
    pub counted_usd: f64,
}

/// What counts toward the caps.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Counted {
    pub usd: f64,
    pub tokens: u64,
}

/// The running total of a day or a card.
#[derive(Clone, Copy, Debug, Default)]
pub struct Total {
    pub cost: Cost,
    pub counted_usd: f64,
}

impl Total {
    pub fn counted(&self) -> Counted {
        Counted { usd: self.counted_usd, tokens: self.cost.tokens }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct StoredUsage {
    input_tokens: u64,
    #[serde(skip_serializing_if = "super::is_default")]
    cache_read_tokens: u64,
    #[serde(skip_serializing_if = "super::is_default")]
    cache_write_tokens: u64,
    output_tokens: u64,
    tool_calls: u32,
    cost_usd: Option<f64>,
    #[serde(skip_serializing_if = "super::is_default")]
    unpriced_tokens: u64,
}

impl From<Usage> for StoredUsage {
    fn from(usage: Usage) -> Self {
        let Usage {
            input_tokens,
            cache_read_tokens,
            cache_write_tokens,
            output_tokens,
            tool_calls,
            cost_usd,
            unpriced_tokens,
        } = usage;
        Self {
            input_tokens,
            cache_read_tokens,
            cache_write_tokens,
            output_tokens,
            tool_calls,
            cost_usd,
            unpriced_tokens,
        }
    }
}

impl From<StoredUsage> for Usage {
    fn from(stored: StoredUsage) -> Self {
        let StoredUsage {
            input_tokens,
            cache_read_tokens,
            cache_write_tokens,
            output_tokens,
            tool_calls,
            cost_usd,
            unpriced_tokens,
        } = stored;
        // Format 1 did not count them.
        let unpriced_tokens =
            if cost_usd.is_none() { input_tokens.saturating_add(output_tokens) } else { unpriced_tokens };
        Self {
            input_tokens,
            cache_read_tokens,
            cache_write_tokens,
            output_tokens,
            tool_calls,
            cost_usd,
            unpriced_tokens,
        }
    }
}
