//! What works on one machine works on a worker.

use ekiden_conformance::{Caller, Json, json, script, until};

use super::{LONG_LEASE, cluster, maker, started};

#[test]
fn a_plan_is_worked_checked_and_landed_across_machines_and_leaves_nothing_behind() {
    let cluster = cluster(40);
    let world = &cluster.world;
    let _server = cluster.server();
    let machines = [("attic", "first"), ("cellar", "second")]
        .map(|(name, agent)| started(&cluster, name, 1, &[(agent, &maker())]));
    let cards = json!([
        {"key": "api", "title": "Add the API", "assignee": "first", "land": false},
        {"key": "page", "title": "Add the page", "assignee": "second", "parents": ["api"]},
        {"key": "docs", "title": "Write it up", "assignee": "first", "parents": ["page"]},
    ]);
    let made = world
        .person()
        .ok("kanban_create", json!({"title": "Carts", "land": true, "verify": "test -e README.md", "cards": cards}));
    world.reaches(made["task_id"].text(), "done");

    let ids = ["api", "page", "docs"].map(|key| made["task_ids"][key].text());
    for id in ids {
        assert_eq!(cluster.remote_git(&["show", &format!("main:{id}")]), id);
    }
    assert!(world.person().run(&["kanban", "diff", ids[1]]).contains(&format!("+{}", ids[1])));
    assert_eq!(cluster.remote_git(&["for-each-ref", "--format=%(refname)"]), "refs/heads/main");
    for (machine, id) in [(&machines[0], ids[0]), (&machines[1], ids[1]), (&machines[0], ids[2])] {
        until("its worktree to go", || !machine.world.home().join("workspaces").join(id).exists());
        assert!(!machine.world.home().join("ekiden.db").exists());
    }
    assert!(!world.home().join("workspaces").exists());
}

#[test]
fn the_gate_refuses_on_a_worker_and_a_reviewer_on_another_sees_the_work() {
    let cluster = cluster(LONG_LEASE);
    let world = &cluster.world;
    let _server = cluster.server();
    let complete = |then: ekiden_conformance::Script| then.call("kanban_complete", json!({"summary": "Done"}));
    let first = complete(complete(script().commit("draft", "a")).commit("wanted", "b"));
    let worker = script().on_start(0, first).on_start(1, complete(script().sh("test -e wanted").commit("polish", "c")));
    let verdict =
        |verdict| script().sh("test -e wanted").call("kanban_review", json!({"verdict": verdict, "note": "Polish it"}));
    let reviewer = script().on_start(0, verdict("request_changes")).on_start(1, verdict("approve"));
    let _attic = started(&cluster, "attic", 1, &[("maker", &worker)]);
    let cellar = started(&cluster, "cellar", 1, &[("judge", &reviewer)]);
    let card = world
        .person()
        .card(json!({"assignee": "maker", "reviewer": "judge", "verify": "test -e wanted", "land": true}));
    world.reaches(&card, "done");

    assert_eq!(world.records("maker")[0].replies[0]["code"], "gate_failed");
    let reviews = world.records("judge");
    assert!(reviews.iter().all(|review| cellar.ran(review) && review.brief.contains("+b")));
    assert_eq!(cluster.remote_git(&["ls-tree", "--name-only", "main"]), "README.md\ndraft\npolish\nwanted");
}

