//! Reading what an agent prints in bounded memory, whatever it prints.

use std::time::Duration;

use futures_util::{Stream, stream};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader};

/// The most that is kept of an agent's answer: the limit of a text field.
pub(super) const MAX_TEXT: usize = 1 << 20;

/// The longest protocol message. One can hold a whole file, or an image.
pub(super) const MAX_MESSAGE: usize = 16 << 20;

/// An unfinished line reaches the transcript after this much silence, or at this length. Until then it waits for
/// its end, so that stdout and stderr do not mix within it.
const PAUSE: Duration = Duration::from_millis(250);
const MAX_UNFINISHED: usize = 16 << 10;

/// The end of an output of any length.
#[derive(Debug)]
pub(super) struct Tail {
    bytes: Vec<u8>,
    limit: usize,
}

impl Tail {
    pub(super) fn new(limit: usize) -> Self {
        Self { bytes: Vec::new(), limit }
    }

    pub(super) fn push(&mut self, more: &[u8]) {
        self.bytes.extend_from_slice(more);
        // Cutting seldom keeps the copying linear, and the byte over the limit records that there was a cut.
        if self.bytes.len() > 2 * self.limit {
            self.bytes.drain(..self.bytes.len() - self.limit - 1);
        }
    }

    pub(super) fn clear(&mut self) {
        self.bytes.clear();
    }

    /// The kept text, trimmed and within the limit. It starts with a notice if its beginning was cut.
    pub(super) fn text(&self) -> String {
        const CUT: &str = "[The beginning was left out.]\n";
        let text = String::from_utf8_lossy(&self.bytes);
        if text.len() <= self.limit {
            return text.trim().to_owned();
        }
        format!("{CUT}{}", text[text.ceil_char_boundary(text.len() - self.limit + CUT.len())..].trim())
    }
}

/// Copies plain output to the transcript until it ends, and keeps its end in `tail`.
pub(super) async fn copy_to_transcript(mut output: impl AsyncRead + Unpin, transcribe: impl Fn(&str), tail: &mut Tail) {
    let mut unsent = Vec::new();
    loop {
        let before = unsent.len();
        unsent.reserve(4096);
        let read = output.read_buf(&mut unsent);
        let read = if before == 0 { Ok(read.await) } else { tokio::time::timeout(PAUSE, read).await };
        tail.push(&unsent[before..]);
        let ready = match (&read, unsent.iter().rposition(|byte| *byte == b'\n')) {
            (Ok(Ok(1..)), Some(newline)) => newline + 1,
            (Ok(Ok(1..)), None) if unsent.len() < MAX_UNFINISHED => 0,
            _ => unsent.len(),
        };
        transcribe(&String::from_utf8_lossy(unsent.drain(..ready).as_slice()));
        if matches!(read, Ok(Ok(0) | Err(_))) {
            return;
        }
    }
}

/// The lines of a protocol's output. One longer than [`MAX_MESSAGE`] comes in pieces, of which none will parse.
pub(super) fn lines(output: impl AsyncRead + Unpin) -> impl Stream<Item = String> {
    stream::unfold(BufReader::new(output), |mut output| async move {
        let mut line = Vec::new();
        let length = (&mut output).take(MAX_MESSAGE as u64).read_until(b'\n', &mut line).await.ok()?;
        (length > 0).then(|| (String::from_utf8_lossy(&line).trim_end().to_owned(), output))
    })
}

/// The start of a text, on one line and without control characters.
pub(super) fn one_line(text: &str) -> String {
    const LENGTH: usize = 400;
    let words = text.split(|c: char| c.is_whitespace() || c.is_control()).filter(|word| !word.is_empty());
    let mut rest = words.flat_map(|word| std::iter::once(' ').chain(word.chars())).skip(1);
    let mut line: String = rest.by_ref().take(LENGTH).collect();
    line.extend(rest.next().map(|_| '…'));
    line
}

/// A tool call, as a transcript shows it.
pub(super) fn call_line(call: impl std::fmt::Display) -> String {
    format!("> {call}\n")
}

/// The start of a tool's result, as a transcript shows it. Cutting between lines never splits a secret.
pub(super) fn result_lines(result: &str) -> String {
    const SHOWN: usize = 12;
    let mut lines = result.trim().lines();
    let mut shown: String = lines.by_ref().take(SHOWN).flat_map(|line| ["  ", line, "\n"]).collect();
    match lines.count() {
        0 => {}
        left => shown.extend(["  [", &left.to_string(), " more lines]\n"]),
    }
    shown
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_tail_stays_within_its_limit_and_says_when_it_was_cut() {
        let mut tail = Tail::new(100);
        tail.push(b" short\n");
        assert_eq!(tail.text(), "short");
        for _ in 0..1000 {
            tail.push("가나".as_bytes());
            tail.push(b"\xff");
            assert!(tail.bytes.len() <= 200 && tail.text().len() <= 100);
        }
        assert!(tail.text().starts_with("[The beginning") && tail.text().ends_with("가나\u{fffd}"));
    }

    #[test]
    fn one_line_is_short_and_holds_no_control_character() {
        assert_eq!(one_line("  git\n\tpush \x1b[2J "), "git push [2J");
        assert_eq!(one_line(&"가".repeat(401)), "가".repeat(400) + "…");
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_tail_is_the_same_however_its_bytes_arrive(bytes in prop::collection::vec(any::<u8>(), 0..400), step in 1..99_usize) {
            let (mut whole, mut pieces) = (Tail::new(100), Tail::new(100));
            whole.push(&bytes);
            bytes.chunks(step).for_each(|piece| pieces.push(piece));
            prop_assert!(whole.text().len() <= 100);
            prop_assert_eq!(whole.text(), pieces.text());
        }
    }
}
