//! Replicas on a real PostgreSQL, whose address is in `EKIDEN_TEST_POSTGRES`.

use std::{path::Path, sync::Arc, thread};

use ekiden_postgres::Postgres;
use ekiden_schemas::{
    Code, Home,
    mask::Mask,
    shared::{Leases, SharedFiles, SharedLog},
    text,
};

use super::{Store, Tx};
use crate::Result;

pub(crate) const POSTGRES: &str = "EKIDEN_TEST_POSTGRES";

/// Each scratch folder has a schema of its own.
fn connect(folder: &Path) -> Arc<Postgres> {
    let url = std::env::var(POSTGRES).expect(POSTGRES);
    let schema = &text::digest(folder.as_os_str().as_encoded_bytes())[..16];
    Arc::new(Postgres::connect(&format!("{url}{}schema=t{schema}", if url.contains('?') { '&' } else { '?' })).unwrap())
}

pub(crate) fn replica(folder: &Path, name: &str) -> Store {
    Store::shared(Home::at(folder.join(name)), connect(folder)).unwrap()
}

impl Store {
    /// In the order in which they are stored, each after its table's name and a space.
    pub(crate) fn every_row(&self) -> Vec<String> {
        let rows = self.read(|tx| {
            let mut rows = Vec::new();
            for table in tx.values::<String>("SELECT name FROM sqlite_schema WHERE type = 'table'", &[])? {
                let columns = tx.values::<String>("SELECT name FROM pragma_table_info(?)", &[&table])?;
                let quoted: Vec<_> = columns.iter().map(|column| format!("quote(\"{column}\")")).collect();
                rows.extend(
                    tx.values::<String>(&format!("SELECT '{table} ' || {} FROM {table}", quoted.join(" || ")), &[])?,
                );
            }
            Ok(rows)
        });
        rows.unwrap()
    }
}

fn write<T>(store: &Store, work: impl FnOnce(&Tx) -> Result<T>) -> T {
    store.write(&Mask::new(["hunter2-secret".to_owned()]), work).unwrap()
}

fn add(tx: &Tx, text: &str) -> Result<i64> {
    tx.insert("events", "actor, created_at, change", &[&text, &0, &"{}"])
}

fn texts(store: &Store) -> Vec<String> {
    store.read(|tx| tx.values("SELECT actor FROM events ORDER BY id", &[])).unwrap()
}