#[test]
fn a_child_works_beside_its_parent_in_its_slot_and_hands_back_a_branch() {
    let cluster = cluster(LONG_LEASE);
    let world = &cluster.world;
    let _server = cluster.server();
    let parent = script()
        .call_mcp("delegate_task", json!({"goal": "Add a part", "profile": "helper", "workspace": "worktree"}))
        .sh("git merge -q $(git branch --format='%(refname)' | grep /d_)")
        .call("delegate_task", json!({"goal": "Look", "profile": "elsewhere"}))
        .call("kanban_create", json!({"title": "Here", "workspace_kind": "dir"}));
    let _attic =
        started(&cluster, "attic", 1, &[("maker", &parent), ("helper", &script().commit("part", "p").say("Added"))]);
    let _cellar = started(&cluster, "cellar", 1, &[("elsewhere", &script())]);
    let card = world.lead().card(json!({"assignee": "maker", "land": true}));
    world.reaches(&card, "done");

    let replies = &world.records("maker")[0].replies;
    assert_eq!(replies[0]["results"][0]["workspace"].text(), world.records("helper")[0].cwd.to_str().unwrap());
    assert!(
        replies[1].mentions("has no agent `elsewhere`") && replies[2].mentions("cannot name a folder"),
        "{replies:?}"
    );
    assert_eq!(cluster.remote_git(&["show", "main:part"]), "p");
}

#[test]
fn transcripts_spend_approvals_and_comments_cross_the_link_and_a_budget_holds() {
    let cluster = cluster(LONG_LEASE);
    let world = &cluster.world;
    let _server = cluster.server();
    world.config("profiles.maker", json!({"approvals": "ask"}));
    world.config("budget", json!({"run_usd": 4.0}));
    let cost = |amount: f64| json!({"sessionUpdate": "usage_update", "used": 5, "size": 9, "cost": {"amount": amount, "currency": "USD"}});
    let steps = script()
        .say("Looking around")
        .update(cost(1.0))
        .ask_permission(json!({"title": "Deploy", "kind": "execute", "rawInput": {"command": "./deploy now"}}))
        .call_mcp("kanban_heartbeat", json!({}))
        .update(cost(5.0))
        .hold();
    let mut machine = cluster.machine("attic", 1);
    machine.agent("maker", "acp", &steps);
    machine.start();
    let card = world.lead().card(json!({"assignee": "maker"}));

    let approval = ekiden_conformance::until_some("a request", || {
        world.person().ok("approvals_list", json!({}))["approvals"].items().first().cloned()
    });
    let read = json!({"run_id": approval["run_id"]});
    until("the live transcript", || world.person().ok("runs_transcript", read.clone()).mentions("Looking around"));
    world.person().ok("kanban_comment", json!({"task_id": card, "body": "Use euros"}));
    world.person().ok("approvals_decide", json!({"approval_id": approval["approval_id"], "decision": "allow"}));
    world.reaches(&card, "blocked");

    let record = &world.records("maker")[0];
    assert_eq!(record.permissions, ["allow"]);
    assert!(record.replies[0]["notices"].mentions("Use euros"), "{:?}", record.replies);
    assert_eq!(world.person().ok("spend", json!({}))["total"]["cost_usd"], 5.0);
    record.process.gone();
}

