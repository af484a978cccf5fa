//! What must go the same way through every door. Each scenario has a new board to itself, and panics if it fails.

use serde_json::{Value, json};

use crate::{Caller, Json};

/// A promise, and the calls that try it.
pub struct Scenario {
    pub name: &'static str,
    /// Whether it starts an agent, as the visit's `profile`.
    pub needs_agent: bool,
    pub run: fn(&Visit),
}

/// A caller with every tool, who keeps to one board.
pub struct Visit<'v> {
    pub caller: &'v dyn Caller,
    pub board: &'v str,
    pub profile: Option<&'v str>,
}

pub const SCENARIOS: &[Scenario] = &[
    Scenario { name: "a plan is worked in order", needs_agent: false, run: plan },
    Scenario { name: "a late write is refused", needs_agent: false, run: fencing },
    Scenario { name: "a repeated call changes nothing", needs_agent: false, run: repeats },
    Scenario { name: "sloppy arguments pass, and wrong ones are named", needs_agent: false, run: arguments },
    Scenario { name: "long text comes back whole", needs_agent: false, run: long_text },
    Scenario { name: "a file is attached", needs_agent: false, run: attachment },
    Scenario { name: "a wait ends on time, or when cards settle", needs_agent: false, run: waiting },
    Scenario { name: "a checkpoint's reasons come back", needs_agent: false, run: memory },
    Scenario { name: "a child reports", needs_agent: true, run: delegation },
];

impl Caller for Visit<'_> {
    #[track_caller]
    fn call(&self, tool: &str, mut arguments: Value) -> Value {
        arguments["board"] = json!(self.board);
        self.caller.call(tool, arguments)
    }
}

fn plan(visit: &Visit) {
    let cards = json!([{"key": "a", "title": "Dig"}, {"key": "b", "title": "Build", "parents": ["a"]}]);
    let ids = visit.ok("kanban_create", json!({"cards": cards}))["task_ids"].take();
    assert_eq!(visit.ok("kanban_claim", json!({}))["task_id"], ids["a"]);
    assert_eq!(visit.ok("kanban_claim", json!({}))["task_id"], Value::Null);
    let done = visit.ok("kanban_complete", json!({"task_id": ids["a"], "summary": "Struck clay"}));
    assert_eq!(done["released"], json!([ids["b"]]));
    let next = visit.ok("kanban_claim", json!({}));
    assert!(next["task_id"] == ids["b"] && next["worker_context"].mentions("Struck clay"), "{next}");
    visit.ok("kanban_complete", json!({"task_id": ids["b"], "summary": "Built"}));
    assert_eq!(visit.ok("kanban_list", json!({}))["counts"]["done"], 2);
}

fn fencing(visit: &Visit) {
    let card = visit.card(json!({}));
    let first = visit.ok("kanban_claim", json!({"task_id": card}))["run_id"].take();
    visit.ok("kanban_block", json!({"task_id": card, "reason": "Which port?"}));
    visit.ok("kanban_unblock", json!({"task_id": card}));
    let second = visit.ok("kanban_claim", json!({"task_id": card}))["run_id"].take();
    visit.refused("superseded", "kanban_complete", json!({"task_id": card, "run_id": first, "summary": "Late"}));
    visit.ok("kanban_complete", json!({"task_id": card, "run_id": second, "summary": "On time"}));
}

fn repeats(visit: &Visit) {
    let [first, again] = [(); 2].map(|()| visit.ok("kanban_create", json!({"title": "Once", "idempotency_key": "k"})));
    assert_eq!(
        (&first["created"], &again["created"], &again["task_id"]),
        (&json!(true), &json!(false), &first["task_id"])
    );
    assert_eq!(visit.titles(json!({})), ["Once"]);
}

fn arguments(visit: &Visit) {
    let card = visit.card(json!({"priority": "3", "labels": "docs", "assignee": "", "body": null}));
    let task = visit.ok("kanban_show", json!({"task_id": card}))["task"].take();
    assert_eq!((&task["priority"], &task["labels"]), (&json!(3), &json!(["docs"])));
    let error = visit.refused("invalid", "kanban_create", json!({"title": "Typo", "priorty": 1}));
    assert!(error.contains("priority"), "{error}");
    visit.refused("not_found", "kanban_show", json!({"task_id": "t_00000000"}));
    visit.refused("limit", "kanban_create", json!({"title": "Huge", "body": "x".repeat((1 << 20) + 1)}));
    assert_eq!(visit.ok("kanban_list", json!({}))["total"], 1);
}

fn long_text(visit: &Visit) {
    let body = "긴 \"줄\" 🎽\n".repeat(3000) + "The end";
    let card = visit.card(json!({"body": body}));
    let pages = visit.pages("kanban_show", json!({"task_id": card}));
    assert!(
        pages.iter().filter_map(|page| page["task"]["body"].as_str()).collect::<String>() == body,
        "the text differs"
    );
}

fn attachment(visit: &Visit) {
    let card = visit.card(json!({}));
    visit.ok("kanban_attach", json!({"task_id": card, "filename": "note.txt", "content_base64": "c2FzaA=="}));
    let listed = visit.ok("kanban_attachments", json!({"task_id": card}))["attachments"].take();
    assert_eq!((listed.column("filename"), &listed[0]["size"]), (vec!["note.txt".to_owned()], &json!(4)));
}

fn waiting(visit: &Visit) {
    let card = visit.card(json!({}));
    assert_eq!(visit.ok("kanban_wait", json!({"task_ids": [card], "wait_seconds": 1}))["settled"], false);
    visit.ok("kanban_update", json!({"task_id": card, "status": "archived"}));
    assert_eq!(visit.ok("kanban_wait", json!({"task_ids": [card]}))["settled"], true);
}

fn memory(visit: &Visit) {
    let rejected = json!([{"option": "Poll the server", "why": "It wakes every laptop each second"}]);
    let saved =
        visit.ok("checkpoint", json!({"title": "feat: push updates", "goal": "Live board", "rejected": rejected}));
    assert!(saved["missing"].mentions("verification"), "{saved}");
    let brief = visit.ok("handoff", json!({}))["brief"].take();
    assert!(brief.mentions("feat: push updates") && brief.mentions("It wakes every laptop each second"), "{brief}");
}

fn delegation(visit: &Visit) {
    let asked = json!({"goal": "Report that you are here, and do nothing else.", "profile": visit.profile, "workspace": "scratch"});
    let results = visit.finished(&visit.ok("delegate_task", asked));
    assert!(results.len() == 1 && results[0]["status"] == "completed", "{results:?}");
    assert_eq!(visit.ok("delegate_status", json!({}))["total"], 1);
}
