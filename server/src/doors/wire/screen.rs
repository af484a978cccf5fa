//! Checks the size and depth of a message as it arrives, before anything parses it.

use ekiden_schemas::{Code, Reader, Refusal, json_size::JsonSize};
use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Value, json};

/// Room for a 25 MiB attachment in base64, wrapped into lines or not.
pub(crate) const MAX_MESSAGE_BYTES: usize = 40 << 20;
const MAX_OUTLINE_BYTES: usize = 1024;

const SPLIT_IT: &str = "Send it in several calls.";

const PARSE_ERROR: i32 = -32700;
const INVALID_REQUEST: i32 = -32600;

/// One message, fed in as it arrives. Nothing of it is kept once it is past a limit.
#[derive(Default)]
pub(crate) struct Screen {
    kept: Vec<u8>,
    size: usize,
    json: JsonSize,
    /// The message with all that is nested left out, which still shows its id wherever that stands.
    outline: Vec<u8>,
}

/// A message that is JSON, and within the limits.
#[derive(Debug)]
pub(crate) struct Screened {
    pub(crate) text: String,
    outline: Vec<u8>,
}

/// What can be told of any message.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Head {
    pub(crate) id: Value,
    pub(crate) method: Option<String>,
}

/// Why a message was not taken.
#[derive(Debug)]
pub(crate) struct Fault {
    id: Value,
    code: i32,
    refusal: Refusal,
}

impl Screen {
    /// Screens a message that has arrived whole.
    pub(crate) fn whole(bytes: &[u8]) -> Result<Screened, Fault> {
        let mut screen = Self::default();
        screen.feed(bytes);
        screen.finish()
    }

    pub(crate) fn feed(&mut self, bytes: &[u8]) {
        for chunk in bytes.chunks(256) {
            // Most of a large message is the inside of a string, which can be passed over at the speed of a search.
            let is_in_text = self.json.is_in_string() && self.json.depth() > 1;
            if !is_in_text || chunk.contains(&b'"') || chunk.contains(&b'\\') {
                for byte in chunk {
                    self.step(*byte);
                }
            }
        }
        self.size += bytes.len();
        if self.excess().is_some() {
            self.kept = Vec::new();
        } else {
            self.kept.extend_from_slice(bytes);
        }
    }

    pub(crate) fn is_blank(&self) -> bool {
        self.size == self.kept.len() && self.kept.trim_ascii().is_empty()
    }

    pub(crate) fn finish(self) -> Result<Screened, Fault> {
        if let Some(fault) = self.excess() {
            return Err(Fault { id: Head::of(&self.outline).id, ..fault });
        }
        let Self { kept, outline, .. } = self;
        let unreadable = |error: &dyn std::fmt::Display| Fault {
            id: Head::of(&outline).id,
            code: PARSE_ERROR,
            refusal: Code::Invalid
                .because(format!("The message is not JSON: {error}."))
                .next("Send one JSON-RPC message to a line or frame."),
        };
        let mut text = String::from_utf8(kept).map_err(|error| unreadable(&error))?;
        if text.starts_with('\u{feff}') {
            text.remove(0);
        }
        serde_json::from_str::<IgnoredAny>(&text).map_err(|error| unreadable(&error))?;
        Ok(Screened { text, outline })
    }

    fn step(&mut self, byte: u8) {
        let before = self.json.depth();
        self.json.step(byte);
        if (before <= 1 || self.json.depth() <= 1) && self.outline.len() < MAX_OUTLINE_BYTES {
            self.outline.push(byte);
        }
    }

    /// The limit that the message is past, if any.
    fn excess(&self) -> Option<Fault> {
        if self.size > MAX_MESSAGE_BYTES {
            Some(Fault::too_large())
        } else {
            self.json.check("The message").err().map(|refusal| Fault::invalid(Value::Null, refusal))
        }
    }
}

impl Screened {
    pub(crate) fn head(&self) -> Head {
        Head::of(&self.outline)
    }
}

impl Head {
    /// Empty if the text is no JSON object.
    pub(crate) fn of(text: &[u8]) -> Self {
        let is_object = text.trim_ascii_start().starts_with(b"{");
        let head = serde_json::from_slice::<Self>(text).ok().filter(|_| is_object);
        head.filter(|head| !head.id.is_object() && !head.id.is_array()).unwrap_or_default()
    }
}

impl Fault {
    pub(crate) fn invalid(id: Value, refusal: Refusal) -> Self {
        Self { id, code: INVALID_REQUEST, refusal }
    }

    pub(crate) fn too_large() -> Self {
        let cause = format!("The message is larger than {} MiB.", MAX_MESSAGE_BYTES >> 20);
        Self::invalid(Value::Null, Code::Limit.because(cause).next(SPLIT_IT))
    }

    pub(crate) fn into_refusal(self) -> Refusal {
        self.refusal
    }

    /// The JSON-RPC error that answers the message.
    pub(crate) fn response(&self, reader: Reader) -> Value {
        json!({"jsonrpc": "2.0", "id": self.id, "error": {"code": self.code, "message": self.refusal.words(reader)}})
    }
}

#[cfg(test)]
mod tests {
    use ekiden_schemas::json_size::{MAX_DEPTH, MAX_VALUES};
    use proptest::prelude::*;

    use super::*;

    fn call(params: &str) -> String {
        format!(r#"{{"method": "call", "params": {params}, "id": "last"}}"#)
    }

    #[test]
    fn a_message_past_a_limit_is_dropped_as_it_arrives_and_answered_under_its_id() {
        let nested = |depth| "[".repeat(depth) + &"]".repeat(depth);
        assert!(Screen::whole(call(&nested(MAX_DEPTH - 1)).as_bytes()).is_ok());
        for (params, reason) in [(nested(MAX_DEPTH), "nested"), (format!("[{}0]", "0,".repeat(MAX_VALUES)), "values")] {
            let mut screen = Screen::default();
            screen.feed(call(&params).as_bytes());
            assert!(screen.kept.is_empty() && !screen.is_blank());
            let fault = screen.finish().unwrap_err();
            assert!(fault.id == "last" && fault.refusal.cause().contains(reason), "{fault:?}");
        }
    }

    #[test]
    fn what_is_not_json_is_a_parse_error_but_a_byte_order_mark_is_not() {
        for bytes in [&b"hello"[..], b"{\"id\": 1", b"\"\xff\"", b"]]{}"] {
            assert_eq!(Screen::whole(bytes).unwrap_err().code, PARSE_ERROR);
        }
        assert_eq!(Screen::whole("\u{feff}{}\r".as_bytes()).unwrap().text, "{}\r");
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn brackets_in_text_count_for_nothing_however_the_message_is_cut(text in r#"[\[\]{},"\\한]{0,200}"#, step in 1..9_usize) {
            let (message, mut screen) = (call(&json!({"id": [text]}).to_string()), Screen::default());
            message.as_bytes().chunks(step).for_each(|chunk| screen.feed(chunk));
            prop_assert_eq!((screen.json.depth(), screen.json.values()), (0, 5));
            let screened = screen.finish().unwrap();
            prop_assert!(screened.head().id == "last" && screened.text == message);
        }
    }
}
