//! What agents have used, and what it cost.

use std::{collections::BTreeMap, fmt};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{BoardName, TaskId, Timestamp, is_default, requests, run::Usage, text};

requests! {
    "spend": AskSpend => Spend;
}

/// Total the tokens and the cost of every run, by day, board, plan, profile and model.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct AskSpend {
    /// A date, a time, or a span back from now such as 7d. Default: all time.
    pub since: Option<String>,
    /// Default: every board that the caller can see.
    pub board: Option<BoardName>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Spend {
    pub since: Option<Timestamp>,
    pub total: Usage,
    /// By the local date.
    pub by_day: BTreeMap<String, Usage>,
    pub by_board: BTreeMap<String, Usage>,
    /// What belongs to no plan is left out.
    pub by_plan: BTreeMap<TaskId, PlanSpend>,
    pub by_profile: BTreeMap<String, Usage>,
    pub by_model: BTreeMap<String, Usage>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct PlanSpend {
    pub title: String,
    #[serde(flatten)]
    pub usage: Usage,
}

/// What a day has cost, or a card with all that it caused.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Cost {
    /// Absent if nothing with a known price was used.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cost_usd: Option<f64>,
    pub tokens: u64,
    /// Those of models with no known price, which `cost_usd` leaves out.
    #[serde(default, skip_serializing_if = "is_default")]
    pub unpriced_tokens: u64,
}

impl From<Usage> for Cost {
    fn from(usage: Usage) -> Self {
        Self { cost_usd: usage.cost_usd, tokens: usage.tokens(), unpriced_tokens: usage.unpriced_tokens }
    }
}

/// Empty if nothing was used.
impl fmt::Display for Cost {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.cost_usd.map(text::dollars), self.unpriced_tokens) {
            (Some(dollars), 0) => formatter.write_str(&dollars),
            (Some(dollars), unpriced) => write!(formatter, "{dollars} + {unpriced} tokens with no price"),
            (None, _) if self.tokens == 0 => Ok(()),
            (None, _) => write!(formatter, "{} tokens with no price", self.tokens),
        }
    }
}
