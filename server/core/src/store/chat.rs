//! Each chat bridge's cursors, the messages that it has read, its posts, and its threads.

use ekiden_schemas::{BoardName, EventId, TaskId, Timestamp, json};
use serde_json::Value;

use super::{ReadTx, Topic, Tx, sql::Row};
use crate::{
    Result,
    model::{BridgeState, ChatPost, Destination},
};

const POSTS: &str = "SELECT id, card, destination, text, ask, event, created_at, is_tried FROM chat_posts";

fn post(row: &Row) -> Result<ChatPost> {
    Ok(ChatPost {
        id: row.get("id")?,
        card: row.get("card")?,
        destination: json::from_value(&row.get("destination")?).unwrap_or(Destination::Channel),
        text: row.get("text")?,
        ask: row.get::<Option<Value>>("ask")?.and_then(|ask| json::from_value(&ask).ok()),
        event: row.get("event")?,
        created_at: row.get("created_at")?,
        is_tried: row.get("is_tried")?,
    })
}

impl ReadTx<'_> {
    pub(crate) fn bridge(&self, bridge: &str) -> Result<Option<BridgeState>> {
        let sql = "SELECT started_at, last_event, read_until, heard_at, listen_failure, send_failure FROM chat_bridges \
                   WHERE bridge = ?";
        self.one(sql, &[&bridge], |row| {
            Ok(BridgeState {
                started_at: row.get("started_at")?,
                last_event: row.get("last_event")?,
                read_until: row.get("read_until")?,
                heard_at: row.get("heard_at")?,
                listen_failure: row.get("listen_failure")?,
                send_failure: row.get("send_failure")?,
            })
        })
    }

    pub(crate) fn has_event_for_chat(&self, board: &BoardName, after: EventId) -> Result<bool> {
        let sql = "SELECT 1 FROM events WHERE id > ? AND +board = ? AND change ->> 'kind' IN ('commented', 'blocked', \
                   'review_requested', 'approval_requested', 'completed', 'loop_braked', 'budget_reached', \
                   'profile_held', 'merge_requested') LIMIT 1";
        Ok(self.value::<i64>(sql, &[&after, board])?.is_some())
    }

    /// The last event that put a card into a block or a review, or took it out of one.
    pub(crate) fn last_turn_of(&self, card: TaskId) -> Result<Option<EventId>> {
        let sql = "SELECT max(id) FROM events WHERE card = ? AND change ->> 'kind' IN ('blocked', 'unblocked', \
                   'review_requested', 'reviewed', 'status', 'archived')";
        self.value(sql, &[&card])
    }

    pub(crate) fn comment_body(&self, id: i64) -> Result<Option<String>> {
        self.value("SELECT body FROM comments WHERE id = ?", &[&id])
    }

    pub(crate) fn next_post(&self, bridge: &str) -> Result<Option<ChatPost>> {
        let sql = format!("{POSTS} WHERE bridge = ? AND message IS NULL AND NOT is_held ORDER BY seq LIMIT 1");
        self.one(&sql, &[&bridge], post)
    }

    pub(crate) fn post(&self, bridge: &str, id: i64) -> Result<Option<ChatPost>> {
        self.one(&format!("{POSTS} WHERE bridge = ? AND id = ?"), &[&bridge, &id], post)
    }

    /// The post that became this message of the service's.
    pub(crate) fn post_sent_as(&self, bridge: &str, message: &str) -> Result<Option<ChatPost>> {
        self.one(&format!("{POSTS} WHERE bridge = ? AND message = ?"), &[&bridge, &message], post)
    }

    /// The last post that asked something about a card's own block or review, of those that may have arrived.
    pub(crate) fn last_ask(&self, bridge: &str, card: TaskId) -> Result<Option<ChatPost>> {
        let sql = format!(
            "{POSTS} WHERE card = ? AND bridge = ? AND ask IS NOT NULL AND event IS NOT NULL AND is_tried \
             ORDER BY seq DESC LIMIT 1"
        );
        self.one(&sql, &[&card, &bridge], post)
    }

    /// The channel's last message about a card, from which a thread can start.
    pub(crate) fn channel_message_of(&self, bridge: &str, card: TaskId) -> Result<Option<String>> {
        let sql = "SELECT message FROM chat_posts WHERE card = ? AND bridge = ? AND destination = '\"channel\"' AND \
                   message IS NOT NULL ORDER BY seq DESC LIMIT 1";
        self.value(sql, &[&card, &bridge])
    }

    pub(crate) fn has_post_about(&self, bridge: &str, card: TaskId) -> Result<bool> {
        let sql = "SELECT 1 FROM chat_posts WHERE card = ? AND bridge = ? LIMIT 1";
        Ok(self.value::<i64>(sql, &[&card, &bridge])?.is_some())
    }

    pub(crate) fn thread_of_card(&self, bridge: &str, card: TaskId) -> Result<Option<String>> {
        self.value("SELECT thread FROM chat_threads WHERE card = ? AND bridge = ?", &[&card, &bridge])
    }

    pub(crate) fn card_of_thread(&self, bridge: &str, thread: &str) -> Result<Option<TaskId>> {
        self.value("SELECT card FROM chat_threads WHERE bridge = ? AND thread = ?", &[&bridge, &thread])
    }

    /// Where somebody may have written: the threads, and our messages in the channel, under which one can start.
    pub(crate) fn latest_chat_threads(&self, bridge: &str, limit: u32) -> Result<Vec<String>> {
        let sql = "SELECT thread FROM (SELECT thread, card, used_at AS at FROM chat_threads WHERE bridge = ?1 UNION ALL \
                   SELECT message, card, created_at FROM chat_posts WHERE bridge = ?1 AND message IS NOT NULL AND \
                   destination = '\"channel\"') LEFT JOIN cards ON cards.id = card GROUP BY thread \
                   ORDER BY max(coalesce(status NOT IN ('done', 'archived'), 0)) DESC, max(at) DESC LIMIT ?2";
        self.values(sql, &[&bridge, &limit])
    }
}

