//! `ekiden serve`: its guard, sign-in, events, limits and shutdown.

use std::{
    io::{Read, Write},
    net::TcpStream,
};

use ekiden_conformance::{Caller, Endpoint, Json, MODERN, Rpc, Server, Value, World, json, messages, script, until};

const LIST: &str = r#"{"jsonrpc": "2.0", "id": 1, "method": "kanban_list"}"#;

/// The statuses of every guarded route, by request and by upgrade.
fn statuses(endpoint: &Endpoint) -> Vec<u16> {
    let requests = [("POST", "/rpc", LIST), ("POST", "/mcp", LIST), ("GET", "/session", "")];
    let requests = requests.map(|(method, path, body)| endpoint.http(method, path, body).status().as_u16());
    let upgrades =
        ["/rpc", "/mcp", "/acp"].map(|path| endpoint.upgrade(path, &[]).map_or_else(|status| status, |_| 101));
    let mut all = [&requests[..], &upgrades].concat();
    all.dedup();
    all
}

fn body(endpoint: &Endpoint, method: &str, path: &str, sent: &str) -> Value {
    messages(endpoint.http(method, path, sent)).next().unwrap().parse().unwrap()
}

#[test]
fn every_route_but_health_and_the_page_wants_a_token() {
    let world = World::new();
    let (server, token) = (world.ekiden().serve(&[]), world.token("ann", "viewer", &[]));
    assert!(["/health", "/", "/main.js"].iter().all(|path| server.http("GET", path, "").status() == 200));
    for stranger in [server.endpoint.clone(), server.bearer(&token[1..]), server.query(&format!("token={token}"))] {
        assert_eq!(statuses(&stranger), [401]);
    }
    Rpc(server.socket("/rpc", &[&format!("bearer.{token}")])).ok("kanban_list", json!({}));
    assert!(server.upgrade("/mcp", &["mcp", &format!("bearer.{token}")]).is_ok());
    assert_eq!(server.header("Authorization", &format!("bearer {token}")).http("POST", "/rpc", LIST).status(), 200);
}

