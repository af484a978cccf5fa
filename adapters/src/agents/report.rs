//! Making sense of what agents say about their failures and their spending.

use ekiden_schemas::run::Usage;
use serde_json::Value;

use super::{Ending, output::one_line};

/// How the presets word a rate limit, a used-up plan or an empty account, in lower case.
const QUOTA: &[&str] = &[
    "http 429",
    "http 402",
    "status 429",
    "status: 429",
    "error: 429",
    "(429)",
    "rate_limit",
    "rate limit",
    "usage limit",
    "quota exceeded",
    "insufficient_quota",
    "billing_error",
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

/// What a running total has grown by. `before` becomes the new total, where one was reported.
pub(super) fn growth(before: &mut Usage, total: Usage) -> Usage {
    let grown = |before: &mut u64, total: u64| total.saturating_sub(std::mem::replace(before, total.max(*before)));
    Usage {
        input_tokens: grown(&mut before.input_tokens, total.input_tokens),
        output_tokens: grown(&mut before.output_tokens, total.output_tokens),
        tool_calls: 0,
        cost_usd: total.cost_usd.map(|total| (total - before.cost_usd.replace(total).unwrap_or(0.0)).max(0.0)),
    }
}
