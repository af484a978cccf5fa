//! When the disk, the database or an agent misbehaves, the caller gets a clear error and nothing is lost.

use std::{
    fs::{self, File, Permissions},
    os::unix::{fs::PermissionsExt, process::CommandExt},
    process::{Command, Stdio},
    time::SystemTime,
};

use ekiden_conformance::{Caller, Mcp, Outcome, Peer, Value, World, binary, json, script, until};

/// In KiB. It binds every process that ekiden starts too, and is far below what the floods here would need.
const MEMORY_CAP: &str = "ulimit -d 150000";

/// ekiden, after a line of shell that sets its limits.
fn limited(world: &World, limits: &str, words: &[&str]) -> Command {
    let mut command = world.command("sh");
    command.arg("-c").arg(format!("{limits}; exec \"$0\" \"$@\"")).arg(binary()).args(words);
    command
}

fn limited_server(world: &World, limits: &str) -> Mcp {
    Mcp::greet(Peer::spawn(&mut limited(world, limits, &["mcp"])), "2025-11-25")
}

fn database(world: &World) -> rusqlite::Connection {
    rusqlite::Connection::open(world.home().join("ekiden.db")).unwrap()
}

#[track_caller]
fn assert_refused(reply: &Value, code: &str, words: &str) {
    assert!(reply["code"] == code && reply["error"].as_str().unwrap().contains(words), "{reply}");
}

fn total(world: &World) -> Value {
    world.lead().ok("kanban_list", json!({}))["total"].clone()
}

/// A limit on the size of files stands in for the disk, since only root could mount a small one.
#[test]
fn a_full_disk_refuses_the_write_and_keeps_all_that_was_acknowledged() {
    let world = World::new();
    let server = limited_server(&world, "trap '' XFSZ; ulimit -f 4000");
    let create = || server.call("kanban_create", json!({"title": "Large", "body": "x".repeat(300_000)}));
    let (made, refusal) = (0..100).map(|made| (made, create())).find(|(_, reply)| reply["ok"] == false).unwrap();
    assert_refused(&refusal, "unavailable", "disk");
    assert!(made > 0);
    assert_eq!(server.ok("kanban_list", json!({}))["total"], made);
    assert_eq!(total(&world), made);
    assert_eq!(database(&world).query_row("PRAGMA integrity_check", [], |row| row.get::<_, String>(0)).unwrap(), "ok");
}

