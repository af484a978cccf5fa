//! Paces the calls of one client, at the doors that cut no reply: only a few replies are made ahead of its reading.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

const AT_ONCE: usize = 4;

#[derive(Clone)]
pub(crate) struct Turns(Option<Arc<Semaphore>>);

/// The door holds it until the reply is on its way.
#[derive(Default)]
pub(crate) struct Turn {
    _permit: Option<OwnedSemaphorePermit>,
}

impl Default for Turns {
    fn default() -> Self {
        Self(Some(Arc::new(Semaphore::new(AT_ONCE))))
    }
}

impl Turns {
    pub(super) const UNLIMITED: Self = Self(None);

    pub(super) async fn take(&self) -> Turn {
        let Some(turns) = self.0.clone() else { return Turn::default() };
        Turn { _permit: turns.acquire_owned().await.ok() }
    }
}
