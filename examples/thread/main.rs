//! A coordinator and an implementer that request, report and stop, and are stopped when they would not.
//!
//! Run it with `cargo run --example thread`.

use std::{thread::sleep, time::Duration};

use ekiden_examples::{Result, ScratchHome, ensure, list, step, tell, text};
use serde_json::{Value, json};

fn main() -> Result {
    let home = ScratchHome::new(include_str!("config.toml"))?;

    step("1. A request wakes the implementer. Its reports mention the coordinator, but wake nobody");
    let said = converse(&home, "Add a --quiet flag", "@coordinator please get this done")?;
    ensure(said == 4, "the exchange ends with the report")?;

    step("2. These two would ask each other for ever. After three wakes by agents, the brake holds");
    let said = converse(&home, "Choose tabs or spaces", "@coordinator please settle this")?;
    ensure(said == 5, "the last question wakes nobody")?;

    step("3. `ekiden status` shows that a person is needed, whose comment would release the brake");
    let status = String::from_utf8(home.ekiden().args(["--as-person", "status"]).output()?.stdout)?;
    tell(&status);
    ensure(status.contains("tabs or spaces"), "the status names the braked thread")
}

/// Opens a card's thread as a person, prints it once the agents are quiet, and gives its length.
fn converse(home: &ScratchHome, title: &str, opening: &str) -> Result<usize> {
    let card = call(home, "kanban_create", &json!({"title": title}))?["task_id"].take();
    call(home, "kanban_comment", &json!({"task_id": card, "body": opening}))?;
    while call(home, "runs_list", &json!({"active": true}))?["total"] != 0 {
        sleep(Duration::from_millis(100));
    }
    let shown = call(home, "kanban_show", &json!({"task_id": card}))?;
    for comment in list(&shown["comments"]) {
        tell(format!("{:>12}: {}", text(&comment["author"]), text(&comment["body"])));
    }
    Ok(list(&shown["comments"]).len())
}

fn call(home: &ScratchHome, tool: &str, arguments: &Value) -> Result<Value> {
    let output = home.ekiden().args(["--as-person", "call", tool, &arguments.to_string()]).output()?;
    let reply: Value = serde_json::from_slice(&output.stdout)?;
    if output.status.success() { Ok(reply) } else { Err(text(&reply["error"]).into()) }
}
