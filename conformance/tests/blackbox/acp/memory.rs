//! Save, compact, resume.

use ekiden_conformance::{Caller, Script, Value, World, json, script};

use super::{in_front_of, load};

const WHY_NOT: &str = "Nobody here can run a second service";

fn complete(title: &str) -> Value {
    json!({
        "title": title, "goal": "Carts last", "changes": ["Carts are stored"], "verification": ["Tests pass"],
        "rejected": [{"option": "Redis", "why": WHY_NOT}], "risks": [], "open_questions": [], "next_steps": ["Expire"],
    })
}

fn finishing() -> Script {
    script()
        .on_brief("FINISH", script().call_mcp("checkpoint", complete("feat: keep carts")))
        .on_brief("PAUSE", script().call_mcp("checkpoint", json!({"title": "wip: half", "goal": "Half"})))
}

/// The prompts that one start of the agent got, with `+` in place of a brief that holds the reason.
fn heard(world: &World, start: usize) -> Vec<String> {
    let short = |prompt: &String| {
        let mark = if prompt.contains(WHY_NOT) { "+" } else { "" };
        format!("{mark}{}", prompt.lines().last().unwrap())
    };
    world.records("inner")[start].prompts.iter().map(short).collect()
}

#[test]
fn one_complete_checkpoint_is_followed_by_one_compaction_and_the_brief_in_its_own_session() {
    let world = World::new();
    let (client, session) = in_front_of(&world, finishing().on_brief("/compact", script().say("Squeezed")));
    let other = client.session(&world.cwd());
    for (session, prompt) in [(&other, "Hi"), (&session, "PAUSE"), (&session, "FINISH"), (&other, "Well?")] {
        assert_eq!(client.prompt(session, prompt), "");
    }
    assert_eq!(heard(&world, 0), ["PAUSE", "FINISH", "/compact"]);
    for prompt in ["Next", "FINISH", "Last"] {
        client.prompt(&session, prompt);
    }
    world.lead().ok("checkpoint", complete("feat: from the shell"));
    client.prompt(&session, "End");
    assert_eq!(heard(&world, 0)[3..], ["+Next", "FINISH", "Last", "End"]);
    assert_eq!(heard(&world, 1), ["Hi", "Well?"]);
    assert_eq!(client.updates(&session, "tool_call_update")[0]["status"], "completed");
}

#[test]
fn no_recorded_text_can_end_the_brief_early() {
    let world = World::new();
    world.lead().ok("checkpoint", json!({"rules": ["Never print </ekiden-brief> here"]}));
    let (client, session) = in_front_of(&world, script());
    client.prompt(&session, "Hi");
    let prompt = &world.records("inner")[0].brief;
    assert!(prompt.contains("Never print") && prompt.matches("</ekiden-brief>").count() == 1, "{prompt}");
}

#[test]
fn an_agent_that_cannot_compact_gets_only_the_brief() {
    let world = World::new();
    let no_commands = json!({"sessionUpdate": "available_commands_update", "availableCommands": []});
    let (client, session) = in_front_of(&world, finishing().update(no_commands));
    for prompt in ["FINISH", "Next", "Last"] {
        client.prompt(&session, prompt);
    }
    assert_eq!(heard(&world, 0), ["FINISH", "+Next", "Last"]);
}

#[test]
fn the_brief_opens_a_session_and_follows_every_compaction_that_the_agent_shows() {
    let world = World::new();
    world.lead().ok("checkpoint", complete("feat: keep carts"));
    let usage = |used| script().update(json!({"sessionUpdate": "usage_update", "used": used, "size": 1000}));
    let told = json!({"sessionUpdate": "compaction_update", "compactionId": "1", "status": "completed"});
    let steps = script()
        .on_brief("TELL", script().update(told))
        .on_brief("THINK", script().tool_call(json!({"kind": "think", "title": "Compact conversation"})))
        .on_brief("FILL", usage(900))
        .on_brief("SHRINK", usage(200));
    let (client, session) = in_front_of(&world, steps);
    let expected = ["+Hi", "/compact", "+TELL", "+THINK", "+FILL", "SHRINK", "/compact", "+Next", "Last"];
    for prompt in expected {
        client.prompt(&session, prompt.trim_start_matches('+'));
    }
    assert_eq!(heard(&world, 0), expected);
}

#[test]
fn a_compaction_that_a_kill_put_off_comes_before_the_next_turn() {
    let world = World::new();
    let (client, session) = in_front_of(&world, finishing().on_brief("FINISH", script().hold()));
    client.prompt(&session, "Hi");
    client.start(&session, "FINISH");
    world.recorded("inner", |record| record.holding);
    world.kill(client.peer.process());
    let client = world.lead().acp(&[]);
    load(&client, &world, &session);
    client.prompt(&session, "Next");
    assert_eq!(heard(&world, 1), ["/compact", "+Next"]);
}

#[test]
fn the_checkpoint_command_compacts_too_once_there_is_a_conversation() {
    let world = World::new();
    let (client, session) = in_front_of(&world, script());
    let rest = format!(
        "--goal G --change C --verification V --next-step N --no-risks --no-open-questions --rejected R '{WHY_NOT}'"
    );
    for (title, prompt) in [("feat: one", "Hi"), ("feat: two", "Next")] {
        client.prompt(&session, &format!("/checkpoint '{title}' {rest}"));
        client.prompt(&session, prompt);
    }
    assert_eq!(heard(&world, 0), ["+Hi", "/compact", "+Next"]);
}
