//! Slack: Socket Mode for what comes in, and the Web API for the rest.

use std::{
    sync::OnceLock,
    time::{Duration, Instant},
};

use ekiden_schemas::{
    Timestamp,
    chat::{Author, Message, Post, Press},
};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::{
    Bot, Hear, Heard, Sent, Trouble,
    http::{self, Api},
    id, items, malformed,
    socket::{self, Frame, Socket},
};
use crate::chat::format::escape_html;

const PING: Duration = Duration::from_secs(10);
const PATIENCE: Duration = Duration::from_secs(30);
const BETWEEN_POSTS: Duration = Duration::from_secs(1);
/// How far Slack's clock may be behind ours.
const SKEW_SECONDS: i64 = 600;

pub(super) struct Slack {
    api: Api,
    token: String,
    app_token: String,
    channel: String,
    /// The answer to `auth.test`.
    me: OnceLock<Value>,
}

impl Slack {
    pub(super) fn new(api: Api, token: String, app_token: String, channel: String) -> Self {
        Self { api, token, app_token, channel, me: OnceLock::new() }
    }

    fn call(&self, token: &str, method: &str, body: Option<&Value>) -> Result<Value, Trouble> {
        let body = self.api.call(method, Some(&format!("Bearer {token}")), body)?.body;
        if body["ok"] == true {
            return Ok(body);
        }
        let reason = http::reason(&body["error"], token);
        let said = format!("Slack refused {} ({reason}).", method.split('?').next().unwrap_or(method));
        Err(match reason.as_str() {
            "internal_error" | "fatal_error" | "service_unavailable" | "request_timeout" | "ratelimited" => {
                Trouble::Failed(format!("{said} It is tried again."))
            }
            "channel_not_found" | "not_in_channel" => {
                Trouble::Refused(format!("{said} Check `channel`, and invite the bot to it."))
            }
            _ => Trouble::Refused(format!("{said} Check the tokens in the home's .env, and the app's scopes.")),
        })
    }

    /// Oldest first.
    fn messages_since(&self, thread: Option<&str>, since: Timestamp) -> Result<Vec<Value>, Trouble> {
        let method = thread.map_or("conversations.history?".to_owned(), |ts| format!("conversations.replies?ts={ts}&"));
        let (mut cursor, mut messages) = (String::new(), Vec::new());
        loop {
            let path = format!("{method}channel={}&oldest={}&limit=200{cursor}", self.channel, since.0);
            let page = self.call(&self.token, &path, None)?;
            messages.extend_from_slice(items(&page["messages"]));
            match page["response_metadata"]["next_cursor"].as_str().filter(|next| !next.is_empty()) {
                Some(next) => cursor = format!("&cursor={}", utf8_percent_encode(next, NON_ALPHANUMERIC)),
                None => break,
            }
        }
        // A thread's root comes whatever its age.
        messages.retain(|sent| time(sent).is_some_and(|at| at >= since));
        messages.sort_by_key(|sent| id(&sent["ts"]));
        Ok(messages)
    }

    fn message(&self, sent: &Value, channel: &str) -> Option<Message> {
        let me = self.me.get()?;
        let is_bot = !sent["bot_id"].is_null();
        let is_ours = sent["user"] == me["user_id"] || (is_bot && sent["bot_id"] == me["bot_id"]);
        let is_written =
            matches!(sent["subtype"].as_str(), None | Some("thread_broadcast" | "file_share" | "bot_message"));
        if is_ours || !is_written {
            return None;
        }
        let (ts, written) = (id(&sent["ts"])?, sent["text"].as_str()?);
        let text = written.replace(&format!("<@{}>", me["user_id"].as_str()?), "");
        let user = id(&sent["user"]).or_else(|| id(&sent["bot_id"]))?;
        Some(Message {
            channel: channel.to_owned(),
            thread: id(&sent["thread_ts"]).filter(|root| *root != ts),
            id: ts,
            reply_to: None,
            author: Author { name: user.clone(), id: user, is_bot },
            mentions_bot: text.len() != written.len(),
            text: text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&"),
            sent_at: time(sent)?,
        })
    }

    fn pass_on(&self, payload: &Value, hear: &mut Hear) -> Result<(), Trouble> {
        let event = &payload["event"];
        let channel =
            event["channel"].as_str().filter(|_| event["type"] == "message" || event["type"] == "app_mention");
        if let Some(message) = channel.and_then(|channel| self.message(event, channel)) {
            hear(Heard::Message(message))?;
        } else if let Some(press) = press(payload) {
            hear(Heard::Press(press))?;
        }
        Ok(())
    }
}

