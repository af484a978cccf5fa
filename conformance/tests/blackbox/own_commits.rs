//! Only a card's own commits land, whatever the user does with their branches meanwhile.

use ekiden_conformance::{Caller, Json, Value, World, json, script, until};

use crate::landing::files_on;

fn shop() -> World {
    let world = World::new();
    world.repository("shop", &[]);
    world
}

fn commit(world: &World, file: &str, content: &str) {
    world.write(file, content);
    world.commit();
}

fn private_branch(world: &World) {
    world.git(&["switch", "-c", "wip"]);
    commit(world, "private.txt", "");
}

fn complete(world: &World, card: &str) -> Value {
    world.lead().call("kanban_complete", json!({"task_id": card, "summary": "Done"}))
}

#[test]
fn a_file_that_was_amended_away_stays_away() {
    for style in ["merge", "squash"] {
        let world = shop();
        world.config("boards.shop", json!({"landing": style}));
        world.write("app.txt", "");
        commit(&world, "keys.env", "");
        world.agent("worker", script().commit("one.txt", "1").commit("two.txt", "2").hold());
        let card = world.lead().card(json!({"title": "Count", "assignee": "worker", "land": true}));
        let folder = world.recorded("worker", |run| run.holding).cwd;
        world.git(&["rm", "keys.env"]);
        world.git(&["commit", "--amend", "--no-edit"]);
        let amended = world.git(&["rev-parse", "main"]);
        world.release("worker");
        world.reaches(&card, "done");
        assert_eq!(files_on(&world, "main"), "README.md app.txt one.txt two.txt");
        assert_eq!(world.git(&["log", "--format=%h", "main", "--full-history", "--", "keys.env"]), "");
        assert_eq!(
            world.git(&["rev-list", "--count", &format!("{amended}..main")]),
            if style == "merge" { "3" } else { "1" }
        );
        assert_eq!(world.git(&["log", "-1", "--format=%(trailers:key=Ekiden-Card,valueonly)"]), card);
        assert!(!folder.exists());
    }
}

#[test]
fn a_branch_that_the_worker_merged_does_not_ride_along() {
    let world = shop();
    private_branch(&world);
    world.git(&["switch", "main"]);
    world.agent("worker", script().commit("work.txt", "done").sh("git merge -q --no-edit wip"));
    let card = world.lead().card(json!({"assignee": "worker", "land": true, "reviewer": "person"}));
    world.reaches(&card, "review");
    let diff = world.person().ok("kanban_diff", json!({"task_id": card}))["diff"].take();
    assert!(diff.mentions("work.txt") && !diff.mentions("private.txt"), "{diff}");
    world.person().ok("kanban_review", json!({"task_id": card, "verdict": "approve"}));
    world.reaches(&card, "done");
    assert_eq!(files_on(&world, "main"), "README.md work.txt");
}

#[test]
fn a_claimed_card_lands_only_what_was_committed_since_its_claim() {
    let world = shop();
    private_branch(&world);
    world.git(&["switch", "main"]);
    let card = world.lead().card(json!({"land": true}));
    world.lead().ok("kanban_claim", json!({"task_id": card}));
    world.git(&["switch", "wip"]);
    assert!(complete(&world, &card)["error"].mentions("nothing to land"));
    commit(&world, "work.txt", "");
    complete(&world, &card);
    world.reaches(&card, "done");
    assert_eq!(files_on(&world, "main"), "README.md work.txt");
}

#[test]
fn another_cards_landing_is_no_commit_of_a_claimed_card() {
    let world = shop();
    let claimed = world.lead().card(json!({"require": ["commit"]}));
    world.lead().ok("kanban_claim", json!({"task_id": claimed}));
    world.agent("worker", script().commit("other.txt", ""));
    world.reaches(&world.lead().card(json!({"assignee": "worker", "land": true})), "done");
    assert_eq!(complete(&world, &claimed)["code"], "gate_failed");
    commit(&world, "own.txt", "");
    assert_eq!(complete(&world, &claimed)["status"], "done");
    let diff = world.person().ok("kanban_diff", json!({"task_id": claimed}))["diff"].take();
    assert!(diff.mentions("own.txt") && !diff.mentions("other.txt"), "{diff}");
}

#[test]
fn a_sign_off_on_another_branch_passes_on_no_commit() {
    let world = shop();
    world.agent("worker", script().commit("work.txt", ""));
    let sign_off = world.lead().card(json!({}));
    let card = world.lead().card(json!({"assignee": "worker", "land": true, "parents": [sign_off]}));
    private_branch(&world);
    complete(&world, &sign_off);
    world.reaches(&card, "done");
    assert_eq!(files_on(&world, "main"), "README.md work.txt");
}

