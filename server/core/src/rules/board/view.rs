//! Showing and listing cards.

use ekiden_schemas::{
    TaskId, Thread,
    card::Status,
    kanban::{List, Listed, Show, Shown, Waited},
    run::RunKind,
    text,
};

use super::{merge_queue, threads, waiting, work};
use crate::{
    Result,
    model::Card,
    rules::{
        common::{boards, next_step, paging, profiles},
        context::ReadCtx,
    },
    store::{Filter, ListPosition},
};

/// The card that `kanban_show` is about. None means the main channel.
pub fn card_to_show(ctx: &ReadCtx, asked: &Show) -> Result<Option<Card>> {
    threads::thread(ctx, asked.task_id)
}

pub fn show_main_channel(ctx: &ReadCtx, asked: &Show) -> Result<Shown> {
    let board = boards::current(ctx, asked.board.as_ref())?.slug;
    Ok(Shown { comments: ctx.tx.comments(&board, Thread::Main, u32::MAX)?, ..Shown::default() })
}

pub fn show(ctx: &ReadCtx, card: &Card, worker_context: String) -> Result<Shown> {
    let is_attempt = |kind| matches!(kind, RunKind::Claim | RunKind::Work | RunKind::Review | RunKind::Decompose);
    Ok(Shown {
        task: Some(card.to_task(ctx.tx.body(card.id)?)),
        waiting: why_waiting(ctx, card)?,
        parents: ctx.tx.parents(card.id)?,
        children: ctx.tx.children(card.id)?,
        last_gate: card.state.gate.clone().map(Into::into),
        worker_context,
        comments: ctx.tx.comments(&card.board, Thread::Card(card.id), u32::MAX)?,
        runs: ctx.tx.runs_of_card(card.id)?.into_iter().filter(|run| is_attempt(run.kind())).map(Into::into).collect(),
        events: ctx.tx.latest_events(card.id, 50)?,
    })
}

/// Why a card is not being worked on, unless it is, or is finished.
pub(crate) fn why_waiting(ctx: &ReadCtx, card: &Card) -> Result<Option<String>> {
    let holder = ctx.holder_of(card)?;
    Ok(Some(match (card.status(), holder) {
        (_, Some(run)) if run.kind() == RunKind::Land => merge_queue::why_held(ctx, &run)?
            .map_or_else(|| "It has passed its gate, and is being landed.".to_owned(), |held| held.reason),
        (_, Some(run)) if run.kind() == RunKind::Review => format!("`{}` is reviewing it.", run.profile),
        (_, Some(run)) if run.kind() == RunKind::Decompose => format!("`{}` is decomposing it.", run.profile),
        (Status::Running | Status::Done | Status::Archived, _) => return Ok(None),
        (Status::Blocked, _) => {
            let reason = card.state.block_reason.as_ref().map_or("", |block| block.reason.as_str());
            format!("It is blocked until {}: {}", next_step::an_unblock(ctx.reader), text::head(reason, 4000))
        }
        (Status::Todo, _) => {
            let parent = |id| ctx.card(id).map(|parent| format!("{id} ({})", parent.status()));
            let parents = ctx.tx.open_parents(card.id)?.into_iter().map(parent).collect::<Result<Vec<_>>>()?;
            format!("It waits for its parents: {}.", text::list(parents))
        }
        (Status::Scheduled, _) => match card.due_at {
            Some(at) => format!("It starts at {}.", text::time(at)),
            None => format!("It is scheduled with no time, and waits for {}.", next_step::an_unblock(ctx.reader)),
        },
        (Status::Review, _) => {
            [vec![waiting::why_no_run(ctx, card)?], work::notes_for_review(card)].concat().join("\n")
        }
        (Status::Triage | Status::Ready, _) => waiting::why_no_run(ctx, card)?,
    }))
}

/// A sentence on where a card stands, for a refusal.
pub(super) fn describe_status(ctx: &ReadCtx, card: &Card) -> Result<String> {
    Ok(match (why_waiting(ctx, card)?, card.current_run) {
        (Some(waiting), _) => waiting,
        (None, Some(run)) => format!("{} holds it, as run {run}.", ctx.run(run)?.profile),
        (None, None) => ctx.advise(&format!("It is {};", card.status()), &next_step::reopen(card.id)),
    })
}

pub fn list(ctx: &ReadCtx, asked: List) -> Result<Listed> {
    let board = boards::current(ctx, asked.board.as_ref())?.slug;
    let limit = paging::page_size(asked.limit)?;
    let folded = |given: Option<String>| text::filled(given).map(|given| text::fold(given.trim()));
    let filter = Filter {
        assignee: folded(asked.assignee),
        tenant: asked.tenant,
        label: folded(asked.label),
        words: paging::search_words(asked.query.as_deref())?,
        order: asked.order.unwrap_or_default(),
    };
    let after = asked.cursor.map(|cursor| -> Result<ListPosition> {
        let (rank, seq) = cursor.split_once('.').ok_or_else(paging::bad_cursor)?;
        Ok(ListPosition {
            rank: rank.parse().map_err(|_| paging::bad_cursor())?,
            seq: seq.parse().map_err(|_| paging::bad_cursor())?,
        })
    });

    let mut counts = ctx.tx.counts(&board, &filter)?;
    if asked.include_archived != Some(true) && asked.status != Some(Status::Archived) {
        counts.remove(&Status::Archived);
    }
    let statuses: Vec<_> =
        counts.keys().copied().filter(|status| asked.status.is_none_or(|only| only == *status)).collect();
    let mut rows = ctx.tx.rows(&board, &statuses, &filter, after.transpose()?, limit + 1)?;
    let next_cursor = paging::cut_page(&mut rows, limit, |(_, place)| format!("{}.{}", place.rank, place.seq));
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
pub fn wait_reply(ctx: &ReadCtx, ids: &[TaskId]) -> Result<Waited> {
    let mut waited = Waited { settled: true, tasks: Vec::new() };
    for id in ids {
        let card = ctx.card(*id)?;
        waited.settled &= match card.status() {
            Status::Done | Status::Blocked | Status::Archived => true,
            Status::Review => profiles::reviewer_of(ctx, &card).is_none(),
            Status::Running if let Some(run) = ctx.holder_of(&card)? => {
                // Another card may yet mend a red target.
                merge_queue::why_held(ctx, &run)?.is_some_and(|held| held.is_red)
                    && !ctx.tx.active_runs()?.iter().any(|other| other.live && other.board == card.board)
            }
            _ => false,
        };
        waited.tasks.extend(ctx.tx.row(*id)?);
    }
    Ok(waited)
}
