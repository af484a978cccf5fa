//! The done gate: "done" is a fact that the server checks.

use std::fs;

use ekiden_conformance::{Caller, Json, Value, World, json, script, until};

const CHECK: (&str, &str) = ("check.sh", "test -f built.txt || { echo nothing-was-built; exit 1; }\n");

/// A card that a person wrote and `lead` holds, and the arguments that complete it.
fn claimed(world: &World, fields: Value) -> (String, Value) {
    let card = world.person().card(fields);
    let run = &world.lead().ok("kanban_claim", json!({"task_id": card}))["run_id"];
    let completion = json!({"task_id": card, "run_id": run, "summary": "Done"});
    (card, completion)
}

#[track_caller]
fn is_refused(world: &World, completion: &Value, cause: &str) {
    let error = world.lead().refused("gate_failed", "kanban_complete", completion.clone());
    assert!(error.contains(cause), "{error}");
    assert_eq!(world.status(completion["task_id"].text()), "running");
}

#[track_caller]
fn passes(world: &World, completion: &Value) {
    assert_eq!(world.lead().ok("kanban_complete", completion.clone())["status"], "done");
}

#[test]
fn a_card_stays_open_and_makes_no_follow_ups_until_its_check_passes() {
    let world = World::new();
    world.repository("우리 가게", &[CHECK]);
    let (_, mut completion) = claimed(&world, json!({"verify": "sh check.sh"}));
    completion["follow_ups"] = json!(["Tidy up"]);
    is_refused(&world, &completion, "nothing-was-built");
    assert_eq!(world.lead().titles(json!({"status": "ready"})), [""; 0]);
    world.write("built.txt", "");
    passes(&world, &completion);
    passes(&world, &completion);
    assert_eq!(world.lead().titles(json!({"status": "ready"})), ["Tidy up"]);
}

#[test]
fn a_check_has_no_shell_and_one_that_is_missing_is_named() {
    let world = World::new();
    is_refused(&world, &claimed(&world, json!({"verify": "no-such-runner test"})).1, "no-such-runner");
    passes(&world, &claimed(&world, json!({"verify": "test '$HOME' = \"$HOME\""})).1);
}

#[test]
fn a_checks_output_is_cut_to_its_end_and_what_it_leaves_running_is_ended() {
    let world = World::new();
    let check = world.scripted("check", "check", &script().daemon(true).flood(3_000_000).say("the last word").exit(1));
    let (_, completion) = claimed(&world, json!({"verify": check.join(" ")}));
    let error = world.lead().refused("gate_failed", "kanban_complete", completion);
    assert!(error.contains("the last word") && error.len() < 10_000, "{}", error.len());
    assert!(!world.records("check")[0].daemon.unwrap().is_alive());
}

#[test]
fn only_a_person_names_any_check_or_weakens_or_overrides_a_claimed_gate() {
    let world = World::new();
    world.repository("shop", &[CHECK]);
    world.config("kanban", json!({"allowed_checks": ["sh check*"]}));
    let lead = world.lead();
    assert!(
        lead.refused("forbidden", "kanban_create", json!({"title": "Sly", "verify": "true"}))
            .contains("allowed_checks")
    );
    let gate = json!({
        "verify": "sh check.sh", "forbidden_files": ["*.lock"], "require": ["commit"], "reviewer": "person",
        "acceptance": ["It adds"],
    });
    let (card, mut completion) = claimed(&world, gate.clone());
    for (field, value) in gate.as_object().unwrap() {
        let weaker = if value.is_array() {
            json!({"task_id": card, field: []})
        } else {
            json!({"task_id": card, "clear": [field]})
        };
        lead.refused("forbidden", "kanban_update", weaker);
    }
    lead.refused("forbidden", "kanban_update", json!({"task_id": card, "verify": "sh check-nothing.sh"}));
    lead.refused("forbidden", "kanban_update", json!({"task_id": card, "workspace_kind": "scratch"}));
    lead.ok("kanban_update", json!({"task_id": card, "forbidden_files": ["*.lock", "ci/"]}));
    completion["force"] = json!(true);
    lead.refused("forbidden", "kanban_complete", completion.clone());
    assert_eq!(world.person().ok("kanban_complete", completion)["status"], "done");
}

