//! Snapshots of all that a model is told unasked.
//!
//! A scripted agent is never confined, so its prompts are the same on every kernel.

use ekiden_conformance::{Caller, Json, Script, Value, World, json, script, until};

use crate::snapshot::assert_snapshot;

fn assert_prompt(world: &World, name: &str, prompt: &str) {
    assert_snapshot(world, "prompts", name, prompt);
}

/// Waits for this prompt of one start of an agent. Both count from 0.
fn prompt(world: &World, agent: &str, start: usize, turn: usize) -> String {
    world.recorded(agent, |record| record.start == start && record.prompts.len() > turn).prompts.remove(turn)
}

fn first_prompt(world: &World, agent: &str) -> String {
    prompt(world, agent, 0, 0)
}

fn shop() -> World {
    let world = World::new();
    world.repository("shop", &[("check.sh", "test -f cart.txt || { echo 'cart.txt is missing'; exit 1; }\n")]);
    world
}

/// A shop whose board has a checkpoint, and one standing item of each kind.
fn shop_with_memory() -> World {
    let world = shop();
    let notes = json!({
        "title": "feat: list the prices", "goal": "Sell online", "changes": ["Added the prices"],
        "verification": ["The tests pass"], "risks": [], "open_questions": [], "next_steps": ["Total the cart"],
        "decisions": [{"decision": "Keep carts in SQLite", "why": "It is one file"}],
        "rejected": [{"option": "Redis", "why": "Nobody here can run it"}], "rules": ["No floats for money"],
    });
    world.lead().ok("checkpoint", notes);
    world
}

/// Has the ACP agent of this name play the profile `role`.
fn cast(world: &World, role: &str, agent: &str, script: Script) {
    world.acp_agent(agent, script);
    world.config(&format!("profiles.{role}"), json!({"agent": agent}));
}

fn complete() -> Script {
    script().call("kanban_complete", json!({"summary": "The cart has a total", "evidence": ["2 + 3 gave 5"]}))
}

fn report(summary: &str) -> Script {
    script().call("delegate_result", json!({"summary": summary}))
}

fn gated_card(assignee: &str) -> Value {
    json!({
        "title": "Total the cart", "body": "Add up the prices.", "assignee": assignee,
        "acceptance": ["Two prices add up"], "verify": "sh check.sh", "require": ["commit"],
    })
}

#[test]
fn a_worker_with_a_bare_card() {
    let world = World::new();
    world.acp_agent("agent", script().hold());
    world.agent("command", script().hold());
    for kind in ["agent", "command"] {
        world.lead().card(json!({"title": "Name the shop", "assignee": kind}));
        assert_prompt(&world, &format!("worker_{kind}_bare"), &first_prompt(&world, kind));
    }
}

#[test]
fn a_worker_with_every_field_a_parent_and_the_boards_memory() {
    for kind in ["agent", "command"] {
        let world = shop_with_memory();
        world.acp_agent("agent", script().hold());
        world.agent("command", script().hold());
        world.config("profiles.coder", json!({"agent": kind}));
        let parent = world.lead().card(json!({"title": "List the prices"}));
        let card = world.person().card(json!({
            "title": "Total the cart", "body": "Add up the prices.\n\nRound once, at the end.", "assignee": "coder",
            "parents": [parent], "acceptance": ["Two prices add up", "An empty cart costs nothing"],
            "constraints": ["Add no dependency"], "references": ["README.md"], "deliverables": ["cart.txt"],
            "skills": ["arithmetic"], "files": ["cart.*"], "forbidden_files": ["*.lock"],
            "verify": "sh check.sh", "require": ["commit", "push", "pr"], "land": true,
        }));
        let prices = world.write(world.root().join("prices.csv"), "tea,2\n");
        world.person().run(&["kanban", "attach", &card, prices.to_str().unwrap()]);
        world.lead().ok("kanban_attach", json!({"task_id": card, "url": "https://example.com/tax"}));
        world.lead().ok("kanban_comment", json!({"task_id": card, "body": "[info] Prices include tax"}));
        let done =
            json!({"task_id": parent, "summary": "Listed them", "result": "Twelve prices", "metadata": {"rows": 12}});
        world.lead().ok("kanban_complete", done);
        assert_prompt(&world, &format!("worker_{kind}_full"), &first_prompt(&world, kind));
    }
}

