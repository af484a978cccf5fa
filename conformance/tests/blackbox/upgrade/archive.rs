//! A home and its repositories as two text files, which unpack into any world.
//!
//! Git cannot hold a `.git` folder, and the paths in a home are absolute, so a plain copy would not do.

use std::{
    fmt::Write,
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use ekiden_conformance::World;
use rusqlite::Connection;
use serde::{Deserialize, Serialize};

const DATABASE: &str = "ekiden.sql";
const FILES: &str = "files.jsonl";
/// Stands for the world's root in every file of a fixture.
const ROOT: &str = "@ROOT@";

/// One line of [`FILES`].
#[derive(Serialize, Deserialize)]
struct Entry {
    path: PathBuf,
    mode: u32,
    content: Content,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Content {
    Folder,
    Text(String),
    Hex(String),
}

/// Writes one file of a fixture.
pub(super) fn write(world: &World, file: &Path, text: &str) {
    let text = text.replace(world.root().to_str().unwrap(), ROOT);
    for place in [ekiden_conformance::binary(), Path::new(env!("CARGO_BIN_EXE_scripted-agent"))] {
        assert!(!text.contains(place.to_str().unwrap()), "{} would name {}", file.display(), place.display());
    }
    fs::write(file, text).unwrap();
}

/// Reads one file of a fixture, with its paths in this world.
pub(super) fn read(world: &World, file: &Path) -> String {
    fs::read_to_string(file).unwrap().replace(ROOT, world.root().to_str().unwrap())
}

/// Packs the database, and these folders of the world's root. No process of the world may be left.
pub(super) fn pack(world: &World, folders: &[&str], fixture: &Path) {
    write(world, &fixture.join(DATABASE), &dump(&database(world)));
    let mut lines = String::new();
    for folder in folders {
        pack_tree(world, Path::new(folder), &mut lines);
    }
    write(world, &fixture.join(FILES), &lines);
}

pub(super) fn unpack(world: &World, fixture: &Path) {
    for line in read(world, &fixture.join(FILES)).lines() {
        let entry: Entry = serde_json::from_str(line).unwrap();
        let path = world.root().join(entry.path);
        match entry.content {
            Content::Folder => fs::create_dir(&path).unwrap(),
            Content::Text(text) => fs::write(&path, text).unwrap(),
            Content::Hex(hex) => fs::write(&path, from_hex(&hex)).unwrap(),
        }
        fs::set_permissions(&path, fs::Permissions::from_mode(entry.mode)).unwrap();
    }
    database(world).execute_batch(&read(world, &fixture.join(DATABASE))).unwrap();
}

/// The format version of the world's home.
pub(super) fn format(world: &World) -> u32 {
    version(&database(world))
}

fn database(world: &World) -> Connection {
    Connection::open(world.home().join("ekiden.db")).unwrap()
}

fn version(database: &Connection) -> u32 {
    database.pragma_query_value(None, "user_version", |row| row.get(0)).unwrap()
}

fn pack_tree(world: &World, path: &Path, lines: &mut String) {
    if is_left_out(path) {
        return;
    }
    let place = world.root().join(path);
    let metadata = fs::symlink_metadata(&place).unwrap();
    assert!(metadata.is_dir() || metadata.is_file(), "{} cannot be packed", path.display());
    let content = if metadata.is_dir() {
        Content::Folder
    } else {
        match String::from_utf8(fs::read(&place).unwrap()) {
            Ok(text) => Content::Text(text),
            Err(error) => Content::Hex(to_hex(error.as_bytes())),
        }
    };
    let entry = Entry { path: path.to_owned(), mode: metadata.permissions().mode() & 0o777, content };
    writeln!(lines, "{}", serde_json::to_string(&entry).unwrap()).unwrap();
    if metadata.is_dir() {
        let mut names: Vec<_> = fs::read_dir(place).unwrap().map(|entry| entry.unwrap().file_name()).collect();
        names.sort();
        for name in names {
            pack_tree(world, &path.join(name), lines);
        }
    }
}

fn is_left_out(path: &Path) -> bool {
    let is_database = path.to_str().unwrap().starts_with("home/ekiden.db");
    // It names the scripted agent of one checkout.
    let is_config = path == Path::new("home/config.toml");
    // By a keeper's marker ekiden ends that run's orphans, and would take another test's agents for them.
    let is_marker = path.parent() == Some(Path::new("home/keepers"));
    let is_fifo = path.parent().is_some_and(|folder| folder.ends_with("waiters"));
    // A save names its folder as a list of bytes, which would go on naming the first world's.
    let is_save = path == Path::new("home/saves");
    let is_sample_hook = path.extension().is_some_and(|extension| extension == "sample");
    is_database || is_config || is_marker || is_fifo || is_save || is_sample_hook
}

/// SQL that makes the database again.
fn dump(database: &Connection) -> String {
    let texts = |query: &str| -> Vec<String> {
        database.prepare(query).unwrap().query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).collect()
    };
    let mut statements = vec![
        "PRAGMA journal_mode = WAL".to_owned(),
        "BEGIN".to_owned(),
        format!("PRAGMA user_version = {}", version(database)),
    ];
    statements.extend(texts("SELECT sql FROM sqlite_schema WHERE type = 'table' AND name NOT LIKE 'sqlite%'"));
    // SQLite's counters of ids come first, or the other tables' rows would start them a second time.
    for table in texts("SELECT name FROM sqlite_schema WHERE type = 'table' ORDER BY name <> 'sqlite_sequence', name") {
        let values = texts(&format!(r#"SELECT 'quote("' || name || '")' FROM pragma_table_info('{table}')"#));
        let rows = texts(&format!("SELECT concat_ws(', ', {}) FROM {table}", values.join(", ")));
        statements.extend(rows.iter().map(|row| format!("INSERT INTO {table} VALUES ({row})")));
    }
    // Triggers come last, or they would count each card again.
    statements.extend(texts("SELECT sql FROM sqlite_schema WHERE type <> 'table' AND sql IS NOT NULL"));
    statements.join(";\n") + ";\nCOMMIT;\n"
}

fn to_hex(bytes: &[u8]) -> String {
    bytes.iter().fold(String::new(), |mut hex, byte| {
        write!(hex, "{byte:02x}").unwrap();
        hex
    })
}

fn from_hex(hex: &str) -> Vec<u8> {
    (0..hex.len()).step_by(2).map(|start| u8::from_str_radix(&hex[start..start + 2], 16).unwrap()).collect()
}
