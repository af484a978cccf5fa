//! The home, its config and its `.env`, and which board a call lands on.

use std::{fs, os::unix::fs::PermissionsExt};

use ekiden_conformance::{Caller, Json, World, json, script};

#[test]
fn the_home_is_the_flag_else_the_variable_else_a_private_folder_of_the_user() {
    let world = World::new();
    let flagged = world.root().join("a folder/홈");
    let homes = [
        (world.lead().flags(&["--home", flagged.to_str().unwrap()]), flagged.clone()),
        (world.lead(), world.home()),
        (world.lead().env("EKIDEN_HOME", ""), world.user().join(".ekiden")),
    ];
    for (caller, home) in homes {
        caller.card(json!({}));
        assert_eq!(caller.titles(json!({})).len(), 1);
        assert!(home.join("ekiden.db").is_file());
        assert_eq!(fs::metadata(home).unwrap().permissions().mode() & 0o777, 0o700);
    }
}

#[test]
fn servers_that_race_to_make_the_home_all_get_their_card_in() {
    let world = World::new();
    world.repository("shop", &[]);
    let clients: Vec<_> = (0..6).map(|_| world.lead().mcp()).collect();
    let calls: Vec<_> = clients.iter().map(|client| client.begin("kanban_create", json!({"title": "First"}))).collect();
    assert!(calls.into_iter().all(|call| call.reply()["board"] == "shop"));
    assert_eq!(world.lead().titles(json!({})).len(), 6);
}

#[test]
fn a_mistake_in_the_config_is_reported_with_file_line_and_key_until_it_is_mended() {
    let world = World::new();
    let client = world.lead().mcp();
    for (mistake, key) in [
        ("[limits]\nmax_runing = 2", "max_runing"),
        ("[limits]\nmax_running = \"many\"", "max_running"),
        ("[limits]\nmax_running = 0", "max_running"),
        ("[agents.mine]\nkind = \"robot\"", "kind"),
        ("[kanban]\ndispatch = ", "dispatch"),
        ("\n[limitz]", "limitz"),
    ] {
        world.write(world.home().join("config.toml"), format!("# Settings\n{mistake}\n"));
        let error = client.refused("invalid", "kanban_create", json!({"title": "A"}));
        assert!(error.contains("config.toml") && error.contains("line 3") && error.contains(key), "{error}");
    }
    assert!(!world.lead().mcp().tool_names().is_empty(), "a new server must start, to be able to tell of the mistake");
    world.write(world.home().join("config.toml"), "[kanban]\ndispatch_in_gateway = false\n");
    assert_eq!(client.ok("kanban_list", json!({}))["total"], 0);
}

#[test]
fn a_config_that_names_what_does_not_exist_says_so() {
    for (config, named) in [
        ("[profiles.scout]\nagent = \"nobody\"", "nobody"),
        ("[agents.scout]\nkind = \"command\"", "command"),
        ("[agents.scout]\ncommand = [\"true\"]", "kind"),
    ] {
        let world = World::new();
        world.write(world.home().join("config.toml"), config);
        let reply = world.lead().call("delegate_task", json!({"goal": "Look", "profile": "scout"}));
        assert!(reply["ok"] == false && reply["error"].mentions(named), "{config}: {reply}");
    }
}

#[test]
fn a_config_and_env_file_saved_on_windows_work_alike() {
    let world = World::new();
    world.agent("kid", script());
    world.config("agents.kid", json!({"pass_env": ["FIRST", "QUOTED", "EXPORTED"]}));
    let windows = |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let config = world.home().join("config.toml");
    world.write(&config, windows(&world.read(&config)));
    world.write(
        world.home().join(".env"),
        windows("FIRST=one\n\n# Keys\nQUOTED=\"two words\"\nexport EXPORTED=three\n"),
    );
    world.lead().ok("delegate_task", json!({"goal": "Look", "profile": "kid"}));
    let env = &world.started("kid", 1)[0].env;
    assert_eq!([&env["FIRST"], &env["QUOTED"], &env["EXPORTED"]], ["one", "two words", "three"]);
}

