//! Whose a session is, what its agent may do, and what outlives it.

use ekiden_conformance::{Acp, Caller, Json, World, json, script, until};

use super::{in_front_of, load, refusal};

#[test]
fn a_session_is_listed_and_replayed_after_a_kill_for_its_owner_alone() {
    let world = World::new();
    world.write(world.home().join(".env"), "KEY=sk-very-secret\n");
    let (client, session) = in_front_of(&world, script().daemon(false).say("The key is sk-very").say("-secret."));
    client.prompt(&session, "Which key?");
    let first = world.records("inner").remove(0);
    world.kill(client.peer.process());
    first.process.gone();
    first.daemon.unwrap().gone();
    until("its run to be cancelled", || world.lead().run(&["runs", "--json"]).contains("\"cancelled\""));

    let stranger = world.cli("stranger").acp(&[]);
    assert_eq!(stranger.peer.request("session/list", json!({}))["sessions"], json!([]));
    assert_eq!(load(&stranger, &world, &session)["error"]["code"], -32002);
    refusal("not_found", stranger.peer.start("session/delete", json!({"sessionId": session})));

    let client = world.lead().acp(&[]);
    let listed = client.peer.request("session/list", json!({"cwd": world.cwd()}))["sessions"].take();
    assert_eq!(
        (listed.column("sessionId"), listed.column("title")),
        (vec![session.clone()], vec!["Which key?".into()])
    );
    assert_eq!(client.peer.request("session/list", json!({"cwd": world.root()}))["sessions"], json!([]));
    assert_eq!(load(&client, &world, &session)["result"], json!({}));
    let said =
        |kind| client.updates(&session, kind).iter().map(|chunk| chunk["content"]["text"].clone()).collect::<Vec<_>>();
    assert_eq!(said("user_message_chunk"), ["Which key?"]);
    assert_eq!(said("agent_message_chunk"), ["The key is [masked]."]);
    client.prompt(&session, "Again");
    assert_eq!(world.records("inner")[1].session, first.session);
}

#[test]
fn after_another_initialize_the_session_is_loaded_with_the_same_agent() {
    let world = World::new();
    let (client, session) = in_front_of(&world, script().on_turn(0, script().ask_permission(json!({}))).say("Here"));
    client.start(&session, "Go");
    client.peer.receive("the question", |message| message["method"] == "session/request_permission");
    let client = Acp::greet(client.peer);
    assert_eq!(world.recorded("inner", |record| !record.said.is_empty()).permissions, ["cancelled"]);
    load(&client, &world, &session);
    assert_eq!(client.updates(&session, "user_message_chunk").len(), 1);
    assert!(client.prompt(&session, "Still there?").contains("Here"));
    assert_eq!(world.records("inner").len(), 1);
}

#[test]
fn loading_a_session_elsewhere_closing_it_and_deleting_it_each_end_its_agent() {
    let world = World::new();
    let (_first, session) = in_front_of(&world, script());
    let client = world.lead().acp(&[]);
    for (start, method) in ["session/close", "session/delete"].into_iter().enumerate() {
        load(&client, &world, &session);
        world.records("inner")[start].process.gone();
        let agent = world.records("inner")[start + 1].process;
        assert!(agent.is_alive());
        client.peer.request(method, json!({"sessionId": session}));
        agent.gone();
    }
    assert_eq!(load(&client, &world, &session)["error"]["code"], -32002);
}

#[test]
fn an_agent_that_dies_or_is_cancelled_fails_its_turn_and_starts_again() {
    let world = World::new();
    let steps = script().on_start(0, script().sh("echo no model >&2; exit 3")).on_start(1, script().hold()).say("Back");
    let (client, session) = in_front_of(&world, steps);
    let error = client.start(&session, "Go").response()["error"].take();
    assert!(error.mentions("code 3") && error.mentions("no model"), "{error}");

    let turn = client.start(&session, "Go");
    let run = world.recorded("inner", |record| record.holding).env["EKIDEN_RUN"].clone();
    world.person().run(&["cancel", &run]);
    assert!(turn.response()["error"].mentions("cancelled it"));
    assert_eq!(client.prompt(&session, "Go"), "Back");
}

#[test]
fn the_agent_acts_as_the_caller_but_never_as_a_person() {
    let world = World::new();
    world.lead().run(&["kanban", "boards", "create", "shop"]);
    let steps = script().call_mcp("kanban_create", json!({"title": "Mine"})).call_bare("tokens_list", json!({}));
    world.acp_agent("inner", steps);
    let client = world.person().flags(&["--as", "kim", "--board", "shop"]).acp(&["--profile", "inner"]);
    client.prompt(&client.session(&world.cwd()), "Go");
    let replies = world.replies("inner", 2);
    assert!(replies[0]["board"] == "shop" && replies[1]["code"] == "forbidden", "{replies:?}");
    assert_eq!(world.show(replies[0]["task_id"].text())["task"]["created_by"], "kim");
}

#[test]
fn a_session_takes_no_slot_and_what_it_delegates_outlives_it() {
    let world = World::new();
    world.config("limits.max_running", json!(1));
    world.agent("kid", script().hold().say("Counted"));
    let asked = json!({"goal": "Count", "profile": "kid", "wait_seconds": 0});
    let (client, session) = in_front_of(&world, script().call_mcp("delegate_task", asked));
    client.prompt(&session, "Go");
    world.started("kid", 1);
    assert!(client.peer.close().success());
    assert!(!world.records("inner")[0].process.is_alive());
    assert!(world.lead().run(&["runs", "--json"]).contains("\"completed\""));
    world.release("kid");
    assert_eq!(world.lead().finished(&world.replies("inner", 1)[0])[0]["summary"], "Counted");
}

#[test]
fn a_session_works_on_the_board_of_its_own_folder() {
    let world = World::new();
    let shop = world.folder("shop");
    assert!(world.command("git").arg("init").arg("-q").arg(&shop).status().unwrap().success());
    let client = world.lead().acp(&[]);
    let session = client.session(&shop);
    client.prompt(&session, "/kanban create Paint");
    let listed = client.peer.request("_ekiden/tools/call", json!({"sessionId": session, "name": "kanban_list"}));
    assert!(listed["board"] == "shop" && listed["total"] == 1, "{listed}");
    until("the plan", || !client.updates(&session, "plan").is_empty());
    assert!(client.titles(json!({})).is_empty());
}

#[test]
fn a_pause_starts_no_agent_for_a_session() {
    let world = World::new();
    world.person().ok("pause", json!({}));
    let (client, session) = in_front_of(&world, script().say("Here"));
    assert!(client.start(&session, "Hello").response()["error"].mentions("unpause"));
    assert!(world.records("inner").is_empty());
    world.person().ok("unpause", json!({}));
    assert_eq!(client.prompt(&session, "Hello"), "Here");
}

#[test]
fn sessions_past_the_limit_are_refused() {
    let world = World::new();
    let client = world.lead().acp(&[]);
    let sessions: Vec<_> = (0..64).map(|_| client.session(&world.cwd())).collect();
    refusal("limit", client.peer.start("session/new", json!({"cwd": world.cwd(), "mcpServers": []})));
    client.peer.request("session/close", json!({"sessionId": sessions[0]}));
    client.session(&world.cwd());
}
