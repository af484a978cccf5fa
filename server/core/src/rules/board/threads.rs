//! Comments, whom they wake, and the brake that keeps agents from waking each other for ever.

use ekiden_schemas::{
    BoardName, Code, Thread,
    card::Comment,
    event::Change,
    kanban::{AddComment, Commented},
    run::RunStatus,
    text,
};

use super::{
    message::{self, Message},
    news,
};
use crate::{
    Result,
    model::{AgentRun, Card, Role, RunRecord, RunState, ThreadState},
    rules::{
        common::{boards, holders, next_step, profiles, tree},
        context::{Ctx, ReadCtx},
        runs::outcome,
    },
    store::KeySpace,
};

/// From this message of one exchange on, the main channel advises a card.
const LONG_EXCHANGE: u32 = 5;
/// A pause this long ends an exchange. It does not release the brake.
const QUIET_SECONDS: u64 = 3600;

pub fn comment(ctx: &Ctx, asked: AddComment) -> Result<Commented> {
    let (board, card) = match thread(ctx, asked.task_id)? {
        Some(card) => (card.board.clone(), Some(card)),
        None => (boards::for_writing(ctx, asked.board.as_ref())?.slug, None),
    };
    let key = asked.idempotency_key.as_deref();
    if let Some(earlier) = ctx.tx.earlier_answer::<Commented>(&board, KeySpace::of::<AddComment>(), key)? {
        return Ok(Commented { created: false, ..earlier });
    }
    let task_id = Thread::from(card.as_ref().map(|card| card.id));
    let message = Message::parse(&asked.body, &profiles::names(ctx));
    let comment_id = record(ctx, &board, card.as_ref(), asked.body)?;

    let mut state = ctx.tx.thread_state(&board, task_id)?;
    if card.is_none() && state.messages >= LONG_EXCHANGE {
        ctx.warn(ctx.advise("This exchange is getting long for the main channel.", &next_step::create_card()));
    }
    let woke = wake(ctx, &board, card.as_ref(), &message, &mut state)?;
    let commented = Commented { task_id, comment_id, created: true, woke };
    ctx.tx.save_answer(&board, KeySpace::of::<AddComment>(), key, &commented)?;
    Ok(commented)
}

/// The card whose thread is meant, or none for the main channel, which is the default of a profile woken there.
pub(super) fn thread(ctx: &ReadCtx, named: Option<Thread>) -> Result<Option<Card>> {
    match named {
        Some(Thread::Main) => Ok(None),
        None if ctx.caller.role == Role::Adviser && ctx.caller.card.is_none() => Ok(None),
        _ => holders::card_to_read(ctx, named.and_then(Thread::card)).map(Some),
    }
}

pub(crate) fn names_profile(ctx: &ReadCtx, body: &str) -> bool {
    Message::parse(body, &profiles::names(ctx)).mentions.iter().any(|name| profiles::exists(ctx, name))
}

/// Whether a comment's prefix says that it is neither a request nor a result.
pub(crate) fn is_chatter(body: &str) -> bool {
    message::prefix(&text::fold(body)).is_some_and(|prefix| ["progress", "작업진행", "ack"].contains(&prefix.as_str()))
}

