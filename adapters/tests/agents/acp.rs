use std::fs;

use ekiden_adapters::agents::{Action, Agent, Definition, Earlier, Ending, Setup, Verb};
use ekiden_schemas::{config, run::Usage};
use futures_util::{SinkExt, StreamExt};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio_tungstenite::tungstenite::Message;

use crate::host::TestHost;

/// An agent that keeps what it is sent in `received`, and runs `on_prompt` for each prompt.
pub(crate) fn script(on_prompt: &str) -> String {
    let start = r#"
        send() { printf '{"jsonrpc":"2.0",%s}\n' "$1"; }
        update() { send '"method":"session/update","params":{"sessionId":"s1","update":{'"$1"'}}'; }
        say() { update '"sessionUpdate":"agent_message_chunk","content":{"type":"text","text":"'"$1"'"}'; }
        hear() { read -r line && printf '%s\n' "$line" >> received; }
        ask() {
            options='{"optionId":"always","name":"","kind":"allow_always"},{"optionId":"yes","name":"","kind":"allow_once"}'
            options="$options"',{"optionId":"no","name":"","kind":"reject_once"}'
            send '"id":7,"method":"session/request_permission","params":{"sessionId":"s1","toolCall":{'"$1"'},"options":['"$options"']}'
            hear
        }
        while hear; do
            id=$(printf '%s' "$line" | sed -E 's/.*"id":("[^"]*"|[0-9]+).*/\1/')
            result='"stopReason":"end_turn"'
            case $line in
            *'"initialize"'*) result='"protocolVersion":1,"agentCapabilities":{"loadSession":true},"agentInfo":{"name":"'"$name"'","version":"1"}' ;;
            *session/new*) result='"sessionId":"s1","configOptions":[{"id":"brain","name":"","category":"model","type":"select","currentValue":"a","options":[]}]' ;;
            *session/load*) say history; result= ;;
            *session/set_config_option*) result='"configOptions":[]' ;;
            *session/set_mode*) result= ;;
            *session/prompt*)
    "#;
    format!("{start}{on_prompt}\n;;\n*) continue ;;\nesac\nsend '\"id\":'\"$id\"',\"result\":{{'\"$result\"'}}'\ndone")
}

fn open(host: &std::sync::Arc<TestHost>, on_prompt: &str, setup: Setup) -> Box<dyn Agent> {
    host.script("acp", &script(on_prompt), setup)
}

