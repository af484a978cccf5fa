//! Workers for cards, with no daemon: what starts when, and what it is told.

use ekiden_conformance::{Caller, Json, Value, World, json, script, until};

fn checkpoint() -> Value {
    json!({"title": "feat: half of it", "goal": "All of it", "next_steps": ["Fit the second wheel"]})
}

#[test]
fn a_chain_runs_to_its_end_with_no_server_and_passes_on_its_results() {
    let world = World::new();
    world.agent("worker", script().sh("echo result of leg $START"));
    let cards = json!([
        {"key": "a", "title": "First", "assignee": "worker"},
        {"key": "b", "title": "Second", "assignee": "worker", "parents": ["a"]},
    ]);
    let ids = &world.lead().ok("kanban_create", json!({"cards": cards}))["task_ids"];
    let runs = world.started("worker", 2);
    assert_eq!([&runs[0].env["EKIDEN_TASK"], &runs[1].env["EKIDEN_TASK"]], [ids["a"].text(), ids["b"].text()]);
    assert!(runs[1].brief.contains("result of leg 0"));
    world.reaches(ids["b"].text(), "done");
    until("every process to end", || world.processes().is_empty());
}

#[test]
fn cards_start_by_priority_and_then_age_and_children_go_before_them() {
    let world = World::new();
    world.agent("worker", script().hold());
    world.config("limits", json!({"max_running": 1}));
    world.config("kanban", json!({"default_assignee": "worker"}));
    let lead = world.lead().mcp();
    lead.card(json!({"title": "Job 0"}));
    world.started("worker", 1);
    let late =
        [("Job 3", 0), ("Job 4", 0), ("Job 2", 5)].map(|(title, n)| lead.card(json!({"title": title, "priority": n})));
    lead.ok("delegate_task", json!({"goal": "Job 1", "profile": "worker", "wait_seconds": 0}));
    assert!(world.show(&late[2])["waiting"].mentions("max_running"));
    world.release("worker");
    for (number, run) in world.started("worker", 5).iter().enumerate() {
        assert!(run.brief.contains(&format!("Job {number}")) && run.beside.is_empty(), "{run:?}");
    }
}

#[test]
fn every_card_that_does_not_start_says_why() {
    let world = World::new();
    world.agent("worker", script().hold());
    let lead = world.lead().mcp();
    let busy = lead.card(json!({"assignee": "worker", "files": ["src/**"]}));
    world.started("worker", 1);
    for (fields, reason) in [
        (json!({}), "assignee"),
        (json!({"assignee": "grace"}), "grace"),
        (json!({"assignee": "coder"}), "nstall"),
        (json!({"assignee": "worker", "triage": true}), "triage"),
        (json!({"assignee": "worker", "initial_status": "blocked"}), "unblock"),
        (json!({"assignee": "worker", "parents": [busy]}), &busy),
        (json!({"assignee": "worker", "files": ["./src/api/users.rs"]}), &busy),
        (json!({"assignee": "worker", "start_at": "2999-01-01T00:00:00Z"}), "2999"),
    ] {
        let waiting = &world.show(&lead.card(fields.clone()))["waiting"];
        assert!(waiting.mentions(reason), "{fields}: {waiting}");
    }
    world.config("kanban", json!({"dispatch": false}));
    assert!(world.show(&lead.card(json!({"assignee": "worker"})))["waiting"].mentions("dispatch"));
    assert_eq!(world.records("worker").len(), 1);
}

#[test]
fn two_cards_in_one_folder_run_together_only_if_their_files_are_apart() {
    let world = World::new();
    world.agent("worker", script().hold());
    let card = |files: &[&str]| {
        world
            .lead()
            .card(json!({"assignee": "worker", "workspace_kind": "dir", "workspace_path": world.cwd(), "files": files}))
    };
    let [_, _, unbounded] = [card(&["src/**"]), card(&["docs/*.md"]), card(&[])];
    world.started("worker", 2);
    assert_eq!(world.status(&unbounded), "ready");
    world.release("worker");
    assert_eq!(world.started("worker", 3)[2].beside, [""; 0]);
}

#[test]
fn a_scheduled_card_starts_at_its_time() {
    let world = World::new();
    world.agent("worker", script());
    world.config("kanban", json!({"dispatch_interval_seconds": 3600}));
    let lead = world.lead().mcp();
    let soon = jiff::Timestamp::now() + jiff::SignedDuration::from_secs(3);
    let card = world.person().card(json!({"assignee": "worker", "start_at": format!("{soon:.0}")}));
    world.started("worker", 1);
    let started = &lead.ok("kanban_show", json!({"task_id": card}))["task"]["started_at"];
    assert!(started.as_i64() >= Some(soon.as_second()), "{started} is before {soon}");
}

