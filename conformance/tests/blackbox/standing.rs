//! What stands on a board that has far more of it than a brief holds.

use ekiden_conformance::{Caller, Json, Value, World, json, script};

fn brief(caller: &impl Caller) -> String {
    caller.ok("handoff", json!({}))["brief"].text().to_owned()
}

/// Twenty old reasons about coupons, and then 2,000 about other things.
fn crowded_board() -> World {
    let world = World::new();
    world.repository("shop", &[]);
    let about = |subject: &str, number| json!({"option": format!("Keep {subject} in store {number}"), "why": format!("{subject}-reason-{number} is that nobody here can run it")});
    let person = world.person();
    person.ok(
        "checkpoint",
        json!({"rules": ["Prices are in cents"], "rejected": (0..20).map(|n| about("coupons", n)).collect::<Value>()}),
    );
    world.lead().ok("checkpoint", json!({"rejected": (0..2000).map(|n| about("logs", n)).collect::<Value>()}));
    world
}

#[track_caller]
fn assert_has_the_coupon_reasons(brief: &str) {
    assert_eq!(brief.matches("coupons-reason-").count(), 20, "{brief}");
    assert_eq!(brief.matches("(person) Prices are in cents").count(), 1, "{brief}");
}

#[test]
fn the_brief_keeps_the_work_in_hand_and_the_reasons_that_bear_on_it() {
    let world = crowded_board();
    let client = world.lead().mcp();
    let card = client.card(json!({"title": "Let a coupon expire"}));
    client.ok("kanban_claim", json!({}));
    let notes = json!({"title": "feat: begin", "next_steps": ["a-step"], "risks": ["a-risk"], "open_questions": ["a-question"]});
    client.ok("checkpoint", notes);
    let reply = client.ok("handoff", json!({}));
    let brief = reply["brief"].text();
    assert_has_the_coupon_reasons(brief);
    for words in [card.as_str(), "a-step", "a-risk", "a-question", "(agent) Keep logs"] {
        assert!(brief.contains(words), "{words}: {brief}");
    }
    // The open card is the last to get room.
    let left_out = 2000 - brief.matches("logs-reason-").count() + usize::from(!brief.contains("## Open cards"));
    assert_eq!(reply["left_out"], left_out);
    assert!(brief.chars().count() <= 8000);

    let found = client.ok("handoff", json!({"action": "search", "query": "storing LOG reason-1234"}));
    assert_eq!(found["items"].column("text"), ["Keep logs in store 1234"]);
    assert_eq!(client.ok("handoff", json!({"query": "logs"}))["more_items"], 1950);
}

#[test]
fn rules_that_cannot_all_fit_leave_room_for_those_reasons() {
    let world = crowded_board();
    world.lead().ok(
        "checkpoint",
        json!({"rules": (0..300).map(|n| format!("Module {n} stays as small as it is")).collect::<Value>()}),
    );
    let card = world.lead().card(json!({"files": ["src/coupons/**"]}));
    assert_has_the_coupon_reasons(world.show(&card)["worker_context"].text());
}

#[test]
fn a_worker_gets_each_item_once_and_again_after_a_compaction() {
    let world = crowded_board();
    let hook = |source: &str| {
        format!(
            r#"echo '{{"hook_event_name": "SessionStart", "source": "{source}"}}' | "$EKIDEN_BIN" hook claude > {}/{source}"#,
            world.root().display()
        )
    };
    world.agent("maker", script().sh(&hook("startup")).sh(&hook("compact")).call("kanban_show", json!({})).say("Done"));
    let card = world.lead().card(json!({"title": "Let a coupon expire", "assignee": "maker"}));
    world.reaches(&card, "done");
    let worker = world.started("maker", 1).remove(0);
    assert_has_the_coupon_reasons(&worker.brief);
    assert!(!format!("{:?}", worker.replies).contains("coupons-reason"));
    assert_eq!(world.read(world.root().join("startup")), "");
    assert_has_the_coupon_reasons(&world.read(world.root().join("compact")));
}

