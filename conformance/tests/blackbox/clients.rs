//! `ekiden setup`, `hook`, `doctor` and `profiles`, with no real client. Those are in `conformance/clients`.

use std::{
    fs::{self, File},
    os::unix::fs::{PermissionsExt, symlink},
};

use ekiden_conformance::{Caller, Json, Value, World, binary, json, script};

const FILES: [(&str, &str, &str); 4] = [
    ("claude", ".claude.json", "{\n  \"numStartups\": 7\n}\n"),
    ("claude", ".claude/settings.json", "{\n  // mine\n  \"permissions\": {\n    \"allow\": [\"Read\"]\n  }\n}\n"),
    ("codex", ".codex/config.toml", "# mine\nmodel = \"x\" # why\n\n[mcp_servers.other]\ncommand = \"y\"\n"),
    ("hermes", ".hermes/config.yaml", "# mine\nagent:\n  disabled_toolsets:\n    - kanban # mine too\nmodel: x\n"),
];

fn with_settings() -> World {
    let world = World::new();
    for (_, file, text) in FILES {
        world.write(world.user().join(file), text);
    }
    world
}

fn settings(world: &World) -> Vec<String> {
    FILES.iter().map(|(_, file, _)| world.read(world.user().join(file))).collect()
}

fn report(world: &World, words: &[&str]) -> Value {
    serde_json::from_str(&world.ekiden().flags(&["--json"]).attempt(words, "").stdout).unwrap()
}

/// What Claude Code's model would be shown.
#[track_caller]
fn hook(world: &World, stdin: impl AsRef<[u8]>) -> String {
    let outcome = world.ekiden().attempt(&["hook", "claude"], stdin);
    assert_eq!(outcome.code, Some(0), "{outcome:?}");
    let answer: Value = serde_json::from_str(&outcome.stdout).unwrap();
    answer["hookSpecificOutput"]["additionalContext"].text().to_owned()
}

fn reject(world: &World) {
    world.lead().ok("checkpoint", json!({"rejected": [{"option": "Use Redis", "why": "Nobody can run it"}]}));
}

#[test]
fn setup_can_be_tried_repeated_and_taken_back_to_the_byte() {
    for client in ["claude", "codex", "hermes"] {
        let world = with_settings();
        let before = settings(&world);
        assert!(world.ekiden().run(&["setup", client, "--dry-run"]).contains("Would write the MCP server"));
        assert_eq!(settings(&world), before);

        assert!(world.ekiden().run(&["setup", client]).contains("Wrote the MCP server"));
        let after = settings(&world).concat();
        assert!(after.contains(&format!("{} hook {client} --home {}", binary().display(), world.home().display())));
        assert_eq!(report(&world, &["setup", client])["changes"], json!([]));

        world.ekiden().run(&["setup", client, "--remove"]);
        assert_eq!(settings(&world), before);
        assert!(!world.user().join(".hermes/plugins/ekiden").exists() && !world.home().exists());
    }
}

#[test]
fn setup_for_another_home_replaces_the_first() {
    let world = with_settings();
    for client in ["claude", "codex", "hermes"] {
        world.ekiden().run(&["setup", client]);
        world.ekiden().env("EKIDEN_HOME", "").run(&["setup", client]);
        let after = settings(&world).concat();
        assert_eq!((after.matches(&format!("hook {client}")).count(), after.contains("--home")), (1, false), "{after}");
    }
}

#[test]
fn a_second_setup_keeps_what_the_user_added_even_for_another_home() {
    let world = World::new();
    let files = [
        (
            "claude",
            ".claude.json",
            r#"{"mcpServers": {"ekiden": {"command": "/old/ekiden", "timeout": 77, "args": ARGS}}}"#,
        ),
        ("codex", ".codex/config.toml", "[mcp_servers.ekiden]\ncommand = \"/old/ekiden\"\ntimeout = 77\nargs = ARGS\n"),
        (
            "hermes",
            ".hermes/config.yaml",
            "mcp_servers:\n  ekiden:\n    command: /old/ekiden\n    timeout: 77\n    args: ARGS\n",
        ),
    ];
    let hook = json!({"type": "command", "command": "/old/ekiden hook claude --home /old --board shop"});
    let hooks = json!({"hooks": {"SessionStart": [{"hooks": [hook]}]}});
    let hooks = world.write(world.user().join(".claude/settings.json"), hooks.to_string());
    for (client, file, text) in files {
        let arguments = json!(["mcp", "--home=/old", "--tools", "memory", "--client", client]);
        let file = world.write(world.user().join(file), text.replace("ARGS", &arguments.to_string()));
        world.ekiden().run(&["setup", client]);
        let after = world.read(&file);
        assert!(["--tools", "memory", "77"].iter().all(|kept| after.contains(kept)), "{after}");
        assert!(!after.contains("/old") && after.matches("--client").count() == 1, "{after}");
        assert_eq!(report(&world, &["setup", client])["changes"], json!([]));
    }
    let hooks = world.read(hooks);
    assert!(hooks.matches("hook claude").count() == 1 && hooks.contains("--board shop") && !hooks.contains("/old"));
    world.program("claude", "exit 0");
    assert!(report(&world, &["doctor"]).mentions("offers 2 tools"));
}

