//! YAML. One crate edits the text and another reads it, so each edit is checked by a parser that did not make it.

use serde_json::Value;
use serde_saphyr::options::DuplicateKeyPolicy;
use yaml_edit::{Document, YamlFile, YamlNode};

use super::edit::{Action, Edit, Step};

pub(super) fn parse(text: &str) -> Result<Value, String> {
    // Hermes lets the last of two equal keys win. A snippet might quote an API key.
    let options = serde_saphyr::options! { duplicate_keys: DuplicateKeyPolicy::LastWins, with_snippet: false };
    serde_saphyr::from_str_with_options(text, options).map_err(|error| error.to_string())
}

pub(super) fn apply(text: &str, edit: &Edit) -> Option<String> {
    let file: YamlFile = text.parse().ok()?;
    let root = YamlNode::Mapping(file.ensure_document().as_mapping()?);
    let within = edit.within.iter().try_fold(root, |node, step| match *step {
        Step::Key(key) => node.get(key),
        Step::Index(index) => node.get_item(index),
    })?;
    match edit.action {
        Action::Set(key, value) => within.as_mapping()?.set(key, &node(value)?),
        Action::Unset(key) => drop(within.as_mapping()?.remove(key)),
        Action::Push(value) => within.as_sequence()?.push(&node(value)?),
        Action::Drop(index) => drop(within.as_sequence()?.remove(index)),
    }
    Some(file.to_string())
}

fn node(value: &Value) -> Option<YamlNode> {
    format!("key:{}\n", block(value, 1)).parse::<Document>().ok()?.get("key")
}

/// What follows `key:` or `-`. Strings are quoted, since YAML versions differ on what a bare word means.
fn block(value: &Value, depth: usize) -> String {
    let indent = "  ".repeat(depth);
    let lines: Vec<_> = match value {
        Value::Object(table) if !table.is_empty() => {
            table.iter().map(|(key, value)| format!("\n{indent}{key}:{}", block(value, depth + 1))).collect()
        }
        Value::Array(items) if !items.is_empty() => {
            items.iter().map(|item| format!("\n{indent}- {}", block(item, depth + 1).trim_start())).collect()
        }
        _ => return format!(" {value}"),
    };
    lines.concat()
}
