//! What goes on between a caller's calls: timed work, the renewal of its claims, and watching for changes.

use std::{collections::HashSet, convert::Infallible, sync::Arc, time::Duration};

use ekiden_core::{rules::board::claims, store::Topic};
use ekiden_schemas::Refusal;

use super::{Session, through_server::ServerLink};
use crate::{
    Result,
    engine::{self, WaitStep},
};

impl Session {
    /// Does the timed work that is due. A command calls this, as there may be no other process to do it.
    pub(crate) fn do_timed_work(&self) {
        // Whatever is wrong with the home, the command's own call will meet it and say so.
        if let Err(refusal) = self.engine.recover() {
            tracing::debug!(%refusal, "timed work has to wait");
        }
    }

    /// For a server of this one caller: does timed work and renews the caller's claims. It never returns.
    pub(crate) async fn run_in_background(self: Arc<Self>) {
        tokio::join!(self.engine.clone().run_timers(), self.renew_claims_for_ever());
    }

    /// Runs `react` now, and again after any process has committed a change. It returns only a failure.
    pub(crate) async fn on_each_change<F>(&self, mut react: impl FnMut() -> F) -> Refusal
    where
        F: Future<Output = Result<()>>,
    {
        if self.server.is_some() {
            return Box::pin(ServerLink::on_each_event(&Arc::new(self.clone()), react)).await;
        }
        let check = || {
            let reacting = react();
            async { reacting.await.map(|()| WaitStep::<Infallible>::NotYet) }
        };
        let Err(refusal) = self.engine.wait_until(Topic::Changes, check).await;
        refusal
    }

    /// Renews the claims that were made here with no `ttl_seconds`, so that they last as long as this server.
    async fn renew_claims_for_ever(self: &Arc<Self>) {
        let mut renewed = self.renewed_claims.subscribe();
        while renewed.wait_for(|claims| !claims.is_empty()).await.is_ok() {
            let lease = self.engine.own_scope().map_or(3, |scope| scope.settings.config.kanban.claim_ttl_seconds.get());
            tokio::time::sleep(Duration::from_secs(lease.min(180).into()) / 3).await;
            let session = self.clone();
            if let Err(refusal) = engine::blocking(move || session.renew_claims()).await {
                tracing::warn!(%refusal, "claims were not renewed");
            }
        }
    }

    fn renew_claims(&self) -> Result<()> {
        let renewed = self.renewed_claims.borrow().clone();
        let (ended, _) = self.engine.write(&self.engine.own_scope()?, |ctx| {
            let mut ended = HashSet::new();
            for id in renewed {
                match ctx.tx.run_record(id)? {
                    Some(mut claim) if claim.status.is_open() => claims::renew(ctx, &mut claim)?,
                    _ => drop(ended.insert(id)),
                }
            }
            Ok(ended)
        })?;
        self.renewed_claims.send_modify(|claims| claims.retain(|id| !ended.contains(id)));
        Ok(())
    }
}
