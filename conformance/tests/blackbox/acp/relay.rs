//! What passes between the client and the agent, and what ekiden adds.

use ekiden_conformance::{Acp, Caller, Json, World, json, script, until, until_some};

use super::{in_front_of, refusal};

#[test]
fn slash_commands_and_tools_need_no_agent_and_a_prompt_says_what_to_install() {
    let world = World::new();
    let client = world.lead().acp(&[]);
    let tools = client.peer.request("_ekiden/tools/list", json!({}))["tools"].column("name");
    assert_eq!(tools, world.lead().mcp().tools().column("name"));

    let session = client.session(&world.cwd());
    client.prompt(&session, "/kanban create 'Close ``` the fence'");
    let listed = client.prompt(&session, " /Kanban list\r\n");
    assert!(listed.starts_with("````\n") && listed.contains("Close ``` the fence"), "{listed}");
    let offered = client.updates(&session, "available_commands_update")[0]["availableCommands"].column("name");
    assert_eq!(offered, ["kanban", "delegate", "agents", "checkpoint", "handoff"]);
    for name in offered {
        assert!(client.prompt(&session, &format!("/{name} --help")).contains("Usage"), "{name}");
    }
    assert!(client.prompt(&session, "/kanban create Bob's").contains("quotation mark"));
    assert!(refusal("unavailable", client.start(&session, "Hello")).contains("npm install"));
}

#[test]
fn a_headless_preset_is_served_by_its_acp_twin() {
    let world = World::new();
    world.program("claude", "exit 1");
    world.agent("plain", script());
    let asked = |profile| {
        let client = world.lead().acp(&["--profile", profile]);
        refusal("unavailable", client.start(&client.session(&world.cwd()), "Hello"))
    };
    assert!(asked("claude").contains("npm install -g @agentclientprotocol/claude-agent-acp"));
    assert!(asked("plain").contains("does not speak ACP"));
    let misspelt = world.lead().attempt(&["acp", "--profile", "nobody"], "");
    assert!(misspelt.code != Some(0) && misspelt.stderr.contains("no profile `nobody`"), "{misspelt:?}");

    world.config("agents.claude-acp.command", json!(world.scripted("twin", "acp", &script().say("The twin"))));
    for flags in [&["--profile", "claude"][..], &["--profile", "coder"], &[]] {
        let client = world.lead().acp(flags);
        assert_eq!(client.prompt(&client.session(&world.cwd()), "Hello"), "The twin");
    }
}

#[test]
fn updates_and_permission_requests_are_relayed_under_our_session_id() {
    let world = World::new();
    let novel = json!({"sessionUpdate": "from_the_future", "detail": [1]});
    let (client, session) =
        in_front_of(&world, script().update(novel.clone()).ask_permission(json!({"title": "Ship it"})).say("Shipped"));
    let turn = client.start(&session, "Go");
    let asked = client.peer.receive("the question", |message| message["method"] == "session/request_permission");
    assert!(asked["params"]["sessionId"] == session && asked["params"]["toolCall"]["title"] == "Ship it");
    client.peer.respond(&asked, json!({"outcome": {"outcome": "selected", "optionId": "always"}}));
    assert_eq!(turn.result()["stopReason"], "end_turn");
    assert_eq!(world.records("inner")[0].permissions, ["always"]);
    assert_eq!(client.updates(&session, "from_the_future"), [novel]);
    let offered = client.updates(&session, "available_commands_update").pop().unwrap();
    assert_eq!(offered["availableCommands"].column("name")[4..], ["handoff", "compact"]);
}

#[test]
fn cancelling_ends_one_sessions_turn_and_no_other() {
    let world = World::new();
    let (client, first) = in_front_of(&world, script().on_brief("Wait", script().hold()).say("Done"));
    let second = client.session(&world.cwd());
    let turns = [&first, &second].map(|session| client.start(session, "Wait"));
    until("both to hold", || world.records("inner").iter().filter(|record| record.holding).count() == 2);
    client.peer.notify("session/cancel", json!({"sessionId": first}));
    let [cancelled, other] = turns;
    assert_eq!(cancelled.result()["stopReason"], "cancelled");
    assert_eq!(client.prompt(&first, "Go on"), "Done");
    assert!(!other.is_answered());
    world.release("inner");
    assert_eq!(other.result()["stopReason"], "end_turn");
    assert_eq!(world.records("inner").len(), 2);
}

