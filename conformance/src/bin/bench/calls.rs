//! Each call over MCP on stdio, beside the floor and beside Hermes.

use std::collections::BTreeMap;

use ekiden_conformance::{World, json};
use rusqlite::Connection;

use crate::{
    Options,
    client::Client,
    seed::{self, BODY},
    table::{Samples, kilobytes, mb, ms, table, times},
};

/// Each call, and whether it writes.
const CALLS: [(&str, bool); 6] =
    [("create", true), ("show", false), ("list", false), ("comment", true), ("claim", true), ("complete", true)];

pub(crate) fn measure(options: &Options) {
    let mut boards: Vec<_> = options.sizes.iter().map(|&size| Board::new(options, size)).collect();
    let mut floor = Floor::new(options.world());
    let mut random = fastrand::Rng::with_seed(1);
    // In turns, so that a noisy moment touches every figure alike.
    for _ in 0..options.samples {
        floor.sample();
        for board in &mut boards {
            board.sample(&mut random);
        }
    }
    let hermes = options.hermes(options.sizes[0]).map(|hermes| hermes.calls(options.samples));
    let (first, last) = (&boards[0], &boards[boards.len() - 1]);

    let rows = CALLS.map(|(call, writes)| {
        let (ours, floor) = (&first.samples[call], floor.median(writes));
        let theirs = hermes.as_ref().and_then(|hermes| hermes.get(call)).map(Samples::median);
        let mut row = vec![call.to_owned(), ms(ours.median()), ms(ours.percentile(99))];
        row.extend([ms(floor), times(ours.median() / floor)]);
        row.extend([theirs.map(ms), theirs.map(|theirs| times(theirs / ours.median()))].map(Option::unwrap_or_default));
        row
    });
    let columns = ["Call", "Median", "p99", "Floor", "Times the floor", "Hermes, no transport", "Faster by"];
    table(&format!("Calls over MCP on {} cards", options.sizes[0]), &columns, rows);

    let sizes = options.sizes.iter().map(|size| format!("{size} cards"));
    let columns: Vec<_> = ["Median".to_owned()].into_iter().chain(sizes).chain(["Growth".to_owned()]).collect();
    let row = |name: &str, figure: &dyn Fn(&Board) -> f64, unit: fn(f64) -> String| {
        let cells = boards.iter().map(|board| unit(figure(board)));
        [name.to_owned()].into_iter().chain(cells).chain([times(figure(last) / figure(first))]).collect()
    };
    let rows = CALLS.map(|(call, _)| row(call, &|board| board.samples[call].median(), ms));
    let memory = row("resident memory", &|board| kilobytes(board.client.process(), "status", "VmRSS"), mb);
    table("Growth", &columns, rows.into_iter().chain([memory]));
}

struct Board {
    client: Client,
    ids: Vec<String>,
    samples: BTreeMap<&'static str, Samples>,
    _world: World,
}

impl Board {
    fn new(options: &Options, size: usize) -> Self {
        let (world, ids) = seed::board(options, size);
        Self { client: Client::mcp(&world, "lane0"), ids, samples: BTreeMap::new(), _world: world }
    }

    fn sample(&mut self, random: &mut fastrand::Rng) {
        let mut timed = |call, arguments| {
            self.client.timed(&format!("kanban_{call}"), &arguments, self.samples.entry(call).or_default())
        };
        let card = timed("create", json!({"title": "Probe", "assignee": "lane0", "body": BODY}))["task_id"].take();
        timed("show", json!({"task_id": random.choice(&self.ids)}));
        timed("list", json!({}));
        timed("comment", json!({"task_id": random.choice(&self.ids), "body": "A short note."}));
        timed("claim", json!({"task_id": card}));
        timed("complete", json!({"task_id": card, "summary": "Finished.", "metadata": {"checked": true}}));
    }
}

/// What no server can beat: a request echoed by `cat`, and for a write one bare durable commit.
struct Floor {
    cat: Client,
    database: Connection,
    echoes: Samples,
    commits: Samples,
    _world: World,
}

impl Floor {
    fn new(world: World) -> Self {
        let database = Connection::open(world.root().join("floor.db")).unwrap();
        database.execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; CREATE TABLE t (x)").unwrap();
        let cat = Client::spawn(&mut world.command("cat"));
        Self { cat, database, echoes: Samples::default(), commits: Samples::default(), _world: world }
    }

    fn sample(&mut self) {
        self.cat.request("echo", &json!({"body": BODY}), &mut self.echoes);
        let mut insert = self.database.prepare_cached("INSERT INTO t VALUES (?)").unwrap();
        self.commits.time(|| insert.execute([BODY])).unwrap();
    }

    fn median(&self, writes: bool) -> f64 {
        self.echoes.median() + if writes { self.commits.median() } else { 0.0 }
    }
}
