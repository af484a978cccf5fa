use ekiden_adapters::agents::{
    Action, FileChange, HookEvent,
    Vendor::{Claude, Codex, Hermes},
    Verb,
};
use serde_json::json;

#[test]
fn each_vendors_call_becomes_an_action() {
    let edit = |paths: &[&str]| Action::change(Verb::Edit, paths);
    let change = |verb, path: &str| FileChange { verb, path: path.into() };
    let shell = |folder: &str| Action::Shell { line: "ls".into(), folder: Some(folder.into()) };
    let patch =
        "*** Begin Patch\n*** Add File: a b\n+*** Add File: no\n*** Update File: /c\n*** Move to: ../d\n*** End Patch";
    for (vendor, tool, input, action) in [
        (Claude, "Bash", json!({"command": "ls"}), shell("/w")),
        (Claude, "Bash", json!({"command": 3}), Action::other("Bash", &json!({"command": 3}))),
        (Claude, "Grep", json!({"pattern": "x"}), Action::Read(vec!["/w".into()])),
        (Claude, "Write", json!({"file_path": "~/a"}), edit(&["~/a"])),
        (Claude, "Write", json!(null), edit(&[])),
        (Claude, "Agent", json!({}), Action::Subagent("Agent".into())),
        (Claude, "mcp__ekiden__handoff", json!({}), Action::Ours("handoff".into())),
        (Codex, "mcp__ekiden_run__handoff", json!({}), Action::Ours("handoff".into())),
        (Codex, "mcp__ekiden2__handoff", json!({}), Action::other("mcp__ekiden2__handoff", &json!({}))),
        (
            Codex,
            "apply_patch",
            json!({"command": patch}),
            Action::Edit(vec![change(Verb::Edit, "/w/a b"), change(Verb::Move, "/c"), change(Verb::Move, "/w/../d")]),
        ),
        (
            Hermes,
            "terminal",
            json!({"command": "ls", "workdir": "sub"}),
            Action::Shell { line: "cd sub && ls".into(), folder: Some("/w".into()) },
        ),
        (Hermes, "terminal", json!({"command": "ls", "workdir": "/w"}), shell("/w")),
        (Hermes, "tool_describe", json!({}), Action::Bookkeeping("tool_describe".into())),
        (Hermes, "patch", json!({"patch": "***Move File: a -> /b"}), Action::change(Verb::Move, ["/w/a", "/b"])),
        (Hermes, "web_extract", json!({"urls": ["https://a"]}), Action::Web("https://a".into())),
        (Hermes, "process", json!({"action": "poll"}), Action::Bookkeeping("process".into())),
        (Hermes, "process_manage", json!({"action": "submit", "data": "ls"}), shell("/w")),
        (Hermes, "todo_list", json!({}), Action::Bookkeeping("todo_list".into())),
        (Hermes, "delegate_task", json!({}), Action::Subagent("delegate_task".into())),
    ] {
        let stdin = json!({"tool_name": tool, "tool_input": input, "cwd": "/w"}).to_string();
        assert_eq!(vendor.event(stdin.as_bytes()).unwrap(), HookEvent::BeforeTool(action));
    }
    assert!(Claude.event(b"{}").is_err());
}

#[test]
fn a_person_is_shown_the_true_verb_every_path_and_all_arguments() {
    let shown = |tool: &str, input| {
        let stdin = json!({"tool_name": tool, "tool_input": input, "cwd": "/w"}).to_string();
        let Ok(HookEvent::BeforeTool(action)) = Codex.event(stdin.as_bytes()) else { panic!("{stdin}") };
        action.in_full()
    };
    let long = "x".repeat(500);
    let patch = format!("*** Update File: {long}\n*** Delete File: /a\n*** Delete File: /b");
    assert_eq!(shown("apply_patch", json!({"command": patch})), format!("edit /w/{long}; delete /a, /b"));
    assert_eq!(shown("mcp__mail__send", json!({"to": long})), format!(r#"mcp__mail__send {{"to":"{long}"}}"#));
}
