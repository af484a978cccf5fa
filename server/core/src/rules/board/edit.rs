//! Changing a card's fields and links, and releasing or archiving it.

use ekiden_schemas::{
    BoardName, Code, NextStep, TaskId,
    card::Status,
    event::Change,
    kanban::{Linked, Moved, NewStatus, Update},
    protocol::Workspace,
    run::{RunKind, RunStatus},
    text,
};
use serde_json::{Map, Value};

use super::{fields, flow, work};
use crate::{
    Result,
    model::{Card, Move, RunState},
    rules::{
        common::{boards, next_step, profiles, scheduler::Slot},
        context::{Ctx, ReadCtx},
        memory::rejections::Rejections,
        runs::outcome,
    },
};

pub fn update(ctx: &Ctx, mut asked: Update) -> Result<Moved> {
    let before = ctx.card(asked.task_id)?;
    let id = before.id;
    let mut card = before.clone();
    let clear = asked.clear.unwrap_or_default();
    let old_body = ctx.tx.body(id)?;
    let body =
        asked.fields.body.take().or_else(|| old_body.clone().filter(|_| !clear.iter().any(|name| name == "body")));
    for field in &clear {
        fields::clear(&mut card, field)?;
    }
    let board = boards::existing(ctx, &card.board)?;
    fields::apply(ctx, &board, &mut card, asked.fields)?;
    fields::fix_gate_base(ctx, &board, &mut card);
    fields::check_whole(&card)?;

    if card != before || body != old_body {
        refuse_weaker_gate(ctx, &before, &card)?;
        Rejections::of(ctx, &card.board)?.warn(ctx, &card.goal_texts(body.as_deref()));
        if body != old_body {
            ctx.tx.save_body(id, body.as_deref())?;
        }
        let old = differences(&before, old_body, &card, body);
        let changed = text::list(old.keys().filter(|name| !["priority", "labels", "tenant"].contains(&name.as_str())));
        ctx.log_card(&card, &Change::Edited { old })?;
        save_edited(ctx, &before, &mut card)?;
        if !changed.is_empty() {
            flow::hold_completion(
                ctx,
                &card,
                &format!("{} changed the card's {changed}. Read it again.", ctx.caller.name),
            )?;
        }
    }
    for parent_id in asked.unlink.into_iter().flatten() {
        if ctx.tx.unlink(parent_id, id)? {
            ctx.log_card(&card, &Change::Unlinked { parent_id })?;
        } else {
            ctx.warn(format!("{parent_id} is not a parent of {id}."));
        }
    }
    match asked.status {
        Some(NewStatus::Todo) => release(ctx, &mut card)?,
        Some(NewStatus::Archived) => archive(ctx, &mut card)?,
        None if card.status() == Status::Scheduled && before.state.start_at.is_some() => flow::route(ctx, &mut card)?,
        None => flow::reroute(ctx, &mut card)?,
    }
    Ok(flow::moved(&card))
}

