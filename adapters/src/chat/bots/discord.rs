//! Discord: the gateway for what comes in, and REST for the rest.
//!
//! A connection is never resumed. Each identifies anew, and the bridge reads what it missed from the history, as it must
//! after a restart anyway.

use std::{
    sync::OnceLock,
    time::{Duration, Instant},
};

use ekiden_schemas::{
    Timestamp,
    chat::{Author, Message, Post, Press},
};
use serde_json::{Value, json};

use super::{
    Bot, Hear, Heard, PRESS_IGNORED, Sent, Trouble,
    http::{self, Answer, Api},
    id, items, malformed,
    socket::{self, Frame, Socket},
};

/// Guilds, their messages, direct messages, and the messages' content.
const INTENTS: u32 = 1 | 512 | 4096 | 32768;
/// Discord resets a token that uses up its identifies. Its own count holds across restarts.
const SPARE_IDENTIFIES: u64 = 100;
/// An id is the milliseconds since this time, shifted left.
const EPOCH_MILLIS: i64 = 1_420_070_400_000;
const ID_SHIFT: u32 = 22;
const SUPPRESS_EMBEDS: u32 = 1 << 2;
const EPHEMERAL: u32 = 1 << 6;
const THREAD_EXISTS: u32 = 160_004;
const PAGE: usize = 100;

pub(super) struct Discord {
    api: Api,
    token: String,
    channel: String,
    own_id: OnceLock<String>,
}

impl Discord {
    pub(super) fn new(api: Api, token: &str, channel: String) -> Self {
        Self { api, token: token.to_owned(), channel, own_id: OnceLock::new() }
    }

    fn request(&self, path: &str, body: Option<&Value>) -> Result<Answer, Trouble> {
        self.api.call(path, Some(&format!("Bot {}", self.token)), body)
    }

    fn accepted(&self, answer: Answer) -> Result<Answer, Trouble> {
        let step = match answer.status {
            200..300 => return Ok(answer),
            401 => "Check the token in the home's .env.",
            _ => "Check `channel`, and that the bot may read, post and make threads there.",
        };
        let reason = http::reason(&answer.body["message"], &self.token);
        Err(Trouble::Refused(format!("Discord answered {} ({reason}). {step}", answer.status)))
    }

    fn call(&self, path: &str, body: Option<&Value>) -> Result<Answer, Trouble> {
        self.accepted(self.request(path, body)?)
    }

    fn connect(&self) -> Result<Socket, Trouble> {
        let gateway = self.call("gateway/bot", None)?.body;
        if gateway["session_start_limit"]["remaining"].as_u64().is_some_and(|left| left < SPARE_IDENTIFIES) {
            let why = "The bot has connected too often today, so it waits. Stop whatever keeps restarting it.";
            return Err(Trouble::Refused(why.to_owned()));
        }
        let mut url = gateway["url"].as_str().and_then(|url| url::Url::parse(url).ok()).ok_or_else(malformed)?;
        url.set_query(Some("v=10&encoding=json"));
        Socket::connect(url.as_str(), &self.api.network)
    }

    fn dispatch(&self, name: &str, data: &Value, hear: &mut Hear) -> Result<(), Trouble> {
        match name {
            "READY" => {
                self.own_id.set(id(&data["user"]["id"]).ok_or_else(malformed)?).ok();
                hear(Heard::Connected)?;
            }
            "MESSAGE_CREATE" => _ = self.message(data).map(|message| hear(Heard::Message(message))).transpose()?,
            "INTERACTION_CREATE" => {
                let Some((press, token)) = press(data).zip(data["token"].as_str()) else { return Ok(()) };
                let path = format!("interactions/{}/{token}/callback", press.id);
                let answer = if hear(Heard::Press(press))? {
                    json!({"type": 6})
                } else {
                    json!({"type": 4, "data": {"content": PRESS_IGNORED, "flags": EPHEMERAL}})
                };
                // An answer that comes too late only shows the presser an error.
                self.request(&path, Some(&answer)).ok();
            }
            _ => {}
        }
        Ok(())
    }

    fn message(&self, sent: &Value) -> Option<Message> {
        let own_id = self.own_id.get()?;
        let mut author = author(&sent["author"]).filter(|author| author.id != *own_id)?;
        author.is_bot |= !sent["webhook_id"].is_null();
        // Other types are the service's own notes, such as of a new thread.
        sent["type"].as_u64().is_none_or(|kind| kind == 0 || kind == 19).then_some(())?;
        let written = sent["content"].as_str()?;
        let text = written.replace(&format!("<@{own_id}>"), "").replace(&format!("<@!{own_id}>"), "");
        let (message, channel) = (id(&sent["id"])?, id(&sent["channel_id"])?);
        Some(Message {
            sent_at: Timestamp(((message.parse::<i64>().ok()? >> ID_SHIFT) + EPOCH_MILLIS) / 1000),
            id: message,
            thread: Some(channel.clone()).filter(|channel| *channel != self.channel),
            channel,
            reply_to: id(&sent["message_reference"]["message_id"]),
            author,
            mentions_bot: text.len() != written.len(),
            text,
        })
    }
}

