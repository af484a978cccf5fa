//! Waiting on conditions.

use std::{
    thread,
    time::{Duration, Instant},
};

/// How long anything may take. Only a failing test waits this long.
pub const PATIENCE: Duration = Duration::from_secs(90);

/// Waits until the condition holds.
#[track_caller]
pub fn until(what: &str, mut condition: impl FnMut() -> bool) {
    until_some(what, || condition().then_some(()));
}

/// Waits for the probe's first value.
#[track_caller]
pub fn until_some<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(value) = probe() {
            return value;
        }
        assert!(start.elapsed() < PATIENCE, "gave up waiting for {what}");
        // A probe often starts a process, so a long wait asks less often.
        thread::sleep((start.elapsed() / 4).clamp(Duration::from_millis(5), Duration::from_millis(250)));
    }
}
