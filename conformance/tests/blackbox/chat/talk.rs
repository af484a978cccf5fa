//! Who is heard, whom they reach, and where the answers go.

use ekiden_conformance::{Caller, ChatKind, ChatService, Json, Member, World, json, script};

use super::{arrives, bridge, comment, comments, connected, serve};

on_each_service!(
    a_mention_becomes_a_plan_whose_question_is_answered_in_its_thread,
    strangers_are_ignored_and_bots_are_braked,
    threads_are_mirrored_both_ways_and_keep_their_details,
    slash_commands_work_for_a_person_on_that_board,
);

fn a_mention_becomes_a_plan_whose_question_is_answered_in_its_thread(kind: ChatKind) {
    let (world, chat, _server) = connected(kind);
    let plan = json!({"title": "Water the garden", "cards": [{"title": "Wire the pump", "assignee": "maker"}]});
    world.agent("planner", script().call("kanban_create", plan).say("Planned"));
    world.config("kanban", json!({"orchestrator_profile": "planner"}));
    let ask = script().call("kanban_block", json!({"reason": "Which voltage?"}));
    let finish = script().call("kanban_complete", json!({"summary": "Wired"}));
    world.agent("maker", script().on_start(0, ask).on_start(1, finish));

    chat.say(Member::STRANGER, "@bot flood the cellar");
    chat.say(Member::USER, "@bot water the garden");
    let question = chat.posted_where("Which voltage?", |said| said.thread.is_some());
    let brief = &world.started("planner", 1)[0].brief;
    assert!(brief.contains("water the garden") && !brief.contains("cellar"), "{brief}");
    chat.say_in(question.thread.as_ref().unwrap(), Member::STRANGER, "A million volts");
    chat.say_in(question.thread.as_ref().unwrap(), Member::USER, "Twelve volts");
    let brief = &world.started("maker", 2)[1].brief;
    assert!(brief.contains("Twelve volts") && !brief.contains("million"), "{brief}");

    chat.posted_where("Water the garden", |said| said.text.contains("Done"));
    assert_eq!(chat.posted("Wired").thread, question.thread);
    assert_eq!(chat.posted("Planned").thread, None);
    let in_channel =
        |words| chat.posts().iter().filter(|said| said.thread.is_none() && said.text.contains(words)).count();
    assert_eq!([in_channel("Which voltage?"), in_channel("Done"), in_channel("Twelve")], [1, 1, 0]);
}

fn strangers_are_ignored_and_bots_are_braked(kind: ChatKind) {
    let (world, chat, _server) = connected(kind);
    world.agent("expert", script());
    world.config("threads", json!({"max_bot_exchanges": 1}));
    world.person().ok("pause", json!({}));
    let woken = || world.person().ok("status", json!({}))["runs"].column("profile");
    chat.say(Member::STRANGER, "@expert hello");
    chat.say(Member::STRANGE_BOT, "[request] @expert hello");
    chat.say(Member::ALLOWED_BOT, "@expert no prefix");
    chat.say(Member::ALLOWED_BOT, "[request] no mention");
    chat.say(Member::USER, "Lunch?");
    arrives(&world, "main", "Lunch?");
    assert_eq!(comments(&world, "main"), ["@expert no prefix", "[request] no mention", "Lunch?"]);
    assert_eq!(woken(), [""; 0]);

    chat.say(Member::ALLOWED_BOT, "[request] @expert look");
    chat.say(Member::ALLOWED_BOT, "[request] @expert look again");
    chat.posted("Agents stopped waking each other");
    assert_eq!(woken(), ["expert"]);
    // Our bot is on the list, and the service has sent it its own post.
    chat.say(Member::USER, "@expert go on");
    arrives(&world, "main", "@expert go on");
    assert_eq!((comments(&world, "main").len(), chat.posts().len()), (6, 1));
    assert_eq!(woken(), ["expert", "expert"]);
}

