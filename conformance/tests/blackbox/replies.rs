//! What every call has in common: the MCP door, bad input, sloppy arguments, repeats, paging and limits.

use ekiden_conformance::{Caller, Json, Mcp, REVISIONS, Value, World, json, script};

#[test]
fn every_revision_lists_the_same_tools_within_16_kb_and_calls_them() {
    let world = World::new();
    let expected = world.lead().mcp().tool_names();
    for revision in REVISIONS {
        let client = Mcp::greet(world.lead().stdio(&["mcp"]), revision);
        let tools = client.tools();
        assert!(tools.to_string().len() < 16_000, "{}", tools.to_string().len());
        assert_eq!(tools.column("name"), expected);
        for tool in tools.items() {
            assert!(tool["inputSchema"]["type"] == "object" && tool["description"].text().len() > 30, "{tool}");
        }
        assert_eq!(world.show(&client.card(json!({"title": revision})))["task"]["title"], revision);
        assert!(client.peer.close().success());
    }
}

#[test]
fn tool_groups_can_be_picked_and_a_persons_tools_are_never_offered() {
    let world = World::new();
    assert_eq!(world.lead().mcp_with(&["--tools", "memory"]).tool_names(), ["checkpoint", "handoff"]);
    let some = world.lead().mcp_with(&["--tools", "kanban,delegate"]);
    assert!(some.tool_names().iter().all(|name| name.starts_with("kanban_") || name.starts_with("delegate_")));
    assert!(some.begin("handoff", json!({})).0.response()["error"].mentions("handoff"));
    let all = world.lead().mcp();
    for tool in ["boards_create", "approvals_decide", "standing_retire", "tokens_create", "kanban_land"] {
        assert!(!all.tool_names().iter().any(|name| name == tool));
        assert!(all.begin(tool, json!({})).0.response()["error"].mentions(tool));
    }
    assert_ne!(world.lead().attempt(&["mcp", "--tools", "kanbam"], "").code, Some(0));
}

#[test]
fn a_reply_is_structured_and_text_except_for_hermes() {
    let world = World::new();
    let missing = |client: &Mcp| client.begin("kanban_show", json!({"task_id": "t_00000000"})).0.result();
    let usual = missing(&world.lead().mcp());
    assert_eq!(usual["isError"], true);
    assert_eq!(usual["structuredContent"], usual["content"][0]["text"].text().parse::<Value>().unwrap());
    let hermes = missing(&world.lead().mcp_with(&["--client", "hermes"]));
    assert!(hermes["isError"] != true && hermes["structuredContent"].is_null(), "{hermes}");
    assert_eq!(hermes["content"], usual["content"]);
}

#[test]
fn the_server_goes_on_after_lines_that_are_not_requests() {
    let world = World::new();
    let client = world.lead().mcp();
    for line in [&b"this is not JSON"[..], b"{\"jsonrpc\":", b"\xff\xfe", b"[]", b"42", b"", b"\r"] {
        client.peer.send_raw(line);
        assert_eq!(client.ok("kanban_list", json!({}))["total"], 0, "{line:?}");
    }
    assert_eq!(client.start("no/such/method", json!({})).response()["error"]["code"], -32601);
    assert!(client.start("tools/call", json!({"name": 7})).response()["error"].is_object());
    let listed = client.start("tools/call", json!({"name": "kanban_list"})).result();
    assert_eq!(listed["structuredContent"]["ok"], true);
}

#[test]
fn a_wrong_argument_is_named_and_nothing_is_written() {
    let world = World::new();
    let client = world.lead().mcp();
    for (tool, arguments, named) in [
        ("kanban_create", json!({}), "title"),
        ("kanban_create", json!({"title": "A", "priority": "high"}), "priority"),
        ("kanban_create", json!({"title": "A", "priority": 1e30}), "priority"),
        ("kanban_create", json!({"title": {"text": "A"}}), "title"),
        ("kanban_create", json!({"title": "A", "labels": [{"x": 1}]}), "labels"),
        ("kanban_create", json!({"title": "A", "workspace_kind": "cloud"}), "worktree"),
        ("kanban_create", json!({"title": "A", "start_at": "next week"}), "start_at"),
        ("kanban_create", json!({"title": "A", "asignee": "ann"}), "assignee"),
        ("kanban_create", json!({"cards": [{"title": "A"}, {"title": "B", "parent": "A"}]}), "parents"),
        ("kanban_show", json!({"task_id": "12"}), "task_id"),
        ("kanban_show", json!({}), "task_id"),
        ("kanban_show", json!({"id": "t_00000000"}), "task_id"),
        ("kanban_list", json!({"status": "finished"}), "done"),
        ("kanban_list", json!({"limit": 201}), "limit"),
        ("kanban_list", json!({"limit": 201}), "limit"),
        ("kanban_list", json!({"cursor": "made up"}), "cursor"),
        ("kanban_link", json!({"parent_id": "t_00000000"}), "child_id"),
        ("delegate_task", json!({}), "goal"),
        ("delegate_status", json!({"wait_seconds": -1}), "wait_seconds"),
    ] {
        let error = client.refused("invalid", tool, arguments.clone());
        assert!(error.contains(named), "{tool} {arguments}: {error}");
    }
    assert_eq!(client.ok("kanban_list", json!({}))["total"], 0);
}