fn received(host: &TestHost) -> Vec<Value> {
    let lines = fs::read_to_string(host.folder.path().join("received")).unwrap();
    lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[tokio::test]
async fn turns_share_a_session_that_has_our_server_the_model_and_the_mode() {
    let host = TestHost::new();
    let on_prompt = r#"say 'Let me look.'; update '"sessionUpdate":"tool_call","toolCallId":"1","title":"Think"'
        printf 'not \377 JSON\n{"a":1}\n'; update '"sessionUpdate":"unheard_of"'; say 'Two '; say bees.
        result="$result"',"usage":{"inputTokens":5,"outputTokens":2,"totalTokens":10}'"#;
    let mut agent = open(&host, on_prompt, Setup { model: Some("b".into()), mode: Some("m".into()), ..host.setup() });
    for _ in 0..2 {
        let turn = agent.turn("Count").await;
        assert_eq!((turn.text.as_str(), turn.ending), ("Two bees.", Ending::Normal));
        assert_eq!(turn.usage, Usage { input_tokens: 8, output_tokens: 2, ..Usage::default() });
    }
    let received = received(&host);
    assert_eq!((received.len(), host.conversation.lock().unwrap().as_deref()), (6, Some("s1")));
    let server = json!({"name": "ekiden", "command": "/bin/ekiden", "args": ["mcp"], "env": []});
    assert_eq!(received[1]["params"]["mcpServers"], json!([server]));
    assert_eq!(received[2]["params"], json!({"sessionId": "s1", "configId": "brain", "value": "b"}));
    assert_eq!(received[3]["params"], json!({"sessionId": "s1", "modeId": "m"}));
    assert!(["not \u{fffd} JSON\n", "> Think\n", "Two bees.\n"].iter().all(|line| host.transcript().contains(line)));
}

#[tokio::test]
async fn replayed_history_is_not_new_text() {
    let host = TestHost::new();
    let earlier = Some(Earlier { was_cut_off: false, conversation: "s1".into(), usage: Usage::default() });
    let turn = open(&host, ":", Setup { earlier, ..host.setup() }).turn("More").await;
    assert_eq!((turn.text, turn.ending, host.transcript()), (String::new(), Ending::Normal, String::new()));
    assert_eq!(received(&host)[1]["method"], "session/load");
}

#[tokio::test]
async fn a_call_is_seen_once_and_its_permission_is_chosen_by_kind() {
    let host = TestHost::new();
    let on_prompt = r#"
        update '"sessionUpdate":"tool_call","toolCallId":"1","title":"","kind":"execute","rawInput":{"command":["git","push"]}'
        ask '"toolCallId":"1"'
        ask '"toolCallId":"2","title":"handoff (ekiden MCP Server)"'
        ask '"toolCallId":"3","kind":"edit","title":"ekiden_handoff","content":[{"type":"diff","path":"/a","newText":""}]'"#;
    open(&host, on_prompt, host.setup()).turn("Go").await;
    let chosen: Vec<_> =
        received(&host)[3..].iter().map(|answer| answer["result"]["outcome"]["optionId"].clone()).collect();
    assert_eq!(chosen, ["no", "yes", "yes"]);
    let push = Action::Shell { line: "git push".into(), folder: None };
    assert_eq!(*host.seen.lock().unwrap(), [push, Action::Ours("handoff".into()), Action::change(Verb::Edit, ["/a"])]);
}

#[tokio::test]
async fn gemini_names_its_server_in_meta_and_gives_a_shell_line_as_the_title() {
    let on_prompt = r#"
        mcp() { ask '"toolCallId":"'$1'","title":"'"$2"'","_meta":{"gemini-cli":{"mcp":{"server_name":"'$1'","tool_name":"delegate_result"}}}'; }
        mcp ekiden 'delegate_result(summary: done)'
        mcp other 'ekiden handoff'
        ask '"toolCallId":"3","kind":"execute","title":"git add .\ngit commit","content":[{"type":"content","content":{"type":"text","text":"[in web] (Commit)"}}]'"#;
    let shell = Action::Shell { line: "git add .\ngit commit".into(), folder: Some("web".into()) };
    for (name, last) in [("gemini-cli", shell), ("another", Action::other("git add . git commit", &Value::Null))] {
        let host = TestHost::new();
        host.script("acp", &format!("name={name}\n{}", script(on_prompt)), host.setup()).turn("Go").await;
        let foreign = Action::other("mcp__other__delegate_result", &Value::Null);
        assert_eq!(*host.seen.lock().unwrap(), [Action::Ours("delegate_result".into()), foreign, last]);
    }
}

#[tokio::test]
async fn opencodes_tokens_are_what_its_session_grew_by() {
    let export = r#"name=OpenCode
        if [ "$*" = "export s1" ]; then
            turns=$(grep -c session/prompt received)
            echo '{"info": {"tokens": {"input": '$turns'00, "output": '$turns'0, "cache": {"read": '$turns'}}}, "messages": ['
            exit
        fi"#;
    let last_request = r#"result="$result"',"usage":{"inputTokens":5,"outputTokens":2,"totalTokens":7}'"#;
    let command = ["sh", "-c", &(export.to_owned() + &script(last_request)), "opencode", "acp"].map(str::to_owned);
    let entry = config::Agent { kind: "acp".parse().ok(), command: command.into(), ..config::Agent::default() };
    let host = TestHost::new();
    let mut agent = Definition::resolve("opencode", Some(&entry)).unwrap().open(host.setup(), host.clone());
    for _ in 0..2 {
        assert_eq!(
            agent.turn("Go").await.usage,
            Usage { input_tokens: 101, cache_read_tokens: 1, output_tokens: 10, ..Usage::default() }
        );
    }
}

#[tokio::test]
async fn each_way_of_ending_is_told_apart() {
    let failed = |reason: &str| Ending::Failed(reason.to_owned());
    for (on_prompt, ending) in [
        ("echo boom >&2; exit 2", failed("The agent exited with code 2: boom")),
        ("exit 75", Ending::OutOfQuota("The agent exited with code 75.".into())),
        (
            r#"send '"id":'"$id"',"error":{"code":429,"message":"Later."}'; continue"#,
            Ending::OutOfQuota("The agent failed. Later.".into()),
        ),
        (r#"result='"stopReason":"max_turn_requests"'"#, Ending::OutOfTurns),
        (
            r#"send '"id":'"$id"',"error":{"code":1,"message":"No model."}'; continue"#,
            failed("The agent failed. No model."),
        ),
    ] {
        let host = TestHost::new();
        let turn = open(&host, &format!("say so; {on_prompt}"), host.setup()).turn("Go").await;
        assert_eq!((turn.text.as_str(), turn.ending), ("so", ending));
    }
    let host = TestHost::new();
    let turn = host.script("acp", "echo usage >&2; exit 2", host.setup()).turn("Go").await;
    assert_eq!(turn.ending, failed("The agent exited with code 2: usage"));
}

#[tokio::test]
async fn an_agent_that_floods_us_with_requests_is_cut_off() {
    let host = TestHost::new();
    let flood = r#"exec yes '{"jsonrpc":"2.0","id":1,"method":"fs/read_text_file","params":{"sessionId":"s1"}}'"#;
    let turn = open(&host, flood, host.setup()).turn("Go").await;
    assert!(matches!(turn.ending, Ending::Failed(_)) && host.transcript().contains("reads no answers"), "{turn:?}");
}

#[tokio::test]
async fn after_an_abandoned_turn_the_next_resumes_in_a_new_process() {
    let host = TestHost::new();
    let mut agent = open(&host, "case $line in *First*) say stuck; exec sleep 600;; esac; say free", host.setup());
    tokio::select! {
        turn = agent.turn("First") => panic!("{turn:?}"),
        () = host.until_transcribed("stuck") => {}
    }
    assert_eq!(agent.turn("Second").await.text, "free");
    assert_eq!(received(&host)[4]["method"], "session/load");
}

fn remote(host: &std::sync::Arc<TestHost>, url: String) -> Box<dyn Agent> {
    let entry = config::Agent { url: Some(url), ..config::Agent::default() };
    Definition::resolve("far", Some(&entry)).unwrap().open(host.setup(), host.clone())
}

#[tokio::test]
async fn a_remote_agent_that_refuses_our_server_works_without_it() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let host = TestHost::new();
    let mut agent = remote(&host, format!("ws://{}/acp", listener.local_addr().unwrap()));
    tokio::spawn(async move {
        let mut socket = tokio_tungstenite::accept_async(listener.accept().await.unwrap().0).await.unwrap();
        for (key, value) in [
            ("result", json!({"protocolVersion": 1})),
            ("error", json!({"code": -32602, "message": "no stdio servers"})),
            ("result", json!({"sessionId": "r1"})),
            ("result", json!({"stopReason": "end_turn"})),
        ] {
            let request: Value =
                serde_json::from_str(socket.next().await.unwrap().unwrap().to_text().unwrap()).unwrap();
            let answer = json!({"jsonrpc": "2.0", "id": request["id"], key: value});
            socket.send(Message::text(answer.to_string())).await.unwrap();
        }
        socket.next().await;
    });
    assert_eq!(agent.turn("Go").await.ending, Ending::Normal);
    assert!(host.transcript().contains("no stdio servers"));
    assert!(matches!(agent.turn("Again").await.ending, Ending::Failed(reason) if reason.contains("closed")));
}

#[tokio::test]
async fn a_failed_tls_handshake_never_started_and_shows_no_secret() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let mut agent = remote(&TestHost::new(), format!("wss://{}/acp?key=hush", listener.local_addr().unwrap()));
    tokio::spawn(async move { drop(listener.accept().await) });
    let ending = agent.turn("Go").await.ending;
    assert!(matches!(&ending, Ending::NotStarted(reason) if !reason.contains("hush")), "{ending:?}");
}
