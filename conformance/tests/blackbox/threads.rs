//! Threads: who wakes whom, and the loop brake.

use ekiden_conformance::{Caller, Json, Value, World, json, script, until};

fn say(caller: &impl Caller, thread: &str, body: &str) -> Value {
    caller.ok("kanban_comment", json!({"task_id": thread, "body": body}))
}

/// Waits until no run is left.
fn quiet(world: &World) {
    until("every run to end", || world.processes().is_empty());
}

#[test]
fn an_agent_wakes_another_only_with_a_mention_and_a_waking_prefix() {
    let world = World::new();
    world.agent("expert", script());
    world.agent("critic", script());
    world.person().ok("pause", json!({}));
    let client = world.lead().mcp();
    for (body, woke) in [
        ("[request] @expert look", &["expert"][..]),
        ("@Expert, @critic [QUESTION] why? @expert", &["expert", "critic"]),
        ("[작업 요청] @expert님 확인", &["expert"]),
        ("  @expert [질문] 왜?", &["expert"]),
        ("[request] Please look, @expert.", &["expert"]),
        ("@expert look", &[]),
        ("[progress] @expert", &[]),
        ("[작업 진행] @expert", &[]),
        ("[done] @expert, about your [request]", &[]),
        ("[정보] @expert", &[]),
        ("[ack] @expert", &[]),
        ("[request] write to ann@expert.example", &[]),
        ("[request] @experts look", &[]),
    ] {
        assert_eq!(say(&client, &client.card(json!({})), body)["woke"], json!(woke), "{body}");
    }
    assert!(say(&client, "main", "@expert look")["warnings"].mentions("[request]"));
    assert!(say(&client, "main", "[request] @exprt look")["warnings"].mentions("exprt"));
}

#[test]
fn a_person_needs_only_the_mention_or_with_require_mention_off_not_even_that() {
    let world = World::new();
    world.agent("expert", script());
    world.config("default_agent", json!("expert"));
    assert_eq!(say(&world.person(), "main", "@expert hello")["woke"], json!(["expert"]));
    assert_eq!(say(&world.person(), "main", "Anyone?")["woke"], json!([]));
    world.config("threads", json!({"require_mention": false}));
    assert_eq!(say(&world.lead(), "main", "[question] Anyone?")["woke"], json!([]));
    assert_eq!(say(&world.person(), "main", "Anyone?")["woke"], json!(["orchestrator"]));
}

#[test]
fn a_profile_that_comments_is_not_quoted_again_and_its_last_text_wakes_nobody() {
    let world = World::new();
    world.agent("expert", script().call("kanban_comment", json!({"body": "[done] Twelve volts"})).say("Bye"));
    world.agent("chatty", script().say("[request] @expert your turn"));
    let card = world.lead().card(json!({"title": "Wire the pump"}));
    for profile in ["expert", "chatty"] {
        say(&world.lead(), &card, &format!("[question] @{profile} which voltage?"));
        assert!(world.started(profile, 1)[0].brief.contains("Wire the pump"));
        quiet(&world);
    }
    let shown = world.show(&card);
    assert_eq!(shown["comments"].column("author"), ["lead", "expert", "lead", "chatty"]);
    assert!(shown["comments"][3]["body"].text().starts_with("[info]") && shown["task"]["status"] == "ready", "{shown}");
    assert_eq!(world.records("expert").len(), 1);
}

#[test]
fn one_profile_answers_at_a_time_in_a_thread_and_sees_what_came_meanwhile() {
    let world = World::new();
    world.agent("expert", script().hold().say("First answer"));
    world.agent("critic", script().say("Second answer"));
    say(&world.person(), "main", "@expert begin");
    world.started("expert", 1);
    assert_eq!(say(&world.person(), "main", "@critic follow")["woke"], json!(["critic"]));
    world.release("expert");
    let critic = world.started("critic", 1).remove(0);
    assert!(critic.beside.is_empty() && critic.brief.contains("First answer"), "{critic:?}");
}

#[test]
fn a_repeated_comment_wakes_once() {
    let world = World::new();
    world.agent("expert", script());
    for _ in 0..2 {
        world
            .lead()
            .ok("kanban_comment", json!({"task_id": "main", "body": "[request] @expert go", "idempotency_key": "k"}));
        world.started("expert", 1);
        quiet(&world);
    }
    assert_eq!(world.records("expert").len(), 1);
}

#[test]
fn a_ring_of_agents_stops_by_itself_until_a_person_speaks() {
    let world = World::new();
    for (name, next) in [("ann", "bob"), ("bob", "cat"), ("cat", "ann")] {
        world.agent(name, script().call("kanban_comment", json!({"body": format!("[request] @{next} your turn")})));
    }
    for round in 1..=2 {
        say(&world.person(), "main", "@ann begin");
        // The person's wake, and three by agents.
        until("the ring to go round", || {
            world.stage().records().iter().filter(|record| record.ended).count() >= 4 * round
        });
        quiet(&world);
        assert_eq!(world.stage().records().len(), 4 * round);
        let braked = say(&world.lead(), "main", "[request] @bob go on");
        assert!(braked["woke"] == json!([]) && braked["warnings"].mentions("person"), "{braked}");
    }
}

#[test]
fn new_cards_are_no_way_round_the_brake() {
    let world = World::new();
    world.config("limits", json!({"max_tree_size": 6}));
    for (name, next) in [("ann", "bob"), ("bob", "ann")] {
        let wake = json!({"task_id": "$/task_id", "body": format!("[request] @{next} over here")});
        world.agent(
            name,
            script().call("kanban_create", json!({"title": "A fresh thread"})).call("kanban_comment", wake),
        );
    }
    say(&world.person(), "main", "@ann begin");
    world.started("bob", 1);
    quiet(&world);
    let (runs, cards) = (world.stage().records().len(), world.lead().titles(json!({})).len());
    assert!(runs + cards <= 7, "{runs} runs and {cards} cards");
}

#[test]
fn a_long_exchange_in_the_main_channel_is_sent_to_a_card() {
    let world = World::new();
    let client = world.lead().mcp();
    let warned = |thread: &str| {
        (0..6).map(|_| say(&client, thread, "[info] More")["warnings"].mentions("card")).collect::<Vec<_>>()
    };
    assert_eq!(warned("main"), [false, false, false, false, true, true]);
    assert_eq!(warned(&client.card(json!({}))), [false; 6]);
}

#[test]
fn a_profile_that_a_worker_wakes_works_in_that_workers_folder() {
    let world = World::new();
    world.repository("shop", &[]);
    world.agent("expert", script().say("Use a map"));
    world.agent(
        "worker",
        script().call("kanban_comment", json!({"task_id": "main", "body": "[question] @expert How?"})).hold(),
    );
    world.lead().card(json!({"assignee": "worker"}));
    assert_eq!(world.started("expert", 1)[0].cwd, world.records("worker")[0].cwd);
}
