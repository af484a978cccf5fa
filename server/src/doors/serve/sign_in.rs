//! `/session`: the link that signs the dashboard in, and what a token may do.

use std::{
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use axum::{
    Extension, Json,
    extract::State,
    http::header::CACHE_CONTROL,
    response::{IntoResponse, Response},
};
use ekiden_schemas::{
    BoardName,
    admin::{NewToken, TokenRole},
};
use serde::{Deserialize, Serialize};

use super::{Visitor, guard};
use crate::{
    Result, access,
    engine::{self, Engine},
    text,
};

const CODE_LIFE: Duration = Duration::from_mins(15);

pub(super) struct SignIn {
    engine: Arc<Engine>,
    /// The code, and when it expires.
    unused: Mutex<Option<(String, Instant)>>,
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
    /// A run gets no code, since it would make a person of it.
    pub(super) fn new(engine: Arc<Engine>, no_auth: bool) -> Result<Self> {
        let code = (!no_auth && engine.inside.is_none()).then(access::random_digits).transpose()?;
        Ok(Self { engine, unused: Mutex::new(code.map(|code| (code, Instant::now() + CODE_LIFE))) })
    }

    pub(super) fn code(&self) -> Option<String> {
        self.unused().as_ref().map(|(code, _)| code.clone())
    }

    /// Digests are compared, so that the time taken tells nothing of the code.
    fn spend(&self, given: &str, now: Instant) -> bool {
        self.unused().take_if(|(code, expiry)| now < *expiry && text::digest(&*code) == text::digest(given)).is_some()
    }

    fn unused(&self) -> MutexGuard<'_, Option<(String, Instant)>> {
        self.unused.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub(super) async fn redeem(State(sign_in): State<Arc<SignIn>>, Json(asked): Json<Redeem>) -> Response {
    if !sign_in.spend(&asked.code, Instant::now()) {
        return guard::unauthorized(
            "This link is used up or has expired. `ekiden serve` prints another when it starts.",
        );
    }
    let made = engine::blocking(move || {
        let (engine, token) = (&sign_in.engine, access::new_secret()?);
        engine.write(&engine.own_scope()?, |ctx| access::sign_in(ctx, &token))?;
        Ok(NewToken { token })
    });
    made.await.map_or_else(guard::refuse, |token| ([(CACHE_CONTROL, "no-store")], Json(token)).into_response())
}

pub(super) async fn describe(Extension(Visitor { session, guest, .. }): Extension<Visitor>) -> Json<Description> {
    Json(Description {
        name: session.caller.name.clone(),
        role: guest.token.as_ref().map(|token| token.role),
        boards: session.caller.boards.clone(),
        tools: session.tools().map(|tool| tool.name).collect(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::home::Home;

    #[test]
    fn a_code_works_once_and_not_after_its_time() {
        let folder = tempfile::tempdir().unwrap();
        let engine = Engine::new(Home::locate(Some(folder.path().to_owned())).unwrap());
        let sign_in = SignIn::new(Arc::new(engine), false).unwrap();
        let (code, now) = (sign_in.code().unwrap(), Instant::now());
        assert!(!sign_in.spend("guess", now) && !sign_in.spend(&code, now + CODE_LIFE));
        assert!(sign_in.spend(&code, now) && !sign_in.spend(&code, now));
    }
}
