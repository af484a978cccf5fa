//! What cuts, kills, restarts and a failover cost. `POSTGRES_FAULTS` lengthens the run of random ones.

use std::{
    collections::BTreeSet,
    sync::atomic::{AtomicBool, Ordering},
    thread,
    time::Duration,
};

use ekiden_conformance::{Caller, Json, Line, json, until};

use super::{cluster, database};

/// Ends the writers even if the test fails.
struct SetOnDrop<'a>(&'a AtomicBool);

impl Drop for SetOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::SeqCst);
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn no_acknowledged_write_is_lost_or_doubled_while_servers_are_killed_and_the_database_restarts() {
    let faults = std::env::var("POSTGRES_FAULTS").map_or(9, |count| count.parse().unwrap());
    let cluster = cluster();
    let (world, postgres) = (&cluster.world, database(&cluster));
    let mut servers = [cluster.server(), cluster.server()];
    let is_over = AtomicBool::new(false);
    let replies: Vec<_> = thread::scope(|scope| {
        let write = |writer: u32| {
            let (client, is_over) = (world.lead().mcp(), &is_over);
            scope.spawn(move || {
                let titles = (0..u32::MAX).map(|number| format!("{writer}-{number}"));
                let create = |title: String| (client.call("kanban_create", json!({"title": title})), title);
                titles.take_while(|_| !is_over.load(Ordering::SeqCst)).map(create).collect::<Vec<_>>()
            })
        };
        let end = SetOnDrop(&is_over);
        let writers = [1, 2, 3, 4].map(write);
        for fault in 0..faults {
            thread::sleep(Duration::from_millis(fastrand::u64(200..900)));
            let victim = &mut servers[fastrand::usize(..2)];
            if fault % 3 == 0 {
                victim.start();
                continue;
            }
            postgres.stop();
            if fault % 3 == 1 {
                victim.kill();
                postgres.start_again();
                victim.start();
            } else {
                postgres.start_again();
            }
        }
        drop(end);
        writers.into_iter().flat_map(|writer| writer.join().unwrap()).collect()
    });

    let [stored, others] = [&servers[0], &cluster.server()].map(|server| {
        let pages = server.admin().rpc_socket().pages("kanban_list", json!({"limit": 200}));
        pages.iter().flat_map(|page| page["tasks"].column("title")).collect::<Vec<_>>()
    });
    let distinct: BTreeSet<_> = stored.iter().collect();
    assert!(stored == others && distinct.len() == stored.len());
    for (reply, title) in &replies {
        assert!(reply["ok"] != true || distinct.contains(title), "{title} is lost");
        assert!(!reply.mentions("Nothing was changed") || !distinct.contains(title), "{title} is stored: {reply}");
    }
    let acknowledged = replies.iter().filter(|(reply, _)| reply["ok"] == true).count();
    println!("{acknowledged} of {} writes were acknowledged, and {} are stored.", replies.len(), stored.len());
    assert!(acknowledged >= faults);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_commit_whose_answer_is_lost_is_looked_up_and_one_that_failed_says_so() {
    let cluster = cluster();
    let [cut, other] = [cluster.server(), cluster.server()];
    let (link, onlooker) = (cut.database.as_ref().unwrap(), other.admin().rpc_socket());
    let writer = cut.admin();
    link.lose_answers_from("COMMIT");
    let reply = thread::scope(|scope| {
        let writing = scope.spawn(|| writer.rpc_socket().call("kanban_create", json!({"title": "Once"})));
        until("the commit", || !onlooker.titles(json!({})).is_empty());
        link.set(Line::Up);
        writing.join().unwrap()
    });
    assert_eq!((&reply["ok"], writer.rpc_socket().titles(json!({}))), (&json!(true), vec!["Once".to_owned()]));

    database(&cluster).sql("ALTER TABLE ekiden.log ADD CONSTRAINT full_up CHECK (content IS NULL) NOT VALID");
    let refusal = writer.rpc_socket().refused("unavailable", "kanban_create", json!({"title": "Never"}));
    assert!(refusal.contains("full_up") && refusal.contains("Nothing was changed"), "{refusal}");
    assert_eq!(writer.rpc_socket().titles(json!({})), ["Once"]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_server_that_falls_silent_with_the_lock_loses_it_and_answers_no_read_from_its_replica() {
    let cluster = cluster();
    let [cut, other] = [cluster.server(), cluster.server()];
    let link = cut.database.as_ref().unwrap();
    let endpoint = cut.admin();
    let reader = endpoint.rpc_socket();
    link.lose_answers_from("pg_advisory_xact_lock");
    thread::scope(|scope| {
        scope.spawn(|| endpoint.rpc_socket().call("pause", json!({})));
        until("the lock to be held", || {
            database(&cluster).sql("SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'") == "1"
        });
        other.admin().rpc_socket().card(json!({"title": "Meanwhile"}));
        link.set(Line::Down);
        assert!(reader.refused("unavailable", "kanban_list", json!({})).contains("PostgreSQL is not available"));
        until("it to say so", || endpoint.http("GET", "/health", "").status() == 503);
        link.set(Line::Up);
    });
    until("it to be healthy", || endpoint.http("GET", "/health", "").status() == 200);
    assert_eq!(reader.titles(json!({})), ["Meanwhile"]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn after_a_failover_that_loses_commits_every_server_has_what_is_left_with_work_paused_and_no_token_revived() {
    let cluster = cluster();
    let servers = [cluster.server(), cluster.server()];
    let [ahead, diverged] = [0, 1].map(|number| servers[number].admin().rpc_socket());
    ahead.card(json!({"title": "Kept"}));
    ahead.ok("tokens_create", json!({"name": "leaked", "role": "viewer"}));
    database(&cluster).keep_standby();
    ahead.ok("tokens_revoke", json!({"name": "leaked"}));
    ahead.card(json!({"title": "Lost"}));
    assert_eq!(diverged.titles(json!({})), ["Kept", "Lost"]);

    // By the time that this one looks again, its position in the log is another entry's.
    let link = servers[1].database.as_ref().unwrap();
    link.set(Line::Down);
    database(&cluster).fail_over();
    for title in ["New", "Newer"] {
        ahead.card(json!({"title": title}));
    }
    link.set(Line::Up);
    diverged.card(json!({"title": "Last"}));
    for client in [ahead, diverged] {
        assert_eq!(client.titles(json!({})), ["Kept", "New", "Newer", "Last"]);
        assert_eq!(client.ok("status", json!({}))["paused"], true);
        assert!(!client.ok("tokens_list", json!({})).to_string().contains("leaked"));
    }
}
