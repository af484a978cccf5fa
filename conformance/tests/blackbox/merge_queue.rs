//! Batches, conflicts, flakes, a red target, and kills.

use std::fs;

use ekiden_conformance::{Caller, Json, World, binary, json, script, until};
use rustix::process::Signal;

use crate::landing::files_on;

#[test]
fn cards_that_conflict_in_one_file_each_go_back_once_and_use_up_no_round() {
    let world = World::new();
    world.repository("shop", &[("CHANGES", "")]);
    world.config("kanban", json!({"max_review_rounds": 1}));
    let work = "if test -f .git/MERGE_HEAD; then sed -i '/^[<=>]/d' CHANGES; else echo $EKIDEN_TASK >> CHANGES; fi";
    world.agent("worker", script().sh(work).sh("git commit -qam work").hold());
    let cards = [(); 5].map(|()| world.lead().card(json!({"assignee": "worker", "land": true})));
    world.started("worker", 5);
    world.release("worker");
    for card in &cards {
        world.reaches(card, "done");
    }
    assert_eq!(world.read("CHANGES").lines().count(), 5);
    assert_eq!(world.records("worker").len(), 9);
}

#[test]
fn cards_that_wait_land_together_after_one_check() {
    let world = World::new();
    world.repository("shop", &[]);
    let check = world.scripted("landing", "check", &script().on_start(0, script().hold())).join(" ");
    world.program("check", &format!("case $PWD in *-landing) exec {check};; esac"));
    world.agent("worker", script().sh("touch f$START; git add -A; git commit -qm work"));
    let new_card = || world.person().card(json!({"assignee": "worker", "land": true, "verify": "check"}));
    new_card();
    world.recorded("landing", |run| run.holding);
    let cards = [(); 3].map(|()| new_card());
    let kinds = || world.person().ok("runs_list", json!({"active": true}))["runs"].column("kind");
    until("all to be in the queue", || kinds() == ["land"; 4]);
    world.release("landing");
    for card in &cards {
        world.reaches(card, "done");
    }
    assert_eq!(files_on(&world, "main"), "README.md f0 f1 f2 f3");
    assert_eq!(world.records("landing").len(), 2);
}

#[test]
fn a_flake_costs_the_card_nothing_and_shows_in_the_status() {
    let world = World::new();
    world.repository("shop", &[]);
    let check = world.scripted("check", "check", &script().on_start(1, script().exit(1)));
    world.agent("worker", script().commit("work.txt", ""));
    world.reaches(&world.person().card(json!({"assignee": "worker", "land": true, "verify": check.join(" ")})), "done");
    assert_eq!(world.records("worker").len(), 1);
    assert_eq!(world.person().ok("status", json!({}))["flaky_checks"][0]["times"], 1);
    assert!(world.person().run(&["status"]).contains("flaky"));
}

#[test]
fn a_card_waits_for_a_red_target_and_lands_after_the_card_that_mends_it() {
    let world = World::new();
    world.repository("shop", &[("check.sh", "! test -f broken")]);
    world.config("kanban", json!({"max_review_rounds": 1}));
    world.agent("worker", script().commit("work.txt", "").hold());
    world.agent("mender", script().sh("git rm -q broken; git commit -qm mend"));
    let new_card = |name| world.person().card(json!({"assignee": name, "land": true, "verify": "sh check.sh"}));
    let card = new_card("worker");
    world.recorded("worker", |run| run.holding);
    world.write("broken", "");
    world.commit();
    world.release("worker");
    assert_eq!(world.lead().ok("kanban_wait", json!({"task_ids": [card]}))["tasks"][0]["status"], "running");
    assert_eq!(world.person().ok("status", json!({}))["needs_you"].column("kind"), ["red"]);
    assert!(world.show(&card)["waiting"].mentions("main is red"));
    new_card("mender");
    world.reaches(&card, "done");
    assert_eq!(world.records("worker").len(), 1);
}

#[test]
fn a_landing_that_is_killed_after_it_moved_the_branch_is_recorded_though_it_was_cancelled() {
    let world = World::new();
    world.repository("shop", &[]);
    let git = fs::read_link(world.root().join("bin/git")).unwrap();
    let pause = "case \"$*\" in *ekiden-land*) touch .git/moved; while test -f .git/moved; do sleep 0.05; done;; esac";
    world.program("git", &format!("{} \"$@\" || exit\n{pause}", git.display()));
    world.agent("worker", script().commit("work.txt", ""));
    let card = world.lead().card(json!({"assignee": "worker", "land": true}));
    until("the branch to move", || world.cwd().join(".git/moved").exists());
    world.person().ok("runs_cancel", json!({"run_id": world.show(&card)["task"]["current_run_id"]}));
    world.kill_all();
    let _server = world.lead().mcp();
    world.reaches(&card, "done");
    assert_eq!(world.show(&card)["task"]["landed"], world.git(&["rev-parse", "main"]));
}

/// Starts a card whose landing has written `a` in the user's checkout, and waits with `b` while `.git/hold` is there.
fn held_in_mid_move(world: &World) -> String {
    world.repository("shop", &[(".gitattributes", "b filter=hold\n")]);
    let hold = "while test -f .git/hold; do touch .git/held; sleep 0.05; done; cat";
    world.git(&["config", "filter.hold.smudge", hold]);
    world.write(".git/hold", "");
    world.agent("worker", script().commit("a", "one").commit("b", "two"));
    let card = world.lead().card(json!({"assignee": "worker", "land": true}));
    until("the move to begin", || world.cwd().join(".git/held").exists());
    assert_eq!(world.read("a"), "one");
    card
}

#[test]
fn a_move_goes_on_to_its_end_when_ekiden_is_killed_in_the_middle() {
    let world = World::new();
    let card = held_in_mid_move(&world);
    for process in world.processes() {
        if fs::read_link(format!("/proc/{}/exe", process.pid)).is_ok_and(|exe| exe == binary()) {
            process.signal(Signal::KILL);
            process.gone();
        }
    }
    fs::remove_file(world.cwd().join(".git/hold")).unwrap();
    until("every process to end", || world.processes().is_empty());
    assert_eq!((world.git(&["status", "--porcelain"]).as_str(), world.read("b").as_str()), ("", "two"));
    // Nothing is left of the move in any branch or log by the time that ekiden looks.
    world.git(&["reset", "--hard", "HEAD~"]);
    world.git(&["reflog", "expire", "--expire=all", "--all"]);
    world.reaches(&card, "done");
    assert!(!world.cwd().join("a").exists());
}

#[test]
fn a_move_that_is_killed_with_its_git_is_taken_back_and_made_again() {
    let world = World::new();
    let card = held_in_mid_move(&world);
    world.kill_all();
    fs::remove_file(world.cwd().join(".git/hold")).unwrap();
    world.reaches(&card, "done");
    assert_eq!((world.git(&["status", "--porcelain"]).as_str(), world.read("b").as_str()), ("", "two"));
}
