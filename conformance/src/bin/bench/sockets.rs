//! What many open WebSocket clients cost the server, at work and idle.

use std::{thread, time::Duration};

use ekiden_conformance::{Caller, Process, json};

use crate::{
    Options, seed,
    table::{Samples, kilobytes, mb, ms, table},
};

const CLIENTS: usize = 500;
const IDLE: Duration = Duration::from_secs(10);

/// Half speak MCP, and half subscribe to events on `/rpc`. Each has a token of its own.
pub(crate) fn measure(options: &Options) {
    let (world, ids) = seed::board(options, options.sizes[0]);
    let server = world.ekiden().serve(&[]);
    let admin = server.bearer(&world.token("admin", "admin", &[])).rpc_socket();
    let bearer = |number: usize| {
        let made = admin.ok("tokens_create", json!({"name": format!("client-{number}"), "role": "worker"}));
        server.bearer(made["token"].as_str().unwrap())
    };
    let agents: Vec<_> = (0..CLIENTS / 2).map(|number| bearer(number).mcp_socket("2025-11-25")).collect();
    let watchers: Vec<_> = (CLIENTS / 2..CLIENTS).map(|number| bearer(number).rpc_socket()).collect();

    let mut calls = Samples::default();
    for (agent, watcher) in agents.iter().zip(&watchers) {
        agent.tools();
        calls.time(|| agent.ok("kanban_show", json!({"task_id": ids[0]})));
        watcher.0.request("events_subscribe", json!({}));
    }
    let mut fan_out = Samples::default();
    for position in 0..20 {
        fan_out.time(|| {
            admin.ok("kanban_comment", json!({"task_id": ids[0], "body": "News"}));
            assert!(watchers.iter().all(|watcher| watcher.0.nth(position).is_some()));
        });
    }

    thread::sleep(Duration::from_secs(1));
    let before = cpu_time(server.process());
    thread::sleep(IDLE);
    let idle = cpu_time(server.process()).saturating_sub(before).as_secs_f64() * 1000.0;
    let row =
        vec![mb(kilobytes(server.process(), "status", "VmHWM")), ms(idle), ms(calls.median()), ms(fan_out.median())];
    let idle_column = format!("CPU in {} idle seconds", IDLE.as_secs());
    let columns = ["Peak memory", &idle_column, "Median call", "From a write to every subscriber"];
    table(&format!("{CLIENTS} open WebSocket clients"), &columns, [row]);
}

/// Of all its threads, the ended ones too, in the kernel's ticks of 10 ms.
fn cpu_time(process: Process) -> Duration {
    let stat = process.read("stat");
    let ticks = stat.rsplit(')').next().unwrap().split_whitespace().skip(11).take(2);
    Duration::from_millis(10 * ticks.map(|ticks| ticks.parse::<u64>().unwrap()).sum::<u64>())
}
