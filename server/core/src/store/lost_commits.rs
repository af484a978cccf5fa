//! What a server does on finding that the shared log has lost entries, as after a failover or a restored dump.

use std::time::SystemTime;

use ekiden_schemas::{Timestamp, event::Change};

use super::{EventHeader, ReadTx, Tx, columns::Exact};
use crate::{Result, model::Caller};

/// What the replica knew before it started over.
#[derive(Clone)]
pub(super) struct LostCommits {
    token_hashes: Vec<String>,
    /// When it last agreed with the log.
    known_at: Timestamp,
}

impl LostCommits {
    pub(super) fn note(before: &ReadTx, known_at: SystemTime) -> Result<Self> {
        Ok(Self { token_hashes: before.values("SELECT hash FROM tokens", &[])?, known_at: seconds(known_at) })
    }

    /// Revokes again the tokens that have come back. It also pauses the home, since cards that have landed would start
    /// again, unless another server or a person has decided that since.
    pub(super) fn make_safe(&self, tx: &Tx) -> Result<()> {
        let hashes = serde_json::json!(self.token_hashes).to_string();
        let revoke = "DELETE FROM tokens WHERE created_at <= ? AND hash NOT IN (SELECT value FROM json_each(?))";
        tx.execute(revoke, &[&self.known_at, &Exact(&hashes)])?;
        let decided = "SELECT count(*) FROM events WHERE board IS NULL AND created_at > ? \
                       AND change ->> 'kind' IN ('paused', 'unpaused')";
        if tx.is_paused()? || tx.count(decided, &[&self.known_at])? > 0 {
            return Ok(());
        }
        tx.set_paused(true)?;
        let at = tx.shared_time().map_or(self.known_at, seconds);
        let actor = &Caller::server().name;
        let header = EventHeader { board: None, card: None, run: None, actor, on_behalf_of: None, at };
        tx.add_event(&header, &Change::Paused {}).map(drop)
    }
}

fn seconds(time: SystemTime) -> Timestamp {
    Timestamp(time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs().cast_signed())
}
