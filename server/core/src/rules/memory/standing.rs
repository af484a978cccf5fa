//! Decisions, rejections and rules, which stand on their board until they are superseded or retired.

use std::collections::{HashMap, HashSet};

use ekiden_schemas::{
    BoardName, Code, ItemId, NextStep, Refusal,
    admin::{Items, ListItems, RetireItem},
    event::Change,
    memory::{Added, Item, ItemKind, ItemSource},
    run::RunKind,
    text,
};

use super::rejections;
use crate::{
    Result,
    model::{Notes, RunRecord},
    rules::{
        common::boards,
        context::{Ctx, ReadCtx},
        runs::notices,
    },
};

/// Makes the notes' items stand, and gives those that did not already.
pub(super) fn add(ctx: &Ctx, board: &BoardName, notes: &Notes) -> Result<Vec<Added>> {
    let decisions = notes.decisions.iter().flatten();
    let mut superseding = HashSet::new();
    let mut refused = HashSet::new();
    for decision in decisions.clone() {
        let Some(id) = decision.supersedes else { continue };
        let (item, its_board) = find(ctx, id)?;
        if its_board != *board {
            return Err(unknown(id));
        }
        if item.end_reason.is_none() && !may_end(ctx, &item)? {
            ctx.warn(format!(
                "One decision was not added, since a card's agent cannot end {id}. Keep to that. If the work cannot be \
                 done so, block the card and say why."
            ));
            refused.insert(&decision.decision);
            continue;
        }
        superseding.extend(item.end_reason.is_none().then_some(&decision.decision));
        end(ctx, board, item, format!("Superseded by: {}", text::headline(&decision.decision)))?;
    }
    let rejections = notes.rejected.iter().flatten().map(|item| (ItemKind::Rejection, &item.option, Some(&item.why)));
    let decisions = decisions
        .filter(|item| !refused.contains(&item.decision))
        .map(|item| (ItemKind::Decision, &item.decision, Some(&item.why)));
    let rules = notes.rules.iter().flatten().map(|rule| (ItemKind::Rule, rule, None));

    let (ended, standing): (Vec<_>, Vec<_>) =
        ctx.tx.items(board, true)?.into_iter().partition(|item| item.end_reason.is_some());
    let ended: HashMap<_, _> = ended.into_iter().map(|item| ((item.kind, gist(&item.text)), item)).collect();
    let mut standing: HashMap<_, _> = standing.into_iter().map(|item| ((item.kind, gist(&item.text)), item)).collect();
    let mut seen = HashSet::new();
    let mut added = Vec::new();
    let at_work = ctx.tx.open_runs()?;
    // Decisions come first, so that none is compared with the options that were rejected in its favour.
    for (kind, text, why) in decisions.chain(rejections).chain(rules) {
        let key = (kind, gist(text));
        if text.trim().is_empty() || !seen.insert(key.clone()) {
            continue;
        }
        if let Some(same) = standing.get(&key) {
            if same.why.as_deref().map(gist) != why.map(|why| gist(why)) {
                ctx.warn(format!("{} stands already, and keeps its first reason. `supersedes` replaces it.", same.id));
            }
            continue;
        }
        // A cumulative checkpoint restates old items, which must not undo their end.
        if let Some(old) = ended.get(&key).filter(|_| !ctx.caller.is_person() && !superseding.contains(text)) {
            let why = old.end_reason.as_deref().unwrap_or_default();
            ctx.warn(format!("{} no longer stands, and was not added again. {why}", old.id));
            continue;
        }
        let reverse = opposite(kind).map(|kind| (kind, key.1.clone()));
        if let Some((reverse, earlier)) =
            reverse.and_then(|reverse| standing.get(&reverse).cloned().map(|item| (reverse, item)))
        {
            if !overturn(ctx, board, earlier, text)? {
                continue;
            }
            standing.remove(&reverse);
        }
        let item = Item {
            id: ctx.tx.fresh_item_id()?,
            kind,
            text: text.clone(),
            why: why.cloned(),
            created_by: ctx.caller.name.clone(),
            created_at: ctx.now,
            end_reason: None,
            source: if ctx.caller.is_person() { ItemSource::Person } else { ItemSource::Agent },
            goes_against: if kind == ItemKind::Decision { rejection_adopted(ctx, board, text)? } else { None },
        };
        ctx.tx.save_item(board, &item)?;
        ctx.log_board(Some(board), &Change::StandingAdded { item_id: item.id, kind })?;
        notices::tell_of_item(ctx, board, &item, &at_work)?;
        added.push(Added { id: item.id, kind });
        standing.insert(key, item);
    }
    Ok(added)
}