impl Tx<'_> {
    pub(crate) fn save_bridge(&self, bridge: &str, board: &BoardName, state: &BridgeState) -> Result<()> {
        let BridgeState { started_at, last_event, read_until, heard_at, listen_failure, send_failure } = state;
        self.put(
            "chat_bridges",
            "bridge, board, started_at, last_event, read_until, heard_at, listen_failure, send_failure",
            &[&bridge, board, started_at, last_event, read_until, heard_at, listen_failure, send_failure],
        )
    }

    /// Notes a message or a press, and tells whether it is new.
    pub(crate) fn mark_read(&self, bridge: &str, board: &BoardName, id: &str, at: Timestamp) -> Result<bool> {
        let sql = "INSERT INTO chat_read (bridge, board, id, at) VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING";
        Ok(self.execute(sql, &[&bridge, board, &id, &at])? > 0)
    }

    /// Gives the post's id; the one that it has is ignored.
    pub(crate) fn insert_post(&self, bridge: &str, board: &BoardName, post: &ChatPost) -> Result<i64> {
        let id: i64 = self.fresh_id("chat_posts")?;
        let ChatPost { card, destination, text, ask, event, created_at, .. } = post;
        let (destination, ask) = (serde_json::json!(destination), ask.as_ref().map(|ask| serde_json::json!(ask)));
        let columns = "id, bridge, board, card, destination, text, ask, event, created_at";
        self.insert("chat_posts", columns, &[&id, &bridge, board, card, &destination, text, &ask, event, created_at])?;
        self.notify(Topic::Changes);
        Ok(id)
    }

    pub(crate) fn hold_post(&self, id: i64) -> Result<()> {
        self.execute("UPDATE chat_posts SET is_held = 1 WHERE id = ?", &[&id]).map(drop)
    }

    pub(crate) fn release_posts(&self, bridge: &str) -> Result<()> {
        self.execute("UPDATE chat_posts SET is_held = 0 WHERE bridge = ? AND message IS NULL", &[&bridge]).map(drop)
    }

    pub(crate) fn mark_post_tried(&self, id: i64) -> Result<()> {
        self.execute("UPDATE chat_posts SET is_tried = 1 WHERE id = ?", &[&id]).map(drop)
    }

    /// The text is the service's to keep from now on.
    pub(crate) fn mark_post_sent(&self, id: i64, message: &str) -> Result<()> {
        self.execute("UPDATE chat_posts SET message = ?, text = '' WHERE id = ?", &[&message, &id]).map(drop)
    }

    pub(crate) fn delete_post(&self, id: i64) -> Result<()> {
        self.execute("DELETE FROM chat_posts WHERE id = ?", &[&id]).map(drop)
    }

    pub(crate) fn save_chat_thread(
        &self,
        bridge: &str,
        board: &BoardName,
        thread: &str,
        card: Option<TaskId>,
        at: Timestamp,
    ) -> Result<()> {
        self.put("chat_threads", "bridge, board, thread, card, used_at", &[&bridge, board, &thread, &card, &at])
    }

    pub(crate) fn forget_chat_thread(&self, bridge: &str, thread: &str) -> Result<()> {
        self.execute("DELETE FROM chat_threads WHERE bridge = ? AND thread = ?", &[&bridge, &thread]).map(drop)
    }

    /// Deletes what is too old to be repeated or replied to. What is about a card goes with that card.
    pub(crate) fn prune_chat(&self, bridge: &str, before: Timestamp) -> Result<()> {
        let rows = [
            "chat_read WHERE at < ?2",
            "chat_posts WHERE created_at < ?2 AND card IS NULL",
            "chat_threads WHERE used_at < ?2 AND card IS NULL",
        ];
        let delete = |rows| self.execute(&format!("DELETE FROM {rows} AND bridge = ?1"), &[&bridge, &before]).map(drop);
        rows.into_iter().try_for_each(delete)
    }
}
