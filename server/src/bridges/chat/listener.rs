//! From the chat to the board: stays connected, and reads what was written while it was not.

use std::{
    sync::{
        OnceLock,
        atomic::{AtomicBool, Ordering},
    },
    thread,
    time::{Duration, Instant},
};

use ekiden_adapters::chat::bots::{Heard, Trouble};
use ekiden_schemas::chat::Message;
use tokio_util::sync::CancellationToken;

use super::{
    Bridge,
    backoff::{self, Backoff},
    slash,
};

/// How often a sign of life is written down.
const NOTE_EVERY: Duration = Duration::from_secs(30);
/// A connection that lasted this long starts the back-off anew.
const STEADY: Duration = Duration::from_mins(2);

/// The state of one connection.
struct Connection<'a> {
    bridge: &'a Bridge,
    ended: CancellationToken,
    /// Until then the cursor stays, so that a crash leaves the gap to be read again.
    is_caught_up: AtomicBool,
    flaw: OnceLock<String>,
}

pub(super) fn run(bridge: &Bridge) {
    let mut backoff = Backoff::default();
    while !bridge.stop.is_cancelled() {
        let began = Instant::now();
        let ended = listen(bridge);
        if began.elapsed() > STEADY {
            backoff = Backoff::default();
        }
        // A new connection that the service has asked for is no failure, but gets a pause too.
        let trouble = ended.map_or_else(|trouble| report(bridge, trouble), |()| Trouble::Failed(String::new()));
        backoff::sleep(backoff.after(&trouble), &bridge.stop);
    }
}

fn report(bridge: &Bridge, trouble: Trouble) -> Trouble {
    if !bridge.stop.is_cancelled() && !matches!(trouble, Trouble::Stopped) {
        tracing::warn!(%trouble, "a chat bridge cannot listen");
        bridge.session.cannot_listen(trouble.to_string()).ok();
    }
    trouble
}

fn listen(bridge: &Bridge) -> Result<(), Trouble> {
    let connection =
        &Connection { bridge, ended: bridge.stop.child_token(), is_caught_up: false.into(), flaw: OnceLock::new() };
    let mut noted_at = Instant::now();
    thread::scope(|scope| {
        let _end = connection.ended.clone().drop_guard();
        bridge.bot.listen(&mut |heard| {
            if bridge.stop.is_cancelled() {
                return Err(Trouble::Stopped);
            }
            match heard {
                // Beside the connection, which would be dropped if it were left unanswered meanwhile.
                Heard::Connected => _ = scope.spawn(|| connection.catch_up()),
                Heard::Alive if noted_at.elapsed() > NOTE_EVERY => {
                    connection.note_heard()?;
                    noted_at = Instant::now();
                }
                Heard::Alive | Heard::Silence => {}
                Heard::Flaw(flaw) => bridge.session.cannot_listen(connection.flaw.get_or_init(|| flaw).clone())?,
                Heard::Message(message) => receive(bridge, &message)?,
                Heard::Press(press) => return Ok(bridge.session.press(&press)?),
            }
            Ok(true)
        })
    })
}

fn receive(bridge: &Bridge, message: &Message) -> crate::Result<()> {
    if message.reply_to.is_some() || message.thread.is_some() {
        drop(bridge.posting.lock());
    }
    match slash::find(&message.text).filter(|_| !message.author.is_bot) {
        Some(call) => slash::start(bridge, message, call),
        None => bridge.session.receive(message),
    }
}

impl Connection<'_> {
    fn note_heard(&self) -> crate::Result<()> {
        if self.is_caught_up.load(Ordering::Acquire) {
            self.bridge.session.heard()?;
        }
        self.flaw.get().map_or(Ok(()), |flaw| self.bridge.session.cannot_listen(flaw.clone()))
    }

    fn catch_up(&self) {
        let mut backoff = Backoff::default();
        while let Err(trouble) = self.read_gap() {
            if self.ended.is_cancelled() {
                return;
            }
            backoff::sleep(backoff.after(&report(self.bridge, trouble)), &self.ended);
        }
    }

    fn read_gap(&self) -> Result<(), Trouble> {
        let gap = self.bridge.session.gap()?;
        let mut missed = Vec::new();
        for thread in [None].into_iter().chain(gap.threads.iter().map(|thread| Some(thread.as_str()))) {
            loop {
                if self.ended.is_cancelled() {
                    return Err(Trouble::Stopped);
                }
                match self.bridge.bot.history(thread, gap.since) {
                    Err(Trouble::RateLimited(pause)) => backoff::sleep(pause, &self.ended),
                    // It has been deleted, or was never started.
                    Err(Trouble::Refused(_)) if thread.is_some() => break,
                    found => break missed.extend(found?),
                }
            }
        }
        missed.sort_by_key(|message| message.sent_at);
        missed.iter().try_for_each(|message| receive(self.bridge, message))?;
        if !self.ended.is_cancelled() {
            self.is_caught_up.store(true, Ordering::Release);
            self.note_heard()?;
        }
        Ok(())
    }
}