fn threads_are_mirrored_both_ways_and_keep_their_details(kind: ChatKind) {
    let (world, chat, _server) = connected(kind);
    let card = world.lead().card(json!({"title": "Wire the pump"}));
    world.lead().card(json!({"title": "Unspoken"}));
    comment(&world, "main", "[progress] Thinking");
    comment(&world, &card, "The cable is short");
    let thread = chat.posted("The cable is short").thread.expect("the card has a thread");
    chat.say_in(&thread, Member::USER, "Buy a longer one");
    arrives(&world, &card, "Buy a longer one");

    world.lead().ok("kanban_block", json!({"task_id": card, "reason": "Which colour?"}));
    chat.reply(&chat.posted("Which colour?"), Member::USER, "Red");
    assert_eq!(chat.posted_where("Which colour?", |said| said.thread.is_some()).thread, Some(thread));
    chat.posted("has its answer");
    assert_eq!(world.status(&card), "ready");
    assert_eq!(comments(&world, &card), ["The cable is short", "Buy a longer one", "Red"]);
    let all: String = chat.posts().into_iter().map(|said| said.text).collect();
    assert!(["Thinking", "Unspoken", "longer"].iter().all(|words| !all.contains(words)), "{all}");

    world.person().ok("kanban_update", json!({"task_id": card, "status": "archived"}));
    world.person().ok("kanban_delete", json!({"task_id": card}));
    let database = rusqlite::Connection::open(world.home().join("ekiden.db")).unwrap();
    let left = "SELECT (SELECT count(card) FROM chat_posts) + (SELECT count(card) FROM chat_threads)";
    assert_eq!(database.query_row(left, [], |row| row.get::<_, i64>(0)).unwrap(), 0);
}

fn slash_commands_work_for_a_person_on_that_board(kind: ChatKind) {
    let (world, chat, _server) = connected(kind);
    world.person().ok("boards_create", json!({"board": "private"}));
    chat.say(Member::STRANGER, "/kanban create Strange");
    chat.say(Member::ALLOWED_BOT, "/kanban create Robotic");
    chat.say(Member::USER, "@bot /kanban create 'Wire the pump'");
    chat.repeat();
    chat.posted("t_");
    chat.say(Member::USER, "/kanban list --board private");
    chat.posted("There is no board");
    chat.say(Member::USER, "/status");
    assert!(chat.posted("Nothing needs you").text.contains("last heard"));
    assert_eq!(world.lead().titles(json!({})), ["Wire the pump"]);
    world.agent("scout", script().say("It is in the shed"));
    chat.say(Member::USER, "/delegate 'Find the pump' --profile scout");
    chat.posted("It is in the shed");
}

#[test]
fn in_a_group_with_no_topics_a_reply_reaches_its_card_and_a_forward_nobody() {
    let (world, chat, _server) = connected(ChatKind::Telegram);
    chat.turn_topics_off();
    let card = world.lead().card(json!({}));
    world.lead().ok("kanban_block", json!({"task_id": card, "reason": "Which colour?"}));
    comment(&world, &card, "The cable is short");
    let post = chat.posted("The cable is short");
    assert!(post.text.starts_with(&card) && post.thread.is_none() && chat.posts().len() == 2, "{:?}", chat.posts());
    chat.forward(Member::USER, "@shop_bot flood the cellar");
    chat.reply(&post, Member::USER, "Buy a longer one");
    arrives(&world, &card, "Buy a longer one");
    assert_eq!((comments(&world, "main").len(), world.status(&card).as_str()), (0, "blocked"));
    assert_eq!(bridge(&world)["problems"], json!([]));
}

#[test]
fn with_require_mention_off_any_message_reaches_the_orchestrator() {
    let (world, chat) = (World::new(), ChatService::new(ChatKind::Telegram));
    let mut table = chat.table(&world);
    table["require_mention"] = json!(false);
    world.config("chat", json!([table]));
    world.agent("helper", script().say("At your service"));
    world.config("default_agent", json!("helper"));
    let _server = serve(&world);
    chat.say(Member::USER, "Anyone?");
    assert!(chat.posted("At your service").text.starts_with("orchestrator:"));
}
