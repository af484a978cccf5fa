//! The tools and arguments that come from later versions of Hermes.

use ekiden_conformance::{Caller, Json, Value, World, json, script, until};

#[test]
fn asking_for_a_review_passes_the_gate_first_and_cannot_be_taken_back() {
    let world = World::new();
    let lead = world.lead();
    let card = lead.card(json!({"acceptance": ["Carts are kept"]}));
    lead.ok("kanban_claim", json!({"task_id": card}));
    world.person().refused("conflict", "kanban_request_review", json!({"task_id": card, "summary": "Not mine"}));
    lead.refused("not_found", "kanban_request_review", json!({"summary": "Done", "reviewer": "nobody"}));
    lead.refused("gate_failed", "kanban_request_review", json!({"summary": "Done"}));
    let done = json!({"task_id": card, "summary": "Done", "evidence": ["cart_test"]});
    assert_eq!(lead.ok("kanban_request_review", done.clone())["status"], "review");

    let changes = json!({"task_id": card, "reason": "Handle the empty cart"});
    lead.refused("forbidden", "kanban_request_changes", changes.clone());
    assert_eq!(world.person().ok("kanban_request_changes", changes)["status"], "ready");
    assert_eq!(lead.ok("kanban_complete", done)["status"], "review");
}

#[test]
fn a_worker_picks_a_reviewer_only_where_the_card_has_none() {
    let world = World::new();
    world.agent("maker", script().call("kanban_request_review", json!({"summary": "Done", "reviewer": "judge"})));
    let changes = script().call("kanban_request_changes", json!({"reason": "Handle the empty cart"}));
    let approval = script().call("kanban_review", json!({"verdict": "approve"}));
    world.agent("judge", script().on_start(0, changes).on_start(1, approval));
    let card = world.lead().card(json!({"assignee": "maker"}));
    world.reaches(&card, "done");
    assert!(world.records("maker")[1].brief.contains("Handle the empty cart"));

    let card = world.lead().card(json!({"assignee": "maker", "reviewer": "person"}));
    world.reaches(&card, "review");
    assert_eq!((world.show(&card)["task"]["reviewer"].text(), world.records("judge").len()), ("person", 2));
}

/// The models that an ACP agent's starts were asked to use.
fn models(world: &World, agent: &str) -> Vec<String> {
    let messages = world.records(agent).into_iter().flat_map(|record| record.messages);
    messages.filter_map(|message| Some(message["params"]["modelId"].as_str()?.to_owned())).collect()
}

#[test]
fn a_cards_model_is_for_its_assignee_and_not_for_a_fallback_or_a_reviewer() {
    let world = World::new();
    world.acp_agent("maker", script().exit(75));
    world.acp_agent("spare", script().call("kanban_complete", json!({"summary": "Done"})));
    world.acp_agent("judge", script().call("kanban_review", json!({"verdict": "approve"})));
    world.config("profiles.maker", json!({"model": "usual", "fallback": ["spare"]}));
    world.config("profiles.spare", json!({"model": "spares-own"}));
    let card = world.lead().card(json!({"assignee": "maker", "model": "large", "reviewer": "judge"}));
    world.reaches(&card, "done");
    assert_eq!(models(&world, "maker"), ["large"]);
    assert_eq!(models(&world, "spare"), ["spares-own"]);
    assert_eq!(models(&world, "judge"), [""; 0]);
}

#[test]
fn a_model_is_checked_and_does_not_follow_a_card_to_another_assignee() {
    let world = World::new();
    let lead = world.lead();
    for fields in [json!({"title": "A", "model": "--yolo"}), json!({"title": "A", "provider": "acme"})] {
        lead.refused("invalid", "kanban_create", fields);
    }
    lead.refused("invalid", "kanban_create", json!({"title": "A", "completion_contract": "acme/shop"}));
    let card = lead
        .card(json!({"assignee": "ann", "model": "large", "provider": "acme", "completion_contract": "local-only"}));
    lead.ok("kanban_update", json!({"task_id": card, "assignee": "bo", "model": "large"}));
    let task = &world.show(&card)["task"];
    assert_eq!((&task["model"], &task["provider"]), (&json!("large"), &Value::Null));
    lead.ok("kanban_update", json!({"task_id": card, "assignee": "ann"}));
    assert_eq!(world.show(&card)["task"]["model"], Value::Null);
}

#[test]
fn a_summary_that_does_not_fit_its_schema_is_sent_back_once() {
    let schema = json!({"type": "object", "required": ["bees"]});
    for (second, is_valid) in [(r#"{"bees": 2}"#, true), ("{}", false)] {
        let world = World::new();
        let report = |summary| json!({"summary": summary});
        world.agent("kid", script().call("delegate_result", report("Two")).call("delegate_result", report(second)));
        let asked = json!({"goal": "Count", "profile": "kid", "output_schema": schema, "background": true});
        let result = world.lead().finished(&world.lead().ok("delegate_task", asked)).remove(0);
        let replies = world.replies("kid", 2);
        assert_eq!((&replies[0]["code"], &replies[1]["ok"]), (&json!("invalid"), &json!(true)));
        assert!(world.records("kid")[0].brief.contains(&schema.to_string()));
        assert_eq!((result["summary"].text(), &result["schema_valid"]), (second, &json!(is_valid)));
        assert_eq!(result["schema_errors"].mentions("bees"), !is_valid);
    }
}

#[test]
fn a_commands_output_is_held_to_the_schema_too() {
    let world = World::new();
    world.agent("kid", script().say("[1]"));
    let tasks = json!([{"goal": "A"}, {"goal": "B", "output_schema": {"type": "object"}}]);
    let mut asked = json!({"tasks": tasks, "profile": "kid", "output_schema": {"type": "array"}});
    let results = world.lead().finished(&world.lead().ok("delegate_task", asked.clone()));
    assert_eq!([&results[0]["schema_valid"], &results[1]["schema_valid"]], [true, false]);
    asked["output_schema"] = json!({"type": "bee"});
    assert!(world.lead().refused("invalid", "delegate_task", asked).contains("output_schema"));
}

#[test]
fn actions_list_steer_and_stop_only_the_callers_own_live_children() {
    let world = World::new();
    world.acp_agent("kid", script().hold().call("delegate_result", json!({"summary": "Done"})));
    let lead = world.lead();
    let asked = json!({"tasks": [{"goal": "Bees"}, {"goal": "Wasps"}], "profile": "kid", "wait_seconds": 0});
    let delegation = lead.ok("delegate_task", asked);
    world.started("kid", 2);
    let listed = lead.ok("delegate_task", json!({"action": "list", "goal": "Ignored"}));
    assert_eq!(listed["subagents"].column("goal"), ["Bees", "Wasps"]);
    let ids = listed["subagents"].column("subagent_id");

    let stop = json!({"action": "stop", "subagent_id": ids[1]});
    assert_eq!(world.cli("other").ok("delegate_task", json!({"action": "list"}))["count"], 0);
    world.cli("other").refused("not_found", "delegate_task", stop.clone());
    assert_eq!(lead.ok("delegate_task", stop.clone())["status"], "cancelled");
    lead.refused("not_found", "delegate_task", stop);

    lead.refused("invalid", "delegate_task", json!({"action": "steer", "subagent_id": ids[0]}));
    lead.ok("delegate_task", json!({"action": "steer", "subagent_id": ids[0], "message": "Only queens"}));
    world.release("kid");
    assert_eq!(json!(lead.finished(&delegation)).column("status"), ["completed", "cancelled"]);
    until("the message", || world.records("kid").iter().any(|record| json!(record.messages).mentions("Only queens")));
}
