//! Delegation: outcomes, isolation and limits.

use std::fs;

use ekiden_conformance::{Caller, Json, Script, Value, World, json, script, until};

/// A world whose delegations go to the command agent `kid`.
fn world_with(kid: Script) -> World {
    let world = World::new();
    world.agent("kid", kid);
    world.config("delegation", json!({"profile": "kid"}));
    world
}

fn begin(caller: &impl Caller, mut arguments: Value) -> Value {
    if arguments["goal"].is_null() && arguments["tasks"].is_null() {
        arguments["goal"] = json!("Look around");
    }
    arguments["wait_seconds"] = json!(0);
    caller.ok("delegate_task", arguments)
}

/// The result of one child.
fn outcome(world: &World, arguments: Value) -> Value {
    world.lead().finished(&begin(&world.lead(), arguments)).remove(0)
}

fn statuses(world: &World, delegation: &Value) -> Vec<String> {
    let asked = json!({"delegation_id": delegation["delegation_id"], "wait_seconds": 0});
    world.lead().ok("delegate_status", asked)["results"].column("status")
}

#[test]
fn a_commands_summary_is_its_stdout_and_its_transcript_grows_with_both_streams() {
    let world = world_with(script().sh("echo on-stdout; echo on-stderr >&2").hold());
    let delegation = begin(&world.lead(), json!({}));
    until("a live transcript", || {
        let transcript = fs::read_to_string(delegation["results"][0]["live_transcript"].text()).unwrap_or_default();
        transcript.contains("on-stdout") && transcript.contains("on-stderr")
    });
    world.release("kid");
    let result = world.lead().finished(&delegation).remove(0);
    assert_eq!((result["status"].text(), result["summary"].text().trim()), ("completed", "on-stdout"));
}

#[test]
fn a_report_overrides_stdout_and_may_admit_failure() {
    let world =
        world_with(script().call("delegate_result", json!({"summary": "No luck", "failed": true})).say("Noise"));
    let result = outcome(&world, json!({}));
    assert_eq!(json!([result["status"], result["summary"]]), json!(["failed", "No luck"]));
}

#[test]
fn a_failure_says_why() {
    let world = world_with(script().on_start(0, script().sh("echo Out of ink >&2; exit 3")).exit(75));
    let crashed = outcome(&world, json!({}));
    assert!(crashed["status"] == "failed" && crashed["exit_reason"].mentions("3"), "{crashed}");
    let out_of_quota = outcome(&world, json!({}));
    assert!(out_of_quota["status"] == "failed" && out_of_quota["exit_reason"].mentions("quota"), "{out_of_quota}");
}

#[test]
fn what_cannot_start_is_refused_with_the_next_step() {
    let world = World::new();
    let client = world.lead().mcp();
    let error = client.refused("unavailable", "delegate_task", json!({"goal": "Look"}));
    assert!(["claude", "codex", "hermes"].iter().all(|preset| error.contains(preset)), "{error}");
    world.agent("kid", script());
    world.config("agents.gone", json!({"kind": "command", "command": ["no-such-program"]}));
    assert!(
        client
            .refused("unavailable", "delegate_task", json!({"goal": "Look", "profile": "gone"}))
            .contains("no-such-program")
    );
    for (arguments, named) in [
        (json!({"goal": "Look", "profile": "kidd"}), "kid"),
        (json!({"tasks": [{"goal": "Fine"}, {"goal": " "}], "profile": "kid"}), "goal"),
        (json!({"goal": "Look", "profile": "kid", "workspace": "cloud"}), "dir:"),
        (json!({"goal": "Look", "profile": "kid", "workspace": "dir:/no/such/folder"}), "/no/such/folder"),
    ] {
        let reply = client.call("delegate_task", arguments);
        assert!(reply["error"].mentions(named), "{reply}");
    }
    assert!(client.ok("delegate_status", json!({}))["total"] == 0 && world.records("kid").is_empty());
}

#[test]
fn a_child_works_in_the_callers_folder_or_the_one_named() {
    let world = world_with(script().sh("pwd"));
    let named = world.folder("a folder/가게");
    assert_eq!(outcome(&world, json!({}))["summary"].text().trim(), world.cwd().to_str().unwrap());
    let workspace = format!("dir:{}", named.display());
    assert_eq!(outcome(&world, json!({"workspace": workspace}))["summary"].text().trim(), named.to_str().unwrap());
}

#[test]
fn a_child_that_never_reads_a_long_brief_still_ends() {
    let world = World::new();
    world.config("agents.deaf", json!({"kind": "command", "command": ["echo", "Done"]}));
    assert_eq!(outcome(&world, json!({"profile": "deaf", "context": "x".repeat(500_000)}))["status"], "completed");
}

