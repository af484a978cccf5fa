//! What the bearers of one token share, and those of another do not.

use std::{
    sync::{Mutex, PoisonError},
    time::{Duration, Instant},
};

use ekiden_schemas::{Code, NextStep, admin::Token};
use tokio_util::sync::CancellationToken;

use crate::Result;

/// For one token, over all its connections.
const MAX_REQUESTS_A_MINUTE: u32 = 60_000;

#[derive(Default)]
pub(in crate::doors) struct TokenState {
    /// None under `--no-auth`.
    pub(in crate::doors) record: Option<Token>,
    pub(in crate::doors) revoked: CancellationToken,
    minute: Mutex<Option<Minute>>,
}

/// The minute in which requests are being counted.
#[derive(Clone, Copy)]
struct Minute {
    began: Instant,
    requests: u32,
}

impl TokenState {
    pub(in crate::doors) fn new(token: Token) -> Self {
        Self { record: Some(token), ..Self::default() }
    }

    /// Counts a request, and refuses it past the rate.
    pub(in crate::doors) fn count_request(&self, now: Instant) -> Result<()> {
        let mut minute = self.minute.lock().unwrap_or_else(PoisonError::into_inner);
        let current = minute.filter(|minute| now.duration_since(minute.began) < Duration::from_mins(1));
        let Minute { began, requests } = current.unwrap_or(Minute { began: now, requests: 0 });
        if requests >= MAX_REQUESTS_A_MINUTE {
            let seconds = 60 - now.duration_since(began).as_secs();
            let step = NextStep::new(
                format!("Go on in {seconds} s, and wait with kanban_wait instead of polling."),
                format!("Go on in {seconds} s, and subscribe to events instead of polling."),
            );
            return Err(Code::Limit
                .because(format!("You have made {MAX_REQUESTS_A_MINUTE} requests within a minute."))
                .next(step));
        }
        *minute = Some(Minute { began, requests: requests + 1 });
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn requests_past_the_rate_are_refused_until_the_minute_is_over() {
        let (token, start) = (TokenState::default(), Instant::now());
        assert!((0..MAX_REQUESTS_A_MINUTE).all(|_| token.count_request(start).is_ok()));
        let refusal = token.count_request(start + Duration::from_secs(45)).unwrap_err();
        assert!(refusal.code() == Code::Limit && refusal.to_string().contains("in 15 s"), "{refusal}");
        assert_eq!(token.count_request(start + Duration::from_mins(1)), Ok(()));
    }
}
