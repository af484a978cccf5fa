//! A client with no thread between it and the pipes, so that it adds as little as it can to what it times.

use std::{
    io::{BufRead, BufReader, Write},
    process::{Child, ChildStdin, ChildStdout, Command, Stdio},
    time::Instant,
};

use ekiden_conformance::{Process, Value, World, json};

use crate::table::Samples;

/// A program that answers each line with a line. Dropping it kills the program.
pub(crate) struct Client {
    child: Child,
    input: ChildStdin,
    output: BufReader<ChildStdout>,
    last_id: u64,
}

impl Client {
    pub(crate) fn spawn(command: &mut Command) -> Self {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().expect("the program starts");
        let (input, output) = child.stdin.take().zip(child.stdout.take()).unwrap();
        Self { child, input, output: BufReader::with_capacity(1 << 16, output), last_id: 0 }
    }

    /// A greeted `ekiden mcp`.
    pub(crate) fn mcp(world: &World, name: &str) -> Self {
        let mut client = Self::spawn(&mut world.cli(name).command(&["mcp"]));
        let info = json!({"name": "bench", "version": "0"});
        let hello = json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": info});
        client.request("initialize", &hello, &mut Samples::default());
        client.write_line(json!({"jsonrpc": "2.0", "method": "notifications/initialized"}).to_string());
        client
    }

    pub(crate) fn process(&self) -> Process {
        Process::of(self.child.id()).expect("the program is alive")
    }

    pub(crate) fn write_line(&mut self, line: String) {
        self.input.write_all((line + "\n").as_bytes()).unwrap();
    }

    pub(crate) fn read_line(&mut self) -> String {
        let mut line = String::new();
        assert!(self.output.read_line(&mut line).unwrap() > 0, "the program has gone");
        line
    }

    /// Times a request from its first byte to the last of its response, and gives the result.
    pub(crate) fn request(&mut self, method: &str, params: &Value, samples: &mut Samples) -> Value {
        self.last_id += 1;
        let line = json!({"jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params}).to_string();
        let start = Instant::now();
        self.write_line(line);
        loop {
            let (line, took) = (self.read_line(), start.elapsed());
            let mut message: Value = serde_json::from_str(&line).unwrap();
            if message["id"] == self.last_id {
                samples.add(took);
                return message["result"].take();
            }
        }
    }

    /// Times a call, which may be refused.
    pub(crate) fn attempt(&mut self, tool: &str, arguments: &Value, samples: &mut Samples) -> Value {
        self.request("tools/call", &json!({"name": tool, "arguments": arguments}), samples)["structuredContent"].take()
    }

    /// Times a call that must succeed.
    pub(crate) fn timed(&mut self, tool: &str, arguments: &Value, samples: &mut Samples) -> Value {
        let reply = self.attempt(tool, arguments, samples);
        assert!(reply["ok"] == true, "{tool} gave {reply}");
        reply
    }

    pub(crate) fn call(&mut self, tool: &str, arguments: &Value) -> Value {
        self.timed(tool, arguments, &mut Samples::default())
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        _ = self.child.kill().and_then(|()| self.child.wait());
    }
}
