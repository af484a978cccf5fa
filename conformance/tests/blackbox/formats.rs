//! What each released format stored still opens whole.
//!
//! Each `fixtures/format-N` holds a database, an export, and the replies that its release gave. None is ever changed.

use std::{
    fs,
    path::{Path, PathBuf},
};

use ekiden_conformance::{Caller, Json, Value, World, json, script, until};

fn fixtures() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures")
}

/// A later release may add fields, but keeps these with their values.
#[track_caller]
pub(crate) fn assert_keeps(old: &Value, new: &Value, path: &str) {
    match (old, new) {
        (Value::Object(fields), _) => {
            fields.iter().for_each(|(name, old)| assert_keeps(old, &new[name], &format!("{path}.{name}")));
        }
        (Value::Array(old), Value::Array(new)) if old.len() == new.len() => {
            old.iter().zip(new).for_each(|(old, new)| assert_keeps(old, new, path));
        }
        _ => assert_eq!(old, new, "{path}"),
    }
}

#[test]
fn every_released_format_gives_its_old_replies_and_takes_new_writes() {
    let entries = fs::read_dir(fixtures()).unwrap().map(|entry| entry.unwrap().path());
    let folders: Vec<_> = entries.filter(|folder| !folder.ends_with("upgrades")).collect();
    assert!(!folders.is_empty());
    for folder in folders {
        let world = World::new();
        world.write(world.home().join("ekiden.db"), fs::read(folder.join("ekiden.db")).unwrap());
        let person = world.person().flags(&["--board", "shop"]);
        for line in world.read(folder.join("replies.jsonl")).lines() {
            let Ok([tool, arguments, reply]) = serde_json::from_str::<[Value; 3]>(line) else { panic!("{line}") };
            assert_keeps(&reply, &person.call(tool.text(), arguments), tool.text());
        }
        assert_eq!(world.lead().acp(&[]).peer.request("session/list", json!({}))["sessions"].items().len(), 1);

        // The delegation that the pause held was stored with all that it needs.
        world.agent("helper", script().say("Found it"));
        world.person().ok("unpause", json!({}));
        let held = &person.ok("delegate_status", json!({}))["delegations"][0];
        assert_eq!(person.finished(held)[0]["summary"], "Found it");

        let (copy, export) = (World::new(), world.read(folder.join("export.jsonl")));
        assert_eq!(copy.person().attempt(&["import", "-"], export).code, Some(0));
        assert_eq!(copy.lead().titles(json!({"board": "shop"})), person.titles(json!({})));
    }
}

/// Stores some of everything, and gives the cards.
fn fill(world: &World) -> Vec<String> {
    world.repository("shop", &[]);
    world.agent("helper", script().say("Found it"));
    world.agent("builder", script().commit("api.txt", "orders\n").say("Built"));
    world.agent("crasher", script().exit(3));
    let (lead, person) = (world.lead(), world.person());
    let gated = json!({"title": "주문 API 🚀", "body": "Two\r\nlines", "assignee": "builder", "labels": ["api"],
        "verify": "true", "forbidden_files": ["*.lock"], "require": ["commit"], "land": true, "idempotency_key": "k"});
    let mut cards = vec![person.card(gated), lead.card(json!({"assignee": "crasher", "max_retries": 1}))];
    world.reaches(&cards[0], "done");
    world.reaches(&cards[1], "blocked");
    let reviewed = lead.card(json!({"parents": [cards[0]], "acceptance": ["It adds"], "reviewer": "person"}));
    let done = json!({"task_id": reviewed, "summary": "Adds", "evidence": ["2 + 2"], "metadata": {"rows": [1]}});
    lead.ok("kanban_complete", done);
    let others = [json!({"parents": [reviewed]}), json!({"triage": true}), json!({"start_at": "2200-01-01T00:00:00Z"})];
    cards.extend(others.map(|card| lead.card(card)).into_iter().chain([reviewed]));
    cards.push(lead.card(json!({"tenant": "north", "priority": 2, "files": ["src/**"]})));
    lead.ok("kanban_claim", json!({"ttl_seconds": u32::MAX}));
    for thread in [&cards[0], "main"] {
        lead.ok("kanban_comment", json!({"task_id": thread, "body": "[info] 확인했습니다"}));
    }
    lead.ok("kanban_attach", json!({"task_id": cards[0], "url": "https://example.com/spec"}));
    let notes = json!({"title": "feat: orders", "goal": "Sell", "rules": ["No floats"], "next_steps": ["Refunds"],
        "decisions": [{"decision": "SQLite", "why": "One file"}], "rejected": [{"option": "Redis", "why": "A server"}]});
    let item = lead.ok("checkpoint", notes)["standing"][0]["id"].take();
    person.ok("standing_retire", json!({"item_id": item, "reason": "Outgrown"}));
    world.token("ci", "worker", &["shop"]);
    let editor = lead.acp(&[]);
    editor.prompt(&editor.session(&world.cwd()), "/kanban list");
    editor.peer.close();
    lead.ok("delegate_task", json!({"goal": "Look", "profile": "helper"}));
    person.ok("pause", json!({}));
    lead.ok(
        "delegate_task",
        json!({"goal": "Look again", "profile": "helper", "workspace": "scratch", "wait_seconds": 0}),
    );
    until("every process to end", || world.processes().is_empty());
    cards
}

#[test]
#[ignore = "run it once for each new format"]
fn write_the_fixture_of_this_format() {
    let world = World::new();
    let cards = fill(&world);
    let database = rusqlite::Connection::open(world.home().join("ekiden.db")).unwrap();
    let format: u32 = database.pragma_query_value(None, "user_version", |row| row.get(0)).unwrap();
    let folder = fixtures().join(format!("format-{format}"));
    fs::create_dir(&folder).unwrap();
    world.person().run(&["backup", folder.join("ekiden.db").to_str().unwrap()]);
    fs::write(folder.join("export.jsonl"), world.person().run(&["export"])).unwrap();

    let mut calls = vec![
        ("kanban_attachments", json!({"task_id": cards[0]})),
        ("kanban_create", json!({"title": "Again", "idempotency_key": "k"})),
        ("kanban_list", json!({"label": "api"})),
        ("standing_list", json!({"include_ended": true})),
        ("handoff", json!({"action": "search", "query": "refunds"})),
        ("events_list", json!({"after": 0})),
    ];
    calls.extend(["kanban_list", "runs_list", "tokens_list", "delegate_status"].map(|tool| (tool, json!({}))));
    calls.extend(cards.iter().map(String::as_str).chain(["main"]).map(|id| ("kanban_show", json!({"task_id": id}))));
    let lines = calls.into_iter().map(|(tool, arguments)| {
        let mut reply = world.person().ok(tool, arguments.clone());
        // These are prose, made afresh for each reply.
        reply.as_object_mut().unwrap().retain(|name, _| name != "worker_context" && name != "waiting");
        json!([tool, arguments, reply]).to_string() + "\n"
    });
    fs::write(folder.join("replies.jsonl"), lines.collect::<String>()).unwrap();
}
