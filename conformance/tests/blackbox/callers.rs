//! Who a caller is, and what each kind may do.

use ekiden_conformance::{Caller, Json, Script, Value, World, json, script};

const READ: [&str; 4] = ["kanban_show", "kanban_list", "kanban_attachments", "handoff"];

fn outcomes(replies: &[Value]) -> Vec<&str> {
    replies.iter().map(|reply| reply["code"].as_str().unwrap_or("ok")).collect()
}

fn assert_tools(listed: &[String], beyond_reading: &[&str]) {
    let (mut listed, mut expected) = (listed.to_vec(), [&READ, beyond_reading].concat());
    listed.sort();
    expected.sort_unstable();
    assert_eq!(listed, expected);
}

/// Runs one child with this script, and gives the replies to its calls.
fn as_child(world: &World, role: &str, steps: Script) -> Vec<Value> {
    world.agent("kid", steps);
    world.lead().finished(
        &world.lead().ok("delegate_task", json!({"goal": "Try", "profile": "kid", "role": role, "wait_seconds": 0})),
    );
    world.records("kid").remove(0).replies
}

#[test]
fn a_name_is_the_flag_else_the_client_else_agent() {
    let world = World::new();
    let author = |caller: &dyn Caller| world.show(&caller.card(json!({})))["task"]["created_by"].take();
    assert_eq!(author(&world.cli("ann").mcp_with(&["--client", "codex"])), "ann");
    assert_eq!(author(&world.ekiden().mcp_with(&["--client", "codex"])), "codex");
    assert_eq!(author(&world.ekiden()), "agent");
}

#[test]
fn only_a_person_retires_a_decision_and_a_name_makes_no_person() {
    let world = World::new();
    let rule = world.lead().ok("checkpoint", json!({"rules": ["No plugins"]}))["standing"][0]["id"].take();
    for agent in [world.ekiden(), world.cli("person")] {
        agent.refused("forbidden", "standing_retire", json!({"item_id": rule, "reason": "Outdated"}));
    }
    world.person().ok("standing_retire", json!({"item_id": rule, "reason": "Outdated"}));
    assert!(!world.lead().ok("handoff", json!({})).mentions("No plugins"));
}

#[test]
fn a_leaf_reads_checkpoints_and_reports_and_nothing_else() {
    let world = World::new();
    let card = world.lead().card(json!({}));
    let steps = script()
        .list_tools()
        .call("kanban_show", json!({"task_id": card}))
        .call("kanban_comment", json!({"task_id": card, "body": "Hello"}))
        .call_mcp("kanban_claim", json!({}))
        .call_bare("kanban_complete", json!({"task_id": card, "summary": "Mine"}))
        .call("handoff", json!({"action": "pass", "to": "kid"}))
        .call("pause", json!({}));
    assert_eq!(
        outcomes(&as_child(&world, "leaf", steps)),
        ["ok", "forbidden", "forbidden", "forbidden", "forbidden", "forbidden"]
    );
    assert_tools(&world.records("kid")[0].tools, &["checkpoint", "delegate_result"]);
}

#[test]
fn no_flag_lets_a_run_be_someone_else() {
    let world = World::new();
    let create = r#"call kanban_create '{"title": "Escaped"}'"#;
    let tries = format!(
        r#""$EKIDEN_BIN" --as-person {create}; "$EKIDEN_BIN" --as lead {create}
           env -u EKIDEN_RUN setsid -w "$EKIDEN_BIN" {create}; EKIDEN_RUN=999 "$EKIDEN_BIN" {create}; touch tried"#
    );
    as_child(&world, "leaf", script().sh(&tries));
    assert!(world.cwd().join("tried").exists());
    assert_eq!(world.lead().ok("kanban_list", json!({}))["total"], 0);
}

#[test]
fn a_run_cannot_leave_its_board() {
    let world = World::new();
    let foreign = world.lead().card(json!({"title": "Foreign"}));
    world.repository("shop", &[]);
    world.lead().card(json!({"title": "Own"}));
    let steps = script()
        .call("kanban_show", json!({"task_id": foreign}))
        .call("kanban_list", json!({"board": "default"}))
        .call("checkpoint", json!({"title": "fix: it", "board": "default"}))
        .sh(r#"cd / && "$EKIDEN_BIN" call kanban_list > "$OLDPWD/listed""#);
    let replies = as_child(&world, "leaf", steps);
    assert!(replies.len() == 3 && replies.iter().all(|reply| reply["ok"] == false && !reply.mentions("Foreign")));
    assert!(world.read("listed").contains("Own"));
}

#[test]
fn an_orchestrator_sees_only_the_delegations_below_it() {
    let world = World::new();
    world.config("delegation", json!({"max_spawn_depth": 2}));
    world.agent("other", script().on_brief("Secret", script().hold()).say("Done"));
    let foreign = world.lead().ok("delegate_task", json!({"goal": "Secret", "profile": "other", "wait_seconds": 0}));
    let steps = script()
        .list_tools()
        .call("delegate_task", json!({"goal": "Own", "profile": "other"}))
        .call("delegate_status", json!({}))
        .call("delegate_status", json!({"delegation_id": foreign["delegation_id"], "wait_seconds": 0}))
        .call("delegate_control", json!({"delegation_id": foreign["delegation_id"], "action": "cancel"}));
    let replies = as_child(&world, "orchestrator", steps);
    assert_eq!(replies[1]["delegations"].column("delegation_id"), [replies[0]["delegation_id"].text()]);
    assert!(replies[2]["ok"] == false && replies[3]["ok"] == false);
    let delegating = ["checkpoint", "delegate_result", "delegate_task", "delegate_status", "delegate_control"];
    assert_tools(&world.records("kid")[0].tools, &delegating);
}

#[test]
fn a_worker_acts_in_its_own_name_on_behalf_of_the_cards_maker_and_cannot_unblock() {
    let world = World::new();
    let blocked = world.lead().card(json!({"initial_status": "blocked"}));
    let steps = script()
        .call("kanban_create", json!({"title": "Found more", "parents": ["$EKIDEN_TASK"]}))
        .call("kanban_unblock", json!({"task_id": blocked}))
        .call("kanban_update", json!({"task_id": blocked, "title": "Renamed"}))
        .call("kanban_claim", json!({}))
        .call("delegate_result", json!({"summary": "I am no child"}))
        .call("kanban_attach", json!({"task_id": blocked, "filename": "a", "content_base64": "AA=="}));
    world.agent("worker", steps.say("Done"));
    world.lead().card(json!({"assignee": "worker"}));
    let replies = world.replies("worker", 6);
    assert_eq!(outcomes(&replies), ["ok", "forbidden", "forbidden", "forbidden", "forbidden", "forbidden"]);
    let created = world.show(replies[0]["task_id"].text())["events"][0].take();
    assert_eq!(json!([created["actor"], created["on_behalf_of"]]), json!(["worker", "lead"]));
}

#[test]
fn a_woken_profile_reads_comments_creates_and_links() {
    let world = World::new();
    world.agent("expert", script().list_tools());
    world.person().ok("kanban_comment", json!({"task_id": "main", "body": "@expert hello"}));
    assert_tools(
        &world.recorded("expert", |record| record.ended).tools,
        &["kanban_comment", "kanban_create", "kanban_link"],
    );
}
