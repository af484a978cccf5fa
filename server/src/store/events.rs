//! The event log.

use ekiden_schemas::{
    BoardName, EventId, RunId, TaskId, Timestamp,
    event::{Change, Event},
};

use super::{Topic, Tx, sql::Row};
use crate::Result;

const SELECT: &str = "SELECT id, board, card, run, actor, on_behalf_of, created_at, change FROM events";

/// All of an event but what changed.
pub(crate) struct Occasion<'a> {
    pub(crate) board: Option<&'a BoardName>,
    pub(crate) card: Option<TaskId>,
    pub(crate) run: Option<RunId>,
    pub(crate) actor: &'a str,
    pub(crate) on_behalf_of: Option<&'a str>,
    pub(crate) at: Timestamp,
}

fn event(row: &mut Row) -> Result<Event> {
    Ok(Event {
        id: row.take()?,
        board: row.take()?,
        task_id: row.take()?,
        run_id: row.take()?,
        actor: row.take()?,
        on_behalf_of: row.take()?,
        created_at: row.take()?,
        change: row.take()?,
    })
}

impl Tx<'_> {
    pub(crate) fn add_event(&self, occasion: &Occasion, change: &Change) -> Result<EventId> {
        let Occasion { board, card, run, actor, on_behalf_of, at } = occasion;
        self.ring(Topic::Changes);
        let columns = "board, card, run, actor, on_behalf_of, created_at, change";
        self.insert("events", columns, &[board, card, run, actor, on_behalf_of, at, change]).map(EventId)
    }

    pub(crate) fn last_event_id(&self) -> Result<EventId> {
        Ok(self.value("SELECT max(id) FROM events", &[])?.unwrap_or_default())
    }

    /// Deletes the events of done and archived cards up to a time. The latest event stays, so that no id comes back.
    pub(crate) fn delete_finished_events(&self, board: &BoardName, until: Timestamp) -> Result<u64> {
        let sql = "DELETE FROM events WHERE created_at <= ? AND id < (SELECT max(id) FROM events) \
                   AND card IN (SELECT id FROM cards WHERE board = ? AND status IN ('done', 'archived'))";
        self.execute(sql, &[&until, board]).map(|count| count as u64)
    }

    /// A card's last `limit` events, oldest first.
    pub(crate) fn latest_events(&self, card: TaskId, limit: u32) -> Result<Vec<Event>> {
        let mut events =
            self.all(&format!("{SELECT} WHERE card = ? ORDER BY id DESC LIMIT ?"), &[&card, &limit], event)?;
        events.reverse();
        Ok(events)
    }

    /// The first `limit` events after an id, of one card, or of some boards (none stands for the whole home).
    pub(crate) fn events_after(
        &self,
        after: EventId,
        card: Option<TaskId>,
        boards: &Vec<BoardName>,
        limit: u32,
    ) -> Result<Vec<Event>> {
        if let Some(card) = card {
            let sql = format!("{SELECT} WHERE card = ? AND id > ? ORDER BY id LIMIT ?");
            return self.all(&sql, &[&card, &after, &limit], event);
        }
        let sql = format!(
            "{SELECT} WHERE id > ?1 AND (?2 = '[]' OR board IN (SELECT value FROM json_each(?2))) ORDER BY id LIMIT ?3"
        );
        self.all(&sql, &[&after, boards, &limit], event)
    }
}
