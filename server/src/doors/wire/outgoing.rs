//! The messages that a client has yet to read. They are counted in bytes, since one may hold a whole card.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};

/// A larger message waits for an empty queue, and fills it.
const MAX_UNREAD_BYTES: u32 = 4 << 20;
/// What the shortest message counts for.
const LEAST_BYTES: u32 = 4 << 10;

#[derive(Clone)]
pub(in crate::doors) struct Outgoing {
    queue: mpsc::UnboundedSender<Queued>,
    room: Arc<Semaphore>,
}

/// The other end. Dropping it tells every sender that the client will read no more.
pub(super) struct Unsent {
    queue: mpsc::UnboundedReceiver<Queued>,
    room: Arc<Semaphore>,
}

/// A message, and its room in the queue.
type Queued = (String, Option<OwnedSemaphorePermit>);

pub(super) fn channel() -> (Outgoing, Unsent) {
    let (sender, receiver) = mpsc::unbounded_channel();
    let room = Arc::new(Semaphore::new(MAX_UNREAD_BYTES as usize));
    (Outgoing { queue: sender, room: room.clone() }, Unsent { queue: receiver, room })
}

impl Outgoing {
    /// Waits while the client is behind with its reading. Gives nothing if it has gone.
    pub(in crate::doors) async fn send(&self, message: String) -> Option<()> {
        let room = self.room.clone().acquire_many_owned(cost(&message)).await.ok()?;
        self.queue.send((message, Some(room))).ok()
    }

    /// Answers a message without waiting. With no room, no more are read, so few answers go past the limit.
    pub(in crate::doors) fn send_now(&self, message: String) {
        let room = self.room.clone().try_acquire_many_owned(cost(&message)).ok();
        self.queue.send((message, room)).ok();
    }

    /// Waits until the client has caught up. False if it has gone.
    pub(super) async fn has_room(&self) -> bool {
        self.room.acquire_many(LEAST_BYTES).await.is_ok()
    }

    /// Returns once the client will read no more.
    pub(in crate::doors) async fn closed(&self) {
        self.queue.closed().await;
    }
}

impl Unsent {
    pub(super) async fn next(&mut self) -> Option<Queued> {
        self.queue.recv().await
    }
}

impl Drop for Unsent {
    fn drop(&mut self) {
        self.room.close();
    }
}

fn cost(message: &str) -> u32 {
    u32::try_from(message.len()).unwrap_or(u32::MAX).clamp(LEAST_BYTES, MAX_UNREAD_BYTES)
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn the_queue_holds_many_short_messages_but_few_long_ones() {
        for (bytes, count) in [(10, 1024), (1 << 20, 4), (30 << 20, 1)] {
            let (outgoing, mut unsent) = channel();
            let send = || outgoing.send("x".repeat(bytes)).now_or_never();
            assert_eq!(std::iter::from_fn(send).count(), count);
            assert_eq!(outgoing.has_room().now_or_never(), None);
            drop(unsent.next().now_or_never());
            assert_eq!(send(), Some(Some(())));
            outgoing.send_now("refused".to_owned());
            let queued = std::iter::from_fn(|| unsent.next().now_or_never().flatten());
            assert_eq!(queued.last().unwrap().0, "refused");
            drop(unsent);
            assert_eq!(send(), Some(None));
        }
    }
}
