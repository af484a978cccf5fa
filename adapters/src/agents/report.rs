//! Making sense of what agents say about their failures and their spending.

use ekiden_schemas::run::Usage;
use serde_json::Value;

use super::{Ending, output::one_line};

/// How the presets word a rate limit, an overload, a used-up plan or an empty account, in lower case.
const QUOTA: &[&str] = &[
    "http 429",
    "http 402",
    "status 429",
    "status: 429",
    "error: 429",
    "(429)",
    "overloaded",
    "rate_limit",
    "rate limit",
    "usage limit",
    "quota exceeded",
    "insufficient_quota",
    "billing_error",
    "credits exhausted",
    "credit balance is too low",
];

/// The ending for a preset's own error message. Never give it a model's words, which may be about quotas.
pub(super) fn failure(message: &str) -> Ending {
    let lower = message.to_lowercase();
    let ending = if QUOTA.iter().any(|sign| lower.contains(sign)) { Ending::OutOfQuota } else { Ending::Failed };
    ending(one_line(message))
}

/// The sum of some counts in a JSON object.
pub(super) fn count(counts: &Value, keys: &[&str]) -> u64 {
    keys.iter().filter_map(|key| counts[key].as_u64()).fold(0, u64::saturating_add)
}

/// What running totals have grown by. A total that was reported replaces its part of `before`.
pub(super) fn growth(before: &mut Usage, total: Usage) -> Usage {
    // A total that fell has started again.
    let grown = |before: &mut u64, total: u64| match total {
        0 => 0,
        _ => total.checked_sub(std::mem::replace(before, total)).unwrap_or(total),
    };
    Usage {
        input_tokens: grown(&mut before.input_tokens, total.input_tokens),
        output_tokens: grown(&mut before.output_tokens, total.output_tokens),
        tool_calls: 0,
        cost_usd: cost_growth(&mut before.cost_usd, total.cost_usd),
    }
}

/// As [`growth`], for a conversation's cost alone.
pub(super) fn cost_growth(before: &mut Option<f64>, total: Option<f64>) -> Option<f64> {
    let total = total.filter(|total| *total > 0.0)?;
    Some(total - before.replace(total).filter(|before| *before <= total).unwrap_or(0.0))
}
