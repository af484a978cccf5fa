//! What it costs to start the program: as a server, and for one command.

use std::{
    io::{self, Write},
    process::{Command, Stdio},
    thread,
    time::Duration,
};

use ekiden_conformance::{Json, Process, json};

use crate::{
    Options,
    client::Client,
    seed,
    table::{Samples, kilobytes, mb, ms, table},
};

pub(crate) fn server(options: &Options) {
    let (world, _) = seed::board(options, options.sizes[0]);
    let (mut took, mut resident) = (Samples::default(), Samples::default());
    for _ in 0..options.samples / 4 {
        let (client, listed) = took.time(|| {
            let mut client = Client::mcp(&world, "bench");
            let listed = client.request("tools/list", &json!({}), &mut Samples::default());
            (client, listed)
        });
        assert!(!listed["tools"].items().is_empty());
        resident.0.push(kilobytes(client.process(), "status", "VmRSS"));
    }
    let row = vec![ms(took.median()), ms(took.percentile(100)), mb(resident.median()), mb(resident.percentile(100))];
    table(
        "From starting `ekiden mcp` to its list of tools",
        &["Median", "Slowest", "Resident memory, median", "Largest"],
        [row],
    );
}

pub(crate) fn command(options: &Options) {
    let (size, repeats) = (options.sizes[0], options.samples / 4);
    let (world, ids) = seed::board(options, size);
    let mut rows = vec![cost("ekiden", repeats, || world.person().command(&["kanban", "show", &ids[0]]))];
    if let Some(hermes) = options.hermes(size) {
        rows.push(cost("Hermes", repeats.min(7), || hermes.show()));
    }
    table(&format!("One `kanban show` command on {size} cards"), &["", "Median", "Peak memory"], rows);
}

fn cost(name: &str, repeats: u32, command: impl Fn() -> Command) -> Vec<String> {
    let mut took = Samples::default();
    for _ in 0..repeats {
        let mut command = command();
        assert!(took.time(|| command.stdout(Stdio::null()).status()).unwrap().success());
    }
    let ample = Duration::from_secs_f64(took.percentile(100) / 1000.0 * 3.0 + 0.2);
    vec![name.to_owned(), ms(took.median()), mb(peak_memory(command(), ample))]
}

/// The kernel's own figure for an ended child includes its parent's memory. So hold the command at its output,
/// behind a full pipe, and read its peak there.
fn peak_memory(mut command: Command, time_to_get_there: Duration) -> f64 {
    let (_reader, mut writer) = io::pipe().unwrap();
    rustix::io::ioctl_fionbio(&writer, true).unwrap();
    while writer.write(&[0]).is_ok() {}
    rustix::io::ioctl_fionbio(&writer, false).unwrap();
    let mut child = command.stdout(writer).spawn().unwrap();
    thread::sleep(time_to_get_there);
    let peak = kilobytes(Process::of(child.id()).expect("the command is held"), "status", "VmHWM");
    child.kill().and_then(|()| child.wait()).unwrap();
    peak
}
