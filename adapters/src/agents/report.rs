//! Parsing what agents report about their failures and their usage.

use ekiden_schemas::run::Usage;
use serde_json::Value;

use super::{Ending, output::one_line};

/// How the presets word a rate limit, an overload, a used-up plan or an empty account, in lower case.
const QUOTA: &[&str] = &[
    "overloaded",
    "at capacity",
    "capacity is unavailable",
    "experiencing high demand",
    "rate_limit",
    "rate limit",
    "rate-limited",
    "(429)",
    "usage limit",
    "quota exceeded",
    "insufficient_quota",
    "billing_error",
    "credits exhausted",
    "out of credits",
    "spend cap",
    "upgrade to plus",
    "credit balance is too low",
];

/// The HTTP statuses that mean a rate limit, an overload or an empty account.
const QUOTA_STATUSES: [u64; 4] = [402, 429, 503, 529];

/// What stands before an HTTP status in an error message.
const BEFORE_STATUS: [&str; 5] = ["http ", "status ", "status: ", "error: ", "error code: "];

/// The ending for a preset's own error message. Never give it a model's words, which may be about quotas.
pub(super) fn failure(message: &str) -> Ending {
    let lower = message.to_lowercase();
    let is_quota = QUOTA.iter().any(|sign| lower.contains(sign)) || statuses(&lower).any(is_quota_status);
    if is_quota { Ending::OutOfQuota(one_line(message)) } else { Ending::Failed(one_line(message)) }
}

pub(super) fn is_quota_status(status: u64) -> bool {
    QUOTA_STATUSES.contains(&status)
}

/// The numbers that a message in lower case gives as HTTP statuses.
fn statuses(message: &str) -> impl Iterator<Item = u64> {
    let rests = BEFORE_STATUS.iter().flat_map(|before| message.split(before).skip(1));
    rests.filter_map(|rest| rest.split([':', ',', '.', ')', '\n']).next()?.split(' ').next()?.parse().ok())
}

/// Whether Codex's `codexErrorInfo` means that the account or the service has nothing left. It is a word, or an
/// object whose one entry has the HTTP status.
pub(super) fn is_codex_quota(info: &Value) -> bool {
    let status = info.as_object().and_then(|info| info.values().next()?["httpStatusCode"].as_u64());
    matches!(info.as_str(), Some("usageLimitExceeded" | "rateLimitExceeded" | "serverOverloaded"))
        || status.is_some_and(is_quota_status)
}

/// The sum of some counts in a JSON object.
pub(super) fn count(counts: &Value, keys: &[&str]) -> u64 {
    keys.iter().filter_map(|key| counts[key].as_u64()).fold(0, u64::saturating_add)
}

/// How much the running totals have grown since `before`. Each total that was reported is stored in `before`.
pub(super) fn growth(before: &mut Usage, total: Usage) -> Usage {
    // A total that fell has restarted from zero, so all of it is new.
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
    match before.replace(total) {
        Some(before) if before <= total => Some(total - before),
        _ => Some(total),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_empty_account_or_a_full_service_is_told_from_other_failures() {
        for message in [
            "Selected model is at capacity. Please try a different model.",
            "Your workspace is out of credits. Add credits to continue.",
            "You hit your spend cap set in your workspace.",
            "unexpected status 402 Payment Required: no funds",
            "exceeded retry limit, last status: 429",
            "API Error: 529 {}",
            "HTTP 503: try later",
        ] {
            assert_eq!(failure(message), Ending::OutOfQuota(message.into()));
        }
        for message in ["unexpected status 401 Unauthorized", "HTTP 4290", "The prompt has 402 images."] {
            assert_eq!(failure(message), Ending::Failed(message.into()));
        }
    }
}
