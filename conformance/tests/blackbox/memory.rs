//! Checkpoints, what stands, and the brief.

use ekiden_conformance::{Caller, Json, Value, World, json, script};

/// A complete checkpoint, with these fields on top.
fn notes(fields: Value) -> Value {
    let mut notes = json!({
        "title": "feat(cart): keep carts", "goal": "Carts survive a restart", "changes": ["Added a table"],
        "verification": ["14 tests pass"], "risks": [], "open_questions": [], "next_steps": ["Expire old carts"],
    });
    if let (Value::Object(notes), Value::Object(fields)) = (&mut notes, fields) {
        notes.extend(fields);
    }
    notes
}

fn brief(caller: &impl Caller) -> String {
    caller.ok("handoff", json!({}))["brief"].text().to_owned()
}

#[test]
fn each_absent_part_of_a_unit_of_work_is_named() {
    let world = World::new();
    let client = world.lead().mcp();
    for field in ["goal", "changes", "verification", "risks", "open_questions", "next_steps"] {
        let saved = client.ok("checkpoint", notes(json!({field: null})));
        assert_eq!(json!([saved["missing"], saved["compress"]]), json!([[field], false]));
    }
    let decided = notes(json!({"changes": null, "decisions": [{"decision": "Wait", "why": "It is Friday"}]}));
    let [first, again] = [(); 2].map(|()| client.ok("checkpoint", decided.clone()));
    assert_eq!(
        json!([first["compress"], again["compress"], again["checkpoint_id"]]),
        json!([true, false, first["checkpoint_id"]])
    );
    assert_eq!(client.ok("handoff", json!({"action": "list"}))["total"], 7);
}

#[test]
fn a_refused_checkpoint_makes_nothing_stand() {
    let world = World::new();
    let client = world.lead().mcp();
    for (code, mut fields) in [
        ("invalid", json!({"title": "kept the carts"})),
        ("invalid", json!({"decisions": [{"decision": "Use SQLite", "why": " "}]})),
        ("invalid", json!({"rejected": [{"option": "Redis"}]})),
        ("not_found", json!({"decisions": [{"decision": "Use SQLite", "why": "Simple", "supersedes": "s_00000000"}]})),
    ] {
        fields["rules"] = json!(["No plugins"]);
        client.refused(code, "checkpoint", notes(fields));
    }
    client.refused("invalid", "checkpoint", json!({}));
    assert!(client.refused("invalid", "handoff", notes(json!({}))).contains("checkpoint"));
    assert!(client.ok("handoff", json!({"action": "list"}))["total"] == 0 && !brief(&client).contains("No plugins"));
}

#[test]
fn the_handoff_file_shows_the_repository_and_the_brief_how_it_has_moved() {
    let world = World::new();
    world.repository("shop", &[]);
    let head = world.git(&["rev-parse", "--short", "HEAD"]);
    world.write("장바구니 cart.rs", "");
    let saved = world.lead().ok("checkpoint", notes(json!({})));
    let file = world.read(saved["path"].text());
    assert!(
        [head.as_str(), "main", "장바구니 cart.rs", "14 tests pass"].iter().all(|words| file.contains(words)),
        "{file}"
    );
    assert_eq!(
        world.lead().ok("handoff", json!({"action": "show", "checkpoint_id": saved["checkpoint_id"]}))["markdown"],
        file
    );
    world.commit();
    assert!(brief(&world.lead()).contains("chore: save"), "{}", brief(&world.lead()));
}

#[test]
fn a_repository_with_no_commit_can_be_checkpointed() {
    let world = World::new();
    world.git(&["init", "-q"]);
    world.lead().ok("checkpoint", notes(json!({})));
    assert!(brief(&world.lead()).contains("Expire old carts"));
}

#[test]
fn what_stands_reaches_every_card_of_its_board_and_no_other_board() {
    let world = World::new();
    let elsewhere = world.lead().in_folder(world.cwd());
    world.repository("shop", &[]);
    let why = "nobody can run it, \"운영\" is\nhard";
    let saved = world.lead().ok("checkpoint", json!({"rejected": [{"option": "Store sessions in Redis", "why": why}]}));
    assert!(saved["checkpoint_id"].is_null() && saved["standing"][0]["kind"] == "rejection", "{saved}");
    let proposal = json!({"title": "Store the sessions in Redis"});
    let made = world.lead().ok("kanban_create", json!({"cards": [proposal]}));
    assert!(made["warnings"].mentions(why), "{made}");
    assert!(world.lead().ok("kanban_claim", json!({}))["worker_context"].mentions("nobody can run it"));
    assert!(world.lead().ok("kanban_create", json!({"title": "Store receipts in a drawer"}))["warnings"].is_null());
    assert!(elsewhere.ok("kanban_create", proposal)["warnings"].is_null() && !brief(&elsewhere).contains("nobody"));
}

#[test]
fn a_decision_can_lift_a_rejection() {
    let world = World::new();
    let client = world.lead().mcp();
    let rejection = json!({"rejected": [{"option": "Store sessions in Redis", "why": "Nobody can run it"}]});
    let id = client.ok("checkpoint", rejection.clone())["standing"][0]["id"].take();
    assert_eq!(client.ok("checkpoint", rejection)["standing"], json!([]));
    assert!(brief(&client).contains(id.text()));
    client.ok(
        "checkpoint",
        json!({"decisions": [{"decision": "Use it", "why": "We hired an operator", "supersedes": id}]}),
    );
    assert!(brief(&client).contains("We hired an operator") && !brief(&client).contains("Nobody can run it"));
    assert!(client.ok("kanban_create", json!({"title": "Store sessions in Redis"}))["warnings"].is_null());
}