/// Saves an edit. A new assignee takes the card from its holder, and starts with a clean record.
pub(crate) fn save_edited(ctx: &Ctx, before: &Card, card: &mut Card) -> Result<()> {
    card.lineage.narrow(&ctx.caller.lineage);
    ctx.tx.save_edits(card)?;
    if (card.workspace_kind, &card.workspace_path) != (before.workspace_kind, &before.workspace_path) {
        if card.current_run.is_some() {
            return Err(Code::Conflict
                .because(format!("{} is being worked on, so its workspace cannot change.", card.id))
                .next("Block it first."));
        }
        if let Some(left) = card.state.workspace.take().filter(Workspace::is_ours) {
            ctx.warn(format!("The card's earlier work stays in {}.", left.path().display()));
        }
    }
    if let Some(holder) = card.current_run.filter(|_| card.spec.files != before.spec.files) {
        let mut run = ctx.run(holder)?;
        let new_footprint = Slot::for_card(run.kind(), card).footprint;
        if let RunState::Claim { footprint, .. } | RunState::Work { footprint, .. } = &mut run.state {
            *footprint = new_footprint;
        }
        ctx.tx.save_run(&run)?;
    }
    if gate_of(card) != gate_of(before) {
        if card.status() == Status::Review {
            ctx.warn("The card passed its gate before this change. Only `request_changes` has it checked again.");
        }
        for mut check in ctx.tx.active_runs_of_card(card.id)?.into_iter().filter(|run| run.kind() == RunKind::Check) {
            let why = "The card's gate was changed during the check. Read the card again.";
            outcome::end(ctx, &mut check, RunStatus::Failed, Some(why))?;
        }
    }
    let has_new_model = (&card.spec.model, &card.spec.provider) != (&before.spec.model, &before.spec.provider);
    if has_new_model && card.spec.model.is_none() && card.assignee != before.assignee {
        ctx.warn("The card's `model` was for its last assignee, and was dropped.");
    }
    if card.assignee != before.assignee || card.reviewer() != before.reviewer() || has_new_model {
        fields::warn_of_missing_agents(ctx, card);
    }
    if card.target() != before.target()
        && ctx.tx.active_runs_of_card(card.id)?.iter().any(|run| run.kind() == RunKind::Land)
    {
        return Err(Code::Conflict
            .because(format!("{} is being landed, so its target cannot change.", card.id))
            .next("Block it first."));
    }
    if card.status() == Status::Review && card.reviewer() != before.reviewer() {
        flow::take_back(ctx, card, "The card got another reviewer.")?;
    }
    if card.assignee != before.assignee {
        ctx.log_card(card, &Change::Assigned { assignee: card.assignee.clone() })?;
        card.state.failures = 0;
        card.due_at = card.due_at.filter(|_| card.status() == Status::Scheduled);
        let holder = ctx.holder_of(card)?;
        let is_kept =
            |name: &String| holder.as_ref().is_some_and(|run| run.kind() == RunKind::Land || run.profile == *name);
        if card.status() == Status::Running && !card.assignee.as_ref().is_some_and(is_kept) {
            flow::take_back(ctx, card, &format!("{} reassigned the card.", ctx.caller.name))?;
            return flow::route(ctx, card);
        }
    }
    ctx.request_dispatch();
    ctx.tx.save_card(card)
}

/// All that a check holds a completion to.
fn gate_of(card: &Card) -> impl PartialEq {
    let spec = &card.spec;
    (&spec.verify, &spec.inherited_checks, &spec.forbidden_files, &spec.require, &spec.acceptance, spec.land)
}

/// Once a card has been claimed, whoever must pass its gate cannot also lower it.
fn refuse_weaker_gate(ctx: &ReadCtx, before: &Card, after: &Card) -> Result<()> {
    fn lost<T: PartialEq>(old: &[T], new: &[T]) -> bool {
        old.iter().any(|item| !new.contains(item))
    }
    let (old, new) = (&before.spec, &after.spec);
    let moved = (before.workspace_kind, &before.workspace_path) != (after.workspace_kind, &after.workspace_path);
    let weakened = [
        ("verify", old.verify != new.verify),
        ("inherited_checks", lost(&old.inherited_checks, &new.inherited_checks)),
        ("target", before.target().is_some() && before.target() != after.target() && !moved),
        ("forbidden_files", lost(&old.forbidden_files, &new.forbidden_files)),
        ("require", lost(&old.require, &new.require)),
        ("acceptance", lost(&old.acceptance, &new.acceptance)),
        ("reviewer", before.reviewer().is_some() && before.reviewer() != after.reviewer()),
        ("land", old.land && !new.land),
        ("workspace", moved && before.checks_files()),
    ];
    match weakened.iter().find(|(_, is_weaker)| *is_weaker) {
        Some((field, _)) if before.started_at.is_some() && !ctx.caller.is_person() => Err(Code::Forbidden
            .because(format!("{} has been claimed, so only a person can change its `{field}`.", before.id))
            .next(NextStep::new(
                "Meet the gate as it is, or call kanban_block and say why it is wrong.",
                "Change it on a terminal, or with --as-person.",
            ))),
        _ => Ok(()),
    }
}