/// A card's agent has no user whose change of mind it could pass on. It may only revise what its profile has recorded.
fn may_end(ctx: &ReadCtx, item: &Item) -> Result<bool> {
    let is_on_card = |run: RunRecord| matches!(run.kind(), RunKind::Work | RunKind::Review | RunKind::Decompose);
    let is_own = item.source == ItemSource::Agent && item.created_by == ctx.caller.name;
    Ok(is_own || !ctx.own_run()?.is_some_and(is_on_card))
}

pub(super) fn opposite(kind: ItemKind) -> Option<ItemKind> {
    match kind {
        ItemKind::Decision => Some(ItemKind::Rejection),
        ItemKind::Rejection => Some(ItemKind::Decision),
        ItemKind::Rule => None,
    }
}

/// Ends an item whose very words are now said the other way, if a person says them. An agent may have only forgotten it.
fn overturn(ctx: &Ctx, board: &BoardName, earlier: Item, text: &str) -> Result<bool> {
    let quoted = rejections::quote(&earlier);
    if !ctx.caller.is_person() {
        ctx.warn(format!(
            "One item was not added, since it reverses {quoted}\nIf the user has changed their mind, record a decision \
             with `supersedes`: \"{}\".",
            earlier.id
        ));
        return Ok(false);
    }
    ctx.warn(format!("This reverses {quoted}\nThat no longer stands."));
    end(ctx, board, earlier, format!("Reversed by {}: {}", ctx.caller.name, text::headline(text))).map(|_| true)
}

/// A likeness of words ends nothing, but is pointed out now and in every brief.
fn rejection_adopted(ctx: &Ctx, board: &BoardName, decision: &str) -> Result<Option<ItemId>> {
    let Some(earlier) = rejections::adopted_by(ctx, board, decision)? else { return Ok(None) };
    ctx.warn(format!(
        "A decision looks like {}\nIf it replaces that, record it again with `supersedes`: \"{}\".",
        rejections::quote(&earlier),
        earlier.id
    ));
    Ok(Some(earlier.id))
}

/// What is left of an item when case, spacing and a full stop are set aside.
pub(crate) fn gist(text: &str) -> String {
    text::fold(text).trim().trim_end_matches('.').split_whitespace().collect::<Vec<_>>().join(" ")
}

pub fn list(ctx: &ReadCtx, asked: &ListItems) -> Result<Items> {
    let board = boards::current(ctx, asked.board.as_ref())?.slug;
    let items = ctx.tx.items(&board, asked.include_ended == Some(true))?;
    Ok(Items { board, total: items.len() as u64, items })
}

pub fn retire(ctx: &Ctx, asked: &RetireItem) -> Result<Item> {
    let (item, board) = find(ctx, asked.item_id)?;
    if item.source == ItemSource::Repository && !ctx.tx.decisions_file(&board)?.is_published {
        ctx.warn("Other clones keep it until it is taken out of DECISIONS.toml, as `ekiden handoff publish` does.");
    }
    end(ctx, &board, item, format!("Retired by {}: {}", ctx.caller.name, asked.reason))
}

pub(super) fn end(ctx: &Ctx, board: &BoardName, mut item: Item, reason: String) -> Result<Item> {
    if item.end_reason.is_none() {
        ctx.log_board(Some(board), &Change::StandingEnded { item_id: item.id, reason: reason.clone() })?;
        item.end_reason = Some(reason);
        ctx.tx.save_item(board, &item)?;
    }
    Ok(item)
}

fn find(ctx: &ReadCtx, id: ItemId) -> Result<(Item, BoardName)> {
    ctx.tx.item(id)?.filter(|(_, board)| ctx.caller.sees(board)).ok_or_else(|| unknown(id))
}

fn unknown(id: ItemId) -> Refusal {
    Code::NotFound
        .because(format!("There is no standing item {id} on this board."))
        .next(NextStep::new("Call handoff to see the ids.", "`ekiden handoff standing` shows the ids."))
}
