use proptest::prelude::*;

use super::*;

fn edited(name: &str, text: &str, change: impl FnOnce(&mut Settings) -> Result<(), Error>) -> Result<String, Error> {
    let mut settings = Settings::parse(name.into(), text.to_owned())?;
    change(&mut settings)?;
    Ok(settings.rewritten()?.unwrap_or_else(|| text.to_owned()))
}

fn add(settings: &mut Settings) -> Result<(), Error> {
    settings.merge("servers.ours", &json!({"command": "/a b/it's \"#1\": 역전", "args": ["mcp", "no"]}))?;
    settings.include("agent.off", "kanban")?;
    settings.list("hooks.start")?.push(json!({"command": "ours", "timeout": 5}));
    Ok(())
}

#[expect(clippy::unnecessary_wraps, reason = "it is passed where `add` is")]
fn take_back(settings: &mut Settings) -> Result<(), Error> {
    settings.remove("servers.ours");
    settings.exclude("agent.off", |word| word == "kanban");
    settings.exclude("hooks.start", |hook| hook["command"] == "ours");
    Ok(())
}

const YAML: &str = "# top\nmodel: x # why\nagent:\n  # inside\n  off:\n  - web # slow\n  turns: 3\n\n# servers\n\
    servers:\n    theirs:\n        command: x\nhooks:\n  start:\n    - command: theirs\nsoul: |\n  # text\n\n# end\n";
const TOML: &str = "# top\nmodel = 'x' # why\nwhen = 2026-01-02\n\n[agent]\noff = [\"web\"] # slow\n\n\
    [[hooks.start]]\ncommand = \"theirs\"\n\n# servers\n[servers.theirs]\ncommand = \"x\"\n\n# end\n";
const JSON: &str =
    "// top\n{\n\t\"z\": 1.50, // why\n\t\"agent\": {\n\t\t\"off\": [\"web\"]\n\t},\n\t\"a\": \"\\u00e9\"\n}\n";

#[test]
fn adding_and_taking_back_restores_every_byte() {
    for (name, clean) in [("a.yaml", YAML), ("a.toml", TOML), ("a.json", JSON)] {
        for text in [clean.to_owned(), clean.replace('\n', "\r\n"), format!("{BOM}{clean}")] {
            let added = edited(name, &text, add).unwrap();
            assert!(added.contains("kanban"));
            assert_eq!(added.starts_with(BOM), text.starts_with(BOM));
            assert_eq!(added.matches('\n').count() == added.matches("\r\n").count(), text.contains('\r'));
            assert_eq!(edited(name, &added, take_back).unwrap(), text);
        }
    }
}

#[test]
fn every_way_of_writing_a_file_can_be_edited() {
    let files = [
        ("a.yaml", ""),
        ("a.yaml", "# only a comment"),
        ("a.yaml", "---\nmodel: x\n...\n"),
        ("a.yaml", "{}"),
        ("a.yaml", "model: x"),
        ("a.yaml", "{model: x, agent: {off: [web]}} # flow\n"),
        ("a.yaml", "servers: {}\nagent:\n  off: []\nhooks: {}\n"),
        ("a.yaml", "servers: # none\n# next\nagent: ~\nhooks:\n  start: null\n"),
        ("a.yaml", "servers:\n  # theirs:\n  #   command: x\nmodel: x\n"),
        ("a.yaml", "base: &base\n  a: 1\nservers:\n  theirs:\n    <<: *base\nchannels:\n  123: 'a\n\n    b'\n"),
        ("a.yaml", "model: x\nmodel: y\nface: \"\\uFF61 \\\n  \\ x\"\n"),
        ("a.toml", ""),
        ("a.toml", "model = \"x\""),
        ("a.toml", "servers = { theirs = { command = \"x\" } }\nhooks.start = [{ command = \"theirs\" }]\n"),
        ("a.toml", "agent.turns = 3\n[servers] # none\n[hooks]\nstart = []\n"),
        ("a.json", ""),
        ("a.json", "{\"servers\":{},\"agent\":null}"),
    ];
    for (name, text) in files {
        let added = edited(name, text, add).unwrap_or_else(|error| panic!("{text:?}: {error}"));
        let removed = edited(name, &added, take_back).unwrap_or_else(|error| panic!("{added:?}: {error}"));
        for comment in text.lines().filter_map(|line| line.split_once('#')) {
            assert!(added.contains(comment.1), "{added}");
        }
        assert!(!removed.contains("ours"), "{removed}");
    }
}

#[test]
fn a_new_yaml_entry_is_written_in_block_style() {
    let added = edited("a.yaml", "model: x\n", |settings| settings.merge("servers.ours", &json!({"args": ["mcp"]})));
    assert_eq!(added.unwrap(), "model: x\nservers:\n  ours:\n    args:\n      - \"mcp\"\n");
}

#[test]
fn yaml_that_was_json_stays_json() {
    let added = edited("a.yaml", "{\n  \"model\": \"x\"\n}\n", add).unwrap();
    assert_eq!(serde_json::from_str::<Value>(&added).unwrap()["agent"]["off"][0], "kanban");
}

#[test]
fn comments_around_a_removed_entry_stay() {
    let files = [
        ("a.toml", "[agent]\nturns = 3\n# turns = 4\n\n[servers.ours]\ncommand = \"x\"\n"),
        ("a.yaml", "servers:\n  # turns = 4\n  ours:\n    command: x\nmodel: x\n"),
        ("a.json", "{\n  \"servers\": {\n    // turns = 4\n    \"ours\": {}\n  }\n}\n"),
    ];
    for (name, text) in files {
        let removed = edited(name, text, take_back).unwrap();
        assert!(removed.contains("turns = 4") && !removed.contains("ours"), "{removed}");
    }
}

#[test]
fn a_file_that_is_broken_or_of_another_shape_is_refused_by_name() {
    let deep = "[".repeat(100_000);
    let files = [
        ("a.yaml", "a: [1\nkey: secret", "line"),
        ("a.yaml", "- a\n", "table of keys"),
        ("a.yaml", "servers: text\n", "`servers.ours`"),
        ("a.yaml", &deep, ""),
        ("a.toml", "a = 1\nkey = secret", "line 2"),
        ("a.toml", "agent.off = \"web\"", "`agent.off` must be a list"),
        ("a.json", "{\"a\": 1 \"b\": 2}", "line 1"),
        ("a.json", &deep, ""),
    ];
    for (name, text, cause) in files {
        let error = edited(name, text, add).unwrap_err().to_string();
        assert!(error.contains(name) && error.contains(cause) && !error.contains("secret"), "{error}");
    }
}

#[test]
fn an_edit_that_would_change_another_setting_is_refused() {
    let shared = "agent: &both\n  off: [web]\nother: *both\n";
    assert!(matches!(edited("a.yaml", shared, add), Err(Error::Unedited { .. })));
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, ..crate::seeded() })]

    #[test]
    fn any_path_is_written_so_that_it_reads_back(path in r#"/[a 한#:'"\\{}\[\],&*!|>%@`$-]{0,10}"#) {
        for (name, text) in [("a.yaml", YAML), ("a.toml", TOML), ("a.json", JSON)] {
            let added = edited(name, text, |settings| settings.set("servers.ours.command", json!(path))).unwrap();
            let read = Settings::parse(name.into(), added.clone()).unwrap();
            prop_assert_eq!(read.get("servers.ours.command"), &path);
            prop_assert_eq!(edited(name, &added, take_back).unwrap(), text);
        }
    }
}
