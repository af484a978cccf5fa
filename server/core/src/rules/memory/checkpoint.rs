//! Saving checkpoints, and finding them again.

use ekiden_schemas::{
    BoardName, CheckpointId, Code, NextStep,
    event::Change,
    memory::{Added, Checkpoint, CheckpointRow, HandedOff, Handoff},
    text,
};

use super::{handoff_file, relevance, standing};
use crate::{
    Result,
    model::{CheckpointRecord, Notes, RepositoryState, Role},
    rules::{
        common::{boards, holders, paging},
        context::{Ctx, ReadCtx},
        runs::sessions,
    },
    store::CheckpointOf,
};

const PAGE: u32 = 30;
const MAX_FOUND_ITEMS: usize = 50;

/// What a `checkpoint` call did.
#[derive(Debug)]
pub struct Outcome {
    /// None when the call had no title.
    pub record: Option<CheckpointRecord>,
    pub is_new: bool,
    pub standing: Vec<Added>,
}

pub fn save(ctx: &Ctx, asked: Checkpoint, repository: Option<RepositoryState>) -> Result<Outcome> {
    // A worker token's checkpoint is found only by its card.
    let held = if ctx.caller.role == Role::RemoteWorker { holders::only_held(ctx)? } else { None };
    let card = asked.task_id.or(ctx.caller.card).or(held).map(|id| ctx.card(id)).transpose()?;
    let board = boards::for_writing(ctx, card.as_ref().map(|card| &card.board).or(asked.board.as_ref()))?.slug;
    card.as_ref().map(|card| holders::verified_holder(ctx, card, None)).transpose()?;
    let mut notes = Notes::from(asked.notes);
    notes.title = text::filled(notes.title).map(|title| title.trim().to_owned());
    let shared = !matches!(ctx.caller.role, Role::Leaf | Role::Orchestrator | Role::RemoteWorker);
    let has_items = count(notes.decisions.as_ref()) + count(notes.rejected.as_ref()) + count(notes.rules.as_ref()) > 0;
    if has_items && !shared {
        ctx.warn("Your decisions, rejections and rules do not stand on the board. Put them in your summary too.");
    }
    let add_standing = || if shared { standing::add(ctx, &board, &notes) } else { Ok(Vec::new()) };

    let Some(title) = &notes.title else {
        if !has_items {
            return Err(Code::Invalid.because(
                "Give a `title` such as \"feat(cart): keep carts\" to save a checkpoint, or `decisions`, `rejected` or \
                 `rules` to record only those.",
            ));
        }
        if notes.goal.is_some() || notes.changes.is_some() || notes.next_steps.is_some() {
            ctx.warn("With no `title`, only decisions, rejections and rules were kept. Add one to save the rest.");
        }
        return Ok(Outcome { record: None, is_new: false, standing: add_standing()? });
    };
    if title.contains('\n') || git_conventional::Commit::parse(title).is_err() {
        return Err(Code::Invalid.because(format!(
            "`title` must be a Conventional Commits header, such as \"feat(cart): keep carts\" or \"fix: retry mail\", \
             and is {:?}. Nothing was saved.",
            text::headline(title)
        )).next(NextStep::new("Call checkpoint again.", "Run the command again with such a title.")));
    }
    // A run's checkpoint is read by whoever next works on the card that it names.
    let card = card.map(|card| card.id).filter(|id| ctx.caller.run().is_none() || ctx.caller.card == Some(*id));
    let latest = ctx.tx.latest_checkpoint(&board, &CheckpointOf::Owner(&ctx.caller.owner))?;
    if let Some(latest) = latest.filter(|latest| latest.notes == notes && latest.card == card) {
        return Ok(Outcome { record: Some(latest), is_new: false, standing: Vec::new() });
    }
    let standing = add_standing()?;
    let record = CheckpointRecord {
        id: ctx.tx.fresh_checkpoint_id()?,
        board,
        card,
        owner: ctx.caller.owner.clone(),
        shared,
        folder: ctx.location.checkout.clone().or_else(|| ctx.location.folder.clone()),
        created_by: ctx.caller.name.clone(),
        created_at: ctx.now,
        repository,
        notes,
    };
    ctx.tx.insert_checkpoint(&record)?;
    let complete = missing(&record.notes).is_empty();
    if complete {
        sessions::note_checkpoint(ctx)?;
    }
    let change = Change::Checkpointed { checkpoint_id: record.id, complete };
    ctx.log(Some(&record.board), record.card, ctx.caller.run(), &change)?;
    Ok(Outcome { record: Some(record), is_new: true, standing })
}

