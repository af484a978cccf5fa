//! MCP beyond plain calls: faulty input, the end of the input, progress, tasks, resources and prompts.

use ekiden_conformance::{Caller, Json, MODERN, Mcp, Peer, REVISIONS, Value, World, json, messages, script, until};

const LEGACY: &str = "2025-11-25";

/// Sends bytes that hold the id `id`, or none, and gives the error that answers them.
#[track_caller]
fn error_for(peer: &Peer, id: &Value, bytes: impl AsRef<[u8]>) -> Value {
    let position = peer.received().len();
    peer.send_raw(bytes);
    let mut answer = peer.nth(position).expect("the server answers");
    assert_eq!(&answer["id"], id, "{answer}");
    answer["error"].take()
}

fn call_text(id: &str, arguments: &str) -> String {
    format!(
        r#"{{"method": "tools/call", "params": {{"name": "kanban_create", "arguments": {arguments}}}, "jsonrpc": "2.0", "id": "{id}"}}"#
    )
}

fn send_faults(peer: &Peer) {
    assert_eq!(error_for(peer, &Value::Null, "this is not JSON")["code"], -32700);
    assert_eq!(error_for(peer, &Value::Null, "[1, 2]")["code"], -32600);
    assert_eq!(error_for(peer, &json!("bare"), r#"{"id": "bare"}"#)["code"], -32600);
    let deep = call_text("deep", &("[".repeat(100_000) + &"]".repeat(100_000)));
    assert!(error_for(peer, &json!("deep"), deep).mentions("nested more than 64"));
    let wide = call_text("wide", &format!("[{}0]", "0,".repeat(300_000)));
    assert!(error_for(peer, &json!("wide"), wide).mentions("values"));
}

#[test]
fn a_faulty_message_gets_an_error_before_and_after_the_handshake() {
    let world = World::new();
    let server = world.ekiden().serve(&["--no-auth"]);
    for peer in [world.lead().stdio(&["mcp"]), server.socket("/mcp", &["mcp"])] {
        send_faults(&peer);
        peer.send(json!({"id": "stray", "result": {}}));
        let mcp = Mcp::greet(peer, LEGACY);
        send_faults(&mcp.peer);
        assert_eq!(mcp.ok("kanban_list", json!({}))["total"], 0);
    }
}

#[test]
fn a_line_of_100_mb_is_refused_without_being_held() {
    let world = World::new();
    let mcp = world.lead().mcp();
    let huge = call_text("huge", &format!(r#"{{"title": "{}"}}"#, "x".repeat(100_000_000)));
    assert!(error_for(&mcp.peer, &json!("huge"), huge).mentions("40 MiB"));
    assert_eq!(error_for(&mcp.peer, &Value::Null, b"\"\xff\"")["code"], -32700);
    let status = mcp.peer.process().read("status");
    let kilobytes = |name: &str| {
        status.lines().find_map(|line| line.strip_prefix(name)?.strip_suffix("kB")?.trim().parse::<u32>().ok()).unwrap()
    };
    // The binary's own pages grow with its code, and hold no message.
    assert!(kilobytes("VmHWM:") - kilobytes("RssFile:") < 60_000, "{status}");
    assert_eq!(mcp.ok("kanban_list", json!({}))["total"], 0);
}

#[test]
fn all_that_was_sent_before_stdin_closed_is_answered() {
    let world = World::new();
    let card = world.lead().card(json!({}));
    let hello =
        json!({"protocolVersion": LEGACY, "capabilities": {}, "clientInfo": {"name": "script", "version": "0"}});
    let wait = json!({"name": "kanban_wait", "arguments": {"task_ids": [card], "wait_seconds": 3600}});
    let mut lines =
        vec![format!("\u{feff}{}", json!({"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": hello}))];
    lines.push(json!({"jsonrpc": "2.0", "id": "wait", "method": "tools/call", "params": wait}).to_string());
    lines.extend((0..200).map(|number| call_text(&number.to_string(), r#"{"title": "Piped"}"#)));

    let outcome = world.lead().attempt(&["mcp"], lines.join("\r\n\r\n"));
    let answers: Vec<Value> = outcome.stdout.lines().map(|line| line.parse().unwrap()).collect();
    assert_eq!((outcome.code, answers.len(), outcome.stderr.as_str()), (Some(0), 202, ""));
    let waited = answers.iter().find(|answer| answer["id"] == "wait").unwrap();
    assert_eq!(waited["result"]["structuredContent"]["settled"], false);
    assert_eq!(world.lead().ok("kanban_list", json!({}))["total"], 201);
}

#[test]
fn a_client_that_leaves_without_a_word_is_no_error() {
    let outcome = World::new().lead().attempt(&["mcp"], "");
    assert_eq!((outcome.code, outcome.stdout.as_str(), outcome.stderr.as_str()), (Some(0), "", ""));
}

#[test]
fn every_revision_is_spoken_on_the_network() {
    let world = World::new();
    world.lead().card(json!({"title": "Seen"}));
    let server = world.ekiden().serve(&["--no-auth"]);
    for revision in REVISIONS {
        for mcp in [server.mcp_socket(revision), server.mcp_http(revision)] {
            assert_eq!(mcp.titles(json!({})), ["Seen"], "{revision}");
        }
    }
}

#[test]
fn a_waiting_call_reports_progress_and_cancelling_it_leaves_the_work_alone() {
    let world = World::new();
    world.agent("helper", script().hold().say("Finished anyway"));
    let mcp = world.lead().mcp();
    let arguments = json!({"goal": "Look", "profile": "helper", "wait_seconds": 3600});
    let call = mcp
        .start("tools/call", json!({"name": "delegate_task", "arguments": arguments, "_meta": {"progressToken": "p"}}));
    let [first, second] = [0, 1].map(|position| mcp.peer.nth(position).unwrap()["params"].take());
    assert!(
        first["progressToken"] == "p" && first["progress"].as_f64() < second["progress"].as_f64(),
        "{first} {second}"
    );

    mcp.peer.notify("notifications/cancelled", json!({"requestId": call.id}));
    world.started("helper", 1);
    let delegation = mcp.ok("delegate_status", json!({}))["delegations"][0].take();
    world.release("helper");
    assert_eq!(mcp.finished(&delegation)[0]["summary"], "Finished anyway");
    assert!(mcp.peer.close().success() && !call.is_answered());
}

/// A request from a client that declares the tasks extension.
fn with_tasks(peer: &Peer, method: &str, mut params: Value) -> Value {
    params["_meta"] = json!({
        "io.modelcontextprotocol/protocolVersion": MODERN,
        "io.modelcontextprotocol/clientCapabilities": {"extensions": {"io.modelcontextprotocol/tasks": {}}},
    });
    peer.start(method, params).response()
}

fn delegation_of(goal: &str) -> Value {
    json!({"name": "delegate_task", "arguments": {"goal": goal, "profile": "helper"}})
}

#[test]
fn a_delegation_is_a_task_that_outlives_its_server() {
    let world = World::new();
    world.agent("helper", script().hold().say("Found it"));
    let task = with_tasks(&world.lead().stdio(&["mcp"]), "tools/call", delegation_of("Look"))["result"].take();
    assert_eq!((&task["resultType"], &task["status"]), (&json!("task"), &json!("working")), "{task}");

    let peer = world.lead().stdio(&["mcp"]);
    let get = |task: &Value| with_tasks(&peer, "tasks/get", json!({"taskId": task["taskId"]}))["result"].take();
    assert_eq!((&get(&task)["status"], &get(&task)["createdAt"]), (&json!("working"), &task["createdAt"]));
    let other = with_tasks(&peer, "tools/call", delegation_of("Look elsewhere"))["result"].take();
    assert!(with_tasks(&peer, "tasks/cancel", json!({"taskId": other["taskId"]}))["error"].is_null());
    until("the task to be cancelled", || get(&other)["status"] == "cancelled");

    world.release("helper");
    until("the task to be completed", || get(&task)["status"] == "completed");
    assert_eq!(get(&task)["result"]["structuredContent"]["results"][0]["summary"], "Found it");
    assert_eq!(with_tasks(&peer, "tasks/get", json!({"taskId": "d_00000000"}))["error"]["code"], -32602);

    world.person().ok("boards_create", json!({"board": "other"}));
    let (server, token) = (world.ekiden().serve(&[]), world.token("stranger", "orchestrator", &["other"]));
    let stranger = server.bearer(&token).mcp_http(MODERN);
    assert_eq!(with_tasks(&stranger.peer, "tasks/get", json!({"taskId": task["taskId"]}))["error"]["code"], -32602);
}

#[test]
fn an_older_revision_gets_no_task_whatever_it_declares() {
    let world = World::new();
    world.agent("helper", script().say("Found it"));
    let peer = world.lead().stdio(&["mcp"]);
    let capabilities = json!({"extensions": {"io.modelcontextprotocol/tasks": {}}});
    let client = json!({"name": "older", "version": "0"});
    peer.request("initialize", json!({"protocolVersion": LEGACY, "capabilities": capabilities, "clientInfo": client}));
    assert_eq!(peer.request("tools/call", delegation_of("Look"))["structuredContent"]["status"], "finished");
}

fn read(mcp: &Mcp, uri: &str) -> Value {
    mcp.start("resources/read", json!({"uri": uri})).response()
}

#[test]
fn boards_cards_and_handoffs_are_resources_and_reading_them_uses_up_no_notice() {
    let world = World::new();
    let card = world.lead().card(json!({"title": "Paint the shed"}));
    let saved = world.lead().ok("checkpoint", json!({"title": "feat: buy paint"}));
    for (revision, unknown) in [(LEGACY, -32002), (MODERN, -32602)] {
        let mcp = Mcp::greet(world.lead().stdio(&["mcp"]), revision);
        let listed = mcp.start("resources/list", json!({})).result()["resources"].column("uri");
        assert!(
            read(&mcp, &listed[0]).mentions("Paint the shed") && read(&mcp, &listed[1]).mentions("feat: buy paint")
        );
        assert_eq!(mcp.start("resources/templates/list", json!({})).result()["resourceTemplates"].items().len(), 3);
        assert!(read(&mcp, "ekiden://board/default").mentions("Paint the shed"));
        assert!(read(&mcp, &format!("ekiden://handoff/{}", saved["checkpoint_id"].text())).mentions("feat: buy paint"));
        for uri in ["ekiden://card/t_00000000", "ekiden://board/absent", "file:///notes"] {
            assert_eq!(read(&mcp, uri)["error"]["code"], unknown, "{uri}");
        }
    }
    let mcp = world.lead().mcp();
    mcp.ok("kanban_claim", json!({"task_id": card}));
    world.person().ok("kanban_comment", json!({"task_id": card, "body": "Make it green"}));
    assert!(read(&mcp, &format!("ekiden://card/{card}")).mentions("Make it green"));
    assert!(mcp.ok("kanban_list", json!({}))["notices"].mentions("Make it green"));
}

#[test]
fn a_subscriber_hears_of_changes_to_its_own_resources_in_both_eras() {
    let world = World::new();
    let server = world.ekiden().serve(&["--no-auth"]);
    let stdio = |revision| Mcp::greet(world.lead().stdio(&["mcp"]), revision);
    for (mcp, is_modern) in [(stdio(LEGACY), false), (stdio(MODERN), true), (server.mcp_http(MODERN), true)] {
        let cards = [(); 2].map(|()| world.lead().card(json!({})));
        let uris = cards.each_ref().map(|card| format!("ekiden://card/{card}"));
        let count = |uri: &String| mcp.peer.received().iter().filter(|note| note["params"]["uri"] == *uri).count();
        if is_modern {
            mcp.start("subscriptions/listen", json!({"notifications": {"resourceSubscriptions": uris}}));
            until("the first announcements", || uris.iter().all(|uri| count(uri) == 1));
        } else {
            for uri in &uris {
                mcp.peer.request("resources/subscribe", json!({"uri": uri}));
            }
        }
        let before = usize::from(is_modern);
        world.person().ok("kanban_comment", json!({"task_id": cards[1], "body": "News"}));
        until("the change to be announced", || count(&uris[1]) > before);
        assert_eq!(count(&uris[0]), before);
    }
}

#[test]
fn an_http_session_streams_changes_and_is_of_no_use_to_another_token() {
    let world = World::new();
    let server = world.ekiden().serve(&[]);
    let [ann, bob] = ["ann", "bob"].map(|name| server.bearer(&world.token(name, "viewer", &[])));
    let hello = json!({"protocolVersion": LEGACY, "capabilities": {}, "clientInfo": {"name": "ann", "version": "0"}});
    let request =
        |method: &str, params| json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).to_string();
    let opened = ann.http("POST", "/mcp", request("initialize", hello));
    let [ann, bob] =
        [ann, bob].map(|who| who.header("Mcp-Session-Id", opened.headers()["Mcp-Session-Id"].to_str().unwrap()));
    let subscribe = request("resources/subscribe", json!({"uri": "ekiden://board"}));
    assert_eq!(bob.http("POST", "/mcp", &subscribe).status(), 404);

    assert!(messages(ann.http("POST", "/mcp", &subscribe)).any(|text| text.contains("result")));
    let mut stream = messages(ann.http("GET", "/mcp", ""));
    world.lead().card(json!({}));
    assert!(stream.next().unwrap().contains("notifications/resources/updated"));
    world.person().ok("tokens_revoke", json!({"name": "ann"}));
    assert_eq!(stream.next(), None);
}

#[test]
fn prompts_carry_their_argument_and_the_brief() {
    let world = World::new();
    world.lead().ok("checkpoint", json!({"title": "feat: buy paint"}));
    let mcp = world.lead().mcp();
    assert_eq!(mcp.peer.request("prompts/list", json!({}))["prompts"].column("name"), ["plan", "checkpoint", "resume"]);
    let plan = mcp.peer.request("prompts/get", json!({"name": "plan", "arguments": {"goal": "A green shed"}}));
    assert!(plan.mentions("kanban_create") && plan.mentions("A green shed"), "{plan}");
    assert!(mcp.peer.request("prompts/get", json!({"name": "resume"})).mentions("feat: buy paint"));
    assert_eq!(mcp.start("prompts/get", json!({"name": "absent"})).response()["error"]["code"], -32602);
}