#[test]
fn the_last_checkpoint_is_the_cards_else_the_worktrees_else_the_boards() {
    let world = World::new();
    world.repository("shop", &[]);
    let [aside, fresh] = ["aside", "fresh"].map(|name| {
        let folder = world.root().join(name);
        world.git(&["worktree", "add", "-q", folder.to_str().unwrap()]);
        world.lead().in_folder(folder)
    });
    let card = world.lead().card(json!({}));
    world.lead().ok("checkpoint", notes(json!({"goal": "The card's goal", "task_id": card})));
    aside.ok("checkpoint", notes(json!({"goal": "The worktree's goal"})));
    world.lead().ok("checkpoint", notes(json!({"goal": "The latest goal"})));
    assert!(world.show(&card)["worker_context"].mentions("The card's goal"));
    assert!(aside.ok("handoff", json!({"task_id": card}))["brief"].mentions("The card's goal"));
    assert!(brief(&aside).contains("The worktree's goal") && brief(&fresh).contains("The latest goal"));
}

#[test]
fn next_steps_are_dropped_once_their_card_is_done() {
    let world = World::new();
    let client = world.lead().mcp();
    let card = client.card(json!({}));
    client.ok("checkpoint", notes(json!({"task_id": card})));
    assert!(brief(&client).contains("Expire old carts"));
    client.ok("kanban_complete", json!({"task_id": card, "summary": "Done"}));
    assert!(brief(&client).contains("keep carts") && !brief(&client).contains("Expire old carts"));
}

#[test]
fn the_brief_names_own_claims_open_cards_and_running_delegations() {
    let world = World::new();
    world.agent("kid", script().hold());
    let client = world.lead().mcp();
    let [claimed, open, done] = [(); 3].map(|()| client.card(json!({})));
    client.ok("kanban_claim", json!({}));
    client.ok("kanban_complete", json!({"task_id": done, "summary": "Done"}));
    let delegation = client.ok("delegate_task", json!({"goal": "Dig", "profile": "kid", "wait_seconds": 0}));
    let brief = brief(&world.lead());
    assert!([&claimed, &open, delegation["delegation_id"].text()].iter().all(|id| brief.contains(id)), "{brief}");
    assert!(brief.contains(&format!("## Finished since you last looked\n- {done}")), "{brief}");
    assert_eq!(brief.matches(&done).count(), 1, "{brief}");
}

#[test]
fn a_brief_of_any_size_holds_whole_items_and_counts_the_rest() {
    let world = World::new();
    let client = world.lead().mcp();
    let rules: Vec<_> =
        (0..150).map(|number| format!("Rule {number} says \"배포\" {} until here.", "on ".repeat(20))).collect();
    client.ok("checkpoint", json!({"rules": rules}));
    for max_chars in [500, 2000, 8000, 100_000] {
        let reply = world.lead().ok("handoff", json!({"max_chars": max_chars}));
        let brief = reply["brief"].text();
        let kept = rules.iter().filter(|rule| brief.contains(*rule)).count();
        assert!(brief.chars().count() <= max_chars && kept > 0 && kept == brief.matches(" says ").count(), "{brief}");
        assert_eq!(reply["left_out"], rules.len() - kept);
    }
    assert!(client.ok("handoff", json!({}))["next_cursor"].is_null(), "the default brief is one reply");
}

#[test]
fn checkpoints_are_listed_newest_first_and_searched_by_their_words() {
    let world = World::new();
    let client = world.lead().mcp();
    let titles: Vec<_> = (0..60).map(|number| format!("fix: step {number}")).collect();
    for title in &titles {
        client.ok(
            "checkpoint",
            json!({"title": title, "changes": [if title.ends_with(" 7") { "배포 \"fixed\"" } else { "Other" }]}),
        );
    }
    let pages = client.pages("handoff", json!({"action": "list"}));
    assert_eq!(pages.iter().flat_map(|page| page["checkpoints"].column("title")).rev().collect::<Vec<_>>(), titles);
    let found =
        |query: &str| client.ok("handoff", json!({"action": "search", "query": query}))["checkpoints"].column("title");
    assert_eq!(found("배포 \"FIXED\""), ["fix: step 7"]);
    assert!(found("changes").is_empty(), "a field's name is not its text");
}

#[test]
fn passing_a_claimed_card_hands_it_on_with_its_last_checkpoint() {
    let world = World::new();
    world.agent("relief", script().say("Finished it"));
    let client = world.lead().mcp();
    let card = client.card(json!({}));
    let run = client.ok("kanban_claim", json!({}))["run_id"].take();
    client.ok("checkpoint", notes(json!({"task_id": card})));
    assert_eq!(client.call("handoff", json!({"action": "pass", "to": "nobody", "task_id": card}))["ok"], false);
    assert_eq!(client.ok("handoff", json!({"action": "pass", "to": "relief", "task_id": card}))["task_id"], card);
    let relief = world.started("relief", 1).remove(0);
    assert!(relief.brief.contains("Expire old carts") && relief.cwd == world.cwd(), "{relief:?}");
    client.refused("superseded", "kanban_heartbeat", json!({"task_id": card, "run_id": run}));
    world.reaches(&card, "done");
}

#[test]
fn a_secret_is_kept_out_of_a_checkpoint() {
    let world = World::new();
    world.write(world.home().join(".env"), "KEY=made-up-secret");
    let saved = world.lead().ok("checkpoint", json!({"title": "fix: log in", "changes": ["Set made-up-secret"]}));
    assert!(world.read(saved["path"].text()).contains("Set [masked]"));
}
