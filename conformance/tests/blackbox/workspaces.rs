//! Scratch folders, named folders and worktrees. No user's file is lost.

use std::{fs, path::Path};

use ekiden_conformance::{Caller, Json, Value, World, json, script, until};

/// Runs a card to `done`, and waits until nothing is at work.
#[track_caller]
fn work(world: &World, mut fields: Value) -> String {
    fields["assignee"] = json!("worker");
    let card = world.lead().card(fields);
    world.reaches(&card, "done");
    until("every process to end", || world.processes().is_empty());
    card
}

#[test]
fn a_worktree_starts_from_the_commit_and_leaves_a_dirty_checkout_alone() {
    let world = World::new();
    let shop = world.repository("우리 가게 (v2)", &[]);
    world.write("README.md", "Half a thought\n");
    world.write(".git/hooks/post-checkout", "#!/bin/sh\ntouch hooked\n");
    assert!(world.command("chmod").args(["+x", ".git/hooks/post-checkout"]).status().unwrap().success());
    world.agent("worker", script().commit("새 파일.txt", "new\n"));
    let card = world.lead().env("GIT_DIR", "/nowhere").card(json!({"assignee": "worker", "branch": "기능/장바구니"}));
    world.reaches(&card, "done");
    let folder = &world.records("worker")[0].cwd;
    assert!(*folder != shop && world.read(folder.join("README.md")) == "A shop\n" && !folder.join("hooked").exists());
    assert_eq!(world.git_in(folder, &["branch", "--show-current"]), "기능/장바구니");
    assert_eq!(world.git(&["status", "--porcelain"]), " M README.md");
    assert!(world.person().ok("kanban_diff", json!({"task_id": card}))["diff"].mentions("+++ b/새 파일.txt"));
}

#[test]
fn a_conflict_between_parents_is_left_for_the_worker_and_is_not_its_own_change() {
    let world = World::new();
    world.repository("shop", &[]);
    world.agent(
        "worker",
        script().sh("echo $START > prices.txt; touch own$START.lock; git add -A; git commit -qm work"),
    );
    let parents = [work(&world, json!({})), work(&world, json!({}))];
    world.agent("worker", script().sh("grep -q '<<<<' prices.txt && echo both > prices.txt && git commit -qam merge"));
    work(&world, json!({"parents": parents, "forbidden_files": ["*.lock"]}));
    let child = &world.records("worker")[2];
    assert!(
        child.brief.contains("prices.txt")
            && child.cwd.join("own0.lock").exists()
            && child.cwd.join("own1.lock").exists()
    );
}

#[test]
fn a_grandparents_commits_come_through_a_card_that_had_no_worktree() {
    let world = World::new();
    world.repository("shop", &[]);
    world.agent("worker", script().on_start(0, script().commit("base.txt", "")));
    let first = work(&world, json!({}));
    let between = work(&world, json!({"parents": [first], "workspace_kind": "scratch"}));
    work(&world, json!({"parents": [between]}));
    assert!(world.records("worker")[2].cwd.join("base.txt").exists());
}

#[test]
fn a_new_worktree_gets_the_included_files_and_one_run_of_setup() {
    let world = World::new();
    world.repository("shop", &[(".gitignore", ".env\nbig/\nsetups\n"), (".worktreeinclude", ".env\r\n")]);
    world.write(".env", "PORT=1\n");
    world.write("big/file", "");
    world.config("boards.shop", json!({"setup": ["sh", "-c", "cat .env >> setups"]}));
    world.config("kanban", json!({"retry_backoff_seconds": 0}));
    world.agent("worker", script().on_start(0, script().exit(1)));
    work(&world, json!({}));
    let folder = &world.records("worker")[1].cwd;
    assert!(world.read(folder.join("setups")) == "PORT=1\n" && !folder.join("big").exists());
}

#[test]
fn a_failing_setup_blocks_the_card_with_its_output_and_runs_again_after_an_unblock() {
    let world = World::new();
    world.repository("shop", &[]);
    world.agent("worker", script());
    world.config("boards.shop", json!({"setup": ["install-things"]}));
    world.program("install-things", "echo the registry is down; exit 1");
    let card = world.lead().card(json!({"assignee": "worker"}));
    world.reaches(&card, "blocked");
    assert!(world.show(&card)["task"]["block_reason"].mentions("the registry is down"));
    world.program("install-things", "touch installed");
    world.lead().ok("kanban_unblock", json!({"task_id": card}));
    assert!(world.started("worker", 1)[0].cwd.join("installed").exists());
}

