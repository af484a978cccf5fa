//! Adds idempotency keys, so that a call which is repeated here gives what it gave at the source.

use ekiden_schemas::{Thread, kanban::Commented};
use serde_json::{Value, json};

use super::Importer;
use crate::{Result, tools::export::entry::Answer};

impl Importer<'_> {
    /// A key whose answer names what the source no longer has is left out.
    pub(super) fn add_key(&self, key: String, answer: Answer) -> Result<bool> {
        let space = answer.key_space();
        let Some((key, answer)) = self.translate_key(key, answer) else { return Ok(false) };
        let tx = self.ctx.tx;
        let board = &self.report.board;
        if tx.earlier_answer::<Value>(board, space, Some(&key))?.is_some() {
            return Ok(false);
        }
        tx.save_answer(board, space, Some(&key), &answer).map(|()| true)
    }

    fn translate_key(&self, key: String, answer: Answer) -> Option<(String, Value)> {
        Some(match answer {
            Answer::Claim(run) => (key, json!(self.run(run)?)),
            Answer::Comment(commented) => {
                let task_id = match commented.task_id {
                    Thread::Card(id) => Thread::Card(self.card(Some(id))?),
                    Thread::Main => Thread::Main,
                };
                let comment_id = *self.numbers.get(&("comment", commented.comment_id))?;
                (key, json!(Commented { task_id, comment_id, ..commented }))
            }
            // A run's own key starts with its number, which here is another run's.
            Answer::Delegation(_)
                if key
                    .strip_prefix("run ")
                    .and_then(|rest| rest.split_once(": "))
                    .is_some_and(|(run, _)| run.parse::<i64>().is_ok()) =>
            {
                return None;
            }
            Answer::Delegation(id) => (key, json!(self.delegations.get(&id)?)),
            Answer::FollowUp(card) => {
                let (completed, rest) = key.split_once(' ')?;
                (format!("{} {rest}", self.card(completed.parse().ok())?), json!(self.card(Some(card))?))
            }
            Answer::Pass(card) => {
                let (checkpoint, rest) = key.split_once(' ')?;
                (format!("{} {rest}", self.checkpoints.get(&checkpoint.parse().ok()?)?), json!(self.card(Some(card))?))
            }
        })
    }
}
