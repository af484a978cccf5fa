//! The agent's side of ACP, on stdio.

use std::{
    io::{self, BufReader},
    rc::Rc,
};

use ekiden_conformance::{Json, Peer, Value, json};

use crate::actor::Actor;

/// Answers requests until stdin closes.
pub(crate) fn serve(actor: &mut Actor) {
    let peer = Rc::new(Peer::lines(io::stdout(), BufReader::new(io::stdin())));
    for (position, message) in (0..).map_while(|position| Some((position, peer.nth(position)?))) {
        actor.note(|record| record.messages.push(message.clone()));
        let (method, params) = (message["method"].text(), &message["params"]);
        let mut response = match method {
            "initialize" => {
                json!({"result": {"protocolVersion": 1, "agentCapabilities": {"loadSession": true}, "authMethods": []}})
            }
            "session/new" | "session/load" => open(actor, &peer, params["sessionId"].as_str()),
            "session/prompt" => {
                actor.session.as_mut().expect("a session is open").prompt_position = position;
                let blocks: Vec<_> =
                    params["prompt"].items().iter().filter_map(|block| block["text"].as_str()).collect();
                actor.perform(&blocks.join("\n")).unwrap_or_else(|| json!({"result": {"stopReason": "end_turn"}}))
            }
            _ => json!({"error": {"code": -32601, "message": "Method not found"}}),
        };
        if let Some(id) = message.get("id") {
            response["id"] = id.clone();
            peer.send(response);
        }
        if let ("session/new", Some(session)) = (method, &actor.session) {
            let compact = json!({"name": "compact", "description": "Compact the conversation"});
            session.update(json!({"sessionUpdate": "available_commands_update", "availableCommands": [compact]}));
        }
    }
}

/// Opens a new session, or loads one and replays what was said in it.
fn open(actor: &mut Actor, peer: &Rc<Peer>, loaded: Option<&str>) -> Value {
    let id = loaded.map_or_else(|| format!("{}-{}", actor.record.name, actor.record.start), str::to_owned);
    let session = Session { peer: Rc::clone(peer), id: id.clone(), prompt_position: 0, tool_calls: 0 };
    for earlier in actor.stage.records().iter().filter(|record| loaded.is_some() && record.session.as_deref() == loaded)
    {
        for text in &earlier.said {
            session.say(text);
        }
    }
    actor.session = Some(session);
    actor.note(|record| record.session = Some(id.clone()));
    json!({"result": if loaded.is_some() { json!({}) } else { json!({"sessionId": id}) }})
}

pub(crate) struct Session {
    peer: Rc<Peer>,
    id: String,
    /// Where this turn's prompt stands among the messages received.
    prompt_position: usize,
    tool_calls: usize,
}

impl Session {
    pub(crate) fn update(&self, update: Value) {
        self.peer.notify("session/update", Value::from_iter([("sessionId", json!(self.id)), ("update", update)]));
    }

    pub(crate) fn say(&self, text: &str) {
        self.update(json!({"sessionUpdate": "agent_message_chunk", "content": {"type": "text", "text": text}}));
    }

    pub(crate) fn tool_call(&mut self, fields: Value) {
        let mut call = self.identify(fields);
        call["sessionUpdate"] = json!("tool_call");
        self.update(call);
    }

    pub(crate) fn ask_permission(&mut self, fields: Value) -> String {
        let options = [("allow", "allow_once"), ("always", "allow_always"), ("reject", "reject_once")]
            .map(|(id, kind)| json!({"optionId": id, "name": id, "kind": kind}));
        let call = self.identify(fields);
        let params = json!({"sessionId": self.id, "toolCall": call, "options": options});
        let result = self.peer.request("session/request_permission", params);
        result["outcome"]["optionId"].as_str().unwrap_or("cancelled").to_owned()
    }

    pub(crate) fn is_cancelled(&self) -> bool {
        self.peer.received()[self.prompt_position..].iter().any(|message| message["method"] == "session/cancel")
    }

    fn identify(&mut self, mut fields: Value) -> Value {
        self.tool_calls += 1;
        for (name, default) in [("toolCallId", format!("call-{}", self.tool_calls)), ("title", "A tool".to_owned())] {
            if fields[name].is_null() {
                fields[name] = json!(default);
            }
        }
        fields
    }
}