#[test]
fn a_deleted_worktree_is_made_again_from_its_branch() {
    let world = World::new();
    world.repository("shop", &[]);
    let first = script().commit("half.txt", "saved\n").call("kanban_block", json!({"reason": "Wait"}));
    world.agent("worker", script().on_start(0, first));
    let card = world.lead().card(json!({"assignee": "worker"}));
    world.reaches(&card, "blocked");
    until("every process to end", || world.processes().is_empty());
    fs::remove_dir_all(&world.records("worker")[0].cwd).unwrap();
    assert!(world.person().ok("kanban_diff", json!({"task_id": card}))["diff"].mentions("+saved"));
    world.lead().ok("kanban_unblock", json!({"task_id": card}));
    assert_eq!(world.read(world.started("worker", 2)[1].cwd.join("half.txt")), "saved\n");
}

#[test]
fn a_worktree_that_cannot_be_made_says_why() {
    type Arrange = fn(&World);
    let causes: [(&str, Arrange); 3] = [
        ("no commit", |world| drop(world.git(&["update-ref", "-d", "HEAD"]))),
        ("git is not on PATH", |world| fs::remove_file(world.root().join("bin/git")).unwrap()),
        ("main", |_| {}),
    ];
    for (cause, arrange) in causes {
        let world = World::new();
        world.repository("shop", &[]);
        world.agent("worker", script());
        arrange(&world);
        let card = world.lead().card(json!({"assignee": "worker", "branch": cause.replace(' ', "-")}));
        world.reaches(&card, "blocked");
        let reason = &world.show(&card)["task"]["block_reason"];
        assert!(reason.mentions(cause) && world.records("worker").is_empty(), "{reason}");
    }
}

#[test]
fn declared_artifacts_outlive_the_scratch_folder() {
    let world = World::new();
    let complete = |file| json!({"summary": "Written", "artifacts": [file]});
    let write = script().sh("echo findings > '보고서 1.md'").call("kanban_complete", complete("missing.md"));
    world.agent("worker", write.call("kanban_complete", complete("보고서 1.md")));
    let card = work(&world, json!({}));
    let run = &world.records("worker")[0];
    assert!(run.replies[0]["error"].mentions("missing.md"));
    fs::remove_dir_all(&run.cwd).unwrap();
    let kept = world.lead().ok("kanban_attachments", json!({"task_id": card}))["attachments"].column("stored_path");
    assert_eq!(kept.iter().map(|path| world.read(path)).collect::<Vec<_>>(), ["findings\n"]);
}

#[test]
fn a_child_gets_the_workspace_that_it_was_asked_for() {
    let world = World::new();
    let shop = world.repository("shop", &[]);
    world.agent("helper", script().on_brief("In a worktree", script().commit("found.txt", "it")));
    let tasks = json!([{"goal": "In a worktree", "workspace": "worktree"}, {"goal": "Aside", "workspace": "scratch"}]);
    let results =
        world.lead().finished(&world.lead().ok("delegate_task", json!({"tasks": tasks, "profile": "helper"})));
    assert_eq!(world.git(&["show", &format!("{}:found.txt", results[0]["branch"].text())]), "it");
    assert!(Path::new(results[1]["workspace"].text()).starts_with(world.home()) && !shop.join("found.txt").exists());
}

#[test]
fn gc_removes_only_what_ekiden_made_and_never_uncommitted_or_unmerged_work() {
    let world = World::new();
    world.repository("shop", &[]);
    let dirty = script().sh("echo draft > notes.txt");
    world.agent("worker", script().on_start(1, dirty).on_start(2, script().commit("work.txt", "")));
    let mine = json!({"workspace_kind": "dir", "workspace_path": world.folder("mine")});
    for fields in [json!({}), json!({}), json!({}), json!({"workspace_kind": "scratch"}), mine] {
        work(&world, fields);
    }
    let left = || world.records("worker").iter().map(|run| run.cwd.exists()).collect::<Vec<_>>();
    world.person().ok("kanban_gc", json!({"dry_run": true}));
    assert_eq!(left(), [true; 5]);
    let collected = world.person().ok("kanban_gc", json!({}));
    assert_eq!(left(), [false, true, true, true, true]);
    assert_eq!(collected["kept"].as_object().unwrap().len(), 2, "{collected}");
}
