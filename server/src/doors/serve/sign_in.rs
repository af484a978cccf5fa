//! `/session`: the link that signs the dashboard in, and what a token may do.

use std::{
    sync::{Arc, Mutex, PoisonError},
    time::{Duration, Instant},
};

use axum::{
    Extension, Json,
    extract::State,
    http::header::CACHE_CONTROL,
    response::{IntoResponse, Response},
};
use ekiden_schemas::{BoardName, Reader, admin::TokenRole, text};
use serde::{Deserialize, Serialize};

use super::guard;
use crate::{
    doors::network::{self, NetworkCaller},
    tools::OpenHome,
};

const CODE_LIFE: Duration = Duration::from_mins(15);

pub(super) struct SignIn {
    home: OpenHome,
    /// The link's code, until it is used.
    code: Mutex<Option<String>>,
    expires_at: Instant,
}

#[derive(Deserialize)]
pub(super) struct Redeem {
    code: String,
}

#[derive(Serialize)]
pub(super) struct Description {
    name: String,
    /// Null under `--no-auth`.
    role: Option<TokenRole>,
    /// Empty for every board.
    boards: Vec<BoardName>,
    tools: Vec<&'static str>,
}

impl SignIn {
    pub(super) fn new(home: OpenHome, code: Option<String>) -> Self {
        Self { home, code: Mutex::new(code), expires_at: Instant::now() + CODE_LIFE }
    }

    /// Uses the code up, if it is the one given. Digests are compared, so that the time taken tells nothing of it.
    fn spend(&self, given: &str, now: Instant) -> bool {
        let mut code = self.code.lock().unwrap_or_else(PoisonError::into_inner);
        code.take_if(|code| now < self.expires_at && text::digest(&*code) == text::digest(given)).is_some()
    }
}

pub(super) async fn redeem(State(sign_in): State<Arc<SignIn>>, Json(asked): Json<Redeem>) -> Response {
    if !sign_in.spend(&asked.code, Instant::now()) {
        return guard::unauthorized(
            "This link is used up or has expired.",
            "`ekiden serve` prints another when it starts.",
        );
    }
    match sign_in.home.sign_in().await {
        Ok(token) => ([(CACHE_CONTROL, "no-store")], Json(token)).into_response(),
        Err(refusal) => network::refuse(refusal, Reader::Person),
    }
}

pub(super) async fn describe(
    Extension(NetworkCaller { session, token, .. }): Extension<NetworkCaller>,
) -> Json<Description> {
    Json(Description {
        name: session.name().to_owned(),
        role: token.record.as_ref().map(|token| token.role),
        boards: session.allowed_boards().to_vec(),
        tools: session.tools().map(|tool| tool.name).collect(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use ekiden_schemas::Home;

    #[test]
    fn a_code_works_once_and_not_after_its_time() {
        let folder = tempfile::tempdir().unwrap();
        let home = OpenHome::outside_runs(Home::at(folder.path().to_owned()));
        let code = home.new_sign_in_code().unwrap().unwrap();
        let sign_in = SignIn::new(home, Some(code.clone()));
        let now = Instant::now();
        assert!(!sign_in.spend("guess", now) && !sign_in.spend(&code, now + CODE_LIFE));
        assert!(sign_in.spend(&code, now) && !sign_in.spend(&code, now));
    }
}
