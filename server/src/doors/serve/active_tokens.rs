//! What a server keeps for each token in use, until that token is revoked.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use super::url_options::UrlOptions;
use crate::{
    Result,
    doors::{
        mcp::route::McpState,
        network::{NetworkCaller, TokenState},
    },
    tools::{LocalCaller, OpenHome},
};

pub(super) struct ActiveTokens {
    home: OpenHome,
    /// The caller under `--no-auth`. Its board is also that of a token for every board.
    local: LocalCaller,
    without_auth: ActiveToken,
    by_secret: Mutex<HashMap<String, ActiveToken>>,
}

#[derive(Clone, Default)]
pub(super) struct ActiveToken {
    pub(super) state: Arc<TokenState>,
    pub(super) mcp: McpState,
}

impl ActiveTokens {
    pub(super) fn new(home: OpenHome, local: LocalCaller) -> Self {
        Self { home, local, without_auth: ActiveToken::default(), by_secret: Mutex::default() }
    }

    /// What all callers share under `--no-auth`.
    pub(super) fn without_auth(&self) -> ActiveToken {
        self.without_auth.clone()
    }

    pub(super) async fn recognise(self: &Arc<Self>, secret: String) -> Result<Option<ActiveToken>> {
        let Some(token) = self.home.recognise_token(secret.clone()).await? else { return Ok(None) };
        let activate = || {
            // The token may have been revoked since it was recognised, when it was not yet listed here.
            let tokens = self.clone();
            crate::tools::spawn(async move { tokens.drop_revoked().await });
            ActiveToken { state: Arc::new(TokenState::new(token)), mcp: McpState::default() }
        };
        Ok(Some(self.by_secret().entry(secret).or_insert_with(activate).clone()))
    }

    pub(super) fn caller(&self, token: Arc<TokenState>, options: UrlOptions) -> Result<NetworkCaller> {
        let UrlOptions { client, board, groups, is_read_by_model } = options;
        let session = match &token.record {
            Some(record) => self.home.token_session(record, client, board),
            None => self.home.local_session(LocalCaller { client, board, ..self.local.clone() })?,
        };
        let session = if is_read_by_model { session.read_by_model() } else { session };
        Ok(NetworkCaller { session: session.with_server_board(self.local.board.clone()), token, groups })
    }

    /// Ends the connections of the tokens that any process has revoked.
    pub(super) async fn drop_revoked(&self) {
        let secrets = self.by_secret().keys().cloned().collect();
        let revoked = self.home.revoked_among(secrets).await.unwrap_or_else(|refusal| {
            tracing::warn!(%refusal, "revocations were not looked for");
            Vec::new()
        });
        for active in revoked.iter().filter_map(|secret| self.by_secret().remove(secret)) {
            active.state.revoked.cancel();
        }
    }

    fn by_secret(&self) -> MutexGuard<'_, HashMap<String, ActiveToken>> {
        self.by_secret.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