#[test]
fn an_unknown_id_is_not_found_by_every_tool() {
    let world = World::new();
    let client = world.lead().mcp();
    let (known, card) = (client.card(json!({})), "t_0badf00d");
    for (tool, arguments) in [
        ("kanban_show", json!({"task_id": card})),
        ("kanban_create", json!({"title": "A", "parents": [card]})),
        ("kanban_update", json!({"task_id": card, "title": "B"})),
        ("kanban_link", json!({"parent_id": card, "child_id": known})),
        ("kanban_link", json!({"parent_id": known, "child_id": card})),
        ("kanban_claim", json!({"task_id": card})),
        ("kanban_heartbeat", json!({"task_id": card})),
        ("kanban_complete", json!({"task_id": card, "summary": "Done"})),
        ("kanban_block", json!({"task_id": card, "reason": "Why"})),
        ("kanban_unblock", json!({"task_id": card})),
        ("kanban_review", json!({"task_id": card, "verdict": "approve"})),
        ("kanban_comment", json!({"task_id": card, "body": "Hello"})),
        ("kanban_attach", json!({"task_id": card, "filename": "a", "content_base64": "AA=="})),
        ("kanban_attachments", json!({"task_id": card})),
        ("kanban_wait", json!({"task_ids": [known, card]})),
        ("checkpoint", json!({"title": "fix: it", "task_id": card})),
        ("handoff", json!({"action": "show", "checkpoint_id": "c_0badf00d"})),
        ("delegate_status", json!({"delegation_id": "d_0badf00d"})),
        ("delegate_control", json!({"delegation_id": "d_0badf00d", "action": "cancel"})),
    ] {
        assert!(client.refused("not_found", tool, arguments).contains("0badf00d"), "{tool}");
    }
    assert_eq!(client.ok("kanban_list", json!({}))["total"], 1);
}

#[test]
fn the_call_command_refuses_what_is_no_call() {
    let world = World::new();
    for (words, named) in [
        (["call", "kanban_craete", "{}"], "kanban_create"),
        (["call", "kanban_list", "{not json"], "JSON"),
        (["call", "kanban_list", "[1]"], "object"),
    ] {
        let outcome = world.lead().attempt(&words, "");
        let reply: Value = outcome.stdout.parse().unwrap();
        assert!(outcome.code == Some(1) && reply["ok"] == false && reply["error"].mentions(named), "{outcome:?}");
    }
    assert!(world.lead().run(&["call", "kanban_list"]).contains("total"));
}

#[test]
fn sloppy_arguments_with_one_meaning_are_accepted_at_any_depth() {
    let world = World::new();
    let client = world.lead().mcp();
    let plan = json!([
        {"key": "a", "title": "true", "priority": "-2", "labels": "[\"x\", \"y\"]", "body": "{\"a\": 1}", "tenant": ""},
        {"key": "b", "title": "B", "parents": "a", "triage": "false", "workspace_kind": "SCRATCH", "files": null},
    ]);
    let ids = client.ok("kanban_create", json!({"cards": plan.to_string(), "board": ""}))["task_ids"].take();
    let a = world.show(ids["a"].text())["task"].take();
    assert_eq!(
        json!([a["title"], a["priority"], a["labels"], a["body"], a["tenant"]]),
        json!(["true", -2, ["x", "y"], "{\"a\": 1}", null])
    );
    assert_eq!(world.show(ids["b"].text())["parents"], json!([ids["a"]]));
    let claim = client.ok("kanban_claim", json!({"task_id": null}));
    let done = json!({"task_id": ids["a"], "run_id": claim["run_id"].to_string(), "summary": "7", "metadata": "{\"n\": \"3\"}"});
    client.ok("kanban_complete", done);
    assert_eq!(world.show(ids["a"].text())["runs"][0]["metadata"], json!({"n": "3"}));
}

