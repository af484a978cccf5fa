//! Slack's Web API and Socket Mode envelopes, for one channel.

use serde_json::{Value, json};

use super::{APP_TOKEN, BOT_TOKEN, CHANNEL, Member, Said, State, buttons, ok, query};
use crate::{Answer, Json, Post};

pub(super) fn answer(state: &mut State, request: &Post) -> Answer {
    let method = &request.path.split('?').next().unwrap()[1..];
    let token = if method == "apps.connections.open" { APP_TOKEN } else { BOT_TOKEN };
    if request.authorization != format!("Bearer {token}") {
        return ok(&json!({"ok": false, "error": "invalid_auth"}));
    }
    let body = &request.body;
    match method {
        "auth.test" => ok(&json!({"ok": true, "user_id": Member::OURS.id.to_string(), "bot_id": "B4242"})),
        "apps.connections.open" => ok(&json!({"ok": true, "url": state.socket_url})),
        "conversations.history" | "conversations.replies" => {
            let oldest: u64 = query(request, "oldest").unwrap().parse().unwrap();
            let is_wanted =
                |said: &&Said| said.thread.as_deref() == query(request, "ts") && said.millis >= oldest * 1000;
            let with_replies = |said: &Said| {
                let mut message = message(said);
                let replies = state.messages.iter().filter(|reply| reply.thread.as_ref() == Some(&said.id));
                message["reply_count"] = json!(replies.count());
                message
            };
            let messages: Value = state.messages.iter().rev().filter(is_wanted).map(with_replies).collect();
            ok(&json!({"ok": true, "messages": messages}))
        }
        "chat.postMessage" => {
            let said = Said {
                thread: body["thread_ts"].as_str().map(str::to_owned),
                buttons: buttons(&body["blocks"][1]["elements"], "/text/text", "/value"),
                body: body.clone(),
                ..state.draft(Member::OURS, body["blocks"][0]["text"]["text"].text())
            };
            let reply = json!({"ok": true, "ts": said.id});
            state.take_post(said, 3000, &reply)
        }
        _ => ok(&json!({"ok": false, "error": "unknown_method"})),
    }
}

fn message(said: &Said) -> Value {
    json!({
        "type": "message", "channel": CHANNEL, "ts": said.id, "thread_ts": said.thread, "text": said.text,
        "user": said.author.id.to_string(), "bot_id": said.author.is_bot.then(|| format!("B{}", said.author.id)),
        "blocks": said.body["blocks"],
    })
}

pub(super) fn event(said: &Said) -> Value {
    json!({"type": "events_api", "envelope_id": said.id, "payload": {"type": "event_callback", "event": message(said)}})
}

pub(super) fn press(id: &str, presser: Member, data: &str) -> Value {
    let actions = json!([{"value": data, "action_ts": id}]);
    let payload = json!({"type": "block_actions", "user": {"id": presser.id.to_string()}, "actions": actions});
    json!({"type": "interactive", "envelope_id": format!("press {id}"), "payload": payload})
}
