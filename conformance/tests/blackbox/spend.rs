//! The ledger and the caps, through agents that report as the real ones do.

use ekiden_conformance::{Caller, Json, Value, World, json, script, until};

fn cost(total: f64) -> Value {
    json!({"sessionUpdate": "usage_update", "used": 50_000, "size": 200_000, "cost": {"amount": total, "currency": "USD"}})
}

/// Stands in for Claude Code: prints these events, and then runs more shell.
fn claude(world: &World, events: &[Value], then: &str) {
    let lines: Vec<_> = events.iter().map(Value::to_string).collect();
    world.program("claude", &format!("cat > /dev/null\ncat <<'END'\n{}\nEND\n{then}", lines.join("\n")));
    world.config("profiles.claude", json!({"approvals": "allow"}));
}

fn total(world: &World) -> Value {
    world.person().ok("spend", json!({}))["total"].clone()
}

#[test]
fn a_run_that_is_killed_has_been_counted_and_its_next_total_is_not_counted_again() {
    let world = World::new();
    world.config("kanban", json!({"retry_backoff_seconds": 0}));
    let complete = script().update(cost(5.0)).call("kanban_complete", json!({"summary": "Done"}));
    world.acp_agent(
        "maker",
        script().on_start(0, script().update(cost(1.0)).update(cost(3.0)).hold()).on_start(1, complete),
    );
    let plan =
        world.lead().ok("kanban_create", json!({"title": "Carts", "cards": [{"title": "A", "assignee": "maker"}]}));
    until("live cost in status", || world.person().ok("status", json!({}))["runs"][0]["usage"]["cost_usd"] == 3.0);
    world.kill(world.started("maker", 1)[0].ancestors[1]);
    world.reaches(plan["task_id"].text(), "done");
    until("the last run to exit", || world.person().ok("status", json!({}))["runs"].items().is_empty());

    let spend = world.person().ok("spend", json!({"since": "1h"}));
    for sums in [
        &spend["total"],
        &spend["by_profile"]["maker"],
        &spend["by_board"]["default"],
        &spend["by_plan"][plan["task_id"].text()],
    ] {
        assert_eq!(sums["cost_usd"], 5.0, "{spend}");
    }
    assert!(world.person().run(&["status"]).contains("Spent today: $5.00"));
    assert!(world.person().run(&["spend", "--since", "2100-01-01"]).starts_with("Nothing has been spent"));
}

#[test]
fn claudes_repeated_counts_are_one_request_and_what_has_no_price_is_shown_as_such() {
    let world = World::new();
    let usage = |output: u32| json!({"input_tokens": 10, "cache_read_input_tokens": 900, "cache_creation_input_tokens": 90, "output_tokens": output});
    let block =
        json!({"type": "assistant", "message": {"id": "m1", "model": "home-made", "usage": usage(1), "content": []}});
    let delta = json!({"type": "stream_event", "api_message_id": "m1", "event": {"type": "message_delta", "usage": usage(500)}});
    let guess = json!({"home-made": {"costUSD": 0.5, "costBasis": "unknown"}});
    let result =
        json!({"type": "result", "result": "Hi", "usage": usage(500), "total_cost_usd": 0.5, "modelUsage": guess});
    claude(&world, &[block.clone(), block, delta, result], r#""$EKIDEN_BIN" call delegate_result '{"summary": "Hi"}'"#);
    world.lead().finished(&world.lead().ok("delegate_task", json!({"goal": "Greet", "profile": "claude"})));
    let expected = json!({
        "input_tokens": 1000, "cache_read_tokens": 900, "cache_write_tokens": 90, "output_tokens": 500, "tool_calls": 0,
        "unpriced_tokens": 1500,
    });
    assert_eq!(total(&world), expected);
    let printed = world.person().run(&["spend"]);
    assert!(printed.contains("no price") && !printed.contains('$'), "{printed}");
}

#[test]
fn a_worker_is_ended_at_its_cards_cap_and_a_persons_raise_resumes_it() {
    let world = World::new();
    let spends = script().sh("echo half > draft").update(cost(1.7)).update(cost(2.0)).hold();
    let ends = script().sh("test -f draft").call("kanban_complete", json!({"summary": "Done"}));
    world.acp_agent("maker", script().on_start(0, spends).on_start(1, ends));
    let card = world.lead().card(json!({"assignee": "maker", "budget_usd": "$2"}));
    let waited = world.lead().ok("kanban_wait", json!({"task_ids": [card]}));
    assert!(waited["held_up_by"].mentions("spent: $2.00 of $2.00"), "{waited}");
    world.records("maker")[0].process.gone();
    assert_eq!(world.person().ok("status", json!({}))["needs_you"].column("kind"), ["budget"]);
    world.lead().refused("forbidden", "kanban_update", json!({"task_id": card, "budget_usd": 5}));

    world.person().run(&["kanban", "edit", &card, "--budget", "5"]);
    world.reaches(&card, "done");
    let records = world.records("maker");
    assert_eq!(records[1].session, records[0].session);
}

#[test]
fn a_stated_reset_holds_the_subscription_and_a_lapsed_login_blocks_no_card() {
    let window = json!({"unifiedWindows": {"five_hour": {"utilization": 1.0, "resetsAt": 4_000_000_000_u64}}});
    let error = |status: u32| json!({"type": "result", "is_error": true, "api_error_status": status, "result": "No"});
    let limited = vec![json!({"type": "rate_limit_event", "rate_limit_info": window}), error(429)];
    for (events, words) in
        [(limited, "resets at 2096-10-02"), (vec![error(401)], "Log in"), (vec![error(500)], "no answer")]
    {
        let world = World::new();
        world.config("kanban", json!({"retry_backoff_seconds": 600}));
        claude(&world, &events, "exit 1");
        let cards: Vec<_> = (0..12).map(|number| json!({"title": number.to_string()})).collect();
        world.lead().ok("kanban_create", json!({"assignee": "claude", "cards": cards}));
        until("every card to wait", || world.lead().ok("kanban_list", json!({}))["counts"] == json!({"ready": 12}));
        assert_eq!(world.person().run(&["status"]).matches(words).count(), 1, "{words}");
    }
}

#[test]
fn a_mistake_in_a_budget_or_a_price_is_named() {
    for (table, keys, named) in [
        ("budget", json!({"run_usd": -1}), "budget.run_usd"),
        ("budget", json!({"reserve_percent": 100}), "budget.reserve_percent"),
        ("prices.mine", json!({"input": 1}), "output"),
    ] {
        let world = World::new();
        world.config(table, keys);
        assert!(world.lead().refused("invalid", "kanban_list", json!({})).contains(named));
    }
}
