use std::collections::BTreeMap;

use ekiden_adapters::agents::{BadAgent, Definition, Oversight, Preset};
use serde_json::{Value, json};

fn resolve(name: &str, entry: Value) -> Result<Definition, BadAgent> {
    Definition::resolve(name, serde_json::from_value::<Option<_>>(entry).unwrap().as_ref())
}

#[test]
fn an_entry_adjusts_a_preset_unless_it_has_a_kind() {
    assert_eq!(resolve("claude-acp", Value::Null).unwrap().program(), Some("claude-agent-acp"));
    let adjusted = resolve("codex", json!({"command": ["npx", "codex"]})).unwrap();
    assert_eq!((adjusted.preset(), adjusted.program()), (Some(Preset::Codex), Some("npx")));
    let replaced = resolve("codex", json!({"kind": "command", "command": ["mine"]})).unwrap();
    assert_eq!((replaced.preset(), replaced.oversight()), (None, Oversight::Unseen));
}

#[test]
fn a_bad_entry_is_named_with_its_fault() {
    for (entry, fault) in [
        (Value::Null, "Add an [agents.mine] entry"),
        (json!({"command": ["x"]}), "needs kind"),
        (json!({"kind": "acp"}), "needs a `command`"),
        (json!({"kind": "acp", "command": [""]}), "needs a `command`"),
        (json!({"url": "ws://a", "command": ["x"]}), "both"),
        (json!({"url": "ws://a", "kind": "command"}), "must be \"acp\""),
        (json!({"url": "https://a"}), "ws://"),
        (json!({"url": "ws://a", "pass_env": ["KEY=1"]}), "takes names"),
    ] {
        let error = resolve("mine", entry).unwrap_err().to_string();
        assert!(error.contains("agents.mine") && error.contains(fault), "{error}");
    }
}

#[test]
fn a_preset_inherits_a_key_only_when_told_to() {
    let environment = |entry| {
        let dotenv = |name: &str| (name == "CODEX_API_KEY").then(|| "file".to_owned());
        let inherited = |name: &str| (name.ends_with("_KEY") || name == "CODEX_HOME").then(|| "ours".to_owned());
        resolve("codex", entry).unwrap().environment(dotenv, inherited)
    };
    let usual = BTreeMap::from([("CODEX_API_KEY".into(), "file".into()), ("CODEX_HOME".into(), "ours".into())]);
    assert_eq!(environment(Value::Null), usual);
    let told = environment(json!({"pass_env": ["OPENAI_API_KEY", "CODEX_API_KEY"], "env": {"CODEX_HOME": "set"}}));
    assert_eq!(told.values().collect::<Vec<_>>(), ["file", "set", "ours"]);
}

#[test]
fn only_an_agent_on_this_machine_gets_our_tools() {
    let urls = ["ws://127.0.0.1:1", "ws://[::1]:1", "ws://localhost/acp", "wss://example.com"];
    assert_eq!(urls.map(|url| resolve("far", json!({"url": url})).unwrap().has_our_tools()), [true, true, true, false]);
}

#[test]
fn claude_inherits_the_login_of_a_cloud_or_a_gateway_only_where_that_is_chosen() {
    let passed = |shell: &[&str], file: &[&str]| {
        let lookup = |names: &[&str], name: &str| names.contains(&name).then(|| "1".to_owned());
        let claude = resolve("claude", Value::Null).unwrap();
        claude.environment(|name| lookup(file, name), |name| lookup(shell, name)).into_keys().collect::<Vec<_>>()
    };
    let (switch, key) = ("CLAUDE_CODE_USE_BEDROCK", "AWS_SECRET_ACCESS_KEY");
    assert_eq!(passed(&[key, "ANTHROPIC_API_KEY"], &[]), [""; 0]);
    assert_eq!(passed(&[key, switch], &[]), [key, switch]);
    assert_eq!(passed(&[key], &[switch]), [key, switch]);

    let gateway = ["ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_BASE_URL"];
    assert_eq!(passed(&gateway, &[]), gateway);
    assert_eq!(passed(&gateway[1..], &[]), [""; 0]);
    assert_eq!(passed(&gateway, &["ANTHROPIC_API_KEY"]), ["ANTHROPIC_API_KEY"]);
}
