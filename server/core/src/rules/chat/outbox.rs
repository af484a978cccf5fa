//! The posts that wait for the service, in order.

use ekiden_schemas::{EventId, TaskId, chat::Post, config::Chat, text};

use super::{asks, mirror, split, state};
use crate::{
    Result,
    model::{Ask, ChatPost, Destination},
    rules::context::{Ctx, ReadCtx},
};

/// The cursor is moved past this many events even if none is for the chat, so that they are not searched again.
const SKIPPED_EVENTS: i64 = 500;
const GIVE_UP_AFTER: u64 = 7 * 24 * 3600;

/// What a post says, and where.
pub(super) struct Draft {
    pub(super) card: Option<TaskId>,
    pub(super) destination: Destination,
    pub(super) text: String,
    pub(super) ask: Option<Ask>,
    pub(super) event: Option<EventId>,
}

/// The next post to send.
pub struct Due {
    pub id: i64,
    pub post: Post,
    /// The thread that has to be opened for it first.
    pub new_thread: Option<NewThread>,
    /// Whether it is dropped if there can be no thread.
    pub needs_thread: bool,
}

pub struct NewThread {
    pub card: TaskId,
    pub title: String,
    /// The channel's message from which it can start.
    pub root: Option<String>,
}

impl Draft {
    pub(super) fn new(card: Option<TaskId>, destination: Destination, text: String) -> Self {
        Self { card, destination, text, ask: None, event: None }
    }
}

/// Gives the id of the last part. Only that has buttons, so they come below all that they approve.
pub(super) fn add(ctx: &Ctx, chat: &Chat, draft: Draft) -> Result<Option<i64>> {
    let Draft { card, destination, text, ask, event } = draft;
    // A secret that was split in two would not be found by the store.
    let text = visible(&ctx.tx.mask().apply(&text));
    let parts = split::parts(&text);
    let mut last = None;
    for (number, part) in (1..).zip(&parts) {
        let post = ChatPost {
            id: 0,
            card,
            destination: destination.clone(),
            text: (*part).to_owned(),
            ask: ask.clone().filter(|ask| number == parts.len() || *ask == Ask::Answer),
            event,
            created_at: ctx.now,
            is_tried: false,
        };
        last = Some(ctx.tx.insert_post(&chat.key(), &chat.board, &post)?);
    }
    Ok(last)
}

/// Spells out the characters that would hide or reorder what a person approves.
fn visible(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.replace("\r\n", "\n").chars() {
        let reorders = matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if reorders || (c.is_control() && c != '\n' && c != '\t') {
            shown.extend(c.escape_default());
        } else {
            shown.push(c);
        }
    }
    shown
}

/// Whether [`take_next`] has anything to do. It spares a write at most commits.
pub fn has_work(ctx: &ReadCtx, chat: &Chat) -> Result<bool> {
    let Some(state) = ctx.tx.bridge(&chat.key())? else { return Ok(false) };
    Ok(ctx.tx.next_post(&chat.key())?.is_some()
        || ctx.tx.last_event_id()?.0 - state.last_event.0 > SKIPPED_EVENTS
        || ctx.tx.has_event_for_chat(&chat.board, state.last_event)?)
}

/// Turns new events into posts, and gives the oldest post, which is marked as tried.
pub fn take_next(ctx: &Ctx, chat: &Chat) -> Result<Option<Due>> {
    mirror::catch_up(ctx, chat, mirror::Comments::Mirror)?;
    let key = chat.key();
    while let Some(post) = ctx.tx.next_post(&key)? {
        if ctx.now.since(post.created_at) > GIVE_UP_AFTER {
            ctx.tx.delete_post(post.id)?;
            continue;
        }
        let (mut thread, mut new_thread) = (None, None);
        match (&post.destination, post.card) {
            (Destination::Thread(id), _) => thread = Some(id.clone()),
            (Destination::CardThread | Destination::CardThreadOnly, Some(card)) => {
                thread = ctx.tx.thread_of_card(&key, card)?;
                if thread.is_none() {
                    let title = format!("{card} {}", text::headline(&ctx.card(card)?.title));
                    new_thread = Some(NewThread { card, title, root: ctx.tx.channel_message_of(&key, card)? });
                }
            }
            _ => {}
        }
        ctx.tx.mark_post_tried(post.id)?;
        return Ok(Some(Due {
            id: post.id,
            new_thread,
            needs_thread: post.destination == Destination::CardThreadOnly,
            post: Post {
                key: format!("ekiden-{}", post.id),
                thread,
                buttons: asks::buttons(&post),
                tried_since: post.is_tried.then_some(post.created_at),
                text: post.text,
            },
        }));
    }
    Ok(None)
}

pub fn thread_opened(ctx: &Ctx, chat: &Chat, card: TaskId, thread: &str) -> Result<()> {
    // The card may have been deleted meanwhile.
    let Some(card) = ctx.tx.card(card)? else { return Ok(()) };
    ctx.tx.save_chat_thread(&chat.key(), &chat.board, thread, Some(card.id), ctx.now)
}

/// The card's next post opens another.
pub fn thread_lost(ctx: &Ctx, chat: &Chat, thread: &str) -> Result<()> {
    ctx.tx.forget_chat_thread(&chat.key(), thread)
}

/// Takes a post out of the outbox. `message` is the service's id for it, and `flaw` what went wrong on the way.
pub fn finish(ctx: &Ctx, chat: &Chat, id: i64, message: Option<&str>, flaw: Option<String>) -> Result<()> {
    message.map_or_else(|| ctx.tx.delete_post(id), |message| ctx.tx.mark_post_sent(id, message))?;
    state::set_send_failure(ctx, chat, flaw)
}
