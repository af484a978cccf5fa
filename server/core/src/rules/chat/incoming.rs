//! Who is heard in a chat, and what their messages and presses do.

use ekiden_schemas::{
    Refusal, TaskId, Thread,
    chat::{Author, Message, Press},
    config::{Chat, ChatKind},
    kanban::AddComment,
    text,
};

use super::{
    asks,
    mirror::{self, Comments},
    outbox::{self, Draft},
};
use crate::{
    Result,
    model::{Caller, ChatPost, Destination, Owner},
    rules::{
        board::threads,
        context::{Ctx, ReadCtx},
    },
};

const CUT_SHORT: &str = "The server stopped during a command. See whether it took effect before you repeat it.";

/// Where a message was written.
struct Place {
    card: Option<TaskId>,
    /// Our post that it replies to, or whose thread it is in.
    post: Option<ChatPost>,
    /// Where an answer goes.
    destination: Destination,
}

/// The caller that an author is: a person, an agent, or for anyone who is on no list, nobody.
pub fn caller(chat: &Chat, author: &Author) -> Option<Caller> {
    let list = if author.is_bot { &chat.allowed_bots } else { &chat.allowed_users };
    list.iter().find(|id| id.to_string() == author.id)?;
    // Its owner chooses the name, so it is kept from passing for a profile or for a line of a prompt.
    let name: String = author.name.chars().filter(|c| c.is_alphanumeric() || "-_.".contains(*c)).take(32).collect();
    let name = format!("{}:{}", chat.kind, if name.is_empty() { author.id.clone() } else { text::fold(&name) });
    let mut caller = if author.is_bot { Caller::agent(&name, None) } else { Caller::person(&name) };
    caller.owner = Owner::Local(format!("{}:{}", chat.kind, author.id));
    caller.boards = vec![chat.board.clone()];
    caller.remote = true;
    caller.lineage.in_board_folder_only = author.is_bot;
    Some(caller)
}

/// None if it is outside the channel and its threads.
fn place(ctx: &ReadCtx, chat: &Chat, message: &Message) -> Result<Option<Place>> {
    let key = chat.key();
    let sent_as = |id: &Option<String>| id.as_ref().map(|id| ctx.tx.post_sent_as(&key, id)).transpose();
    let of_thread = message.thread.as_ref().map(|id| ctx.tx.card_of_thread(&key, id)).transpose()?.flatten();
    let root = sent_as(&message.thread)?.flatten();
    let is_own_thread = chat.kind == ChatKind::Discord && (of_thread.is_some() || root.is_some());
    if message.channel != chat.channel.to_string() && !is_own_thread {
        return Ok(None);
    }
    let post = sent_as(&message.reply_to)?.flatten().or(root.filter(|_| of_thread.is_none()));
    Ok(Some(Place {
        card: of_thread.or(post.as_ref().and_then(|post| post.card)),
        post,
        destination: message.thread.clone().map_or(Destination::Channel, Destination::Thread),
    }))
}

/// Marks a message as read, and gives its place unless it is a repeat or not for us.
fn accept(ctx: &Ctx, chat: &Chat, message: &Message) -> Result<Option<Place>> {
    mirror::catch_up(ctx, chat, Comments::Mirror)?;
    let Some(place) = place(ctx, chat, message)? else { return Ok(None) };
    let key = chat.key();
    if !ctx.tx.mark_read(&key, &chat.board, &message.id, ctx.now)? {
        return Ok(None);
    }
    if let Some(thread) = &message.thread {
        ctx.tx.save_chat_thread(&key, &chat.board, thread, ctx.tx.card_of_thread(&key, thread)?, ctx.now)?;
    }
    Ok(Some(place))
}

