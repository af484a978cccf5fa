//! Hermes's `action`s on `delegate_task`, which reach only the live children below their caller.

use ekiden_schemas::{
    Code,
    delegation::{Control, ControlAction, Delegate, DelegateAction, DelegateReply, Subagent},
    run::RunKind,
    text,
};

use super::control;
use crate::{
    Result,
    model::RunRecord,
    rules::{
        common::boards,
        context::{Ctx, ReadCtx},
    },
};

pub fn list(ctx: &ReadCtx, asked: &Delegate) -> Result<DelegateReply> {
    // One name may be at work in several repositories.
    let board = boards::current(ctx, asked.board.as_ref())?.slug;
    let describe = |child: RunRecord| {
        Some(Subagent {
            subagent_id: child.id.to_string(),
            parent_id: child.parent().map(|parent| parent.to_string()),
            delegation_id: child.delegation?,
            status: child.status,
            running_seconds: child.seconds(ctx.now),
            live_transcript: ctx.home.transcript(child.id),
            goal: child.goal().map(str::to_owned),
            model: child.state.agent().and_then(|agent| agent.profile.model.clone()),
        })
    };
    let children = live_below_caller(ctx)?.into_iter().filter(|child| child.board == board);
    let subagents: Vec<_> = children.filter_map(describe).collect();
    Ok(DelegateReply::Listed { action: DelegateAction::List, count: subagents.len() as u64, subagents })
}

/// Steers or stops one child.
pub fn control(ctx: &Ctx, action: DelegateAction, asked: Delegate) -> Result<DelegateReply> {
    let Some(subagent_id) = text::filled(asked.subagent_id).map(|id| id.trim().to_owned()) else {
        return Err(Code::Invalid
            .because(format!("To {action} a child, give its `subagent_id`."))
            .next("Action list has it."));
    };
    let text = text::filled(asked.message);
    if action == DelegateAction::Steer && text.is_none() {
        return Err(Code::Invalid.because("To steer a child, give a `message`."));
    }
    let child = live_below_caller(ctx)?.into_iter().find(|child| child.id.to_string() == subagent_id);
    let Some((id, delegation_id)) = child.and_then(|child| Some((child.id, child.delegation?))) else {
        return Err(Code::NotFound
            .because(format!("You have no live child `{}`.", text::headline(&subagent_id)))
            .next("Action list shows those, and delegate_status has the others' results."));
    };
    let siblings = ctx.tx.runs_of_delegation(delegation_id)?;
    let task_index = siblings.iter().zip(0..).find_map(|(sibling, index)| (sibling.id == id).then_some(index));
    let order = if action == DelegateAction::Steer { ControlAction::Message } else { ControlAction::Cancel };
    control::control(ctx, Control { delegation_id, action: order, task_index, text })?;
    Ok(DelegateReply::Controlled { action, subagent_id, status: ctx.run(id)?.status, delegation_id })
}

fn live_below_caller(ctx: &ReadCtx) -> Result<Vec<RunRecord>> {
    let mut below: Vec<RunRecord> = Vec::new();
    // A parent has a lower id than its children, and so comes first.
    for run in ctx.tx.active_runs()? {
        let is_below = run.owner == ctx.caller.owner || below.iter().any(|parent| Some(parent.id) == run.parent());
        if run.kind() == RunKind::Child && run.status.is_open() && is_below && ctx.caller.sees(&run.board) {
            below.push(run);
        }
    }
    Ok(below)
}
