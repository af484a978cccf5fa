//! The one table of a card's legal moves between statuses.

use ekiden_schemas::{
    Code,
    card::Status::{self, Archived, Blocked, Done, Ready, Review, Running, Scheduled, Todo, Triage},
};
use serde::{Deserialize, Serialize};

use crate::Result;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Move {
    /// To wait with nobody holding it.
    Queue(Queue),
    /// A finished card is to be worked on again.
    Reopen(Queue),
    /// A worker or a claim takes it.
    Take,
    RequestReview,
    /// A landing takes it.
    Land,
    /// It has passed its gate, its review and its landing.
    Finish,
    /// A person calls it done without those.
    Override,
    Block,
    /// The server can take it no further. That includes a done card whose landing has sent it back too often.
    GiveUp,
    ReturnToTriage,
    Archive,
}

/// What a card that nobody holds waits for: its parents, its time, or a worker.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Queue {
    Todo,
    Scheduled,
    Ready,
}

const OPEN: &[Status] = &[Triage, Todo, Scheduled, Ready, Running, Blocked, Review];
/// The statuses in which a completion is accepted, and the one that it may then wait in.
const HANDED_IN: &[Status] = &[Ready, Running, Blocked, Review];
const NOT_ARCHIVED: &[Status] = &[Triage, Todo, Scheduled, Ready, Running, Blocked, Review, Done];

impl Move {
    /// The statuses that the move may start from, and the one that it leads to.
    fn rule(self) -> (&'static [Status], Status) {
        match self {
            Self::Queue(queue) => (OPEN, queue.into()),
            Self::Reopen(queue) => (&[Done, Archived], queue.into()),
            Self::Take => (&[Ready], Running),
            Self::RequestReview => (HANDED_IN, Review),
            Self::Land => (HANDED_IN, Running),
            Self::Finish => (HANDED_IN, Done),
            Self::Override => (OPEN, Done),
            Self::Block => (OPEN, Blocked),
            Self::GiveUp => (&[Running, Review, Done], Blocked),
            Self::ReturnToTriage => (&[Blocked], Triage),
            Self::Archive => (NOT_ARCHIVED, Archived),
        }
    }

    pub(crate) fn is_legal_from(self, status: Status) -> bool {
        self.rule().0.contains(&status)
    }
}

impl From<Queue> for Status {
    fn from(queue: Queue) -> Self {
        match queue {
            Queue::Todo => Todo,
            Queue::Scheduled => Scheduled,
            Queue::Ready => Ready,
        }
    }
}

/// A card's status, which changes only by a [`Move`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct CardStatus(Status);

impl CardStatus {
    /// The status of a card that is being made, read or imported.
    pub fn initial(status: Status) -> Self {
        Self(status)
    }

    pub fn get(self) -> Status {
        self.0
    }

    /// An illegal move is a bug in the rule that makes it, which should have refused its caller first.
    pub fn apply(&mut self, step: Move) -> Result<()> {
        if !step.is_legal_from(self.0) {
            return Err(Code::Internal.because(format!("A card that is {} cannot make the move {step:?}.", self.0)));
        }
        self.0 = step.rule().1;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_illegal_move_is_an_error_and_changes_nothing() {
        let mut status = CardStatus::initial(Todo);
        assert_eq!(status.apply(Move::Finish).unwrap_err().code(), Code::Internal);
        assert_eq!(status.get(), Todo);
        status.apply(Move::Override).unwrap();
        assert_eq!(status.get(), Done);
    }
}
