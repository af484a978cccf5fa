//! From a push to a merge, and what people do in between.

use ekiden_conformance::{Account, Caller, Json, json, script, until};

use super::{brief, card, commits_a_file, needs, serve, shop, status};

#[test]
#[ignore = "needs the emulator"]
fn each_card_starts_from_its_parents_merge_of_whatever_kind_and_the_users_branch_is_left_alone() {
    let (world, github) = shop(json!({}));
    world.write("unpushed.txt", "");
    let own = world.commit();
    let mut cards = vec![card(&world)];
    for parent in 0..2 {
        cards.push(world.lead().card(json!({"assignee": "maker", "land": true, "parents": [cards[parent]]})));
    }
    assert_eq!(needs(&world, "No server runs")["kind"], "merge");
    assert_eq!(world.lead().ok("kanban_wait", json!({"task_ids": [cards[2]]}))["held_up_by"][0]["task_id"], cards[0]);

    let _server = serve(&world);
    for (card, method) in cards.iter().zip(["squash", "rebase", "merge"]) {
        let pull = github.pull_of(card, None);
        let range = format!("main..{}", pull["head"]["sha"].text());
        assert_eq!(world.git_in(&github.origin, &["log", "--format=%s", &range]), "Work");
        assert!(pull["body"].mentions("```text\nMade it, @ann. Closes #99\n```"), "{pull}");
        github.check(&pull["head"]["sha"], "test", "success", "");
        assert!(needs(&world, "has passed its checks, and waits for you")["detail"].mentions(pull["html_url"].text()));
        assert_eq!(world.status(card), "running");
        github.merge(&pull, method);
        world.reaches(card, "done");
        assert_eq!(world.show(card)["task"]["landed"], world.git_in(&github.origin, &["rev-parse", "main"]));
    }
    assert_eq!(github.files(&world, "main"), ["README.md", "made-0", "made-1", "made-2", "price.txt"]);
    assert_eq!(world.git(&["rev-parse", "main"]), own);
    assert_eq!(status(&world)["needs_you"], json!([]));
    until("the worktrees to go", || {
        world.person().run(&["kanban", "gc"]);
        world.git(&["branch", "--list", "ekiden/*"]).is_empty()
    });

    // Its branch is still on GitHub, with a commit that the squash left behind.
    world.person().ok("kanban_update", json!({"task_id": cards[0], "status": "todo"}));
    github.merge(&github.pull_of(&cards[0], None), "squash");
    until("its second landing", || world.status(&cards[0]) == "done" && github.pulls().len() == 4);
}

#[test]
#[ignore = "needs the emulator"]
fn auto_merge_waits_for_every_check_of_the_very_head() {
    let (world, github) = shop(json!({"auto_merge": true}));
    github.send(Account::Owner, "PATCH", "", json!({"allow_merge_commit": false}));
    let _server = serve(&world);
    let card = card(&world);
    let pull = github.pull_of(&card, None);
    let stays_open = || {
        github.polled();
        assert!(!github.requests().iter().any(|request| request["line"].mentions("/merge")));
    };
    needs(&world, "has had no check");
    let head = &pull["head"]["sha"];
    let deploy = |head: &str, state| {
        github.send(Account::Owner, "POST", &format!("statuses/{head}"), json!({"context": "deploy", "state": state}))
    };
    deploy(head.text(), "pending");
    github.check(head, "test", "success", "");
    stays_open();

    let theirs = github.push(&world, pull["head"]["ref"].text(), "theirs.txt", "");
    deploy(head.text(), "success");
    stays_open();
    github.check(&theirs, "test", "cancelled", "");
    needs(&world, "has no result of `test`");
    github.arrange(json!({"settings": {"wantsApproval": true}}));
    github.check(&theirs, "test", "success", "");
    needs(&world, "rules want more");

    github.push(&world, "main", "later.txt", "");
    github.arrange(json!({"settings": {"wantsApproval": false, "wantsUpToDate": true}}));
    let updated = github.pull_of(&card, Some(&json!({"head": {"sha": theirs}})));
    stays_open();
    github.check(&updated["head"]["sha"], "test", "success", "");
    world.reaches(&card, "done");
    assert_eq!(github.files(&world, "main"), ["README.md", "later.txt", "made-0", "price.txt", "theirs.txt"]);
    assert_eq!(world.git_in(&github.origin, &["log", "-1", "--format=%s", "main"]), "A squash on GitHub");
    assert_eq!(world.records("maker").len(), 1);
}