#[test]
fn a_person_who_completes_anothers_card_skips_no_gate_without_force() {
    let world = World::new();
    world.repository("shop", &[]);
    let (card, _) = claimed(&world, json!({"verify": "false"}));
    let completion = json!({"task_id": card});
    assert!(world.person().refused("conflict", "kanban_complete", completion.clone()).contains("force"));
    assert_eq!(world.status(&card), "running");
    world.person().ok("kanban_block", json!({"task_id": card, "reason": "Mine now"}));
    world.person().refused("gate_failed", "kanban_complete", completion);

    let (ungated, _) = claimed(&world, json!({}));
    assert_eq!(world.person().ok("kanban_complete", json!({"task_id": ungated}))["status"], "done");
}

#[test]
fn a_forbidden_file_fails_however_it_was_changed() {
    let world = World::new();
    world.repository("shop", &[("설정/규칙 파일.txt", "rules")]);
    let (_, completion) = claimed(&world, json!({"forbidden_files": ["설정/", "*.lock"]}));
    world.write("deep/deps.lock", "new");
    is_refused(&world, &completion, "deep/deps.lock");
    world.commit();
    is_refused(&world, &completion, "deep/deps.lock");
    world.git(&["reset", "--hard", "HEAD~"]);
    world.git(&["mv", "설정/규칙 파일.txt", "elsewhere"]);
    is_refused(&world, &completion, "설정/규칙 파일.txt");
    world.git(&["reset", "--hard"]);
    passes(&world, &completion);
}

#[test]
fn a_forbidden_file_is_held_against_the_first_base_across_attempts() {
    let world = World::new();
    world.repository("shop", &[]);
    world.agent("worker", script().on_start(0, script().commit("deps.lock", "new")));
    world.config("kanban", json!({"retry_backoff_seconds": 0}));
    let card = world.lead().card(json!({"assignee": "worker", "forbidden_files": ["*.lock"]}));
    world.reaches(&card, "blocked");
    assert!(world.records("worker")[1].brief.contains("deps.lock"));
    assert!(world.show(&card)["task"]["block_reason"].mentions("deps.lock"));
}