#[test]
fn a_reviewer_and_the_worker_that_it_sends_back() {
    let world = shop();
    let work = script().on_start(0, script().commit("cart.txt", "sum of prices\n")).on_start(0, complete());
    cast(&world, "coder", "maker", work.on_start(1, script().commit("empty.txt", "0\n")).on_start(1, complete()));
    let changes = script().call("kanban_review", json!({"verdict": "request_changes", "note": "Handle an empty cart"}));
    cast(&world, "reviewer", "judge", script().on_start(0, changes).on_start(1, script().hold()));
    let mut card = gated_card("coder");
    card["reviewer"] = json!("reviewer");
    world.person().card(card);
    assert_prompt(&world, "reviewer", &first_prompt(&world, "judge"));
    assert_prompt(&world, "worker_sent_back", &prompt(&world, "maker", 1, 0));
    assert_prompt(&world, "reviewer_second_round", &prompt(&world, "judge", 1, 0));
}

#[test]
fn a_judge_in_goal_mode_and_its_reminder() {
    let world = World::new();
    world.agent("maker", script().say("The page loads in a second"));
    cast(&world, "reviewer", "judge", script().on_turn(1, script().hold()));
    world.lead().card(json!({"title": "Make the page fast", "assignee": "maker", "goal_mode": true}));
    assert_prompt(&world, "goal_judge", &first_prompt(&world, "judge"));
    assert_prompt(&world, "reminder_reviewer", &prompt(&world, "judge", 0, 1));
}

#[test]
fn a_worker_whose_landing_met_a_conflict() {
    let world = shop();
    world.agent("maker", script().on_start(0, script().commit("cart.txt", "the card's\n")).hold_for("user"));
    world.lead().card(json!({"title": "Total the cart", "assignee": "maker", "land": true}));
    world.recorded("maker", |record| record.holding);
    world.write("cart.txt", "the user's\n");
    world.commit();
    world.agent("maker", script().hold());
    world.release("user");
    assert_prompt(&world, "worker_after_conflict", &prompt(&world, "maker", 1, 0));
}

