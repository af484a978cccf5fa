//! A person switches, amends, resets, renames and commits at random while a plan lands and its processes are killed.
//!
//! `HISTORIES=1000 cargo test --workspace --test blackbox histories:: -- --nocapture` is the long run, and `HISTORY_SEED`
//! is its first seed. A seed repeats the dice, though not the timing.

use std::{env, fs, path::PathBuf};

use ekiden_conformance::{Caller, Json, Outcome, World, binary, json, until};
use fastrand::Rng;
use rustix::process::Signal;

/// A card whose title says so adds a file that may be there only once, and takes it out if it is sent back.
const WORKER: &str = r#"
    brief=$(cat)
    case $brief in *"check fails once"*) rm -f "only-$EKIDEN_TASK";; *Clashing*) touch "only-$EKIDEN_TASK";; esac
    echo "$EKIDEN_RUN" > "$EKIDEN_TASK" && git add -A && git commit -qm "work of $EKIDEN_TASK"
"#;

/// Notes each tree on which it passes.
const CHECK: &str = r#"
    set -- only-*
    test $# -le 1 && git rev-parse "HEAD^{tree}" >> "$HOME/passed"
"#;

#[test]
fn each_landed_commit_is_a_cards_own_and_each_tip_has_passed_its_check() {
    let setting = |name| env::var(name).ok().map(|value| value.parse::<u64>().expect("a number"));
    let first = setting("HISTORY_SEED").unwrap_or(1);
    let mut moves = 0;
    for seed in first..first + setting("HISTORIES").unwrap_or(4) {
        println!("HISTORY_SEED={seed}");
        moves += History::new(seed).play();
    }
    assert!(moves > 0, "nothing landed");
    println!("A branch was moved {moves} times.");
}

struct History {
    world: World,
    rng: Rng,
}

impl History {
    fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let world = World::new();
        world.repository("shop", &[]);
        world.program("check", CHECK);
        world.config("agents.worker", json!({"kind": "command", "command": ["sh", "-c", WORKER]}));
        world.config("boards.shop", json!({"landing": if rng.bool() { "merge" } else { "squash" }}));
        world.config("kanban", json!({"failure_limit": 9, "retry_backoff_seconds": 0}));
        Self { world, rng }
    }

    /// Gives the number of times that a landing moved a branch.
    fn play(mut self) -> usize {
        self.commit("first");
        let mut cards: Vec<String> = Vec::new();
        for _ in 0..3 {
            let parents = Vec::from_iter(self.rng.choice(&cards).filter(|_| self.rng.bool()));
            let title = if self.rng.u8(..3) == 0 { "Clashing" } else { "Plain" };
            let land = cards.len() == 2 || self.rng.u8(..4) > 0;
            cards.push(self.world.person().card(
                json!({"title": title, "assignee": "worker", "verify": "check", "land": land, "parents": parents}),
            ));
        }
        let mut last_event = json!(0);
        for step in 0..12 {
            // The person acts as things happen, and so in every phase.
            if self.is_at_work() {
                let news = json!({"after": last_event, "limit": self.rng.u8(1..8), "wait_seconds": 1});
                last_event = self.world.person().ok("events_list", news)["last_id"].take();
            }
            self.act(&format!("user-{step}"));
        }
        until("the plan to stop", || !self.is_at_work());
        self.audit()
    }

    /// Like any command, this also recovers the runs that were killed. A card that waits for a red target stays queued.
    fn is_at_work(&self) -> bool {
        self.world.person().ok("runs_list", json!({"active": true}))["runs"]
            .items()
            .iter()
            .any(|run| run["status"] != "queued")
            || !self.world.processes().is_empty()
    }

    /// Git may refuse, as when a landing holds the index.
    fn try_git(&self, words: &[&str]) {
        Outcome::of(self.world.command("git").args(words), b"");
    }

    fn commit(&self, file: &str) {
        self.world.write(file, file);
        self.try_git(&["add", file]);
        self.try_git(&["commit", "-m", file, "--", file]);
    }

    fn act(&mut self, name: &str) {
        match self.rng.u8(..16) {
            0..4 => self.commit(name),
            4 | 5 => self.try_git(&["switch", "-c", name]),
            6..9 => self.try_git(&["switch", "main"]),
            9 | 10 => self.try_git(&["commit", "--amend", "--only", "--allow-empty", "-m", name]),
            11 => self.try_git(&["reset", "--hard", "HEAD~"]),
            12 => self.try_git(&["branch", "-m", name]),
            _ => {
                let mut ours = self.world.processes();
                ours.retain(|process| {
                    fs::read_link(format!("/proc/{}/exe", process.pid)).is_ok_and(|exe| exe == binary())
                });
                ours.get(self.rng.usize(..4)).inspect(|process| process.signal(Signal::KILL));
            }
        }
    }

    /// Goes by the branches' own logs, and not by what ekiden says that it did.
    fn audit(&self) -> usize {
        let world = &self.world;
        let passed = fs::read_to_string(world.user().join("passed")).unwrap_or_default();
        let logs = fs::read_dir(world.cwd().join(".git/logs/refs/heads")).unwrap().flatten().map(|entry| entry.path());
        let log: String = logs.filter(|path: &PathBuf| path.is_file()).map(|path| world.read(path)).collect();
        let moves: Vec<_> =
            log.lines().filter(|line| line.contains("\tekiden: land") || line.contains("\tmerge ")).collect();
        for line in &moves {
            let [old, new, ..] = line.split(' ').collect::<Vec<_>>()[..] else { panic!("{line}") };
            assert!(passed.contains(&world.git(&["rev-parse", &format!("{new}^{{tree}}")])), "{new} was not checked");
            let range = format!("{old}..{new}");
            let landed = world.git(&["log", "--format=%(trailers:key=Ekiden-Card,valueonly)", &range]);
            let cards: Vec<_> = landed.split_whitespace().collect();
            for card in &cards {
                let shown = world.show(card);
                assert!(shown["last_gate"]["passed"] == true, "{card} landed unchecked");
                assert!(
                    shown["events"].column("kind").contains(&"landed".to_owned()),
                    "{card} landed in {line}, and that is not recorded\n{log}\n{shown}"
                );
            }
            let is_a_cards = |text: &str| cards.iter().any(|card| text.contains(card));
            for message in world.git(&["log", "-z", "--format=%B", &range]).split_terminator('\0') {
                assert!(
                    is_a_cards(message) || message.starts_with("Merge commit "),
                    "{message:?} rode along in {line}\n{log}"
                );
            }
            for file in world.git(&["diff", "--name-only", old, new]).lines() {
                assert!(is_a_cards(file), "{file} rode along in {line}\n{log}");
            }
        }
        assert!(!world.cwd().join(".git/index.lock").exists(), "the index was left locked");
        let dirty = world.git(&["status", "--porcelain"]);
        assert!(!dirty.contains("t_"), "a card's file looks like the person's edit:\n{dirty}\n{log}");
        moves.len()
    }
}
