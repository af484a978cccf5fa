//! Cards: plans, links, edits, blocks, lists and attachments.

use std::fs;

use ekiden_conformance::{Caller, Json, Value, World, json};

fn complete(caller: &impl Caller, card: &str) -> Value {
    caller.ok("kanban_complete", json!({"task_id": card, "summary": "Done"}))
}

#[test]
fn a_card_gives_back_every_field_as_it_was_given() {
    let world = World::new();
    let fields = json!({
        "title": "배포 '; DROP TABLE cards; --", "body": "One\r\n\ttwo \u{0} 🚀", "assignee": "ann", "priority": -3,
        "labels": ["ops"], "acceptance": ["It boots"], "constraints": ["No new crates"], "references": ["a.md"],
        "deliverables": ["A patch"], "files": ["src/**"], "skills": ["rust"], "tenant": "acme", "max_retries": 4,
    });
    let made = world.lead().ok("kanban_create", fields.clone());
    assert!(made["warnings"].mentions("ann"), "nobody is started for ann, and the reply must say so: {made}");
    let shown = world.show(made["task_id"].text());
    for (name, value) in fields.as_object().unwrap() {
        assert_eq!(&shown["task"][name], value, "{name}");
    }
    assert!(shown["waiting"].mentions("ann") && shown["events"][0]["actor"] == "lead", "{shown}");
}

#[test]
fn a_plan_may_come_in_any_order_but_not_with_a_cycle_or_a_doubled_key() {
    let world = World::new();
    let client = world.lead().mcp();
    let card = |key: &str, parents: &[&str]| json!({"key": key, "title": key, "parents": parents});
    for plan in [
        vec![card("a", &["a"])],
        vec![card("ok", &[]), card("a", &["c"]), card("b", &["a"]), card("c", &["b"])],
        vec![card("a", &[]), card("a", &[])],
        vec![card("a", &[]), json!({"key": "untitled"})],
    ] {
        client.refused("invalid", "kanban_create", json!({"cards": plan}));
    }

    assert_eq!(client.ok("kanban_list", json!({}))["total"], 0);

    let earlier = client.card(json!({"title": "earlier"}));
    let plan = [card("last", &["left", "right", "left"]), card("left", &[&earlier]), card("right", &[&earlier])];
    let ids = client.ok("kanban_create", json!({"cards": plan}))["task_ids"].take();
    assert_eq!(complete(&client, &earlier)["released"].items().len(), 2);
    assert_eq!(complete(&client, ids["left"].text())["released"], json!([]));
    assert!(world.show(ids["last"].text())["waiting"].mentions(ids["right"].text()));
    assert_eq!(complete(&client, ids["right"].text())["released"], json!([ids["last"]]));
}

#[test]
fn a_link_holds_a_ready_card_back_and_never_closes_a_ring() {
    let world = World::new();
    let client = world.lead().mcp();
    let [a, b, c] = [(); 3].map(|()| client.card(json!({})));
    let link = |parent: &str, child: &str| json!({"parent_id": parent, "child_id": child});
    for (parent, child) in [(&a, &b), (&a, &b), (&b, &c)] {
        assert_eq!(client.ok("kanban_link", link(parent, child))["status"], "todo");
    }
    for (parent, child) in [(&a, &a), (&c, &a)] {
        assert!(client.refused("invalid", "kanban_link", link(parent, child)).contains(&a));
    }
    assert!(client.refused("conflict", "kanban_claim", json!({"task_id": b})).contains(&a));
    client.refused("conflict", "kanban_complete", json!({"task_id": b, "summary": "Too early"}));
    assert_eq!((world.show(&b)["parents"].take(), world.status(&a)), (json!([a]), "ready".to_owned()));
}

#[test]
fn an_edit_keeps_the_old_text_in_its_event_and_a_refused_one_changes_nothing() {
    let world = World::new();
    let client = world.lead().mcp();
    let card = client.card(json!({"title": "Old title", "body": "Old body", "labels": ["old"], "assignee": "ann"}));
    client.refused("invalid", "kanban_update", json!({"task_id": card, "title": "Lost", "start_at": "soon"}));
    client.ok("kanban_update", json!({"task_id": card, "body": "New body", "labels": ["new"], "clear": ["assignee"]}));
    let shown = world.show(&card);
    assert_eq!(
        json!([shown["task"]["title"], shown["task"]["body"], shown["task"]["assignee"]]),
        json!(["Old title", "New body", null])
    );
    assert!(shown["events"].mentions("Old body"));
    assert_eq!([json!({"label": "old"}), json!({"label": "new"})].map(|filter| client.titles(filter).len()), [0, 1]);
}

