//! Reaching a worker while it runs, going on in its conversation, taking over from it, and telling windows apart.

use ekiden_conformance::{Caller, Json, Record, World, json, script, until};
use rustix::process::Signal;

fn loads(record: &Record) -> bool {
    record.messages.iter().any(|message| message["method"] == "session/load")
}

#[test]
fn after_a_review_and_an_unblock_the_worker_goes_on_in_its_conversation_with_only_the_news() {
    let world = World::new();
    let complete = script().call("kanban_complete", json!({"summary": "Done"}));
    let ask = script().call("kanban_block", json!({"reason": "Which currency?"}));
    world.acp_agent("maker", script().on_start(0, complete.clone()).on_start(1, ask).on_start(2, complete));
    let card = world.lead().card(json!({"body": "The long background", "assignee": "maker", "reviewer": "person"}));
    world.reaches(&card, "review");
    world.person().ok("kanban_review", json!({"task_id": card, "verdict": "request_changes", "note": "Round it"}));
    world.reaches(&card, "blocked");
    world.person().ok("checkpoint", json!({"rules": ["No floats"]}));
    world.person().ok("kanban_update", json!({"task_id": card, "constraints": ["Keep the API"]}));
    world.person().ok("kanban_unblock", json!({"task_id": card, "reason": "Euros"}));
    world.reaches(&card, "review");

    let records = world.records("maker");
    assert_eq!(records.iter().map(loads).collect::<Vec<_>>(), [false, true, true]);
    let has = |start: usize| {
        ["long background", "Round it", "Euros", "No floats", "Keep the API"]
            .map(|words| records[start].brief.contains(words))
    };
    assert_eq!([has(1), has(2)], [[false, true, false, false, false], [false, false, true, true, true]]);
}

#[test]
fn a_conversation_that_cannot_go_on_costs_no_failure_and_the_whole_brief_is_given() {
    let world = World::new();
    let refuse = script().finish(json!({"result": {"stopReason": "refusal"}}));
    let complete = script().call("kanban_complete", json!({"summary": "Done"}));
    world.acp_agent("maker", script().on_start(1, refuse).on_brief("The long background", complete));
    let card = world.lead().card(json!({"body": "The long background", "assignee": "maker", "reviewer": "person"}));
    world.reaches(&card, "review");
    world.person().ok("kanban_review", json!({"task_id": card, "verdict": "request_changes", "note": "Round it"}));
    let records = world.started("maker", 3);
    world.reaches(&card, "review");
    assert_eq!((loads(&records[2]), records[2].brief.contains("Round it")), (false, true));
    assert_eq!(world.show(&card)["runs"].column("status"), ["completed"; 2]);
}

#[test]
fn an_edit_or_a_new_rule_holds_a_workers_completion_once() {
    for (tool, mut change) in
        [("kanban_update", json!({"body": "Use cents"})), ("checkpoint", json!({"rules": ["Use cents"]}))]
    {
        let world = World::new();
        let complete = json!({"summary": "Done"});
        world.acp_agent(
            "maker",
            script().hold().call("kanban_complete", complete.clone()).call("kanban_complete", complete),
        );
        let card = world.lead().card(json!({"assignee": "maker"}));
        world.started("maker", 1);
        change["task_id"] = json!(card);
        world.person().ok(tool, change);
        world.release("maker");
        let replies = world.replies("maker", 2);
        assert!(replies[0]["error"].mentions("Use cents") && replies[1]["ok"] == true, "{replies:?}");
    }
}

#[test]
fn news_that_comes_too_late_for_a_turn_is_the_next_prompt() {
    let world = World::new();
    world.acp_agent(
        "maker",
        script().on_turn(0, script().hold()).on_turn(1, script().call("kanban_complete", json!({"summary": "Done"}))),
    );
    let card = world.lead().card(json!({"assignee": "maker"}));
    world.started("maker", 1);
    world.person().ok("kanban_comment", json!({"task_id": card, "body": "Use cents"}));
    world.release("maker");
    world.reaches(&card, "done");
    assert!(world.records("maker")[0].prompts[1].contains("Use cents"));
}

