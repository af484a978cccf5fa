//! Acting on runs that exist: cancelling, follow-ups, and a child's report.

use ekiden_schemas::{
    Code, Refusal, RunId,
    delegation::{Control, ControlAction, Report, Reported},
    event::Change,
    kanban::Block,
    run::{Run, RunKind, RunStatus},
};

use super::{ending, output_schema, profiles, tree, view};
use crate::{Result, board::flow, ctx::Ctx, model::RunRecord, store::Topic, text};

/// Gives the runs that were acted on.
pub(crate) fn control(ctx: &Ctx, asked: Control) -> Result<Vec<RunId>> {
    let mut delegation = view::visible(ctx, asked.delegation_id)?;
    // The child would go on in its parent's conversation and name.
    let is_anothers = ctx.caller.lineage.confined && ctx.caller.run().is_none() && delegation.owner != ctx.caller.owner;
    if asked.action == ControlAction::Message && is_anothers {
        return Err(Code::Forbidden.because("That delegation is another caller's. Call delegate_task for your own."));
    }
    let mut children = ctx.tx.runs_of_delegation(delegation.id)?;
    if let Some(index) = asked.task_index.map(|index| index as usize) {
        if index >= children.len() {
            let error =
                format!("{} has {} task(s), counted from 0. Give a lower `task_index`.", delegation.id, children.len());
            return Err(Code::NotFound.because(error));
        }
        children = vec![children.swap_remove(index)];
    }
    match (asked.action, text::filled(asked.text)) {
        (ControlAction::Cancel, _) => children.iter_mut().try_for_each(|child| cancel_child(ctx, child))?,
        (ControlAction::Message, None) => return Err(Code::Invalid.because("A message needs its `text`.")),
        (ControlAction::Message, Some(text)) => {
            children.iter_mut().try_for_each(|child| message(ctx, child, &text))?;
            delegation.finished = false;
            ctx.tx.save_delegation(&delegation)?;
            ctx.tx.drop_notices(&delegation.owner, &delegation.id)?;
        }
    }
    Ok(children.iter().map(|child| child.id).collect())
}

fn cancel_child(ctx: &Ctx, child: &mut RunRecord) -> Result<()> {
    ending::end(ctx, child, RunStatus::Cancelled, Some(&format!("{} cancelled it.", ctx.caller.name)))
}

/// A child at work gets the text when its turn ends. One that has ended is started again in the same conversation.
fn message(ctx: &Ctx, child: &mut RunRecord, text: &str) -> Result<()> {
    const MAX_WAITING: usize = 20;
    let conflict = |why: &str| Err(Code::Conflict.because(format!("Run {} {why}", child.id)));
    let agent = child.state.staffing.as_ref().map_or("", |staffing| staffing.agent.as_str());
    if !profiles::definition(ctx.config, agent)?.continues() {
        return conflict("has an agent that keeps no conversation. Call delegate_task with the new goal and context.");
    }
    if child.state.inbox.len() >= MAX_WAITING {
        return Err(Code::Limit.because(format!("{MAX_WAITING} messages wait for it already. Call delegate_status.")));
    }
    if ctx.caller.lineage.confined && !child.lineage.confined {
        return Err(
            Code::Forbidden.because("That child has more rights than your token. Call delegate_task for your own.")
        );
    }
    if !child.status.is_open() {
        if child.live {
            return conflict("is being ended. Call delegate_status, then send the message again.");
        }
        if child.parent().map(|id| ctx.run(id)).transpose()?.is_some_and(|parent| !parent.status.is_open()) {
            return conflict("belongs to a run that has ended. Call delegate_task with the new goal and context.");
        }
        tree::grow(ctx, 1)?;
        // A follow-up is a new piece of work, with a budget and a clock of its own.
        (child.state.earlier_calls, child.started_at) = (child.state.usage.tool_calls, None);
        ending::requeue(ctx, child)?;
    }
    child.state.inbox.push(text.to_owned());
    ctx.tx.ring(Topic::Run(child.id));
    ctx.tx.save_run(child)?;
    ctx.log_run(child, &Change::RunMessaged {})
}

/// Hands a child's waiting messages to its supervisor. What it reported before is no answer to them.
pub(crate) fn take_inbox(ctx: &Ctx, id: RunId) -> Result<Vec<String>> {
    let mut run = ctx.run(id)?;
    if run.state.inbox.is_empty() || !run.status.is_open() {
        return Ok(Vec::new());
    }
    run.state.report = None;
    let messages = std::mem::take(&mut run.state.inbox);
    ctx.tx.save_run(&run).map(|()| messages)
}

/// Keeps a report. The first is sent back, and still kept, if it does not fit the child's output schema.
pub(crate) fn report(ctx: &Ctx, report: Report) -> Result<Result<Reported, Refusal>> {
    let Some(mut run) = ctx.own_run()?.filter(|run| run.kind == RunKind::Child) else {
        return Err(Code::Forbidden.because("Only a delegated child reports. For a card, call kanban_complete."));
    };
    let unfinished = ctx.tx.active_runs_below(run.id)?.len();
    if unfinished > 0 {
        ctx.warn(format!("{unfinished} of your own children have not ended, and are cancelled when your turn ends."));
    }
    ctx.log_run(&run, &Change::RunReported { failed: report.failed == Some(true) })?;
    let may_correct = run.state.report.is_none() && report.failed != Some(true);
    let schema = run.state.output_schema.as_ref().filter(|_| may_correct);
    let errors = schema.map(|schema| output_schema::errors(schema, &report.summary)).unwrap_or_default();
    run.state.report = Some(report);
    ctx.tx.save_run(&run)?;
    if errors.is_empty() {
        return Ok(Ok(Reported { run_id: run.id }));
    }
    Ok(Err(Code::Invalid.because(format!(
        "The summary does not fit the JSON Schema in your brief. Call delegate_result once more, with only the \
         corrected JSON as the summary.\n{}",
        errors.join("\n")
    ))))
}

/// Ends any run. A card that it held is blocked, or left to a person, so that the same run does not start again.
pub(crate) fn cancel(ctx: &Ctx, id: RunId) -> Result<Run> {
    let mut run = ctx.run(id)?;
    view::check_not_anothers_session(ctx, &run)?;
    let held = run.card.map(|card| ctx.card(card)).transpose()?.filter(|card| card.current_run == Some(id));
    cancel_child(ctx, &mut run)?;
    let reason = format!("{} cancelled run {id}.", ctx.caller.name);
    match (held, run.kind) {
        (Some(mut card), RunKind::Review | RunKind::Land) => {
            card.state.needs_person = Some(reason);
            crate::board::review::request(ctx, &mut card)?;
        }
        (Some(mut card), RunKind::Decompose) => {
            (card.current_run, card.state.decompose, card.state.failures) = (None, false, 1);
            ctx.tx.save_card(&card)?;
        }
        (Some(card), _) => {
            flow::block(ctx, &Block { task_id: Some(card.id), reason, ..Block::default() })?;
        }
        (None, _) => {}
    }
    Ok(run.into())
}
