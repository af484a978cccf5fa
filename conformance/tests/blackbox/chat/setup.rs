//! Pairing, the config's mistakes, and the service.

use std::{
    fs,
    io::{BufRead, BufReader, Write},
    os::unix::fs::PermissionsExt,
    process::Stdio,
};

use ekiden_conformance::{APP_TOKEN, BOT_TOKEN, Caller, ChatKind, ChatService, Member, World, json};

use super::{arrives, comments, serve};

on_each_service!(setup_pairs_whoever_sends_its_code);

fn setup_pairs_whoever_sends_its_code(kind: ChatKind) {
    let (world, chat) = (World::new(), ChatService::new(kind));
    world.write(world.home().join("config.toml"), "# Mine\n[limits]\nmax_running = 2");
    let words = ["setup", &chat.name(), "--api-url", &chat.api.url("")];
    assert!(world.lead().attempt(&words, BOT_TOKEN).stderr.contains("Only a person"));
    assert!(world.person().attempt(&words, "1:wrong\nwrong\n").stderr.contains("Nothing was saved"));

    let mut command = world.person().command(&words);
    let mut setup = command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    setup.stdin.take().unwrap().write_all(format!("{BOT_TOKEN}\n{APP_TOKEN}\n").as_bytes()).unwrap();
    let mut lines = BufReader::new(setup.stderr.take().unwrap()).lines().map_while(Result::ok);
    let line = lines.find(|line| line.contains("Send this")).expect("it shows a code");
    let code = line.rsplit(": ").next().unwrap();
    chat.say(Member::STRANGER, "ekiden 0123456789");
    chat.say(Member::STRANGE_BOT, code);
    chat.say(Member::USER, code);
    chat.say(Member::STRANGER, code);
    assert!(setup.wait().unwrap().success());

    let config = world.read(world.home().join("config.toml"));
    assert!(config.starts_with("# Mine") && config.contains(r#"allowed_users = ["11"]"#), "{config}");
    assert!(!config.contains("sesame"));
    assert_eq!(fs::metadata(world.home().join(".env")).unwrap().permissions().mode() & 0o777, 0o600);
    let _server = serve(&world);
    chat.say(Member::USER, "Hello");
    arrives(&world, "main", "Hello");
    assert_eq!(comments(&world, "main").last().unwrap(), "Hello");
    assert!(world.person().attempt(&words, "").stderr.contains("already"));
}

#[test]
fn a_mistake_in_a_chat_is_named_and_not_quoted() {
    let world = World::new();
    let good = "[[chat]]\nkind = 'telegram'\ntoken_env = 'BOT'\nchannel = -5\n";
    for (config, cause) in [
        (good.replace("BOT", BOT_TOKEN), "not the token"),
        (good.replace("-5", "'@shop'"), "the channel's id"),
        (good.replace("telegram", "slack"), "`app_token_env` is needed"),
        (format!("{good}allowed_users = ['ann']"), "take ids"),
        (format!("{good}api_url = 'http://chat.example'"), "https://"),
        (format!("{good}{}", good.replace("-5", "-6")), "only one listener"),
    ] {
        world.write(world.home().join("config.toml"), config);
        let refusal = world.lead().refused("invalid", "status", json!({}));
        assert!(refusal.contains(cause) && !refusal.contains("sesame"), "{refusal}");
    }
}

#[cfg(target_os = "linux")]
#[test]
fn the_service_is_installed_and_removed_through_systemctl() {
    let world = World::new();
    let units = world.user().join(".config/systemd/user");
    assert!(world.person().attempt(&["service", "install"], "").stderr.contains("systemctl") && !units.exists());
    world.program("systemctl", "echo \"$@\" >> \"$HOME/calls\"");
    world.person().run(&["service", "install", "--listen", "127.0.0.1:7500"]);
    let file = fs::read_dir(&units).unwrap().next().unwrap().unwrap().path();
    let (name, unit) = (file.file_stem().unwrap().to_str().unwrap(), world.read(&file));
    let command = format!(r#""--home" "{}" "serve" "--listen" "127.0.0.1:7500""#, world.home().display());
    assert!(unit.contains(&command) && unit.contains("KillMode=process"), "{unit}");
    world.person().run(&["service", "uninstall"]);
    let calls = format!("--user enable {name}\n--user restart {name}\n--user disable --now {name}\n");
    assert!(world.read(world.user().join("calls")).ends_with(&calls) && !file.exists());
}