#[test]
#[ignore = "needs PostgreSQL"]
fn servers_that_start_and_write_at_once_lose_no_update_and_keep_no_refused_one() {
    let folder = tempfile::tempdir().unwrap();
    let stores = thread::scope(|scope| {
        let folder = folder.path();
        ["a", "b", "c"].map(|name| scope.spawn(move || replica(folder, name))).map(|started| started.join().unwrap())
    });
    thread::scope(|scope| {
        for store in stores.iter().cycle().take(9) {
            scope.spawn(move || {
                for round in 0..30 {
                    let id = write(store, |tx| add(tx, &tx.count("SELECT count(*) FROM events", &[])?.to_string()));
                    assert!(texts(store).len() >= id.try_into().unwrap());
                    let refuse = |tx: &Tx| add(tx, "refused").and(Err::<(), _>(Code::Conflict.because("no")));
                    assert_eq!(store.write(&Mask::default(), refuse).unwrap_err().code(), Code::Conflict);
                    if round == 15 {
                        store.empty_log().unwrap();
                    }
                }
            });
        }
    });
    let expected: Vec<_> = (0..270).map(|number| number.to_string()).collect();
    assert!(stores.iter().all(|store| texts(store) == expected));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn values_arrive_exactly_and_masked_and_a_refusal_or_a_read_adds_no_entry() {
    let folder = tempfile::tempdir().unwrap();
    let [one, two] = ["one", "two"].map(|name| replica(folder.path(), name));
    write(&one, |tx| {
        add(tx, "\0한 hunter2-secret")?;
        assert!(tx.execute("INSERT INTO events (id) VALUES (1)", &[]).is_err());
        tx.value::<i64>("UPDATE events SET change = quote(?) || ? RETURNING id", &[&(0.1 + 0.2), &i64::MAX])
    });
    one.write(&Mask::default(), |tx| add(tx, "refused").and(Err::<(), _>(Code::Conflict.because("no")))).unwrap_err();
    write(&two, |tx| tx.execute("DELETE FROM events WHERE id = 9", &[]));

    assert_eq!(texts(&two), ["\0한 [masked]"]);
    assert_eq!(one.every_row(), two.every_row());
    let log = connect(folder.path());
    let entries = log.tail(log.read_snapshot(&mut Vec::new()).unwrap().unwrap()).unwrap().unwrap().entries;
    assert!(entries.len() == 1 && !String::from_utf8_lossy(&entries[0].content).contains("hunter2"));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_replica_behind_a_trimmed_log_reloads_and_what_was_deleted_is_in_neither_log_nor_snapshot() {
    let folder = tempfile::tempdir().unwrap();
    let [one, two] = ["one", "two"].map(|name| replica(folder.path(), name));
    let log = connect(folder.path());
    let start = log.read_snapshot(&mut Vec::new()).unwrap().unwrap();
    let large = "x".repeat(5 << 20);
    write(&one, |tx| [&*large, "regretted"].iter().try_for_each(|text| add(tx, text).map(drop)));
    write(&one, |tx| tx.execute("DELETE FROM events WHERE id = 2", &[]));
    one.empty_log().unwrap();

    let mut snapshot = Vec::new();
    log.read_snapshot(&mut snapshot).unwrap();
    assert!(log.tail(start).unwrap().is_none() && !String::from_utf8_lossy(&snapshot).contains("regretted"));
    assert_eq!(write(&two, |tx| add(tx, "next")), 2);
    assert!([one, two, replica(folder.path(), "late")].iter().all(|store| texts(store) == [&*large, "next"]));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_long_log_gets_a_snapshot_and_a_short_one_does_not() {
    let folder = tempfile::tempdir().unwrap();
    let (store, log) = (replica(folder.path(), "one"), connect(folder.path()));
    let position_after = |entries| {
        (0..entries).for_each(|_| _ = write(&store, |tx| add(tx, "")));
        store.save_snapshot_if_due().and_then(|()| log.snapshot_position()).unwrap()
    };
    assert_eq!([position_after(4999), position_after(1)], [1, 5001]);
    assert_eq!(texts(&replica(folder.path(), "late")).len(), 5000);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_log_of_an_older_format_is_migrated_once_for_every_server() {
    let folder = tempfile::tempdir().unwrap();
    let old = folder.path().join("old.db");
    let filled = "PRAGMA user_version = 1; INSERT INTO events (actor, created_at, change) VALUES ('old', 0, '{}')";
    rusqlite::Connection::open(&old)
        .and_then(|database| database.execute_batch(&format!("{}; {filled}", include_str!("migrations/1.sql"))))
        .unwrap();
    let log = connect(folder.path());
    let (writer, _) = log.lock(ekiden_schemas::shared::Mark::default()).unwrap();
    let mark = ekiden_schemas::shared::Mark { position: 1, token: 7 };
    writer.append_snapshot(mark, &mut std::fs::File::open(old).unwrap()).unwrap();

    let [one, two] = ["one", "two"].map(|name| replica(folder.path(), name));
    assert_eq!((log.snapshot_position().unwrap(), texts(&two)), (2, vec!["old".to_owned()]));
    assert!(!two.read(|tx| tx.has_workers()).unwrap() && one.every_row() == two.every_row());
    assert!(folder.path().join("one/ekiden-format-1.db").exists());
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_file_grows_without_gaps_or_repeats_and_a_lease_has_one_holder() {
    let folder = tempfile::tempdir().unwrap();
    let [one, two] = [(); 2].map(|()| connect(folder.path()));
    for (offset, text) in [(0, "ab"), (0, "ab"), (1, "bcd"), (9, "gap"), (4, "e")] {
        one.extend("runs/1/log", offset, text.as_bytes()).unwrap();
    }
    one.write("runs/10/empty", b"").unwrap();
    let read = |path, start, limit| two.read(path, start, limit).unwrap().map(|read| String::from_utf8(read).unwrap());
    let parts = [(0, u64::MAX), (1, 2), (3, 9), (5, 9)].map(|(start, limit)| read("runs/1/log", start, limit).unwrap());
    assert_eq!(parts, ["abcde", "bc", "de", ""]);
    two.remove("runs/1").unwrap();
    assert_eq!([read("runs/1/log", 0, 9), read("runs/10/empty", 0, 9)], [None, Some(String::new())]);

    let lease = one.take("leader").unwrap().unwrap();
    assert!(lease.is_held() && two.is_taken("leader").unwrap() && two.take("leader").unwrap().is_none());
    assert!(!two.is_taken("other").unwrap());
}
