//! From one plan to a tested main branch, with nothing of ekiden left open on the user's side.
//!
//! Twelve cards build a calculator in shell. One worker crashes, one claims success falsely, and two edit the same
//! line. Run it with `cargo run --example plan`. With `-- claude` (or `codex`, `hermes`), that agent does the work
//! instead of a script, on your own account.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::Command,
    thread,
    time::{Duration, Instant},
};

use ekiden_examples::{Client, Result, ScratchHome, ensure, list, step, tell, text};
use serde_json::{Value, json};

/// Each function's name, formula, example and parents. From `multiply` to `spread` is a diamond.
const FUNCTIONS: [(&str, &str, &str, &[&str]); 12] = [
    ("add", "$1 + $2", "add 2 3 = 5", &[]),
    ("subtract", "$1 - $2", "subtract 5 3 = 2", &[]),
    ("multiply", "$1 * $2", "multiply 4 3 = 12", &[]),
    ("negate", "0 - $1", "negate 4 = -4", &[]),
    ("half", "$1 / 2", "half 12 = 6", &[]),
    ("square", "$(multiply $1 $1)", "square 5 = 25", &["multiply"]),
    ("double", "$(multiply $1 2)", "double 7 = 14", &["multiply"]),
    ("spread", "$(square $1) - $(double $1)", "spread 5 = 15", &["square", "double"]),
    ("cube", "$(square $1) * $1", "cube 3 = 27", &["square"]),
    ("absolute", "$1 < 0 ? $(negate $1) : $1", "absolute -4 = 4", &["negate"]),
    ("mean", "$(half $(add $1 $2))", "mean 4 8 = 6", &["add", "half"]),
    ("distance", "$(absolute $(subtract $1 $2))", "distance 3 8 = 5", &["absolute", "subtract"]),
];

fn main() -> Result {
    let real_agent = env::args().nth(1);
    let home = ScratchHome::new(include_str!("config.toml"))?;
    fs::write(home.path().join("builder.sh"), include_str!("builder.sh"))?;
    let scratch = tempfile::tempdir()?;
    let project = new_project(scratch.path())?;
    let connect = || Client::start(home.ekiden().current_dir(&project).arg("mcp"));

    let mut planner = connect()?;
    step("1. Create twelve linked cards in one call, and close the client");
    let cards = FUNCTIONS.map(|function| card(function, real_agent.as_deref().unwrap_or("builder")));
    let ids = planner.call("kanban_create", &json!({"cards": cards}))?["task_ids"].take();
    drop(planner);

    step("2. Watch the main branch, with git alone");
    if real_agent.is_some() {
        tell(format!("The workers outlive this program. To stop more: ekiden --home {} pause", home.path().display()));
    }
    while !watch(&project)? {
        if connect()?.call("kanban_list", &json!({"status": "running"}))?["total"] == 0 {
            break;
        }
    }

    step("3. Ask ekiden what went wrong on the way");
    let mut ekiden = connect()?;
    let all: Vec<_> = FUNCTIONS.iter().map(|(name, ..)| &ids[name]).collect();
    let rows = ekiden.call("kanban_wait", &json!({"task_ids": all, "wait_seconds": 30}))?["tasks"].take();
    let setbacks = setbacks(&mut ekiden, &rows)?;
    tell(&setbacks);
    ensure(list(&rows).iter().all(|row| row["status"] == "done"), "every card is done")?;
    if real_agent.is_none() {
        for sign in ["signal", "tests/half.sh fails", "OPERATORS.md"] {
            ensure(setbacks.contains(sign), &format!("one setback mentions {sign:?}"))?;
        }
    }

    step("4. Run the tests on the main branch");
    tell(run(Command::new("sh").arg("test.sh").args(FUNCTIONS.map(|(name, ..)| name)), &project)?);
    ensure(git(&project, "status --porcelain")?.is_empty(), "the checkout is clean")
}

fn card((name, formula, example, parents): (&str, &str, &str, &[&str]), assignee: &str) -> Value {
    let listed = if matches!(name, "add" | "subtract") { " Add a line for it to OPERATORS.md." } else { "" };
    json!({
        "key": name,
        "title": format!("Add {name}"),
        "body": format!(
            "Write a POSIX shell function that prints its result, in lib/{name}.sh, and a test of it in \
             tests/{name}.sh, which test.sh sources.{listed}\n\nFunction: {name}\nFormula: {formula}\nExample: {example}"
        ),
        "parents": parents,
        "assignee": assignee,
        "verify": format!("sh test.sh {name}"),
        "forbidden_files": ["test.sh"],
        "require": ["commit"],
        "land": true,
    })
}

fn new_project(scratch: &Path) -> Result<PathBuf> {
    let project = scratch.join("calculator");
    fs::create_dir(&project)?;
    fs::write(project.join("test.sh"), include_str!("test.sh"))?;
    fs::write(project.join("OPERATORS.md"), "# Operators\n")?;
    let settings =
        ["user.name Example", "user.email example@example.com", "commit.gpgSign false", "merge.conflictStyle merge"];
    git(&project, "init --initial-branch main")?;
    for setting in settings {
        git(&project, &format!("config {setting}"))?;
    }
    git(&project, "add --all")?;
    git(&project, "commit --message Begin")?;
    Ok(project)
}

/// Tells of each function as it arrives. Gives up, with false, when nothing has for a while.
fn watch(project: &Path) -> Result<bool> {
    let arrived = || -> Result<Vec<&str>> {
        let files = git(project, "ls-tree -r --name-only main")?;
        Ok(FUNCTIONS.iter().map(|(name, ..)| *name).filter(|name| files.contains(&format!("lib/{name}.sh"))).collect())
    };
    let (mut known, mut last_news) = (arrived()?, Instant::now());
    while known.len() < FUNCTIONS.len() && last_news.elapsed() < Duration::from_secs(30) {
        thread::sleep(Duration::from_millis(100));
        for name in arrived()? {
            if !known.contains(&name) {
                known.push(name);
                last_news = Instant::now();
                tell(format!("{:2} of {}: {name}", known.len(), FUNCTIONS.len()));
            }
        }
    }
    Ok(known.len() == FUNCTIONS.len())
}

/// The reason of every run and landing that failed, and of every card that still waits.
fn setbacks(ekiden: &mut Client, rows: &Value) -> Result<String> {
    let mut lines = Vec::new();
    for row in list(rows) {
        let shown = ekiden.call("kanban_show", &json!({"task_id": row["id"], "history": true}))?;
        if shown["waiting"].is_string() && row["status"] != "done" {
            lines.push(format!("{}: {}", text(&row["title"]), text(&shown["waiting"])));
        }
        let failures = list(&shown["runs"]).iter().filter(|run| run["status"] == "failed").map(|run| &run["error"]);
        let landings = list(&shown["events"]).iter().filter(|event| event["kind"] == "landing_failed");
        for reason in failures.chain(landings.map(|event| &event["payload"]["reason"])) {
            lines.push(format!("{}: {}", text(&row["title"]), text(reason)));
        }
    }
    Ok(lines.join("\n\n"))
}

fn git(project: &Path, words: &str) -> Result<String> {
    run(Command::new("git").args(words.split(' ')), project)
}

fn run(command: &mut Command, folder: &Path) -> Result<String> {
    let output = command.current_dir(folder).output()?;
    ensure(output.status.success(), &format!("{command:?} succeeded: {output:?}"))?;
    Ok(String::from_utf8(output.stdout)?)
}
