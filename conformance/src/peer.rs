//! JSON-RPC over any stream of messages, with any number of requests in flight.

use std::{
    collections::HashMap,
    io::{BufRead, BufReader, Write},
    process::{Child, Command, ExitStatus, Stdio},
    sync::{
        Arc, Condvar, Mutex,
        atomic::{AtomicU64, Ordering},
    },
    thread,
};

use serde_json::{Value, json};

use crate::{PATIENCE, Process, until_some};

type Writer = Box<dyn FnMut(&[u8]) + Send>;

/// One end of a JSON-RPC connection. Dropping it kills the program at the other end, if it started one.
pub struct Peer {
    writer: Mutex<Option<Writer>>,
    mail: Arc<(Mutex<Mail>, Condvar)>,
    last_id: AtomicU64,
    child: Option<Mutex<Child>>,
}

#[derive(Default)]
struct Mail {
    responses: HashMap<u64, Value>,
    /// Everything else: requests, notifications, and errors that name no request of ours.
    received: Vec<Value>,
    /// Why nothing more will come.
    ended: Option<String>,
}

impl Peer {
    /// Speaks over a transport that writes one message at a time, and yields those that arrive.
    pub fn new(
        write: impl FnMut(&[u8]) + Send + 'static,
        incoming: impl Iterator<Item = String> + Send + 'static,
    ) -> Self {
        let mail = Arc::<(Mutex<Mail>, Condvar)>::default();
        let shared = Arc::clone(&mail);
        thread::spawn(move || sort_mail(incoming, &shared));
        Self { writer: Mutex::new(Some(Box::new(write))), mail, last_id: AtomicU64::new(0), child: None }
    }

    /// Speaks one message a line.
    pub fn lines(mut output: impl Write + Send + 'static, input: impl BufRead + Send + 'static) -> Self {
        // A failed write shows as the end of the input, which every wait reports.
        let write = move |message: &[u8]| drop(output.write_all(&[message, b"\n"].concat()));
        Self::new(write, input.lines().map_while(Result::ok))
    }

    /// Starts a program, and speaks on its stdio.
    pub fn spawn(command: &mut Command) -> Self {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().expect("the program starts");
        let (stdin, stdout) = child.stdin.take().zip(child.stdout.take()).expect("both are pipes");
        let mut peer = Self::lines(stdin, BufReader::new(stdout));
        peer.child = Some(Mutex::new(child));
        peer
    }

    /// Sends bytes as one message, whatever they are.
    pub fn send_raw(&self, message: impl AsRef<[u8]>) {
        self.writer.lock().unwrap().as_mut().expect("this end is open")(message.as_ref());
    }

    /// Sends a message, adding its `jsonrpc` field.
    pub fn send(&self, mut message: Value) {
        message["jsonrpc"] = json!("2.0");
        self.send_raw(message.to_string());
    }

    pub fn notify(&self, method: &str, params: Value) {
        self.send(Value::from_iter([("method", json!(method)), ("params", params)]));
    }

    /// Answers a request of the other side.
    pub fn respond(&self, request: &Value, result: Value) {
        self.send(Value::from_iter([("id", request["id"].clone()), ("result", result)]));
    }

    /// Sends a request without waiting.
    pub fn start(&self, method: &str, params: Value) -> Pending<'_> {
        let id = self.last_id.fetch_add(1, Ordering::Relaxed) + 1;
        self.send(Value::from_iter([("id", json!(id)), ("method", json!(method)), ("params", params)]));
        Pending { peer: self, id }
    }

    /// The result of a request that must have one.
    #[track_caller]
    pub fn request(&self, method: &str, params: Value) -> Value {
        self.start(method, params).result()
    }

    /// Every message so far that was not a response to one of our requests.
    pub fn received(&self) -> Vec<Value> {
        self.mail.0.lock().unwrap().received.clone()
    }

    /// Waits for the first such message that fits.
    #[track_caller]
    pub fn receive(&self, what: &str, fits: impl Fn(&Value) -> bool) -> Value {
        self.wait(what, |mail| mail.received.iter().find(|message| fits(message)).cloned())
    }

    /// Waits for such a message by its position, for as long as the connection lasts.
    pub fn nth(&self, position: usize) -> Option<Value> {
        let absent = |mail: &mut Mail| mail.received.len() <= position && mail.ended.is_none();
        self.mail.1.wait_while(self.mail.0.lock().unwrap(), absent).unwrap().received.get(position).cloned()
    }

    /// Whether the other side has closed the connection.
    pub fn has_ended(&self) -> bool {
        self.mail.0.lock().unwrap().ended.is_some()
    }

    /// The program at the other end.
    pub fn process(&self) -> Process {
        Process::of(self.child().lock().unwrap().id()).expect("the program is alive")
    }

    /// Closes the program's stdin, as a client that leaves does, and waits for it to exit.
    #[track_caller]
    pub fn close(&self) -> ExitStatus {
        self.writer.lock().unwrap().take();
        until_some("the program to exit", || self.child().lock().unwrap().try_wait().unwrap())
    }

    fn child(&self) -> &Mutex<Child> {
        self.child.as_ref().expect("this peer started a program")
    }

    #[track_caller]
    fn wait<T>(&self, what: &str, mut find: impl FnMut(&mut Mail) -> Option<T>) -> T {
        let mut found = None;
        let absent = |mail: &mut Mail| {
            found = find(mail);
            found.is_none() && mail.ended.is_none()
        };
        let ended =
            self.mail.1.wait_timeout_while(self.mail.0.lock().unwrap(), PATIENCE, absent).unwrap().0.ended.clone();
        let Some(found) = found else { panic!("{what} did not come: {}", ended.as_deref().unwrap_or("time ran out")) };
        found
    }
}

fn sort_mail(incoming: impl Iterator<Item = String>, (mail, arrived): &(Mutex<Mail>, Condvar)) {
    let mut ended = "the connection ended".to_owned();
    for text in incoming {
        let Ok(message) = serde_json::from_str::<Value>(&text) else {
            ended = format!("the other side sent what is not JSON: {text}");
            break;
        };
        let mut mail = mail.lock().unwrap();
        match message["id"].as_u64().filter(|_| message["method"].is_null()) {
            Some(id) => drop(mail.responses.insert(id, message)),
            None => mail.received.push(message),
        }
        arrived.notify_all();
    }
    mail.lock().unwrap().ended = Some(ended);
    arrived.notify_all();
}

impl Drop for Peer {
    fn drop(&mut self) {
        if let Some(Ok(mut child)) = self.child.take().map(Mutex::into_inner) {
            _ = child.kill().and_then(|()| child.wait());
        }
    }
}

/// A request in flight.
pub struct Pending<'p> {
    peer: &'p Peer,
    pub id: u64,
}

impl Pending<'_> {
    pub fn is_answered(&self) -> bool {
        self.peer.mail.0.lock().unwrap().responses.contains_key(&self.id)
    }

    /// Waits for the whole response, with its `result` or `error`.
    #[track_caller]
    pub fn response(self) -> Value {
        self.peer.wait("a response", |mail| mail.responses.remove(&self.id))
    }

    /// Waits for a response that must have a result.
    #[track_caller]
    pub fn result(self) -> Value {
        let mut response = self.response();
        assert!(response["error"].is_null(), "the request failed: {response}");
        response["result"].take()
    }
}