#[test]
fn a_confined_agent_is_confined_there_and_no_secret_crosses_either_way() {
    let cluster = cluster(LONG_LEASE);
    let world = &cluster.world;
    world.write(world.home().join(".env"), "SHOP_API_KEY=servers-key-5f1c9a7e\n");
    world.config("boards.shop", json!({"pass_env": ["SHOP_API_KEY"]}));
    let _server = cluster.server();
    let mut machine = cluster.machine("attic", 1);
    machine.world.write(machine.world.home().join(".env"), "OWN_API_KEY=workers-key-83b2d6e4\n");
    machine.world.config("boards.shop", json!({"pass_env": ["OWN_API_KEY"]}));
    machine.world.confined_agent(
        "touch \"$HOME/escaped\"; cat \"$EKIDEN_HOME/worker/identity.json\" > stolen; echo \"[$SHOP_API_KEY]\" > seen; \
         git add -A; git commit -qm work",
    );
    let attach = script()
        .sh("echo \"key $OWN_API_KEY\" | tee notes.txt")
        .call("kanban_attach", json!({"path": "notes.txt"}))
        .call("kanban_attach", json!({"path": machine.world.home().join(".env")}))
        .call("kanban_attach", json!({"path": world.cwd().join("README.md").with_file_name("missing")}));
    machine.agent("writer", "command", &attach);
    machine.start();
    let check = "sh -c 'touch \"$HOME/escaped\"; true'";
    let card = world
        .person()
        .card(json!({"body": "Use servers-key-5f1c9a7e", "assignee": "claude", "verify": check, "land": true}));
    world.reaches(&card, "done");
    assert!(!machine.world.user().join("escaped").exists());
    assert_eq!([cluster.remote_git(&["show", "main:stolen"]), cluster.remote_git(&["show", "main:seen"])], ["", "[]"]);
    assert!(machine.relay.has_carried("Use ") && !machine.relay.has_carried("servers-key"));

    let card = world.lead().card(json!({"title": "Notes", "assignee": "writer", "workspace_kind": "scratch"}));
    world.reaches(&card, "done");
    let replies = &world.records("writer")[0].replies;
    assert_eq!([&replies[1]["code"], &replies[2]["code"]], ["forbidden", "invalid"]);
    let attached = world.person().ok("kanban_attachments", json!({"task_id": card}));
    for text in [world.read(attached["attachments"][0]["stored_path"].text()), world.person().run(&["logs", &card])] {
        assert!(text.contains("key ") && !text.contains("workers-key"), "{text}");
    }
}

#[test]
fn a_landing_waits_for_a_red_branch_until_it_is_mended_on_the_remote() {
    let cluster = cluster(24);
    let world = &cluster.world;
    let _server = cluster.server();
    let _machine = started(&cluster, "attic", 1, &[("maker", &maker().hold())]);
    let card = world.person().card(json!({"assignee": "maker", "verify": "test ! -e broken", "land": true}));
    world.recorded("maker", |record| record.holding);
    world.write("broken", "");
    world.commit();
    world.git(&["push", "--quiet", "origin", "main"]);
    world.release("maker");
    until("the branch to be blamed", || world.person().ok("status", json!({}))["needs_you"].mentions("main is red"));

    world.git(&["rm", "--quiet", "broken"]);
    world.commit();
    world.git(&["push", "--quiet", "origin", "main"]);
    world.reaches(&card, "done");
    let events = world.person().ok("events_list", json!({"task_id": card, "after": 0}))["events"].column("kind");
    assert_eq!(events.iter().filter(|kind| *kind == "landing_failed").count(), 1);
}

#[test]
fn a_conflict_goes_back_to_the_cards_own_machine_and_a_refused_push_to_a_person() {
    let cluster = cluster(LONG_LEASE);
    let world = &cluster.world;
    let _server = cluster.server();
    let resolve = script().sh("echo both > shared; git commit -qam resolve");
    let steps = script().on_start(0, script().commit("shared", "card").hold()).on_start(1, resolve);
    let attic = started(&cluster, "attic", 1, &[("maker", &steps)]);
    let card = world.lead().card(json!({"assignee": "maker", "land": true}));
    world.recorded("maker", |record| record.holding);
    let _first_by_name = started(&cluster, "annex", 8, &[("maker", &steps)]);
    world.write("shared", "person");
    world.commit();
    world.git(&["push", "--quiet", "origin", "main"]);
    let hook = world.program("guard", "test \"$1\" != refs/heads/main || { echo main is protected >&2; exit 1; }");
    std::fs::create_dir_all(cluster.remote.join("hooks")).unwrap();
    std::os::unix::fs::symlink(hook, cluster.remote.join("hooks/update")).unwrap();
    world.release("maker");
    world.reaches(&card, "review");
    assert!(world.show(&card).mentions("main is protected"));
    assert_eq!(world.records("maker").iter().map(|record| attic.ran(record)).collect::<Vec<_>>(), [true, true]);

    std::fs::remove_file(cluster.remote.join("hooks/update")).unwrap();
    world.person().ok("kanban_review", json!({"task_id": card, "verdict": "approve"}));
    world.reaches(&card, "done");
    assert_eq!(cluster.remote_git(&["show", "main:shared"]), "both");
}

