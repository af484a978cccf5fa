//! Landing: merge aside, check the result, fast-forward.

use ekiden_conformance::{Caller, Cli, Json, World, json, script, until};

pub(crate) fn files_on(world: &World, branch: &str) -> String {
    world.git(&["ls-tree", "--name-only", branch]).replace('\n', " ")
}

#[test]
fn a_person_lands_a_done_card_on_the_branch_that_it_started_from() {
    let world = World::new();
    world.repository("shop", &[]);
    world.git(&["checkout", "-b", "release"]);
    world.agent("worker", script().commit("work.txt", "done\n").hold());
    let card = world.lead().card(json!({"assignee": "worker"}));
    let folder = world.recorded("worker", |run| run.holding).cwd;
    world.person().refused("conflict", "kanban_land", json!({"task_id": card}));
    world.git(&["checkout", "main"]);
    world.release("worker");
    world.reaches(&card, "done");
    for _ in 0..2 {
        world.person().ok("kanban_land", json!({"task_id": card}));
    }
    assert_eq!([files_on(&world, "release"), files_on(&world, "main")], ["README.md work.txt", "README.md"]);
    until("the worktree and its branch to go", || world.git(&["branch"]).lines().count() == 2);
    assert!(!folder.exists() && world.git(&["worktree", "list"]).lines().count() == 1);
    assert!(world.person().ok("kanban_diff", json!({"task_id": card}))["diff"].mentions("+done"));
}

#[test]
fn cards_that_finish_together_all_land_and_spare_uncommitted_changes() {
    let world = World::new();
    world.repository("shop", &[]);
    world.write("README.md", "Half a thought\n");
    world.agent("worker", script().sh("touch f$START; git add -A; git commit -qm work").hold());
    let cards = [(); 5].map(|()| world.lead().card(json!({"assignee": "worker", "land": true})));
    world.started("worker", 5);
    world.release("worker");
    for card in &cards {
        world.reaches(card, "done");
    }
    assert_eq!(files_on(&world, "main"), "README.md f0 f1 f2 f3 f4");
    assert_eq!(world.git(&["status", "--porcelain"]), " M README.md");
}

#[test]
fn a_conflict_goes_back_to_the_worker_whose_gate_ignores_what_it_merged_in() {
    let world = World::new();
    world.repository("shop", &[]);
    let resolve = script().sh("git checkout -q --ours prices.txt && git commit -qam merge");
    world.agent("worker", script().on_start(0, script().commit("prices.txt", "card\n").hold()).on_start(1, resolve));
    let card = world.lead().card(json!({"assignee": "worker", "land": true, "forbidden_files": ["*.lock"]}));
    world.recorded("worker", |run| run.holding);
    world.write("prices.txt", "user\n");
    world.write("deps.lock", "user\n");
    world.commit();
    world.release("worker");
    world.reaches(&card, "done");
    assert!(world.records("worker")[1].brief.contains("prices.txt"));
    assert_eq!(world.read("prices.txt"), "card\n");
    assert!(!world.person().ok("kanban_diff", json!({"task_id": card}))["diff"].mentions("deps.lock"));
}

#[test]
fn work_that_passes_alone_but_not_merged_never_reaches_the_branch() {
    let world = World::new();
    world.repository("shop", &[("check.sh", "if test -f a && test -f b; then echo a-and-b-clash; exit 1; fi")]);
    world.config("kanban", json!({"max_review_rounds": 1}));
    world.agent("worker", script().commit("a", "").hold());
    let card = world.person().card(json!({"assignee": "worker", "land": true, "verify": "sh check.sh"}));
    world.recorded("worker", |run| run.holding);
    world.write("b", "");
    let tip = world.commit();
    world.release("worker");
    world.reaches(&card, "blocked");
    assert!(world.show(&card)["task"]["block_reason"].mentions("a-and-b-clash"));
    assert_eq!(world.git(&["rev-parse", "main"]), tip);
}

