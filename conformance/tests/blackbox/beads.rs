//! Moving in from Beads.

use ekiden_conformance::{Caller, Json, Value, World, json, script};

fn issue(id: &str, status: &str, links: &[(&str, &str)], more: Value) -> Value {
    let links: Vec<_> =
        links.iter().map(|(kind, to)| json!({"issue_id": id, "depends_on_id": to, "type": kind})).collect();
    let mut issue = json!({
        "id": id, "title": format!("Issue {id}"), "status": status, "priority": 2, "issue_type": "task",
        "created_at": "2025-11-03T10:00:00.5-08:00", "dependencies": links,
    });
    if let Value::Object(more) = more {
        issue.as_object_mut().unwrap().extend(more);
    }
    issue
}

fn issues() -> Vec<Value> {
    let comments = json!([{"id": 1, "author": "ann", "text": "@builder 확인", "created_at": "2025-11-04T00:00:00Z"}]);
    vec![
        issue(
            "s-cart.2",
            "open",
            &[("parent-child", "s-cart"), ("blocks", "s-cart.1"), ("blocks", "s-cart")],
            json!({}),
        ),
        issue("s-cart", "open", &[("blocks", "s-till")], json!({"issue_type": "epic", "assignee": "ann"})),
        issue(
            "s-cart.1",
            "closed",
            &[("parent-child", "s-cart")],
            json!({"assignee": "builder", "close_reason": "Shipped"}),
        ),
        issue(
            "s-till",
            "in_progress",
            &[("blocks", "s-gone")],
            json!({"priority": 0, "assignee": "builder", "comments": comments, "design": "Two tills"}),
        ),
        issue("s-later", "deferred", &[], json!({"priority": 4, "mood": "glum"})),
        issue("s-dead", "tombstone", &[], json!({})),
        issue("s-mail", "open", &[], json!({"issue_type": "message"})),
    ]
}

fn lines(issues: &[Value]) -> String {
    issues.iter().map(|issue| issue.to_string() + "\n").collect()
}

fn shown(world: &World, old_id: &str) -> Value {
    let found = world.lead().ok("kanban_list", json!({"label": old_id}));
    assert_eq!(found["total"], 1, "{old_id}");
    world.show(found["tasks"][0]["id"].text())
}

#[test]
fn a_project_arrives_paused_with_all_that_was_not_carried_and_its_work_goes_on() {
    let world = World::new();
    world.repository("shop", &[]);
    world.agent("builder", script().say("Built"));
    world.write(".beads/issues.jsonl", lines(&issues()));
    assert!(world.lead().attempt(&["import", "beads", "."], "").stderr.contains("Only a person"));
    let said = world.person().run(&["import", "beads", "."]);
    for words in
        ["shop: 5 cards", "s-dead", "s-mail", "s-till blocks s-gone", "s-cart before s-cart.2", "mood", "paused"]
    {
        assert!(said.contains(words), "{words}: {said}");
    }

    let [plan, first, second, till, later] =
        ["s-cart", "s-cart.1", "s-cart.2", "s-till", "s-later"].map(|id| shown(&world, id));
    let field = |name: &str| json!([&plan, &first, &second, &till, &later].map(|card| card["task"][name].clone()));
    assert_eq!(field("status"), json!(["todo", "done", "todo", "ready", "triage"]));
    assert_eq!(field("priority"), json!([0, 0, 0, 2, -2]));
    let plan_id = &plan["task"]["id"];
    assert_eq!(field("plan_id"), json!([null, plan_id, plan_id, null, null]));
    assert!(second["parents"].mentions(till["task"]["id"].text()), "{second}");
    assert_eq!(first["task"]["result"], "Shipped");
    assert_eq!(till["task"]["workspace_kind"], "worktree");
    assert!(till["task"]["body"].mentions("Two tills"));
    assert_eq!(till["comments"].column("body"), ["@builder 확인"]);
    assert!(world.records("builder").is_empty());

    world.person().run(&["unpause"]);
    world.reaches(second["task"]["id"].text(), "ready");
    world.person().ok("kanban_complete", json!({"task_id": second["task"]["id"], "summary": "Done"}));
    assert_eq!(world.status(plan_id.text()), "done");
    assert_eq!(world.records("builder").len(), 1);
}

#[test]
fn a_repeat_adds_what_is_new_and_keeps_what_was_edited_here() {
    let world = World::new();
    let import = |text: String| world.person().attempt(&["import", "beads", "-"], text).stdout;
    let mut issues = issues();
    import(lines(&issues));
    let saved_otherwise = format!("\u{feff}{}", lines(&issues).replace('\n', "\r\n\r\n"));
    for same in [saved_otherwise, format!("{:#}", json!(issues))] {
        let said = import(same);
        assert!(said.contains("nothing new") && !said.contains("Here already"), "{said}");
    }

    let till = shown(&world, "s-till")["task"]["id"].take();
    world.person().ok("kanban_update", json!({"task_id": till, "title": "Mend the till"}));
    issues[3]["comments"].as_array_mut().unwrap().push(json!({"text": "Later", "created_at": "2025-12-01T00:00:00Z"}));
    issues.push(issue("s-cart.3", "open", &[("parent-child", "s-cart")], json!({})));
    let said = import(lines(&issues));
    assert!(
        said.contains("1 card, 1 comment") && said.contains(&format!("which were kept: {}", till.text())),
        "{said}"
    );
    assert_eq!(shown(&world, "s-till")["task"]["title"], "Mend the till");
    assert!(shown(&world, "s-cart")["parents"].mentions(shown(&world, "s-cart.3")["task"]["id"].text()));
}

#[test]
fn every_broken_line_is_named_at_once_and_nothing_is_imported() {
    let world = World::new();
    let huge = format!("{{\"id\": \"s-9\", \"labels\": [{}0]}}", "0,".repeat(300_000));
    let text = format!("<<<<<<< HEAD\n{}{{\"id\": \"s-1\"\n{{\"id\": \"s-2\"}}\n{huge}\n", lines(&issues()[..1]));
    let outcome = world.person().attempt(&["import", "beads", "-"], text);
    assert_eq!(outcome.code, Some(1));
    for words in [
        "Line 1: It is the mark of a merge",
        "Line 3: It is not JSON",
        "Line 4: s-2 has no `title`",
        "Line 5: It holds more",
    ] {
        assert!(outcome.stderr.contains(words), "{words}: {outcome:?}");
    }
    assert!(world.lead().titles(json!({})).is_empty());
}
