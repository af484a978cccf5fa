//! `tools/list`, which a model pays for on every request, and so holds nothing twice.

use std::collections::HashSet;

use ekiden_adapters::agents::Vendor;
use rmcp::model::{self, ToolAnnotations};
use serde_json::{Value, json};

use crate::tools::{Tool, is_listed};

/// Clients drop these or warn of them, and the server checks them anyway.
const UNLISTED_KEYWORDS: [&str; 8] =
    ["$schema", "title", "format", "minimum", "pattern", "contentEncoding", "x-empty", "x-listed"];

/// The tools whose replies are likely to be paged, beyond those with a `cursor` of their own.
const LONG_REPLIES: [&str; 3] = ["kanban_show", "kanban_claim", "delegate_task"];

pub(super) fn list(tools: impl Iterator<Item = &'static Tool>, client: Option<Vendor>) -> Vec<model::Tool> {
    let mut seen = HashSet::new();
    let entry = |tool: &'static Tool| {
        let mut schema = tool.arguments().clone();
        shorten(&mut schema, client, &mut seen);
        let mut schema = schema.as_object().cloned().unwrap_or_default();
        schema.shift_remove("description");
        if LONG_REPLIES.contains(&tool.name) {
            schema["properties"]["cursor"] = json!({"type": "string"});
        }
        let entry = model::Tool::new(tool.name, tool.description().replace('`', ""), schema);
        if tool.reads_only { entry.with_annotations(ToolAnnotations::new().read_only(true)) } else { entry }
    };
    tools.filter(|tool| is_listed(tool.arguments(), client)).map(entry).collect()
}

/// Drops the keywords and arguments that are not listed, and each description or rare argument that has been `seen`
/// before.
fn shorten(schema: &mut Value, client: Option<Vendor>, seen: &mut HashSet<String>) {
    let Some(schema) = schema.as_object_mut() else { return };
    schema.retain(|keyword, value| match (keyword.as_str(), value) {
        ("description", Value::String(description)) => {
            *description = description.replace('`', "");
            seen.insert(description.clone())
        }
        (keyword, _) => !UNLISTED_KEYWORDS.contains(&keyword),
    });
    if let Some(item) = schema.get_mut("items") {
        // An item's type says nothing that its list has not.
        item.as_object_mut().map(|item| item.shift_remove("description"));
        shorten(item, client, seen);
    }
    if let Some(Value::Object(fields)) = schema.get_mut("properties") {
        fields.retain(|_, field| is_listed(field, client));
        let all = fields.len();
        fields.retain(|name, field| field["x-listed"] != "once" || seen.insert(name.clone()));
        let takes_more = fields.len() < all;
        fields.values_mut().for_each(|field| shorten(field, client, seen));
        if takes_more {
            schema.insert("additionalProperties".to_owned(), true.into());
        }
    }
}

#[cfg(test)]
mod tests {
    use ekiden_core::model::Role;

    use super::*;
    use crate::tools::{Group, TOOLS};

    #[test]
    fn the_whole_list_stays_under_16_kb_and_no_schema_is_large_enough_for_codex_to_strip() {
        for client in [None, Some(Vendor::Hermes)] {
            // No run is offered as much as an agent outside one.
            let offered = TOOLS.iter().filter(|tool| tool.group != Group::Admin && tool.roles.contains(&Role::Agent));
            let listed = list(offered, client);
            let text = serde_json::to_string(&listed).unwrap();
            assert!(text.len() < 15_900, "{client:?}: {}", text.len());
            for word in ["kanban_request_review", "kanban_request_changes", "subagent_id"] {
                assert_eq!(text.contains(word), client.is_some(), "{word}");
            }
            assert!(
                !["x-empty", "x-listed", "\"force\"", "completion_contract"].iter().any(|word| text.contains(word))
            );
            for tool in listed {
                let size = serde_json::to_string(&tool.input_schema).unwrap().len();
                assert!(size < 4500, "{}: {size}", tool.name);
            }
        }
    }
}