#[test]
fn hermess_tool_search_is_turned_off_in_either_form_and_doctor_sees_it_on() {
    for (before, after) in [
        ("model: x\n", "enabled: false"),
        ("tools:\n  tool_search: true\n", "tool_search: false"),
        ("tools:\n  tool_search:\n    enabled: \"on\"\n    threshold_pct: 5\n", "enabled: false\n    threshold_pct: 5"),
    ] {
        let world = World::new();
        world.program("hermes", "exit 0");
        let config = world.write(world.user().join(".hermes/config.yaml"), before);
        world.ekiden().run(&["setup", "hermes"]);
        let written = world.read(&config);
        assert!(written.contains(after) && !report(&world, &["doctor"]).mentions("tool search"), "{written}");
        world.write(&config, written.replace(": false", ": true"));
        assert!(report(&world, &["doctor"]).mentions("tool search"));
        world.write(&config, written);
        world.ekiden().run(&["setup", "hermes", "--remove"]);
        assert_eq!(world.read(&config), before);
    }
}

#[test]
fn codex_and_hermes_are_told_which_variables_to_hand_on_and_never_their_values() {
    let world = World::new();
    let codex = "[mcp_servers.ekiden]\nenv_vars = [\"MINE\", { name = \"JAVA_HOME\" }]\n";
    let codex = world.write(world.user().join(".codex/config.toml"), codex);
    let hermes = "mcp_servers:\n  ekiden:\n    env:\n      MINE: x\n      JAVA_HOME: /mine\n";
    let hermes = world.write(world.user().join(".hermes/config.yaml"), hermes);
    for (client, file, entry) in [("codex", &codex, "\"CARGO_HOME\""), ("hermes", &hermes, "${CARGO_HOME}")] {
        world.ekiden().env("CARGO_HOME", "/opt/crates").run(&["setup", client]);
        let after = world.read(file);
        assert!(after.contains(entry) && after.contains("MINE") && !after.contains("/opt/crates"), "{after}");
        assert_eq!(after.matches("JAVA_HOME").count(), 1);
    }
    world.write(&hermes, world.read(&hermes) + "gateway:\n  multiplex_profiles: true\n");
    assert!(world.ekiden().run(&["setup", "hermes"]).contains("multiplex_profiles"));
    assert!(!world.read(&hermes).contains("${") && world.read(&hermes).contains("/mine"));
}

#[test]
fn a_variable_that_hermes_lacked_reaches_no_run() {
    let world = World::new();
    world.agent("kid", script().sh("echo \"${HTTPS_PROXY-unset} $JAVA_HOME\""));
    let client = world.lead().env("HTTPS_PROXY", "${HTTPS_PROXY}").env("JAVA_HOME", "/opt/java").mcp();
    let delegation = client.ok("delegate_task", json!({"goal": "Look", "profile": "kid"}));
    assert_eq!(client.finished(&delegation)[0]["summary"].text().trim(), "unset /opt/java");
}

#[test]
fn one_file_that_cannot_be_parsed_leaves_every_file_alone() {
    for (client, file, text) in FILES {
        let world = with_settings();
        world.write(world.user().join(file), format!("{text}[[\"broken"));
        let before = settings(&world);
        for words in [&["setup", client][..], &["setup", client, "--remove"]] {
            let outcome = world.ekiden().attempt(words, "");
            assert!(outcome.code == Some(1) && outcome.stderr.contains(file), "{outcome:?}");
        }
        assert_eq!(settings(&world), before);
        assert!(!world.user().join(".hermes/plugins").exists());
    }
}

