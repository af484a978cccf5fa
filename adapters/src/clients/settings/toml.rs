//! TOML.

use serde_json::Value;
use toml_edit::{ArrayOfTables, DocumentMut, Item, Table};

use super::edit::{Action, Edit, Step};

pub(super) fn parse(text: &str) -> Result<Value, String> {
    // The error's own `Display` is not used, since it quotes the line, which may hold an API key.
    toml::from_str(text).map_err(|error| {
        let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
        format!("{} on line {}", error.message(), before.matches('\n').count() + 1)
    })
}

pub(super) fn apply(text: &str, edit: &Edit) -> Option<String> {
    let mut document: DocumentMut = text.parse().ok()?;
    let item = edit.within.iter().try_fold(document.as_item_mut(), |item, step| match *step {
        Step::Key(key) => item.get_mut(key),
        Step::Index(index) => item.get_mut(index),
    })?;
    match (edit.action, item) {
        (Action::Set(key, value), item) => {
            let mut new = if item.is_table() { standard(value)? } else { inline(value)?.into() };
            let old = item.get_mut(key)?;
            if let (Some(old), Some(new)) = (old.as_value(), new.as_value_mut()) {
                *new.decor_mut() = old.decor().clone();
            }
            *old = new;
        }
        (Action::Unset(key), item) => drop(item.as_table_like_mut()?.remove(key)),
        (Action::Push(value), Item::ArrayOfTables(tables)) => tables.push(standard(value)?.into_table().ok()?),
        (Action::Push(value), item) => item.as_array_mut()?.push(inline(value)?),
        (Action::Drop(index), Item::ArrayOfTables(tables)) => drop(tables.remove(index)),
        (Action::Drop(index), item) => drop(item.as_array_mut()?.remove(index)),
    }
    Some(document.to_string())
}

/// A value as it is written under a `[header]`.
fn standard(value: &Value) -> Option<Item> {
    Some(match value {
        Value::Object(fields) => {
            let fields = fields.iter().map(|(key, value)| Some((key, standard(value)?)));
            let mut table: Table = fields.collect::<Option<_>>()?;
            table.set_implicit(!table.is_empty());
            table.into()
        }
        Value::Array(items) if items.first().is_some_and(Value::is_object) => {
            items.iter().map(|item| standard(item)?.into_table().ok()).collect::<Option<ArrayOfTables>>()?.into()
        }
        _ => inline(value)?.into(),
    })
}

fn inline(value: &Value) -> Option<toml_edit::Value> {
    toml::Value::try_from(value).ok()?.to_string().parse().ok()
}
