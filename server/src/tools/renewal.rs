//! Keeps a local caller's claims from lapsing while its server lives.

use std::{collections::HashSet, sync::Arc, time::Duration};

use super::Session;
use crate::{Result, board::claims, engine};

impl Session {
    /// Renews the claims that were made here with no `ttl_seconds`, for as long as it is polled. It never returns.
    pub(crate) async fn keep_claims(self: Arc<Self>) {
        let mut kept = self.kept_claims.subscribe();
        while kept.wait_for(|claims| !claims.is_empty()).await.is_ok() {
            let lease = self.engine.own_scope().map_or(3, |scope| scope.settings.config.kanban.claim_ttl_seconds.get());
            tokio::time::sleep(Duration::from_secs(lease.min(180).into()) / 3).await;
            let session = self.clone();
            if let Err(refusal) = engine::blocking(move || session.renew_claims()).await {
                tracing::warn!(%refusal, "claims were not renewed");
            }
        }
    }

    fn renew_claims(&self) -> Result<()> {
        let kept = self.kept_claims.borrow().clone();
        let (ended, _) = self.engine.write(&self.engine.own_scope()?, |ctx| {
            let mut ended = HashSet::new();
            for id in kept {
                match ctx.tx.run_record(id)? {
                    Some(mut claim) if claim.status.is_open() => claims::renew(ctx, &mut claim)?,
                    _ => drop(ended.insert(id)),
                }
            }
            Ok(ended)
        })?;
        self.kept_claims.send_modify(|claims| claims.retain(|id| !ended.contains(id)));
        Ok(())
    }
}