/// The earlier value of each field that changed, by its public name.
fn differences(before: &Card, old_body: Option<String>, after: &Card, body: Option<String>) -> Map<String, Value> {
    let fields = |card: &Card, body| match serde_json::to_value(card.to_task(body)) {
        Ok(Value::Object(fields)) => fields,
        _ => Map::new(),
    };
    let (mut old, new) = (fields(before, old_body), fields(after, body));
    for name in new.keys() {
        old.entry(name).or_insert(Value::Null);
    }
    old.retain(|name, value| new.get(name) != Some(value));
    old
}

fn release(ctx: &Ctx, card: &mut Card) -> Result<()> {
    match card.status() {
        Status::Todo | Status::Scheduled | Status::Ready => flow::route(ctx, card),
        Status::Triage | Status::Done | Status::Archived => {
            flow::take_back(ctx, card, &format!("{} released the card.", ctx.caller.name))?;
            work::start_afresh(card);
            card.state.failures = 0;
            if card.is_open() { flow::route(ctx, card) } else { flow::reopen(ctx, card) }
        }
        Status::Blocked => {
            Err(Code::Conflict.because(format!("{} is blocked.", card.id)).next(next_step::unblock(card.id)))
        }
        Status::Review => {
            Err(Code::Conflict.because(format!("{} is in review.", card.id)).next(next_step::review(card.id)))
        }
        Status::Running => Err(Code::Conflict
            .because(format!("{} is running.", card.id))
            .next("Give it another assignee, or block it.")),
    }
}

fn archive(ctx: &Ctx, card: &mut Card) -> Result<()> {
    if !Move::Archive.is_legal_from(card.status()) {
        return Ok(());
    }
    flow::take_back(ctx, card, &format!("{} archived the card.", ctx.caller.name))?;
    card.status.apply(Move::Archive)?;
    card.due_at = None;
    card.state.block_reason = None;
    let children = ctx.tx.children(card.id)?;
    if card.completed_at.is_none() && !children.is_empty() {
        let children = text::list(children);
        ctx.warn(format!("{children} will go on waiting for this unfinished card. Release them with `unlink`."));
    }
    ctx.tx.save_card(card)?;
    ctx.log_card(card, &Change::Archived {})
}

pub fn link(ctx: &Ctx, parent_id: TaskId, child_id: TaskId) -> Result<Linked> {
    let mut child = ctx.card(child_id)?;
    check_same_board(&ctx.card(parent_id)?, &child.board)?;
    if ctx.tx.depends_on(parent_id, child_id)? {
        return Err(Code::Invalid.because(format!(
            "That link would make a cycle, in which {child_id} waits for itself. A parent is a prerequisite: check \
             that the two ids are not swapped."
        )));
    }
    if ctx.tx.link(parent_id, child_id)? {
        ctx.log_card(&child, &Change::Linked { parent_id })?;
        flow::reroute(ctx, &mut child)?;
    }
    Ok(Linked { parent_id, child_id, status: child.status() })
}

pub(super) fn check_same_board(parent: &Card, board: &BoardName) -> Result<()> {
    if parent.board == *board {
        return Ok(());
    }
    Err(Code::Invalid
        .because(format!(
            "{} is on the board `{}`, not `{board}`, and a link cannot cross boards.",
            parent.id, parent.board
        ))
        .next("Put both cards on one."))
}

/// Asks for a run of the orchestrator profile that splits a triage card into parts.
pub fn decompose(ctx: &Ctx, id: TaskId) -> Result<Moved> {
    let mut card = ctx.card(id)?;
    if card.status() != Status::Triage {
        return Err(Code::Conflict.because(format!("{id} is {}, and only a triage card is decomposed.", card.status())));
    }
    card.lineage.narrow(&ctx.caller.lineage);
    profiles::resolve(ctx, &ctx.config.kanban.orchestrator_profile, &card.lineage)?;
    if card.current_run.is_none() {
        card.state.decompose = true;
        card.state.failures = 0;
        ctx.tx.save_edits(&card)?;
        ctx.tx.save_card(&card)?;
        ctx.log_card(&card, &Change::Status { status: card.status() })?;
        ctx.request_dispatch();
    }
    Ok(flow::moved(&card))
}
