//! What each repeatable call first gave, so that repeating it changes nothing.

use ekiden_schemas::{BoardName, Code, Request};
use serde::{Serialize, de::DeserializeOwned};

use super::{
    ReadTx, Tx,
    columns::{Exact, to_json},
    sql::failure,
};
use crate::Result;

/// Whose keys these are. Each has keys of its own on each board.
#[derive(Clone, Copy, Debug)]
pub enum KeySpace {
    /// The `idempotency_key`s of the tool with this name.
    Tool(&'static str),
    /// The cards that completions have left to do.
    FollowUps,
    /// The cards that `handoff` has passed on.
    Passes,
}

impl KeySpace {
    pub fn of<R: Request>() -> Self {
        Self::Tool(R::NAME)
    }

    fn column(self) -> &'static str {
        match self {
            Self::Tool(name) => name,
            Self::FollowUps => "follow_ups",
            Self::Passes => "pass",
        }
    }
}

impl ReadTx<'_> {
    /// What the first call with this key gave.
    pub fn earlier_answer<T: DeserializeOwned>(
        &self,
        board: &BoardName,
        space: KeySpace,
        key: Option<&str>,
    ) -> Result<Option<T>> {
        let Some(key) = key else { return Ok(None) };
        let sql = "SELECT answer FROM repeats WHERE board = ? AND tool = ? AND key = ?";
        let answer = self.value::<String>(sql, &[board, &space.column(), &key])?;
        answer.map(|answer| serde_json::from_str(&answer)).transpose().map_err(|error| {
            Code::Internal
                .because(format!("What the idempotency key gave before cannot be read: {error}."))
                .next("Use another.")
        })
    }

    /// The idempotency keys of one space, in no order.
    pub fn keys(&self, board: &BoardName, space: KeySpace) -> Result<Vec<String>> {
        self.values("SELECT key FROM repeats WHERE board = ? AND tool = ?", &[board, &space.column()])
    }
}

impl Tx<'_> {
    pub fn save_answer(
        &self,
        board: &BoardName,
        space: KeySpace,
        key: Option<&str>,
        answer: &(impl Serialize + DeserializeOwned),
    ) -> Result<()> {
        let Some(key) = key else { return Ok(()) };
        let answer = to_json(answer, self.mask()).map_err(failure)?;
        self.put("repeats", "board, tool, key, answer", &[board, &space.column(), &key, &Exact(&answer)])
    }
}