#[test]
fn an_idempotency_key_belongs_to_one_board_and_tool() {
    let world = World::new();
    world.person().ok("boards_create", json!({"board": "other"}));
    let client = world.lead().mcp();
    let twice = |tool: &str, mut arguments: Value, field: &str| {
        arguments["idempotency_key"] = json!("k");
        let [first, again] = [(); 2].map(|()| client.ok(tool, arguments.clone()));
        assert!(first["created"] == true && again["created"] == false, "{first} {again}");
        assert!(!first[field].is_null() && first[field] == again[field], "{first} {again}");
    };
    twice("kanban_create", json!({"cards": [{"key": "a", "title": "A"}, {"key": "b", "title": "B"}]}), "task_ids");
    twice("kanban_create", json!({"title": "Elsewhere", "board": "other"}), "task_id");
    twice("kanban_claim", json!({}), "run_id");
    twice("kanban_comment", json!({"task_id": "main", "body": "Once"}), "comment_id");
    assert_eq!(client.ok("kanban_list", json!({}))["counts"], json!({"ready": 1, "running": 1}));
}

#[test]
fn a_text_field_holds_one_mebibyte_and_no_more() {
    let world = World::new();
    let client = world.lead().mcp();
    let (most, too_much) = ("x".repeat(1 << 20), "가".repeat((1 << 20) / 3 + 1));
    let card = client.card(json!({"body": most}));
    for (tool, arguments) in [
        ("kanban_create", json!({"cards": [{"title": "A", "acceptance": [too_much]}]})),
        ("kanban_comment", json!({"task_id": card, "body": too_much})),
        ("kanban_complete", json!({"task_id": card, "summary": too_much})),
        ("checkpoint", json!({"rules": [too_much]})),
        ("delegate_task", json!({"goal": "Read", "context": too_much})),
    ] {
        client.refused("limit", tool, arguments);
    }
    assert_eq!(world.show(&card)["task"]["body"], most);
}

/// Numbered words, with the characters that grow in JSON between them.
fn long_text(tag: &str, words: usize) -> (String, Vec<String>) {
    let words: Vec<_> = (0..words).map(|number| format!("{tag}{number:04}")).collect();
    (words.join(" \"배포\"\\\n\u{1}"), words)
}

/// All the text of some pages, so that a word cut between two is whole again.
fn assert_paged(pages: &[Value], words: &[String]) {
    let missing = words.iter().filter(|word| !pages.iter().any(|page| page.mentions(word))).count();
    // A cut may fall inside a word.
    assert!(pages.len() > 1 && missing < pages.len(), "{missing} words are missing from {} pages", pages.len());
}

#[test]
fn whatever_is_long_comes_in_pages() {
    let world = World::new();
    let client = world.lead().mcp();
    let ((body, body_words), (said, said_words)) = (long_text("b", 1500), long_text("c", 900));
    let card = client.card(json!({"body": body}));
    client.ok("kanban_comment", json!({"task_id": card, "body": said}));
    assert_paged(&client.pages("kanban_show", json!({"task_id": card})), &[body_words, said_words.clone()].concat());

    world.agent("talker", script().say(&said));
    let delegation = client.ok("delegate_task", json!({"goal": "Talk", "profile": "talker", "wait_seconds": 0}));
    world.lead().finished(&delegation);
    assert_paged(&client.pages("delegate_status", json!({"delegation_id": delegation["delegation_id"]})), &said_words);

    let saved = client.ok("checkpoint", json!({"title": "docs: say much", "changes": [said]}));
    assert_paged(
        &client.pages("handoff", json!({"action": "show", "checkpoint_id": saved["checkpoint_id"]})),
        &said_words,
    );
}

#[test]
fn a_write_with_a_long_reply_is_never_made_twice_to_get_the_rest() {
    let world = World::new();
    let client = world.lead().mcp();
    let (body, _) = long_text("b", 1500);
    let cards = [(); 2].map(|()| client.card(json!({"body": body})));
    let pages = client.pages("kanban_claim", json!({}));
    assert!(pages[0]["task_id"] == cards[0] && pages[0]["run_id"].is_i64(), "{}", pages[0]);
    assert_eq!(world.status(&cards[1]), "ready");

    let plan: Vec<_> = (0..200).map(|number| json!({"key": format!("{number:060}"), "title": "Part"})).collect();
    let pages = client.pages("kanban_create", json!({"cards": plan}));
    assert_eq!(pages.iter().filter_map(|page| page["task_ids"].as_object()).flatten().count(), 200);
    assert_eq!(client.ok("kanban_list", json!({}))["total"], 202);
}

