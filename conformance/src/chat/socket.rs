//! Discord's gateway, and Slack's socket.

use std::{
    io::ErrorKind,
    net::{TcpListener, TcpStream},
    sync::{Mutex, Weak},
    thread,
    time::Duration,
};

use serde_json::{Value, json};
use tokio_tungstenite::tungstenite::{self, Error, Message};

use super::{BOT_TOKEN, ChatKind, State, discord};

/// Gives its address.
pub(super) fn listen(state: Weak<Mutex<State>>) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("ws://{}/", listener.local_addr().unwrap());
    thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let state = state.clone();
            thread::spawn(move || serve(stream, &state));
        }
    });
    url
}

/// Makes this the socket that gets the events from now on, and gives its number.
fn open(state: &mut State, greeting: Value) -> usize {
    state.connections += 1;
    state.socket = Some(state.connections);
    state.events = vec![greeting];
    state.connections
}

fn serve(stream: TcpStream, shared: &Weak<Mutex<State>>) -> Option<()> {
    let mut socket = tungstenite::accept(stream).ok()?;
    socket.get_ref().set_read_timeout(Some(Duration::from_millis(10))).ok()?;
    let mut number = None;
    if shared.upgrade()?.lock().unwrap().kind == ChatKind::Slack {
        number = Some(open(&mut shared.upgrade()?.lock().unwrap(), json!({"type": "hello"})));
    } else {
        socket.send(Message::text(json!({"op": 10, "d": {"heartbeat_interval": 10_000}}).to_string())).ok()?;
    }
    loop {
        let frame: Value = match socket.read() {
            Ok(message) => serde_json::from_slice(&message.into_data()).unwrap_or_default(),
            Err(Error::Io(error)) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {
                Value::Null
            }
            Err(_) => return None,
        };
        let shared = shared.upgrade()?;
        let mut state = shared.lock().unwrap();
        if frame["op"] == 2 && frame["d"]["token"] == BOT_TOKEN {
            number = Some(open(&mut state, discord::ready()));
        } else if frame["op"] == 1 {
            socket.send(Message::text(r#"{"op": 11}"#)).ok()?;
        } else if frame["envelope_id"].as_str().is_some_and(|id| id.starts_with("press")) {
            state.answered_presses += 1;
        }
        if number.is_some() {
            (state.socket == number).then_some(())?;
            state.events.drain(..).try_for_each(|event| socket.send(Message::text(event.to_string())).ok())?;
        }
    }
}
