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
const QUOTA_STATUSES: [u64; 3] = [402, 429, 529];

/// How they word a login that is missing, wrong or expired.
const LOGIN: &[&str] = &[
    "failed to authenticate",
    "authentication_error",
    "authentication failed",
    "invalid api key",
    "invalid_api_key",
    "incorrect api key",
    "not logged in",
    "run /login",
    "token has expired",
    "token has been revoked",
    "token could not be refreshed",
    "sign in again",
];

/// How they word a service that cannot be reached.
const OUTAGE: &[&str] = &[
    "unable to connect",
    "connection error",
    "connection refused",
    "connection failed",
    "econnrefused",
    "econnreset",
    "enotfound",
    "error sending request",
    "stream disconnected",
    "request timed out",
];

/// What stands before an HTTP status in an error message.
const BEFORE_STATUS: [&str; 5] = ["http ", "status ", "status: ", "error: ", "error code: "];

/// The ending for a preset's own error message. Never give it a model's words, which may be about quotas.
pub(super) fn failure(message: &str) -> Ending {
    let lower = message.to_lowercase();
    let has = |signs: &[&str]| signs.iter().any(|sign| lower.contains(sign));
    let message = one_line(message);
    if has(QUOTA) || statuses(&lower).any(is_quota_status) {
        Ending::OutOfQuota(message)
    } else if let Some(ending) = statuses(&lower).find_map(|status| for_status(status, &message)) {
        ending
    } else if has(LOGIN) {
        Ending::LoggedOut(message)
    } else if has(OUTAGE) {
        Ending::Outage(message)
    } else {
        Ending::Failed(message)
    }
}

/// The ending for the model's HTTP status, unless that may be the fault of this one request.
pub(super) fn for_status(status: u64, message: &str) -> Option<Ending> {
    match status {
        _ if is_quota_status(status) => Some(Ending::OutOfQuota(one_line(message))),
        401 => Some(Ending::LoggedOut(one_line(message))),
        500..600 => Some(Ending::Outage(one_line(message))),
        _ => None,
    }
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
        cache_read_tokens: grown(&mut before.cache_read_tokens, total.cache_read_tokens),
        cache_write_tokens: grown(&mut before.cache_write_tokens, total.cache_write_tokens),
        cost_usd: cost_growth(&mut before.cost_usd, total.cost_usd),
        ..Usage::default()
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
    fn a_quota_a_lapsed_login_and_an_outage_are_told_from_other_failures() {
        for message in [
            "Selected model is at capacity. Please try a different model.",
            "Your workspace is out of credits. Add credits to continue.",
            "You hit your spend cap set in your workspace.",
            "unexpected status 402 Payment Required: no funds",
            "exceeded retry limit, last status: 429",
            "API Error: 529 {}",
        ] {
            assert_eq!(failure(message), Ending::OutOfQuota(message.into()));
        }
        for message in ["unexpected status 401 Unauthorized", "Not logged in · Please run /login"] {
            assert_eq!(failure(message), Ending::LoggedOut(message.into()));
        }
        for message in
            ["HTTP 503: try later", "API Error: 500 {}", "API Error: Unable to connect to API (ECONNREFUSED)"]
        {
            assert_eq!(failure(message), Ending::Outage(message.into()));
        }
        for message in ["unexpected status 400 Bad Request", "HTTP 4290", "The prompt has 402 images."] {
            assert_eq!(failure(message), Ending::Failed(message.into()));
        }
    }
}
