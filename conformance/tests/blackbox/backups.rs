//! A backup has all that cannot be made again, and restoring one loses nothing.

use std::fs;

use ekiden_conformance::{Caller, Json, World, json, script, until};

/// Gives a card with an attachment, on a board with a checkpoint.
fn fill(world: &World) -> String {
    let lead = world.lead();
    let card = lead.card(json!({"title": "Before"}));
    lead.ok("kanban_attach", json!({"task_id": card, "filename": "메모.txt", "content_base64": "bm90ZXM="}));
    lead.ok("checkpoint", json!({"title": "feat: ship", "goal": "Sell tea"}));
    card
}

#[track_caller]
fn assert_has_files(world: &World, card: &str) {
    let attached = world.lead().ok("kanban_attachments", json!({"task_id": card}));
    assert_eq!(world.read(attached["attachments"][0]["stored_path"].text()), "notes");
    let handoff = fs::read_dir(world.home().join("handoffs/default")).unwrap().next().unwrap().unwrap();
    assert!(world.read(handoff.path()).contains("Sell tea"));
}

fn back_up(world: &World) -> String {
    world.lead().run(&["backup"]).trim().to_owned()
}

/// Gives a card whose worker has said this, and exited.
fn worked(world: &World, words: &str) -> String {
    world.agent("talker", script().say(words));
    let card = world.lead().card(json!({"title": words, "assignee": "talker"}));
    world.reaches(&card, "done");
    until("the worker to exit", || world.processes().is_empty());
    card
}

fn log(world: &World, card: &str) -> String {
    world.person().attempt(&["kanban", "log", card], "").stdout
}

#[test]
fn a_backup_beside_a_live_server_comes_back_whole_by_command_or_by_hand() {
    let (world, restored, copied) = (World::new(), World::new(), World::new());
    let server = world.lead().mcp();
    let card = fill(&world);
    let backup = back_up(&world);
    server.card(json!({"title": "After"}));
    assert_eq!(world.lead().attempt(&["backup", &backup], "").code, Some(1));

    assert!(restored.lead().attempt(&["restore", &backup], "").stderr.contains("Only a person"));
    restored.person().run(&["restore", &backup]);
    copied.write(copied.home().join("ekiden.db"), fs::read(&backup).unwrap());
    for world in [&restored, &copied] {
        assert_eq!(world.lead().titles(json!({})), ["Before"]);
        assert_has_files(world, &card);
    }
}

#[test]
fn a_restore_into_a_used_home_shows_no_other_runs_transcript_and_can_be_undone() {
    let (other, world) = (World::new(), World::new());
    let theirs = worked(&other, "shop work");
    let ours = worked(&world, "payroll secrets");
    let server = world.lead().mcp();
    assert_eq!(server.titles(json!({})), ["payroll secrets"]);

    let restore = |file: &str| {
        let reply = world.person().flags(&["--json"]).run(&["restore", file]);
        serde_json::from_str::<serde_json::Value>(&reply).unwrap()["replaced"].text().to_owned()
    };
    let backup = back_up(&other);
    let undo = restore(&backup);
    restore(&backup);
    assert_eq!(server.titles(json!({})), ["shop work"]);
    assert!(!log(&world, &theirs).contains("payroll"));
    assert_eq!(world.person().ok("status", json!({}))["paused"], true);
    let events = world.person().ok("events_list", json!({"after": 0}));
    assert_eq!(events["events"].items().last().unwrap()["kind"], "paused");

    restore(&undo);
    assert_eq!(server.titles(json!({})), ["payroll secrets"]);
    assert!(log(&world, &ours).contains("payroll secrets"));
}

#[test]
fn an_older_database_keeps_its_transcripts_and_gives_no_number_of_a_later_run() {
    let world = World::new();
    let first = worked(&world, "early work");
    let backup = back_up(&world);
    worked(&world, "payroll secrets");
    fs::copy(backup, world.home().join("ekiden.db")).unwrap();
    let new = worked(&world, "new work");
    assert!(log(&world, &first).contains("early work"));
    assert!(log(&world, &new).contains("new work"));
    assert!(!log(&world, &new).contains("payroll"));
}

#[test]
fn a_restore_brings_back_no_revoked_token() {
    let world = World::new();
    world.token("ci", "worker", &[]);
    let backup = back_up(&world);
    world.person().run(&["token", "revoke", "ci"]);
    world.person().run(&["restore", &backup]);
    assert_eq!(world.person().ok("tokens_list", json!({}))["tokens"], json!([]));
}

#[test]
fn a_restore_is_refused_beside_a_worker_and_for_a_file_that_is_no_whole_backup() {
    let world = World::new();
    fill(&world);
    let backup = back_up(&world);
    let bytes = fs::read(&backup).unwrap();
    world.write("cut.db", &bytes[..bytes.len() / 2]);
    world.write("notes.txt", "Not a database, however long it is.".repeat(10));
    world.write("empty.db", "");
    world.agent("helper", script().hold());
    world.lead().card(json!({"title": "Busy", "assignee": "helper"}));
    world.started("helper", 1);
    for (file, cause) in [
        (backup.as_str(), "runs at work"),
        ("cut.db", "damaged"),
        ("notes.txt", "no backup"),
        ("empty.db", "no backup"),
        ("absent.db", "no file"),
    ] {
        let outcome = world.person().attempt(&["restore", file], "");
        assert!(outcome.code == Some(1) && outcome.stderr.contains(cause), "{cause}: {outcome:?}");
    }
    assert_eq!(world.lead().titles(json!({})), ["Before", "Busy"]);
    assert_eq!(fs::read_dir(world.home().join("backups")).unwrap().count(), 1);
}

#[test]
fn a_damaged_home_is_restored_and_its_file_is_kept() {
    let world = World::new();
    let card = fill(&world);
    let backup = back_up(&world);
    fs::remove_dir_all(world.home().join("attachments")).unwrap();
    assert!(world.person().attempt(&["doctor"], "").stdout.contains("메모.txt"));
    world.write(world.home().join("ekiden.db"), "garbage".repeat(1000));
    let said = world.person().run(&["restore", &backup]);
    assert!(said.contains("The damaged database is in"), "{said}");
    assert_has_files(&world, &card);
}

#[test]
fn a_backup_of_format_1_is_restored() {
    let world = World::new();
    world.person().run(&["restore", concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/format-1/ekiden.db")]);
    assert!(world.lead().titles(json!({"board": "shop"})).contains(&"주문 API 🚀".to_owned()));
}

#[test]
fn a_deleted_board_leaves_no_text_in_the_database_or_its_log() {
    let world = World::new();
    let server = world.lead().mcp();
    world.person().ok("boards_create", json!({"board": "payroll"}));
    server.card(json!({"board": "payroll", "body": "Ann earns plenty. ".repeat(1000)}));
    world.person().ok("boards_remove", json!({"board": "payroll", "delete": true}));
    for name in ["ekiden.db", "ekiden.db-wal"] {
        let bytes = fs::read(world.home().join(name)).unwrap();
        assert!(!String::from_utf8_lossy(&bytes).contains("Ann earns"), "{name}");
    }
}