impl Bot for Slack {
    fn listen(&self, hear: &mut Hear) -> Result<(), Trouble> {
        self.me.set(self.call(&self.token, "auth.test", Some(&json!({})))?).ok();
        let opened = self.call(&self.app_token, "apps.connections.open", Some(&json!({})))?;
        let mut socket = Socket::connect(opened["url"].as_str().ok_or_else(malformed)?, &self.api.network)?;
        let mut pinged_at = Instant::now();
        loop {
            match socket.read(PATIENCE)? {
                Frame::Json(frame) if frame["type"] == "hello" => _ = hear(Heard::Connected)?,
                Frame::Json(frame) if frame["reason"] == "link_disabled" => {
                    return Err(Trouble::Refused("Socket Mode is off. Turn it on in the app's settings.".to_owned()));
                }
                Frame::Json(frame) if frame["type"] == "disconnect" => return Ok(()),
                Frame::Json(frame) => {
                    self.pass_on(&frame["payload"], hear)?;
                    if let Some(envelope) = frame.get("envelope_id") {
                        socket.send(&json!({"envelope_id": envelope}))?;
                    }
                }
                Frame::Control => _ = hear(Heard::Alive)?,
                Frame::Silence => _ = hear(Heard::Silence)?,
                Frame::Closed(_) => return Err(socket::dropped()),
            }
            if pinged_at.elapsed() > PING {
                socket.ping()?;
                pinged_at = Instant::now();
            }
        }
    }

    fn history(&self, thread: Option<&str>, since: Timestamp) -> Result<Vec<Message>, Trouble> {
        let mut sent = self.messages_since(thread, since)?;
        // The channel's history has no replies, and the bridge cannot know of a thread that is this new.
        let roots = sent.iter().filter(|root| thread.is_none() && root["reply_count"].as_u64() > Some(0));
        for root in roots.filter_map(|root| id(&root["ts"])).collect::<Vec<_>>() {
            sent.extend(self.messages_since(Some(&root), since)?);
        }
        Ok(sent.iter().filter_map(|sent| self.message(sent, &self.channel)).collect())
    }

    fn open_thread(&self, _: &str, root: Option<&str>) -> Result<Option<String>, Trouble> {
        Ok(root.map(str::to_owned))
    }

    fn post(&self, post: &Post) -> Result<Sent, Trouble> {
        if let Some(since) = post.tried_since {
            let earlier = self.messages_since(post.thread.as_deref(), Timestamp(since.0 - SKEW_SECONDS))?;
            let same = earlier.iter().find(|sent| sent["blocks"][0]["block_id"] == post.key.as_str());
            if let Some(message) = same.and_then(|sent| id(&sent["ts"])) {
                return Ok(Sent { message, pause: Duration::ZERO });
            }
        }
        let text = escape_html(post.text.trim_end());
        let plain = |text: &str| json!({"type": "plain_text", "text": text, "emoji": false});
        let mut blocks = vec![json!({"type": "section", "block_id": post.key, "text": plain(&text)})];
        if !post.buttons.is_empty() {
            let row = post.buttons.iter();
            let row = row
                .map(|it| json!({"type": "button", "text": plain(&it.label), "action_id": it.data, "value": it.data}));
            blocks.push(json!({"type": "actions", "elements": row.collect::<Value>()}));
        }
        let mut body = json!({
            "channel": self.channel, "text": text, "blocks": blocks,
            "mrkdwn": false, "unfurl_links": false, "unfurl_media": false,
        });
        if let Some(thread) = &post.thread {
            body["thread_ts"] = json!(thread);
        }
        let sent = self.call(&self.token, "chat.postMessage", Some(&body))?;
        Ok(Sent { message: id(&sent["ts"]).ok_or_else(malformed)?, pause: BETWEEN_POSTS })
    }
}

fn time(sent: &Value) -> Option<Timestamp> {
    sent["ts"].as_str()?.split('.').next()?.parse().ok()
}

fn press(payload: &Value) -> Option<Press> {
    let (action, user) = (&payload["actions"][0], id(&payload["user"]["id"])?);
    Some(Press {
        id: format!("{user} {}", id(&action["action_ts"])?),
        author: Author { name: user.clone(), id: user, is_bot: false },
        data: action["value"].as_str().filter(|_| payload["type"] == "block_actions")?.to_owned(),
    })
}