#[test]
fn a_list_skips_and_repeats_no_row_when_the_board_changes_between_pages() {
    let world = World::new();
    let client = world.lead().mcp();
    let plan: Vec<_> = (0..9).map(|number| json!({"title": number.to_string(), "priority": number % 2})).collect();
    client.ok("kanban_create", json!({"cards": plan}));
    let first = client.ok("kanban_list", json!({"limit": 4, "status": "ready"}));
    assert_eq!(first["tasks"].column("title"), ["1", "3", "5", "7"]);
    client.ok("kanban_complete", json!({"task_id": first["tasks"][0]["id"], "summary": "Done"}));
    let rest = client.pages("kanban_list", json!({"limit": 4, "status": "ready", "cursor": first["next_cursor"]}));
    assert_eq!(
        rest.iter().flat_map(|page| page["tasks"].column("title")).collect::<Vec<_>>(),
        ["0", "2", "4", "6", "8"]
    );
}

#[test]
fn waiting_calls_hold_up_no_other_and_do_not_keep_a_left_server_alive() {
    let world = World::new();
    let client = world.lead().mcp();
    let (card, never) = (client.card(json!({})), client.card(json!({})));
    let wait = |card: &str| client.begin("kanban_wait", json!({"task_ids": [card], "wait_seconds": 600}));
    let waits: Vec<_> = (0..40).map(|_| wait(&card)).collect();
    let (cancelled, _left) = (wait(&never), wait(&never));
    client.peer.notify("notifications/cancelled", json!({"requestId": cancelled.0.id}));
    assert_eq!(client.ok("kanban_wait", json!({"task_ids": [card], "wait_seconds": 0}))["settled"], false);
    world.person().ok("kanban_update", json!({"task_id": card, "status": "archived"}));
    assert!(waits.into_iter().all(|wait| wait.reply()["settled"] == true));
    assert!(client.peer.close().success());
}

#[test]
fn a_model_that_must_fill_in_every_listed_argument_does_only_what_it_means() {
    let world = World::new();
    let client = world.lead().mcp();
    let tools = client.tools();
    let call = |tool: &str, mut meant: Value| {
        let listed = tools.items().iter().find(|listed| listed["name"] == tool).unwrap();
        for (name, schema) in listed["inputSchema"]["properties"].as_object().unwrap() {
            meant.as_object_mut().unwrap().entry(name).or_insert(match schema["type"].text() {
                "integer" => json!(0),
                "boolean" => json!(false),
                "array" => json!([]),
                "object" => json!({}),
                _ => json!(""),
            });
        }
        client.ok(tool, meant)
    };
    let made = call("kanban_create", json!({"title": "Old", "labels": ["ui"], "priority": 5, "acceptance": ["Kept"]}));
    let card = made["task_id"].text();
    let mut task = world.show(card)["task"].clone();
    assert_eq!(task["max_retries"], Value::Null);
    call("kanban_update", json!({"task_id": card, "title": "New"}));
    task["title"] = json!("New");
    assert_eq!(world.show(card)["task"], task);
    call("kanban_update", json!({"task_id": card, "clear": ["labels"]}));
    world.person().run(&["kanban", "edit", card, "--priority", "0"]);
    assert_eq!(call("kanban_list", json!({}))["tasks"], json!([{"id": card, "title": "New", "status": "ready"}]));

    call("kanban_claim", json!({}));
    call("kanban_heartbeat", json!({}));
    assert!(call("handoff", json!({}))["brief"].mentions("New"));
    assert!(call("checkpoint", json!({"rules": ["No new crates"]}))["warnings"].is_null());
    assert_eq!(call("kanban_complete", json!({"summary": "Done", "evidence": ["Seen"]}))["status"], "done");
    call("kanban_create", json!({"cards": [{"title": "Next"}]}));
}

#[test]
fn a_next_step_names_a_tool_to_a_model_and_a_command_to_a_person() {
    let world = World::new();
    let to_model = world.lead().mcp().refused("not_found", "kanban_show", json!({"task_id": "t_00000000"}));
    let to_person = world.person().attempt(&["kanban", "show", "t_00000000"], "").stderr;
    assert!(to_model.contains("kanban_list") && !to_model.contains("`ekiden"), "{to_model}");
    assert!(to_person.contains("`ekiden kanban list`") && !to_person.contains("kanban_list"), "{to_person}");
}
