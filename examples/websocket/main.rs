//! A WebSocket client that plans two cards over MCP, and follows on `/rpc` how a remote worker finishes them.
//!
//! Run it with `cargo run --example websocket`. The worker is `worker/worker.py`, so it needs `python3`.

use std::{
    io::{BufRead, BufReader},
    net::TcpStream,
    process::{Command, Stdio},
};

use ekiden_examples::{Result, ScratchHome, ensure, step, tell, text};
use serde_json::{Value, json};
use tokio_tungstenite::tungstenite::{self, ClientRequestBuilder, Message, WebSocket, stream::MaybeTlsStream};

const WORKER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/worker/worker.py");

fn main() -> Result {
    let home = ScratchHome::new("")?;
    let mut server = home.ekiden().args(["serve", "--listen", "127.0.0.1:0"]).stdout(Stdio::piped()).spawn()?;
    let mut printed = BufReader::new(server.stdout.take().ok_or("the server has no stdout")?).lines();
    let outcome = visit(&home, &printed.next().ok_or("the server printed no address")??);
    server.kill().and_then(|()| server.wait())?;
    outcome
}

fn visit(home: &ScratchHome, url: &str) -> Result {
    let token = |name: &str, role: &str| -> Result<String> {
        let made = home.ekiden().args(["--as-person", "token", "create", name, "--role", role]).output()?;
        Ok(String::from_utf8(made.stdout)?.trim().to_owned())
    };

    step("1. A planner connects to /mcp with an orchestrator token, and makes two cards");
    let mut planner = Socket::open(url, "/mcp", &token("planner", "orchestrator")?)?;
    let info = json!({"name": "example", "version": "1"});
    planner.request("initialize", &json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": info}))?;
    planner.send(&json!({"jsonrpc": "2.0", "method": "notifications/initialized"}))?;
    let cards = json!([{"key": "build", "title": "Build"}, {"key": "ship", "title": "Ship", "parents": ["build"]}]);
    let made = planner.request("tools/call", &json!({"name": "kanban_create", "arguments": {"cards": cards}}))?;
    tell(made["structuredContent"]["task_ids"].to_string());

    step("2. An onlooker subscribes to events on /rpc with a viewer token, and may change nothing");
    let mut onlooker = Socket::open(url, "/rpc", &token("onlooker", "viewer")?)?;
    let refusal = onlooker.request("kanban_create", &json!({"title": "Mine"}))?;
    ensure(refusal["code"] == "forbidden", "a viewer cannot create")?;
    tell(text(&refusal["error"]));
    onlooker.request("events_subscribe", &json!({"after": 0}))?;

    step("3. A remote worker claims them over HTTP, one after the other");
    let mut worker = Command::new("python3");
    worker
        .args([WORKER, url, "wc", "-c"])
        .env("EKIDEN_TOKEN", token("builder", "worker")?)
        .env("no_proxy", "127.0.0.1");
    let report = String::from_utf8(worker.stderr(Stdio::inherit()).output()?.stdout)?;
    tell(&report);
    ensure(report.matches(" done").count() == 2, "the worker finishes both")?;

    step("4. The onlooker has been told who did what");
    let mut completed = 0;
    while completed < 2 {
        let event = onlooker.receive()?["params"]["result"].take();
        if let Some(card) = event["task_id"].as_str() {
            tell(format!("{card} {} by {}", text(&event["kind"]), text(&event["actor"])));
        }
        completed += usize::from(event["kind"] == "completed");
    }
    Ok(())
}

/// JSON-RPC with one message to a text frame, and one request in flight.
struct Socket {
    socket: WebSocket<MaybeTlsStream<TcpStream>>,
    last_id: u64,
}

impl Socket {
    /// The token goes as a subprotocol, which also works where headers cannot be set, as in a browser.
    fn open(url: &str, path: &str, token: &str) -> Result<Self> {
        let address = format!("{}{path}", url.replacen("http", "ws", 1)).parse()?;
        let (socket, _) =
            tungstenite::connect(ClientRequestBuilder::new(address).with_sub_protocol(format!("bearer.{token}")))?;
        Ok(Self { socket, last_id: 0 })
    }

    fn request(&mut self, method: &str, params: &Value) -> Result<Value> {
        self.last_id += 1;
        self.send(&json!({"jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params}))?;
        let response = self.receive()?;
        response.get("result").cloned().ok_or_else(|| format!("{method} failed: {response}").into())
    }

    fn send(&mut self, message: &Value) -> Result {
        Ok(self.socket.send(Message::text(message.to_string()))?)
    }

    fn receive(&mut self) -> Result<Value> {
        Ok(serde_json::from_str(self.socket.read()?.to_text()?)?)
    }
}