/// Adds a comment that wakes nobody, and tells the card's holder of it.
pub fn record(ctx: &Ctx, board: &BoardName, card: Option<&Card>, body: String) -> Result<i64> {
    let thread = Thread::from(card.map(|card| card.id));
    let comment = Comment { id: 0, author: ctx.caller.name.clone(), body, created_at: ctx.now };
    let comment_id = ctx.tx.insert_comment(board, thread, &comment)?;
    match card {
        Some(card) => ctx.log_card(card, &Change::Commented { comment_id })?,
        None => ctx.log_board(Some(board), &Change::Commented { comment_id })?,
    }

    let mut state = if ctx.caller.is_person() { ThreadState::default() } else { ctx.tx.thread_state(board, thread)? };
    state.messages = if ctx.now.since(state.last_at) > QUIET_SECONDS { 1 } else { state.messages.saturating_add(1) };
    state.last_at = ctx.now;
    ctx.tx.save_thread_state(board, thread, &state)?;

    if let Some(mut run) = ctx.own_run()?.filter(|run| run.card == thread.card())
        && let RunState::Reply { has_commented, .. } = &mut run.state
    {
        *has_commented = true;
        ctx.tx.save_run(&run)?;
    }
    let text = format!("{} commented on {thread}: {}", comment.author, text::head(&comment.body, 2000));
    card.map_or(Ok(()), |card| news::tell(ctx, card, &text))?;
    Ok(comment_id)
}

fn wake(
    ctx: &Ctx,
    board: &BoardName,
    card: Option<&Card>,
    message: &Message,
    state: &mut ThreadState,
) -> Result<Vec<String>> {
    let thread = Thread::from(card.map(|card| card.id));
    let is_person = ctx.caller.is_person();
    let mut names = message.mentions.clone();
    let names_nobody = !names.iter().any(|name| profiles::exists(ctx, name));
    if names_nobody && is_person && !ctx.config.threads.require_mention {
        names.push(ctx.config.kanban.orchestrator_profile.clone());
    }
    let mut woke = Vec::new();
    for name in names {
        let limit = ctx.config.threads.max_bot_exchanges;
        let queued = if let Some(reason) = cannot_wake(ctx, &name, message) {
            Err(Code::Invalid.because(reason))
        } else if !is_person && state.wakes >= limit {
            if !std::mem::replace(&mut state.braked, true) {
                let change = Change::LoopBraked { exchanges: state.wakes };
                card.map_or_else(|| ctx.log_board(Some(board), &change), |card| ctx.log_card(card, &change))?;
            }
            Err(Code::Limit
                .because(format!("Agents have woken others {limit} times here. A person must comment first.")))
        } else {
            queue_reply(ctx, board, thread, &name)
        };
        match queued {
            Ok(()) => {
                state.wakes += u32::from(!is_person);
                woke.push(name);
            }
            Err(refusal) if refusal.code() == Code::Internal => return Err(refusal),
            Err(refusal) => {
                ctx.warn(format!("@{} was not woken. {}", text::headline(&name), refusal.words(ctx.reader)));
            }
        }
        ctx.tx.save_thread_state(board, thread, state)?;
    }
    Ok(woke)
}

fn cannot_wake(ctx: &ReadCtx, name: &str, message: &Message) -> Option<&'static str> {
    match ctx.caller.role {
        Role::RemoteWorker => Some("A worker token wakes nobody."),
        _ if !profiles::exists(ctx, name) => Some("No profile has that name; `ekiden profiles list` shows them."),
        _ if ctx.caller.run().is_some() && name == ctx.caller.name => Some("A profile does not wake itself."),
        Role::Person => None,
        _ if !message.asks => Some("An agent wakes another only with the prefix [request] or [question]."),
        _ => None,
    }
}

fn queue_reply(ctx: &Ctx, board: &BoardName, thread: Thread, profile: &str) -> Result<()> {
    let agent = AgentRun::new(profiles::resolve(ctx, profile, &ctx.caller.lineage)?, None);
    let mut run =
        RunRecord::new(RunState::Reply { agent, has_commented: false }, board.clone(), thread.card(), ctx.caller);
    // One that has not started will read this comment too.
    let is_same = |other: &RunRecord| {
        (other.kind(), other.status, &other.board, other.card, &other.profile, &other.lineage)
            == (run.kind(), RunStatus::Queued, &run.board, run.card, &run.profile, &run.lineage)
    };
    if ctx.tx.active_runs()?.iter().any(is_same) {
        return Ok(());
    }
    tree::reserve(ctx, 1)?;
    outcome::queue(ctx, &mut run, None)
}
