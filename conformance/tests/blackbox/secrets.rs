//! Secrets reach neither the store nor an attachment, and settings garble nothing.

use std::{fs, os::unix::fs::symlink};

use ekiden_conformance::{Caller, Json, Value, World, json, script, until};

const KEY: &str = "sk-made-up-0123456789";

fn world_with_key() -> World {
    let world = World::new();
    world.write(world.home().join(".env"), format!("ODD_NAME={KEY}\nNODE_ENV=production\n"));
    world
}

/// The files of the home that hold a text, in any letter case, but for the settings.
fn files_with(world: &World, text: &str) -> String {
    until("every process to end", || world.processes().is_empty());
    let flags = ["-rlaiF", "--devices=skip", "--exclude=.env", "--exclude=config.toml", text];
    String::from_utf8(world.command("grep").args(flags).arg(world.home()).output().unwrap().stdout).unwrap()
}

/// The name and the text of each of a card's files.
fn attached(world: &World, card: &str) -> Vec<(String, String)> {
    let listed = world.person().ok("kanban_attachments", json!({"task_id": card}));
    let files = listed["attachments"].items().iter().filter(|file| file["stored_path"].is_string());
    files.map(|file| (file["filename"].text().to_owned(), world.read(file["stored_path"].text()))).collect()
}

#[test]
fn no_argument_of_any_tool_gets_a_key_into_the_home() {
    let world = world_with_key();
    world.agent("kid", script().say("Done"));
    let lead = world.lead();
    let said = format!("{} {KEY}", "x".repeat(105));
    let card =
        lead.card(json!({"title": said, "body": said, "labels": [KEY], "constraints": [said], "idempotency_key": KEY}));
    assert_eq!(lead.card(json!({"title": "Again", "idempotency_key": KEY})), card);
    lead.ok("kanban_update", json!({"task_id": card, "body": format!("New {said}")}));
    lead.ok("kanban_attach", json!({"task_id": card, "url": format!("https://ann:{KEY}@example.test/{KEY}")}));
    let metadata = json!({"path": KEY, KEY: [KEY]});
    lead.ok("kanban_complete", json!({"task_id": card, "summary": said, "follow_ups": [said], "metadata": metadata}));
    lead.ok("delegate_task", json!({"goal": said, "context": said, "profile": "kid", "workspace": "scratch"}));
    let saved = lead.ok("checkpoint", json!({"title": "fix: log in", "goal": said, "rules": [said]}));

    assert!(saved["warnings"].mentions("[masked]"), "{saved}");
    assert!(world.show(&card)["task"]["title"].text().ends_with("x [masked]"));
    assert_eq!(files_with(&world, &KEY[..12]), "");
}

#[test]
fn every_source_of_secrets_is_masked_and_a_setting_garbles_nothing() {
    let world = world_with_key();
    world.config("agents.own", json!({"kind": "command", "command": ["true"], "env": {"TOKEN": "of-the-agent"}}));
    world.config(
        "boards.shop",
        json!({"env": {"DB": "postgres://shop:of-the-board@db.test"}, "pass_env": ["NPM_TOKEN"]}),
    );
    let lead = world.lead().env("NPM_TOKEN", "passed-on").env("OPENAI_API_KEY", "of-a-preset");
    let lead = lead.env("HTTPS_PROXY", "http://ann:of-the-proxy@proxy.test");
    let kept = "Never deploy db.test to production through proxy.test:";
    let card =
        lead.card(json!({"body": format!("{kept} of-the-agent of-the-board passed-on of-a-preset of-the-proxy")}));
    assert_eq!(world.show(&card)["task"]["body"], format!("{kept}{}", " [masked]".repeat(5)));
}

#[test]
fn a_check_with_a_secret_is_refused_and_one_from_before_stays_as_it_is() {
    let (world, verify) = (World::new(), format!("probe --key {KEY}"));
    let person = world.person();
    let earlier = person.card(json!({"verify": verify}));
    world.write(world.home().join(".env"), format!("ODD_NAME={KEY}"));

    let refusal = person.refused("invalid", "kanban_create", json!({"title": "Probe", "verify": verify}));
    assert!(refusal.contains("`verify` holds a secret") && !refusal.contains(KEY), "{refusal}");
    person.refused("invalid", "kanban_update", json!({"task_id": earlier, "verify": format!("{verify} -v")}));
    person.ok("kanban_update", json!({"task_id": earlier, "title": "Renamed"}));
    assert_eq!(world.show(&earlier)["task"]["verify"], verify);
}

