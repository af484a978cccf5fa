//! Reading cards. Nothing here writes.

use ekiden_schemas::{
    Code, TaskId, Thread,
    card::Status,
    kanban::{List, Listed, Show, Shown, Waited},
    run::RunKind,
};

use super::{boards, brief, review, threads};
use crate::{
    Result,
    ctx::Ctx,
    model::Card,
    runs::dispatch,
    store::{Filter, Place},
    text,
};

pub(crate) fn show(ctx: &Ctx, asked: &Show) -> Result<Shown> {
    let Some(card) = threads::thread(ctx, asked.task_id)? else {
        let board = boards::current(ctx, asked.board.as_ref())?.slug;
        return Ok(Shown { comments: ctx.tx.comments(&board, Thread::Main, u32::MAX)?, ..Shown::default() });
    };
    let is_attempt = |kind| matches!(kind, RunKind::Claim | RunKind::Work | RunKind::Review | RunKind::Decompose);
    Ok(Shown {
        task: Some(card.to_task(ctx.tx.body(card.id)?)),
        waiting: waiting(ctx, &card)?,
        parents: ctx.tx.parents(card.id)?,
        children: ctx.tx.children(card.id)?,
        last_gate: card.state.gate.clone(),
        worker_context: brief::context(ctx, &card)?,
        comments: ctx.tx.comments(&card.board, Thread::Card(card.id), u32::MAX)?,
        runs: ctx.tx.runs_of_card(card.id)?.into_iter().filter(|run| is_attempt(run.kind)).map(Into::into).collect(),
        events: ctx.tx.latest_events(card.id, 50)?,
    })
}

/// Why a card is not being worked on, unless it is, or is finished.
pub(super) fn waiting(ctx: &Ctx, card: &Card) -> Result<Option<String>> {
    let holder = card.current_run.map(|id| ctx.run(id)).transpose()?;
    Ok(Some(match (card.status, holder) {
        (_, Some(run)) if run.kind == RunKind::Land => "It has passed its gate, and is being landed.".to_owned(),
        (_, Some(run)) if run.kind == RunKind::Review => format!("`{}` is reviewing it.", run.profile),
        (_, Some(run)) if run.kind == RunKind::Decompose => format!("`{}` is decomposing it.", run.profile),
        (Status::Running | Status::Done | Status::Archived, _) => return Ok(None),
        (Status::Blocked, _) => {
            let reason = card.state.stop.as_ref().map_or("", |stop| stop.reason.as_str());
            format!("It is blocked until kanban_unblock: {}", text::head(reason, 4000))
        }
        (Status::Todo, _) => {
            let parent = |id| ctx.card(id).map(|parent| format!("{id} ({})", parent.status));
            let parents = ctx.tx.open_parents(card.id)?.into_iter().map(parent).collect::<Result<Vec<_>>>()?;
            format!("It waits for its parents: {}.", text::list(parents))
        }
        (Status::Scheduled, _) => match card.due_at {
            Some(at) => format!("It starts at {}.", text::time(at)),
            None => "It is scheduled with no time, and waits for kanban_unblock.".to_owned(),
        },
        (Status::Triage | Status::Ready | Status::Review, _) => dispatch::why_waiting(ctx, card)?,
    }))
}

/// A sentence on where a card stands, for a refusal.
pub(super) fn standing(ctx: &Ctx, card: &Card) -> Result<String> {
    Ok(match (waiting(ctx, card)?, card.current_run) {
        (Some(waiting), _) => waiting,
        (None, Some(run)) => format!("{} holds it, as run {run}.", ctx.run(run)?.profile),
        (None, None) => format!("It is {}; kanban_update with status todo reopens it.", card.status),
    })
}

pub(crate) fn list(ctx: &Ctx, asked: List) -> Result<Listed> {
    let board = boards::current(ctx, asked.board.as_ref())?.slug;
    let limit = page_size(asked.limit)?;
    let folded = |given: Option<String>| text::filled(given).map(|given| text::fold(given.trim()));
    let filter = Filter {
        assignee: folded(asked.assignee),
        tenant: asked.tenant,
        label: folded(asked.label),
        words: search_words(asked.query.as_deref())?,
        order: asked.order.unwrap_or_default(),
    };
    let after = asked.cursor.map(|cursor| -> Result<Place> {
        let (rank, seq) = cursor.split_once('.').ok_or_else(bad_cursor)?;
        Ok(Place { rank: rank.parse().map_err(|_| bad_cursor())?, seq: seq.parse().map_err(|_| bad_cursor())? })
    });

    let mut counts = ctx.tx.counts(&board, &filter)?;
    if asked.include_archived != Some(true) && asked.status != Some(Status::Archived) {
        counts.remove(&Status::Archived);
    }
    let statuses: Vec<_> =
        counts.keys().copied().filter(|status| asked.status.is_none_or(|only| only == *status)).collect();
    let mut rows = ctx.tx.rows(&board, &statuses, &filter, after.transpose()?, limit + 1)?;
    let next_cursor = cut_page(&mut rows, limit, |(_, place)| format!("{}.{}", place.rank, place.seq));
    let total = statuses.iter().map(|status| counts[status]).sum();
    let (count, truncated) = (rows.len() as u64, next_cursor.is_some());
    Ok(Listed {
        board,
        total,
        counts,
        count,
        truncated,
        tasks: rows.into_iter().map(|(row, _)| row).collect(),
        next_cursor,
    })
}

/// The cards' rows, and whether none of them will move again without a person.
pub(crate) fn settled(ctx: &Ctx, ids: &[TaskId]) -> Result<Waited> {
    let mut waited = Waited { settled: true, tasks: Vec::new() };
    for id in ids {
        let card = ctx.card(*id)?;
        waited.settled &= match card.status {
            Status::Done | Status::Blocked | Status::Archived => true,
            Status::Review => review::reviewing_profile(ctx.config, &card).is_none(),
            _ => false,
        };
        waited.tasks.extend(ctx.tx.row(*id)?);
    }
    Ok(waited)
}

/// A `query`, folded. Each word is sought through every text, so their number is limited.
pub(crate) fn search_words(query: Option<&str>) -> Result<Option<String>> {
    const MAX_WORDS: usize = 50;
    if query.is_some_and(|query| query.split_whitespace().nth(MAX_WORDS).is_some()) {
        return Err(Code::Limit.because(format!("`query` has more than {MAX_WORDS} words. Give the rarest few.")));
    }
    Ok(text::filled(query.map(text::fold)))
}

pub(crate) fn page_size(limit: Option<u32>) -> Result<u32> {
    match limit.unwrap_or(50) {
        limit @ 1..=200 => Ok(limit),
        limit => Err(Code::Invalid.because(format!("`limit` is {limit}. Give 1 to 200, and follow `next_cursor`."))),
    }
}

/// Trims rows that were read with one to spare, and gives the cursor of the next page if there is one.
pub(crate) fn cut_page<T>(rows: &mut Vec<T>, limit: u32, cursor: impl Fn(&T) -> String) -> Option<String> {
    let has_more = rows.len() > limit as usize;
    rows.truncate(limit as usize);
    rows.last().filter(|_| has_more).map(cursor)
}

/// The place that a newest-first list goes on from.
pub(crate) fn before(cursor: Option<&str>) -> Result<i64> {
    cursor.map_or(Ok(i64::MAX), |cursor| cursor.parse().map_err(|_| bad_cursor()))
}

fn bad_cursor() -> ekiden_schemas::Refusal {
    Code::Invalid.because("That `cursor` is not a `next_cursor` of this tool. Leave it out to start from the top.")
}
