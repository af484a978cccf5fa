//! Views across cards: what needs a person, what has happened, and what the work has cost.

use std::collections::BTreeMap;

use ekiden_schemas::{
    BoardName, Code, EventId,
    admin::{Events, ListEvents, Need, NeedKind, Overview, Spending, Stats},
    card::Status,
    run::RunKind,
};

use super::{boards, landing, review, view};
use crate::{
    Result,
    ctx::Ctx,
    model::{Card, Lineage},
    notify,
    runs::profiles,
    store::Filter,
};

/// Cards of one status that are shown for one board.
const SHOWN: usize = 100;

pub(crate) fn overview(ctx: &Ctx, named: Option<&BoardName>) -> Result<Overview> {
    let boards = match named.or(ctx.here.board.as_ref()) {
        Some(slug) => vec![boards::existing(ctx, slug)?],
        None => boards::visible(ctx)?,
    };
    let is_shown = |slug: &BoardName| boards.iter().any(|board| board.slug == *slug);
    let mut overview = Overview {
        paused: ctx.tx.is_paused()?,
        paused_boards: boards.iter().filter(|board| board.paused).map(|board| board.slug.clone()).collect(),
        needs_you: Vec::new(),
        approvals: ctx
            .tx
            .waiting_approvals(ctx.now)?
            .into_iter()
            .filter(|approval| is_shown(&approval.board))
            .collect(),
        runs: ctx.tx.open_runs()?.into_iter().filter(|run| is_shown(&run.board)).map(Into::into).collect(),
        // Targets belong to the whole home, of which a token for some boards is told nothing.
        failing_targets: if ctx.caller.boards.is_empty() { notify::failing_targets(ctx)? } else { Vec::new() },
    };
    for board in &boards {
        needs(ctx, &board.slug, &mut overview.needs_you)?;
    }
    overview.needs_you.sort_by_key(|need| need.kind);
    Ok(overview)
}

fn needs(ctx: &Ctx, board: &BoardName, needs: &mut Vec<Need>) -> Result<()> {
    let mut add = |kind, card: Option<_>, detail| {
        let task = card.map(|id| ctx.tx.row(id)).transpose()?.flatten();
        needs.push(Need { kind, board: board.clone(), task, detail });
        Result::<()>::Ok(())
    };
    for card in ctx.tx.cards_in(board, Status::Blocked, SHOWN, |_| Ok(true))? {
        let (gave_up, reason) = card.state.stop.map(|stop| (stop.gave_up, stop.reason)).unwrap_or_default();
        add(if gave_up { NeedKind::Failure } else { NeedKind::Question }, Some(card.id), reason)?;
    }
    for name in ctx.tx.with_ready_cards(&profiles::names(ctx.config))? {
        let Err(lack) = profiles::staff(ctx, &name, &Lineage::default()) else { continue };
        let theirs = Filter { assignee: Some(name), ..Filter::default() };
        for (card, _) in ctx.tx.rows(board, &[Status::Ready], &theirs, None, 1)? {
            add(NeedKind::Agent, Some(card.id), lack.to_string().clone())?;
        }
    }
    let is_for_a_person = |card: &Card| Ok(review::reviewing_profile(ctx.config, card).is_none());
    for card in ctx.tx.cards_in(board, Status::Review, SHOWN, is_for_a_person)? {
        add(NeedKind::Review, Some(card.id), view::waiting(ctx, &card)?.unwrap_or_default())?;
    }
    for card in ctx.tx.unlanded_cards(board, SHOWN)?.iter().filter(|card| landing::has_work(card)) {
        let Some(workspace) =
            card.state.workspace.as_ref().filter(|workspace| !workspace.bases.contains(&workspace.head))
        else {
            continue;
        };
        let [branch, base] = [&workspace.branch, &workspace.base_branch].map(|name| name.as_deref().unwrap_or("HEAD"));
        add(NeedKind::Land, Some(card.id), format!("Its work is on {branch}, and has not been landed on {base}."))?;
    }
    for thread in ctx.tx.braked_threads(board)? {
        add(
            NeedKind::Brake,
            thread.card(),
            "Agents kept waking each other. A comment of yours lets them go on.".to_owned(),
        )?;
    }
    Ok(())
}

pub(crate) fn stats(ctx: &Ctx, named: Option<&BoardName>) -> Result<Stats> {
    let board = boards::current(ctx, named)?.slug;
    let counts = ctx.tx.counts(&board, &Filter::default())?;
    let (mut spent, mut by_profile, mut by_task) = (Spending::default(), BTreeMap::new(), BTreeMap::new());
    ctx.tx.each_run(&board, |run| {
        if run.state.begun && !matches!(run.kind, RunKind::Check | RunKind::Land) {
            let of_card = run.card.map(|card| by_task.entry(card).or_default());
            for spending in [Some(&mut spent), Some(by_profile.entry(run.profile.clone()).or_default()), of_card]
                .into_iter()
                .flatten()
            {
                spending.runs += 1;
                spending.duration_seconds += run.seconds(ctx.now);
                spending.usage += run.state.usage;
            }
        }
        Ok(())
    })?;
    Ok(Stats { board, counts, spent, by_profile, by_task })
}

pub(crate) fn events(ctx: &Ctx, asked: &ListEvents, after: EventId) -> Result<Events> {
    let limit = asked.limit.unwrap_or(200);
    if !(1..=1000).contains(&limit) {
        return Err(Code::Invalid.because("`limit` is 1 to 1000. Go on from `last_id` for more."));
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