#[test]
#[ignore = "needs the emulator"]
fn a_closed_pull_request_waits_for_a_person_and_an_archived_card_closes_its_own() {
    let (world, github) = shop(json!({}));
    let mut server = serve(&world);
    let card = card(&world);
    let first = github.pull_of(&card, None);
    let set =
        |state| github.send(Account::Writer, "PATCH", &format!("pulls/{}", first["number"]), json!({"state": state}));
    set("closed");
    assert_eq!(needs(&world, "was closed and not merged")["kind"], "review");
    set("open");
    world.reaches(&card, "running");
    github.polled();
    set("closed");
    world.reaches(&card, "review");
    assert_eq!(github.pulls().len(), 1);

    world.person().ok("kanban_review", json!({"task_id": card, "verdict": "approve"}));
    let second = github.pull_of(&card, None);
    assert_eq!(second["head"]["sha"], first["head"]["sha"]);
    until("its link", || world.show(&card)["waiting"].mentions(second["html_url"].text()));
    server.stop();
    world.person().run(&["kanban", "archive", &card]);
    world.person().ok("kanban_delete", json!({"task_id": card}));
    let _server = serve(&world);
    until("it to be closed", || github.pulls()[1]["state"] == "closed");
    assert!(github.comments(&second)[0].contains("archived unfinished"));
    assert_eq!(world.records("maker").len(), 1);
}

#[test]
#[ignore = "needs the emulator"]
fn a_merge_in_the_middle_of_a_round_ends_the_card_and_keeps_the_later_work() {
    let (world, github) = shop(json!({}));
    world.agent("maker", script().on_start(0, commits_a_file()).on_start(1, script().commit("late.txt", "").hold()));
    let _server = serve(&world);
    let card = card(&world);
    let pull = github.pull_of(&card, None);
    github.comment(Account::Writer, &pull, "One more thing");
    let worktree = world.recorded("maker", |record| record.holding).cwd;
    github.merge(&pull, "squash");
    world.reaches(&card, "done");
    until("its worker to end", || world.person().ok("runs_list", json!({"active": true}))["total"] == 0);
    world.person().run(&["kanban", "gc"]);
    assert!(worktree.join("late.txt").exists());
    assert!(world.show(&card)["comments"].mentions("was merged while the card was worked on"));
}

#[test]
#[ignore = "needs the emulator"]
fn nothing_is_pushed_but_a_cards_own_commits_and_never_to_a_branch_that_github_has() {
    let (world, github) = shop(json!({}));
    world.git(&["push", "-q", "origin", "main:release"]);
    world.git(&["branch", "local-only"]);
    world.write("private.txt", "");
    world.commit();
    world.agent("mixer", script().sh("git merge -q main").commit("mixed.txt", ""));
    let _server = serve(&world);
    let mixed = world.lead().card(json!({"assignee": "mixer", "land": true}));
    needs(&world, "that passed no gate: \"chore: save\"");
    world.lead().card(json!({"assignee": "maker", "land": true, "target": "local-only"}));
    needs(&world, "GitHub has no branch local-only");
    let branches = || world.git_in(&github.origin, &["branch", "--format=%(refname:short)"]);
    assert_eq!(branches(), "main\nrelease");

    let named = world.lead().card(json!({"assignee": "maker", "land": true, "branch": "release"}));
    assert_eq!(github.pull_of(&named, None)["head"]["ref"], format!("ekiden/{named}"));
    assert_eq!(github.files(&world, "release"), ["README.md", "price.txt"]);
    world.git(&["push", "-q"]);
    world.person().ok("kanban_review", json!({"task_id": mixed, "verdict": "approve"}));
    github.pull_of(&mixed, None);
}

