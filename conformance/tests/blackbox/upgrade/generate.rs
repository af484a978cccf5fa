//! Makes a fixture. It uses only what the first release had, so that it serves every format.

use std::fs;

use ekiden_conformance::{Caller, Json, Script, Value, World, json, script, until};
use rustix::process::Signal;

use super::{BLOCKED, EXPORT, Exchange, HalfDone, KILLED, REPLIES, RUNS, archive, fixture};

#[test]
#[ignore = "run it once for each new format"]
fn write_the_fixture_of_this_format() {
    let world = World::new();
    world.repository("shop", &[]);
    add_finished_cards(&world);
    add_talk_and_memory(&world);
    add_delegations(&world);
    add_session(&world);
    let killed = add_half_done_cards(&world);

    let folder = fixture(archive::format(&world));
    fs::create_dir_all(&folder).unwrap();
    archive::write(&world, &folder.join(REPLIES), &replies(&world, &killed));
    let runs: Vec<_> = ended_runs(&world).iter().map(|run| run.to_string() + "\n").collect();
    archive::write(&world, &folder.join(RUNS), &runs.concat());
    archive::write(&world, &folder.join(EXPORT), &world.person().run(&["export"]));
    cut_the_power(&world);
    archive::pack(&world, &["home", "shop", "notes"], &folder);
}

fn settle(world: &World) {
    until("every process to end", || world.processes().is_empty());
}

#[track_caller]
fn work(world: &World, fields: Value) -> String {
    let card = world.person().card(fields);
    world.reaches(&card, "done");
    settle(world);
    card
}

/// Ends the turn with a report of what it used.
fn spending(script: Script) -> Script {
    let cost = json!({"amount": 0.25, "currency": "USD"});
    let usage = json!({"totalTokens": 150, "inputTokens": 120, "outputTokens": 30});
    script
        .update(json!({"sessionUpdate": "usage_update", "used": 150, "size": 1000, "cost": cost}))
        .finish(json!({"result": {"stopReason": "end_turn", "usage": usage}}))
}

/// Cards in each kind of workspace, with runs of the kinds work, check, review, land, claim and decompose.
fn add_finished_cards(world: &World) {
    let done = json!({"summary": "Listed the prices", "evidence": ["Tea costs 2"], "metadata": {"rows": 1}});
    world.acp_agent("builder", spending(script().commit("prices.txt", "tea 2\n").call("kanban_complete", done)));
    world.agent("judge", script().call("kanban_review", json!({"verdict": "approve", "note": "It is all there"})));
    let landed = json!({
        "title": "List the prices", "body": "가격표 🚀", "assignee": "builder", "labels": ["till"],
        "acceptance": ["Tea has a price"], "verify": "true", "reviewer": "judge", "land": true,
    });
    let landed = work(world, landed);

    world.agent("writer", script().sh("echo 'Open at nine' > hours.txt").say("Wrote the hours"));
    work(world, json!({"title": "Draft the hours", "assignee": "writer", "workspace_kind": "scratch"}));
    let notes = world.folder("notes");
    work(
        world,
        json!({"title": "Note the hours", "assignee": "writer", "workspace_kind": "dir", "workspace_path": notes}),
    );

    let lead = world.lead();
    let claimed = lead.card(json!({"title": "Check the prices", "parents": [landed], "acceptance": ["None is 0"]}));
    lead.ok("kanban_claim", json!({"task_id": claimed}));
    lead.ok("kanban_complete", json!({"task_id": claimed, "summary": "All are right", "evidence": ["The least is 2"]}));
    let receipt = world.write(world.root().join("receipt.txt"), "Paid\n");
    world.person().run(&["kanban", "attach", &claimed, receipt.to_str().unwrap()]);

    let parts = json!([{"key": "a", "title": "Print gift cards"}, {"title": "Redeem gift cards", "parents": ["a"]}]);
    world.agent("splitter", script().call("kanban_create", json!({"cards": parts})));
    world.config("kanban", json!({"orchestrator_profile": "splitter"}));
    let whole = lead.card(json!({"title": "Sell gift cards", "triage": true}));
    world.person().ok("kanban_decompose", json!({"task_id": whole}));
    world.reaches(&whole, "todo");
    settle(world);
}