#[test]
fn a_parent_that_passed_no_gate_lands_only_on_a_persons_word() {
    let world = shop();
    world.agent("stuck", script().commit("half.txt", "").call("kanban_block", json!({"reason": "Stuck"})));
    world.agent("worker", script().commit("work.txt", ""));
    let parent = world.lead().card(json!({"assignee": "stuck"}));
    let card = world.lead().card(json!({"assignee": "worker", "land": true, "parents": [parent]}));
    world.reaches(&parent, "blocked");
    world.person().ok("kanban_complete", json!({"task_id": parent, "force": true}));
    world.reaches(&card, "review");
    assert!(world.show(&card)["waiting"].mentions(&parent));
    assert_eq!(files_on(&world, "main"), "README.md");
    world.person().ok("kanban_land", json!({"task_id": parent}));
    world.person().ok("kanban_review", json!({"task_id": card, "verdict": "approve"}));
    world.reaches(&card, "done");
    assert_eq!(files_on(&world, "main"), "README.md half.txt work.txt");
}

#[test]
fn checked_parents_land_with_their_child_as_one_commit_each() {
    let world = shop();
    world.config("boards.shop", json!({"landing": "squash"}));
    world
        .agent("worker", script().sh("for n in 1 2; do echo $n > $EKIDEN_TASK; git add -A; git commit -qm step; done"));
    let parents = [(); 2].map(|()| world.lead().card(json!({"assignee": "worker"})));
    world.reaches(&world.lead().card(json!({"assignee": "worker", "land": true, "parents": parents})), "done");
    assert_eq!(world.git(&["rev-list", "--count", "main"]), "4");
    assert!(parents.iter().all(|parent| world.show(parent)["task"]["landed"].is_string()));
}

#[test]
fn a_card_whose_target_is_gone_waits_for_a_person_to_name_another() {
    let world = shop();
    private_branch(&world);
    world.agent("worker", script().commit("work.txt", ""));
    let card = world.lead().card(json!({"assignee": "worker", "land": true, "triage": true}));
    world.git(&["branch", "-m", "wip", "carts"]);
    world.git(&["switch", "main"]);
    world.lead().ok("kanban_update", json!({"task_id": card, "status": "todo"}));
    world.reaches(&card, "blocked");
    assert!(world.show(&card)["waiting"].mentions("--target"));
    world.person().run(&["kanban", "edit", &card, "--target", "carts"]);
    world.person().ok("kanban_unblock", json!({"task_id": card}));
    world.reaches(&card, "done");
    assert_eq!([files_on(&world, "main"), files_on(&world, "carts")], ["README.md", "README.md private.txt work.txt"]);
}

#[test]
fn work_that_was_squashed_by_hand_counts_as_landed() {
    let world = shop();
    world.agent("worker", script().on_start(0, script().commit("a.txt", "1\n").commit("b.txt", "2\n")));
    let parent = world.lead().card(json!({"assignee": "worker"}));
    world.reaches(&parent, "done");
    world.git(&["merge", "--squash", &format!("ekiden/{parent}")]);
    world.commit();
    commit(&world, "a.txt", "changed since\n");
    world.reaches(&world.lead().card(json!({"assignee": "worker", "parents": [parent]})), "done");
    assert_eq!(world.read(world.records("worker")[1].cwd.join("a.txt")), "changed since\n");
    until("every process to end", || world.processes().is_empty());
    world.person().ok("kanban_gc", json!({}));
    assert_eq!(world.git(&["branch"]), "* main");
    assert_eq!(world.person().ok("status", json!({}))["needs_you"], json!([]));
}

#[test]
fn uncommitted_work_is_named_to_the_worker_the_reviewer_the_user_and_dependents() {
    let world = shop();
    world.agent("worker", script().sh("touch api.txt").call("kanban_complete", json!({"summary": "Done"})));
    world.agent("child", script().hold());
    let parent = world.lead().card(json!({"assignee": "worker", "reviewer": "person"}));
    world.lead().card(json!({"assignee": "child", "parents": [parent]}));
    assert!(world.replies("worker", 1)[0]["warnings"].mentions("api.txt"));
    assert!(world.show(&parent)["waiting"].mentions("api.txt"));
    world.person().ok("kanban_review", json!({"task_id": parent, "verdict": "approve"}));
    assert!(world.person().run(&["status"]).contains("api.txt"));
    assert!(world.recorded("child", |run| run.holding).brief.contains("api.txt"));
}

#[test]
fn a_childs_result_names_a_branch_that_has_its_commits() {
    let world = shop();
    world.agent("helper", script().commit("first.txt", "").sh("git switch -qc other main").commit("found.txt", "it"));
    let asked = json!({"goal": "Find it", "workspace": "worktree", "profile": "helper"});
    let results = world.lead().finished(&world.lead().ok("delegate_task", asked));
    assert_eq!(world.git(&["show", &format!("{}:found.txt", results[0]["branch"].text())]), "it");
}

