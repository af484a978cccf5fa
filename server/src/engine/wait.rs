//! Waiting for what any process commits, without polling.

use std::{
    sync::{Arc, PoisonError},
    time::Duration,
};

use ekiden_core::store::Topic;
use tokio::sync::watch;
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use super::{Engine, blocking, subscription::Subscription};
use crate::Result;

/// Between attempts to reach a store that is unavailable.
const RETRY_PAUSE: Duration = Duration::from_secs(1);

/// What the check of [`Engine::wait_until`] has found.
pub(crate) enum WaitStep<T> {
    Done(T),
    /// Check again when the topic is next notified.
    NotYet,
    /// Check again when the topic is next notified, or after this long.
    AgainWithin(Duration),
}

/// One FIFO serves all of a process's waits on [`Topic::Changes`], and only while there are any, since every writer
/// pays for each FIFO.
pub(super) struct SharedListener {
    receiver: watch::Receiver<()>,
    _task: AbortOnDropHandle<()>,
}

enum Wakeups {
    Shared { receiver: watch::Receiver<()>, _listener: Arc<SharedListener> },
    Own(Subscription),
}

impl Engine {
    /// Runs `check` now, and again after each commit that notifies `topic`, until it is done or fails.
    ///
    /// No commit is missed, and a check that has begun is never interrupted. The start of a shutdown causes one more
    /// check, in which a wait that must end with the process can see [`Engine::shutdown`].
    pub(crate) async fn wait_until<T, F>(self: &Arc<Self>, topic: Topic, mut check: impl FnMut() -> F) -> Result<T>
    where
        F: Future<Output = Result<WaitStep<T>>>,
    {
        let mut wakeups = self.subscribe(topic).await?;
        loop {
            let shutdown = (!self.shutdown.is_cancelled()).then_some(&self.shutdown);
            let limit = match check().await? {
                WaitStep::Done(value) => return Ok(value),
                WaitStep::NotYet => Duration::MAX,
                WaitStep::AgainWithin(limit) => limit,
            };
            self.sleep_until_notified(&mut wakeups, limit, shutdown).await?;
        }
    }

    async fn subscribe(self: &Arc<Self>, topic: Topic) -> Result<Wakeups> {
        let wakeups = if topic == Topic::Changes {
            let listener = self.shared_listener()?;
            let mut receiver = listener.receiver.clone();
            receiver.mark_unchanged();
            Wakeups::Shared { receiver, _listener: listener }
        } else {
            Wakeups::Own(self.open_fifo(topic)?)
        };
        // A writer that notified the topic before this subscription may not have committed yet.
        self.wait_for_commit().await?;
        Ok(wakeups)
    }

    async fn sleep_until_notified(
        self: &Arc<Self>,
        wakeups: &mut Wakeups,
        limit: Duration,
        shutdown: Option<&CancellationToken>,
    ) -> Result<()> {
        let is_own = matches!(wakeups, Wakeups::Own(_));
        let notified = async {
            match wakeups {
                Wakeups::Own(subscription) => subscription.notified().await,
                Wakeups::Shared { receiver, .. } => {
                    // The sender is dropped only with the runtime.
                    if receiver.changed().await.is_err() {
                        std::future::pending::<()>().await;
                    }
                }
            }
        };
        let notified_or_late = tokio::time::timeout(limit, notified);
        match shutdown {
            Some(shutdown) => _ = shutdown.run_until_cancelled(notified_or_late).await,
            None => _ = notified_or_late.await,
        }
        // Writers notify before they commit. The shared listener has waited for that already.
        if is_own {
            self.wait_for_commit().await?;
        }
        Ok(())
    }

    fn open_fifo(&self, topic: Topic) -> Result<Subscription> {
        Subscription::new(&self.home, topic).map_err(|error| self.store.unusable(&error))
    }

    fn shared_listener(self: &Arc<Self>) -> Result<Arc<SharedListener>> {
        let mut shared = self.changes.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(listener) = shared.upgrade() {
            return Ok(listener);
        }
        let subscription = self.open_fifo(Topic::Changes)?;
        let (sender, receiver) = watch::channel(());
        let engine = self.clone();
        let task = super::spawn(async move {
            loop {
                subscription.notified().await;
                while engine.wait_for_commit().await.is_err() {
                    tokio::time::sleep(RETRY_PAUSE).await;
                }
                sender.send_replace(());
            }
        });
        let listener = Arc::new(SharedListener { receiver, _task: AbortOnDropHandle::new(task) });
        *shared = Arc::downgrade(&listener);
        Ok(listener)
    }

    /// Waits for the writer that holds the lock now, if there is one.
    async fn wait_for_commit(self: &Arc<Self>) -> Result<()> {
        let engine = self.clone();
        blocking(move || engine.store.wait_for_writer()).await
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use ekiden_schemas::{Home, RunId};

    use super::*;
    use crate::engine::runtime;

    /// How many checks it takes, if the first gives `first` and does `meanwhile`, and the second is done.
    fn checks(topic: Topic, first: fn() -> WaitStep<u32>, meanwhile: fn(&Engine, Topic)) -> Option<u32> {
        let folder = tempfile::tempdir().unwrap();
        let engine = Arc::new(Engine::new(Home::at(folder.path().to_owned())));
        let count = Cell::new(0);
        let check = || async {
            count.set(count.get() + 1);
            if count.get() > 1 {
                return Ok(WaitStep::Done(count.get()));
            }
            meanwhile(&engine, topic);
            Ok(first())
        };
        let waited = async { tokio::time::timeout(Duration::from_secs(20), engine.wait_until(topic, check)).await };
        runtime().unwrap().block_on(waited).ok().map(Result::unwrap)
    }

    #[test]
    fn a_notification_during_a_check_a_time_limit_and_a_shutdown_each_cause_another_check() {
        for topic in [Topic::Changes, Topic::Run(RunId(1))] {
            assert_eq!(checks(topic, || WaitStep::NotYet, |engine, topic| engine.store.notify(topic)), Some(2));
            assert_eq!(checks(topic, || WaitStep::AgainWithin(Duration::from_millis(1)), |_, _| ()), Some(2));
            assert_eq!(checks(topic, || WaitStep::NotYet, |engine, _| engine.shutdown.cancel()), Some(2));
        }
    }
}
