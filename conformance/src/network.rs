//! The network doors of a running `ekiden serve`.

use std::{
    io::{BufRead, BufReader},
    iter,
    net::{Shutdown, TcpStream},
    process::{Child, ExitStatus, Stdio},
    sync::{Arc, OnceLock, mpsc},
    thread,
};

use rustix::process::Signal;
use serde_json::{Value, json};
use tokio_tungstenite::tungstenite::{self, ClientRequestBuilder, HandshakeError, Message, WebSocket, protocol::Role};
use ureq::{Body, http};

use crate::{Caller, Cli, Json, Mcp, PATIENCE, Peer, Process, World, until_some};

/// A server's address, and what to say to it in every request.
#[derive(Clone)]
pub struct Endpoint {
    /// As `ekiden serve` prints it.
    pub url: String,
    query: String,
    headers: Vec<(String, String)>,
}

/// An `ekiden serve` on a free loopback port. Dropping it kills it.
pub struct Server {
    pub endpoint: Endpoint,
    child: Child,
    stdout: mpsc::Receiver<String>,
}

/// A client of `/rpc`.
pub struct Rpc(pub Peer);

impl Cli<'_> {
    #[track_caller]
    pub fn serve(&self, flags: &[&str]) -> Server {
        let mut command = self.command(&[&["serve", "--listen", "127.0.0.1:0"], flags].concat());
        let mut child = command.stdout(Stdio::piped()).stderr(self.world.log("serve")).spawn().expect("ekiden starts");
        let (lines, (sender, stdout)) = (BufReader::new(child.stdout.take().unwrap()).lines(), mpsc::channel());
        thread::spawn(move || lines.map_while(Result::ok).try_for_each(|line| sender.send(line)));
        let url = stdout.recv_timeout(PATIENCE).expect("the server prints its address");
        Server { endpoint: Endpoint::new(&url), child, stdout }
    }
}

impl World {
    /// Makes a token for these boards, or with none for every board.
    #[track_caller]
    pub fn token(&self, name: &str, role: &str, boards: &[&str]) -> String {
        self.person().ok("tokens_create", json!({"name": name, "role": role, "boards": boards}))["token"]
            .text()
            .to_owned()
    }
}

impl Server {
    pub fn process(&self) -> Process {
        Process::of(self.child.id()).expect("the server is alive")
    }

    /// The next line that it prints, or none if it has ended.
    pub fn line(&self) -> Option<String> {
        self.stdout.recv_timeout(PATIENCE).ok()
    }

    /// Sends SIGTERM, and waits for the exit.
    #[track_caller]
    pub fn stop(&mut self) -> ExitStatus {
        self.process().signal(Signal::TERM);
        until_some("the server to exit", || self.child.try_wait().unwrap())
    }
}

impl std::ops::Deref for Server {
    type Target = Endpoint;

