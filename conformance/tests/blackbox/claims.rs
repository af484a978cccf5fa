//! Claims: who holds a card, for how long, and what the holder is told.

use std::{thread, time::Duration};

use ekiden_conformance::{Caller, Json, World, json, script, until};

#[test]
fn the_holder_is_a_name_in_any_process_and_may_hold_several_cards() {
    let world = World::new();
    let (ann, bob) = (world.cli("ann"), world.cli("bob"));
    let cards = [(); 2].map(|()| ann.card(json!({})));
    for card in &cards {
        assert_eq!(ann.ok("kanban_claim", json!({}))["task_id"], *card);
    }
    assert!(bob.refused("conflict", "kanban_claim", json!({"task_id": cards[0]})).contains("ann"));
    assert_eq!(bob.call("kanban_heartbeat", json!({"task_id": cards[0]}))["ok"], false);
    let elsewhere = ann.mcp();
    elsewhere.refused("invalid", "kanban_complete", json!({"summary": "Which one?"}));
    elsewhere.ok("kanban_heartbeat", json!({"task_id": cards[0], "note": "Half way"}));
    assert_eq!(elsewhere.ok("kanban_complete", json!({"task_id": cards[0], "summary": "Done"}))["status"], "done");
}

#[test]
fn the_next_card_is_never_one_that_waits_for_its_worker() {
    let world = World::new();
    world.agent("bob", script());
    world.person().ok("pause", json!({}));
    let ann = world.cli("ann").mcp();
    ann.card(json!({"assignee": "bob", "priority": 9}));
    let own = ann.card(json!({"assignee": "ann"}));
    assert_eq!(ann.ok("kanban_claim", json!({}))["task_id"], own);
    assert!(ann.ok("kanban_claim", json!({}))["task_id"].is_null());
}

#[test]
fn racing_servers_give_each_card_to_one_of_them() {
    let world = World::new();
    world.lead().ok("kanban_create", json!({"cards": vec![json!({"title": "Part"}); 20]}));
    let clients: Vec<_> = (0..4).map(|number| world.cli(&format!("racer{number}")).mcp()).collect();
    let calls: Vec<_> =
        (0..8).flat_map(|_| clients.iter().map(|client| client.begin("kanban_claim", json!({})))).collect();
    let mut won: Vec<_> =
        calls.into_iter().filter_map(|call| call.reply()["task_id"].as_str().map(str::to_owned)).collect();
    assert_eq!(won.len(), 20);
    won.sort();
    won.dedup();
    assert_eq!(won.len(), 20);
}

#[test]
fn a_server_renews_its_claim_while_it_lives_unless_a_lease_was_named() {
    let world = World::new();
    world.config("kanban", json!({"claim_ttl_seconds": 6}));
    let (holder, _timekeeper) = (world.cli("ann").mcp(), world.cli("bob").mcp());
    let [renewed, leased] = [(); 2].map(|()| holder.card(json!({})));
    holder.ok("kanban_claim", json!({"task_id": renewed}));
    holder.ok("kanban_claim", json!({"task_id": leased, "ttl_seconds": 8}));
    world.reaches(&leased, "ready");
    assert_eq!(world.status(&renewed), "running");
    drop(holder);
    world.reaches(&renewed, "ready");
    assert_eq!(world.show(&renewed)["runs"].column("status"), ["reclaimed"]);
}

#[test]
fn a_heartbeat_renews_a_lease() {
    let world = World::new();
    let client = world.lead().mcp();
    let [beating, silent] = [(); 2].map(|()| client.card(json!({})));
    client.ok("kanban_claim", json!({"task_id": beating, "ttl_seconds": 5}));
    client.ok("kanban_claim", json!({"task_id": silent, "ttl_seconds": 7}));
    until("the longer lease to lapse", || {
        client.ok("kanban_heartbeat", json!({"task_id": beating}));
        client.titles(json!({"status": "ready"})).len() == 1
    });
    assert_eq!(world.status(&beating), "running");
}

#[test]
fn a_claim_lapses_with_no_server_running_and_its_writes_are_superseded() {
    let world = World::new();
    let (ann, bob) = (world.cli("ann"), world.cli("bob"));
    let card = ann.card(json!({}));
    let old = ann.ok("kanban_claim", json!({"ttl_seconds": 1}))["run_id"].take();
    // Nothing may run meanwhile, so there is no condition to wait on.
    thread::sleep(Duration::from_millis(2100));
    assert_eq!(bob.ok("kanban_claim", json!({}))["task_id"], card);
    ann.refused("superseded", "kanban_complete", json!({"task_id": card, "run_id": old, "summary": "Late"}));
    assert_eq!(ann.call("kanban_complete", json!({"task_id": card, "summary": "Late"}))["ok"], false);
    assert_eq!(world.status(&card), "running");
}

