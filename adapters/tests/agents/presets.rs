use ekiden_adapters::agents::{Earlier, Ending, Setup, Wrappers};
use ekiden_schemas::{config::Toolset, run::Usage};

use crate::{acp, host::TestHost};

fn last_arguments(host: &TestHost) -> String {
    host.launches.lock().unwrap().last().unwrap().command[4..].join(" ")
}

#[tokio::test]
async fn claude_is_read_by_its_result_and_resumed_by_its_session() {
    let host = TestHost::new();
    let script = r#"echo '{"type":"system","subtype":"init","session_id":"s1"}'; cat"#;
    let mut agent = host.script("claude", script, Setup { toolsets: vec![Toolset::Read], ..host.setup() });
    let turn = agent.turn(r#"{"type":"result","is_error":false,"result":"Mind the rate limit."}"#).await;
    assert_eq!((turn.text.as_str(), turn.ending), ("Mind the rate limit.", Ending::Normal));
    let turn = agent.turn(r#"{"type":"result","subtype":"success","is_error":true,"result":"No model."}"#).await;
    assert_eq!(turn.ending, Ending::Failed("No model.".into()));
    assert_eq!(agent.turn("").await.ending, Ending::Failed("The agent exited with code 0.".into()));
    let arguments = last_arguments(&host);
    for part in [
        "--tools Read,Glob,Grep,Skill --",
        "--resume s1",
        r#""/my bin/ekiden","pre-tool","claude""#,
        r#""--client","claude""#,
    ] {
        assert!(arguments.contains(part), "{arguments}");
    }
}

#[tokio::test]
async fn codex_without_our_hook_keeps_a_closed_sandbox_and_is_watched_by_its_events() {
    let host = TestHost::new();
    let earlier = Some(Earlier {
        was_cut_off: false,
        conversation: "t1".into(),
        usage: Usage { input_tokens: 30, ..Usage::default() },
    });
    let setup = Setup { earlier, toolsets: vec![Toolset::Terminal], ..host.setup() };
    let events = r#"{"type":"item.started","item":{"type":"command_execution","command":"ls"}}
        {"type":"turn.completed","usage":{"input_tokens":100,"output_tokens":7}}"#;
    let turn = host.script("codex", r#"[ "$1" = exec ] && cat"#, setup).turn(events).await;
    assert_eq!((turn.ending, turn.usage.input_tokens, host.seen.lock().unwrap().len()), (Ending::Normal, 70, 1));
    let arguments = last_arguments(&host);
    assert!(arguments.contains("-s read-only") && arguments.ends_with("resume t1 -") && !arguments.contains("network"));
}

#[tokio::test]
async fn hermes_reports_a_failed_model_as_text() {
    let quota = "API call failed after 3 retries: HTTP 429: slow down";
    for (text, ending) in [
        (quota, Ending::OutOfQuota(quota.into())),
        ("HTTP 401: bad key", Ending::LoggedOut("HTTP 401: bad key".into())),
        (
            r"Acme rate-limited every one of 3 attempts — wait, or switch models with /model.\n\nProvider said: busy",
            Ending::OutOfQuota("Acme rate-limited every one of 3 attempts. Provider said: busy".into()),
        ),
        (
            r"Acme rejected the request. Pick another model with /model.\n\nProvider said: HTTP 402: no funds",
            Ending::OutOfQuota("Acme rejected the request. Provider said: HTTP 402: no funds".into()),
        ),
        (
            r"Acme sent a broken reply — it is probably overloaded. Switch with /model.\n\nDetails: no choices",
            Ending::Failed("Acme sent a broken reply. Details: no choices".into()),
        ),
        (r"The log shows a rate limit.\n\nProvider said: HTTP 429", Ending::Normal),
        ("I now handle HTTP 429: see retry.rs", Ending::Normal),
    ] {
        let host = TestHost::new();
        let turn = host.script("hermes", &acp::script(&format!("say '{text}'")), host.setup()).turn("Go").await;
        assert_eq!(turn.ending, ending);
    }
}

#[tokio::test]
async fn codexs_adapter_reports_a_failed_model_by_its_threads_status_or_its_errors_data() {
    let broke =
        r#"update '"sessionUpdate":"session_info_update","_meta":{"codex":{"threadStatus":{"type":"systemError"}}}'"#;
    let full = "Selected model is at capacity.";
    for (on_prompt, ending) in [
        (format!("{broke}; say '{full}'"), Ending::OutOfQuota(full.into())),
        (format!("{broke}; say 'Bad request.'"), Ending::Failed("Bad request.".into())),
        (format!("say '{full}'"), Ending::Normal),
    ] {
        let host = TestHost::new();
        assert_eq!(host.script("codex-acp", &acp::script(&on_prompt), host.setup()).turn("Go").await.ending, ending);
    }
    for (info, is_quota) in [
        (r#""usageLimitExceeded""#, true),
        (r#"{"responseTooManyFailedAttempts":{"httpStatusCode":429}}"#, true),
        (r#""badRequest""#, false),
    ] {
        let error = format!(r#""error":{{"code":-32603,"message":"Oh.","data":{{"codexErrorInfo":{info}}}}}"#);
        let script = acp::script(&format!(r#"send '"id":'"$id"',{error}'; continue"#));
        let host = TestHost::new();
        let ending = host.script("codex-acp", &script, host.setup()).turn("Go").await.ending;
        assert_eq!(matches!(ending, Ending::OutOfQuota(_)), is_quota, "{ending:?}");
    }
}

#[tokio::test]
async fn a_codex_that_does_not_take_our_hook_is_not_started_where_it_should_be_confined() {
    for preset in ["codex", "codex-acp"] {
        let host = TestHost::new();
        let setup = Setup { wrappers: Some(Wrappers::at("/nowhere".into())), ..host.setup() };
        let ending = host.script(preset, "true", setup).turn("Go").await.ending;
        assert!(matches!(&ending, Ending::NotStarted(why) if why.contains("cannot be confined")), "{ending:?}");
        assert_eq!(host.launches.lock().unwrap().len(), 1);
    }
}
