//! No emulator has Slack's Socket Mode, so our stand-in for it is held to Slack's own client.

use std::{
    env,
    io::{BufRead, BufReader},
    path::PathBuf,
    process::Stdio,
    sync::mpsc,
    thread,
};

use ekiden_conformance::{APP_TOKEN, ChatKind, ChatService, Member, PATIENCE, World};

#[test]
#[ignore = "conformance/chat/run installs the client, and runs this"]
fn slacks_own_client_accepts_the_stand_in() {
    let tools = PathBuf::from(env::var_os("CHAT_TOOLS").expect("CHAT_TOOLS names the client's folder"));
    let (world, chat) = (World::new(), ChatService::new(ChatKind::Slack));
    let mut command = world.command(tools.join("node_modules/.bin/node"));
    command.arg(tools.join("slack-client.js")).args([&chat.api.url("/"), APP_TOKEN]);
    let mut client = command.stdout(Stdio::piped()).spawn().unwrap();
    let (lines, (sender, printed)) = (BufReader::new(client.stdout.take().unwrap()).lines(), mpsc::channel());
    thread::spawn(move || lines.map_while(Result::ok).try_for_each(|line| sender.send(line)));
    let line = || printed.recv_timeout(PATIENCE).unwrap();

    assert_eq!(line(), "connected");
    chat.say(Member::USER, "Hello");
    assert_eq!(line(), "message Hello");
    chat.press_data("7:yes", Member::USER);
    assert_eq!(line(), "press 7:yes");
    client.kill().and_then(|()| client.wait()).unwrap();
}
