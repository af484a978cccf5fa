//! `tools/list`, which a model pays for on every request, and so holds nothing twice.

use std::collections::HashSet;

use rmcp::model::{self, ToolAnnotations};
use serde_json::{Value, json};

use crate::tools::Tool;

/// Clients drop these or warn of them, and the server checks them anyway.
const UNLISTED_KEYWORDS: [&str; 6] = ["$schema", "title", "format", "minimum", "pattern", "contentEncoding"];

/// The tools whose replies are likely to be paged, beyond those with a `cursor` of their own.
const LONG_REPLIES: [&str; 3] = ["kanban_show", "kanban_claim", "delegate_task"];

pub(super) fn list(tools: impl Iterator<Item = &'static Tool>) -> Vec<model::Tool> {
    let mut said = HashSet::new();
    let entry = |tool: &'static Tool| {
        let mut schema = tool.arguments().clone();
        shorten(&mut schema, &mut said);
        let mut schema = schema.as_object().cloned().unwrap_or_default();
        schema.shift_remove("description");
        if let Some(Value::Object(arguments)) = schema.get_mut("properties") {
            // Only a person may use it.
            arguments.shift_remove("force");
            if LONG_REPLIES.contains(&tool.name) {
                arguments.insert("cursor".to_owned(), json!({"type": "string"}));
            }
        }
        let entry = model::Tool::new(tool.name, tool.description().replace('`', ""), schema);
        if tool.reads_only { entry.with_annotations(ToolAnnotations::new().read_only(true)) } else { entry }
    };
    tools.map(entry).collect()
}

/// Drops the keywords that are not listed, and each description that has been `said` before.
fn shorten(schema: &mut Value, said: &mut HashSet<String>) {
    let Some(schema) = schema.as_object_mut() else { return };
    schema.retain(|keyword, value| match (keyword.as_str(), value) {
        ("description", Value::String(description)) => {
            *description = description.replace('`', "");
            said.insert(description.clone())
        }
        (keyword, _) => !UNLISTED_KEYWORDS.contains(&keyword),
    });
    if let Some(item) = schema.get_mut("items") {
        shorten(item, said);
    }
    if let Some(Value::Object(fields)) = schema.get_mut("properties") {
        fields.values_mut().for_each(|field| shorten(field, said));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tools::{Group, TOOLS};

    #[test]
    fn the_whole_list_stays_under_18_kb_and_no_schema_is_large_enough_for_codex_to_strip() {
        let listed = list(TOOLS.iter().filter(|tool| tool.group != Group::Admin));
        let size = serde_json::to_string(&listed).unwrap().len();
        assert!(size < 17_500, "{size}");
        for tool in listed {
            let size = serde_json::to_string(&tool.input_schema).unwrap().len();
            assert!(size < 4500, "{}: {size}", tool.name);
        }
    }
}