#[test]
fn a_card_is_never_built_without_a_parent_that_landed_on_the_other_side() {
    let cluster = cluster(LONG_LEASE);
    let world = &cluster.world;
    let _server = cluster.server();
    world.agent("maker", maker());
    let _machine = started(&cluster, "attic", 1, &[("maker", &maker())]);
    let here = world.lead().card(json!({"title": "Here", "assignee": "maker", "branch": "one", "land": true}));
    let there = world.lead().card(json!({"title": "There", "assignee": "maker", "parents": [here], "land": true}));
    let back = world
        .lead()
        .card(json!({"title": "Back", "assignee": "maker", "branch": "two", "parents": [there], "land": true}));
    for (card, words, mend) in [(&there, "the remote lacks", "push"), (&back, "Pull main", "pull")] {
        world.reaches(card, "blocked");
        assert!(world.show(card).mentions(words), "{}", world.show(card));
        world.git(&[mend, "--quiet", "origin", "main"]);
        world.person().ok("kanban_unblock", json!({"task_id": card}));
    }
    world.reaches(&back, "done");
    assert!([here, there, back].iter().all(|card| world.cwd().join(card).exists()));
}

#[test]
fn an_attachment_is_on_the_worker_at_the_path_that_its_agent_is_given() {
    let cluster = cluster(LONG_LEASE);
    let world = &cluster.world;
    let _server = cluster.server();
    let card = world.lead().card(json!({"assignee": "reader"}));
    world.person().ok("kanban_attach", json!({"task_id": card, "path": world.write("prices list.txt", "In euros")}));
    let machine = started(&cluster, "attic", 1, &[("reader", &script().call("kanban_attachments", json!({})))]);
    let path = world.replies("reader", 1)[0]["attachments"][0]["stored_path"].text().to_owned();
    assert!(path.starts_with(machine.world.home().to_str().unwrap()), "{path}");
    assert_eq!(world.read(path), "In euros");
}

#[test]
fn a_lapsed_login_holds_the_profile_on_its_own_worker_and_the_card_goes_on_elsewhere() {
    let cluster = cluster(LONG_LEASE);
    let world = &cluster.world;
    world.config("kanban", json!({"retry_backoff_seconds": 600}));
    world.config("profiles.coder", json!({"agent": "claude", "approvals": "allow"}));
    let _server = cluster.server();
    let mut attic = cluster.machine("attic", 4);
    let refusal = json!({"type": "result", "is_error": true, "api_error_status": 401, "result": "No"});
    attic.world.program("claude", &format!("cat > /dev/null; echo '{refusal}'; exit 1"));
    attic.start();
    let first = world.person().card(json!({"title": "First", "assignee": "coder"}));
    until("the hold", || world.person().run(&["status"]).contains("The login of `coder@attic` is not accepted"));

    let cellar = started(&cluster, "cellar", 1, &[("claude", &maker())]);
    let second = world.person().card(json!({"title": "Second", "assignee": "coder"}));
    for card in [first, second] {
        world.reaches(&card, "done");
    }
    assert!(world.records("claude").iter().all(|record| cellar.ran(record)));
}

#[test]
fn a_card_lands_on_a_branch_that_only_the_remote_has() {
    let cluster = cluster(LONG_LEASE);
    let _server = cluster.server();
    let _attic = started(&cluster, "attic", 1, &[("maker", &maker())]);
    cluster.remote_git(&["branch", "release", "main"]);
    let card = cluster.world.person().card(json!({"assignee": "maker", "target": "release", "land": true}));
    cluster.world.reaches(&card, "done");
    assert_eq!(cluster.remote_git(&["show", &format!("release:{card}")]), card);
}