#[test]
fn taking_a_card_from_its_holder_supersedes_the_claim() {
    let world = World::new();
    let ann = world.cli("ann").mcp();
    for (tool, mut taking, status) in [
        ("kanban_block", json!({"reason": "Stop"}), "blocked"),
        ("kanban_update", json!({"status": "archived"}), "archived"),
        ("kanban_update", json!({"assignee": "bob"}), "ready"),
        ("kanban_complete", json!({"summary": "Did it myself"}), "done"),
    ] {
        let card = ann.card(json!({}));
        let run = ann.ok("kanban_claim", json!({"task_id": card}))["run_id"].take();
        taking["task_id"] = json!(card);
        world.person().ok(tool, taking);
        ann.refused("superseded", "kanban_heartbeat", json!({"task_id": card, "run_id": run}));
        ann.refused("superseded", "kanban_complete", json!({"task_id": card, "run_id": run, "summary": "Mine"}));
        assert_eq!(world.status(&card), status);
    }
}

#[test]
fn the_holder_hears_of_others_comments_once_from_any_tool() {
    let world = World::new();
    let ann = world.cli("ann").mcp();
    let card = ann.card(json!({}));
    ann.ok("kanban_claim", json!({}));
    assert!(ann.ok("kanban_comment", json!({"task_id": card, "body": "My own note"}))["notices"].is_null());
    world.person().ok("kanban_comment", json!({"task_id": card, "body": "Mind the cache"}));
    assert!(world.cli("bob").ok("kanban_list", json!({}))["notices"].is_null());
    let told = ann.ok("handoff", json!({"action": "list"}))["notices"].take();
    assert!(told.items().len() == 1 && told.mentions("Mind the cache"), "{told}");
    assert!(world.cli("ann").ok("kanban_list", json!({}))["notices"].is_null());
    ann.ok("kanban_complete", json!({"task_id": card, "summary": "Done"}));
}

#[test]
fn a_completion_is_refused_once_to_deliver_an_unseen_comment() {
    let world = World::new();
    let ann = world.cli("ann").mcp();
    let card = ann.card(json!({}));
    world.person().ok("kanban_comment", json!({"task_id": card, "body": "Before the claim"}));
    assert!(ann.ok("kanban_claim", json!({})).mentions("Before the claim"));
    world.person().ok("kanban_comment", json!({"task_id": card, "body": "Also the docs"}));
    let done = json!({"task_id": card, "summary": "Done"});
    let refusal = ann.call("kanban_complete", done.clone());
    assert!(refusal["code"] == "conflict" && refusal.mentions("Also the docs"), "{refusal}");
    assert_eq!(ann.ok("kanban_complete", done)["status"], "done");
}

#[test]
fn long_comments_reach_the_holder_within_the_size_of_a_reply() {
    let world = World::new();
    let (ann, bob) = (world.cli("ann").mcp(), world.cli("bob").mcp());
    let card = ann.card(json!({}));
    ann.ok("kanban_claim", json!({}));
    ann.ok("checkpoint", json!({"rules": (0..60).map(|number| format!("{number:0100}")).collect::<Vec<_>>()}));
    let remarks: Vec<_> = (0..12).map(|number| format!("Remark {number:02}")).collect();
    for remark in &remarks {
        bob.ok("kanban_comment", json!({"task_id": card, "body": format!("{remark} {}", "\"".repeat(20_000))}));
    }
    let told = json!(remarks.iter().map(|_| ann.ok("handoff", json!({}))["notices"].take()).collect::<Vec<_>>());
    assert!(remarks.iter().all(|remark| told.mentions(remark)));
}

#[test]
fn a_call_about_a_card_on_another_board_brings_its_news() {
    let world = World::new();
    world.person().ok("boards_create", json!({"board": "side"}));
    let card = world.lead().card(json!({"board": "side"}));
    world.lead().ok("kanban_claim", json!({"task_id": card}));
    world.person().ok("kanban_comment", json!({"task_id": card, "body": "Stop"}));
    assert!(world.lead().ok("kanban_heartbeat", json!({"task_id": card}))["notices"].mentions("Stop"));
}
