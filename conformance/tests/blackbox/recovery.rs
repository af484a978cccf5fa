//! Lost workers, keepers and supervisors. Whatever dies, a card never has two live workers.

use ekiden_conformance::{Caller, Json, Record, World, json, script, until};
use rustix::process::Signal;

/// A card whose first worker waits, with a daemon that ignores SIGTERM. Later ones finish at once.
fn at_work(world: &World) -> (String, Record) {
    world.agent("worker", script().on_start(0, script().daemon(true).hold()));
    world.config("kanban", json!({"retry_backoff_seconds": 0, "dispatch_interval_seconds": 3600}));
    let card = world.lead().card(json!({"assignee": "worker"}));
    (card, world.recorded("worker", |run| run.holding))
}

/// Waits for the second worker without starting a process, which could be what recovers the card.
#[track_caller]
fn is_retried(world: &World, card: &str, first: &Record) {
    let second = &world.started("worker", 2)[1];
    assert!(second.beside.is_empty() && !first.daemon.unwrap().is_alive() && second.cwd == first.cwd, "{second:?}");
    world.reaches(card, "done");
    until("every process to end", || world.processes().is_empty());
    assert_eq!(world.show(card)["runs"].items().len(), 2);
}

#[test]
fn a_killed_worker_keeper_or_supervisor_is_recovered_with_nobody_watching() {
    for level in 0..3 {
        let world = World::new();
        let (card, first) = at_work(&world);
        world.kill([first.process, first.ancestors[0], first.ancestors[1]][level]);
        is_retried(&world, &card, &first);
    }
}

#[test]
fn when_keeper_and_supervisor_both_die_the_next_server_ends_the_orphans_first() {
    let world = World::new();
    let (card, first) = at_work(&world);
    world.signal(first.ancestors[1], Signal::STOP);
    world.kill(first.ancestors[0]);
    world.kill(first.ancestors[1]);
    assert!(first.process.is_alive());
    let server = world.lead().mcp();
    world.started("worker", 2);
    drop(server);
    is_retried(&world, &card, &first);
}

#[test]
fn taking_a_card_from_its_worker_ends_that_worker_before_another_starts() {
    let block = |lead: &dyn Caller, card: &str| {
        lead.ok("kanban_block", json!({"task_id": card, "reason": "Stop"}));
        lead.ok("kanban_unblock", json!({"task_id": card}));
    };
    let reassign = |lead: &dyn Caller, card: &str| {
        lead.ok("kanban_update", json!({"task_id": card, "assignee": "understudy"}));
    };
    for take in [block, reassign] {
        let world = World::new();
        world.config("profiles.understudy", json!({"agent": "worker"}));
        let (card, first) = at_work(&world);
        take(&world.lead(), &card);
        is_retried(&world, &card, &first);
    }
}

#[test]
fn archiving_a_card_ends_its_worker() {
    let world = World::new();
    let (card, _) = at_work(&world);
    world.lead().ok("kanban_update", json!({"task_id": card, "status": "archived"}));
    until("every process to end", || world.processes().is_empty());
    assert_eq!((world.status(&card).as_str(), world.records("worker").len()), ("archived", 1));
}

#[test]
fn a_card_that_a_worker_made_outlives_that_worker_and_its_supervisor() {
    let world = World::new();
    world.agent("second", script().hold());
    world.agent("first", script().call("kanban_create", json!({"title": "More", "assignee": "second"})).hold());
    let card = world.lead().card(json!({"assignee": "first", "max_retries": 1}));
    let second = world.started("second", 1).remove(0);
    world.kill(world.records("first")[0].ancestors[1]);
    world.reaches(&card, "blocked");
    assert!(second.process.is_alive());
    world.release("second");
    world.reaches(&second.env["EKIDEN_TASK"], "done");
}

#[test]
fn a_lock_file_left_by_a_killed_git_does_not_stop_the_next_worker() {
    let world = World::new();
    world.repository("shop", &[]);
    let die = script().sh("touch \"$(git rev-parse --git-path index.lock)\"; exit 1");
    world.agent("worker", script().on_start(0, die).commit("work.txt", "done"));
    world.config("kanban", json!({"retry_backoff_seconds": 0}));
    world.reaches(&world.lead().card(json!({"assignee": "worker"})), "done");
}