#[test]
fn two_cards_in_a_row_build_one_branch() {
    let world = shop();
    world.agent("worker", script().sh("touch f$START; git add -A; git commit -qm work"));
    let first = world.lead().card(json!({"assignee": "worker", "branch": "till", "require": ["commit"]}));
    let second = json!({"assignee": "worker", "branch": "till", "require": ["commit"], "parents": [first]});
    world.reaches(&world.lead().card(second), "done");
    assert_eq!(files_on(&world, "till"), "README.md f0 f1");
}

#[test]
fn a_card_lands_after_its_repository_has_been_moved() {
    let world = shop();
    world.agent("worker", script().commit("work.txt", ""));
    let card = world.lead().card(json!({"assignee": "worker", "land": true, "reviewer": "person"}));
    world.reaches(&card, "review");
    until("every process to end", || world.processes().is_empty());
    std::fs::rename(world.cwd(), world.root().join("moved")).unwrap();
    world.cd(world.root().join("moved"));
    world.person().run(&["kanban", "boards", "switch", "shop"]);
    world.person().ok("kanban_review", json!({"task_id": card, "verdict": "approve"}));
    world.reaches(&card, "done");
    assert_eq!(files_on(&world, "main"), "README.md work.txt");
    assert!(!world.records("worker")[0].cwd.exists());
}

#[test]
fn a_reopened_parents_unreviewed_work_does_not_land_with_its_child() {
    let world = shop();
    world.agent("worker", script().sh("touch f$START; git add -A; git commit -qm work"));
    let parent = world.lead().card(json!({"assignee": "worker"}));
    let card = world.lead().card(json!({"assignee": "worker", "parents": [parent]}));
    world.reaches(&card, "done");
    world.person().ok("kanban_update", json!({"task_id": parent, "status": "todo", "reviewer": "person"}));
    world.reaches(&parent, "review");
    assert!(world.person().refused("conflict", "kanban_land", json!({"task_id": card})).contains(&parent));
    assert_eq!(files_on(&world, "main"), "README.md");
}

#[test]
fn commits_from_between_two_claims_wait_for_a_person() {
    let world = shop();
    let card = world.lead().card(json!({"land": true}));
    world.lead().ok("kanban_claim", json!({"task_id": card}));
    world.lead().ok("kanban_block", json!({"reason": "Later"}));
    private_branch(&world);
    world.lead().ok("kanban_unblock", json!({"task_id": card}));
    world.lead().ok("kanban_claim", json!({"task_id": card}));
    commit(&world, "work.txt", "");
    assert_eq!(complete(&world, &card)["status"], "review");
}

#[test]
fn trying_a_card_on_the_target_takes_none_of_its_commits_away() {
    let world = shop();
    let start = world.git(&["rev-parse", "main"]);
    world.agent("worker", script().sh("touch f$START; git add -A; git commit -qm work"));
    let card = world.lead().card(json!({"assignee": "worker", "land": true, "reviewer": "person"}));
    world.reaches(&card, "review");
    world.git(&["merge", &format!("ekiden/{card}")]);
    world.person().ok("kanban_review", json!({"task_id": card, "verdict": "request_changes", "note": "More"}));
    world.reaches(&card, "review");
    world.git(&["reset", "--hard", &start]);
    world.person().ok("kanban_review", json!({"task_id": card, "verdict": "approve"}));
    world.reaches(&card, "done");
    assert_eq!(files_on(&world, "main"), "README.md f0 f1");
}

#[test]
fn work_that_was_picked_and_reverted_has_not_landed() {
    let world = shop();
    world.agent("worker", script().commit("work.txt", "done\n"));
    let card = world.lead().card(json!({"assignee": "worker"}));
    world.reaches(&card, "done");
    commit(&world, "other.txt", "");
    world.git(&["cherry-pick", &format!("ekiden/{card}")]);
    world.git(&["revert", "--no-edit", "HEAD"]);
    world.person().ok("kanban_land", json!({"task_id": card}));
    assert_eq!(world.read("work.txt"), "done\n");
}

#[test]
fn a_file_that_only_the_target_had_is_missed_when_the_card_deletes_it() {
    let world = shop();
    world.config("kanban", json!({"max_review_rounds": 9}));
    world.agent("first", script().commit("parent.txt", ""));
    let drop_test = script().sh("git rm -q tests/new; git commit -qm drop");
    world.agent("worker", script().on_start(0, script().commit("work.txt", "").hold()).on_start(1, drop_test));
    let parent = world.lead().card(json!({"assignee": "first"}));
    let gate = json!({"assignee": "worker", "parents": [parent], "land": true, "forbidden_files": ["tests"], "max_retries": 1,
        "verify": "sh -c '! test -f tests/new -a -f work.txt'"});
    let card = world.person().card(gate);
    world.recorded("worker", |run| run.holding);
    commit(&world, "tests/new", "");
    world.release("worker");
    world.reaches(&card, "blocked");
    assert!(world.show(&card)["last_gate"].mentions("must not change: tests/new"));
}