#[test]
fn a_branch_that_moves_during_the_check_is_merged_and_checked_again() {
    let world = World::new();
    world.repository("shop", &[]);
    let check = world.scripted("check", "check", &script().on_start(1, script().hold()));
    world.agent("worker", script().commit("work.txt", "").hold());
    let card = world.person().card(json!({"assignee": "worker", "land": true, "verify": check.join(" ")}));
    for (name, file) in [("worker", "before.txt"), ("check", "during.txt")] {
        world.recorded(name, |run| run.holding);
        world.write(file, "");
        world.commit();
        world.release(name);
    }
    world.reaches(&card, "done");
    assert_eq!(files_on(&world, "main"), "README.md before.txt during.txt work.txt");
    assert_eq!(world.records("check").len(), 3);
}

#[test]
fn uncommitted_work_in_the_way_stops_the_landing_until_a_person_has_moved_it() {
    let world = World::new();
    world.repository("shop", &[]);
    world.write("README.md", "Half a thought\n");
    world.agent("worker", script().commit("README.md", "A better shop\n"));
    let card = world.lead().card(json!({"assignee": "worker", "land": true}));
    world.reaches(&card, "review");
    assert!(world.show(&card)["waiting"].mentions("README.md") && world.read("README.md") == "Half a thought\n");
    world.git(&["stash"]);
    world.person().ok("kanban_review", json!({"task_id": card, "verdict": "approve"}));
    world.reaches(&card, "done");
    assert_eq!((world.read("README.md").as_str(), world.records("worker").len()), ("A better shop\n", 1));
}

#[test]
fn a_card_is_not_landed_while_part_of_its_work_is_uncommitted() {
    let world = World::new();
    world.repository("shop", &[]);
    world.agent("worker", script().commit("one.txt", "").sh("touch two.txt"));
    let card = world.lead().card(json!({"assignee": "worker", "land": true, "max_retries": 1}));
    world.reaches(&card, "blocked");
    assert!(world.show(&card)["task"]["block_reason"].mentions("two.txt") && files_on(&world, "main") == "README.md");
}

#[test]
fn a_landed_card_that_is_reopened_lands_its_new_work_too() {
    let world = World::new();
    world.repository("shop", &[]);
    world.agent("worker", script().sh("touch f$START; git add -A; git commit -qm work"));
    let card = world.lead().card(json!({"assignee": "worker", "land": true}));
    world.reaches(&card, "done");
    world.lead().ok("kanban_update", json!({"task_id": card, "status": "todo"}));
    world.reaches(&card, "done");
    assert_eq!(files_on(&world, "main"), "README.md f0 f1");
}

#[test]
fn a_plan_lands_where_it_was_made_though_the_user_switches_branches() {
    let world = World::new();
    world.repository("shop", &[]);
    world.agent("worker", script().commit("work.txt", ""));
    let card = world.lead().card(json!({"assignee": "worker", "land": true, "triage": true, "branch": "kept"}));
    world.git(&["checkout", "-b", "experiment"]);
    world.write("wild.txt", "");
    world.commit();
    world.lead().ok("kanban_update", json!({"task_id": card, "status": "todo"}));
    world.reaches(&card, "done");
    let files = ["main", "kept", "experiment"].map(|branch| files_on(&world, branch));
    assert_eq!(files, ["README.md work.txt", "README.md work.txt", "README.md wild.txt"]);
}

#[test]
fn landing_by_hand_tells_of_uncommitted_files_and_of_later_commits_and_lands_neither() {
    let world = World::new();
    world.repository("shop", &[]);
    world.agent("worker", script().commit("one.txt", "").sh("touch two.txt"));
    let card = world.lead().card(json!({"assignee": "worker"}));
    world.reaches(&card, "done");
    assert!(world.person().ok("kanban_land", json!({"task_id": card}))["warnings"].mentions("two.txt"));
    let folder = &world.records("worker")[0].cwd;
    world.git_in(folder, &["add", "-A"]);
    world.git_in(folder, &["commit", "-m", "The rest"]);
    assert!(world.person().ok("kanban_land", json!({"task_id": card}))["warnings"].mentions("after its gate"));
    assert_eq!(files_on(&world, "main"), "README.md one.txt");
    assert!(folder.exists());
}