#[test]
fn todo_releases_a_draft_and_reopens_a_done_card() {
    let world = World::new();
    let client = world.lead().mcp();
    let parent = client.card(json!({"triage": true}));
    let child = client.card(json!({"parents": [parent]}));
    let todo = || client.ok("kanban_update", json!({"task_id": parent, "status": "todo"}))["status"].take();
    assert!(client.ok("kanban_claim", json!({}))["task_id"].is_null());
    assert_eq!(todo(), "ready");
    complete(&client, &parent);
    assert_eq!(world.status(&child), "ready");
    assert_eq!(todo(), "ready");
    assert_eq!(world.status(&child), "todo");
    assert_eq!(complete(&client, &parent)["released"], json!([child]));
}

#[test]
fn archiving_a_finished_parent_holds_no_child_and_hides_the_card() {
    let world = World::new();
    let client = world.lead().mcp();
    let [done, open] = ["done", "open"].map(|title| client.card(json!({"title": title})));
    let child = client.card(json!({"title": "child", "parents": [done, open]}));
    complete(&client, &done);
    client.ok("kanban_update", json!({"task_id": done, "status": "archived"}));
    assert_eq!(complete(&client, &open)["released"], json!([child]));
    assert_eq!(client.titles(json!({})), ["open", "child"]);
    assert_eq!(client.titles(json!({"include_archived": true})), ["done", "open", "child"]);
    assert_eq!(client.titles(json!({"status": "archived"})), ["done"]);
}

#[test]
fn a_block_lasts_until_an_unblock_whatever_the_parents_do() {
    let world = World::new();
    let client = world.lead().mcp();
    let [first, second] = [(); 2].map(|()| client.card(json!({})));
    let card = client.card(json!({"initial_status": "blocked", "parents": [first, second]}));
    complete(&client, &first);
    assert_eq!(world.status(&card), "blocked");
    assert_eq!(client.ok("kanban_unblock", json!({"task_id": card, "reason": "Use the red one"}))["status"], "todo");
    assert!(world.show(&card)["comments"].mentions("Use the red one"));
    client.ok("kanban_block", json!({"task_id": card, "reason": "Which pump?", "kind": "needs_input"}));
    assert_eq!(complete(&client, &second)["released"], json!([]));
    assert!(world.show(&card)["waiting"].mentions("Which pump?"));
    client.refused("conflict", "kanban_claim", json!({"task_id": card}));
    client.refused("conflict", "kanban_block", json!({"task_id": first, "reason": "It is done already"}));
    client.refused("conflict", "kanban_unblock", json!({"task_id": first}));
}

#[test]
fn a_dependency_block_waits_for_open_parents_and_never_spins_without_one() {
    let world = World::new();
    let client = world.lead().mcp();
    let [card, parent, alone] = [(); 3].map(|()| client.card(json!({})));
    let block = |card: &str| {
        client.call("kanban_block", json!({"task_id": card, "reason": "Needs more", "kind": "dependency"}))
    };
    client.ok("kanban_claim", json!({"task_id": card}));
    client.ok("kanban_link", json!({"parent_id": parent, "child_id": card}));
    assert_eq!(block(&card)["status"], "todo");
    assert_eq!(complete(&client, &parent)["released"], json!([card]));
    let reply = block(&alone);
    assert!(reply["ok"] == false || reply["status"] == "blocked", "{reply}");
}

#[test]
fn a_scheduled_card_waits_for_its_time_or_an_unblock() {
    let world = World::new();
    let client = world.lead().mcp();
    let later = client.card(json!({"start_at": "2999-01-01T09:00:00+09:00"}));
    let shown = world.show(&later);
    assert!(shown["task"]["status"] == "scheduled" && shown["waiting"].mentions("2999-01-01"), "{shown}");
    assert_eq!(shown["task"]["start_at"], 32_472_144_000_i64);
    assert_eq!(client.ok("kanban_unblock", json!({"task_id": later}))["status"], "ready");
    assert_eq!(world.status(&client.card(json!({"start_at": "2001-01-01T00:00:00Z"}))), "ready");
}