#[test]
fn a_replay_that_conflicts_and_has_several_bases_goes_to_a_person() {
    let world = shop();
    for branch in ["one", "two"] {
        world.git(&["switch", "-c", branch, "main"]);
        commit(&world, &format!("{branch}.txt"), "private\n");
    }
    world.git(&["switch", "main"]);
    world.agent("worker", script().sh("git merge -q one; git merge -q --no-edit two").commit("one.txt", "changed\n"));
    let card = world.lead().card(json!({"assignee": "worker", "land": true}));
    world.reaches(&card, "review");
    assert!(world.show(&card)["waiting"].mentions("cannot be told which side is meant in one.txt"));
    assert_eq!((files_on(&world, "main").as_str(), world.records("worker").len()), ("README.md", 1));
}

#[test]
fn a_parent_that_lands_with_its_child_is_checked_again() {
    let world = shop();
    world.config("kanban", json!({"max_review_rounds": 1}));
    world.agent("worker", script().sh("touch f$START; git add -A; git commit -qm work"));
    let parent = world.person().card(json!({"assignee": "worker", "verify": "test ! -f f1"}));
    let card = world.person().card(json!({"assignee": "worker", "land": true, "parents": [parent]}));
    world.reaches(&card, "blocked");
    assert!(world.show(&card)["task"]["block_reason"].mentions("-f f1"));
    assert_eq!(files_on(&world, "main"), "README.md");
}

#[test]
fn a_card_that_is_found_on_its_target_is_recorded_as_landed_with_its_parent() {
    let world = shop();
    world.agent("worker", script().sh("touch f$START; git add -A; git commit -qm work"));
    world.agent("reader", script());
    let parents = ["worker", "reader"].map(|name| world.lead().card(json!({"assignee": name})));
    let card = world.lead().card(json!({"assignee": "worker", "land": true, "reviewer": "person", "parents": parents}));
    world.reaches(&card, "review");
    world.git(&["merge", &format!("ekiden/{card}")]);
    world.person().ok("kanban_review", json!({"task_id": card, "verdict": "approve"}));
    world.reaches(&card, "done");
    let has_landed = |card: &String| world.show(card)["events"].column("kind").contains(&"landed".to_owned());
    assert_eq!([&card, &parents[0], &parents[1]].map(has_landed), [true, true, false]);
}

#[test]
fn a_card_that_is_reopened_on_a_shared_branch_keeps_its_own_commits_and_gains_no_others() {
    let world = shop();
    world.agent("worker", script().sh("touch f$START; git add -A; git commit -qm work"));
    let first = world.lead().card(json!({"assignee": "worker", "branch": "till"}));
    world.reaches(&world.lead().card(json!({"assignee": "worker", "branch": "till", "parents": [first]})), "done");
    world.lead().ok("kanban_update", json!({"task_id": first, "status": "todo"}));
    world.reaches(&first, "done");
    assert_eq!(files_on(&world, "till"), "README.md f0 f1 f2");
    world.person().ok("kanban_land", json!({"task_id": first}));
    assert_eq!(files_on(&world, "main"), "README.md f0 f2");
}

#[test]
fn gc_records_work_as_landed_on_the_branch_that_took_its_targets_place() {
    let world = shop();
    private_branch(&world);
    world.agent("worker", script().commit("work.txt", ""));
    let card = world.lead().card(json!({"assignee": "worker"}));
    world.reaches(&card, "done");
    until("every process to end", || world.processes().is_empty());
    world.git(&["merge", &format!("ekiden/{card}")]);
    world.git(&["switch", "main"]);
    world.git(&["merge", "wip"]);
    world.git(&["branch", "-d", "wip"]);
    world.person().ok("kanban_gc", json!({}));
    let landing = world.person().ok("kanban_land", json!({"task_id": card}));
    assert_eq!([landing["branch"].text(), landing["commit"].text()], ["main", &world.git(&["rev-parse", "main"])]);
    assert!(!world.records("worker")[0].cwd.exists());
}

#[test]
fn a_landed_card_that_is_given_another_target_lands_there_too() {
    let world = shop();
    world.git(&["branch", "release"]);
    commit(&world, "later.txt", "");
    world.agent("worker", script().commit("work.txt", ""));
    let card = world.lead().card(json!({"assignee": "worker", "land": true}));
    world.reaches(&card, "done");
    world.person().run(&["kanban", "edit", &card, "--target", "release"]);
    world.person().ok("kanban_land", json!({"task_id": card}));
    assert_eq!(files_on(&world, "release"), "README.md work.txt");
}