#[test]
fn a_pause_holds_one_board_or_all_and_lets_running_work_finish() {
    let world = World::new();
    world.agent("worker", script().hold());
    let (person, work) = (world.person(), |board| world.lead().card(json!({"assignee": "worker", "board": board})));
    person.ok("boards_create", json!({"board": "side"}));
    person.ok("pause", json!({"board": "side"}));
    let (aside, running) = (work("side"), work("default"));
    world.started("worker", 1);
    person.ok("pause", json!({}));
    let held = work("default");
    world.release("worker");
    world.reaches(&running, "done");
    for card in [&aside, &held] {
        assert!(world.show(card)["waiting"].mentions("unpause"));
    }
    assert!(person.ok("unpause", json!({}))["warnings"].mentions("side"));
    world.reaches(&held, "done");
    assert_eq!(world.status(&aside), "ready");
    person.ok("unpause", json!({}));
    world.reaches(&aside, "done");
}

#[test]
fn failures_back_off_with_no_server_and_then_block_until_someone_unblocks() {
    let world = World::new();
    world.agent("worker", script().on_start(3, script().exit(0)).sh("echo the disk is on fire >&2; exit 1"));
    world.config("kanban", json!({"retry_backoff_seconds": 2}));
    let card = world.lead().card(json!({"assignee": "worker", "max_retries": 3}));
    assert!(world.started("worker", 3)[1].brief.contains("the disk is on fire"));
    world.reaches(&card, "blocked");
    let shown = world.show(&card);
    assert!(shown["task"]["block_reason"].mentions("the disk is on fire"));
    let time = |run: usize, field| shown["runs"][run][field].as_i64().unwrap();
    assert!(time(1, "started_at") - time(0, "ended_at") >= 2 && time(2, "started_at") - time(1, "ended_at") >= 4);
    world.lead().ok("kanban_unblock", json!({"task_id": card}));
    world.reaches(&card, "done");
}

#[test]
fn a_worker_that_runs_too_long_or_falls_silent_is_ended() {
    for (limits, runtime) in [(json!({}), json!(1)), (json!({"idle_timeout_seconds": 1}), Value::Null)] {
        let world = World::new();
        world.agent("worker", script().hold());
        world.config("limits", limits);
        let card = world.lead().card(json!({"assignee": "worker", "max_retries": 1, "max_runtime_seconds": runtime}));
        world.reaches(&card, "blocked");
        assert_eq!(world.show(&card)["runs"].column("status"), ["timed_out"]);
        assert!(world.records("worker").iter().all(|run| !run.process.is_alive()));
    }
}

#[test]
fn a_worker_that_cannot_start_is_named_and_not_tried_in_a_loop() {
    let world = World::new();
    world.config("agents.ghost", json!({"kind": "command", "command": ["no-such-program"]}));
    let card = world.lead().card(json!({"assignee": "ghost"}));
    until("the cause to be named", || world.show(&card)["waiting"].mentions("no-such-program"));
    assert!(world.show(&card)["runs"].items().len() <= 1);
}

#[test]
fn an_agent_that_ends_its_turn_is_reminded_once_and_has_then_failed() {
    let world = World::new();
    world.acp_agent("talker", script().say("All done, trust me"));
    let card = world.lead().card(json!({"assignee": "talker", "max_retries": 1}));
    world.reaches(&card, "blocked");
    let prompts = &world.records("talker")[0].prompts;
    assert!(prompts.len() == 2 && prompts[1].contains("kanban_complete"), "{prompts:?}");
}

#[test]
fn a_spent_quota_moves_the_work_to_the_fallback_with_its_folder_and_checkpoint() {
    let world = World::new();
    world.agent("spent", script().call("checkpoint", checkpoint()).exit(75));
    world.agent("spare", script());
    world.config("profiles.first", json!({"agent": "spent", "fallback": ["spare"]}));
    world.config("kanban", json!({"failure_limit": 1, "retry_backoff_seconds": 3600}));
    for _ in 0..2 {
        world.reaches(&world.lead().card(json!({"assignee": "first"})), "done");
    }
    let (spent, spare) = (world.records("spent"), world.records("spare"));
    assert!(spent.len() == 1 && spare[0].cwd == spent[0].cwd && spare[0].brief.contains("Fit the second wheel"));
}

