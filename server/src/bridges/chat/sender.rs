//! From the board to the chat: empties the outbox in order, at the service's pace.

use std::{sync::mpsc::Receiver, time::Duration};

use ekiden_adapters::chat::bots::Trouble;

use super::{
    Bridge,
    backoff::{self, Backoff},
};

/// `changes` ends when the bridge is stopped.
pub(super) fn run(bridge: &Bridge, changes: &Receiver<()>) {
    let mut backoff = Backoff::default();
    while !bridge.stop.is_cancelled() {
        let pause = match send_next(bridge) {
            Ok(Some(pause)) => {
                backoff = Backoff::default();
                pause
            }
            Ok(None) if changes.recv().is_ok() => continue,
            Ok(None) => return,
            Err(trouble) => {
                // A pause that the service asks for is no failure.
                if !matches!(trouble, Trouble::RateLimited(_)) {
                    tracing::warn!(%trouble, "a chat bridge cannot post");
                    bridge.session.cannot_send(format!("Posts wait. {trouble}")).ok();
                }
                backoff.after(&trouble)
            }
        };
        backoff::sleep(pause, &bridge.stop);
    }
}

/// Gives the pause before the next post, or none if the outbox is empty.
///
/// A thread that the service refuses must not hold up the posts behind it, so its post goes to the channel.
fn send_next(bridge: &Bridge) -> Result<Option<Duration>, Trouble> {
    let Bridge { session, bot, .. } = bridge;
    let Some(mut due) = session.next_post()? else { return Ok(None) };
    let _posting = bridge.posting.lock();
    let mut refusal = None;
    if let Some(new) = &due.new_thread {
        match bot.open_thread(&new.title, new.root.as_deref()) {
            Err(Trouble::Refused(why)) => refusal = Some(why),
            opened => due.post.thread = opened?,
        }
        due.post.thread.as_ref().map_or(Ok(()), |thread| session.thread_opened(new.card, thread))?;
    }
    let mut sent = None;
    if let Some(thread) = due.post.thread.clone() {
        match bot.post(&due.post) {
            Err(Trouble::Refused(why)) => {
                refusal = Some(why);
                due.post.thread = None;
                // If the channel is refused too, the thread was not at fault, and is kept.
                sent = Some(bot.post(&due.post)?);
                session.thread_lost(&thread)?;
            }
            posted => sent = Some(posted?),
        }
    } else if !due.needs_thread {
        sent = Some(bot.post(&due.post)?);
    }
    let flaw = refusal.map(|why| format!("A thread could not be used, so the channel was. {why}"));
    session.finish_post(due.id, sent.as_ref().map(|sent| sent.message.as_str()), flaw)?;
    Ok(Some(sent.map_or(Duration::ZERO, |sent| sent.pause)))
}
