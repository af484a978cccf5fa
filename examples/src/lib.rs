//! What the examples share: a scratch home, a minimal MCP client, and a way to tell the story.

use std::{
    error::Error,
    fs,
    io::{BufRead, BufReader, Lines, Write},
    path::Path,
    process::{Child, ChildStdin, ChildStdout, Command, Stdio},
};

use anstream::println;
use anstyle::Style;
use serde_json::{Value, json};
use tempfile::TempDir;

pub type Result<T = ()> = std::result::Result<T, Box<dyn Error>>;

/// A home that is deleted afterwards, so that an example never touches `~/.ekiden`.
pub struct ScratchHome(TempDir);

impl ScratchHome {
    /// Makes the home, with this `config.toml`.
    pub fn new(config: &str) -> Result<Self> {
        let folder = TempDir::new()?;
        fs::write(folder.path().join("config.toml"), config)?;
        Ok(Self(folder))
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    /// This checkout's `ekiden`, built if need be, at the repository's root and on this home.
    pub fn ekiden(&self) -> Command {
        let mut command = Command::new(ekiden_conformance::binary());
        command.current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/..")).env_remove("EKIDEN_BOARD");
        command.arg("--home").arg(self.path());
        command
    }
}

/// An MCP client on stdio, with one request in flight. Dropping it kills its server.
pub struct Client {
    server: Child,
    requests: ChildStdin,
    responses: Lines<BufReader<ChildStdout>>,
    last_id: u64,
}

impl Client {
    /// Starts a server and greets it, as Claude Code, Codex or Hermes would.
    pub fn start(server: &mut Command) -> Result<Self> {
        let mut server = server.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let (requests, stdout) = server.stdin.take().zip(server.stdout.take()).ok_or("the server has no pipes")?;
        let mut client = Self { server, requests, responses: BufReader::new(stdout).lines(), last_id: 0 };
        let info = json!({"name": "example", "version": "1"});
        client
            .request("initialize", &json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": info}))?;
        writeln!(client.requests, "{}", json!({"jsonrpc": "2.0", "method": "notifications/initialized"}))?;
        Ok(client)
    }

    /// Calls a tool. A refusal is an error.
    pub fn call(&mut self, tool: &str, arguments: &Value) -> Result<Value> {
        let reply =
            self.request("tools/call", &json!({"name": tool, "arguments": arguments}))?["structuredContent"].take();
        if reply["ok"] == true {
            Ok(reply)
        } else {
            Err(format!("{tool} was refused: {}", text(&reply["error"])).into())
        }
    }

    /// Sends a JSON-RPC request, and gives its result.
    pub fn request(&mut self, method: &str, params: &Value) -> Result<Value> {
        self.last_id += 1;
        writeln!(
            self.requests,
            "{}",
            json!({"jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params})
        )?;
        for line in &mut self.responses {
            let message: Value = serde_json::from_str(&line?)?;
            if message["id"] == self.last_id {
                return message.get("result").cloned().ok_or_else(|| format!("{method} failed: {message}").into());
            }
        }
        Err("the server has gone".into())
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        _ = self.server.kill().and_then(|()| self.server.wait());
    }
}

/// Prints the heading of a step.
pub fn step(heading: &str) {
    let bold = Style::new().bold();
    println!("\n{bold}{heading}{bold:#}");
}

/// Prints lines under a heading.
pub fn tell(lines: impl AsRef<str>) {
    for line in lines.as_ref().trim_end().lines() {
        println!("  {line}");
    }
}

/// A reply's string, or nothing.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// A reply's list, or nothing.
pub fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Fails the example unless what it is about to claim is true.
pub fn ensure(holds: bool, claim: &str) -> Result {
    if holds { Ok(()) } else { Err(format!("it is not true that {claim}").into()) }
}