#[test]
fn a_foreign_host_or_origin_is_refused_whatever_its_token() {
    let world = World::new();
    let (token, origin) = (world.token("ann", "admin", &[]), "https://board.example");
    let strict = world.ekiden().serve(&[]);
    assert_eq!(statuses(&strict.bearer(&token).header("Origin", origin)), [403]);
    assert_eq!(strict.header("Origin", origin).http("POST", "/session", r#"{"code": "x"}"#).status(), 403);
    assert!(
        body(&strict.bearer(&token).header("Host", "board.example"), "POST", "/rpc", LIST).mentions("--allow-host")
    );
    assert_eq!(strict.bearer(&token).header("Origin", &strict.url).http("POST", "/rpc", LIST).status(), 200);

    let proxied = world.ekiden().serve(&["--allow-host", "board.example", "--allow-origin", origin]);
    proxied.bearer(&token).header("Host", "board.example").header("Origin", origin).mcp_http(MODERN).card(json!({}));
}

#[test]
fn a_server_that_cannot_start_says_why() {
    let world = World::new();
    let running = world.ekiden().serve(&[]);
    let cases: [(&[&str], &str); 4] = [
        (&["--no-auth", "--listen", "0.0.0.0:0"], "--no-auth"),
        (&["--listen", running.address()], "--listen"),
        (&["--listen", "127.0.0.1:0", "--allow-origin", "board.example"], "https://"),
        (&["--listen", "127.0.0.1:0", "--board", "absent"], "no board"),
    ];
    for (flags, advice) in cases {
        let outcome = world.ekiden().attempt(&[&["serve"], flags].concat(), "");
        assert!(outcome.code != Some(0) && outcome.stdout.is_empty() && outcome.stderr.contains(advice), "{outcome:?}");
    }
}

fn code_of(server: &Server) -> String {
    json!({"code": server.line().unwrap().split_once("/#code=").unwrap().1}).to_string()
}

#[test]
fn the_link_signs_in_once_and_its_token_lasts_until_the_next_sign_in() {
    let world = World::new();
    let first = world.ekiden().serve(&[]);
    let code = code_of(&first);
    assert_eq!(first.http("POST", "/session", r#"{"code": "guess"}"#).status(), 401);
    let token = body(&first, "POST", "/session", &code)["token"].take();
    assert_eq!(first.http("POST", "/session", &code).status(), 401);
    drop(first);

    let second = world.ekiden().serve(&[]);
    let caller = body(&second.bearer(token.text()), "GET", "/session", "");
    assert!(caller["role"] == "admin" && caller["tools"].mentions("approvals_decide"), "{caller}");
    assert_eq!(second.http("POST", "/session", code_of(&second)).status(), 200);
    assert_eq!(statuses(&second.bearer(token.text())), [401]);
    assert_eq!(world.person().ok("tokens_list", json!({}))["total"], 1);
}

#[test]
fn a_server_inside_a_run_prints_no_link() {
    let world = World::new();
    let serve = r#""$EKIDEN_BIN" serve --listen 127.0.0.1:0 > out & until test -s out; do sleep 0.1; done; kill $!; wait; cat out"#;
    world.agent("helper", script().sh(serve));
    let lead = world.lead();
    let summary =
        lead.finished(&lead.ok("delegate_task", json!({"goal": "Serve", "profile": "helper"})))[0]["summary"].take();
    assert!(summary.mentions("http://127.0.0.1:") && !summary.mentions("code="), "{summary}");
}

#[test]
fn the_query_names_the_client_the_board_and_the_tools() {
    let world = World::new();
    world.repository("shop", &[]);
    let server = world.ekiden().serve(&["--no-auth"]);
    let hermes = server.query("client=Hermes&board=default&tools=kanban").mcp_http("2025-11-25");
    let refused = hermes.begin("kanban_show", json!({"task_id": "t_00000000"})).0.result();
    assert!(refused["isError"] == false && refused["structuredContent"].is_null(), "{refused}");
    assert!(hermes.tool_names().iter().all(|name| name.starts_with("kanban_")));
    let task = world.show(&hermes.card(json!({})))["task"].take();
    assert_eq!((&task["board"], &task["created_by"]), (&json!("default"), &json!("hermes")));
    assert_eq!(server.rpc_http().ok("kanban_list", json!({}))["board"], "shop");
    assert_eq!(statuses(&server.query("client=other")), [400]);
}

#[test]
fn revoking_a_token_ends_its_connections_and_no_others() {
    let world = World::new();
    let (server, card) = (world.ekiden().serve(&[]), world.lead().card(json!({})));
    let [ann, bob] = ["ann", "bob"].map(|name| server.bearer(&world.token(name, "orchestrator", &[])));
    let (rpc, mcp, http, other) = (ann.rpc_socket(), ann.mcp_socket(MODERN), ann.rpc_http(), bob.rpc_socket());
    let waiting = http.0.start("kanban_wait", json!({"task_ids": [card], "wait_seconds": 3600}));
    world.person().ok("tokens_revoke", json!({"name": "ann"}));
    world.token("ann", "orchestrator", &[]);
    until("the sockets to end", || rpc.0.has_ended() && mcp.peer.has_ended());
    assert_ne!(waiting.response()["result"]["ok"], true);
    assert_eq!(statuses(&ann), [401]);
    other.ok("kanban_list", json!({}));
}

#[test]
fn events_resume_with_no_gap_or_repeat_and_keep_to_the_tokens_boards() {
    let world = World::new();
    let lead = world.lead().mcp();
    world.person().ok("boards_create", json!({"board": "secret"}));
    let plan = |board: &str| {
        lead.ok("kanban_create", json!({"board": board, "cards": vec![json!({"title": "Card"}); 150]}));
    };
    ["default", "secret", "default"].into_iter().for_each(plan);
    let server = world.ekiden().serve(&[]);
    let viewer = server.bearer(&world.token("ann", "viewer", &["default"]));
    let (early, late) = (viewer.rpc_socket(), viewer.rpc_socket());
    let subscription = early.0.request("events_subscribe", json!({"after": 0}));
    late.0.request("events_subscribe", json!({"after": early.0.nth(99).unwrap()["params"]["result"]["id"]}));
    ["secret", "default"].into_iter().for_each(plan);

    let all = world.person().ok("events_list", json!({"after": 0, "board": "default", "limit": 1000}))["events"].take();
    until("every event", || {
        early.events().len() >= all.items().len() && late.events().len() >= all.items().len() - 100
    });
    assert!(all.items().len() >= 450 && early.events() == all.items() && late.events() == all.items()[100..]);
    assert_eq!(early.0.request("events_unsubscribe", json!([subscription])), true);
    for (arguments, code) in [(json!({"board": "secret"}), "not_found"), (json!({"aftr": 0}), "invalid")] {
        assert_eq!(early.0.start("events_subscribe", arguments).response()["error"]["data"]["code"], code);
    }
}

#[test]
fn waiting_calls_hold_up_no_other_on_their_connection() {
    let world = World::new();
    let server = world.ekiden().serve(&["--no-auth"]);
    let rpc = server.rpc_socket();
    let card = rpc.card(json!({}));
    let waits: Vec<_> =
        (0..40).map(|_| rpc.0.start("kanban_wait", json!({"task_ids": [card], "wait_seconds": 3600}))).collect();
    let lists: Vec<_> = (0..200).map(|_| rpc.0.start("kanban_list", json!([]))).collect();
    assert!(lists.into_iter().all(|list| list.result()["total"] == 1));
    rpc.ok("kanban_update", json!({"task_id": card, "status": "archived"}));
    assert!(waits.into_iter().all(|wait| wait.result()["settled"] == true));
}

#[test]
fn a_client_that_reads_nothing_holds_up_nobody_and_loses_nothing() {
    let world = World::new();
    let server = world.ekiden().serve(&["--no-auth"]);
    let other = server.rpc_socket();
    let over_acp = json!({"name": "kanban_claim", "arguments": {"ttl_seconds": 900}});
    for (path, method, params) in [("/rpc", "kanban_claim", json!({})), ("/acp", "_ekiden/tools/call", over_acp)] {
        // Each claim's reply holds its card, and together they are far more than the sockets' buffers hold.
        for _ in 0..40 {
            other.card(json!({"body": "x".repeat(1 << 20)}));
        }
        let mut slow = server.upgrade(path, &[]).unwrap();
        let request = json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).to_string();
        (0..40).for_each(|_| slow.send(request.as_str().into()).unwrap());

        let unclaimed = || other.ok("kanban_list", json!({"status": "ready", "limit": 1}))["total"].clone();
        until("the first claims", || unclaimed() != 40);
        assert!((0..200).all(|_| unclaimed() != 0), "{path} ran ahead of its reader");
        assert!((0..40).all(|_| slow.read().unwrap().to_text().unwrap().contains(r#""created":true"#)));
        assert_eq!(unclaimed(), 0);
    }
}

#[test]
fn a_batch_or_a_subscription_past_its_limit_is_refused() {
    let world = World::new();
    let server = world.ekiden().serve(&["--no-auth"]);
    let batch = |calls| body(&server, "POST", "/rpc", &format!("[{}]", vec![LIST; calls].join(",")));
    assert!(batch(100).items().len() == 100 && batch(101)["error"].mentions("100"));

    let rpc = server.rpc_socket();
    let subscribe = || rpc.0.start("events_subscribe", json!({})).response()["error"].is_null();
    assert_eq!((0..70).filter(|_| subscribe()).count(), 64);
}

#[test]
fn a_message_past_a_limit_is_refused_on_the_network() {
    let world = World::new();
    let server = world.ekiden().serve(&["--no-auth"]);
    let deep = format!(
        r#"{{"jsonrpc": "2.0", "id": 1, "method": "kanban_list", "params": {}{}}}"#,
        "[".repeat(9999),
        "]".repeat(9999)
    );
    assert!(["/rpc", "/mcp"].iter().all(|path| body(&server, "POST", path, &deep).mentions("nested more than 64")));
    assert_eq!(body(&server, "POST", "/mcp", "not JSON")["error"]["code"], -32700);

    // The length alone is enough for a refusal.
    for path in ["/rpc", "/mcp"] {
        let mut stream = TcpStream::connect(server.address()).unwrap();
        write!(stream, "POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nContent-Length: 100000000\r\n\r\n").unwrap();
        let mut status = [0; 12];
        stream.read_exact(&mut status).unwrap();
        assert_eq!(&status, b"HTTP/1.1 413", "{path}");
    }
    let mut socket = server.upgrade("/mcp", &[]).unwrap();
    socket.get_mut().write_all(&[&[0x81, 0xff][..], &100_000_000_u64.to_be_bytes(), &[0; 4]].concat()).unwrap();
    assert!(socket.read().unwrap().to_text().unwrap().contains("40 MiB"));
    server.rpc_socket().ok("kanban_list", json!({}));
}

#[test]
fn connections_past_the_limit_are_turned_away_until_some_close() {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    let files = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: files.current.map(|current| current.max(4096)), ..files }).unwrap();
    let world = World::new();
    let server = world.ekiden().serve(&["--no-auth"]);
    let mut open: Vec<_> = (0..2000).map(|_| TcpStream::connect(server.address()).unwrap()).collect();
    let status = || {
        let (mut stream, mut answer) = (TcpStream::connect(server.address()).unwrap(), [0; 12]);
        _ = stream.write_all(b"GET /health HTTP/1.1\r\n\r\n").and_then(|()| stream.read_exact(&mut answer));
        answer
    };
    until("every place to be taken", || &status() == b"HTTP/1.1 503");
    open.pop();
    until("a place to be free", || &status() == b"HTTP/1.1 200");
}

#[test]
fn a_shutdown_answers_waiting_calls_and_runs_outlive_it() {
    let world = World::new();
    world.agent("helper", script().hold().say("Outlived"));
    let mut server = world.ekiden().serve(&["--no-auth"]);
    let clients = [server.mcp_socket(MODERN), server.mcp_http(MODERN), server.mcp_http("2025-11-25")];
    let rpc = server.rpc_socket();
    let asked = |goal: usize| json!({"goal": goal.to_string(), "profile": "helper", "wait_seconds": 3600});
    world.config("delegation.max_concurrent_children", json!(4));
    rpc.0.request("events_subscribe", json!({}));
    let calls: Vec<_> = clients.iter().zip(1..).map(|(mcp, goal)| mcp.begin("delegate_task", asked(goal))).collect();
    let plain = rpc.0.start("delegate_task", asked(0));
    world.started("helper", 4);

    assert!(server.stop().success());
    let replies: Vec<_> =
        calls.into_iter().map(ekiden_conformance::PendingCall::reply).chain([plain.result()]).collect();
    assert!(replies.iter().all(|reply| reply["status"] == "running"), "{replies:?}");
    world.release("helper");
    assert!(replies.iter().all(|reply| world.lead().finished(reply)[0]["summary"] == "Outlived"));
}
