//! A home that an earlier binary left in mid-work opens whole, and its work goes on.
//!
//! `fixtures/upgrades/` has a folder for each format. That of a released format is never changed. This writes the one
//! of this checkout's binary, or of the binary that `EKIDEN` names:
//!
//! ```sh
//! cargo test --workspace --test blackbox -- --ignored upgrade::
//! ```

mod archive;
mod generate;

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
};

use ekiden_conformance::{Caller, Json, Value, World, json, script, until};
use serde::{Deserialize, Serialize};

use crate::formats::assert_keeps;

const EXPORT: &str = "export.jsonl";
const REPLIES: &str = "replies.jsonl";
const RUNS: &str = "runs.jsonl";

/// One line of [`REPLIES`]: what the binary that made the fixture gave for a call.
#[derive(Serialize, Deserialize)]
struct Exchange {
    tool: String,
    arguments: Value,
    reply: Value,
}

/// A card that is to land, and whose worktree holds one commit and one file that is in none.
struct HalfDone {
    title: &'static str,
    worker: &'static str,
    committed: &'static str,
    uncommitted: &'static str,
}

/// Its worker asked a question.
const BLOCKED: HalfDone =
    HalfDone { title: "Total the cart", worker: "asker", committed: "cart.txt", uncommitted: "tax.txt" };
/// Its worker died with the machine, so the database still has it at work.
const KILLED: HalfDone =
    HalfDone { title: "Take payment", worker: "victim", committed: "till.txt", uncommitted: "bank.txt" };

fn fixture(format: u32) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("fixtures/upgrades/format-{format}"))
}

/// The fixture of every format up to today's. None may be missing.
fn fixtures() -> Vec<PathBuf> {
    let world = World::new();
    world.lead().card(json!({}));
    let folders: Vec<_> = (1..=archive::format(&world)).map(fixture).collect();
    assert!(!folders.is_empty());
    for folder in &folders {
        assert!(folder.is_dir(), "{} is missing. The top of {} says how to make it.", folder.display(), file!());
    }
    folders
}

fn unpacked(fixture: &Path) -> World {
    eprintln!("With {}:", fixture.display());
    let world = World::new();
    archive::unpack(&world, fixture);
    world.cd(world.root().join("shop"));
    world
}

fn lines<T: for<'a> Deserialize<'a>>(text: &str) -> Vec<T> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[track_caller]
fn card_named(caller: &impl Caller, title: &str) -> String {
    let listed = caller.ok("kanban_list", json!({}));
    let Some(card) = listed["tasks"].items().iter().find(|card| card["title"] == title) else { panic!("no {title}") };
    card["id"].text().to_owned()
}

/// The runs that had ended are all there, as they were.
#[track_caller]
fn assert_keeps_runs(caller: &impl Caller, old_runs: &[Value]) {
    let listed = caller.ok("runs_list", json!({}));
    for old in old_runs {
        let Some(new) = listed["runs"].items().iter().find(|run| run["id"] == old["id"]) else { panic!("lost {old}") };
        assert_keeps(old, new, &format!("run {}", old["id"]));
    }
}

/// The other tests compare with what a fixture recorded, and would pass on a hollow one.
#[test]
fn every_format_has_a_fixture_with_some_of_everything() {
    for fixture in fixtures() {
        let runs = Value::Array(lines(&fs::read_to_string(fixture.join(RUNS)).unwrap()));
        let kinds = ["check", "child", "claim", "decompose", "land", "reply", "review", "session", "work"];
        assert_eq!(BTreeSet::from_iter(runs.column("kind")), kinds.map(str::to_owned).into());
        let built = runs.items().iter().find(|run| run["profile"] == "builder").unwrap();
        let usage = json!({"input_tokens": 120, "output_tokens": 30, "cost_usd": 0.25});
        assert_keeps(&json!({"summary": "Listed the prices", "evidence": ["Tea costs 2"], "usage": usage}), built, "");

        let replies = Value::Array(lines(&fs::read_to_string(fixture.join(REPLIES)).unwrap()));
        let workspaces = replies.items().iter().filter_map(|line| line["reply"]["task"]["workspace_kind"].as_str());
        assert_eq!(workspaces.collect::<BTreeSet<_>>(), ["dir", "scratch", "worktree"].into());
        for words in ["Round once", "Half is done", "Commit the draft", "Nobody here can run it", "Painted the sign"] {
            assert!(replies.mentions(words), "{} lacks `{words}`", fixture.display());
        }
    }
}

