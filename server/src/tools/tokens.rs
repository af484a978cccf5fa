//! Recognising a bearer token, and signing the dashboard in.

use ekiden_core::rules::tokens;
use ekiden_schemas::admin::{NewToken, Token};

use super::OpenHome;
use crate::{Result, engine};

impl OpenHome {
    /// The token that a secret stands for. None if it is unknown or revoked.
    pub(crate) async fn recognise_token(&self, secret: String) -> Result<Option<Token>> {
        let engine = self.engine.clone();
        engine::blocking(move || engine.read(&engine.own_scope()?, |ctx| tokens::recognise(ctx, &secret))).await
    }

    /// Those of the secrets that stand for no token any more.
    pub(crate) async fn revoked_among(&self, secrets: Vec<String>) -> Result<Vec<String>> {
        if secrets.is_empty() {
            return Ok(secrets);
        }
        let engine = self.engine.clone();
        engine::blocking(move || {
            engine.read_recent(&engine.own_scope()?, |ctx| {
                let mut revoked = Vec::new();
                for secret in secrets {
                    if tokens::recognise(ctx, &secret)?.is_none() {
                        revoked.push(secret);
                    }
                }
                Ok(revoked)
            })
        })
        .await
    }

    /// A code for the link that signs the dashboard in. A run gets none, since it would make a person of the run.
    pub(crate) fn new_sign_in_code(&self) -> Result<Option<String>> {
        self.engine.enclosing_run.is_none().then(tokens::random_digits).transpose()
    }

    /// Makes the dashboard's admin token, for a caller that has shown the code.
    pub(crate) async fn sign_in(&self) -> Result<NewToken> {
        let engine = self.engine.clone();
        engine::blocking(move || {
            let token = tokens::new_secret()?;
            engine.write(&engine.own_scope()?, |ctx| tokens::sign_in(ctx, &token))?;
            Ok(NewToken { token })
        })
        .await
    }
}
