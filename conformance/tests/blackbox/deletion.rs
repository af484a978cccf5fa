//! A deleted card or board leaves nothing in the home, but for work that exists nowhere else.

use std::path::PathBuf;

use ekiden_conformance::{Caller, Json, World, json, script, until};

/// The rows that name a card or a run, in every table that has such a column.
fn rows_left(world: &World) -> Vec<String> {
    let database = rusqlite::Connection::open(world.home().join("ekiden.db")).unwrap();
    let columns = "SELECT t.name, c.name FROM sqlite_schema t, pragma_table_info(t.name) c \
                   WHERE t.type = 'table' AND c.name IN ('card', 'run')";
    let mut columns = database.prepare(columns).unwrap();
    let columns: Vec<(String, String)> =
        columns.query_map([], |row| row.try_into()).unwrap().collect::<Result<_, _>>().unwrap();
    assert!(columns.iter().any(|(table, _)| table == "events"));
    let has_rows = |(table, column): &(String, String)| {
        let any = format!("SELECT EXISTS (SELECT 1 FROM {table} WHERE {column} IS NOT NULL)");
        database.query_row(&any, [], |row| row.get(0)).unwrap()
    };
    columns.into_iter().filter(has_rows).map(|(table, column)| format!("{table}.{column}")).collect()
}

/// A done card whose agent has called a tool, with the folder that it worked in.
fn worked_card(world: &World, board: &str, sh: &str) -> (String, PathBuf) {
    let act = script().tool_call(json!({"title": "Read the prices", "kind": "read"})).sh(sh);
    world.acp_agent("worker", act.call("kanban_complete", json!({"summary": "Done"})));
    world.person().ok("boards_create", json!({"board": board, "folder": world.cwd()}));
    let card = world.lead().card(json!({"assignee": "worker", "board": board}));
    world.reaches(&card, "done");
    until("the worker to be gone", || {
        world.person().ok("runs_list", json!({"board": board, "active": true}))["runs"].items().is_empty()
    });
    (card, world.records("worker").remove(0).cwd)
}

#[test]
fn a_deleted_card_or_board_leaves_no_row_and_no_file() {
    for deletes_board in [false, true] {
        let world = World::new();
        let (card, folder) = worked_card(&world, "shop", "touch notes.txt");
        let transcripts = || world.home().join("runs").read_dir().unwrap().count();
        assert!(folder.exists());
        assert_eq!(transcripts(), 1);
        if deletes_board {
            world.person().ok("boards_remove", json!({"board": "shop", "delete": true}));
        } else {
            world.person().ok("kanban_update", json!({"task_id": card, "status": "archived"}));
            world.person().ok("kanban_delete", json!({"task_id": card}));
        }
        assert_eq!(rows_left(&world), [""; 0]);
        assert!(!folder.exists());
        assert_eq!(transcripts(), 0);
    }
}

#[test]
fn a_deleted_cards_uncommitted_work_stays_and_is_named() {
    let world = World::new();
    world.repository("shop", &[]);
    let (card, folder) = worked_card(&world, "shop", "touch notes.txt");
    world.person().ok("kanban_update", json!({"task_id": card, "status": "archived"}));
    let reply = world.person().ok("kanban_delete", json!({"task_id": card}));
    assert!(reply["warnings"].mentions(&card), "{reply}");
    assert!(folder.join("notes.txt").exists());
}