#[test]
fn a_read_only_home_is_named() {
    let world = World::new();
    world.lead().ok("kanban_create", json!({"title": "Before"}));
    // Root may write anywhere, so it acts as another user, who needs a binary that it can reach.
    let copy = world.root().join("ekiden");
    assert!(Command::new("cp").arg(binary()).arg(&copy).status().unwrap().success());
    let mut command = world.command(&copy);
    if rustix::process::geteuid().is_root() {
        command.uid(65534).gid(65534);
    }
    let set_mode = |path: std::path::PathBuf, mode| fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
    set_mode(world.root().to_owned(), 0o755);
    for name in ["ekiden.db", "writer.lock"] {
        set_mode(world.home().join(name), 0o444);
    }
    set_mode(world.home(), 0o555);

    let outcome = Outcome::of(command.args(["call", "kanban_create", r#"{"title": "After"}"#]), b"");
    set_mode(world.home(), 0o700);
    for name in ["ekiden.db", "writer.lock"] {
        set_mode(world.home().join(name), 0o600);
    }
    assert_refused(&serde_json::from_str(&outcome.stdout).unwrap(), "unavailable", "writable");
    assert_eq!(total(&world), 1);
}

#[test]
fn a_damaged_database_is_reported_and_left_as_it_is() {
    let world = World::new();
    world.lead().ok("kanban_create", json!({"title": "Before"}));
    let path = world.home().join("ekiden.db");
    let whole = fs::read(&path).unwrap();
    let scrambled_after =
        |kept: usize| whole[..kept].iter().copied().chain(vec![0xA5; whole.len() - kept]).collect::<Vec<_>>();
    for damaged in [scrambled_after(0), scrambled_after(4096), whole[..whole.len() / 3].to_vec()] {
        fs::write(&path, &damaged).unwrap();
        assert_refused(&world.lead().call("kanban_create", json!({"title": "After"})), "unavailable", "damaged");
        assert!(fs::read(&path).unwrap() == damaged);
    }
}

#[test]
fn another_programs_database_is_not_taken_over() {
    let world = World::new();
    fs::create_dir(world.home()).unwrap();
    database(&world).execute_batch("CREATE TABLE tasks (id)").unwrap();
    assert_refused(&world.lead().call("kanban_create", json!({"title": "Mine"})), "unavailable", "another program");
    assert!(!database(&world).table_exists(None, "cards").unwrap());
}

#[test]
fn a_running_server_stops_writing_once_a_newer_one_has_moved_the_format_on() {
    let world = World::new();
    let server = world.lead().mcp();
    server.ok("kanban_create", json!({"title": "Before"}));
    database(&world).execute_batch("PRAGMA user_version = 99; ALTER TABLE cards ADD colour TEXT").unwrap();
    server.ok("kanban_create", json!({"title": "Still compatible"}));
    database(&world).execute_batch("UPDATE home SET oldest_writer = 99").unwrap();
    assert_refused(&server.call("kanban_create", json!({"title": "After"})), "unavailable", "restart");
    assert_eq!(total(&world), 2);
}

#[test]
fn a_stopped_lock_holder_fails_writes_but_not_reads_and_leaves_no_trace() {
    let world = World::new();
    let server = world.lead().mcp();
    server.ok("kanban_create", json!({"title": "Before"}));
    let holder = File::open(world.home().join("writer.lock")).unwrap();
    holder.lock().unwrap();
    // More writers than the server has threads, which must not keep it from reading.
    let writes: Vec<_> = (0..40).map(|_| server.begin("kanban_create", json!({"title": "During"}))).collect();
    assert_eq!(server.ok("kanban_list", json!({}))["total"], 1);
    for write in writes {
        assert_refused(&write.reply(), "unavailable", "stopped");
    }
    holder.unlock().unwrap();
    server.ok("kanban_create", json!({"title": "After"}));
    assert_eq!(total(&world), 2);
}

#[test]
fn a_workers_call_and_its_result_outwait_a_stopped_lock_holder() {
    let world = World::new();
    world.agent("caller", script().hold().call("kanban_complete", json!({"summary": "Called"})));
    world.agent("talker", script().hold().say("Said"));
    let names = ["caller", "talker"];
    let cards = names.map(|name| world.lead().card(json!({"assignee": name})));
    let holder = File::open(world.home().join("writer.lock")).unwrap();
    assert_eq!(names.map(|name| world.started(name, 1).len()), [1, 1]);
    holder.lock().unwrap();
    for name in names {
        world.release(name);
    }
    // By the second refusal, both workers have waited for longer than any other writer does.
    for _ in 0..2 {
        world.lead().refused("unavailable", "kanban_create", json!({"title": "During"}));
    }
    holder.unlock().unwrap();
    for card in &cards {
        world.reaches(card, "done");
    }
    assert_eq!(cards.map(|card| world.show(&card)["runs"][0]["summary"].take()), ["Called", "Said"]);
}

#[test]
fn a_writer_waits_for_a_lock_holder_that_is_at_work() {
    let world = World::new();
    let server = world.lead().mcp();
    server.card(json!({"title": "Before"}));
    let holder = File::open(world.home().join("writer.lock")).unwrap();
    holder.lock().unwrap();
    let write = server.begin("kanban_create", json!({"title": "During"}));

    // A writer in another home, whose holder shows no life, tells when the time-out has passed.
    let other = World::new();
    other.lead().card(json!({}));
    let stopped = File::open(other.home().join("writer.lock")).unwrap();
    stopped.lock().unwrap();
    for _ in 0..2 {
        let mut refused = other.lead().command(&["kanban", "create", "Late"]).stderr(Stdio::null()).spawn().unwrap();
        until("the other writer to give up", || {
            holder.set_modified(SystemTime::now()).unwrap();
            refused.try_wait().unwrap().is_some()
        });
        assert!(!refused.wait().unwrap().success());
    }
    holder.unlock().unwrap();
    assert_eq!(write.reply()["ok"], true);
}

#[test]
fn an_agent_that_floods_its_output_costs_bounded_memory_and_disk() {
    let world = World::new();
    let flood = "head -c 200000000 /dev/zero | tr '\\0' x; echo; echo the-end";
    world.config("agents.loud", json!({"kind": "command", "command": ["sh", "-c", flood]}));
    let arguments = r#"{"goal": "Go", "profile": "loud", "wait_seconds": 0}"#;
    let started = Outcome::of(&mut limited(&world, MEMORY_CAP, &["call", "delegate_task", arguments]), b"");
    let result = &world.lead().finished(&serde_json::from_str(&started.stdout).unwrap())[0];
    let summary = result["summary"].as_str().unwrap();
    assert!(result["status"] == "completed" && summary.ends_with("the-end") && summary.len() < 2 << 20);
    assert!(fs::metadata(result["live_transcript"].as_str().unwrap()).unwrap().len() < 65 << 20);
}

#[test]
fn bytes_that_are_not_text_reach_the_summary_as_replacement_characters() {
    let world = World::new();
    world.config(
        "agents.raw",
        json!({"kind": "command", "command": ["sh", "-c", r"printf 'a\377\000b'; printf '\303' >&2"]}),
    );
    let result = &world.lead().ok("delegate_task", json!({"goal": "Go", "profile": "raw"}))["results"][0];
    assert_eq!((&result["status"], &result["summary"]), (&json!("completed"), &json!("a\u{fffd}\0b")));
}

#[test]
fn a_huge_or_deeply_nested_call_is_refused_under_a_memory_cap() {
    let world = World::new();
    let huge = format!(r#"{{"title": "{}"}}"#, "x".repeat(100 << 20));
    let list = format!("[{}0]", "0,".repeat(5_000_000));
    let long = format!(r#"{{"title": "x", "labels": {list}}}"#);
    let as_text = json!({"title": "x", "labels": list}).to_string();
    let card = json!({"title": "x", "labels": format!("[{}0]", "0,".repeat(5_000))});
    let in_many_texts = json!({"cards": vec![card; 1000]}).to_string();
    let limits = [huge, long, as_text, in_many_texts].map(|input| (input, "limit"));
    for (input, code) in limits.into_iter().chain([("[".repeat(1 << 20), "invalid")]) {
        let outcome = Outcome::of(&mut limited(&world, MEMORY_CAP, &["call", "kanban_create", "-"]), input.as_bytes());
        assert_eq!(serde_json::from_str::<Value>(&outcome.stdout).unwrap()["code"], code, "{}", outcome.stdout);
    }
    assert_eq!(total(&world), 0);
}
