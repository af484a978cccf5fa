//! The files that are made from the registry. With `EKIDEN_UPDATE=1` these tests write them instead of comparing.

use std::{collections::BTreeMap, fmt::Write, fs, path::Path};

use ekiden_schemas::{
    Envelope, Refused,
    config::Config,
    event::{Announcement, Event},
};
use schemars::schema_for;
use serde_json::Value;

use super::{Group, TOOLS, Tool};

/// Compares a generated file with the one in the repository, from whose root `path` starts.
pub(crate) fn check(path: &str, text: &str) {
    let file = Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path);
    if std::env::var_os("EKIDEN_UPDATE").is_some() {
        fs::create_dir_all(file.parent().unwrap()).and_then(|()| fs::write(&file, text)).unwrap();
    }
    let is_fresh = fs::read_to_string(file).is_ok_and(|found| found == text);
    assert!(is_fresh, "{path} is stale. Run: EKIDEN_UPDATE=1 cargo test --workspace --lib published");
}

#[test]
fn the_published_schemas_are_fresh() {
    let mut files = BTreeMap::from([
        ("config.json".to_owned(), schema_for!(Config).to_value()),
        ("announcement.json".to_owned(), schema_for!(Announcement).to_value()),
        ("event.json".to_owned(), schema_for!(Event).to_value()),
        ("refusal.json".to_owned(), schema_for!(Envelope<Refused>).to_value()),
    ]);
    for tool in TOOLS.iter() {
        files.insert(format!("{}.arguments.json", tool.name), tool.arguments().clone());
        files.insert(format!("{}.reply.json", tool.name), (tool.reply)());
    }
    for (name, schema) in &files {
        check(&format!("schemas/json/{name}"), &format!("{schema:#}\n"));
    }
    for found in fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("../schemas/json")).unwrap() {
        let name = found.unwrap().file_name();
        assert!(files.contains_key(name.to_str().unwrap()), "no tool has schemas/json/{}: delete it", name.display());
    }
}

#[test]
fn the_published_tool_reference_is_fresh() {
    let mut page = "# Tools\n\nThis page is generated from the tool registry. [schemas/json](../schemas/json) has the \
     JSON Schema of each tool's\narguments and reply, and [Replies](replies.md) what all replies share.\n"
        .to_owned();
    let groups = [
        (Group::Kanban, "The board"),
        (Group::Delegate, "Delegation"),
        (Group::Memory, "Memory"),
        (Group::Admin, "For people and scripts, and not on MCP"),
    ];
    for (group, heading) in groups {
        writeln!(page, "\n## {heading}").unwrap();
        page.extend(TOOLS.iter().filter(|tool| tool.group == group).map(section));
    }
    check("docs/tools.md", &page);
}

fn section(tool: &Tool) -> String {
    let callers: Vec<_> = tool.roles.iter().map(ToString::to_string).collect();
    let mut text = format!("\n### `{}`\n\n{}\n\nFor {}.\n", tool.name, tool.description(), callers.join(", "));
    let schema = tool.arguments();
    let arguments = schema["properties"].as_object().unwrap();
    if !arguments.is_empty() {
        text += "\n| Argument | Type | |\n|---|---|---|\n";
    }
    for (name, argument) in arguments {
        let is_required = schema["required"].as_array().is_some_and(|names| names.contains(&name.as_str().into()));
        let (required, description) = (if is_required { ", required" } else { "" }, argument["description"].as_str());
        writeln!(text, "| `{name}` | {}{required} | {} |", type_of(argument), description.unwrap_or_default()).unwrap();
    }
    text
}

fn type_of(schema: &Value) -> String {
    match (schema["enum"].as_array(), schema["type"].as_str().unwrap()) {
        (Some(words), _) => {
            words.iter().map(|word| format!("`{}`", word.as_str().unwrap())).collect::<Vec<_>>().join(" / ")
        }
        (None, "array") => format!("list of {}", type_of(&schema["items"])),
        (None, name) => name.to_owned(),
    }
}
