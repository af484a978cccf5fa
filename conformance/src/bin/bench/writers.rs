//! Eight processes that create, comment and complete on one board at once.

use std::{thread, time::Instant};

use ekiden_conformance::json;
use serde::Deserialize;

use crate::{
    Options,
    client::Client,
    seed::{self, BODY},
    table::{Samples, ms, table},
};

const WRITERS: usize = 8;

/// What one writer saw.
#[derive(Default, Deserialize)]
pub(crate) struct Tally {
    took: Samples,
    errors: u32,
}

pub(crate) fn measure(options: &Options) {
    let (size, rounds) = (options.sizes[0], options.samples / 2);
    let (world, _) = seed::board(options, size);
    let ours = (0..WRITERS).map(|number| Client::mcp(&world, &format!("writer{number}")));
    let mut rows = vec![race("ekiden", ours.collect(), |client| write(client, rounds))];
    if let Some(hermes) = options.hermes(size) {
        rows.push(race("Hermes", (0..WRITERS).map(|_| hermes.writer(rounds)).collect(), crate::hermes::write));
    }
    let columns = ["", "Calls a second", "Median", "p99", "Slowest", "Errors"];
    table(&format!("{WRITERS} writing processes, {} calls each", 3 * rounds), &columns, rows);
}

fn write(client: &mut Client, rounds: u32) -> Tally {
    let mut tally = Tally::default();
    let mut call = |tool, arguments| {
        let reply = client.attempt(tool, &arguments, &mut tally.took);
        tally.errors += u32::from(reply["ok"] != true);
        reply
    };
    for _ in 0..rounds {
        let card =
            call("kanban_create", json!({"title": "Raced", "assignee": "lane0", "body": BODY}))["task_id"].take();
        call("kanban_comment", json!({"task_id": card, "body": "A short note."}));
        call("kanban_complete", json!({"task_id": card, "summary": "Finished."}));
    }
    tally
}

fn race(name: &str, mut writers: Vec<Client>, work: impl Fn(&mut Client) -> Tally + Sync) -> Vec<String> {
    let start = Instant::now();
    let tallies: Vec<_> = thread::scope(|scope| {
        let threads: Vec<_> = writers.iter_mut().map(|writer| scope.spawn(|| work(writer))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    });
    let seconds = start.elapsed().as_secs_f64();
    let errors: u32 = tallies.iter().map(|tally| tally.errors).sum();
    let took = Samples(tallies.into_iter().flat_map(|tally| tally.took.0).collect());
    let rate = f64::from(u32::try_from(took.0.len()).unwrap()) / seconds;
    let [median, p99, slowest] = [50, 99, 100].map(|percent| ms(took.percentile(percent)));
    vec![name.to_owned(), format!("{rate:.0}"), median, p99, slowest, errors.to_string()]
}