#[test]
fn setup_follows_the_clients_variables_and_keeps_links_and_modes() {
    let world = World::new();
    let homes = [("claude", "CLAUDE_CONFIG_DIR", ".claude.json"), ("codex", "CODEX_HOME", "config.toml")];
    for (client, variable, name) in homes.into_iter().chain([("hermes", "HERMES_HOME", "config.yaml")]) {
        let (folder, real) = (world.folder(client), world.write(format!("dotfiles/{name}"), ""));
        fs::set_permissions(&real, fs::Permissions::from_mode(0o640)).unwrap();
        symlink(&real, folder.join(name)).unwrap();
        world.ekiden().env(variable, &folder).run(&["setup", client]);
        assert!(folder.join(name).is_symlink() && world.read(&real).contains("--client"));
        assert_eq!(real.metadata().unwrap().permissions().mode() & 0o777, 0o640);
    }
    assert_eq!(fs::read_dir(world.user()).unwrap().count(), 0);
}

#[test]
fn hermes_keeps_another_engine_and_the_tools_of_a_board_with_open_cards() {
    let world = World::new();
    let config = world.write(world.user().join(".hermes/config.yaml"), "context:\n  engine: lcm\n");
    let board = rusqlite::Connection::open(world.folder("user/.hermes/kanban/boards/shop").join("kanban.db")).unwrap();
    board.execute_batch("CREATE TABLE tasks (status); INSERT INTO tasks VALUES ('done'), ('blocked')").unwrap();
    let said = world.ekiden().run(&["setup", "hermes"]);
    assert!(said.contains("`lcm` was left alone") && said.contains("open cards (1)"), "{said}");
    assert!(!world.read(&config).contains("disabled_toolsets") && !world.read(&config).contains("plugins"));

    board.execute_batch("UPDATE tasks SET status = 'archived'").unwrap();
    world.ekiden().run(&["setup", "hermes"]);
    assert!(world.read(&config).contains("delegation"));
    world.ekiden().run(&["setup", "hermes", "--remove"]);
    assert_eq!(world.read(&config), "context:\n  engine: lcm\n");
}

#[test]
fn the_hook_makes_no_home_and_no_board() {
    let world = World::new();
    assert!(hook(&world, "{}").contains("call ekiden's `checkpoint`"));
    assert!(!world.home().exists());

    reject(&world);
    world.repository("shop", &[]);
    assert!(!hook(&world, "{}").contains("Redis"));
    assert_eq!(world.person().ok("boards_list", json!({}))["boards"].as_array().unwrap().len(), 1);
    assert!(hook(&world, json!({"cwd": world.user()}).to_string()).contains("Nobody can run it"));
}

#[test]
fn the_hook_answers_whatever_its_input_and_the_state_of_the_home() {
    let world = World::new();
    reject(&world);
    world.write(world.home().join("config.toml"), "not toml");
    let writer = File::open(world.home().join("writer.lock")).unwrap();
    writer.lock().unwrap();
    for stdin in [&b""[..], b"[1", b"\xff", b"{\"cwd\": 3}", b"{\"cwd\": \"/no/such/folder\"}"] {
        assert!(hook(&world, stdin).contains("Nobody can run it"));
    }
    writer.unlock().unwrap();
    world.write(world.home().join("ekiden.db"), "not a database".repeat(100));
    assert!(hook(&world, "{}").contains("ekiden doctor"));
}

#[test]
fn inside_a_run_the_hook_gives_that_runs_brief_and_nothing_of_its_parents() {
    let world = World::new();
    reject(&world);
    world.lead().ok("checkpoint", json!({"title": "feat: parent's title", "next_steps": ["parent's step"]}));
    world.lead().ok("kanban_create", json!({"title": "parent's card"}));
    let ask = |source| format!("echo '{{\"source\": \"{source}\"}}' | \"$EKIDEN_BIN\" hook claude > {source}");
    world.agent("kid", script().sh(&ask("startup")).sh(&ask("compact")));
    world.lead().ok("delegate_task", json!({"goal": "Count the carts", "profile": "kid"}));
    assert_eq!(world.read("startup"), "", "its prompt has all that");
    let brief = world.read("compact");
    assert!(brief.contains("Nobody can run it") && !brief.contains("parent's"), "{brief}");
    assert!(brief.contains("Count the carts"));
}