fn add_talk_and_memory(world: &World) {
    world.agent("expert", script().say("Round once, at the end"));
    world.lead().ok("kanban_comment", json!({"task_id": "main", "body": "[question] @expert How do we round?"}));
    until("the answer", || world.show("main")["comments"].mentions("Round once"));
    settle(world);
    let notes = json!({
        "title": "feat: list the prices", "goal": "Sell online", "changes": ["Added the prices"],
        "verification": ["The tests pass"], "risks": [], "open_questions": [], "next_steps": ["Total the cart"],
        "decisions": [{"decision": "Keep carts in SQLite", "why": "It is one file"}],
        "rejected": [{"option": "Redis", "why": "Nobody here can run it"}], "rules": ["No floats for money"],
    });
    world.lead().ok("checkpoint", notes);
}

/// A child in each kind of workspace.
fn add_delegations(world: &World) {
    world.acp_agent("counter", spending(script().call("delegate_result", json!({"summary": "There is one"}))));
    world.agent("painter", script().commit("sign.txt", "Tea\n").say("Painted the sign"));
    for task in [
        json!({"goal": "Count the prices", "profile": "counter"}),
        json!({"goal": "Write the hours", "profile": "writer", "workspace": "scratch"}),
        json!({"goal": "Paint a sign", "profile": "painter", "workspace": "worktree"}),
    ] {
        assert_eq!(world.lead().finished(&world.lead().ok("delegate_task", task))[0]["status"], "completed");
    }
    settle(world);
}

fn add_session(world: &World) {
    world.acp_agent("partner", script().say("Tea costs 2"));
    let editor = world.lead().acp(&["--profile", "partner"]);
    editor.prompt(&editor.session(&world.cwd()), "What does tea cost?");
    editor.peer.close();
    settle(world);
}

/// Gives the card whose worker is still at work. The home is then paused, so that opening it starts nothing.
fn add_half_done_cards(world: &World) -> String {
    let begin = |card: &HalfDone, then: fn(Script) -> Script| {
        let half = script().commit(card.committed, "committed\n").sh(&format!("echo draft > {}", card.uncommitted));
        world.agent(card.worker, then(half));
        let verify = format!("test -f {}", card.uncommitted);
        world.person().card(json!({"title": card.title, "assignee": card.worker, "land": true, "verify": verify}))
    };
    let blocked = begin(&BLOCKED, |half| {
        half.call("checkpoint", json!({"title": "wip: half a cart", "next_steps": ["Commit the draft"]}))
            .call("kanban_comment", json!({"body": "[progress] Half is done"}))
            .call("kanban_block", json!({"reason": "Is tax included?"}))
    });
    world.reaches(&blocked, "blocked");
    settle(world);
    let killed = begin(&KILLED, Script::hold);
    world.recorded(KILLED.worker, |record| record.holding);
    world.person().ok("pause", json!({}));
    killed
}

/// All are stopped first, so that none records the death of another.
fn cut_the_power(world: &World) {
    for process in world.processes() {
        process.signal(Signal::STOP);
    }
    world.kill_all();
}

/// What this binary says of all but the card at work, which changes once its run is found to be lost.
fn replies(world: &World, at_work: &str) -> String {
    let person = world.person();
    let mut lines = Vec::new();
    let mut ask = |tool: &str, arguments: Value| {
        let mut reply = person.ok(tool, arguments.clone());
        // These are prose, made afresh for each reply.
        let is_prose = |name: &str| ["worker_context", "waiting", "notices", "warnings"].contains(&name);
        reply.as_object_mut().unwrap().retain(|name, _| !is_prose(name));
        lines.push(json!(Exchange { tool: tool.to_owned(), arguments, reply: reply.clone() }).to_string() + "\n");
        reply
    };
    for card in person.ok("kanban_list", json!({}))["tasks"].column("id").iter().filter(|card| *card != at_work) {
        ask("kanban_show", json!({"task_id": card}));
        for attachment in ask("kanban_attachments", json!({"task_id": card}))["attachments"].items() {
            ask("attachments_read", json!({"task_id": card, "attachment_id": attachment["id"]}));
        }
    }
    ask("kanban_show", json!({"task_id": "main"}));
    for delegation in ask("delegate_status", json!({}))["delegations"].column("delegation_id") {
        ask("delegate_status", json!({"delegation_id": delegation}));
    }
    for checkpoint in ask("handoff", json!({"action": "list"}))["checkpoints"].column("checkpoint_id") {
        ask("handoff", json!({"action": "show", "checkpoint_id": checkpoint}));
    }
    ask("standing_list", json!({}));
    for run in ended_runs(world).iter().filter(|run| run["kind"] == "work") {
        ask("runs_transcript", json!({"run_id": run["id"]}));
    }
    lines.concat()
}

fn ended_runs(world: &World) -> Vec<Value> {
    let listed = world.person().ok("runs_list", json!({}));
    listed["runs"].items().iter().filter(|run| run["status"] != "running").cloned().collect()
}
