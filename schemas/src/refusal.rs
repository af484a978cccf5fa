//! The one error type: a cause, and a next step that a door words for its reader.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::word_enum;

word_enum! {
    /// The kind of a refusal.
    Code { Invalid, NotFound, Conflict, Forbidden, Limit, Superseded, GateFailed, Unavailable, Internal }
}

impl Code {
    /// A refusal of this kind. The cause is whole sentences, and gives no advice: [`Refusal::next`] does.
    pub fn because(self, cause: impl Into<String>) -> Refusal {
        Refusal(Box::new(Parts { code: self, cause: cause.into(), next_step: None, quote: None }))
    }
}

/// Who reads a reply. A model calls tools, and a person types commands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Reader {
    Model,
    #[default]
    Person,
}

/// What to do next, in the words of each [`Reader`]. Plain text converts to one that is the same for both.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct NextStep {
    for_model: String,
    for_person: String,
}

impl NextStep {
    pub fn new(for_model: impl Into<String>, for_person: impl Into<String>) -> Self {
        Self { for_model: for_model.into(), for_person: for_person.into() }
    }

    pub fn words(&self, reader: Reader) -> &str {
        match reader {
            Reader::Model => &self.for_model,
            Reader::Person => &self.for_person,
        }
    }
}

impl From<String> for NextStep {
    fn from(step: String) -> Self {
        Self::new(step.clone(), step)
    }
}

impl From<&str> for NextStep {
    fn from(step: &str) -> Self {
        Self::new(step, step)
    }
}

/// Why something was not done. `Display` words it for a person.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Refusal(Box<Parts>);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Parts {
    code: Code,
    cause: String,
    next_step: Option<NextStep>,
    quote: Option<String>,
}

impl Refusal {
    /// What stands in for the result of work that panicked.
    pub fn after_panic() -> Self {
        Code::Internal
            .because(
                "ekiden hit a bug of its own, and has written the details to its stderr. What it had not \
             committed was undone.",
            )
            .next(NextStep::new("Read the state before you repeat the call.", "Check the state before you try again."))
    }

    #[must_use]
    pub fn next(mut self, step: impl Into<NextStep>) -> Self {
        self.0.next_step = Some(step.into());
        self
    }

    /// Adds lines that may be long, such as a check's output. They come last, so that no cut loses the next step.
    #[must_use]
    pub fn quoting(mut self, quote: impl Into<String>) -> Self {
        self.0.quote = Some(quote.into());
        self
    }

    /// Puts the wider failure before the cause, and keeps the next step.
    #[must_use]
    pub fn context(mut self, wider: &str) -> Self {
        self.0.cause = format!("{wider} {}", self.0.cause);
        self
    }

    pub fn code(&self) -> Code {
        self.0.code
    }

    pub fn cause(&self) -> &str {
        &self.0.cause
    }

    pub fn words(&self, reader: Reader) -> String {
        let mut words = self.0.cause.clone();
        if let Some(step) = &self.0.next_step {
            words.extend([" ", step.words(reader)]);
        }
        if let Some(quote) = &self.0.quote {
            words.extend(["\n", quote]);
        }
        words
    }

    /// The refusal as a reply shows it.
    pub fn reply(&self, reader: Reader) -> Refused {
        Refused { error: self.words(reader), code: self.code() }
    }
}

/// Why a call was refused.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Refusal")]
pub struct Refused {
    /// What was refused, why, and what to call next.
    pub error: String,
    pub code: Code,
}

impl fmt::Display for Refusal {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.words(Reader::Person))
    }
}

impl std::error::Error for Refusal {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_reader_gets_the_cause_then_its_own_step_then_the_quote() {
        let refusal = Code::GateFailed.because("It failed.").quoting("1 test failed");
        let refusal = refusal.next(NextStep::new("Call it again.", "Run it again.")).context("It is not done.");
        assert_eq!(refusal.words(Reader::Model), "It is not done. It failed. Call it again.\n1 test failed");
        assert_eq!(refusal.words(Reader::Person), "It is not done. It failed. Run it again.\n1 test failed");
    }
}
