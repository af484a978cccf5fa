//! An MCP client, in any revision and over any transport.

use serde_json::{Value, json};

use crate::{Caller, Json, Peer, Pending};

/// The first revision with no handshake.
pub const MODERN: &str = "2026-07-28";
/// Every revision that ekiden speaks.
pub const REVISIONS: [&str; 5] = ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25", MODERN];

/// An MCP connection. Every reply is checked against the size that a model may be sent.
pub struct Mcp {
    pub peer: Peer,
    /// The result of `initialize`, or of `server/discover`.
    pub greeting: Value,
    modern: bool,
}

impl Mcp {
    /// Opens the conversation in this revision.
    #[track_caller]
    pub fn greet(peer: Peer, revision: &str) -> Self {
        let mut mcp = Self { peer, greeting: Value::Null, modern: revision == MODERN };
        if mcp.modern {
            mcp.greeting = mcp.start("server/discover", json!({})).result();
            assert!(mcp.greeting["supportedVersions"].mentions(MODERN), "{}", mcp.greeting);
        } else {
            let client = json!({"name": "conformance", "version": "0"});
            let hello = json!({"protocolVersion": revision, "capabilities": {}, "clientInfo": client});
            mcp.greeting = mcp.peer.request("initialize", hello);
            assert_eq!(mcp.greeting["protocolVersion"], revision);
            mcp.peer.send(json!({"method": "notifications/initialized"}));
        }
        mcp
    }

    /// Sends any request, with what the revision wants in each.
    pub fn start(&self, method: &str, mut params: Value) -> Pending<'_> {
        if self.modern {
            params["_meta"]["io.modelcontextprotocol/protocolVersion"] = json!(MODERN);
            params["_meta"]["io.modelcontextprotocol/clientCapabilities"] = json!({});
        }
        self.peer.start(method, params)
    }

    /// The entries of `tools/list`.
    #[track_caller]
    pub fn tools(&self) -> Value {
        self.start("tools/list", json!({})).result()["tools"].take()
    }

    #[track_caller]
    pub fn tool_names(&self) -> Vec<String> {
        self.tools().column("name")
    }

    /// Starts a tool call without waiting.
    pub fn begin(&self, tool: &str, arguments: Value) -> PendingCall<'_> {
        PendingCall(self.start("tools/call", Value::from_iter([("name", json!(tool)), ("arguments", arguments)])))
    }
}

impl Caller for Mcp {
    #[track_caller]
    fn call(&self, tool: &str, arguments: Value) -> Value {
        self.begin(tool, arguments).reply()
    }
}

/// A tool call in flight, around its request.
pub struct PendingCall<'p>(pub Pending<'p>);

impl PendingCall<'_> {
    /// Waits for the reply object.
    #[track_caller]
    pub fn reply(self) -> Value {
        let result = self.0.result();
        let [block] = result["content"].items() else { panic!("not one block: {result}") };
        let text = block["text"].text();
        assert!(text.chars().count() <= 10_000, "a reply of {} characters: {text:.300}", text.chars().count());
        serde_json::from_str(text).expect("the text block is JSON")
    }
}
