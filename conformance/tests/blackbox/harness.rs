//! The harness itself: the other tests prove nothing if it misreports or leaks.

use std::{
    fs,
    process::{Command, Stdio},
};

use ekiden_conformance::{Json, Outcome, Peer, World, binary, json, script};

#[test]
fn every_file_of_tests_is_a_module() {
    for entry in fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/blackbox")).unwrap() {
        let path = entry.unwrap().path();
        let name = path.file_stem().unwrap().to_str().unwrap();
        let is_rust = path.extension().is_some_and(|extension| extension == "rs");
        assert!(!is_rust || name == "main" || include_str!("main.rs").contains(&format!("mod {name};")), "{name}");
    }
}

#[test]
fn a_world_has_git_and_no_real_agent() {
    let world = World::new();
    world.repository("shop", &[("src/cart.rs", "")]);
    assert_eq!(world.git(&["ls-files"]), "README.md\nsrc/cart.rs");
    let found = Outcome::of(world.command("sh").args(["-c", "command -v claude codex hermes npx"]), b"");
    assert_eq!(found.stdout, "");
    assert!(binary().is_file());
}

#[test]
fn a_command_agent_takes_its_steps_and_records_its_brief() {
    let world = World::new();
    world.repository("shop", &[]);
    let steps = script().on_start(1, script().exit(3)).commit("a/it's.txt", "one").sh("cat").say(" and bye");
    let line = world.scripted("coder", "command", &steps);
    let run = || Outcome::of(world.command(&line[0]).args(&line[1..]), b"Hello");
    assert_eq!(run().stdout, "Hello and bye\n");
    assert_eq!(run().code, Some(3));
    assert_eq!(world.git(&["show", "HEAD:a/it's.txt"]), "one");
    let records = world.records("coder");
    assert_eq!((records.len(), records[0].brief.as_str(), &records[0].cwd), (2, "Hello", &world.cwd()));
}

#[test]
fn an_acp_agent_asks_permission_and_can_be_cancelled() {
    let world = World::new();
    let line = world.scripted("coder", "acp", &script().say("Hi").ask_permission(json!({"kind": "execute"})).hold());
    let client = Peer::spawn(world.command(&line[0]).args(&line[1..]));
    client.request("initialize", json!({"protocolVersion": 1}));
    let session = client.request("session/new", json!({"cwd": "/", "mcpServers": []}))["sessionId"].take();
    let turn =
        client.start("session/prompt", json!({"sessionId": session, "prompt": [{"type": "text", "text": "Go"}]}));
    let asked = client.receive("a question", |message| message["method"] == "session/request_permission");
    client.respond(&asked, json!({"outcome": {"outcome": "selected", "optionId": "reject"}}));
    assert_eq!(world.recorded("coder", |record| record.holding).permissions, ["reject"]);
    client.notify("session/cancel", json!({"sessionId": session}));
    assert_eq!(turn.result()["stopReason"], "cancelled");
    assert!(client.received().iter().any(|message| message.mentions("Hi")));
    assert!(client.close().success());
}

#[test]
fn a_world_ends_its_own_processes_and_no_others() {
    let [(world, mut agent, daemon), (_other, mut other_agent, other_daemon)] = [(); 2].map(|()| {
        let world = World::new();
        let line = world.scripted("coder", "check", &script().daemon(false).hold());
        let agent = world.command(&line[0]).args(&line[1..]).stdin(Stdio::null()).spawn().unwrap();
        let daemon = world.recorded("coder", |record| record.holding).daemon.unwrap();
        (world, agent, daemon)
    });
    let root = world.root().to_owned();
    drop(world);
    assert!(!agent.wait().unwrap().success() && !daemon.is_alive() && !root.exists());
    assert!(other_agent.try_wait().unwrap().is_none() && other_daemon.is_alive());
}

/// Its seeding copies rows by SQL, so a change of the format can break it.
#[test]
fn the_benchmark_runs_at_a_tiny_size() {
    let mut bench = Command::new(env!("CARGO_BIN_EXE_bench"));
    bench.env("EKIDEN", binary()).args(["--sizes", "10,30", "--samples", "4", "--runs", "2"]);
    // `landing` is left out, as it sleeps for half a minute.
    bench.args(["start", "calls", "writers", "cli", "dispatch", "runs", "queue", "sockets", "sandbox"]);
    let outcome = Outcome::of(&mut bench, b"");
    assert!(outcome.code == Some(0) && outcome.stdout.matches("\n### ").count() == 10, "{outcome:?}");
}
