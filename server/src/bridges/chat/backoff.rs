//! How long to wait after a trouble.

use std::{
    thread,
    time::{Duration, Instant},
};

use ekiden_adapters::chat::bots::Trouble;
use tokio_util::sync::CancellationToken;

const LONGEST_SECONDS: u64 = 300;
/// A refusal waits for a person, and services ban those who keep asking.
const AFTER_REFUSAL_SECONDS: u64 = 30;
const STEP: Duration = Duration::from_millis(100);

#[derive(Default)]
pub(super) struct Backoff {
    failures: u32,
}

impl Backoff {
    pub(super) fn after(&mut self, trouble: &Trouble) -> Duration {
        let first = match trouble {
            Trouble::RateLimited(pause) => return (*pause).max(STEP),
            Trouble::Stopped => return Duration::ZERO,
            Trouble::Failed(_) => 1,
            Trouble::Refused(_) => AFTER_REFUSAL_SECONDS,
        };
        let seconds = first << self.failures.min(10);
        self.failures = self.failures.saturating_add(1);
        Duration::from_secs(seconds.min(LONGEST_SECONDS))
    }
}

/// Sleeps, but no longer than until the stop.
pub(super) fn sleep(span: Duration, stop: &CancellationToken) {
    let start = Instant::now();
    while let Some(left) = span.checked_sub(start.elapsed()).filter(|_| !stop.is_cancelled()) {
        thread::sleep(left.min(STEP));
    }
}