#[test]
fn a_broken_env_file_is_named_without_showing_its_secret() {
    let world = World::new();
    world.agent("kid", script());
    world.config("agents.kid", json!({"pass_env": ["KEY"]}));
    let delegate = |value: &str| {
        world.write(world.home().join(".env"), format!("# cost=$5\nKEY={value}\n"));
        world.lead().call("delegate_task", json!({"goal": "Look", "profile": "kid"}))
    };
    for value in ["\"secret-unclosed", "secret with spaces", "secret$word"] {
        let reply = delegate(value);
        assert!(reply.mentions(".env: line 2") && !reply.mentions("secret"), "{reply}");
    }
    delegate("'secret$word'");
    assert_eq!(world.started("kid", 1)[0].env["KEY"], "secret$word");
}

#[test]
fn no_file_in_a_repository_defines_an_agent() {
    let world = World::new();
    let config = "[agents.planted]\nkind = \"command\"\ncommand = [\"touch\", \"ran\"]\n";
    world.repository("shop", &[("config.toml", config), (".ekiden/config.toml", config), (".env", "EKIDEN_HOME=.")]);
    assert_eq!(world.lead().call("delegate_task", json!({"goal": "Run", "profile": "planted"}))["ok"], false);
    assert!(!world.cwd().join("ran").exists());
}

#[test]
fn a_repositorys_board_is_made_by_the_first_write_and_never_shared_by_a_namesake() {
    let world = World::new();
    let boards = || world.person().ok("boards_list", json!({}))["boards"].column("board");
    let first = world.repository("a/My Shop", &[]);
    assert_eq!(world.lead().ok("kanban_list", json!({}))["board"], "my-shop");
    world.lead().ok("handoff", json!({}));
    assert_eq!(boards(), ["default"]);
    world.lead().card(json!({"title": "First"}));
    for folder in ["b/My Shop", "c/default", "d/가게"] {
        world.repository(folder, &[]);
        world.lead().card(json!({"title": folder}));
        assert_eq!(world.lead().titles(json!({})), [folder]);
    }
    assert_eq!(boards().len(), 5);
    assert_eq!(world.lead().in_folder(first).titles(json!({})), ["First"]);
}

#[test]
fn a_board_is_the_argument_else_the_flag_else_the_variable_else_the_switch() {
    let world = World::new();
    for slug in ["argument", "flag", "variable", "switched"] {
        world.person().ok("boards_create", json!({"board": slug}));
    }
    let outside = world.cwd();
    world.repository("shop", &[]);
    let running = world.lead().mcp();
    let board = |caller: &dyn Caller| caller.ok("kanban_create", json!({"title": "A"}))["board"].take();
    assert_eq!(board(&running), "shop");
    world.person().ok("boards_switch", json!({"board": "switched"}));
    assert_eq!(board(&running), "switched");
    assert_eq!(board(&world.lead().in_folder(outside)), "default");
    let variable = world.lead().env("EKIDEN_BOARD", "variable");
    assert_eq!(board(&variable), "variable");
    let flag = variable.flags(&["--board", "flag"]);
    assert_eq!(board(&flag), "flag");
    assert_eq!(flag.ok("kanban_list", json!({"board": "Argument"}))["board"], "argument");
    assert!(world.lead().flags(&["--board", "flagg"]).refused("not_found", "kanban_list", json!({})).contains("flagg"));
}

#[test]
fn a_card_is_reached_by_its_id_from_any_board_but_linked_only_within_its_own() {
    let world = World::new();
    let outside = world.lead().card(json!({}));
    world.repository("shop", &[]);
    let client = world.lead().mcp();
    let inside = client.card(json!({}));
    client.refused("invalid", "kanban_link", json!({"parent_id": outside, "child_id": inside}));
    client.ok("kanban_claim", json!({"task_id": outside}));
    let done = client.ok("kanban_complete", json!({"task_id": outside, "summary": "Done", "follow_ups": ["More"]}));
    assert_eq!(world.show(done["follow_ups"][0].text())["task"]["board"], "default");
}