#[test]
fn secrets_reach_the_child_and_are_stored_nowhere() {
    let leak = r#"echo "$FROM_FILE $FROM_SHELL"; printf %s "${FROM_FILE%????}" >&2; sleep 0.2; echo 1234 >&2
        "$EKIDEN_BIN" call delegate_result "{\"summary\": \"Used $FROM_FILE\"}"; exit 1"#;
    let world = world_with(script().sh(leak));
    world.config("agents.kid", json!({"pass_env": ["FROM_FILE", "FROM_SHELL"]}));
    world.write(world.home().join(".env"), "FROM_FILE=file-secret-1234\n");
    let parent = world.lead().env("FROM_SHELL", "shell-secret-5678").env("UNASKED", "private");
    let result = parent.finished(&begin(&parent, json!({}))).remove(0);
    let env = &world.records("kid")[0].env;
    assert!(
        env["FROM_FILE"] == "file-secret-1234"
            && env["FROM_SHELL"] == "shell-secret-5678"
            && !env.contains_key("UNASKED")
    );
    assert!(result["summary"].mentions("Used"), "{result}");
    let grep = ["-rlaE", "--devices=skip", "--exclude=.env", "file-secret-1234|shell-secret-5678"];
    let found = world.command("grep").args(grep).arg(world.home()).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&found.stdout), "");
}

#[test]
fn the_parent_alone_hears_once_that_a_delegation_finished() {
    let world = world_with(script().hold().say("Done"));
    let client = world.lead().mcp();
    let delegation = begin(&client, json!({}));
    world.release("kid");
    world.cli("onlooker").finished(&delegation);
    let notices = client.ok("kanban_list", json!({}))["notices"].take();
    assert!(notices.items().len() == 1 && notices.mentions(delegation["delegation_id"].text()), "{notices}");
    assert!(client.ok("kanban_list", json!({}))["notices"].is_null());

    client.finished(&begin(&client, json!({})));
    assert!(client.ok("kanban_list", json!({}))["notices"].is_null(), "a result that was read is no news");
}

#[test]
fn an_acp_child_reports_through_the_attached_server() {
    let world = World::new();
    world.acp_agent("kid", script().say("Thinking").call_mcp("delegate_result", json!({"summary": "Found it"})));
    let result = outcome(&world, json!({"profile": "kid"}));
    assert_eq!(json!([result["status"], result["summary"]]), json!(["completed", "Found it"]));
    assert!(world.read(result["live_transcript"].text()).contains("Thinking"));
    assert_eq!(world.records("kid")[0].prompts.len(), 1);
}

#[test]
fn an_acp_child_that_does_not_report_is_reminded_once_and_then_unconfirmed() {
    let world = World::new();
    let late = script().on_brief("delegate_result", script().call_mcp("delegate_result", json!({"summary": "Sorry"})));
    world.acp_agent("forgetful", script().on_turn(1, late));
    assert_eq!(outcome(&world, json!({"profile": "forgetful"}))["status"], "completed");
    world.acp_agent("down", script().say("The model is down"));
    let result = outcome(&world, json!({"profile": "down"}));
    assert_eq!(json!([result["status"], result["summary"]]), json!(["unconfirmed", "The model is down"]));
    assert_eq!(world.records("down")[0].prompts.len(), 2);
}

#[test]
fn a_child_seen_to_make_too_many_calls_is_out_of_budget() {
    let world = World::new();
    let reads = |count| (0..count).fold(script(), |steps, _| steps.tool_call(json!({"title": "Read", "kind": "read"})));
    world.acp_agent("busy", reads(6).hold());
    world.acp_agent("brief", reads(2).call_mcp("delegate_result", json!({"summary": "Done"})));
    assert_eq!(outcome(&world, json!({"profile": "busy", "max_iterations": 3}))["status"], "out_of_budget");
    world.records("busy")[0].process.gone();
    let result = outcome(&world, json!({"profile": "brief", "max_iterations": 3}));
    assert!(result["status"] == "completed" && result["usage"]["tool_calls"].as_u64() >= Some(2), "{result}");
    world.config("delegation", json!({"max_iterations": 3}));
    assert_eq!(outcome(&world, json!({"profile": "busy"}))["status"], "out_of_budget");
}