#[test]
fn a_card_lands_on_a_branch_named_ekiden() {
    let world = World::new();
    world.repository("shop", &[]);
    world.git(&["checkout", "-b", "ekiden"]);
    world.agent("worker", script().commit("work.txt", "done\n"));
    world.reaches(&world.lead().card(json!({"assignee": "worker", "land": true})), "done");
    assert_eq!([files_on(&world, "ekiden"), world.git(&["branch"])], ["README.md work.txt", "* ekiden\n  main"]);
}

#[test]
fn a_card_does_not_land_without_a_parents_work_or_with_its_conflict_markers() {
    for (resolution, fault) in [("git merge --abort", "lacks the work"), ("git commit -qam merged", "conflict markers")]
    {
        let world = World::new();
        world.repository("shop", &[]);
        world.agent("writer", script().sh("echo $START > README.md; git commit -qam write"));
        world.agent("joiner", script().sh(resolution));
        let parents = [(); 2].map(|()| world.lead().card(json!({"assignee": "writer"})));
        let card = world.lead().card(json!({"assignee": "joiner", "parents": parents, "land": true, "max_retries": 1}));
        world.reaches(&card, "blocked");
        assert!(world.show(&card)["last_gate"].mentions(fault) && world.read("README.md") == "A shop\n", "{fault}");
    }
}

#[test]
fn what_was_committed_during_the_review_is_neither_shown_nor_landed() {
    assert_eq!(files_after_review(World::person), "README.md work.txt");
    assert_eq!(files_after_review(|world| world.cli("kim")), "README.md work.txt");
}

fn files_after_review(reviewer: fn(&World) -> Cli) -> String {
    let world = World::new();
    world.repository("shop", &[]);
    world.agent("worker", script().commit("work.txt", "done\n"));
    let card = world.lead().card(json!({"assignee": "worker", "land": true, "reviewer": "kim"}));
    world.reaches(&card, "review");
    let worktree = world.records("worker").remove(0).cwd;
    world.git_in(&worktree, &["mv", "work.txt", "fixed.txt"]);
    world.git_in(&worktree, &["commit", "-m", "fix"]);
    assert!(!world.person().ok("kanban_diff", json!({"task_id": card}))["diff"].mentions("fixed.txt"));
    world.cli("lee").refused("forbidden", "kanban_review", json!({"task_id": card, "verdict": "approve"}));
    reviewer(&world).ok("kanban_review", json!({"task_id": card, "verdict": "approve"}));
    world.reaches(&card, "done");
    files_on(&world, "main")
}

#[test]
fn a_card_that_is_claimed_elsewhere_lands_where_it_was_made() {
    let world = World::new();
    let other = world.repository("other", &[]);
    world.repository("shop", &[]);
    let card = world.lead().card(json!({"land": true}));
    let done = json!({"task_id": card, "summary": "Done"});
    world.lead().in_folder(other).refused("gate_failed", "kanban_complete", done.clone());
    world.git(&["worktree", "add", "../side"]);
    world.cd(world.root().join("side"));
    world.lead().ok("kanban_claim", json!({"task_id": card}));
    world.write("work.txt", "done\n");
    world.commit();
    world.lead().ok("kanban_complete", done);
    world.reaches(&card, "done");
    assert_eq!(files_on(&world, "main"), "README.md work.txt");
}

#[test]
fn a_landed_worktree_stays_while_it_has_an_ignored_deliverable_or_another_card_names_it() {
    let follow_up = json!({"title": "Polish", "workspace_kind": "dir"});
    for worker in [script().sh("mkdir out; echo 12 > out/report.csv"), script().call("kanban_create", follow_up)] {
        let world = World::new();
        world.repository("shop", &[(".gitignore", "out/\n")]);
        world.agent("worker", worker.commit("work.txt", "done\n"));
        let card = world.lead().card(json!({"assignee": "worker", "land": true, "deliverables": ["out/report.csv"]}));
        world.reaches(&card, "done");
        until("every process to end", || world.processes().is_empty());
        assert!(!world.person().ok("kanban_gc", json!({}))["removed"].mentions(&card));
        assert!(world.records("worker")[0].cwd.exists() && world.read("work.txt") == "done\n");
    }
}

