//! SIGKILLs servers, supervisors, keepers and agents at random under load, and then checks every promise.
//!
//! `CRASH_KILLS=1000 cargo test --workspace --test blackbox crash:: -- --nocapture` is the long run. `CRASH_SEED` repeats
//! the dice of a run, though not its timing.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    env, fs,
    sync::atomic::{AtomicBool, Ordering},
    thread,
    time::Duration,
};

use ekiden_conformance::{Caller, Json, MODERN, Peer, Process, Value, World, json, until, until_some};
use fastrand::Rng;
use rustix::process::Signal;

const SLOTS: usize = 4;

/// Its children inherit the lock, so whatever is left of one attempt shows in the next.
const WORKER: &str = r#"
    exec 9> "$HOME/${EKIDEN_TASK:-run-$EKIDEN_RUN}.lock"
    flock -n 9 || echo "${EKIDEN_TASK:-run $EKIDEN_RUN}" >> "$HOME/two-workers"
    sleep 0.2
    if test -e .git; then touch "$EKIDEN_TASK" && git add -A && git commit -qm work --allow-empty || exit 1; fi
    echo worked
"#;

#[test]
fn nothing_is_lost_whatever_is_killed() {
    let setting = |name| env::var(name).ok().map(|value| value.parse::<u64>().expect("a number"));
    let (kills, seed) =
        (setting("CRASH_KILLS").unwrap_or(60), setting("CRASH_SEED").unwrap_or_else(|| fastrand::u64(..)));
    println!("CRASH_SEED={seed}");
    let world = World::new();
    world.allow("flock");
    world.repository("shop", &[]);
    world.config("agents.worker", json!({"kind": "command", "command": ["sh", "-c", WORKER, "agent"]}));
    world.config("limits", json!({"max_running": SLOTS}));
    let patient = json!({"failure_limit": 1000, "max_review_rounds": 1000, "retry_backoff_seconds": 0});
    world.config("kanban", patient);
    world.config("kanban", json!({"dispatch_interval_seconds": 1, "allowed_checks": ["sleep *"]}));

    let stop = AtomicBool::new(false);
    let (killed, ledgers) = thread::scope(|scope| {
        let users = ["ann", "bo", "cy"].map(|name| scope.spawn(|| User::new(&world, name).work_until(&stop)));
        let killed =
            kill_at_random(&world, kills, &mut Rng::with_seed(seed), || users.iter().any(|user| user.is_finished()));
        stop.store(true, Ordering::Relaxed);
        (killed, users.map(|user| user.join().unwrap()))
    });

    // Once the faults stop, all work settles. The server is there for runs that were lost with nobody watching.
    let mut auditor = User::new(&world, "auditor");
    let rounds: Vec<_> = ledgers.into_iter().flatten().collect();
    for round in &rounds {
        round.is_whole(&world, &mut auditor);
    }
    let total = auditor.call("kanban_list", &json!({}))["total"].take();
    assert_eq!(total, rounds.len() * 4, "a repeated call made its cards twice");
    drop(auditor);
    until("every process to end", || world.processes().is_empty());

    assert_eq!(fs::read_to_string(world.user().join("two-workers")).ok(), None);
    assert_eq!(world.git(&["status", "--porcelain"]), "");
    world.git(&["fsck", "--no-dangling"]);
    let events = replay(&world);
    let database = rusqlite::Connection::open(world.home().join("ekiden.db")).unwrap();
    assert_eq!(database.query_row("PRAGMA integrity_check", [], |row| row.get::<_, String>(0)).unwrap(), "ok");
    println!("Killed {killed:?}. {total} cards, {} delegations and {events} events are whole.", rounds.len());
}

/// Picks a kind of process and then one of them, so that the short-lived are hit as often as the servers.
fn kill_at_random(
    world: &World,
    kills: u64,
    dice: &mut Rng,
    gave_up: impl Fn() -> bool,
) -> BTreeMap<&'static str, u64> {
    let mut killed = BTreeMap::new();
    while killed.values().sum::<u64>() < kills && !gave_up() {
        thread::sleep(Duration::from_millis(dice.u64(..150)));
        let role = dice.choice(["mcp", "supervise", "keep", "agent", "tend", "detach-supervise"]).unwrap();
        let plays = |process: &Process| process.arguments().iter().any(|word| word == role);
        let players: Vec<_> = world.processes().into_iter().filter(plays).collect();
        if let Some(victim) = dice.choice(players) {
            victim.signal(Signal::KILL);
            *killed.entry(role).or_default() += 1;
        }
    }
    killed
}

/// A client that starts another server when its own dies, and repeats the call.
struct User<'w> {
    world: &'w World,
    name: &'static str,
    server: Option<Peer>,
}

/// The ids that one round of calls was given.
struct Round {
    cards: Value,
    own_card: Value,
    delegation: Value,
}

impl<'w> User<'w> {
    fn new(world: &'w World, name: &'static str) -> Self {
        Self { world, name, server: None }
    }

