//! A server whose state is in PostgreSQL: connecting, following the others, and the work that only one of them does.

use std::{
    convert::Infallible,
    sync::{Arc, atomic::Ordering},
    thread,
    time::Duration,
};

use ekiden_core::{
    rules::tokens,
    store::{Store, Topic},
};
use ekiden_runner::settings::Settings;
use ekiden_schemas::{Code, Home, Refusal, shared::SharedStore, text};

use super::{Engine, WaitStep, blocking, locks::Lock, sender};
use crate::Result;

const FIRST_TOKEN: &str = "EKIDEN_ADMIN_TOKEN";
/// Between looks at the log in case a notification is lost, at the leader's lease, and at the outbox.
const POLL: Duration = Duration::from_secs(1);
/// Lets one look at the log answer many notifications, while writes come fast.
const FOLLOW_PAUSE: Duration = Duration::from_millis(10);
const SNAPSHOT_POLL: Duration = Duration::from_secs(5);

/// What every process but `serve` is told in such a home.
pub(super) fn only_through_server(home: &Home) -> Refusal {
    Code::Unavailable
        .because(format!("The state of {} is in PostgreSQL, and only `ekiden serve` connects.", home.root().display()))
        .next("Give --server with that server's URL, and set EKIDEN_TOKEN.")
}

#[cfg(feature = "postgres")]
fn connect(url: &str) -> Result<Arc<dyn SharedStore>> {
    Ok(Arc::new(ekiden_postgres::Postgres::connect(url)?))
}

#[cfg(not(feature = "postgres"))]
fn connect(_url: &str) -> Result<Arc<dyn SharedStore>> {
    Err(Code::Unavailable
        .because("[store] in config.toml names PostgreSQL, and this ekiden was built without it.")
        .next("Install it with `--features postgres`, or remove `url_env`."))
}

fn address(home: &Home, settings: &Settings, variable: &str) -> Result<String> {
    // Its runs' folders have the numbers that those in PostgreSQL will get.
    if home.database().exists() {
        return Err(Code::Conflict
            .because(format!("{} has a database of its own, and config.toml names PostgreSQL.", home.root().display()))
            .next("Give the server a new home, and move each board with `ekiden export` and `ekiden import`."));
    }
    if variable.contains("://") {
        return Err(Code::Invalid
            .because("`url_env` under [store] is the name of a variable, and not the address itself.")
            .next("Put the address in the home's .env."));
    }
    text::filled(settings.variable(variable)).ok_or_else(|| {
        Code::Invalid
            .because(format!("`url_env` under [store] names {variable}, which is not set."))
            .next("Put it in the server's environment, or in the home's .env.")
    })
}

impl Engine {
    /// For `ekiden serve`, the one process that connects to a shared store.
    pub(crate) fn open_for_server(home: Home) -> Result<Arc<Self>> {
        let engine = Self::new(home.clone());
        let settings = engine.settings().unwrap_or_default();
        let Some(variable) = &settings.config.store.url_env else { return Self::open(home, None) };
        let shared = connect(&address(&home, &settings, variable)?)?;
        let store = Store::shared(home, shared.clone())?;
        let engine = Arc::new(Self { store, shared: Some(shared.clone()), ..engine });
        if let Some(secret) = text::filled(settings.variable(FIRST_TOKEN)) {
            let made = engine.write_as_server(|ctx| tokens::ensure_admin(ctx, secret.trim()));
            made.map_err(|refusal| refusal.context(&format!("{FIRST_TOKEN} cannot be used.")))?;
        }
        let follower = engine.clone();
        let following = thread::Builder::new().spawn(move || follower.follow(&*shared));
        following.map_err(|error| Code::Unavailable.because(format!("The server cannot start: {error}.")))?;
        Ok(engine)
    }

    /// Applies the other servers' entries as they come, which wakes whoever waits for them here.
    fn follow(&self, shared: &dyn SharedStore) {
        while !self.shutdown.is_cancelled() {
            shared.wait_for_entry(POLL);
            let caught_up = self.store.read(|_| Ok(()));
            let was_reached = !self.is_cut_off.swap(caught_up.is_err(), Ordering::Relaxed);
            match &caught_up {
                Err(refusal) if was_reached => tracing::warn!("{refusal}"),
                // A wait whose check has failed meanwhile has lost its wake-up.
                Ok(()) if !was_reached => {
                    tracing::warn!("PostgreSQL is available again.");
                    self.store.notify(Topic::Changes);
                    self.store.notify(Topic::Timers);
                }
                _ => {}
            }
            thread::sleep(FOLLOW_PAUSE);
        }
    }

    /// Keeps time, sends notifications and saves snapshots whenever this server has the lease. It never returns.
    pub(super) async fn lead_when_possible(self: Arc<Self>) {
        loop {
            let engine = self.clone();
            if let Ok(Some(lease)) = blocking(move || engine.try_lock(&engine.home.leader_lock())).await {
                let lease = Arc::new(lease);
                let lost = async {
                    while lease.is_held() {
                        tokio::time::sleep(POLL).await;
                    }
                };
                tokio::select! {
                    () = lost => {}
                    () = self.keep_time() => {}
                    () = self.start_senders(&lease) => {}
                    () = self.save_snapshots() => {}
                }
            }
            tokio::time::sleep(POLL).await;
        }
    }

    async fn start_senders(self: &Arc<Self>, lease: &Arc<Lock>) {
        let check = || {
            let (engine, lease) = (self.clone(), lease.clone());
            blocking(move || sender::start_threads(&engine, &lease).map(|()| WaitStep::<Infallible>::AgainWithin(POLL)))
        };
        loop {
            let Err(refusal) = self.wait_until(Topic::Changes, check).await;
            tracing::debug!(%refusal, "notifications have to wait");
            tokio::time::sleep(POLL).await;
        }
    }

    async fn save_snapshots(self: &Arc<Self>) {
        loop {
            tokio::time::sleep(SNAPSHOT_POLL).await;
            let engine = self.clone();
            if let Err(refusal) = blocking(move || engine.store.save_snapshot_if_due()).await {
                tracing::warn!(%refusal, "the next snapshot has to wait");
            }
        }
    }
}
