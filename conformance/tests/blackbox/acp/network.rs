//! What a token may do on `/acp`.

use ekiden_conformance::{Acp, Caller, Json, Server, World, json, script, until};

use super::{load, refusal};

fn bearer(server: &Server, token: &str) -> Acp {
    Acp::greet(server.bearer(token).query("profile=inner").socket("/acp", &[]))
}

#[test]
fn viewers_and_workers_start_no_agent_and_nobody_brings_a_command() {
    let world = World::new();
    world.acp_agent("inner", script());
    world.lead().card(json!({"title": "Paint"}));
    let server = world.ekiden().serve(&[]);
    for role in ["viewer", "worker"] {
        let client = bearer(&server, &world.token(role, role, &[]));
        let session = client.session(&world.cwd());
        assert!(client.prompt(&session, "/kanban list").contains("Paint"));
        assert!(client.prompt(&session, "/kanban list --json --board none").contains(r#""code":"not_found""#));
        assert!(client.prompt(&session, "/kanban create More").contains("you may not"));
        refusal("forbidden", client.start(&session, "Hello"));
        refusal("limit", client.start(&session, &"x".repeat(1 << 20)));
    }
    let admin = bearer(&server, &world.token("admin", "admin", &[]));
    let own = json!({"name": "notes", "command": "/bin/true", "args": [], "env": []});
    refusal("forbidden", admin.peer.start("session/new", json!({"cwd": world.cwd(), "mcpServers": [own]})));
    assert!(world.records("inner").is_empty());
}

#[test]
fn the_agent_keeps_to_its_tokens_boards_and_folder() {
    let world = World::new();
    let (shop, outside) = (world.folder("shop"), world.write("secret.txt", "Secret"));
    world.person().ok("boards_create", json!({"board": "shop", "folder": shop}));
    let (own, foreign) = (world.lead().card(json!({"board": "shop"})), world.lead().card(json!({})));
    let steps = script()
        .call_bare("kanban_create", json!({"title": "Mine"}))
        .call_bare("kanban_show", json!({"task_id": foreign}))
        .call_mcp("kanban_attach", json!({"task_id": own, "path": outside}));
    world.acp_agent("inner", steps);
    let server = world.ekiden().serve(&[]);
    let client = bearer(&server, &world.token("ana", "orchestrator", &["shop"]));
    let elsewhere = client.peer.start("session/new", json!({"cwd": world.cwd(), "mcpServers": []}));
    assert!(refusal("forbidden", elsewhere).contains(shop.to_str().unwrap()));

    let session = client.session(&shop);
    client.prompt(&session, "Go");
    let replies = world.replies("inner", 3);
    assert_eq!([&replies[0]["board"], &replies[1]["code"], &replies[2]["code"]], ["shop", "not_found", "forbidden"]);
    assert_eq!(world.show(replies[0]["task_id"].text())["task"]["created_by"], "ana");
    for other in [bearer(&server, &world.token("bo", "admin", &[])), world.cli("ana").acp(&[])] {
        assert_eq!(load(&other, &world, &session)["error"]["code"], -32002);
    }
}

#[test]
fn on_a_board_with_no_folder_the_agent_gets_one_and_ends_with_its_token_or_its_server() {
    let world = World::new();
    world.acp_agent("inner", script());
    let mut server = world.ekiden().serve(&[]);
    let clients = ["ana", "bo"].map(|name| bearer(&server, &world.token(name, "orchestrator", &[])));
    for client in &clients {
        client.session(&world.cwd());
    }
    let agents = world.records("inner");
    assert!(agents[0].cwd.starts_with(world.home()) && agents[0].cwd != agents[1].cwd);

    world.person().run(&["token", "revoke", "ana"]);
    agents[0].process.gone();
    until("the connection to end", || clients[0].peer.has_ended());
    assert!(agents[1].process.is_alive());
    assert!(server.stop().success());
    agents[1].process.gone();
}

#[test]
fn a_token_cannot_cancel_another_tokens_session() {
    let world = World::new();
    world.acp_agent("inner", script());
    let server = world.ekiden().serve(&[]);
    let [ana, bo] = ["ana", "bo"].map(|name| bearer(&server, &world.token(name, "orchestrator", &[])));
    ana.session(&world.cwd());
    let run = json!({"run_id": world.person().ok("runs_list", json!({}))["runs"][0]["id"]});
    assert_eq!(bo.call("runs_cancel", run.clone())["ok"], false);
    assert_eq!(ana.ok("runs_cancel", run)["run"]["status"], "cancelled");
}