#[test]
fn a_folder_that_is_named_like_a_password_stays_usable() {
    let world = World::new();
    world.write(world.home().join(".env"), "DB_PASSWORD=shop_dev1");
    world.repository("shop_dev1", &[]);
    world.agent("worker", script().commit("a.txt", "a"));
    let card = world.lead().card(json!({"assignee": "worker", "workspace_kind": "worktree", "land": true}));
    until("the card to land", || world.show(&card)["task"]["landed"].is_string());
}

#[test]
fn an_import_is_masked_and_its_repeat_adds_nothing() {
    let (source, world) = (World::new(), world_with_key());
    let lead = source.lead();
    let card = lead.card(json!({"title": KEY}));
    lead.ok("kanban_comment", json!({"task_id": card, "body": KEY}));
    lead.ok("checkpoint", json!({"title": "fix: log in", "goal": KEY}));
    for (name, content) in [("log.txt", KEY.to_owned()), ("core", format!("\0{KEY}"))] {
        lead.ok("kanban_attach", json!({"task_id": card, "path": source.write(name, content)}));
    }
    let export = world.write("board.jsonl", source.person().run(&["export"]));
    for _ in 0..2 {
        let report = world.person().run(&["import", export.to_str().unwrap()]);
        assert!(report.contains("holds a secret"), "{report}");
    }
    assert_eq!(world.show(&card)["comments"].column("body"), ["[masked]"]);
    assert_eq!(attached(&world, &card), [("log.txt".into(), "[masked]".into())]);
    assert_eq!(files_with(&world, KEY), "");
}

#[test]
fn no_path_or_link_gets_a_hidden_file_from_an_agent_into_an_attachment() {
    let world = World::new();
    let (lead, person) = (world.lead(), world.person());
    let card = lead.card(json!({}));
    let dotfile = world.write(world.user().join("dotfiles/ekiden.env"), "PORT=1");
    symlink(&dotfile, world.home().join(".env")).unwrap();
    let ssh_key = world.write(world.user().join(".ssh/id_ed25519"), "made up");
    let login = world.write(world.user().join(".codex/auth.json"), "{}");
    let backup = world.write(world.home().join("backups/old.db"), "made up");
    let [copy, soft, hard] = ["copy.db", "soft", "hard"].map(|name| world.cwd().join(name));
    person.run(&["backup", copy.to_str().unwrap()]);
    symlink(&ssh_key, &soft).and_then(|()| fs::hard_link(&login, &hard)).unwrap();

    let own = ["/proc/self/environ".into(), world.home().join("ekiden.db")];
    for path in [dotfile, ssh_key.clone(), login, backup, copy, soft, hard].iter().chain(&own) {
        lead.refused("forbidden", "kanban_attach", json!({"task_id": card, "path": path}));
        lead.refused("forbidden", "kanban_complete", json!({"task_id": card, "summary": "Done", "artifacts": [path]}));
    }
    let built = world.write("built", "a program");
    fs::hard_link(&built, world.cwd().join("built-1f3a")).unwrap();
    lead.ok("kanban_attach", json!({"task_id": card, "path": built}));
    person.ok("kanban_attach", json!({"task_id": card, "path": ssh_key}));
    assert_eq!(
        attached(&world, &card),
        [("built".into(), "a program".into()), ("id_ed25519".into(), "made up".into())]
    );
}

#[test]
fn a_secret_is_masked_in_a_text_and_its_name_and_refused_in_other_files() {
    let world = world_with_key();
    let lead = world.lead();
    let card = lead.card(json!({}));
    let path = world.write(format!("{KEY}.log"), format!("production: 401 for {KEY}\n"));
    let reply = lead.ok("kanban_attach", json!({"task_id": card, "path": path}));
    assert!(reply["warnings"].mentions("[masked]"), "{reply}");
    lead.ok(
        "kanban_attach",
        json!({"task_id": card, "filename": "sent", "content_base64": "c2stbWFkZS11cC0wMTIzNDU2Nzg5"}),
    );

    let utf16: Vec<_> = KEY.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [format!("\0{KEY}").into_bytes(), utf16] {
        let refusal =
            lead.refused("forbidden", "kanban_attach", json!({"task_id": card, "path": world.write("core", bytes)}));
        assert!(refusal.contains("holds a secret"), "{refusal}");
    }
    let masked = [("[masked].log".into(), "production: 401 for [masked]\n".into()), ("sent".into(), "[masked]".into())];
    assert_eq!(attached(&world, &card), masked);
    assert_eq!(files_with(&world, KEY), "");
}