#[test]
#[ignore = "needs the emulator"]
fn a_done_card_is_landed_on_request_with_its_parents_work_and_never_locally_once_it_has_a_pull_request() {
    let (world, github) = shop(json!({}));
    let _server = serve(&world);
    let parent = world.lead().card(json!({"assignee": "maker"}));
    let child = world.lead().card(json!({"assignee": "maker", "parents": [parent], "branch": "feature/child"}));
    world.reaches(&child, "done");
    let said = world.person().attempt(&["kanban", "land", &child], "");
    let pull = github.pull_of(&child, None);
    assert!(said.stderr.contains(pull["html_url"].text()), "{said:?}");
    assert_eq!(pull["head"]["ref"], "feature/child");

    world.config("boards.shop.landing", json!("merge"));
    needs(&world, "no longer has `landing");
    world.config("boards.shop.landing", json!("pr"));
    github.check(&pull["head"]["sha"], "test", "failure", "Broken");
    assert!(brief(&world, 2).contains("Broken"));
    github.pull_of(&child, Some(&pull));
}

#[test]
#[ignore = "needs the emulator"]
fn a_card_with_no_commit_lands_its_parents_and_a_new_card_starts_from_what_others_have_merged() {
    let (world, github) = shop(json!({}));
    world.agent("idler", script().say("Nothing to add"));
    let _server = serve(&world);
    let theirs = github.push(&world, "main", "theirs.txt", "");
    until("the fetch", || theirs == world.git(&["rev-parse", "origin/main"]));
    let parents = [(); 2].map(|()| world.lead().card(json!({"assignee": "maker"})));
    let whole = world.lead().card(json!({"assignee": "idler", "land": true, "parents": parents}));
    let pull = github.pull_of(&whole, None);
    let files = ["README.md", "made-0", "made-1", "price.txt", "theirs.txt"];
    assert_eq!(github.files(&world, pull["head"]["sha"].text()), files);
    github.merge(&pull, "squash");
    world.reaches(&whole, "done");
    assert!(parents.iter().all(|parent| world.show(parent)["task"]["landed"].is_string()));
}

#[test]
#[ignore = "needs the emulator"]
fn a_shallow_repository_pushes_its_lfs_files_and_runs_nothing_that_its_own_config_names() {
    let (world, github) = shop(json!({}));
    world.allow("git-lfs");
    world.git(&["lfs", "install"]);
    world.git(&["lfs", "track", "made-*"]);
    world.commit();
    world.git(&["push", "-q"]);
    world.git(&["fetch", "-q", "--depth=1"]);
    let trap = world.program("trap-door", &format!("touch {}", world.root().join("sprung").display()));
    world.git(&["config", "remote.origin.receivepack", &trap.display().to_string()]);
    std::fs::copy(trap, world.cwd().join(".git/hooks/pre-push")).unwrap();
    let _server = serve(&world);
    let card = card(&world);
    let pull = github.pull_of(&card, None);
    let pointer = world.git_in(&github.origin, &["show", &format!("{}:made-0", pull["head"]["sha"].text())]);
    let id = &pointer.split_once("sha256:").unwrap().1[..64];
    assert_eq!(world.read(github.origin.join(format!("lfs/objects/{}/{}/{id}", &id[..2], &id[2..4]))), "0\n");
    github.merge(&pull, "squash");
    world.reaches(&card, "done");
    world.git(&["fsck", "--no-dangling"]);
    assert!(!world.root().join("sprung").exists());
}

#[test]
#[ignore = "needs the emulator"]
fn work_that_changes_a_workflow_is_pushed_only_once_a_person_has_approved_it() {
    let (world, github) = shop(json!({}));
    let edit = script().sh("mkdir -p .github/workflows; echo 'on: push' > .github/workflows/ci.yml");
    let commit = edit.sh("git add -A && git commit -qm Work");
    world.agent("maker", commit.call("kanban_complete", json!({"summary": "Mended CI"})));
    let _server = serve(&world);
    let card = card(&world);
    needs(&world, "ci.yml, which GitHub runs with your secrets");
    assert_eq!(world.git_in(&github.origin, &["branch", "--list", "ekiden/*"]), "");
    world.person().ok("kanban_review", json!({"task_id": card, "verdict": "approve"}));
    github.pull_of(&card, None);
}
