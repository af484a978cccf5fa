//! Builds stay warm and never stale, workers do not collide, and disk comes back.

use std::collections::BTreeSet;

use ekiden_conformance::{Caller, Json, World, json, script, until};

fn is_quiet(world: &World) {
    until("every process to end", || world.processes().is_empty());
}

#[test]
fn a_second_card_builds_on_the_firsts_output_with_every_source_newer() {
    let world = World::new();
    let build =
        "test -d target || echo cold >> $HOME/builds; test target/app -nt README.md && echo kept >> $HOME/builds
                 mkdir -p target; touch target/app";
    world.repository("shop", &[(".gitignore", "target/\n"), ("build.sh", build)]);
    world.agent("worker", script().sh("touch f$START; git add -A; git commit -qm work"));
    for _ in 0..2 {
        world.reaches(
            &world.person().card(json!({"assignee": "worker", "land": true, "verify": "sh build.sh"})),
            "done",
        );
    }
    // Only the landing folder, whose path and history are its own, may keep what it built.
    assert_eq!(world.read(world.user().join("builds")), "cold\ncold\nkept\n");
    is_quiet(&world);
    world.person().ok("kanban_gc", json!({}));
    let left = world.home().join("workspaces").read_dir().unwrap().flatten();
    assert_eq!(left.filter(|entry| !entry.file_name().to_string_lossy().starts_with('.')).count(), 0);
}

#[test]
fn included_build_output_is_older_than_every_source() {
    let world = World::new();
    world.repository("shop", &[(".gitignore", "target/\n"), (".worktreeinclude", "target/\n")]);
    world.write("target/app", "");
    world.agent("worker", script().commit("work.txt", ""));
    let card =
        json!({"assignee": "worker", "land": true, "verify": "sh -c 'test -f target/app -a README.md -nt target/app'"});
    world.reaches(&world.person().card(card), "done");
}

#[test]
fn each_card_has_its_own_ports_from_its_set_up_to_its_teardown() {
    let world = World::new();
    world.repository("shop", &[]);
    world.program("note", "echo $1 $EKIDEN_SLOT $EKIDEN_PORT >> $HOME/$EKIDEN_TASK");
    world.config("boards.shop", json!({"setup": ["note", "setup"], "teardown": ["note", "teardown"]}));
    world.agent("worker", script().sh("note work").hold());
    let cards = [(); 3].map(|()| world.person().card(json!({"assignee": "worker", "verify": "note check"})));
    world.started("worker", 3);
    world.release("worker");
    is_quiet(&world);
    let mut leases = BTreeSet::new();
    for card in cards {
        let notes = world.read(world.user().join(card));
        let (steps, lease): (Vec<_>, BTreeSet<_>) = notes.lines().map(|line| line.split_once(' ').unwrap()).unzip();
        assert_eq!((steps, lease.len()), (vec!["setup", "work", "check", "teardown"], 1));
        leases.extend(lease.into_iter().map(str::to_owned));
    }
    assert_eq!(leases.len(), 3);
}

#[test]
fn max_checks_bounds_the_checks_at_once() {
    let world = World::new();
    world.repository("shop", &[]);
    world.config("boards.shop", json!({"max_checks": 1}));
    let check = world.scripted("check", "check", &script().hold()).join(" ");
    let cards = [(); 2].map(|()| world.person().card(json!({"verify": check})));
    for card in &cards {
        world.lead().ok("kanban_complete", json!({"task_id": card, "summary": "Done", "wait_seconds": 0}));
    }
    assert_eq!(world.person().ok("runs_list", json!({"active": true}))["runs"].column("status"), ["queued", "running"]);
    world.release("check");
    world.reaches(&cards[1], "done");
}

#[test]
fn an_archived_cards_build_output_goes_at_once_but_for_its_deliverables() {
    let world = World::new();
    world.repository("shop", &[(".gitignore", "target/\nout/\n")]);
    world
        .agent("worker", script().sh("mkdir target out; touch target/big out/report.csv draft").commit("work.txt", ""));
    let card = world.lead().card(json!({"assignee": "worker", "deliverables": ["The totals, as `report.csv`."]}));
    world.reaches(&card, "done");
    is_quiet(&world);
    world.person().ok("kanban_update", json!({"task_id": card, "status": "archived"}));
    let folder = &world.records("worker")[0].cwd;
    assert_eq!(
        ["target", "out/report.csv", "draft", "work.txt"].map(|path| folder.join(path).exists()),
        [false, true, true, true]
    );
}

#[test]
fn a_deleted_cards_folder_goes_and_its_commits_stay() {
    let world = World::new();
    world.repository("shop", &[]);
    world.agent("worker", script().commit("work.txt", "kept"));
    let card = world.lead().card(json!({"assignee": "worker"}));
    world.reaches(&card, "done");
    is_quiet(&world);
    world.person().ok("kanban_update", json!({"task_id": card, "status": "archived"}));
    assert!(world.person().ok("kanban_delete", json!({"task_id": card}))["warnings"].mentions("branch"));
    assert!(!world.records("worker")[0].cwd.exists());
    assert_eq!(world.git(&["show", &format!("ekiden/{card}:work.txt")]), "kept");
}

#[test]
fn gc_runs_a_teardown_that_a_kill_skipped_once_no_run_has_that_slot() {
    let world = World::new();
    world.repository("shop", &[]);
    world.program("note", "echo $1 $EKIDEN_SLOT >> $HOME/$EKIDEN_TASK");
    world.config("boards.shop", json!({"setup": ["note", "setup"], "teardown": ["note", "teardown"]}));
    world.agent("worker", script().hold());
    let card = world.person().card(json!({"assignee": "worker", "max_retries": 1}));
    let folder = world.recorded("worker", |run| run.holding).cwd;
    world.kill_all();
    world.reaches(&card, "blocked");
    world.person().ok("kanban_update", json!({"task_id": card, "status": "archived"}));
    let after_gc = |asked| {
        world.person().ok("kanban_gc", asked);
        (world.read(world.user().join(&card)), folder.exists())
    };
    assert_eq!(after_gc(json!({"dry_run": true})), ("setup 1\n".to_owned(), true));

    world.person().card(json!({"assignee": "worker"}));
    assert_eq!(world.started("worker", 2)[1].env["EKIDEN_SLOT"], "1");
    assert_eq!(after_gc(json!({})), ("setup 1\n".to_owned(), true));
    world.release("worker");
    is_quiet(&world);
    assert_eq!(after_gc(json!({})), ("setup 1\nteardown 1\n".to_owned(), false));
}
