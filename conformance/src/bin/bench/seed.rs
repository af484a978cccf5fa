//! Boards to measure on: half done with a run and a comment each, 30% ready, and 20% waiting for a parent.

use std::collections::HashSet;

use ekiden_conformance::{Json, World, json};
use rusqlite::Connection;

use crate::{Options, client::Client};

pub(crate) const BODY: &str = "Check the sample batch, note each deviation and report the totals. \
    Check the sample batch, note each deviation and report the totals. \
    Check the sample batch, note each deviation and report the totals.";

/// A world whose board has `size` cards, and their ids. The first size is made by calls, and the rest is copied.
pub(crate) fn board(options: &Options, size: usize) -> (World, Vec<String>) {
    let (world, made) = (options.world(), options.sizes[0]);
    let mut ids = by_calls(&mut Client::mcp(&world, "seeder"), made);
    copy(&mut Connection::open(world.home().join("ekiden.db")).unwrap(), &mut ids, size / made - 1).unwrap();
    let listed = Client::mcp(&world, "seeder").call("kanban_list", &json!({"limit": 1}));
    assert!(listed["total"] == size && listed["counts"]["done"] == made / 2 * (size / made), "{listed}");
    (world, ids)
}

fn by_calls(client: &mut Client, count: usize) -> Vec<String> {
    let (done, ready) = (count / 2, count * 3 / 10);
    let mut ids: Vec<String> = Vec::new();
    for number in 0..count {
        let (title, assignee) = (format!("Batch {number}"), format!("lane{}", number % 5));
        let mut card = json!({"title": title, "body": BODY, "assignee": assignee, "priority": number % 3});
        if number >= done + ready {
            card["parents"] = json!([ids[done + number % ready]]);
        }
        let id = client.call("kanban_create", &card)["task_id"].text().to_owned();
        if number < done {
            client.call("kanban_comment", &json!({"task_id": id, "body": "Counted twice."}));
            client.call("kanban_complete", &json!({"task_id": id, "summary": "Totals match."}));
        }
        ids.push(id);
    }
    ids
}

/// Gives every card, with all that hangs on it, this many twins.
fn copy(database: &mut Connection, ids: &mut Vec<String>, copies: usize) -> rusqlite::Result<()> {
    database.execute_batch("PRAGMA cache_size = -262144; PRAGMA temp_store = MEMORY")?;
    let tx = database.transaction()?;
    tx.execute_batch("CREATE TEMP TABLE twins (copy INTEGER, old TEXT, new TEXT, UNIQUE (old, copy))")?;
    let (originals, mut random) = (ids.clone(), fastrand::Rng::with_seed(1));
    let mut taken: HashSet<_> = originals.iter().cloned().collect();
    for (copy, old) in (1..=copies).flat_map(|copy| originals.iter().map(move |old| (copy, old))) {
        let mut fresh = std::iter::repeat_with(|| format!("t_{:08x}", random.u32(..)));
        let new = fresh.find(|id| taken.insert(id.clone())).unwrap();
        tx.prepare_cached("INSERT INTO twins VALUES (?, ?, ?)")?.execute((i64::try_from(copy).unwrap(), old, &new))?;
        ids.push(new);
    }
    let last_run: i64 = tx.query_row("SELECT max(id) FROM runs", [], |row| row.get(0))?;
    for (table, card) in
        [("cards", "id"), ("links", "child"), ("comments", "thread"), ("runs", "card"), ("events", "card")]
    {
        let mut columns = tx.prepare("SELECT name FROM pragma_table_info(?)")?;
        let values = columns.query_map([table], |row| {
            Ok(match (table, row.get_ref(0)?.as_str()?) {
                (_, column) if column == card => "twin.new".to_owned(),
                ("links", "parent") => "(SELECT new FROM twins WHERE copy = twin.copy AND old = t.parent)".to_owned(),
                ("runs", column @ "id") | (_, column @ ("run" | "current_run")) => {
                    format!("t.{column} + twin.copy * {last_run}")
                }
                (_, "id" | "seq") => "NULL".to_owned(),
                (_, column) => format!("t.{column}"),
            })
        })?;
        let values = values.collect::<Result<Vec<_>, _>>()?.join(", ");
        let rows = format!("{table} t CROSS JOIN twins twin ON twin.old = t.{card} ORDER BY twin.rowid");
        tx.execute(&format!("INSERT INTO {table} SELECT {values} FROM {rows}"), [])?;
    }
    tx.commit()
}
