//! One set of scenarios through every door, and what every door does with input that is too much.

use std::process::Command;

use ekiden_conformance::{Caller, DOORS, Json, Open, Outcome, SCENARIOS, Visit, World, json, script};

/// Runs `visit` with a caller at each door in turn.
fn at_every_door(world: &World, visit: impl Fn(usize, &dyn Caller)) {
    let server = world.ekiden().serve(&[]);
    let endpoint = server.bearer(&world.token("lead", "orchestrator", &[]));
    for (number, door) in DOORS.iter().enumerate() {
        println!("door: {}", door.name);
        match door.open {
            Open::Local(open) => visit(number, &*open(world.lead())),
            Open::Network(open) => visit(number, &*open(&endpoint)),
        }
    }
}

#[test]
fn every_scenario_passes_through_every_door() {
    let world = World::new();
    world.agent("helper", script().say("Here"));
    let admin = world.person().serve(&["--no-auth"]);
    at_every_door(&world, |door, caller| {
        for (number, scenario) in SCENARIOS.iter().enumerate() {
            println!("  scenario: {}", scenario.name);
            let board = format!("board-{door}-{number}");
            admin.rpc_http().ok("boards_create", json!({"board": board}));
            (scenario.run)(&Visit { caller, board: &board, profile: Some("helper") });
        }
    });
}

#[test]
fn the_largest_attachment_fits_through_every_door() {
    let world = World::new();
    let card = world.lead().card(json!({}));
    // 25 MiB of zeros.
    let content = "AAAA".repeat((25 << 20) / 3) + "AA==";
    at_every_door(&world, |door, caller| {
        // The two eras share their transports, and a debug build takes seconds over each.
        if !DOORS[door].name.contains("2025") {
            caller.ok("kanban_attach", json!({"task_id": card, "filename": "zeros", "content_base64": content}));
        }
    });
    let listed = world.lead().ok("kanban_attachments", json!({"task_id": card}));
    assert!(
        listed["total"] != 0 && listed["attachments"].items().iter().all(|file| file["size"] == 25 << 20),
        "{listed}"
    );
}

#[test]
fn the_conformance_program_reports_on_a_running_server_and_leaves_no_board() {
    let world = World::new();
    let server = world.ekiden().serve(&[]);
    let report = |token: &str, flags: &[&str]| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_conformance"));
        Outcome::of(command.args([&server.url, "--token", token]).args(flags), b"")
    };
    let admin = world.token("admin", "admin", &[]);
    let outcome = report(&admin, &["--profile", "absent", "--door", "JSON-RPC on HTTP"]);
    let failures: Vec<_> = outcome.stdout.lines().filter(|line| line.contains("FAIL")).collect();
    assert!(outcome.code == Some(1) && outcome.stdout.contains("pass  a plan is worked in order"), "{outcome:?}");
    assert!(failures.len() == 1 && failures[0].contains("a child reports"), "{failures:?}");
    assert_eq!(world.person().ok("boards_list", json!({}))["total"], 1);
    assert_eq!(report(&world.token("viewer", "viewer", &[]), &[]).code, Some(2));
}

#[test]
fn null_is_taken_for_no_arguments_over_mcp() {
    let world = World::new();
    let server = world.ekiden().serve(&["--no-auth"]);
    for client in [world.lead().mcp(), server.mcp_http("2025-11-25")] {
        assert_eq!(client.ok("kanban_list", json!(null))["total"], 0);
    }
}
