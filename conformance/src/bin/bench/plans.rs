//! How soon a whole plan lands, and what a long queue of cards costs.

use std::time::Instant;

use ekiden_conformance::{Json, Value, World, json};

use crate::{
    Options,
    client::Client,
    table::{Samples, ms, table, times},
};

/// Set-up, work, check and the landing's check, at two seconds each.
const CRITICAL_PATH_SECONDS: f64 = 8.0;

pub(crate) fn landing(options: &Options) {
    let world = options.world();
    world.config("limits", json!({"max_running": 16}));
    world.config("boards.shop", json!({"setup": ["sleep", "2"]}));
    world.config("kanban", json!({"allowed_checks": ["sleep *"]}));
    let (seconds, runs) = land(&world, 16, "sleep 2; touch $EKIDEN_TASK", Some("sleep 2"));
    let name = "16 independent cards".to_owned();
    let independent = vec![name, format!("{seconds:.1} s"), times(seconds / CRITICAL_PATH_SECONDS), runs.to_string()];

    let world = options.world();
    let work = "if test -f .git/MERGE_HEAD; then sed -i '/^[<=>]/d' README.md; else echo $EKIDEN_TASK >> README.md; fi; sleep 2";
    let (seconds, runs) = land(&world, 8, work, None);
    let conflicting = vec![
        "8 cards that conflict in one file".to_owned(),
        format!("{seconds:.1} s"),
        String::new(),
        runs.to_string(),
    ];
    table(
        "Landing a plan",
        &["", "All landed in", "Times the critical path", "Agent runs"],
        [independent, conflicting],
    );
}

/// Gives the seconds until every card is done, and the number of agents that were started.
fn land(world: &World, count: usize, work: &str, verify: Option<&str>) -> (f64, usize) {
    let script = format!("echo >> $HOME/runs; {work}; git add -A; git commit -qm work");
    world.config("agents.worker", json!({"kind": "command", "command": ["sh", "-c", script]}));
    let mut client = Client::mcp(world, "bench");
    let card = json!({"title": "Land", "assignee": "worker", "land": true, "verify": verify});
    let start = Instant::now();
    let made = client.call("kanban_create", &json!({"cards": vec![card; count]}));
    let ids: Vec<&Value> = made["task_ids"].as_object().expect("a plan has ids").values().collect();
    let waited = client.call("kanban_wait", &json!({"task_ids": ids, "wait_seconds": 80}));
    assert!(waited["tasks"].column("status").iter().all(|status| status == "done"), "{waited}");
    (start.elapsed().as_secs_f64(), world.read(world.user().join("runs")).lines().count())
}

pub(crate) fn overlapping_queue(options: &Options) {
    let world = options.world();
    world.config("agents.worker", json!({"kind": "command", "command": ["sleep", "600"]}));
    let mut client = Client::mcp(&world, "bench");
    let card = json!({"title": "Wait", "assignee": "worker", "files": ["src/**"]});
    let mut rows = Vec::new();
    let mut waiting = 0;
    for &size in options.sizes.iter().take(2) {
        while waiting < size {
            let count = (size - waiting).min(200);
            client.call("kanban_create", &json!({"cards": vec![&card; count]}));
            waiting += count;
        }
        let [mut create, mut status, mut gc] = [(); 3].map(|()| Samples::default());
        for _ in 0..options.samples / 4 {
            client.timed("kanban_create", &card, &mut create);
            status.time(|| world.person().run(&["status"]));
            gc.time(|| world.person().run(&["kanban", "gc"]));
        }
        rows.push(vec![size.to_string(), ms(create.median()), ms(status.median()), ms(gc.median())]);
    }
    table(
        "Cards that wait with overlapping `files`",
        &["Cards", "create, over MCP", "`ekiden status`", "`ekiden kanban gc`"],
        rows,
    );
}
