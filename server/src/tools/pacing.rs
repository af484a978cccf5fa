//! Paces one client's calls at the doors that page no reply, so that only a few replies are made ahead of its reading.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

const REPLIES_AT_ONCE: usize = 4;

/// The limit on how many of one client's replies are being made or sent at once.
#[derive(Clone)]
pub(crate) struct ReplyLimit(Option<Arc<Semaphore>>);

/// One place under a [`ReplyLimit`]. The door holds it until the reply is on its way.
#[derive(Default)]
pub(crate) struct ReplyPermit {
    _permit: Option<OwnedSemaphorePermit>,
}

impl Default for ReplyLimit {
    fn default() -> Self {
        Self(Some(Arc::new(Semaphore::new(REPLIES_AT_ONCE))))
    }
}

impl ReplyLimit {
    pub(super) const NONE: Self = Self(None);

    pub(super) async fn acquire(&self) -> ReplyPermit {
        let Some(places) = self.0.clone() else { return ReplyPermit::default() };
        ReplyPermit { _permit: places.acquire_owned().await.ok() }
    }
}