impl Bot for Discord {
    fn listen(&self, hear: &mut Hear) -> Result<(), Trouble> {
        let mut socket = self.connect()?;
        let mut interval = Duration::from_secs(15);
        let (mut next_beat, mut sequence, mut is_acknowledged) = (None::<Instant>, Value::Null, true);
        loop {
            match socket.read(interval * 2)? {
                Frame::Json(frame) => match frame["op"].as_u64() {
                    Some(0) => {
                        sequence = frame["s"].clone();
                        self.dispatch(frame["t"].as_str().unwrap_or_default(), &frame["d"], hear)?;
                    }
                    Some(1) => socket.send(&json!({"op": 1, "d": sequence}))?,
                    Some(7) => return Ok(()),
                    Some(9) => return Err(socket::dropped()),
                    Some(10) => {
                        let millis = frame["d"]["heartbeat_interval"].as_u64().ok_or_else(malformed)?;
                        interval = Duration::from_millis(millis.clamp(1000, 600_000));
                        next_beat = Some(Instant::now() + interval.mul_f64(fastrand::f64()));
                        let properties = json!({"os": std::env::consts::OS, "browser": "ekiden", "device": "ekiden"});
                        let identity = json!({"token": self.token, "intents": INTENTS, "properties": properties});
                        socket.send(&json!({"op": 2, "d": identity}))?;
                    }
                    Some(11) => {
                        is_acknowledged = true;
                        hear(Heard::Alive)?;
                    }
                    _ => {}
                },
                Frame::Closed(code) => return Err(closed(code)),
                Frame::Control | Frame::Silence => _ = hear(Heard::Silence)?,
            }
            if next_beat.is_some_and(|at| at <= Instant::now()) {
                if !std::mem::take(&mut is_acknowledged) {
                    return Err(socket::dropped());
                }
                socket.send(&json!({"op": 1, "d": sequence}))?;
                next_beat = Some(Instant::now() + interval);
            }
        }
    }

    fn history(&self, thread: Option<&str>, since: Timestamp) -> Result<Vec<Message>, Trouble> {
        let channel = thread.unwrap_or(&self.channel);
        let (mut after, mut messages) = ((since.0 * 1000 - EPOCH_MILLIS).max(0) << ID_SHIFT, Vec::new());
        loop {
            let answer = self.call(&format!("channels/{channel}/messages?after={after}&limit={PAGE}"), None)?;
            std::thread::sleep(answer.pause);
            let page = items(&answer.body);
            messages.extend(page.iter().rev().filter_map(|sent| self.message(sent)));
            let newest = page.iter().filter_map(|sent| id(&sent["id"])?.parse().ok()).max();
            match newest.filter(|newest| page.len() >= PAGE && *newest > after) {
                Some(newest) => after = newest,
                None => return Ok(messages),
            }
        }
    }

    fn open_thread(&self, title: &str, root: Option<&str>) -> Result<Option<String>, Trouble> {
        let Some(root) = root else { return Ok(None) };
        let body = json!({"name": title.chars().take(50).collect::<String>()});
        let answer = self.request(&format!("channels/{}/messages/{root}/threads", self.channel), Some(&body))?;
        if answer.body["code"] == THREAD_EXISTS {
            return Ok(Some(root.to_owned()));
        }
        id(&self.accepted(answer)?.body["id"]).map(Some).ok_or_else(malformed)
    }

    fn post(&self, post: &Post) -> Result<Sent, Trouble> {
        let mut body = json!({
            // A code block has no escapes, so a zero-width space keeps backticks from closing it.
            "content": format!("```\n{}\n```", post.text.trim_end().replace('`', "`\u{200b}")),
            "allowed_mentions": {"parse": []},
            "flags": SUPPRESS_EMBEDS,
            "nonce": post.key,
            "enforce_nonce": true,
        });
        if !post.buttons.is_empty() {
            let row =
                post.buttons.iter().map(|it| json!({"type": 2, "style": 2, "label": it.label, "custom_id": it.data}));
            body["components"] = json!([{"type": 1, "components": row.collect::<Value>()}]);
        }
        let channel = post.thread.as_ref().unwrap_or(&self.channel);
        let answer = self.call(&format!("channels/{channel}/messages"), Some(&body))?;
        Ok(Sent { message: id(&answer.body["id"]).ok_or_else(malformed)?, pause: answer.pause })
    }
}

fn closed(code: u16) -> Trouble {
    let step = match code {
        4004 => "Check the token in the home's .env.",
        4014 => "Turn on the bot's Message Content Intent in the developer portal.",
        4010..=4013 => "Update ekiden.",
        _ => return socket::dropped(),
    };
    Trouble::Refused(format!("Discord closed the connection with {code}. {step}"))
}

fn author(user: &Value) -> Option<Author> {
    let name = user["username"].as_str().unwrap_or_default().to_owned();
    Some(Author { id: id(&user["id"])?, name, is_bot: user["bot"] == true })
}

fn press(interaction: &Value) -> Option<Press> {
    Some(Press {
        id: id(&interaction["id"])?,
        author: author(&interaction["member"]["user"]).or_else(|| author(&interaction["user"]))?,
        data: interaction["data"]["custom_id"].as_str()?.to_owned(),
    })
}