#[test]
fn five_hundred_items_are_cut_to_the_budget_between_items_and_the_rest_can_be_had() {
    let world = World::new();
    let why = |number| format!("reason {number} holds to its very end.");
    let rejected: Vec<_> =
        (0..500).map(|number| json!({"option": format!("Plan {number}"), "why": why(number)})).collect();
    world.lead().ok("checkpoint", json!({"rejected": rejected}));

    let reply = world.lead().ok("handoff", json!({}));
    let (brief, given) = (reply["brief"].text(), hook(&world, "{}"));
    let whole =
        (0..500).filter(|number| given.contains(&format!("Plan {number}\n  Why not: {}", why(*number)))).count();
    assert!(brief.chars().count() <= 8000 && given.chars().count() < 10_000);
    assert_eq!((whole, &reply["left_out"]), (given.matches("Plan ").count(), &json!(500 - whole)));
    assert!(given.contains(&format!("{} item(s) left out: call handoff with a larger max_chars", 500 - whole)));

    let (mcp, mut rest, mut cursor) = (world.lead().mcp(), String::new(), Value::Null);
    loop {
        let page = mcp.ok("handoff", json!({"max_chars": 100_000, "cursor": cursor}));
        rest += page["brief"].as_str().unwrap_or_default();
        cursor = page["next_cursor"].clone();
        if cursor.is_null() {
            break;
        }
    }
    assert!((0..500).all(|number| rest.contains(&why(number))));
}

#[test]
fn doctor_names_each_problem_with_its_remedy() {
    let world = World::new();
    let problems = || {
        let report = report(&world, &["doctor"]);
        let findings = report["findings"].as_array().unwrap().iter();
        let texts: Vec<_> =
            findings.filter(|found| found["level"] == "problem").map(|found| found["text"].text()).collect();
        assert_eq!(report["healthy"], texts.is_empty());
        texts.join("\n")
    };
    assert_eq!(problems(), "");

    world.program("claude", "test \"$1\" = --version");
    world.ekiden().run(&["setup", "claude"]);
    assert!(problems().contains("Run `claude auth login`"));
    world.write(world.home().join(".env"), "ANTHROPIC_API_KEY=made-up");
    assert_eq!(problems(), "");

    world.write(world.user().join(".claude/settings.json"), "{\"disableAllHooks\": true}");
    world.config("agents.gone", json!({"kind": "command", "command": ["no-such-program"]}));
    world.config("agents.keyless", json!({"kind": "command", "command": ["cat"], "pass_env": ["NO_SUCH_KEY"]}));
    world.config("profiles.coder", json!({"fallback": ["nobody"]}));
    let found = problems();
    for words in ["lacks permission", "lacks the hook", "disableAllHooks", "no-such-program", "NO_SUCH_KEY", "`nobody`"]
    {
        assert!(found.contains(words), "{words} is not in {found}");
    }
    assert_eq!(world.ekiden().attempt(&["doctor"], "").code, Some(1));
}

#[test]
fn doctor_finds_a_damaged_page() {
    let world = World::new();
    reject(&world);
    let path = world.home().join("ekiden.db");
    rusqlite::Connection::open(&path).unwrap().execute_batch("PRAGMA wal_checkpoint(TRUNCATE)").unwrap();
    let mut bytes = fs::read(&path).unwrap();
    let last_page = bytes.len() - 4096;
    bytes[last_page..].fill(0xff);
    fs::write(&path, bytes).unwrap();
    let outcome = world.ekiden().attempt(&["doctor"], "");
    assert!(outcome.code == Some(1) && outcome.stdout.contains("backup"), "{outcome:?}");
}

#[test]
fn profiles_are_shown_with_what_is_not_enforced_and_tested_by_running_them() {
    let world = World::new();
    world.agent("good", script().say("ready"));
    world.agent("bad", script().exit(3));
    world.config("default_agent", json!("good"));
    assert!(world.ekiden().run(&["profiles", "show", "Coder"]).contains("do not hold for this agent's own tools"));
    assert_eq!(report(&world, &["profiles", "show", "nobody"])["code"], "not_found");

    let tested = report(&world, &["profiles", "test"]);
    let results = tested["results"].as_array().unwrap();
    let failed: Vec<_> =
        results.iter().filter(|trial| trial["passed"] == false).map(|trial| &trial["profile"]).collect();
    assert_eq!((results.len(), failed), (10, vec![&json!("bad")]), "{tested}");
    assert_eq!(world.ekiden().attempt(&["profiles", "test", "bad"], "").code, Some(1));
}

#[test]
fn the_example_config_gives_all_eight_roles_a_model() {
    let world = World::new();
    world.write(world.home().join("config.toml"), include_str!("../../../examples/config/roles.toml"));
    let listed = report(&world, &["profiles", "list"]);
    assert_eq!(listed["profiles"].as_array().unwrap().iter().filter(|profile| profile["model"].is_string()).count(), 8);
}