#[test]
fn a_list_filters_counts_and_changes_nothing() {
    let world = World::new();
    let client = world.lead().mcp();
    let plain = client.card(json!({"title": "100% CAFÉ"}));
    client.card(json!({"title": "1000 a_b", "assignee": "Ann", "tenant": "acme", "priority": 2, "triage": true}));
    client.card(json!({"title": "\u{1107}\u{1162}\u{1111}\u{1169} axb", "assignee": "ann"}));
    let before = world.person().ok("events_list", json!({"after": 0}));
    for (filter, count) in [
        (json!({"query": "100%"}), 1),
        (json!({"query": "a_b"}), 1),
        (json!({"query": "café"}), 1),
        (json!({"query": "배포"}), 1),
        (json!({"query": "café axb"}), 0),
        (json!({"assignee": "ANN"}), 2),
        (json!({"assignee": "ann", "tenant": "acme"}), 1),
    ] {
        let listed = client.ok("kanban_list", filter.clone());
        assert!(listed["total"] == count && listed["tasks"].items().len() == count, "{filter}: {listed}");
    }
    let listed = client.ok("kanban_list", json!({"status": "ready", "limit": 1}));
    assert_eq!(listed["tasks"], json!([{"id": plain, "title": "100% CAFÉ", "status": "ready"}]));
    assert_eq!(json!([listed["total"], listed["counts"]]), json!([2, {"triage": 1, "ready": 2}]));
    assert_eq!(world.person().ok("events_list", json!({"after": 0})), before);
}

#[test]
fn a_completion_needs_words_and_its_repeat_makes_no_second_follow_up() {
    let world = World::new();
    let client = world.lead().mcp();
    let card = client.card(json!({"assignee": "lead"}));
    client.refused("invalid", "kanban_complete", json!({"task_id": card}));
    let run = client.ok("kanban_claim", json!({"task_id": card}))["run_id"].take();
    let done = json!({"task_id": card, "run_id": run, "summary": "Done", "follow_ups": ["Polish"]});
    let follow_up = client.ok("kanban_complete", done.clone())["follow_ups"][0].take();
    let before = world.show(&card);
    assert_eq!(client.ok("kanban_complete", done)["status"], "done");
    assert_eq!(world.show(&card), before);
    assert_eq!(client.titles(json!({"status": "ready"})), ["Polish"]);
    assert!(world.show(follow_up.text())["task"]["assignee"].is_null());
}

#[test]
fn an_attachment_is_a_copy_that_stays_in_its_folder_and_overwrites_no_other() {
    let world = World::new();
    let client = world.lead().mcp();
    let card = client.card(json!({}));
    let source = world.write("메모.txt", "first");
    client.ok("kanban_attach", json!({"task_id": card, "path": "메모.txt"}));
    fs::remove_file(source).unwrap();
    for filename in ["메모.txt", "../../outside.txt", &"긴".repeat(300)] {
        client.ok("kanban_attach", json!({"task_id": card, "filename": filename, "content_base64": "bGF0ZXI="}));
    }
    let paths = client.ok("kanban_attachments", json!({"task_id": card}))["attachments"].column("stored_path");
    assert_eq!(paths.iter().map(|path| world.read(path)).collect::<Vec<_>>(), ["first", "later", "later", "later"]);
    assert!(paths.iter().all(|path| fs::canonicalize(path).unwrap().starts_with(world.home().join("attachments"))));
}

#[test]
fn a_bad_attachment_is_refused_and_leaves_nothing() {
    let world = World::new();
    let client = world.lead().mcp();
    let card = client.card(json!({}));
    fs::File::create(world.cwd().join("huge")).unwrap().set_len((25 << 20) + 1).unwrap();
    world.allow("mkfifo");
    assert!(world.command("mkfifo").arg("pipe").status().unwrap().success());
    for (code, mut arguments) in [
        ("invalid", json!({})),
        ("invalid", json!({"filename": "a", "content_base64": "not base64!"})),
        ("invalid", json!({"path": "huge", "url": "https://example.invalid/a"})),
        ("invalid", json!({"url": "javascript:alert(1)"})),
        ("invalid", json!({"path": "."})),
        ("invalid", json!({"path": "pipe"})),
        ("invalid", json!({"path": "absent"})),
        ("limit", json!({"path": "huge"})),
    ] {
        arguments["task_id"] = json!(card);
        client.refused(code, "kanban_attach", arguments);
    }
    assert_eq!(client.ok("kanban_attachments", json!({"task_id": card}))["total"], 0);
}
