//! The main job, with no account or key: plan, delegate, checkpoint, lose the server, and go on.
//!
//! This program plays the part of your agent. Run it with `cargo run --example relay`.

use ekiden_examples::{Client, Result, ScratchHome, ensure, list, step, tell, text};
use serde_json::json;

const FOLDERS: [&str; 3] = ["server", "adapters", "conformance"];
const WHY_NOT: &str = "it hides the history of every line at once";

fn main() -> Result {
    let home = ScratchHome::new(include_str!("config.toml"))?;
    let start = || Client::start(home.ekiden().args(["mcp", "--as", "relay"]));

    let mut today = start()?;
    step("1. Start `ekiden mcp` on a scratch home");
    tell(format!("It offers {} tools.", list(&today.request("tools/list", &json!({}))?["tools"]).len()));
    plan(&mut today)?;
    survey(&mut today)?;
    checkpoint(&mut today)?;

    step("5. Kill the server, and start another that is told nothing (handoff)");
    drop(today);
    resume(&mut start()?)
}

fn plan(ekiden: &mut Client) -> Result {
    step("2. Plan the work (kanban_create)");
    let cards = json!([
        {"key": "survey", "title": "Survey this repository"},
        {"key": "choose", "title": "Choose what to tidy first", "parents": ["survey"]},
    ]);
    ekiden.call("kanban_create", &json!({"cards": cards}))?;
    show_board(ekiden)
}

fn survey(ekiden: &mut Client) -> Result {
    step("3. Claim the first card, and hand its parts to three children at once (kanban_claim, delegate_task)");
    let claim = ekiden.call("kanban_claim", &json!({}))?;
    let tasks = FOLDERS.map(|folder| json!({"goal": format!("Survey the Rust code in {folder}/")}));
    let mut delegation = ekiden.call("delegate_task", &json!({"tasks": tasks, "profile": "surveyor"}))?;
    while delegation["status"] == "running" {
        delegation = ekiden.call("delegate_status", &json!({"delegation_id": delegation["delegation_id"]}))?;
    }
    let mut findings = Vec::new();
    for child in list(&delegation["results"]) {
        tell(format!("run {} {}: {}", child["run_id"], text(&child["status"]), text(&child["summary"])));
        ensure(child["status"] == "completed", "every child completed")?;
        findings.push(text(&child["summary"]).trim());
    }
    let done = json!({"task_id": claim["task_id"], "run_id": claim["run_id"], "summary": findings.join("\n")});
    ekiden.call("kanban_complete", &done).map(drop)
}

fn checkpoint(ekiden: &mut Client) -> Result {
    step("4. Save what was decided and ruled out, with the reasons (checkpoint)");
    let notes = json!({
        "title": "chore: survey the repository",
        "goal": "Know where tidying pays most",
        "changes": ["Measured three crates"],
        "verification": ["All three children completed"],
        "decisions": [{"decision": "Tidy one file at a time", "why": "small changes are easy to review"}],
        "rejected": [{"option": "Reorganise every crate in one commit", "why": WHY_NOT}],
        "risks": [],
        "open_questions": [],
        "next_steps": ["Choose what to tidy first"],
    });
    let saved = ekiden.call("checkpoint", &notes)?;
    tell(format!(
        "{} is saved, and {} items now stand.",
        text(&saved["checkpoint_id"]),
        list(&saved["standing"]).len()
    ));
    ensure(saved["compress"] == true, "the checkpoint is complete")
}

fn resume(ekiden: &mut Client) -> Result {
    let resumed = ekiden.call("handoff", &json!({}))?;
    tell(text(&resumed["brief"]));
    ensure(text(&resumed["brief"]).contains(WHY_NOT), "the brief gives the rejection's reason")?;

    step("6. Take the next card, which comes with its parent's results, and finish");
    let claim = ekiden.call("kanban_claim", &json!({}))?;
    let context = text(&claim["worker_context"]);
    let (_, rest) = context.split_once("The longest is ").ok_or("the survey did not reach the next card")?;
    let choice = format!("Start with {}", rest.split(' ').next().unwrap_or_default());
    tell(&choice);
    ekiden
        .call("kanban_complete", &json!({"task_id": claim["task_id"], "run_id": claim["run_id"], "summary": choice}))?;
    show_board(ekiden)?;

    step("To give your own agent these tools: ekiden setup claude (or codex, or hermes)");
    Ok(())
}

fn show_board(ekiden: &mut Client) -> Result {
    for card in list(&ekiden.call("kanban_list", &json!({}))?["tasks"]) {
        tell(format!("{}  {:5}  {}", text(&card["id"]), text(&card["status"]), text(&card["title"])));
    }
    Ok(())
}
