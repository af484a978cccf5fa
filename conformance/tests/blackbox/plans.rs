//! Making a plan, following it, and reading what came of it.

use ekiden_conformance::{Caller, Json, World, json, script};

#[test]
fn fields_beside_the_cards_are_their_defaults_and_every_worker_reads_the_plan() {
    let world = World::new();
    world.repository("shop", &[]);
    world.agent("maker", script().sh("echo $EKIDEN_TASK > $EKIDEN_TASK; git add -A; git commit -qm work"));
    let cards = json!([
        {"key": "api", "title": "Add the API"},
        {"key": "page", "title": "Add the page", "parents": ["api"], "land": false},
        {"key": "docs", "title": "Write it up", "parents": ["api", "page"], "land": false},
    ]);
    let plan =
        json!({"title": "Carts", "body": "Prices are in cents", "assignee": "maker", "land": true, "cards": cards});
    let made = world.lead().ok("kanban_create", plan);
    let waited = world.lead().ok("kanban_wait", json!({"task_ids": [made["task_id"]]}));
    assert_eq!(waited["tasks"][0]["progress"]["done"], 3);
    assert_eq!(waited["tasks"].column("status"), ["done"]);
    assert!(world.records("maker").iter().all(|record| record.brief.contains("Prices are in cents")));
    let id = |key: &str| made["task_ids"][key].text();
    assert_eq!(["api", "page"].map(|key| world.cwd().join(id(key)).exists()), [true, false]);

    let tree = world.person().run(&["kanban", "list", "--tree"]);
    let titles: Vec<_> = tree.lines().filter_map(|line| line.find(['C', '└']).map(|at| &line[at..])).collect();
    assert_eq!(titles[..2], ["Carts  (plan: 3 of 3 done)", "└ Add the API"], "{tree}");
    assert!(tree.contains("Write it up  (also after t_"), "{tree}");
}

#[test]
fn a_wait_gives_the_question_that_holds_a_plan_up_and_status_what_is_stranded() {
    let world = World::new();
    world.agent("asker", script().call("kanban_block", json!({"reason": "Euros or dollars?"})));
    let first = world.lead().card(json!({"assignee": "asker"}));
    let second = world.lead().card(json!({"title": "Second", "assignee": "asker", "parents": [first]}));
    let waited = world.lead().ok("kanban_wait", json!({"task_ids": [second]}));
    assert_eq!(
        (&waited["settled"], waited["held_up_by"].column("question")),
        (&json!(true), vec!["Euros or dollars?".to_owned()])
    );
    assert!(world.lead().ok("handoff", json!({}))["brief"].mentions("Euros or dollars?"));

    world.lead().ok("kanban_update", json!({"task_id": first, "status": "archived"}));
    let needs = &world.lead().ok("status", json!({}))["needs_you"];
    assert_eq!((needs.column("kind"), needs[0]["task"]["id"].text()), (vec!["stranded".to_owned()], second.as_str()));
}

#[test]
fn each_caller_is_told_once_of_what_has_finished() {
    let world = World::new();
    let finish = |title: &str| {
        let card = world.lead().card(json!({"title": title}));
        world.lead().ok("kanban_complete", json!({"task_id": card, "summary": "It works"}));
    };
    let finished = |arguments| world.person().ok("status", arguments)["finished"].column("title");
    let brief = || world.lead().ok("handoff", json!({}))["brief"].clone();
    finish("First");
    assert_eq!(finished(json!({"peek": true})), ["First"]);
    assert_eq!(finished(json!({})), ["First"]);
    assert!(brief().mentions("First\n  It works"));
    finish("Second");
    assert_eq!(finished(json!({})), ["Second"]);
    assert!(finished(json!({})).is_empty());
    let second = brief();
    assert_eq!([second.mentions("First"), second.mentions("Second")], [false, true]);
}