#[test]
fn a_home_of_every_format_gives_its_old_replies() {
    for fixture in fixtures() {
        let world = unpacked(&fixture);
        let person = world.person();
        for old in lines::<Exchange>(&archive::read(&world, &fixture.join(REPLIES))) {
            assert_keeps(&old.reply, &person.call(&old.tool, old.arguments), &old.tool);
        }
        assert_keeps_runs(&person, &lines(&archive::read(&world, &fixture.join(RUNS))));

        world.acp_agent("partner", script());
        let editor = world.lead().acp(&[]);
        let session = editor.peer.request("session/list", json!({}))["sessions"][0]["sessionId"].take();
        editor.peer.request("session/load", json!({"sessionId": session, "cwd": world.cwd(), "mcpServers": []}));
        assert!(json!(editor.updates(session.text(), "agent_message_chunk")).mentions("Tea costs 2"));
    }
}

#[test]
fn the_half_done_cards_of_every_format_land_with_their_earlier_work() {
    for fixture in fixtures() {
        let world = unpacked(&fixture);
        let person = world.person();
        // This writes no file, so whatever lands was in the worktree already.
        let finish = script().sh("git add -A && git commit -qm 'feat: finish'").say("Finished");
        world.config("kanban", json!({"retry_backoff_seconds": 0}));
        for card in [BLOCKED, KILLED] {
            world.agent(card.worker, finish.clone());
        }
        person.ok("kanban_unblock", json!({"task_id": card_named(&person, BLOCKED.title)}));
        person.ok("unpause", json!({}));

        for card in [BLOCKED, KILLED] {
            world.reaches(&card_named(&person, card.title), "done");
            let subject = world.git(&["log", "--format=%s", "main", "--", card.committed]);
            assert_eq!(subject, format!("feat: add {}", card.committed));
            assert_eq!(world.git(&["show", &format!("main:{}", card.uncommitted)]), "draft");
            assert_eq!(world.records(card.worker).len(), 1);
        }
        let brief = &world.records(BLOCKED.worker)[0].brief;
        assert!(brief.contains("Is tax included?") && brief.contains("Commit the draft"), "{brief}");
        until("every process to end", || world.processes().is_empty());
        assert_eq!(world.git(&["status", "--porcelain"]), "");
        assert_eq!(world.git(&["for-each-ref", "refs/heads/ekiden/t_*"]), "");
        world.git(&["fsck", "--strict"]);
    }
}

#[test]
fn an_export_of_every_format_imports_whole() {
    for fixture in fixtures() {
        eprintln!("With {}:", fixture.display());
        let world = World::new();
        let imported = world.person().attempt(&["import", "-"], archive::read(&world, &fixture.join(EXPORT)));
        assert_eq!(imported.code, Some(0), "{imported:?}");
        let person = world.person().flags(&["--board", "shop"]);
        let replies = lines::<Exchange>(&archive::read(&world, &fixture.join(REPLIES)));
        for mut old in replies.into_iter().filter(|old| old.tool != "runs_transcript") {
            drop_workspaces(&mut old.reply);
            assert_keeps(&old.reply, &person.call(&old.tool, old.arguments), &old.tool);
        }
        assert_keeps_runs(&person, &lines(&archive::read(&world, &fixture.join(RUNS))));
        assert_eq!(world.status(&card_named(&person, KILLED.title)), "ready");
    }
}

/// The folders and branches that ekiden made stay with their home.
fn drop_workspaces(reply: &mut Value) {
    match reply {
        Value::Object(fields) => {
            let is_users_folder = fields.get("workspace_kind").is_some_and(|kind| kind == "dir");
            fields.retain(|name, _| {
                is_users_folder || !["workspace", "workspace_path", "branch"].contains(&name.as_str())
            });
            fields.values_mut().for_each(drop_workspaces);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_workspaces),
        _ => {}
    }
}
