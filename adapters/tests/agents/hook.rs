use ekiden_adapters::agents::{
    Action,
    Vendor::{Claude, Codex, Hermes},
};
use serde_json::json;

#[test]
fn each_vendors_call_becomes_an_action() {
    let edit = |paths: &[&str]| Action::Edit(paths.iter().map(Into::into).collect());
    let shell = |folder: &str| Action::Shell { line: "ls".into(), folder: Some(folder.into()) };
    let patch =
        "*** Begin Patch\n*** Add File: a b\n+*** Add File: no\n*** Update File: /c\n*** Move to: ../d\n*** End Patch";
    for (vendor, tool, input, action) in [
        (Claude, "Bash", json!({"command": "ls"}), shell("/w")),
        (Claude, "Bash", json!({"command": 3}), Action::Other("Bash".into())),
        (Claude, "Grep", json!({"pattern": "x"}), Action::Read(vec!["/w".into()])),
        (Claude, "Write", json!({"file_path": "~/a"}), edit(&["~/a"])),
        (Claude, "Write", json!(null), edit(&[])),
        (Claude, "Agent", json!({}), Action::Subagent("Agent".into())),
        (Claude, "mcp__ekiden__handoff", json!({}), Action::Ours("handoff".into())),
        (Codex, "mcp__ekiden_run__handoff", json!({}), Action::Ours("handoff".into())),
        (Codex, "mcp__ekiden2__handoff", json!({}), Action::Other("mcp__ekiden2__handoff".into())),
        (Codex, "apply_patch", json!({"command": patch}), edit(&["/w/a b", "/c", "/w/../d"])),
        (
            Hermes,
            "terminal",
            json!({"command": "ls", "workdir": "sub"}),
            Action::Shell { line: "cd sub && ls".into(), folder: Some("/w".into()) },
        ),
        (Hermes, "terminal", json!({"command": "ls", "workdir": "/w"}), shell("/w")),
        (Hermes, "tool_describe", json!({}), Action::Bookkeeping("tool_describe".into())),
        (Hermes, "patch", json!({"patch": "***Move File: a -> /b"}), edit(&["/w/a", "/b"])),
        (Hermes, "web_extract", json!({"urls": ["https://a"]}), Action::Web("https://a".into())),
        (Hermes, "process", json!({"action": "poll"}), Action::Bookkeeping("process".into())),
        (Hermes, "process", json!({"action": "submit"}), Action::Other("process".into())),
        (Hermes, "delegate_task", json!({}), Action::Subagent("delegate_task".into())),
    ] {
        let stdin = json!({"tool_name": tool, "tool_input": input, "cwd": "/w"}).to_string();
        assert_eq!(vendor.action(stdin.as_bytes()).unwrap(), action);
    }
    assert!(Claude.action(b"{}").is_err());
}