    fn deref(&self) -> &Endpoint {
        &self.endpoint
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

impl Endpoint {
    pub fn new(url: &str) -> Self {
        Self { url: url.trim_end_matches('/').to_owned(), query: String::new(), headers: Vec::new() }
    }

    #[must_use]
    pub fn header(&self, name: &str, value: &str) -> Self {
        let headers = self.headers.iter().cloned().chain([(name.to_owned(), value.to_owned())]).collect();
        Self { headers, ..self.clone() }
    }

    #[must_use]
    pub fn bearer(&self, token: &str) -> Self {
        self.header("Authorization", &format!("Bearer {token}"))
    }

    /// Puts a query, such as `client=hermes`, after every path.
    #[must_use]
    pub fn query(&self, query: &str) -> Self {
        Self { query: format!("?{query}"), ..self.clone() }
    }

    /// `HOST:PORT`.
    #[track_caller]
    pub fn address(&self) -> &str {
        self.url.strip_prefix("http://").expect("the address starts with http://")
    }

    #[track_caller]
    pub fn mcp_socket(&self, revision: &str) -> Mcp {
        Mcp::greet(self.socket("/mcp", &["mcp"]), revision)
    }

    #[track_caller]
    pub fn mcp_http(&self, revision: &str) -> Mcp {
        Mcp::greet(self.posts("/mcp"), revision)
    }

    #[track_caller]
    pub fn rpc_socket(&self) -> Rpc {
        Rpc(self.socket("/rpc", &[]))
    }

    pub fn rpc_http(&self) -> Rpc {
        Rpc(self.posts("/rpc"))
    }

    /// JSON-RPC on a WebSocket.
    #[track_caller]
    pub fn socket(&self, path: &str, subprotocols: &[&str]) -> Peer {
        let mut reader = self.upgrade(path, subprotocols).unwrap_or_else(|status| panic!("{path} answered {status}"));
        let stream = reader.get_ref().try_clone().unwrap();
        let mut writer = HangsUp(WebSocket::from_raw_socket(stream, Role::Client, None));
        let write = move |message: &[u8]| writer.send(message);
        let frames = iter::from_fn(move || reader.read().ok()).filter(Message::is_text);
        Peer::new(write, frames.map(|frame| frame.to_string()))
    }

    /// A bare WebSocket, or the status with which it was refused.
    #[track_caller]
    pub fn upgrade(&self, path: &str, subprotocols: &[&str]) -> Result<WebSocket<TcpStream>, u16> {
        let request =
            ClientRequestBuilder::new(format!("ws://{}{path}{}", self.address(), self.query).parse().unwrap());
        let request = self.headers.iter().fold(request, |request, (name, value)| request.with_header(name, value));
        let request = subprotocols.iter().fold(request, |request, name| request.with_sub_protocol(*name));
        let stream = TcpStream::connect(self.address()).expect("the server can be reached");
        stream.set_nodelay(true).unwrap();
        let config = tungstenite::protocol::WebSocketConfig::default().max_frame_size(None).read_buffer_size(4096);
        match tungstenite::client::client_with_config(request, stream, Some(config)) {
            Ok((socket, _)) => Ok(socket),
            Err(HandshakeError::Failure(tungstenite::Error::Http(response))) => Err(response.status().as_u16()),
            Err(error) => panic!("the upgrade of {path} failed: {error}"),
        }
    }

    /// One HTTP request, whatever its status.
    #[track_caller]
    pub fn http(&self, method: &str, path: &str, body: impl AsRef<[u8]>) -> http::Response<Body> {
        self.try_http(method, path, body.as_ref()).unwrap_or_else(|error| panic!("{method} {path} failed: {error}"))
    }

    fn try_http(&self, method: &str, path: &str, body: &[u8]) -> Result<http::Response<Body>, ureq::Error> {
        let request = http::Request::builder().method(method).uri(format!("{}{path}{}", self.url, self.query));
        let request =
            request.header("Content-Type", "application/json").header("Accept", "application/json, text/event-stream");
        let request = self.headers.iter().fold(request, |request, (name, value)| request.header(name, value));
        let config =
            ureq::Agent::config_builder().http_status_as_error(false).proxy(None).timeout_global(Some(PATIENCE));
        config.build().new_agent().run(request.body(body)?)
    }

    /// JSON-RPC with a POST for each message, and with the headers that MCP wants in either era.
    fn posts(&self, path: &'static str) -> Peer {
        let (endpoint, session, (sender, incoming)) = (self.clone(), Arc::new(OnceLock::new()), mpsc::channel());
        let write = move |bytes: &[u8]| {
            let message: Value = serde_json::from_slice(bytes).unwrap_or_default();
            let endpoint = session.get().unwrap_or(&endpoint).mirroring(&message);
            let (bytes, sender, session, is_request) =
                (bytes.to_vec(), sender.clone(), session.clone(), !message["id"].is_null());
            let posting = thread::spawn(move || {
                let failure = |why: String| json!({"id": message["id"], "error": why}).to_string();
                let response = match endpoint.try_http("POST", path, &bytes) {
                    Ok(response) => response,
                    Err(error) => return drop(sender.send(failure(error.to_string()))),
                };
                if let Some(id) = response.headers().get("Mcp-Session-Id") {
                    let opened = endpoint.header("Mcp-Session-Id", id.to_str().unwrap());
                    _ = session.set(opened.header("MCP-Protocol-Version", message["params"]["protocolVersion"].text()));
                }
                let status = response.status();
                for text in messages(response) {
                    let is_json_rpc = status.is_success() || text.contains("\"jsonrpc\"");
                    _ = sender.send(if is_json_rpc { text } else { failure(format!("{status}: {text}")) });
                }
            });
            // What follows a notification must not overtake it.
            if !is_request {
                _ = posting.join();
            }
        };
        Peer::new(write, incoming.into_iter())
    }

    fn mirroring(&self, message: &Value) -> Self {
        let params = &message["params"];
        let Some(revision) = params["_meta"]["io.modelcontextprotocol/protocolVersion"].as_str() else {
            return self.clone();
        };
        let endpoint = self.header("MCP-Protocol-Version", revision).header("Mcp-Method", message["method"].text());
        let name = ["name", "uri", "taskId"].into_iter().find_map(|field| params[field].as_str());
        name.map(|name| endpoint.header("Mcp-Name", name)).unwrap_or(endpoint)
    }
}

/// The JSON texts of a response, which may be a stream of events.
pub fn messages(response: http::Response<Body>) -> impl Iterator<Item = String> {
    let is_stream = response.body().mime_type() == Some("text/event-stream");
    let lines = BufReader::new(response.into_body().into_reader()).lines().map_while(Result::ok);
    let texts = lines
        .filter_map(move |line| if is_stream { line.strip_prefix("data:").map(str::to_owned) } else { Some(line) });
    texts.filter(|text| !text.trim().is_empty())
}

/// The writing half of a WebSocket, whose end is also the reading half's.
struct HangsUp(WebSocket<TcpStream>);

impl HangsUp {
    /// A failed write shows as the end of the input, which every wait reports.
    fn send(&mut self, message: &[u8]) {
        _ = self.0.send(Message::text(String::from_utf8_lossy(message).into_owned()));
    }
}

impl Drop for HangsUp {
    fn drop(&mut self) {
        _ = self.0.get_ref().shutdown(Shutdown::Both);
    }
}

impl Rpc {
    /// The events that its subscriptions have brought so far.
    pub fn events(&self) -> Vec<Value> {
        self.0.received().into_iter().map(|mut message| message["params"]["result"].take()).collect()
    }
}

impl Caller for Rpc {
    #[track_caller]
    fn call(&self, tool: &str, arguments: Value) -> Value {
        self.0.request(tool, arguments)
    }
}