#[test]
fn a_commit_a_push_and_a_pull_request_are_each_required_in_turn() {
    let world = World::new();
    world.git(&["init", "--bare", "../remote.git"]);
    world.repository("shop", &[]);
    world.git(&["remote", "add", "origin", "../remote.git"]);
    world.git(&["checkout", "-b", "feature"]);
    let (_, completion) = claimed(&world, json!({"require": ["commit", "push", "pr"]}));
    is_refused(&world, &completion, "commit");
    world.write("one.txt", "");
    world.commit();
    world.write("two.txt", "");
    is_refused(&world, &completion, "two.txt");
    world.commit();
    is_refused(&world, &completion, "Push it");
    world.git(&["push", "origin", "feature"]);
    is_refused(&world, &completion, "`gh`");
    world.program("gh", "echo 'not logged in' >&2; exit 4");
    is_refused(&world, &completion, "not logged in");
    let answer = |state, tip| {
        let found = json!([{"state": state, "headRefOid": world.git(&["rev-parse", tip])}]);
        world.program("gh", &format!(r#"case "$*" in *"--head feature") echo '{found}';; esac"#));
    };
    for (state, tip) in [("CLOSED", "HEAD"), ("MERGED", "HEAD~")] {
        answer(state, tip);
        is_refused(&world, &completion, "pull request");
    }
    answer("OPEN", "HEAD");
    passes(&world, &completion);
}

#[test]
fn a_gate_that_needs_git_is_never_passed_without_it() {
    let world = World::new();
    is_refused(&world, &claimed(&world, json!({"require": ["commit"]})).1, "git");
    world.repository("shop", &[]);
    fs::remove_file(world.root().join("bin/git")).unwrap();
    is_refused(&world, &claimed(&world, json!({"forbidden_files": ["*.lock"]})).1, "git is not on PATH");
}

#[test]
fn the_first_commit_of_a_repository_meets_the_gate() {
    let world = World::new();
    world.repository("shop", &[]);
    world.git(&["update-ref", "-d", "HEAD"]);
    let (_, completion) = claimed(&world, json!({"require": ["commit"], "forbidden_files": ["*.lock"]}));
    is_refused(&world, &completion, "commit");
    world.commit();
    passes(&world, &completion);
}

#[test]
fn each_acceptance_item_needs_evidence_and_a_silent_worker_goes_to_a_person() {
    let world = World::new();
    let (_, mut completion) = claimed(&world, json!({"acceptance": ["It adds", "It subtracts"]}));
    completion["evidence"] = json!(["1+1=2", " "]);
    is_refused(&world, &completion, "It subtracts");
    completion["evidence"][1] = json!("2-1=1");
    passes(&world, &completion);
    world.agent("worker", script());
    world.reaches(&world.lead().card(json!({"assignee": "worker", "acceptance": ["It adds"]})), "review");
}

#[test]
fn a_slow_check_runs_once_and_settles_the_card_with_no_server() {
    let world = World::new();
    let check = world.scripted("check", "check", &script().hold());
    let (card, mut completion) = claimed(&world, json!({"verify": check.join(" ")}));
    completion["wait_seconds"] = json!(0);
    for _ in 0..2 {
        assert_eq!(world.lead().ok("kanban_complete", completion.clone())["gate"], "checking");
    }
    world.release("check");
    until("the check to end", || world.processes().is_empty());
    assert_eq!((world.status(&card).as_str(), world.records("check").len()), ("done", 1));
}

#[test]
fn a_worker_may_leave_while_its_slow_check_goes_on() {
    let world = World::new();
    let check = world.scripted("check", "check", &script().hold());
    world.acp_agent("worker", script().call_mcp("kanban_complete", json!({"summary": "Done", "wait_seconds": 0})));
    let card = world.person().card(json!({"assignee": "worker", "verify": check.join(" "), "max_retries": 1}));
    assert_eq!(world.replies("worker", 1)[0]["gate"], "checking");
    world.recorded("check", |run| run.holding);
    world.release("check");
    world.reaches(&card, "done");
}

#[test]
fn a_worker_that_is_refused_fixes_its_work_in_the_same_run() {
    let world = World::new();
    world.repository("shop", &[CHECK]);
    let complete = json!({"summary": "Built"});
    let work =
        script().call("kanban_complete", complete.clone()).commit("built.txt", "").call("kanban_complete", complete);
    world.agent("worker", work);
    let card = world.person().card(json!({"assignee": "worker", "verify": "sh check.sh", "require": ["commit"]}));
    let replies = world.replies("worker", 2);
    assert_eq!([&replies[0]["code"], &replies[1]["status"]], ["gate_failed", "done"]);
    assert!(world.records("worker").len() == 1 && world.show(&card)["last_gate"]["passed"] == true);
    assert!(world.show(&card)["events"].mentions("gate_failed"));
}

#[test]
fn a_forbidden_file_that_came_from_the_base_branch_is_not_the_workers_change() {
    let world = World::new();
    world.repository("shop", &[]);
    world.agent("worker", script().commit("work.txt", "").hold().sh("git merge -q --no-edit main"));
    let card = world.lead().card(json!({"assignee": "worker", "forbidden_files": ["*.lock"], "max_retries": 1}));
    world.recorded("worker", |run| run.holding);
    world.write("deps.lock", "the user's");
    world.commit();
    world.release("worker");
    world.reaches(&card, "done");
}

#[test]
fn a_forbidden_glob_may_start_at_a_workspace_below_the_top() {
    let world = World::new();
    let api = world.repository("shop", &[("api/schema.sql", "one")]).join("api");
    let card = world.lead().card(json!({"workspace_path": api, "forbidden_files": ["schema.sql"]}));
    world.write("api/schema.sql", "two");
    let error = world.lead().refused("gate_failed", "kanban_complete", json!({"task_id": card, "summary": "Done"}));
    assert!(error.contains("api/schema.sql") && error.contains("not yours"), "{error}");
}

#[test]
fn a_forbidden_path_is_guarded_as_it_is_written_or_refused() {
    let world = World::new();
    let shop = world.repository("shop", &[("tests/a.py", ""), ("my notes.txt", ""), (".gitignore", ".env\ndata/\n")]);
    for unclear in
        ["tests/a.py, Cargo.lock", "`tests`", "tests\\a.py", "!tests", "~/shop/tests", "../other", "/usr/lib/a"]
    {
        world.lead().refused("invalid", "kanban_create", json!({"title": "Work", "forbidden_files": [unclear]}));
    }
    world.write(".env", "DB=real");
    let guarded = ["tests/a.py", "app/[id]/page.tsx", "web/package-lock.json", "my notes.txt", ".env", "data/a.csv"];
    let written = json!([shop.join("tests/a.py"), guarded[1], "package-lock.json", guarded[3], ".env", "data/*.csv"]);
    let (_, completion) = claimed(&world, json!({"forbidden_files": written}));
    for file in guarded {
        world.write(file, "changed");
        is_refused(&world, &completion, file);
    }
    let mut more = world.show(completion["task_id"].text())["task"]["forbidden_files"].items().to_vec();
    more.push(json!("data/late"));
    world.lead().ok("kanban_update", json!({"task_id": completion["task_id"], "forbidden_files": more}));
    world.write("data/late", "changed");
    is_refused(&world, &completion, ".env, app/[id]/page.tsx, data/a.csv, data/late");
}

#[test]
fn forbidden_ignored_files_that_are_too_many_to_watch_fail_the_gate() {
    let world = World::new();
    world.repository("shop", &[(".gitignore", "data/\n")]);
    for number in 0..=2000 {
        world.write(format!("data/{number}.csv"), "");
    }
    let (_, completion) = claimed(&world, json!({"forbidden_files": ["data/*.csv"]}));
    world.write("data/7.csv", "changed");
    is_refused(&world, &completion, "more than 2000 ignored files");
}

#[test]
fn a_card_made_in_a_package_is_worked_checked_and_landed_there() {
    let world = World::new();
    let shop = world.repository("shop", &[("check.sh", "exit 1"), ("api/check.sh", "test -f work.txt")]);
    world.cd(shop.join("api"));
    world.agent("worker", script().commit("work.txt", ""));
    world.reaches(&world.person().card(json!({"assignee": "worker", "verify": "sh check.sh", "land": true})), "done");
    assert!(shop.join("api/work.txt").exists());
}

#[test]
fn a_card_that_a_worker_makes_is_held_to_the_workers_gate() {
    let world = World::new();
    world.repository("shop", &[CHECK]);
    let weaker =
        json!({"title": "Relax", "land": true, "verify": "cargo check", "reviewer": "kim", "forbidden_files": ["a"]});
    world.agent("worker", script().call("kanban_create", weaker).hold());
    let gate = json!({"assignee": "worker", "verify": "sh check.sh", "forbidden_files": ["ci"], "reviewer": "person"});
    world.person().card(gate);
    let made = world.show(world.replies("worker", 1)[0]["task_id"].text())["task"].take();
    let held_to = [&made["inherited_checks"], &made["forbidden_files"], &made["reviewer"]];
    assert_eq!(held_to, [&json!(["sh check.sh"]), &json!(["a", "ci"]), &json!("person")]);
}

#[test]
fn a_comment_or_an_edit_during_the_check_holds_the_completion() {
    for (tool, mut news) in [("kanban_comment", json!({"body": "Stop"})), ("kanban_update", json!({"body": "Stop"}))] {
        let world = World::new();
        let check = world.scripted("check", "check", &script().on_start(0, script().hold()));
        let (card, completion) = claimed(&world, json!({"verify": check.join(" ")}));
        let client = world.lead().mcp();
        let pending = client.begin("kanban_complete", completion.clone());
        world.recorded("check", |run| run.holding);
        news["task_id"] = json!(card);
        world.person().ok(tool, news);
        assert_eq!(pending.reply()["code"], "conflict");
        passes(&world, &completion);
    }
}

#[test]
fn a_check_is_ended_at_its_time_limit() {
    let world = World::new();
    world.config("kanban", json!({"check_timeout_seconds": 1}));
    let check = world.scripted("check", "check", &script().hold());
    is_refused(&world, &claimed(&world, json!({"verify": check.join(" ")})).1, "check_timeout_seconds");
}

#[test]
fn a_person_on_the_network_gets_the_same_gate() {
    let world = World::new();
    world.repository("shop", &[CHECK]);
    let card = world.person().card(json!({"verify": "sh check.sh"}));
    let server = world.person().serve(&[]);
    let person = server.bearer(&world.token("ann", "admin", &[])).rpc_http();
    assert!(person.refused("gate_failed", "kanban_complete", json!({"task_id": card})).contains("nothing-was-built"));
    world.write("built.txt", "");
    assert_eq!(person.ok("kanban_complete", json!({"task_id": card}))["status"], "done");
}

#[test]
fn a_required_test_must_fail_without_the_work_and_a_review_names_those_that_shrank() {
    let world = World::new();
    let check = ("check.sh", "for file in tests/*; do sh $file || exit; done");
    world.repository("shop", &[check, ("tests/old", "true\ntrue\n"), ("tests/gone", "true\n")]);
    let (card, completion) =
        claimed(&world, json!({"verify": "sh check.sh", "require": ["test"], "reviewer": "person"}));
    world.write("built.txt", "");
    world.commit();
    is_refused(&world, &completion, "No test file");
    world.write("tests/old", "true\n");
    world.git(&["rm", "tests/gone"]);
    world.commit();
    is_refused(&world, &completion, "do not test your work");
    world.write("tests/new", "test -f built.txt\n");
    world.commit();
    assert_eq!(world.lead().ok("kanban_complete", completion)["status"], "review");
    assert!(world.show(&card)["waiting"].mentions("shrank: tests/gone, tests/old."));
}

#[test]
fn an_agent_that_never_claimed_a_card_cannot_drop_the_check_that_it_failed() {
    let world = World::new();
    world.repository("shop", &[]);
    let card = world.person().card(json!({"verify": "false"}));
    world.lead().refused("gate_failed", "kanban_complete", json!({"task_id": card, "summary": "Done"}));
    world.lead().refused("forbidden", "kanban_update", json!({"task_id": card, "clear": ["verify"]}));
}

#[test]
fn a_claimed_card_lands_no_key_of_the_home_or_of_the_checkout() {
    let world = World::new();
    world.repository("shop", &[(".gitignore", ".env\n")]);
    world.write(world.home().join(".env"), "HOME_KEY=k3y-of-the-h0me-91\n");
    world.write(".env", "SHOP_KEY=k3y-of-the-sh0p-47\n");
    let (_, completion) = claimed(&world, json!({"land": true}));
    world.git(&["switch", "--quiet", "--create", "work"]);
    for key in ["k3y-of-the-h0me-91", "k3y-of-the-sh0p-47"] {
        world.git(&["reset", "--quiet", "--hard", "main"]);
        world.write("settings.txt", key);
        world.git(&["add", "settings.txt"]);
        world.git(&["commit", "--quiet", "--message", "Add settings"]);
        is_refused(&world, &completion, "settings.txt holds a secret");
    }
}

#[test]
fn a_card_that_was_done_with_no_gate_lands_no_key_either() {
    let world = World::new();
    world.repository("shop", &[(".gitignore", ".env\n")]);
    world.write(".env", "SHOP_KEY=k3y-of-the-sh0p-47\n");
    let (card, completion) = claimed(&world, json!({}));
    world.git(&["switch", "--quiet", "--create", "work"]);
    world.write("settings.txt", "k3y-of-the-sh0p-47");
    world.commit();
    passes(&world, &completion);
    let landed = world.person().call("kanban_land", json!({"task_id": card}));
    assert!(landed.to_string().contains("settings.txt holds a secret"), "{landed}");
    assert_eq!(world.git(&["ls-tree", "--name-only", "main", "settings.txt"]), "");
}

#[test]
fn work_that_rewrites_what_its_own_check_runs_waits_for_a_person() {
    let package = |test: &str, version: &str| {
        json!({"version": version, "scripts": {"test": "npm run unit", "unit": test}}).to_string()
    };
    for (verify, file, text, status) in [
        ("sh check.sh", "check.sh", "true".to_owned(), "review"),
        ("npm test", "package.json", package("true", "1"), "review"),
        ("npm test", "package.json", package("jest", "2"), "done"),
        ("make test", "check.sh", "true".to_owned(), "review"),
        ("sh new.sh", "new.sh", "true".to_owned(), "done"),
        ("sh tests/run.sh", "tests/run.sh", "true".to_owned(), "review"),
        ("node tests/cart.js", "tests/cart.js", "true".to_owned(), "done"),
    ] {
        let world = World::new();
        world.program("npm", "true");
        world.program("node", "true");
        world.program("make", "true");
        world.repository(
            "shop",
            &[
                CHECK,
                ("package.json", &package("jest", "1")),
                ("tests/run.sh", "false"),
                ("tests/cart.js", ""),
                ("Makefile", "test:\n\t@sh check.sh\n"),
            ],
        );
        world.config("boards.shop", json!({"setup": []}));
        world.agent("worker", script().commit(file, &text));
        let card = world.person().card(json!({"assignee": "worker", "verify": verify, "land": true}));
        world.reaches(&card, status);
        let is_named = world.show(&card)["waiting"].mentions(&format!("what its own check runs, in {file}"));
        assert_eq!(is_named, status == "review", "{verify}");
    }
}

#[test]
fn work_that_passes_only_by_removing_or_switching_off_tests_waits_for_a_person() {
    const TESTS: &str = "# Prices\nprice is 5\nstock is 9\n";
    // It fails for a line of a test file that the code lacks, unless the file or the settings switch that off.
    let runner = "grep -qs deselect pytest.ini && exit 0\n\
                  ! cat /dev/null $(grep -L @skip tests/* /dev/null) | grep -v '^#' | grep -vxqFf code.txt";
    let broken = ("code.txt", "price is 6\nstock is 9\n");
    for (changes, named) in [
        (vec![broken, ("tests/shop.t", "")], Some("tests/shop.t")),
        (vec![broken, ("tests/shop.t", "# @skip\n# Prices\nprice is 5\nstock is 9\n")], Some("tests/shop.t")),
        (vec![broken, ("tests/shop.t", "stock is 9\n"), ("tests/more.t", "#\n#\n#\n#\n")], Some("tests/shop.t")),
        (vec![broken, ("pytest.ini", "addopts = --deselect tests")], Some("pytest.ini")),
        (vec![("src/lib.rs", "#[test]\n#[ignore]\nfn adds() {}\n")], Some("src/lib.rs")),
        (vec![("src/lib.rs", ""), ("src/sum.rs", "#[test]\nfn adds() {}\n")], None),
        (vec![broken, ("tests/shop.t", "# Prices\nprice is 6\nstock is 9\n")], None),
        (vec![("tests/shop.t", "price is 5\nstock is 9\n")], None),
    ] {
        let world = World::new();
        let files = [("code.txt", "price is 5\nstock is 9\n"), ("src/lib.rs", "#[test]\nfn adds() {}\n")];
        world.repository("shop", &[("check.sh", runner), ("tests/shop.t", TESTS), files[0], files[1]]);
        world.agent("worker", changes.iter().fold(script(), |script, (file, text)| script.commit(file, text)));
        let card = world.person().card(json!({"assignee": "worker", "verify": "sh check.sh", "land": true}));
        world.reaches(&card, if named.is_some() { "review" } else { "done" });
        if let Some(file) = named {
            let waiting = &world.show(&card)["waiting"];
            assert!(waiting.mentions(&format!("switches off tests, in {file}.")), "{waiting}");
            assert_eq!(waiting.mentions("as `ekiden kanban log 2` shows"), file != "src/lib.rs", "{waiting}");
            assert_eq!(world.git(&["rev-list", "--count", "main"]), "1");
        }
    }
}

#[test]
fn tests_that_were_emptied_and_not_committed_wait_for_a_person_too() {
    let world = World::new();
    world.repository("shop", &[("check.sh", "! test -s tests/shop.t"), ("tests/shop.t", "price is 5\n")]);
    world.agent("worker", script().sh(": > tests/shop.t"));
    let card =
        world.person().card(json!({"assignee": "worker", "verify": "sh check.sh", "workspace_kind": "worktree"}));
    world.reaches(&card, "review");
    assert!(world.show(&card)["waiting"].mentions("switches off tests, in tests/shop.t."));
}

#[test]
fn tests_that_were_emptied_in_the_users_own_folder_wait_for_a_person() {
    let world = World::new();
    world.repository("shop", &[("check.sh", "! test -s tests/shop.t"), ("tests/shop.t", "price is 5\n")]);
    let (card, completion) = claimed(&world, json!({"verify": "sh check.sh"}));
    world.write("tests/shop.t", "");
    assert_eq!(world.lead().ok("kanban_complete", completion)["status"], "review");
    assert!(world.show(&card)["waiting"].mentions("switches off tests, in tests/shop.t."));
}
