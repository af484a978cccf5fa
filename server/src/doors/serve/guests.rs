//! What a server keeps for each token in use, until that token is revoked.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use ekiden_schemas::{
    BoardName, Code,
    admin::{CreateBoard, ListBoards, Token},
    kanban::List,
};
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use super::visitor::{Options, Visitor};
use crate::{
    Result, access,
    doors::mcp,
    engine::{self, Engine},
    tools::{Local, Session},
};

/// For one token, over all its connections.
const MAX_REQUESTS_A_MINUTE: u32 = 60_000;

pub(super) struct Guests {
    engine: Arc<Engine>,
    /// The caller under `--no-auth`. Its board is also that of a token for every board.
    local: Local,
    anyone: Arc<Guest>,
    by_secret: Mutex<HashMap<String, Arc<Guest>>>,
    arrived: Notify,
}

/// The bearers of one token, who share nothing with those of another.
#[derive(Default)]
pub(in crate::doors) struct Guest {
    /// None under `--no-auth`.
    pub(super) token: Option<Token>,
    pub(in crate::doors) revoked: CancellationToken,
    pub(in crate::doors) mcp: mcp::network::Kept,
    /// When the present minute began, and its requests so far.
    requests: Mutex<Option<(Instant, u32)>>,
}

/// The board of whoever starts a server. That of a repository is made now, since a token's calls come from no folder.
pub(super) async fn default_board(host: &Arc<Session>) -> Result<BoardName> {
    if let Some(own) = host.caller.boards.first() {
        return Ok(own.clone());
    }
    let current = host.look(List { limit: Some(1), ..List::default() }).await?.board;
    if !host.look(ListBoards::default()).await?.boards.iter().any(|board| board.board == current) {
        host.look(CreateBoard::default()).await?;
    }
    Ok(current)
}

impl Guests {
    /// Starts looking out for revocations, which any process may make.
    pub(super) async fn watch(engine: Arc<Engine>, local: Local) -> Result<Arc<Self>> {
        let mut changes = engine.changes().await?;
        let guests =
            Self { engine, local, anyone: Arc::default(), by_secret: Mutex::default(), arrived: Notify::new() };
        let guests = Arc::new(guests);
        let watched = guests.clone();
        tokio::spawn(async move {
            loop {
                // A token may be revoked between its being recognised and its being listed here.
                tokio::select! {
                    () = changes.next() => {}
                    () = watched.arrived.notified() => {}
                }
                let guests = watched.clone();
                if let Err(refusal) = engine::blocking(move || guests.dismiss_revoked()).await {
                    tracing::warn!(%refusal, "revocations were not looked for");
                }
            }
        });
        Ok(guests)
    }

    pub(super) fn anyone(&self) -> Arc<Guest> {
        self.anyone.clone()
    }

    pub(super) async fn recognise(self: &Arc<Self>, secret: String) -> Result<Option<Arc<Guest>>> {
        let guests = self.clone();
        engine::blocking(move || {
            let Some(token) = guests.token(&secret)? else { return Ok(None) };
            let arrive = || {
                guests.arrived.notify_one();
                Arc::new(Guest { token: Some(token), ..Guest::default() })
            };
            Ok(Some(guests.known().entry(secret).or_insert_with(arrive).clone()))
        })
        .await
    }

    pub(super) fn visitor(&self, guest: Arc<Guest>, options: Options) -> Result<Visitor> {
        let Options { client, board, groups } = options;
        let session = match &guest.token {
            Some(token) => Session::remote(self.engine.clone(), token, client, board),
            None => Session::local(self.engine.clone(), Local { client, board, ..self.local.clone() })?,
        };
        Ok(Visitor { session: session.usually_on(self.local.board.clone()), guest, groups })
    }

    fn dismiss_revoked(&self) -> Result<()> {
        let secrets: Vec<_> = self.known().keys().cloned().collect();
        for secret in secrets {
            if self.token(&secret)?.is_none()
                && let Some(guest) = self.known().remove(&secret)
            {
                guest.revoked.cancel();
            }
        }
        Ok(())
    }

    fn token(&self, secret: &str) -> Result<Option<Token>> {
        self.engine.read(&self.engine.own_scope()?, |ctx| access::recognise(ctx, secret))
    }

    fn known(&self) -> MutexGuard<'_, HashMap<String, Arc<Guest>>> {
        self.by_secret.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Guest {
    /// Counts a request, and refuses it past the rate.
    pub(in crate::doors) fn count(&self, now: Instant) -> Result<()> {
        let mut requests = self.requests.lock().unwrap_or_else(PoisonError::into_inner);
        let minute = requests.filter(|(began, _)| now.duration_since(*began) < Duration::from_mins(1));
        let (began, count) = minute.unwrap_or((now, 0));
        if count >= MAX_REQUESTS_A_MINUTE {
            return Err(Code::Limit.because(format!(
                "You have made {MAX_REQUESTS_A_MINUTE} requests within a minute. Go on in {} s, and wait with \
                 kanban_wait or events_subscribe instead of polling.",
                60 - now.duration_since(began).as_secs()
            )));
        }
        *requests = Some((began, count + 1));
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn requests_past_the_rate_are_refused_until_the_minute_is_over() {
        let (guest, start) = (Guest::default(), Instant::now());
        assert!((0..MAX_REQUESTS_A_MINUTE).all(|_| guest.count(start).is_ok()));
        let refusal = guest.count(start + Duration::from_secs(45)).unwrap_err();
        assert!(refusal.code() == Code::Limit && refusal.to_string().contains("in 15 s"), "{refusal}");
        assert_eq!(guest.count(start + Duration::from_mins(1)), Ok(()));
    }
}
