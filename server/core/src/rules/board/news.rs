//! Telling whoever works on a card of a comment or an edit. Either holds its completion until it has been read.

use ekiden_schemas::{run::RunKind, text};
use serde_json::{Map, Value};

use super::{flow, plans};
use crate::{
    Result,
    model::Card,
    rules::{context::Ctx, runs::notices},
};

/// The fields that do not bear on how the work is done.
const UNTOLD: [&str; 9] = [
    "priority",
    "labels",
    "tenant",
    "assignee",
    "budget_usd",
    "repeat",
    "start_at",
    "max_retries",
    "max_runtime_seconds",
];

/// Tells a card's holder, or for a plan those of its cards.
pub(super) fn tell(ctx: &Ctx, card: &Card, text: &str) -> Result<()> {
    if card.spec.is_plan {
        return plans::cards(ctx, card)?
            .iter()
            .filter(|part| !part.spec.is_plan || part.state.plan == Some(card.id))
            .try_for_each(|card| tell(ctx, card, text));
    }
    flow::hold_completion(ctx, card, text)?;
    match ctx.holder_of(card)? {
        Some(run) if run.kind() == RunKind::Land => {
            ctx.warn(format!(
                "{} has passed its gate and is being landed, so no agent reads this. Block it to stop that.",
                card.id
            ));
            Ok(())
        }
        Some(run) => notices::tell(ctx, &run, &card.id, text),
        None => Ok(()),
    }
}

/// Tells a card's holder of its new check. That holds no completion, since the gate runs the check anyway.
pub(super) fn tell_of_check(ctx: &Ctx, card: &Card, text: &str) -> Result<()> {
    match ctx.holder_of(card)? {
        Some(run) if run.kind() != RunKind::Land => notices::tell(ctx, &run, &format!("check {}", card.id), text),
        _ => tell(ctx, card, text),
    }
}

/// A card's fields by their public names.
pub(super) fn public_fields(card: &Card, body: Option<String>) -> Map<String, Value> {
    match serde_json::to_value(card.to_task(body)) {
        Ok(Value::Object(fields)) => fields,
        _ => Map::new(),
    }
}

/// Says who has changed which fields, and what they are now. None if a worker need not know.
pub(crate) fn describe_edit<'a>(
    author: &str,
    card: &Card,
    body: Option<String>,
    changed: impl Iterator<Item = &'a String>,
) -> Option<String> {
    let fields = public_fields(card, body);
    let line = |name: &String| match fields.get(name) {
        None | Some(Value::Null) => format!("`{name}` is now empty."),
        Some(Value::String(value)) => format!("`{name}` is now: {value}"),
        Some(value) => format!("`{name}` is now: {value}"),
    };
    let lines: Vec<_> = changed.filter(|name| !UNTOLD.contains(&name.as_str())).map(line).collect();
    let what = if card.spec.is_plan { "the plan" } else { "the card" };
    (!lines.is_empty()).then(|| {
        format!(
            "{author} changed {what} {}, which kanban_show gives whole. {}",
            card.id,
            text::head(&lines.join("\n"), 2500)
        )
    })
}