#[test]
fn a_takeover_stops_the_worker_opens_its_conversation_and_can_be_handed_back() {
    let world = World::new();
    world.repository("shop", &[]);
    let log = world.root().join("starts");
    world.program(
        "claude",
        &format!(
            r#"case $1 in -p) ;; *) echo "person $PWD $*" >> {0}; exit;; esac
            echo "worker $$ $(echo "$*" | grep -o -- '--resume .*') $(cat | grep -o 'Mind the tax')" >> {0}
            echo '{{"type":"system","subtype":"init","session_id":"s1"}}'; echo At work; exec sleep 600"#,
            log.display()
        ),
    );
    world.config("profiles.claude", json!({"approvals": "allow"}));
    let card = world.lead().card(json!({"assignee": "claude"}));
    until("the worker to sleep", || {
        world.processes().iter().any(|process| process.read("cmdline").starts_with("sleep"))
    });
    until("its conversation to be known", || {
        world.read(world.home().join("runs/1/transcript.log")).contains("At work")
    });
    world.lead().refused("forbidden", "kanban_takeover", json!({"task_id": card}));

    world.person().run(&["kanban", "takeover", &card]);
    assert!(!world.processes().iter().any(|process| process.read("cmdline").starts_with("sleep")));
    let shown = world.show(&card);
    assert_eq!(shown["runs"].column("status"), ["reclaimed", "running"]);
    assert_eq!(
        world.read(&log).lines().nth(1),
        Some(&*format!("person {} --resume s1", shown["task"]["workspace_path"].text()))
    );

    world.person().run(&["kanban", "handback", &card, "Mind the tax"]);
    until("the worker to go on", || world.read(&log).ends_with("--resume s1 Mind the tax\n"));
    world.person().run(&["kanban", "takeover", &card, "--no-open"]);
    world.person().run(&["kanban", "complete", &card, "--summary", "By hand"]);
    assert_eq!(world.status(&card), "done");
}

#[test]
fn two_windows_of_one_client_are_two_callers_until_one_closes() {
    let world = World::new();
    world.agent("kid", script().say("Found it"));
    let open = || world.ekiden().mcp_with(&["--client", "claude"]);
    let (first, second) = (open(), open());
    let card = first.card(json!({}));
    first.ok("kanban_claim", json!({}));
    let delegation = first.ok("delegate_task", json!({"goal": "Look", "profile": "kid", "wait_seconds": 0}));
    world.cli("onlooker").finished(&delegation);
    second.ok("kanban_comment", json!({"task_id": card, "body": "STOP"}));

    assert!(second.ok("kanban_list", json!({}))["notices"].is_null());
    assert!(!second.ok("handoff", json!({}))["brief"].mentions("Cards that you hold"));
    second.refused("invalid", "kanban_complete", json!({"summary": "Not mine"}));
    assert!(first.refused("conflict", "kanban_complete", json!({"summary": "Mine"})).contains("STOP"));

    drop(first);
    until("the closed window's card to pass on", || {
        second.call("kanban_complete", json!({"summary": "Mine now"}))["ok"] == true
    });
}

#[test]
fn a_claim_lasts_while_its_server_sleeps_and_lapses_once_that_is_gone() {
    let world = World::new();
    world.config("kanban", json!({"claim_ttl_seconds": 1}));
    let server = world.lead().mcp();
    let card = server.card(json!({}));
    server.ok("kanban_claim", json!({}));
    let [process] = world.processes()[..] else { panic!("not one process") };
    world.signal(process, Signal::STOP);
    // A longer lease that has lapsed shows that the time has passed.
    let clock = world.person().card(json!({"title": "Clock"}));
    world.person().ok("kanban_claim", json!({"task_id": clock, "ttl_seconds": 2}));
    world.reaches(&clock, "ready");
    assert_eq!(world.status(&card), "running");
    world.kill(process);
    world.reaches(&card, "ready");
}

#[test]
fn a_command_agent_starts_over_for_news_that_it_could_not_read_but_not_for_ever() {
    let world = World::new();
    let held = (0..4).fold(script(), |all, start| all.on_start(start, script().hold_for(&format!("start-{start}"))));
    world.agent("worker", held);
    let card = world.person().card(json!({"assignee": "worker", "max_retries": 1}));
    let news = [
        ("kanban_comment", json!({"task_id": card, "body": "Keep the old column"})),
        ("kanban_update", json!({"task_id": card, "body": "Use the new table"})),
        ("checkpoint", json!({"rules": ["Prices are in cents"]})),
        ("kanban_comment", json!({"task_id": card, "body": "One more thing"})),
    ];
    for (start, (tool, arguments)) in news.into_iter().enumerate() {
        world.started("worker", start + 1);
        world.person().ok(tool, arguments);
        world.release(&format!("start-{start}"));
    }
    world.reaches(&card, "review");
    assert!(world.show(&card)["waiting"].mentions("has not read the last"));
    let records = world.records("worker");
    for (start, words) in [(1, "Keep the old column"), (2, "Use the new table"), (3, "Prices are in cents")] {
        assert!(records[start].brief.contains(words), "{}", records[start].brief);
    }
}

#[test]
fn a_check_that_a_command_agent_failed_earlier_does_not_count_against_its_restart() {
    let world = World::new();
    world.repository("shop", &[("check.sh", "test -e mended")]);
    let first = script().call("kanban_complete", json!({"summary": "Done"})).sh("touch mended").hold();
    world.agent("worker", script().on_start(0, first));
    let card = world.person().card(json!({"assignee": "worker", "verify": "sh check.sh", "max_retries": 1}));
    world.recorded("worker", |run| run.holding);
    world.person().ok("kanban_comment", json!({"task_id": card, "body": "Keep the old column"}));
    world.release("worker");
    world.reaches(&card, "done");
    assert_eq!(world.records("worker").len(), 2);
}
