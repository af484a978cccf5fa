//! The user's uncommitted work is saved before an agent starts beside it, and `ekiden restore` brings it back.

use std::fs::File;

use ekiden_conformance::{Caller, Json, Value, World, json, script, until};

fn delegate(world: &World, fields: Value) -> Value {
    let started = world.lead().ok("delegate_task", fields);
    world.lead().finished(&started)[0].clone()
}

/// The exit code of `ekiden WORDS`, and all that it printed.
fn ekiden(world: &World, words: &[&str]) -> (Option<i32>, String) {
    let output = world.command(ekiden_conformance::binary()).args(words).output().unwrap();
    (output.status.code(), String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned())
}

#[test]
fn a_person_brings_back_what_a_child_wiped_and_can_undo_that() {
    let world = World::new();
    world.repository("shop", &[(".gitignore", ".env\n")]);
    for file in ["README.md", "notes.txt", ".env"] {
        world.write(file, "An afternoon\n");
    }
    world.agent("helper", script().sh("git reset -q --hard; git clean -qfdx; echo Theirs > notes.txt"));
    let run = delegate(&world, json!({"goal": "Tidy up", "profile": "helper"}))["run_id"].to_string();
    assert_eq!(world.read("README.md"), "A shop\n");

    let (code, said) = ekiden(&world, &["restore", &run]);
    assert!(code == Some(1) && said.contains("Only a person"), "{said}");
    let (code, said) = ekiden(&world, &["--as-person", "restore", &run]);
    assert!(code == Some(0) && said.contains("Restored 3 files"), "{said}");
    assert_eq!(["README.md", "notes.txt", ".env"].map(|file| world.read(file)), ["An afternoon\n"; 3]);
    assert_eq!(world.git(&["stash", "list"]), "");

    assert!(said.contains(&format!("ekiden restore {run} --save 2")), "{said}");
    ekiden(&world, &["--as-person", "restore", &run, "--save", "2"]);
    assert_eq!(world.read("notes.txt"), "Theirs\n");

    world.person().ok("kanban_gc", json!({"log_retention_days": 0}));
    let (code, said) = ekiden(&world, &["--as-person", "restore", &run]);
    assert!(code == Some(1) && said.contains("Nothing is saved"), "{said}");
}

#[test]
fn what_the_user_writes_while_a_child_works_is_kept_before_its_next_command() {
    /// Plays the user too, between its commands.
    const CLAUDE: &str = r#"
        cat >/dev/null
        hook() { echo '{"hook_event_name": "PreToolUse", "tool_name": "Bash", "tool_input": {"command": "make"}}' |
            "$EKIDEN_BIN" pre-tool claude >&2; }
        echo Lunch >README.md; echo Lunch >local.toml; hook; hook
        echo Tea >README.md; hook
        echo Theirs | tee README.md local.toml >&2
        "$EKIDEN_BIN" call delegate_result '{"summary": "ran"}' >&2
        echo '{"type": "result", "is_error": false}'
    "#;
    let world = World::new();
    world.repository("shop", &[(".gitignore", "local.toml\n")]);
    world.write("notes.txt", "Morning\n");
    world.program("claude", CLAUDE);
    let run = delegate(&world, json!({"goal": "Build", "profile": "claude"}))["run_id"].to_string();

    let later = world.home().join(format!("saves/{run}/1/later"));
    let (_, said) = ekiden(&world, &["--as-person", "restore", &run]);
    assert!(said.contains(later.to_str().unwrap()), "{said}");
    let mut versions: Vec<_> = later.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    versions.sort();
    assert_eq!(versions.iter().map(|file| world.read(file)).collect::<Vec<_>>(), ["Lunch\n", "Tea\n", "Lunch\n"]);
}

#[test]
fn a_cards_folder_in_no_repository_is_saved_until_the_card_is_deleted() {
    let world = World::new();
    let essay = world.write("essay.txt", "Mine\n");
    world.agent("worker", script().sh("rm essay.txt"));
    let card = world.lead().card(json!({"assignee": "worker", "workspace_kind": "dir", "workspace_path": world.cwd()}));
    world.reaches(&card, "done");
    until("every process to end", || world.processes().is_empty());
    ekiden(&world, &["--as-person", "restore", &card]);
    assert_eq!(world.read(essay), "Mine\n");

    world.person().ok("kanban_update", json!({"task_id": card, "status": "archived"}));
    world.person().ok("kanban_delete", json!({"task_id": card}));
    assert_eq!(world.home().join("saves").read_dir().unwrap().count(), 0);
}

#[test]
fn an_agent_that_can_edit_does_not_start_beside_more_work_than_can_be_saved() {
    let world = World::new();
    world.repository("shop", &[]);
    File::create(world.cwd().join("film.raw")).unwrap().set_len(1 << 30).unwrap();
    world.agent("helper", script());
    let refused = delegate(&world, json!({"goal": "Edit", "profile": "helper"}));
    assert!(refused["exit_reason"].mentions("512 MiB") && refused["exit_reason"].mentions("worktree"), "{refused}");
    assert!(world.records("helper").is_empty());
    let aside = delegate(&world, json!({"goal": "Edit", "profile": "helper", "workspace": "worktree"}));
    assert_eq!(aside["status"], "completed");
}

#[test]
fn the_folder_of_an_editors_session_is_saved_too() {
    let world = World::new();
    let essay = world.write("essay.txt", "Mine\n");
    world.acp_agent("inner", script().say("Here"));
    let client = world.lead().acp(&["--profile", "inner"]);
    client.prompt(&client.session(&world.cwd()), "Hello");
    world.write(&essay, "Spoiled\n");
    ekiden(&world, &["--as-person", "restore", "1"]);
    assert_eq!(world.read(essay), "Mine\n");
}