fn count<T>(list: Option<&Vec<T>>) -> usize {
    list.map_or(0, Vec::len)
}

/// The fields that a complete unit of work has and these notes lack.
pub fn missing(notes: &Notes) -> Vec<String> {
    let says = |list: &Option<Vec<String>>| list.iter().flatten().any(|item| !item.trim().is_empty());
    let fields = [
        ("goal", notes.goal.as_ref().is_some_and(|goal| !goal.trim().is_empty())),
        ("changes", says(&notes.changes) || count(notes.decisions.as_ref()) > 0),
        ("verification", says(&notes.verification)),
        ("next_steps", says(&notes.next_steps)),
        ("risks", notes.risks.is_some()),
        ("open_questions", notes.open_questions.is_some()),
    ];
    fields.into_iter().filter(|(_, is_stated)| !is_stated).map(|(name, _)| name.to_owned()).collect()
}

/// Newest first, and with a `query`, only those that hold its every word, and the standing items that do.
pub fn list(ctx: &ReadCtx, asked: &Handoff) -> Result<HandedOff> {
    let board = boards::current(ctx, asked.board.as_ref())?.slug;
    let (words, before) = (paging::search_words(asked.query.as_deref())?, paging::before(asked.cursor.as_deref())?);
    let (mut found, total) =
        ctx.tx.recent_checkpoints(&board, &ctx.caller.owner, words.as_deref(), before, PAGE + 1)?;
    let next_cursor = paging::cut_page(&mut found, PAGE, |(_, place)| place.to_string());
    let row = |(record, _): (CheckpointRecord, i64)| CheckpointRow {
        checkpoint_id: record.id,
        complete: missing(&record.notes).is_empty(),
        title: record.notes.title.unwrap_or_default(),
        created_by: record.created_by,
        created_at: record.created_at,
        task_id: record.card,
    };
    let query = words.filter(|_| asked.cursor.is_none());
    let mut items = query.map(|query| relevance::search(ctx, &board, &query)).transpose()?.unwrap_or_default();
    let more_items = items.split_off(items.len().min(MAX_FOUND_ITEMS)).len() as u64;
    Ok(HandedOff::Checkpoints {
        board,
        items,
        more_items,
        total,
        checkpoints: found.into_iter().map(row).collect(),
        next_cursor,
    })
}

/// One handoff, by default the board's latest.
pub fn show(ctx: &ReadCtx, asked: &Handoff) -> Result<HandedOff> {
    let found = match asked.checkpoint_id {
        Some(id) => ctx.tx.checkpoint(id)?,
        None => ctx.tx.latest_checkpoint(&boards::current(ctx, asked.board.as_ref())?.slug, &CheckpointOf::Board)?,
    };
    let record = found.filter(|record| ctx.caller.sees(&record.board)).ok_or_else(|| {
        let which = asked.checkpoint_id.as_ref().map_or("yet".to_owned(), CheckpointId::to_string);
        Code::NotFound
            .because(format!("There is no checkpoint {which}."))
            .next(NextStep::new("Call handoff with action list to see them.", "`ekiden handoff list` shows them."))
    })?;
    let path = ctx.home.handoff(&record.board, record.id);
    Ok(HandedOff::Markdown { checkpoint_id: record.id, path, markdown: handoff_file::render(&record) })
}

/// The latest checkpoint of the first in `search` that has one.
pub fn latest<'a>(
    ctx: &ReadCtx,
    board: &BoardName,
    search: impl IntoIterator<Item = CheckpointOf<'a>>,
) -> Result<Option<CheckpointRecord>> {
    search.into_iter().find_map(|whose| ctx.tx.latest_checkpoint(board, &whose).transpose()).transpose()
}