    fn work_until(mut self, stop: &AtomicBool) -> Vec<Round> {
        let mut rounds: Vec<Round> = Vec::new();
        while !stop.load(Ordering::Relaxed) {
            let key = format!("{} {}", self.name, rounds.len());
            let cards = json!([
                {"key": "plain", "title": key, "assignee": "worker", "workspace_kind": "scratch"},
                {"key": "checked", "title": key, "assignee": "worker", "workspace_kind": "scratch", "verify": "sleep 0.1"},
                {"key": "landed", "title": key, "assignee": "worker", "land": true, "verify": "sleep 0.1", "parents": ["plain"]},
                {"key": "own", "title": key, "parents": ["plain", "checked"]},
            ]);
            let cards = self.call("kanban_create", &json!({"cards": cards, "idempotency_key": key}))["task_ids"].take();
            let own_card = cards["own"].clone();
            self.call("kanban_comment", &json!({"task_id": own_card, "body": key, "idempotency_key": key}));
            let child = json!({"goal": key, "profile": "worker", "workspace": "scratch", "idempotency_key": key, "wait_seconds": 0});
            let delegation = self.call("delegate_task", &child)["delegation_id"].take();
            self.wait(&json!([cards["plain"], cards["checked"]]));
            let claim = json!({"task_id": own_card, "ttl_seconds": 3600, "idempotency_key": key});
            let run = self.call("kanban_claim", &claim)["run_id"].take();
            self.call("kanban_complete", &json!({"task_id": own_card, "run_id": run, "summary": key}));
            rounds.push(Round { cards, own_card, delegation });
        }
        rounds
    }

    fn wait(&mut self, cards: &Value) {
        let arguments = json!({"task_ids": cards, "wait_seconds": 5});
        let settled = until_some(&format!("{cards} to settle"), || {
            Some(self.call("kanban_wait", &arguments)).filter(|reply| reply["settled"] == true)
        });
        for card in settled["tasks"].items() {
            assert!(card["status"] == "done", "{}", self.world.show(card["id"].text()));
        }
    }

    /// The reply of a call that must succeed in the end.
    fn call(&mut self, tool: &str, arguments: &Value) -> Value {
        let meta = json!({"io.modelcontextprotocol/protocolVersion": MODERN, "io.modelcontextprotocol/clientCapabilities": {}});
        loop {
            let server = self.server.get_or_insert_with(|| self.world.cli(self.name).stdio(&["mcp"]));
            let call = server.start("tools/call", json!({"name": tool, "arguments": arguments, "_meta": meta}));
            until(&format!("a reply to {tool}"), || call.is_answered() || server.has_ended());
            if call.is_answered() {
                let reply = call.result()["structuredContent"].take();
                assert!(reply["ok"] == true, "{tool} {arguments} gave {reply}");
                return reply;
            }
            self.server = None;
        }
    }
}

impl Round {
    fn is_whole(&self, world: &World, auditor: &mut User<'_>) {
        let landed = &self.cards["landed"];
        auditor.wait(&json!([landed]));
        for card in self.cards.as_object().unwrap().values() {
            let shown = world.show(card.text());
            assert!(shown["task"]["status"] == "done", "{shown}");
            assert_eq!(shown["comments"].items().len(), usize::from(*card == self.own_card), "{shown}");
        }
        assert!(world.cwd().join(landed.text()).exists(), "{landed} is done, and not on main");
        let status = json!({"delegation_id": self.delegation, "wait_seconds": 5});
        until("a delegation to finish", || auditor.call("delegate_status", &status)["status"] == "finished");
    }
}

/// Goes through the whole record, checking the limit, one owner per card, and that parents came first.
fn replay(world: &World) -> usize {
    let (mut agents, mut done) = (HashMap::new(), HashSet::new());
    let (mut after, mut count) = (json!(0), 0);
    loop {
        let mut page = world.person().ok("events_list", json!({"after": after, "limit": 1000}));
        for event in page["events"].items() {
            let (run, card) = (event["run_id"].clone(), event["task_id"].clone());
            match (event["kind"].text(), event["payload"]["kind"].as_str()) {
                ("run_started", Some("work" | "child")) => {
                    assert!(card.is_null() || !agents.values().any(|held| *held == card), "a second owner: {event}");
                    agents.insert(run, card);
                    assert!(agents.len() <= SLOTS, "over the limit: {event}");
                }
                ("run_exited", _) => drop(agents.remove(&run)),
                ("completed", _) => assert!(done.insert(card), "done twice: {event}"),
                ("claimed", _) => {
                    let parents = &world.show(card.text())["parents"];
                    assert!(parents.items().iter().all(|parent| done.contains(parent)), "too early: {event}");
                }
                _ => {}
            }
            count += 1;
        }
        if page["events"].items().is_empty() {
            assert!(agents.is_empty(), "these never exited: {agents:?}");
            return count;
        }
        after = page["last_id"].take();
    }
}
