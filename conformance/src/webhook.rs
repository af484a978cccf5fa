//! A loopback web server that stands in for a chat service.

use std::{
    fmt::Write as _,
    io::{BufRead, BufReader, Read, Write},
    net::{SocketAddr, TcpListener},
    sync::{Arc, Mutex},
    thread,
    time::Instant,
};

use rustls::{ServerConfig, ServerConnection, StreamOwned};
use serde_json::Value;

use crate::{Certificate, until_some};

/// Records each request, and answers as the test says.
pub struct Webhook {
    address: SocketAddr,
    seen: Arc<Mutex<Vec<Post>>>,
}

/// A request.
#[derive(Clone, Debug)]
pub struct Post {
    /// With its query.
    pub path: String,
    /// Null unless it is JSON, and said to be.
    pub body: Value,
    /// Empty if it has none.
    pub authorization: String,
    pub at: Instant,
}

/// A response.
pub struct Answer {
    pub status: u16,
    pub headers: Vec<(&'static str, &'static str)>,
    pub body: String,
}

impl Answer {
    pub fn new(status: u16, body: &str) -> Self {
        Self { status, headers: Vec::new(), body: body.to_owned() }
    }
}

impl Webhook {
    /// Takes everything.
    pub fn accepting() -> Self {
        Self::new(|_, _| Answer::new(200, ""))
    }

    /// Answers each request, given its number from 0. A slow answer holds up no other.
    pub fn new(answer: impl Fn(usize, &Post) -> Answer + Send + Sync + 'static) -> Self {
        Self::start(None, answer)
    }

    /// Takes everything, over TLS.
    pub fn secure(certificate: &Certificate) -> Self {
        Self::start(Some(certificate.server()), |_, _| Answer::new(200, ""))
    }

    fn start(tls: Option<Arc<ServerConfig>>, answer: impl Fn(usize, &Post) -> Answer + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let webhook = Self { address: listener.local_addr().unwrap(), seen: Arc::default() };
        let (seen, answer) = (Arc::downgrade(&webhook.seen), Arc::new(answer));
        thread::spawn(move || {
            for (stream, seen) in listener.incoming().flatten().map_while(|stream| Some((stream, seen.upgrade()?))) {
                let answer = Arc::clone(&answer);
                let tls = tls.clone().map(|config| ServerConnection::new(config).unwrap());
                thread::spawn(move || match tls {
                    Some(tls) => serve(StreamOwned::new(tls, stream), &seen, &*answer),
                    None => serve(stream, &seen, &*answer),
                });
            }
        });
        webhook
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// The address of a path, which starts with a slash.
    pub fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.address)
    }

    pub fn seen(&self) -> Vec<Post> {
        self.seen.lock().unwrap().clone()
    }

    /// Waits for this many requests, and gives all so far.
    #[track_caller]
    pub fn posts(&self, count: usize) -> Vec<Post> {
        until_some(&format!("{count} post(s)"), || Some(self.seen()).filter(|posts| posts.len() >= count))
    }
}

fn serve(
    mut stream: impl Read + Write,
    seen: &Mutex<Vec<Post>>,
    answer: &dyn Fn(usize, &Post) -> Answer,
) -> Option<()> {
    let mut reader = BufReader::new(&mut stream);
    let head: Vec<_> = reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let header = |name: &str| {
        let mut fields = head.iter().filter_map(|line| line.split_once(": "));
        fields.find(|(field, _)| field.eq_ignore_ascii_case(name)).map(|(_, value)| value)
    };
    let length = header("content-length").and_then(|length| length.parse().ok()).unwrap_or(0);
    let body = serde_json::from_reader(reader.take(length))
        .ok()
        .filter(|_| header("content-type").and_then(|kind| kind.split(';').next()) == Some("application/json"));
    let post = Post {
        path: head.first()?.split(' ').nth(1)?.to_owned(),
        body: body.unwrap_or_default(),
        authorization: header("authorization").unwrap_or_default().to_owned(),
        at: Instant::now(),
    };
    let number = {
        let mut seen = seen.lock().unwrap();
        seen.push(post.clone());
        seen.len() - 1
    };
    let Answer { status, headers, body } = answer(number, &post);
    let mut response = format!("HTTP/1.1 {status} Answer\r\nConnection: close\r\nContent-Length: {}\r\n", body.len());
    for (name, value) in headers {
        write!(response, "{name}: {value}\r\n").ok()?;
    }
    write!(stream, "{response}\r\n{body}").and_then(|()| stream.flush()).ok()
}