#[test]
fn a_follow_up_has_its_cards_gate_and_a_second_card_of_one_title_is_pointed_out() {
    let world = World::new();
    world.repository("shop", &[]);
    let gate = json!({"verify": "true", "forbidden_files": ["*.lock"], "require": ["commit"], "reviewer": "person", "land": true});
    let card = world.person().card(gate.clone());
    world.lead().ok("kanban_claim", json!({"task_id": card}));
    world.git(&["switch", "-qc", "work"]);
    world.write("cart.txt", "sum");
    world.commit();
    let done = world.lead().ok("kanban_complete", json!({"summary": "Half", "follow_ups": ["Über die Straße"]}));
    let follow_up = world.show(done["follow_ups"][0].text())["task"].clone();
    for (field, value) in gate.as_object().unwrap() {
        assert_eq!(follow_up[field], *value, "{field}");
    }
    assert_eq!(follow_up["target"], "main");
    let again = world.lead().ok("kanban_create", json!({"title": "über  die straße"}));
    assert!(again["warnings"].mentions(follow_up["id"].text()), "{again}");
}

#[test]
fn a_model_reads_a_finished_card_in_few_words_with_dates_and_may_ask_for_more() {
    let world = World::new();
    world.repository("shop", &[]);
    world.agent("maker", script().sh("echo $START >> cart.txt; git add -A; git commit -qm cart; echo Summed the cart"));
    let verdict = |verdict| script().call("kanban_review", json!({"verdict": verdict, "note": "Mind the empty cart"}));
    world.agent("judge", script().on_start(0, verdict("request_changes")).on_start(1, verdict("approve")));
    let card = world.person().card(
        json!({"body": "Sum the cart", "assignee": "maker", "reviewer": "judge", "verify": "true", "land": true}),
    );
    world.reaches(&card, "done");

    let model = world.lead().env("TZ", "<+07>-7").mcp();
    let shown = model.ok("kanban_show", json!({"task_id": card}));
    assert!(shown.to_string().len() < 2500, "{shown}");
    assert_eq!(shown["runs"].column("kind"), ["work", "review"]);
    assert!(shown["dates"][shown["task"]["created_at"].to_string()].text().ends_with("+07:00"));
    let more = model.pages("kanban_show", json!({"task_id": card, "diff": true, "history": true}));
    assert!(json!(more).mentions("+++ b/cart.txt") && json!(more).mentions("review_requested"));
    assert!(model.ok("kanban_list", json!({"profiles": true}))["profiles"]["judge"].is_string());

    let printed = world.person().run(&["kanban", "show", &card]);
    assert!(
        printed.find("Summed the cart").unwrap() < printed.find("approve: Mind the empty cart").unwrap(),
        "{printed}"
    );
}

#[test]
fn a_card_recurs_while_a_server_lives() {
    let world = World::new();
    world.agent("nightly", script());
    let server = world.lead().mcp();
    server.card(json!({"assignee": "nightly", "repeat": "* * * * * *"}));
    assert!(world.started("nightly", 3).iter().all(|record| record.beside.is_empty()));
}

#[test]
fn a_card_that_is_made_done_starts_nobody_and_counts_in_its_plan() {
    let world = World::new();
    world.agent("builder", script().say("Built"));
    let lead = world.lead();
    let old = json!({"key": "old", "title": "Set up the till", "assignee": "builder", "initial_status": "done"});
    let cards = json!([old, {"key": "new", "title": "Print receipts", "parents": ["old"]}]);
    let made = lead.ok("kanban_create", json!({"title": "Till", "cards": cards}));
    let ids = [&made["task_ids"]["old"], &made["task_ids"]["new"], &made["task_id"]];
    assert_eq!(ids.map(|id| world.status(id.as_str().unwrap())), ["done", "ready", "todo"]);

    let all_done =
        json!({"title": "Sign", "initial_status": "done", "assignee": "builder", "cards": [{"title": "Paint"}]});
    assert_eq!(lead.ok("kanban_create", all_done)["status"], "done");
    assert_eq!(lead.ok("runs_list", json!({}))["total"], 0);
}
