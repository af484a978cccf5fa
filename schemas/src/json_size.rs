//! Measures JSON text before anything parses it, since parsed JSON can take forty times the memory of its text.

use crate::{Code, Refusal};

/// The limits of one call, however it arrives.
pub const MAX_DEPTH: usize = 64;
pub const MAX_VALUES: usize = 250_000;

/// The size of the JSON text that it has been shown so far.
#[derive(Clone, Copy, Debug, Default)]
pub struct JsonSize {
    values: usize,
    depth: usize,
    deepest: usize,
    position: Position,
}

#[derive(Clone, Copy, Debug, Default)]
enum Position {
    #[default]
    Outside,
    InString,
    AfterBackslash,
}

impl JsonSize {
    pub fn of(text: &str) -> Self {
        Self::default().and(text)
    }

    /// The size with one more whole text.
    #[must_use]
    pub fn and(self, text: &str) -> Self {
        let mut size = Self { depth: 0, position: Position::Outside, ..self };
        text.bytes().for_each(|byte| size.step(byte));
        size
    }

    pub fn step(&mut self, byte: u8) {
        match (self.position, byte) {
            (Position::InString, b'\\') => self.position = Position::AfterBackslash,
            (Position::InString, b'"') => self.position = Position::Outside,
            (Position::AfterBackslash, _) | (Position::Outside, b'"') => self.position = Position::InString,
            (Position::Outside, b'[' | b'{') => {
                self.depth += 1;
                self.values += 1;
                self.deepest = self.deepest.max(self.depth);
            }
            (Position::Outside, b']' | b'}') => self.depth = self.depth.saturating_sub(1),
            (Position::Outside, b',') => self.values += 1,
            _ => {}
        }
    }

    pub fn values(&self) -> usize {
        self.values
    }

    /// How many brackets are open.
    pub fn depth(&self) -> usize {
        self.depth
    }

    pub fn is_in_string(&self) -> bool {
        matches!(self.position, Position::InString)
    }

    /// Refuses what is past the limits of a call. `subject` starts a sentence.
    pub fn check(&self, subject: &str) -> Result<(), Refusal> {
        if self.deepest > MAX_DEPTH {
            Err(Code::Limit.because(format!("{subject} is nested more than {MAX_DEPTH} deep.")).next("Flatten it."))
        } else if self.values > MAX_VALUES {
            let cause = format!("{subject} holds more than {MAX_VALUES} values.");
            Err(Code::Limit.because(cause).next("Send it in several calls."))
        } else {
            Ok(())
        }
    }
}
