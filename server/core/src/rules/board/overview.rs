//! Views across cards: what needs a person, what has happened, and what the work has cost.

use std::collections::BTreeMap;

use ekiden_schemas::{
    BoardName, Code, EventId, Timestamp,
    admin::{Events, ListEvents, Spending, Stats},
    card::{BlockKind, Status},
    protocol::{Workspace, Worktree},
    run::RunKind,
    status::{Need, NeedKind, Overview},
};

use super::{finished, limits, links, merge_queue, view, work};
use crate::{
    Result,
    model::{BlockReason, Board, Card, LiftedBy, Lineage},
    rules::{
        common::{
            boards, bridges, pool, profiles,
            pull_requests::{self, Wait},
        },
        context::{ReadCtx, announcements},
    },
    store::{Filter, Look, View},
};

/// Cards of one status that are shown for one board.
const SHOWN: usize = 100;

const FINISHED_SHOWN: usize = 20;

const FLAKE_SHOWN_SECONDS: i64 = 7 * 24 * 60 * 60;

/// Also gives the looks to save, so that the same finished cards are not shown again.
pub fn overview(ctx: &ReadCtx, named: Option<&BoardName>) -> Result<(Overview, Vec<Look>)> {
    let boards = match named.or(ctx.location.board.as_ref()) {
        Some(slug) => vec![boards::existing(ctx, slug)?],
        None => boards::visible(ctx)?,
    };
    let is_shown = |slug: &BoardName| boards.iter().any(|board| board.slug == *slug);
    let mut overview = Overview {
        paused: ctx.tx.is_paused()?,
        paused_boards: boards.iter().filter(|board| board.paused).map(|board| board.slug.clone()).collect(),
        needs_you: Vec::new(),
        finished: Vec::new(),
        more_finished: 0,
        spent_today: None,
        limits: Vec::new(),
        bridges: bridges::health(ctx)?,
        flaky_checks: ctx.tx.flaky_checks_since(Timestamp(ctx.now.0 - FLAKE_SHOWN_SECONDS))?,
        approvals: ctx
            .tx
            .waiting_approvals(ctx.now)?
            .into_iter()
            .filter(|approval| is_shown(&approval.board))
            .collect(),
        runs: ctx.tx.open_runs()?.into_iter().filter(|run| is_shown(&run.board)).map(Into::into).collect(),
        // Targets belong to the whole home, of which a token for some boards is told nothing.
        failing_targets: if ctx.caller.boards.is_empty() {
            announcements::failing_targets(ctx.tx, ctx.config)?
        } else {
            Vec::new()
        },
    };
    overview.flaky_checks.retain(|check| is_shown(&check.board));
    let mut looks = Vec::new();
    for board in &boards {
        needs(ctx, &board.slug, &mut overview.needs_you)?;
        let mistake = |detail| Need { kind: NeedKind::Mistake, board: board.slug.clone(), task: None, detail };
        overview.needs_you.extend(ctx.tx.decisions_file(&board.slug)?.mistakes.into_iter().map(mistake));
        let finished = finished::since_last_look(ctx, &board.slug, View::Status, FINISHED_SHOWN)?;
        overview.finished.extend(finished.cards);
        overview.more_finished += finished.more;
        looks.extend(finished.look);
    }
    if ctx.config.has_shared_store() && ctx.tx.workers_with_lease()?.is_empty() {
        let detail =
            "There is no worker, and with PostgreSQL a server starts no run. Start one with `ekiden worker URL`.";
        let need = |board: &Board| Need {
            kind: NeedKind::Agent,
            board: board.slug.clone(),
            task: None,
            detail: detail.to_owned(),
        };
        overview.needs_you.extend(boards.first().map(need));
    }
    limits::add_to(ctx, &boards, &mut overview)?;
    overview.needs_you.sort_by_key(|need| need.kind);
    Ok((overview, looks))
}

