//! What `status` says of budgets, held profiles and subscriptions.

use ekiden_schemas::{
    BoardName,
    status::{Need, NeedKind, Overview},
};

use crate::{
    Result,
    model::{Board, HoldKind},
    rules::{
        common::{
            budgets::{self, Budget, Payer},
            holds::{self, Holds},
            times,
        },
        context::ReadCtx,
    },
};

pub(super) fn add_to(ctx: &ReadCtx, boards: &[Board], overview: &mut Overview) -> Result<()> {
    let Some(first) = boards.first().map(|board| &board.slug) else { return Ok(()) };
    let mut found = Vec::new();
    for board in boards {
        for id in ctx.tx.cards_with_alerts(&board.slug)? {
            found.extend(budgets::of_card(ctx, &ctx.card(id)?)?.map(|budget| (board.slug.clone(), budget)));
        }
    }
    for run in ctx.tx.active_runs()? {
        if run.status.is_open() && run.has_worked() && boards.iter().any(|board| board.slug == run.board) {
            found.extend(budgets::of_run_alone(ctx, &run)?.into_iter().map(|budget| (run.board.clone(), budget)));
        }
    }
    found.extend(budgets::of_today(ctx)?.into_iter().map(|budget| (first.clone(), budget)));
    for (board, budget) in found {
        add_budget(ctx, board, &budget, overview)?;
    }
    if ctx.caller.boards.is_empty() {
        overview.spent_today = Some(ctx.tx.total_of(&times::today(ctx).date)?.cost);
    }
    for hold in ctx.tx.holds()? {
        if hold.kind.is_fault() {
            let detail = holds::describe(&hold);
            overview.needs_you.push(Need { kind: NeedKind::Agent, board: first.clone(), task: None, detail });
        } else if hold.kind == HoldKind::Quota && hold.until > ctx.now {
            overview.limits.push(holds::describe(&hold));
        }
    }
    overview
        .limits
        .extend(Holds::load(ctx)?.windows.iter().map(|(account, window)| holds::describe_window(account, window)));
    Ok(())
}

fn add_budget(ctx: &ReadCtx, board: BoardName, budget: &Budget, overview: &mut Overview) -> Result<()> {
    if !budget.is_spent() {
        overview.limits.extend(budget.is_nearly_spent().then(|| budget.describe()));
        return Ok(());
    }
    let task = if let Payer::Card(id) = budget.payer { ctx.tx.row(id)? } else { None };
    let is_listed = |need: &Need| need.kind == NeedKind::Budget && task.is_some() && need.task == task;
    if !overview.needs_you.iter().any(is_listed) {
        overview.needs_you.push(Need { kind: NeedKind::Budget, board, task, detail: budget.describe() });
    }
    Ok(())
}
