//! Announcements, against stand-ins that answer as each service's documentation says.

use std::{
    sync::{Mutex, mpsc},
    time::Duration,
};

use ekiden_conformance::{
    Answer, Caller, Certificate, Json, Post, Process, SocksProxy, Value, Webhook, World, json, script, until,
    until_some,
};

const SECRET: &str = "/hooks/very-secret-token";

fn announce_to(world: &World, webhook: &Webhook, kind: &str) {
    let mut target = json!({"kind": kind, "url": webhook.url(SECRET)});
    if kind == "telegram" {
        target["chat_id"] = json!(-100_123);
    }
    world.config("notify", json!([target]));
}

/// Makes a card and blocks it.
fn block(caller: &impl Caller, reason: &str) -> String {
    let card = caller.card(json!({"title": "Wire the pump"}));
    caller.ok("kanban_block", json!({"task_id": card, "reason": reason}));
    card
}

/// One field of every post, once no sender is left.
fn all(world: &World, webhook: &Webhook, field: &str) -> Value {
    until("every process to end", || world.processes().is_empty());
    webhook.seen().iter().map(|post| post.body[field].clone()).collect()
}

/// Runs the command that an announcement advises.
fn take_next_step(world: &World, announcement: &Value) {
    world.person().run(&announcement["next_step"].text().split(' ').skip(1).collect::<Vec<_>>());
}