/// Takes a message as the answer that a card waits for, or else as a comment.
pub fn message(ctx: &Ctx, chat: &Chat, message: &Message) -> Result<()> {
    let Some(place) = accept(ctx, chat, message)? else { return Ok(()) };
    let words = ctx.tx.mask().apply(message.text.trim());
    if words.is_empty() {
        return Ok(());
    }
    let is_person = ctx.caller.is_person();
    let names_profile = threads::names_profile(ctx, &words);
    let asked = match (&place.post, place.card) {
        _ if !is_person || names_profile => None,
        (Some(post), _) => Some(post.clone()),
        // What was written before a question is no answer to it.
        (None, Some(card)) => ctx.tx.last_ask(&chat.key(), card)?.filter(|post| post.created_at <= message.sent_at),
        (None, None) => None,
    };
    let answered = asked.map(|post| asks::answer(ctx, &post, &words)).transpose()?.flatten();
    let mut is_for_us = answered.is_some() || names_profile;
    if answered.is_none() {
        let needs_no_mention = is_person && place.card.is_none() && (!chat.require_mention || place.post.is_some());
        let is_for_orchestrator = !names_profile && (message.mentions_bot || needs_no_mention);
        is_for_us |= is_for_orchestrator;
        let body =
            if is_for_orchestrator { format!("@{} {words}", ctx.config.kanban.orchestrator_profile) } else { words };
        let task_id = Some(Thread::from(place.card));
        threads::comment(ctx, AddComment { task_id, body, idempotency_key: None, board: Some(chat.board.clone()) })?;
    }
    let warnings = ctx.effects.take_warnings();
    // A bot is never answered, since it might answer that.
    if is_person && is_for_us {
        let lines: Vec<_> = answered.into_iter().chain(warnings).collect();
        outbox::add(ctx, chat, Draft::new(place.card, place.destination, lines.join("\n")))?;
    }
    mirror::catch_up(ctx, chat, Comments::Skip)
}

/// Marks a message that could not be acted on as read, and tells its author why.
pub fn refuse_message(ctx: &Ctx, chat: &Chat, message: &Message, refusal: &Refusal) -> Result<()> {
    if let Some(place) = accept(ctx, chat, message)?.filter(|_| ctx.caller.is_person()) {
        outbox::add(ctx, chat, Draft::new(place.card, place.destination, refusal.words(ctx.reader)))?;
    }
    Ok(())
}

/// Marks a slash command as read, and gives the id to [finish](finish_command) it with, unless it is not to be run.
///
/// A command is no one transaction, so it is run at most once, and a post is held that says so if it never ends.
pub fn begin_command(ctx: &Ctx, chat: &Chat, message: &Message) -> Result<Option<i64>> {
    let Some(place) = accept(ctx, chat, message)?.filter(|_| ctx.caller.is_person()) else { return Ok(None) };
    let id = outbox::add(ctx, chat, Draft::new(None, place.destination, CUT_SHORT.to_owned()))?;
    id.map(|id| ctx.tx.hold_post(id).map(|()| id)).transpose()
}

pub fn finish_command(ctx: &Ctx, chat: &Chat, id: i64, output: &str) -> Result<()> {
    let Some(held) = ctx.tx.post(&chat.key(), id)? else { return Ok(()) };
    ctx.tx.delete_post(id)?;
    let text = text::head(&ctx.tx.mask().apply(output), mirror::MAX_CHARS).into_owned();
    outbox::add(ctx, chat, Draft::new(None, held.destination, text)).map(drop)
}

/// Marks a press as read, and gives its post and choice if that is still open.
fn accept_press(ctx: &Ctx, chat: &Chat, press: &Press) -> Result<Option<(ChatPost, bool)>> {
    mirror::catch_up(ctx, chat, Comments::Mirror)?;
    let Some((id, is_yes)) = asks::read_button(&press.data).filter(|_| ctx.caller.is_person()) else { return Ok(None) };
    let Some(post) = ctx.tx.post(&chat.key(), id)? else { return Ok(None) };
    let is_new = ctx.tx.mark_read(&chat.key(), &chat.board, &format!("press {}", press.id), ctx.now)?;
    Ok((is_new && asks::is_open(ctx, &post)?).then_some((post, is_yes)))
}

/// Tells whether the press did anything.
pub fn press(ctx: &Ctx, chat: &Chat, press: &Press) -> Result<bool> {
    let Some((post, is_yes)) = accept_press(ctx, chat, press)? else { return Ok(false) };
    let Some(outcome) = asks::press(ctx, &post, is_yes)? else { return Ok(false) };
    let lines: Vec<_> = [outcome.text].into_iter().chain(ctx.effects.take_warnings()).collect();
    let is_detail = post.card.is_some() && outcome.ask.is_none();
    let destination = if is_detail { Destination::CardThread } else { Destination::Channel };
    let draft = Draft { ask: outcome.ask, event: post.event, ..Draft::new(post.card, destination, lines.join("\n")) };
    outbox::add(ctx, chat, draft).map(|_| true)
}

/// Says why a press could not be carried out.
pub fn refuse_press(ctx: &Ctx, chat: &Chat, press: &Press, refusal: &Refusal) -> Result<()> {
    if let Some((post, _)) = accept_press(ctx, chat, press)? {
        outbox::add(ctx, chat, Draft::new(post.card, Destination::Channel, refusal.words(ctx.reader)))?;
    }
    Ok(())
}