fn needs(ctx: &ReadCtx, board: &BoardName, needs: &mut Vec<Need>) -> Result<()> {
    let mut add = |kind, card: Option<_>, detail| {
        let task = card.map(|id| ctx.tx.row(id)).transpose()?.flatten();
        needs.push(Need { kind, board: board.clone(), task, detail });
        Result::<()>::Ok(())
    };
    // A blocked plan speaks for its cards.
    let has_own_block = |card: &Card| Ok(!card.state.block_reason.as_ref().is_some_and(|block| block.with_plan));
    for card in ctx.tx.cards_in(board, Status::Blocked, SHOWN, has_own_block)? {
        let block = card.state.block_reason.unwrap_or_default();
        add(need_of(&block), Some(card.id), block.reason)?;
    }
    for (card, archived) in ctx.tx.stranded_cards(board, SHOWN)? {
        let facts = format!("It waits for {archived}, which was archived unfinished.");
        add(NeedKind::Stranded, Some(card), ctx.advise(&facts, &links::free_stranded(archived)))?;
    }
    for name in ctx.tx.with_ready_cards(&profiles::names(ctx))? {
        let Err(lack) = profiles::resolve(ctx, &name, &Lineage::default()) else { continue };
        let theirs = Filter { assignee: Some(name), ..Filter::default() };
        for (card, _) in ctx.tx.rows(board, &[Status::Ready], &theirs, None, 1)? {
            add(NeedKind::Agent, Some(card.id), lack.words(ctx.reader).clone())?;
        }
    }
    if ctx.config.is_on_workers(board) {
        for (card, why) in pool::without_worker(ctx, board, SHOWN)? {
            add(NeedKind::Agent, Some(card), why)?;
        }
    }
    let is_for_a_person = |card: &Card| Ok(profiles::reviewer_of(ctx, card).is_none());
    for card in ctx.tx.cards_in(board, Status::Review, SHOWN, is_for_a_person)? {
        add(NeedKind::Review, Some(card.id), view::why_waiting(ctx, &card)?.unwrap_or_default())?;
    }
    let mut runs = ctx.tx.active_runs()?;
    runs.retain(|run| run.board == *board);
    let is_being_landed = |card: &Card| {
        runs.iter().any(|run| run.kind() == RunKind::Land && run.card == Some(card.id) && run.status.is_open())
    };
    for card in ctx.tx.unlanded_cards(board, SHOWN)?.into_iter().filter(|card| !is_being_landed(card)) {
        let Some(Workspace::Worktree(Worktree { branch, git, .. })) = &card.state.workspace else { continue };
        let target = card.target().unwrap_or("HEAD");
        let unlanded = git.new_head().map(|_| format!("Its work is on {branch}, and has not been landed on {target}."));
        let notes: Vec<_> = unlanded.into_iter().chain(work::left_uncommitted(&card)).collect();
        if !notes.is_empty() {
            add(NeedKind::Land, Some(card.id), notes.join("\n"))?;
        }
    }
    for run in &runs {
        if let Some(held) = merge_queue::why_held(ctx, run)?.filter(|held| held.is_red) {
            add(NeedKind::Red, run.card, held.reason)?;
        }
        if let Some(reason) = pull_requests::wait(ctx, run)?.and_then(Wait::for_person) {
            add(NeedKind::Merge, run.card, reason)?;
        }
    }
    for thread in ctx.tx.braked_threads(board)? {
        add(
            NeedKind::Brake,
            thread.card(),
            "Agents kept waking each other. Any comment of yours releases the brake, and one that mentions a @profile wakes it.".to_owned(),
        )?;
    }
    Ok(())
}

fn need_of(block: &BlockReason) -> NeedKind {
    match block.lifted_by {
        LiftedBy::Budget(_) => NeedKind::Budget,
        _ if block.gave_up => NeedKind::Failure,
        _ if block.is_cancellation => NeedKind::Stopped,
        LiftedBy::Person if block.kind != Some(BlockKind::NeedsInput) => NeedKind::Stopped,
        LiftedBy::Person | LiftedBy::Anyone => NeedKind::Question,
    }
}

pub fn stats(ctx: &ReadCtx, named: Option<&BoardName>) -> Result<Stats> {
    let board = boards::current(ctx, named)?.slug;
    let counts = ctx.tx.counts(&board, &Filter::default())?;
    let (mut spent, mut by_profile, mut by_task) = (Spending::default(), BTreeMap::new(), BTreeMap::new());
    ctx.tx.each_run(&board, |run| {
        if run.has_begun && !matches!(run.kind(), RunKind::Check | RunKind::Land) {
            let of_card = run.card.map(|card| by_task.entry(card).or_default());
            for spending in [Some(&mut spent), Some(by_profile.entry(run.profile.clone()).or_default()), of_card]
                .into_iter()
                .flatten()
            {
                spending.runs += 1;
                spending.duration_seconds += run.seconds(ctx.now);
                spending.usage += run.usage;
            }
        }
        Ok(())
    })?;
    Ok(Stats { board, counts, spent, by_profile, by_task })
}

pub fn events(ctx: &ReadCtx, asked: &ListEvents, after: EventId) -> Result<Events> {
    let limit = asked.limit.unwrap_or(200);
    if !(1..=1000).contains(&limit) {
        return Err(Code::Invalid.because("`limit` is 1 to 1000.").next("Go on from `last_id` for more."));
    }
    let card = asked.task_id.map(|id| ctx.card(id)).transpose()?.map(|card| card.id);
    let named = asked.board.as_ref().map(|slug| boards::existing(ctx, slug)).transpose()?;
    let boards = named.map_or_else(|| ctx.caller.boards.clone(), |board| vec![board.slug]);
    let events = ctx.tx.events_after(after, card, &boards, limit)?;
    // Short of a full page, all that was passed over is behind us too.
    let last_id = match events.last() {
        Some(last) if events.len() == limit as usize => last.id,
        _ => ctx.tx.last_event_id()?.max(after),
    };
    Ok(Events { events, last_id })
}