#[test]
fn a_reviewer_is_shown_the_rejections_that_the_diff_names() {
    let world = crowded_board();
    let rejected = [("Depend on tenacity", "ten lines do it"), ("Store sessions in Redis", "no second server")];
    world
        .person()
        .ok("checkpoint", json!({"rejected": rejected.map(|(option, why)| json!({"option": option, "why": why}))}));
    world.agent("maker", script().commit("mail.py", "from tenacity import retry").say("Done"));
    world.agent("judge", script().call("kanban_review", json!({"verdict": "approve"})));
    world.lead().card(json!({"title": "Send mail again", "assignee": "maker", "reviewer": "judge"}));
    let brief = world.started("judge", 1).remove(0).brief;
    let (_, named) = brief.split_once("Rejected options that the diff names").expect(&brief);
    assert!(named.contains("ten lines do it") && !named.contains("no second server"), "{named}");
    assert_eq!(brief.matches("ten lines do it").count(), 1);
}

#[test]
fn the_option_that_was_chosen_and_scattered_words_raise_no_warning() {
    let world = World::new();
    let client = world.lead().mcp();
    let rejected =
        ["Store sessions in Redis", "Do not check external links"].map(|option| json!({"option": option, "why": "No"}));
    let decisions = [json!({"decision": "Cache prices in Redis", "why": "They can be lost"})];
    client.ok("checkpoint", json!({"decisions": decisions, "rejected": rejected}));
    let warns = |title: &str, body: &str| {
        !client.ok("kanban_create", json!({"title": title, "body": body}))["warnings"].is_null()
    };
    assert!(!warns("Cache the prices in Redis for an hour", ""));
    assert!(!warns("Fix the printer", "Check the driver. It does not fail on external paper.\n\nLink the notes."));
    assert!(warns("Survive a restart", "Put each session in Redis."));
}

#[test]
fn deciding_what_stands_as_rejected_is_pointed_out_and_the_brief_never_says_both() {
    let world = World::new();
    let (agent, person) = (world.lead(), world.person());
    let decide = |decision: &str| json!({"decisions": [{"decision": decision, "why": "We hired an operator"}]});
    let rejected =
        ["Keep sessions in Redis", "Depend on tenacity"].map(|option| json!({"option": option, "why": "Too much"}));
    person.ok("checkpoint", json!({"rejected": rejected}));

    let forgetful = agent.ok("checkpoint", decide("keep sessions in Redis."));
    assert!(forgetful["warnings"].mentions("supersedes") && forgetful["standing"] == json!([]), "{forgetful}");
    assert!(person.ok("checkpoint", decide("Keep sessions in Redis"))["warnings"].mentions("Too much"));
    assert_eq!(brief(&agent).matches("Keep sessions in Redis").count(), 1);

    assert!(agent.ok("checkpoint", decide("Use tenacity for retries"))["warnings"].mentions("Depend on tenacity"));
    let brief = brief(&agent);
    assert!(brief.contains("ask the user which holds") && !brief.contains("## Rejected"), "{brief}");
}

#[test]
fn a_cards_worker_cannot_end_what_someone_else_has_made_stand() {
    let world = World::new();
    let rejected = json!({"rejected": [{"option": "Redis", "why": "Nobody to run it"}]});
    let id = world.lead().ok("checkpoint", rejected)["standing"][0]["id"].take();
    let decision = json!({"decisions": [{"decision": "Cache in Redis", "why": "Fast", "supersedes": id}]});
    world.agent("worker", ekiden_conformance::script().call("checkpoint", decision.clone()));
    world.reaches(&world.person().card(json!({"assignee": "worker"})), "done");
    let reply = &world.replies("worker", 1)[0];
    assert!(reply["warnings"].mentions("cannot end") && reply["standing"] == json!([]), "{reply}");
    assert!(world.lead().ok("handoff", json!({})).mentions("Nobody to run it"));
    assert_eq!(world.lead().ok("checkpoint", decision)["standing"][0]["kind"], "decision");
}
