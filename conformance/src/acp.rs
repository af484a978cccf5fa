//! An ACP client, over any transport.

use std::path::Path;

use serde_json::{Value, json};

use crate::{Caller, Cli, Json, Peer, Pending};

/// An ACP connection, which calls tools through `_ekiden/tools/call`.
pub struct Acp {
    pub peer: Peer,
    /// The result of `initialize`.
    pub greeting: Value,
}

impl Cli<'_> {
    /// An `ekiden acp` with flags of its own, such as `--profile`.
    #[track_caller]
    pub fn acp(&self, flags: &[&str]) -> Acp {
        Acp::greet(self.stdio(&[&["acp"], flags].concat()))
    }
}

impl Acp {
    #[track_caller]
    pub fn greet(peer: Peer) -> Self {
        let greeting = peer.request("initialize", json!({"protocolVersion": 1, "clientCapabilities": {}}));
        assert_eq!(greeting["protocolVersion"], 1);
        Self { peer, greeting }
    }

    /// Opens a session, and gives its id.
    #[track_caller]
    pub fn session(&self, cwd: &Path) -> String {
        self.peer.request("session/new", json!({"cwd": cwd, "mcpServers": []}))["sessionId"].text().to_owned()
    }

    /// Sends a prompt without waiting.
    pub fn start(&self, session: &str, text: &str) -> Pending<'_> {
        self.peer.start("session/prompt", json!({"sessionId": session, "prompt": [{"type": "text", "text": text}]}))
    }

    /// What was said in a turn that must end normally.
    #[track_caller]
    pub fn prompt(&self, session: &str, text: &str) -> String {
        let before = self.updates(session, "agent_message_chunk").len();
        assert_eq!(self.start(session, text).result()["stopReason"], "end_turn");
        self.updates(session, "agent_message_chunk")[before..]
            .iter()
            .map(|chunk| chunk["content"]["text"].text())
            .collect()
    }

    /// A session's updates of one kind so far.
    pub fn updates(&self, session: &str, kind: &str) -> Vec<Value> {
        let params = self.peer.received().into_iter().map(|mut message| message["params"].take());
        let own = params.filter(|params| params["sessionId"] == session).map(|mut params| params["update"].take());
        own.filter(|update| update["sessionUpdate"] == kind).collect()
    }
}

impl Caller for Acp {
    #[track_caller]
    fn call(&self, tool: &str, arguments: Value) -> Value {
        self.peer.request("_ekiden/tools/call", Value::from_iter([("name", json!(tool)), ("arguments", arguments)]))
    }
}
