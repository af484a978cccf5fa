//! A worktree has a git folder of its own, and only its card's branch reaches the user's repository.

use ekiden_conformance::{Caller, Json, World, json, script, until};

#[test]
fn a_workers_stash_branches_and_config_are_its_own() {
    let world = World::new();
    world.repository("shop", &[]);
    let (main, config) = (world.git(&["rev-parse", "main"]), world.read(".git/config"));
    let meddle = "git branch -f main; git config user.name Worker; touch draft; git stash -qu";
    world.agent("worker", script().commit("work.txt", "done\n").sh(meddle));
    let card = world.lead().card(json!({"assignee": "worker"}));
    world.reaches(&card, "done");
    assert_eq!(world.git(&["show", &format!("ekiden/{card}:work.txt")]), "done");
    assert_eq!([world.git(&["rev-parse", "main"]), world.read(".git/config")], [main, config]);
    assert_eq!(world.git(&["stash", "list"]), "");
}

#[test]
fn a_persons_commit_on_the_cards_branch_is_merged_at_the_next_attempt() {
    let world = World::new();
    world.repository("shop", &[]);
    let first =
        script().commit("one.txt", "").hold().commit("two.txt", "").call("kanban_block", json!({"reason": "Wait"}));
    world.agent("worker", script().on_start(0, first));
    let card = world.lead().card(json!({"assignee": "worker", "land": true}));
    world.recorded("worker", |run| run.holding);
    world.git(&["switch", &format!("ekiden/{card}")]);
    world.write("mine.txt", "");
    let mine = world.commit();
    world.git(&["gc", "--prune=now"]);
    world.release("worker");
    world.reaches(&card, "blocked");
    until("every process to end", || world.processes().is_empty());
    assert_eq!([world.git(&["rev-parse", "HEAD"]), world.git(&["status", "--porcelain"])], [mine, String::new()]);

    world.git(&["switch", "main"]);
    world.lead().ok("kanban_unblock", json!({"task_id": card}));
    world.reaches(&card, "done");
    assert_eq!(world.git(&["ls-files"]), "README.md\nmine.txt\none.txt\ntwo.txt");
    assert_eq!(world.git(&["for-each-ref", "--format=%(refname)"]), "refs/heads/main");
}

#[test]
fn a_worker_still_fetches_after_the_user_has_deleted_and_pruned_a_branch() {
    let world = World::new();
    let upstream = world.repository("upstream", &[("theirs.txt", "")]);
    world.repository("shop", &[]);
    world.git(&["remote", "add", "origin", upstream.to_str().unwrap()]);
    world.git(&["branch", "dropped", &world.git(&["commit-tree", "-m", "Dropped", "HEAD^{tree}"])]);
    world
        .agent("worker", script().hold().sh("git fetch -q origin && git show origin/main:theirs.txt && touch fetched"));
    let card = world.lead().card(json!({"assignee": "worker"}));
    let folder = world.recorded("worker", |run| run.holding).cwd;
    world.git(&["branch", "-D", "dropped"]);
    world.git(&["gc", "--prune=now"]);
    world.release("worker");
    world.reaches(&card, "done");
    assert!(folder.join("fetched").exists());
}

#[test]
fn a_completion_is_refused_until_no_commit_holds_a_secret() {
    let world = World::new();
    world.repository("shop", &[]);
    world.write(world.home().join(".env"), "SERVICE_TOKEN=made-up-0123456789\n");
    let leak = script().sh("echo made-up-0123456789 > leak.txt; git add -A; git commit -qm leak");
    let mend = leak.call("kanban_complete", json!({"summary": "Done"})).sh("git reset -q --hard HEAD~");
    world.agent("worker", mend.commit("work.txt", ""));
    let card = world.lead().card(json!({"assignee": "worker"}));
    world.reaches(&card, "done");
    let refusal = &world.records("worker")[0].replies[0];
    assert_eq!(refusal["code"], "gate_failed");
    assert!(refusal["error"].mentions("leak.txt") && refusal["error"].mentions("git reset --soft"), "{refusal}");
    assert_eq!(world.git(&["log", "--all", "--reflog", "--format=%s", "--", "leak.txt"]), "");
}

#[test]
fn a_scratch_folder_is_in_no_repository_though_the_home_is() {
    let world = World::new();
    world.git_in(world.root(), &["init", "-q"]);
    world.agent("worker", script());
    let fields = json!({"assignee": "worker", "workspace_kind": "scratch", "forbidden_files": ["*"], "max_retries": 1});
    let card = world.lead().card(fields);
    world.reaches(&card, "blocked");
    assert!(world.show(&card)["last_gate"].mentions("is in none"));
}