#[test]
fn with_no_fallback_a_spent_quota_holds_the_card_and_is_no_failure() {
    for (backoff, starts) in [(1, 3), (3600, 1)] {
        let world = World::new();
        world.agent("spent", script().on_start(2, script().exit(0)).exit(75));
        world.config("kanban", json!({"failure_limit": 1, "retry_backoff_seconds": backoff}));
        let card = world.lead().card(json!({"assignee": "spent"}));
        world.started("spent", starts);
        match starts {
            1 => until("the hold", || world.show(&card)["waiting"].mentions("quota")),
            _ => world.reaches(&card, "done"),
        }
    }
}

#[test]
fn a_question_waits_for_its_answer_and_a_dependency_for_its_parent() {
    let world = World::new();
    let ask = script().call("kanban_block", json!({"reason": "Which colour?", "kind": "needs_input"}));
    let depend = script()
        .call("kanban_create", json!({"title": "Buy paint"}))
        .call("kanban_link", json!({"parent_id": "$/task_id", "child_id": "$EKIDEN_TASK"}))
        .call("kanban_block", json!({"reason": "No paint", "kind": "dependency"}));
    world.agent("worker", script().on_start(0, ask).on_start(1, depend));
    let card = world.lead().card(json!({"assignee": "worker", "max_retries": 1}));
    world.reaches(&card, "blocked");
    assert_eq!(world.show(&card)["task"]["block_kind"], "needs_input");
    world.lead().ok("kanban_unblock", json!({"task_id": card, "reason": "Vermilion"}));
    assert!(world.started("worker", 2)[1].brief.contains("Vermilion"));
    world.reaches(&card, "todo");
    let parent = &world.show(&card)["parents"][0];
    world.lead().ok("kanban_complete", json!({"task_id": parent, "summary": "Two tins"}));
    world.reaches(&card, "done");
    assert!(world.records("worker")[2].brief.contains("Two tins"));
}

#[test]
fn the_brief_has_every_part_however_large_the_card_grows() {
    let world = World::new();
    world.agent("worker", script());
    let lead = world.lead();
    let long = |mark: &str| format!("{mark} {}", "긴 글 ".repeat(5000));
    let many = |mark: &str| vec![long(mark); 12];
    let parents: Vec<_> = (0..12).map(|_| lead.card(json!({}))).collect();
    let card = lead.card(json!({
        "title": "m-title", "body": long("m-body").repeat(10), "assignee": "worker", "parents": parents,
        "acceptance": many("m-acceptance"), "constraints": many("m-constraint"), "references": many("m-reference"),
        "deliverables": many("m-deliverable"), "skills": ["m-skill"],
    }));
    lead.ok("checkpoint", json!({"rejected": [{"option": "m-option", "why": "m-why"}]}));
    for parent in &parents {
        lead.ok("kanban_comment", json!({"task_id": card, "body": long("m-comment")}));
        lead.ok("kanban_complete", json!({"task_id": parent, "summary": long("m-result")}));
    }
    let brief = &world.started("worker", 1)[0].brief;
    for mark in "title body acceptance constraint reference deliverable skill option why comment result".split(' ') {
        assert!(brief.contains(&format!("m-{mark}")), "no {mark}");
    }
    assert!(brief.contains("kanban_block") && brief.chars().count() < 80_000, "{}", brief.chars().count());
}

#[test]
fn log_and_stats_tell_what_a_card_did_and_cost() {
    let world = World::new();
    let usage = json!({"totalTokens": 150, "inputTokens": 120, "outputTokens": 30});
    let work = script().say("Oiling the chain").call_mcp("kanban_complete", json!({"summary": "Oiled"}));
    world.acp_agent("worker", work.finish(json!({"result": {"stopReason": "end_turn", "usage": usage}})));
    let card = world.lead().card(json!({"assignee": "worker"}));
    world.reaches(&card, "done");
    until("the run to exit", || world.processes().is_empty());
    assert!(world.person().ok("runs_transcript", json!({"task_id": card}))["text"].mentions("Oiling the chain"));
    let stats = world.person().ok("kanban_stats", json!({}));
    assert_eq!([&stats["by_task"][&card]["input_tokens"], &stats["by_profile"]["worker"]["output_tokens"]], [120, 30]);
}