#[test]
fn what_a_worktree_was_lent_stays_out_of_its_cards_attachments() {
    let world = World::new();
    world.repository("shop", &[(".gitignore", ".env\n*.txt\n"), (".worktreeinclude", ".env\n")]);
    world.write(".env", "PORT=8080\nSTRIPE_KEY=of-the-project\n");
    let attach = |path: &str| -> Value { json!({"path": path}) };
    let worker = script().sh("cat .env >copy.txt; { echo Settings; cat .env; } >report.txt");
    let worker = [".env", "copy.txt", "report.txt"]
        .iter()
        .fold(worker, |so_far, path| so_far.call("kanban_attach", attach(path)));
    world.agent("worker", worker);
    let card = world.lead().card(json!({"assignee": "worker", "workspace_kind": "worktree"}));
    let replies = world.replies("worker", 3);
    assert!(replies[..2].iter().all(|reply| reply["error"].mentions(".worktreeinclude")), "{replies:?}");
    assert_eq!(attached(&world, &card), [("report.txt".into(), "Settings\nPORT=8080\nSTRIPE_KEY=[masked]\n".into())]);
}

#[test]
fn a_key_in_the_projects_own_env_file_is_in_no_comment_and_no_transcript() {
    let world = World::new();
    world.repository("shop", &[(".gitignore", ".env\n")]);
    let lead = world.lead();
    lead.ok("kanban_list", json!({}));
    world.write(".env", format!("\u{feff}STRIPE_KEY={KEY}\r\nSORT_KEY=created_at\r\nJWT_SECRET=your-secret\r\n"));
    world.write("web/.env.production", "WEB_TOKEN=made-up-77c1e0a9\n");
    world.agent("worker", script().say(&format!("{KEY} made-up-77c1e0a9 created_at your-secret")));
    let card = lead.card(json!({"assignee": "worker"}));
    world.reaches(&card, "done");
    lead.ok("kanban_comment", json!({"task_id": card, "body": format!("Use {KEY}")}));
    assert_eq!(world.show(&card)["runs"][0]["summary"], "[masked] [masked] created_at your-secret");
    assert_eq!(files_with(&world, &KEY[..12]), "");
}

#[test]
fn a_key_in_any_key_file_of_the_repository_is_masked_in_a_comment() {
    let world = World::new();
    world.repository("shop", &[]);
    world.write("api/config/secrets.yml", format!("stripe_key: {KEY}\nregion: eu-west-1\n"));
    let card = world.person().card(json!({}));
    world.person().run(&["kanban", "comment", &card, &format!("{KEY} failed in eu-west-1")]);
    assert_eq!(world.show(&card)["comments"][0]["body"], "[masked] failed in eu-west-1");
}

#[test]
fn a_key_from_any_key_file_is_held_back_from_a_workers_commits_and_from_a_claims() {
    let world = World::new();
    world.repository("shop", &[(".gitignore", "secrets.yml\n"), (".worktreeinclude", "secrets.yml\n")]);
    world.write("secrets.yml", format!("stripe_key: {KEY}\n"));
    world.agent("worker", script().sh("cp secrets.yml copy.txt; git add -A; git commit -qm Work"));
    let card = world.lead().card(json!({"assignee": "worker", "land": true, "max_retries": 1}));
    world.reaches(&card, "blocked");
    assert!(world.show(&card).mentions("copy.txt holds a secret"));

    let card = world.lead().card(json!({"require": ["commit"]}));
    world.lead().ok("kanban_claim", json!({"task_id": card}));
    let key = json!({"api_key": "made-up-77c1e0a9"}).to_string();
    world.write("tests/credentials.json", &key);
    world.write("credentials.json", &key);
    world.commit();
    let complete = || world.lead().call("kanban_complete", json!({"task_id": card, "summary": "Done"}));
    assert!(complete().mentions("they add credentials.json, which holds a key"));
    world.git(&["rm", "-qf", "credentials.json"]);
    world.git(&["commit", "-q", "--amend", "--no-edit"]);
    assert_eq!(complete()["status"], "done");
}

#[test]
fn a_server_masks_the_keys_of_a_repository_that_it_was_not_started_in() {
    let world = World::new();
    world.repository("shop", &[]);
    world.write("api/.env", format!("STRIPE_KEY={KEY}\n"));
    let card = world.person().card(json!({}));
    world.repository("blog", &[]);
    let server = world.ekiden().serve(&[]);
    let admin = server.bearer(&world.token("admin", "admin", &[])).rpc_http();
    admin.ok("kanban_comment", json!({"task_id": card, "body": format!("Use {KEY}")}));
    assert_eq!(world.show(&card)["comments"][0]["body"], "Use [masked]");
}
