//! Showing and listing cards.

use std::collections::BTreeMap;

use ekiden_schemas::{
    BoardName, Code, Reader, TaskId, Thread,
    card::Status,
    kanban::{List, Listed, Show, Shown},
    run::RunKind,
    spend::Cost,
    text,
    views::{Filters, Plan, PlanCard},
};

use super::{merge_queue, plans, threads, waiting, work};
use crate::{
    Result,
    model::{Card, LiftedBy},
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

/// `context` gives the card's `worker_context`.
pub fn show(ctx: &ReadCtx, card: &Card, asked: &Show, context: impl FnOnce() -> Result<String>) -> Result<Shown> {
    // A model pays for every character, and seldom needs more of a card's past.
    let is_short = ctx.reader == Reader::Model && asked.history != Some(true);
    let is_result_only = is_short && !card.is_open();
    let mut runs = ctx.tx.runs_of_card(card.id)?;
    runs.retain(|run| matches!(run.kind(), RunKind::Claim | RunKind::Work | RunKind::Review | RunKind::Decompose));
    if is_result_only {
        let last_work = runs.iter().rposition(|run| matches!(run.kind(), RunKind::Claim | RunKind::Work));
        runs.drain(..last_work.unwrap_or_default());
    }
    let has_had_agent = runs.iter().any(|run| run.kind() != RunKind::Claim) || card.completed_at.is_some();
    let spent = has_had_agent.then(|| ctx.tx.total_of(&card.id)).transpose()?.map(|total| total.cost);
    Ok(Shown {
        task: Some(card.to_task(ctx.tx.body(card.id)?)),
        waiting: why_waiting(ctx, card)?,
        parents: ctx.tx.parents(card.id)?,
        children: ctx.tx.children(card.id)?,
        last_gate: card.state.gate.clone().map(Into::into),
        lands_by_pull_request: ctx.config.lands_by_pull_request(&card.board),
        progress: card.spec.is_plan.then(|| ctx.tx.plan_progress(card.id)).transpose()?,
        spent: spent.filter(|cost| *cost != Cost::default() && !card.spec.is_plan),
        worker_context: if is_result_only { String::new() } else { context()? },
        comments: ctx.tx.comments(&card.board, Thread::Card(card.id), u32::MAX)?,
        runs: runs.into_iter().map(Into::into).collect(),
        events: if is_result_only {
            Vec::new()
        } else {
            ctx.tx.latest_events(card.id, if is_short { 5 } else { 50 })?
        },
        diff: None,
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
        (Status::Done, _) if let Some(at) = card.due_at => {
            format!("It is done for now, and recurs at {}.", text::time(at))
        }
        (Status::Running | Status::Done | Status::Archived, _) => return Ok(None),
        (Status::Todo, _) if card.spec.is_plan => plans::why_waiting(ctx, card)?,
        (Status::Blocked, _) => {
            let block = card.state.block_reason.clone().unwrap_or_default();
            let until = match block.lifted_by {
                LiftedBy::Anyone => next_step::an_unblock(ctx.reader),
                LiftedBy::Person => "a person runs `ekiden kanban unblock`",
                LiftedBy::Budget(_) => "its budget has room",
            };
            format!("It is blocked until {until}: {}", text::head(&block.reason, 4000))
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
            [vec![waiting::why_no_run(ctx, card)?.reason], work::notes_for_review(card)].concat().join("\n")
        }
        (Status::Triage | Status::Ready, _) => waiting::why_no_run(ctx, card)?.reason,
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
        profiles: if asked.profiles == Some(true) { profiles::summaries(ctx) } else { BTreeMap::new() },
        next_cursor,
    })
}

pub fn filters(ctx: &ReadCtx, named: Option<&BoardName>) -> Result<Filters> {
    let board = boards::current(ctx, named)?.slug;
    Ok(Filters { labels: ctx.tx.labels_on(&board)?, assignees: ctx.tx.assignees_on(&board)? })
}

pub fn plan(ctx: &ReadCtx, id: TaskId) -> Result<Plan> {
    if !ctx.card(id)?.spec.is_plan {
        return Err(Code::Invalid.because(format!("{id} is not a plan, so it has no cards.")));
    }
    let mut cards = Vec::new();
    for part in ctx.tx.parents(id)? {
        let spent = ctx.tx.total_of(&part)?.cost;
        cards.extend(ctx.tx.row(part)?.map(|task| PlanCard { task, spent }));
    }
    Ok(Plan { task_id: id, cards })
}