/// Checks a post as its service would.
fn service(kind: &str, post: &Post) -> Answer {
    let fits = |field: &str, limit| {
        post.body[field].as_str().is_some_and(|text| (1..=limit).contains(&text.encode_utf16().count()))
    };
    match kind {
        "discord" if fits("content", 2000) => Answer::new(200, r#"{"id": "1"}"#),
        "slack" if fits("text", 4000) => Answer::new(200, "ok"),
        "telegram" if fits("text", 4096) && post.body["chat_id"] == -100_123 => Answer::new(200, r#"{"ok": true}"#),
        _ => Answer::new(400, "invalid_payload"),
    }
}

#[test]
fn each_service_gets_a_message_that_it_takes_and_that_pings_nobody() {
    let world = World::new();
    let services = ["discord", "slack", "telegram"].map(|kind| {
        let webhook = Webhook::new(move |_, post| service(kind, post));
        announce_to(&world, &webhook, kind);
        (kind, webhook)
    });
    let card = block(&world.lead(), &format!("@everyone <!channel> ``` </pre> {}", "&🚀".repeat(9000)));
    let [discord, slack, telegram] = services.map(|(kind, webhook)| {
        let post = webhook.posts(1).remove(0);
        assert_eq!(service(kind, &post).status, 200, "{post:?}");
        assert!(post.body.mentions("Wire the pump") && post.body.mentions(&format!("unblock {card}")), "{post:?}");
        post
    });
    assert!(discord.body["allowed_mentions"] == json!({"parse": []}) && discord.path == SECRET);
    assert_eq!(discord.body["content"].text().matches("```").count(), 2);
    assert!(slack.body["mrkdwn"] == false && !slack.body["text"].mentions("<"));
    assert_eq!(telegram.body["text"].text().matches("</pre>").count(), 1);
}

#[test]
fn what_needs_a_person_is_announced_once_and_in_order_with_no_server() {
    let (world, webhook) = (World::new(), Webhook::accepting());
    block(&world.lead(), "Before anyone asked to be told");
    announce_to(&world, &webhook, "json");
    world.agent("expert", script());
    world.config("threads", json!({"max_bot_exchanges": 0}));
    let lead = world.lead();
    let card = block(&lead, "Which pump?");
    lead.call("kanban_block", json!({"task_id": card, "reason": "Which pump?"}));
    take_next_step(&world, &webhook.posts(1)[0].body);
    lead.ok("kanban_update", json!({"task_id": card, "reviewer": "person"}));
    lead.ok("kanban_complete", json!({"task_id": card, "summary": "Wired it\nand much more"}));
    take_next_step(&world, &webhook.posts(2)[1].body);
    for _ in 0..2 {
        lead.ok("kanban_comment", json!({"task_id": "main", "body": "[request] @expert go"}));
    }
    let posts = webhook.posts(4);
    take_next_step(&world, &posts[3].body);
    assert_eq!(world.show("main")["comments"][2]["author"], "person");
    assert_eq!(all(&world, &webhook, "event"), json!(["blocked", "review_requested", "completed", "loop_braked"]));
    assert_eq!(
        json!([posts[0].body["task_id"], posts[0].body["detail"], posts[2].body["detail"]]),
        json!([card, "Which pump?", "Wired it"])
    );
}

#[test]
fn an_approval_that_waits_is_announced() {
    let (world, webhook) = (World::new(), Webhook::accepting());
    announce_to(&world, &webhook, "json");
    world.acp_agent(
        "kid",
        script().ask_permission(json!({"title": "git push", "kind": "execute", "rawInput": {"command": "git push"}})),
    );
    world.config("profiles.careful", json!({"agent": "kid", "approvals": "ask"}));
    world.lead().ok("delegate_task", json!({"goal": "Ship", "profile": "careful", "wait_seconds": 0}));
    let told = webhook.posts(1).remove(0).body;
    assert!(told["event"] == "approval_requested" && told["detail"].mentions("git push"), "{told}");
    take_next_step(&world, &told);
    assert_eq!(world.recorded("kid", |record| !record.permissions.is_empty()).permissions[0], "allow");
}

#[test]
fn a_target_may_pick_events_and_boards() {
    let (world, webhook) = (World::new(), Webhook::accepting());
    world.config(
        "notify",
        json!([{"kind": "json", "url": webhook.url("/"), "events": ["blocked"], "boards": ["shop"]}]),
    );
    block(&world.lead(), "On another board");
    world.repository("shop", &[]);
    world.lead().ok("kanban_complete", json!({"task_id": world.lead().card(json!({})), "summary": "Another event"}));
    block(&world.lead(), "This one");
    webhook.posts(1);
    assert_eq!(all(&world, &webhook, "detail"), json!(["This one"]));
}

#[test]
fn a_failed_workers_block_is_announced_without_its_transcript_or_check_output() {
    let (world, webhook) = (World::new(), Webhook::accepting());
    announce_to(&world, &webhook, "json");
    world.config("kanban", json!({"failure_limit": 1}));
    world.agent("crasher", script().sh("echo private words; echo private words >&2; exit 1"));
    world.agent("boaster", script().say("Done"));
    world.program("check", "echo private words; exit 1");
    world.person().card(json!({"assignee": "crasher"}));
    world.person().card(json!({"assignee": "boaster", "verify": "check"}));
    assert!(webhook.posts(2).iter().all(|post| !post.body.mentions("private words")), "{:?}", webhook.seen());
    assert_eq!(all(&world, &webhook, "event"), json!(["blocked", "blocked"]));
}

#[test]
fn a_rate_limit_is_waited_out() {
    let world = World::new();
    let webhooks = [
        ("discord", r#"{"message": "You are being rate limited.", "retry_after": 2.5, "global": false}"#, vec![]),
        ("telegram", r#"{"ok": false, "error_code": 429, "parameters": {"retry_after": 3}}"#, vec![]),
        ("slack", "rate_limited", vec![("Retry-After", "3")]),
    ]
    .map(|(kind, body, headers)| {
        let limited = move || Answer { headers: headers.clone(), ..Answer::new(429, body) };
        let webhook = Webhook::new(move |number, post| if number == 0 { limited() } else { service(kind, post) });
        announce_to(&world, &webhook, kind);
        webhook
    });
    block(&world.lead(), "First");
    block(&world.lead(), "Second");
    for posts in webhooks.iter().map(|webhook| webhook.posts(3)) {
        assert!(posts[1].at - posts[0].at >= Duration::from_millis(2500));
        assert!(posts[1].body == posts[0].body && posts[2].body.mentions("Second"), "{posts:?}");
    }
}

#[test]
fn a_service_that_is_down_is_tried_again_and_one_that_refuses_is_not() {
    let world = World::new();
    let down = Webhook::new(|number, _| Answer::new(if number < 2 { 503 } else { 200 }, ""));
    let gone = Webhook::new(|_, post| Answer::new(404, &format!("Cannot POST {}", post.path)));
    announce_to(&world, &gone, "json");
    announce_to(&world, &down, "json");
    block(&world.lead(), "Which pump?");
    down.posts(3);
    assert_eq!([&down, &gone].map(|webhook| all(&world, webhook, "id").items().len()), [3, 1]);
    assert!(world.read(world.home().join("notify.log")).contains("404"));
    let found = world
        .command("grep")
        .args(["-rla", "--devices=skip", "--exclude=config.toml", SECRET])
        .arg(world.home())
        .output();
    assert_eq!(String::from_utf8_lossy(&found.unwrap().stdout), "");
}

/// Waits for `status` to show a failing target.
fn failing_target(world: &World) -> Value {
    until_some("a failing target", || world.person().ok("status", json!({}))["failing_targets"].get(0).cloned())
}

/// Has the home's `.env` name a certificate, and set some more variables.
fn trust(world: &World, certificate: &Certificate, more: &str) {
    let file = world.write(world.root().join("authority.pem"), certificate.pem());
    world.write(world.home().join(".env"), format!("SSL_CERT_FILE={}\n{more}", file.display()));
}

#[test]
fn a_service_with_an_unknown_authority_is_shown_as_failing_until_that_is_trusted() {
    let (world, certificate) = (World::new(), Certificate::generate());
    let webhook = Webhook::secure(&certificate);
    world.config("notify", json!([{"kind": "json", "url": format!("https://{}{SECRET}", webhook.address())}]));
    block(&world.lead(), "Which pump?");
    let failing = failing_target(&world);
    assert!(failing["detail"].mentions("certificate"), "{failing}");
    let status = world.person().run(&["status"]);
    let doctor = world.person().attempt(&["doctor"], "").stdout;
    for shown in [status, doctor] {
        assert!(shown.contains(failing["detail"].text()) && shown.contains("SSL_CERT_FILE"), "{shown}");
        assert!(!shown.contains(SECRET), "{shown}");
    }

    trust(&world, &certificate, "");
    assert_eq!(webhook.posts(1)[0].body["detail"], "Which pump?");
    until("the failure to clear", || world.person().ok("status", json!({}))["failing_targets"].is_null());
}

#[test]
fn a_socks_proxy_carries_all_but_what_is_for_this_machine() {
    let (world, certificate, local) = (World::new(), Certificate::generate(), Webhook::accepting());
    let remote = Webhook::secure(&certificate);
    let proxy = SocksProxy::to(remote.address());
    trust(&world, &certificate, &format!("ALL_PROXY={}", proxy.url()));
    world.config("notify", json!([{"kind": "json", "url": format!("https://chat.test{SECRET}")}]));
    announce_to(&world, &local, "json");
    block(&world.lead(), "Which pump?");
    assert_eq!(remote.posts(1)[0].body, local.posts(1)[0].body);
    assert_eq!(proxy.hosts(), ["chat.test"]);
}

#[test]
fn a_remote_agent_is_trusted_by_the_same_authorities() {
    let (world, certificate) = (World::new(), Certificate::generate());
    let server = Webhook::secure(&certificate);
    world.config("agents.far", json!({"kind": "acp", "url": format!("wss://{}/agent", server.address())}));
    let delegate =
        || world.lead().ok("delegate_task", json!({"goal": "Answer", "profile": "far", "workspace": "scratch"}));
    let untrusted = delegate();
    assert!(untrusted.mentions("certificate") && server.seen().is_empty(), "{untrusted}");
    trust(&world, &certificate, "");
    delegate();
    assert_eq!(server.posts(1)[0].path, "/agent");
}

#[test]
fn a_deleted_discord_webhook_is_never_tried_again() {
    let world = World::new();
    let (queued, wait) = mpsc::channel::<()>();
    let wait = Mutex::new(wait);
    let deleted = Webhook::new(move |_, _| {
        _ = wait.lock().unwrap().recv();
        Answer::new(404, r#"{"message": "Unknown Webhook", "code": 10015}"#)
    });
    announce_to(&world, &deleted, "discord");
    block(&world.lead(), "First");
    block(&world.lead(), "Queued behind it");
    drop(queued);
    assert!(failing_target(&world)["next_step"].mentions("new webhook"));
    block(&world.lead(), "Later");
    assert_eq!(all(&world, &deleted, "content").items().len(), 1);
}

#[test]
fn a_hung_service_holds_up_nothing_and_a_killed_sender_loses_nothing() {
    let (world, other) = (World::new(), Webhook::accepting());
    let (_until_the_end, stall) = mpsc::channel::<()>();
    let stall = Mutex::new(stall);
    let hung = Webhook::new(move |number, _| {
        if number == 0 {
            _ = stall.lock().unwrap().recv();
        }
        Answer::new(200, "")
    });
    announce_to(&world, &hung, "json");
    announce_to(&world, &other, "json");
    block(&world.lead(), "Which pump?");
    let (first, _) = (hung.posts(1).remove(0), other.posts(1));
    let senders = world.processes();
    world.kill_all();
    senders.into_iter().for_each(Process::gone);
    let _next_to_start = world.lead().mcp();
    assert_eq!(hung.posts(2)[1].body, first.body);
}

#[test]
fn a_mistaken_target_is_reported_without_its_address() {
    for (target, named) in [
        (json!({"kind": "telegram", "url": format!("https://example.invalid{SECRET}")}), "chat_id"),
        (json!({"kind": "slack", "url": format!("example.invalid{SECRET}")}), "url"),
        (json!({"kind": "slack", "ulr": format!("https://example.invalid{SECRET}")}), "ulr"),
    ] {
        let world = World::new();
        world.config("notify", json!([target]));
        let error = world.lead().refused("invalid", "kanban_create", json!({"title": "A"}));
        assert!(error.contains(named) && !error.contains(SECRET), "{error}");
    }
}
