//! Discord's REST API and gateway events, for one channel.

use serde_json::{Value, json};

use super::{BOT_TOKEN, CHANNEL, Member, Said, State, buttons, ok, query};
use crate::{Answer, Json, Post};

pub(super) fn answer(state: &mut State, request: &Post) -> Answer {
    if request.authorization != format!("Bot {BOT_TOKEN}") {
        return Answer::new(401, r#"{"message": "401: Unauthorized"}"#);
    }
    let body = &request.body;
    let path: Vec<_> = request.path.split('?').next().unwrap().split('/').skip(1).collect();
    match path[..] {
        ["gateway", "bot"] => ok(&json!({"url": state.socket_url, "session_start_limit": {"remaining": 1000}})),
        ["interactions", _, _, "callback"] => {
            state.answered_presses += 1;
            Answer::new(204, "")
        }
        ["channels", CHANNEL, "messages", root, "threads"] if state.threads.iter().any(|known| known == root) => {
            Answer::new(400, r#"{"code": 160004}"#)
        }
        ["channels", CHANNEL, "messages", root, "threads"] => {
            state.threads.push(root.to_owned());
            ok(&json!({"id": root}))
        }
        ["channels", channel, "messages"]
            if channel == CHANNEL || state.threads.iter().any(|known| known == channel) =>
        {
            let thread = (channel != CHANNEL).then(|| channel.to_owned());
            if let Some(after) = query(request, "after") {
                let is_wanted =
                    |said: &&Said| said.thread == thread && said.id.parse::<u64>().ok() > after.parse().ok();
                let page: Vec<_> = state.messages.iter().filter(is_wanted).take(100).collect();
                return ok(&page.into_iter().rev().map(message).collect());
            }
            let is_same = |said: &&Said| body["enforce_nonce"] == true && said.body["nonce"] == body["nonce"];
            if let Some(earlier) = state.messages.iter().find(is_same) {
                return ok(&message(earlier));
            }
            let said = Said {
                thread,
                buttons: buttons(&body["components"][0]["components"], "/label", "/custom_id"),
                body: body.clone(),
                ..state.draft(Member::OURS, body["content"].text())
            };
            let reply = message(&said);
            state.take_post(said, 2000, &reply)
        }
        _ => Answer::new(404, r#"{"message": "Unknown Channel"}"#),
    }
}

fn user(member: Member) -> Value {
    json!({"id": member.id.to_string(), "username": format!("member{}", member.id), "bot": member.is_bot})
}

fn message(said: &Said) -> Value {
    json!({
        "id": said.id, "type": 0, "channel_id": said.thread.as_deref().unwrap_or(CHANNEL), "author": user(said.author),
        "content": said.text, "message_reference": {"message_id": said.reply_to},
    })
}

fn dispatch(name: &str, data: &Value) -> Value {
    json!({"op": 0, "s": 1, "t": name, "d": data})
}

pub(super) fn ready() -> Value {
    dispatch("READY", &json!({"user": user(Member::OURS)}))
}

pub(super) fn event(said: &Said) -> Value {
    dispatch("MESSAGE_CREATE", &message(said))
}

pub(super) fn press(id: &str, presser: Member, data: &str) -> Value {
    let interaction =
        json!({"id": id, "token": "once", "member": {"user": user(presser)}, "data": {"custom_id": data}});
    dispatch("INTERACTION_CREATE", &interaction)
}
