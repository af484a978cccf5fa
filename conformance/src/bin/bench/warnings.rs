//! How often the warning about a rejected option is right, on the model-labelled set in `conformance/rejections`.
//!
//! The set holds line numbers in public decision records, and none of their text. So it needs a clone of each project.

use std::{collections::HashMap, fs, path::Path, process::Command};

use ekiden_conformance::{Value, json};
use serde::Deserialize;

use crate::{Options, client::Client, table::table};

#[derive(Deserialize)]
struct Project {
    repository: String,
    commit: String,
    /// `tune` or `test`.
    half: String,
    records: Vec<Record>,
    revivals: Vec<Revival>,
    unrelated: Vec<Card>,
}

/// One decision record, by the numbers of its lines.
#[derive(Deserialize)]
struct Record {
    path: String,
    title: usize,
    chosen: Option<usize>,
    rejected: Vec<usize>,
}

/// A card that proposes the option on that line again.
#[derive(Deserialize)]
struct Revival {
    path: String,
    line: usize,
    #[serde(flatten)]
    card: Card,
}

#[derive(Deserialize)]
struct Card {
    title: String,
    body: String,
}

pub(crate) fn measure(options: &Options) {
    let Some(clones) = &options.clones else { return eprintln!("The part `warnings` needs --clones.") };
    let set = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("rejections")).unwrap();
    let mut projects: Vec<Project> =
        set.map(|file| serde_json::from_slice(&fs::read(file.unwrap().path()).unwrap()).unwrap()).collect();

    projects.sort_by(|ours, theirs| (&ours.half, &ours.repository).cmp(&(&theirs.half, &theirs.repository)));
    let chosen = projects.iter().filter(|project| options.half.as_ref().is_none_or(|half| *half == project.half));
    let rows: Vec<_> = chosen.map(|project| row(options, project, &projects, clones)).collect();
    table(
        "Warnings about rejected options",
        &["Half", "Project", "Rejections", "Rewordings caught", "False alarms, its own cards", "Other projects' cards"],
        rows,
    );
}

fn row(options: &Options, project: &Project, all: &[Project], clones: &Path) -> Vec<String> {
    let clone = clones.join(project.repository.replace('/', "+"));
    let files: HashMap<_, _> =
        project.records.iter().map(|record| (&record.path, read(&clone, &project.commit, &record.path))).collect();
    let line = |path: &String, number: usize| plain(files[path].lines().nth(number - 1).unwrap());
    let world = options.world();
    let mut client = Client::mcp(&world, "bench");
    for Record { path, title, chosen, rejected } in &project.records {
        let why = line(path, *title);
        let decisions = chosen.iter().map(|number| json!({"decision": line(path, *number), "why": why}));
        let rejected = rejected.iter().map(|number| json!({"option": line(path, *number), "why": why}));
        client.call(
            "checkpoint",
            &json!({"decisions": decisions.collect::<Value>(), "rejected": rejected.collect::<Value>()}),
        );
    }
    let mut warnings = |card: &Card| {
        let reply = client.call("kanban_create", &json!({"title": card.title, "body": card.body, "triage": true}));
        let all = reply["warnings"].as_array().into_iter().flatten().filter_map(Value::as_str);
        all.filter(|warning| warning.contains("what was rejected")).collect::<Vec<_>>().join("\n")
    };
    // Only the half for tuning may be looked at.
    let explain = |kind: &str, card: &Card, detail: &str| {
        if options.half.as_deref() == Some("tune") {
            eprintln!("{kind}: {} | {}\n    {detail}", card.title, card.body);
        }
    };
    let mut caught = 0;
    for Revival { path, line: number, card } in &project.revivals {
        let option = line(path, *number);
        if warnings(card).to_lowercase().contains(&format!("\"{}\"", option.to_lowercase())) {
            caught += 1;
        } else {
            explain("Missed", card, &option);
        }
    }
    let mut alarms = 0;
    for card in &project.unrelated {
        let said = warnings(card);
        if !said.is_empty() {
            alarms += 1;
            explain("False alarm", card, &said);
        }
    }
    let others = all.iter().filter(|other| other.repository != project.repository);
    let foreign: Vec<_> = others.flat_map(|other| &other.unrelated).collect();
    let foreign_alarms = foreign.iter().filter(|card| !warnings(card).is_empty()).count();
    vec![
        project.half.clone(),
        project.repository.clone(),
        project.records.iter().map(|record| record.rejected.len()).sum::<usize>().to_string(),
        format!("{caught} of {}", project.revivals.len()),
        format!("{alarms} of {}", project.unrelated.len()),
        format!("{foreign_alarms} of {}", foreign.len()),
    ]
}

fn read(clone: &Path, commit: &str, path: &str) -> String {
    let shown = Command::new("git").arg("-C").arg(clone).args(["show", &format!("{commit}:{path}")]).output().unwrap();
    assert!(shown.status.success(), "{} lacks {path} at {commit}", clone.display());
    String::from_utf8(shown.stdout).unwrap()
}

/// A line of Markdown without its list or heading marks, and with each link as its text.
fn plain(line: &str) -> String {
    let is_mark = |word: &&str| {
        word.chars().all(|c| "#-*+".contains(c)) || word.trim_end_matches(['.', ')']).parse::<u8>().is_ok()
    };
    let mut text = line.split_whitespace().skip_while(is_mark).collect::<Vec<_>>().join(" ");
    while let Some(middle) = text.find("](") {
        let (Some(open), Some(close)) = (text[..middle].rfind('['), text[middle..].find(')')) else { break };
        text = [&text[..open], &text[open + 1..middle], &text[middle + close + 1..]].concat();
    }
    text
}
