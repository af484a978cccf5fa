use ekiden_adapters::agents::{Definition, Ending, Turn};
use ekiden_schemas::config::{Agent, AgentKind};

use crate::host::TestHost;

async fn run(script: &str, prompt: &str) -> (Turn, String) {
    let host = TestHost::new();
    let turn = host.script("command", script, host.setup()).turn(prompt).await;
    (turn, host.transcript())
}

#[tokio::test]
async fn stdout_is_the_text_and_the_transcript_has_stderr_too() {
    let brief = "한글 brief\n".repeat(30_000);
    let (turn, transcript) = run("echo warning >&2; cat", &brief).await;
    assert_eq!((turn.text.as_str(), turn.ending), (brief.trim(), Ending::Normal));
    assert_eq!(transcript.replacen("warning\n", "", 1), brief);
}

#[tokio::test]
async fn the_exit_is_the_report() {
    let unread = "x".repeat(1 << 20);
    let reason = "The agent exited with code 3: no such file".to_owned();
    assert_eq!(run("echo no such file >&2; exit 3", &unread).await.0.ending, Ending::Exited { code: 3, reason });
    assert!(matches!(run("exit 75", "").await.0.ending, Ending::OutOfQuota(_)));
    assert!(matches!(run("kill -9 $$", "").await.0.ending, Ending::Failed(reason) if reason.contains("SIGKILL")));
}

#[tokio::test]
async fn a_flood_of_bytes_leaves_its_end() {
    let (turn, _) = run(r"head -c 5000000 /dev/zero | tr '\0' '\377'; echo the end", "").await;
    assert!(turn.text.len() <= 1 << 20 && turn.text.ends_with("\u{fffd}the end"));
}

#[tokio::test]
async fn an_unfinished_line_reaches_the_transcript_while_the_agent_works() {
    let host = TestHost::new();
    let mut agent = host.script("command", "printf working; exec sleep 600", host.setup());
    tokio::select! {
        turn = agent.turn("") => panic!("{turn:?}"),
        () = host.until_transcribed("working") => {}
    }
}

#[tokio::test]
async fn a_missing_program_never_started() {
    let host = TestHost::new();
    let entry = Agent { kind: Some(AgentKind::Command), command: vec!["./absent".into()], ..Agent::default() };
    let turn = Definition::resolve("mine", Some(&entry)).unwrap().open(host.setup(), host).turn("").await;
    assert!(matches!(turn.ending, Ending::NotStarted(reason) if reason.contains("./absent")));
}
