//! What every door's client can do.

use serde_json::{Value, json};

use crate::PATIENCE;

/// Someone who calls tools, through any door.
pub trait Caller {
    /// Calls a tool, and gives the reply object.
    fn call(&self, tool: &str, arguments: Value) -> Value;

    /// The reply of a call that must succeed.
    #[track_caller]
    fn ok(&self, tool: &str, arguments: Value) -> Value {
        let reply = self.call(tool, arguments);
        assert!(reply["ok"] == true, "{tool} was refused: {reply}");
        reply
    }

    /// The `error` of a call that must be refused with this code.
    #[track_caller]
    fn refused(&self, code: &str, tool: &str, arguments: Value) -> String {
        let asked = format!("{:.300}", arguments.to_string());
        let reply = self.call(tool, arguments);
        assert!(reply["ok"] == false && reply["code"] == code, "{tool} {asked} should be {code}, and gave {reply}");
        reply["error"].text().to_owned()
    }

    /// Every page of a reply.
    #[track_caller]
    fn pages(&self, tool: &str, mut arguments: Value) -> Vec<Value> {
        let mut pages = Vec::new();
        loop {
            let page = self.ok(tool, arguments.clone());
            arguments["cursor"] = page["next_cursor"].clone();
            pages.push(page);
            if arguments["cursor"].is_null() {
                return pages;
            }
            assert!(pages.len() < 1000, "the pages of {tool} never end");
        }
    }

    /// Creates a card with these fields, and gives its id. It needs no `title`.
    #[track_caller]
    fn card(&self, mut fields: Value) -> String {
        if fields["title"].is_null() {
            fields["title"] = json!("A card");
        }
        self.ok("kanban_create", fields)["task_id"].text().to_owned()
    }

    /// The titles that `kanban_list` gives.
    #[track_caller]
    fn titles(&self, filters: Value) -> Vec<String> {
        self.ok("kanban_list", filters)["tasks"].column("title")
    }

    /// The results of a delegation, given any reply about it, once it has finished.
    #[track_caller]
    fn finished(&self, delegation: &Value) -> Vec<Value> {
        let arguments = json!({"delegation_id": delegation["delegation_id"], "wait_seconds": PATIENCE.as_secs() - 10});
        let reply = self.ok("delegate_status", arguments);
        assert!(reply["status"] == "finished", "the delegation did not finish: {reply}");
        reply["results"].items().to_vec()
    }
}

/// Reads a part of a reply whose type the test knows.
pub trait Json {
    /// A string.
    fn text(&self) -> &str;
    /// A list's items. An absent list is empty, since replies leave empty ones out.
    fn items(&self) -> &[Value];
    /// One string field of each item of a list.
    fn column(&self, field: &str) -> Vec<String>;
    /// Whether any string in this value holds these words.
    fn mentions(&self, words: &str) -> bool;
}

impl Json for Value {
    #[track_caller]
    fn text(&self) -> &str {
        let Value::String(text) = self else { panic!("not a string: {self}") };
        text
    }

    #[track_caller]
    fn items(&self) -> &[Value] {
        match self {
            Value::Null => &[],
            Value::Array(items) => items,
            _ => panic!("not a list: {self}"),
        }
    }

    #[track_caller]
    fn column(&self, field: &str) -> Vec<String> {
        self.items().iter().map(|item| item[field].text().to_owned()).collect()
    }

    fn mentions(&self, words: &str) -> bool {
        match self {
            Value::String(text) => text.contains(words),
            Value::Array(items) => items.iter().any(|item| item.mentions(words)),
            Value::Object(fields) => fields.values().any(|field| field.mentions(words)),
            _ => false,
        }
    }
}