#[test]
fn the_ignored_files_of_a_landed_worktree_are_saved() {
    let world = World::new();
    world.repository("shop", &[(".gitignore", "results/\ntarget/\n")]);
    let worker = script().sh("mkdir results target; echo 12 > results/run.csv; touch target/big");
    world.agent("worker", worker.commit("work.txt", ""));
    let card = world.lead().card(json!({"assignee": "worker", "land": true}));
    world.reaches(&card, "done");
    until("every process to end", || world.processes().is_empty());
    assert!(!world.records("worker")[0].cwd.exists());
    let said = world.person().attempt(&["restore", &card], "").stderr;
    let copies = said.split_whitespace().find(|word| word.starts_with('/')).unwrap().trim_end_matches('.');
    assert_eq!(
        std::fs::read_to_string(format!("{copies}/results/run.csv")).unwrap(),
        "12
"
    );
    assert!(!std::fs::exists(format!("{copies}/target")).unwrap());
}

#[test]
fn gc_saves_a_worktrees_ignored_results_and_keeps_one_whose_data_is_too_large() {
    let world = World::new();
    world.repository("shop", &[(".gitignore", "data/\nout/\n")]);
    world.agent("worker", script().sh("mkdir data out; echo 12 > out/report.txt"));
    let card = world.lead().card(json!({"assignee": "worker"}));
    world.reaches(&card, "done");
    until("every process to end", || world.processes().is_empty());
    let worktree = world.records("worker")[0].cwd.clone();
    std::fs::File::create(worktree.join("data/big")).unwrap().set_len(1 << 30).unwrap();
    for dry_run in [true, false] {
        let collected = world.person().ok("kanban_gc", json!({"dry_run": dry_run}));
        assert!(collected["kept"].mentions("only copy of data") && worktree.exists(), "{collected}");
    }
    std::fs::remove_file(worktree.join("data/big")).unwrap();
    // The save's days count from now, and not from the run.
    let database = rusqlite::Connection::open(world.home().join("ekiden.db")).unwrap();
    database.execute("UPDATE runs SET ended_at = ended_at - 40 * 86400", []).unwrap();
    let collected = world.person().ok("kanban_gc", json!({}));
    let copies = collected["warnings"][0].text().rsplit(' ').next().unwrap().trim_end_matches('.').to_owned();
    assert_eq!((world.read(format!("{copies}/out/report.txt")), worktree.exists()), ("12\n".to_owned(), false));
    world.person().ok("kanban_gc", json!({"log_retention_days": 0}));
    assert!(!std::fs::exists(copies).unwrap());
}

#[test]
fn a_card_with_nothing_to_land_is_not_done() {
    let taken_back = script().commit("work.txt", "").sh("git revert --no-edit HEAD");
    for worker in [script(), script().sh("git commit -q --allow-empty -m Nothing"), taken_back] {
        let world = World::new();
        world.repository("shop", &[]);
        world.agent("worker", worker);
        let card = world.lead().card(json!({"assignee": "worker", "land": true, "max_retries": 1}));
        world.reaches(&card, "blocked");
        assert!(world.show(&card)["last_gate"].mentions("nothing to land"));
        assert_eq!(world.git(&["rev-list", "--count", "main"]), "1");
    }
}

#[test]
fn a_silent_check_outlasts_the_idle_limit_and_not_its_own() {
    let world = World::new();
    world.repository("shop", &[]);
    world.config("limits", json!({"idle_timeout_seconds": 3}));
    world.config("kanban", json!({"check_timeout_seconds": 5}));
    let card = world.person().card(json!({"verify": "sleep 600"}));
    let refusal = world.lead().refused("gate_failed", "kanban_complete", json!({"task_id": card, "summary": "Done"}));
    assert!(refusal.contains("ran past its limit of 5 s"), "{refusal}");
}