#[test]
fn a_worker_whose_dependencies_could_not_be_installed() {
    let world = World::new();
    world.repository("shop", &[("package.json", r#"{"dependencies": {"till": "1"}}"#)]);
    world.program("npm", "echo 'There is no till'; exit 1");
    world.agent("maker", script().hold());
    world.lead().card(json!({"title": "Total the cart", "assignee": "maker"}));
    assert_prompt(&world, "worker_after_failed_install", &first_prompt(&world, "maker"));
}

#[test]
fn a_worker_in_the_users_folder_who_may_ask() {
    let world = shop();
    cast(&world, "careful", "maker", script().hold());
    world.config("profiles.careful", json!({"approvals": "ask", "instructions": "Write the test first."}));
    let workspace = json!({"assignee": "careful", "workspace_kind": "dir", "workspace_path": world.cwd()});
    world.person().card(workspace);
    assert_prompt(&world, "worker_in_users_folder", &first_prompt(&world, "maker"));
}

#[test]
fn a_worker_in_the_sandbox_where_the_kernel_has_one() {
    let profiles = json!({"safe": {}, "ask": {"approvals": "ask"}, "reader": {"toolsets": ["read", "terminal"]}});
    for (name, profile) in profiles.as_object().unwrap() {
        let world = World::new();
        world.confined_agent("true");
        world.config("profiles.claude", profile.clone());
        world.reaches(&world.lead().card(json!({"assignee": "claude"})), "done");
        let shown: Value =
            serde_json::from_str(&world.person().run(&["profiles", "show", "claude", "--json"])).unwrap();
        let brief = world.confined("brief");
        if shown["confinement"] == "sandbox" {
            assert_prompt(&world, &format!("worker_confined_{name}"), &brief);
        } else {
            assert!(brief.contains("Only plain commands run"), "{brief}");
        }
    }
}

#[test]
fn a_workers_reminder_with_and_without_a_refusal_of_the_gate() {
    let world = shop();
    world.acp_agent("idle", script().on_turn(1, script().hold()));
    world.acp_agent("hasty", script().on_turn(0, complete()).on_turn(1, script().hold()));
    world.person().card(gated_card("idle"));
    assert_prompt(&world, "reminder_worker", &prompt(&world, "idle", 0, 1));
    world.person().card(gated_card("hasty"));
    assert_prompt(&world, "reminder_worker_refused", &prompt(&world, "hasty", 0, 1));
}

#[test]
fn a_profile_that_is_woken_on_a_card_and_in_the_main_channel() {
    let world = shop_with_memory();
    cast(&world, "research", "expert", script().hold());
    let card = world.lead().card(json!({"title": "Total the cart", "body": "Add up the prices."}));
    for (start, (name, thread)) in [("woken_on_card", card.as_str()), ("woken_in_main", "main")].iter().enumerate() {
        for body in ["[info] Prices include tax", "[question] @research How do we round?"] {
            world.lead().ok("kanban_comment", json!({"task_id": thread, "body": body}));
        }
        assert_prompt(&world, name, &prompt(&world, "expert", start, 0));
    }
}

#[test]
fn a_decomposer_and_its_reminder() {
    let world = shop();
    world.acp_agent("splitter", script().on_turn(1, script().hold()));
    world.config("default_agent", json!("splitter"));
    let card = world.lead().card(json!({"title": "Sell online", "body": "A cart and a till.", "triage": true}));
    world.person().ok("kanban_decompose", json!({"task_id": card}));
    assert_prompt(&world, "decomposer", &first_prompt(&world, "splitter"));
    assert_prompt(&world, "reminder_decomposer", &prompt(&world, "splitter", 0, 1));
}

#[test]
fn each_kind_of_child() {
    let world = shop_with_memory();
    world.config("delegation", json!({"max_spawn_depth": 2, "max_concurrent_children": 4}));
    let schema = json!({"type": "object", "properties": {"count": {"type": "integer"}}, "required": ["count"]});
    for name in ["leaf", "orchestrator_role", "output_schema"] {
        world.acp_agent(name, script().hold());
    }
    world.agent("command", script().hold());
    for mut task in [
        json!({"profile": "leaf", "context": "They are in prices.csv."}),
        json!({"profile": "orchestrator_role", "role": "orchestrator", "workspace": "worktree"}),
        json!({"profile": "output_schema", "output_schema": schema, "workspace": "scratch", "max_iterations": 5}),
        json!({"profile": "command", "workspace": "scratch"}),
    ] {
        let name = task["profile"].text().to_owned();
        task["goal"] = json!("Count the prices");
        task["wait_seconds"] = json!(0);
        world.lead().ok("delegate_task", task);
        assert_prompt(&world, &format!("child_{name}"), &first_prompt(&world, &name));
    }
}

#[test]
fn a_childs_reminder_and_its_follow_ups() {
    let world = World::new();
    world.acp_agent("kid", script().on_brief("Count", script().hold()).on_brief("delegate_result now", report("Ten")));
    let lead = world.lead();
    world.person().ok("pause", json!({}));
    let task = json!({"goal": "Count the prices", "profile": "kid", "workspace": "scratch", "wait_seconds": 0});
    let delegation = lead.ok("delegate_task", task);
    let send = |text: &str| {
        let message = json!({"delegation_id": delegation["delegation_id"], "action": "message", "text": text});
        lead.ok("delegate_control", message);
    };
    send("Leave out the tea");
    world.person().ok("unpause", json!({}));
    assert_prompt(&world, "follow_up_before_start", &first_prompt(&world, "kid"));

    send("Leave out the milk");
    send("And the sugar");
    world.release("kid");
    assert_prompt(&world, "follow_up_at_work", &prompt(&world, "kid", 0, 1));
    assert_prompt(&world, "reminder_child", &prompt(&world, "kid", 0, 2));

    until("every process to end", || world.processes().is_empty());
    send("Which is the dearest?");
    assert_prompt(&world, "follow_up_after_end", &prompt(&world, "kid", 1, 0));
}

/// The context in a hook's answer to Claude Code.
fn context(answer: &str) -> String {
    serde_json::from_str::<Value>(answer).unwrap()["hookSpecificOutput"]["additionalContext"].text().to_owned()
}

#[test]
fn the_hook_at_the_start_of_a_session() {
    let hook = |world: &World| context(&world.lead().attempt(&["hook", "claude"], r#"{"source": "startup"}"#).stdout);
    let world = World::new();
    assert_prompt(&world, "hook_without_home", &hook(&world));

    let world = shop_with_memory();
    world.write("prices.csv", "tea,2\n");
    world.commit();
    let held = world.lead().card(json!({"title": "Total the cart"}));
    world.lead().ok("kanban_claim", json!({"task_id": held}));
    world.lead().card(json!({"title": "Take payment", "parents": [held], "assignee": "grace"}));
    world.agent("kid", script().hold());
    let task = json!({"goal": "Count the prices", "profile": "kid", "workspace": "scratch", "wait_seconds": 0});
    world.lead().ok("delegate_task", task);
    world.started("kid", 1);
    assert_prompt(&world, "hook_at_start", &hook(&world));
}

#[test]
fn the_hook_in_a_run_that_starts_or_was_compacted() {
    let hook = |source: &str| format!(r#"echo '{{"source": "{source}"}}' | "$EKIDEN_BIN" hook claude"#);
    let answers = |body: &str| {
        let world = shop_with_memory();
        world.acp_agent("maker", script().sh(&hook("startup")).sh(&hook("compact")).hold());
        let mut card = gated_card("maker");
        card["body"] = json!(body);
        world.person().card(card);
        let said = world.recorded("maker", |record| record.holding).said;
        (world, said)
    };
    let (world, said) = answers("Add up the prices.");
    assert_eq!(said.len(), 1, "at its start, the run has all in its prompt");
    assert_prompt(&world, "hook_in_compacted_run", &context(&said[0]));
    // A client would put so long a task in a file, where the model would not see it.
    let (world, said) = answers(&"Add up the prices. ".repeat(600));
    assert_prompt(&world, "hook_in_compacted_run_with_long_task", &context(&said[0]));
}

#[test]
fn an_acp_session_at_its_start_and_after_a_checkpoint() {
    let world = shop_with_memory();
    let notes = json!({
        "title": "feat: total the cart", "goal": "Sell online", "changes": ["Added the total"],
        "verification": ["The tests pass"], "risks": [], "open_questions": [], "next_steps": ["Take payment"],
    });
    cast(&world, "coder", "inner", script().on_turn(0, script().call_mcp("checkpoint", notes)));
    let editor = world.lead().acp(&["--profile", "coder"]);
    let session = editor.session(&world.cwd());
    for text in ["Total the cart, please", "What is next?"] {
        editor.prompt(&session, text);
    }
    assert_prompt(&world, "acp_session", &world.records("inner")[0].prompts.join("\n\n=== next prompt ===\n"));
}

#[test]
fn mcps_instructions_and_prompts() {
    let world = shop_with_memory();
    let client = world.lead().mcp();
    assert_prompt(&world, "mcp_instructions", client.greeting["instructions"].text());
    let listed = client.start("prompts/list", json!({})).result();
    assert_prompt(&world, "mcp_prompts", &format!("{:#}", listed["prompts"]));
    for offered in listed["prompts"].items() {
        let name = offered["name"].text();
        let arguments = json!({offered["arguments"][0]["name"].text(): "The cart"});
        let got = client.start("prompts/get", json!({"name": name, "arguments": arguments})).result();
        let text = |message: &Value| {
            let content = message["content"].get("resource").unwrap_or(&message["content"]);
            format!("=== {} ===\n{}", message["role"].text(), content["text"].text())
        };
        let messages: Vec<_> = got["messages"].items().iter().map(text).collect();
        assert_prompt(&world, &format!("mcp_prompt_{name}"), &messages.join("\n\n"));
    }
}

#[test]
fn the_instructions_of_each_built_in_profile() {
    let world = World::new();
    let listed = world.lead().ok("profiles_list", json!({}));
    let paragraphs = listed["profiles"].items().iter().filter_map(|profile| {
        Some(format!("=== {} ===\n{}", profile["name"].text(), profile["instructions"].as_str()?))
    });
    assert_prompt(&world, "built_in_profiles", &paragraphs.collect::<Vec<_>>().join("\n\n"));
}