#[test]
fn an_agent_that_ignores_a_cancellation_is_ended() {
    let world = World::new();
    let (client, session) =
        in_front_of(&world, script().on_start(0, script().sh("touch stuck; sleep 600")).say("Back"));
    let turn = client.start(&session, "Go");
    until("the agent to be stuck", || world.cwd().join("stuck").exists());
    client.peer.notify("session/cancel", json!({"sessionId": session}));
    assert_eq!(turn.result()["stopReason"], "cancelled");
    world.records("inner")[0].process.gone();
    assert_eq!(client.prompt(&session, "Again"), "Back");
}

#[test]
fn the_plan_follows_the_board_and_keeps_the_agents_own_steps() {
    let world = World::new();
    let step = json!({"content": "Read the code", "priority": "low", "status": "pending"});
    let (client, session) = in_front_of(&world, script().update(json!({"sessionUpdate": "plan", "entries": [step]})));
    let plan = || client.updates(&session, "plan").pop().unwrap_or_default()["entries"].take();
    let card = world.lead().card(json!({"title": "Paint", "priority": 2}));
    until("the card to be planned", || plan()[0]["priority"] == "high");
    world.lead().ok("kanban_claim", json!({"task_id": card}));
    client.prompt(&session, "Go");
    assert_eq!(plan().column("content"), ["Read the code".to_owned(), format!("Paint ({card}, running)")]);
    assert_eq!(plan()[1]["status"], "in_progress");
    world.lead().ok("kanban_complete", json!({"task_id": card, "summary": "Painted"}));
    until("the card to leave the plan", || plan() == json!([step]));
}

#[test]
fn the_clients_servers_and_files_reach_the_agent_in_a_form_that_it_takes() {
    let world = World::new();
    world.acp_agent("inner", script());
    let client = world.lead().acp(&["--profile", "inner"]);
    let own = json!({"name": "notes", "command": "/bin/true", "args": [], "env": []});
    let opened = client.peer.request("session/new", json!({"cwd": world.cwd(), "mcpServers": [own]}));
    let prompt =
        |block| client.peer.start("session/prompt", json!({"sessionId": opened["sessionId"], "prompt": [block]}));
    prompt(json!({"type": "resource", "resource": {"uri": "file:///a.rs", "text": "fn a() {}"}})).result();
    assert!(
        refusal("invalid", prompt(json!({"type": "image", "data": "", "mimeType": "image/png"}))).contains("images")
    );
    let record = &world.records("inner")[0];
    assert_eq!(record.messages[1]["params"]["mcpServers"].column("name"), ["ekiden", "notes"]);
    assert!(record.brief.contains("file:///a.rs\n```\nfn a() {}\n```"), "{}", record.brief);
}

#[test]
fn bad_messages_get_errors_and_the_door_goes_on() {
    let world = World::new();
    let client = world.lead().acp(&[]);
    let oversized = format!(r#"{{"jsonrpc":"2.0","method":"x","params":{{"text":"{}"}}}}"#, "x".repeat(41 << 20));
    let lines = [&b"{oops"[..], b"\xff\xfe", b"[]", b"7", br#"{"jsonrpc":"2.0","method":7}"#, oversized.as_bytes()];
    for (count, line) in lines.into_iter().enumerate() {
        client.peer.send_raw(line);
        let error = until_some("an error", || client.peer.received().get(count).cloned());
        assert!(error["error"]["message"].text().len() < 400, "{error}");
    }
    assert_eq!(client.peer.start("session/fork", json!({})).response()["error"]["code"], -32601);
    assert!(refusal("invalid", client.peer.start("session/new", json!({"cwd": 7}))).contains("cwd"));
    for cwd in [json!("relative"), json!(world.root().join("absent"))] {
        refusal("invalid", client.peer.start("session/new", json!({"cwd": cwd, "mcpServers": []})));
    }
    refusal("not_found", client.start("no-such-session", "Hello"));
    assert_eq!(client.peer.request("session/list", json!({}))["sessions"], json!([]));
    Acp::greet(client.peer).card(json!({}));
}