#[test]
fn silence_ends_a_child_and_output_or_a_call_does_not() {
    let keep = |sign: &str| script().sh(&format!("for _ in $(seq 16); do sleep 0.5; {sign}; done"));
    let steps = script()
        .on_brief("silent", script().hold())
        .on_brief("printing", keep("echo ."))
        .on_brief("calling", keep(r#""$EKIDEN_BIN" call kanban_list > /dev/null"#));
    let world = world_with(steps);
    world.config("limits", json!({"idle_timeout_seconds": 6}));
    let delegation =
        begin(&world.lead(), json!({"tasks": [{"goal": "silent"}, {"goal": "printing"}, {"goal": "calling"}]}));
    assert_eq!(json!(world.lead().finished(&delegation)).column("status"), ["timed_out", "completed", "completed"]);
}

#[test]
fn the_configured_time_limit_applies_when_the_call_names_none() {
    let world = world_with(script().hold());
    world.config("delegation", json!({"child_timeout_seconds": 1}));
    assert_eq!(outcome(&world, json!({}))["status"], "timed_out");
}

#[test]
fn one_child_can_be_cancelled_whether_it_runs_or_waits() {
    let world = world_with(script().hold().say("Done"));
    world.config("limits", json!({"max_running": 1}));
    let delegation = begin(&world.lead(), json!({"tasks": [{"goal": "aaa"}, {"goal": "bbb"}, {"goal": "ccc"}]}));
    let first = world.started("kid", 1).remove(0);
    assert_eq!(statuses(&world, &delegation), ["running", "queued", "queued"]);
    let cancel =
        |index: u32| json!({"delegation_id": delegation["delegation_id"], "action": "cancel", "task_index": index});
    assert_eq!(world.lead().call("delegate_control", cancel(3))["ok"], false);
    for index in [1, 0, 0] {
        world.lead().ok("delegate_control", cancel(index));
    }
    first.process.gone();
    world.release("kid");
    assert_eq!(json!(world.lead().finished(&delegation)).column("status"), ["cancelled", "cancelled", "completed"]);
    assert_eq!(world.records("kid").len(), 2);
}

#[test]
fn a_follow_up_goes_into_the_childs_own_conversation() {
    let world = World::new();
    let report = script().call_mcp("delegate_result", json!({"summary": "Did both"}));
    world.acp_agent("kid", script().on_turn(0, script().hold()).on_brief("Also the docs", report));
    let delegation = begin(&world.lead(), json!({"profile": "kid"}));
    world.started("kid", 1);
    let message = |text: &str| json!({"delegation_id": delegation["delegation_id"], "action": "message", "text": text});
    world.lead().refused("invalid", "delegate_control", message(""));
    world.lead().ok("delegate_control", message("Also the docs"));
    world.release("kid");
    assert_eq!(world.lead().finished(&delegation)[0]["summary"], "Did both");
    assert_eq!(world.records("kid").len(), 1);
}

#[test]
fn each_name_is_a_parent_of_its_own_with_its_own_limit() {
    let world = world_with(script().hold());
    world.config("delegation", json!({"max_concurrent_children": 1}));
    let [_, queued] = ["One", "Two"].map(|goal| begin(&world.cli("ann"), json!({"goal": goal})));
    assert_eq!(begin(&world.cli("bob"), json!({"goal": "One"}))["created"], true);
    world.started("kid", 2);
    assert_eq!(statuses(&world, &queued), ["queued"]);
}

#[test]
fn when_a_run_ends_its_children_are_cancelled_and_nothing_is_left() {
    let world = world_with(script().daemon(true).hold());
    world.config("delegation", json!({"max_spawn_depth": 2}));
    world.agent("boss", script().call("delegate_task", json!({"goal": "Dig", "wait_seconds": 0})).daemon(true).hold());
    let delegation = begin(&world.lead(), json!({"profile": "boss", "role": "orchestrator"}));
    world.recorded("kid", |record| record.holding);
    world.release("boss");
    assert_eq!(world.lead().finished(&delegation)[0]["status"], "completed");
    assert_eq!(world.lead().finished(&world.replies("boss", 1)[0])[0]["status"], "cancelled");
    until("every process to end", || world.processes().is_empty());
}

#[test]
fn with_orchestrators_off_every_child_is_a_leaf() {
    let world = world_with(script().call("delegate_task", json!({"goal": "Deeper"})));
    world.config("delegation", json!({"max_spawn_depth": 3, "orchestrator_enabled": false}));
    assert!(begin(&world.lead(), json!({"role": "orchestrator"}))["warnings"].mentions("leaf"));
    assert_eq!(world.replies("kid", 1)[0]["code"], "forbidden");
}

#[test]
fn every_built_in_profile_runs_on_the_default_agent_with_instructions_of_its_own() {
    let world = World::new();
    world.agent("kid", script());
    world.config("default_agent", json!("kid"));
    for profile in ["orchestrator", "planner", "coder", "reviewer", "ops", "research", "context-manager"] {
        assert_eq!(outcome(&world, json!({"profile": profile}))["profile"], profile);
    }
    let mut briefs: Vec<_> = world.records("kid").into_iter().map(|record| record.brief).collect();
    briefs.sort();
    briefs.dedup();
    assert_eq!(briefs.len(), 7);
}

#[test]
fn a_conversation_hears_of_a_delegation_on_a_board_that_it_named() {
    let world = World::new();
    world.agent("helper", script().hold());
    world.person().ok("boards_create", json!({"board": "side"}));
    let client = world.lead().mcp();
    let asked = json!({"goal": "Look", "profile": "helper", "board": "side", "wait_seconds": 0});
    let delegation = client.ok("delegate_task", asked);
    world.release("helper");
    world.person().finished(&delegation);
    assert!(world.lead().ok("kanban_list", json!({}))["notices"].is_null());
    assert!(client.ok("kanban_list", json!({}))["notices"].mentions(delegation["delegation_id"].text()));
}
