//! A stand-in for an agent: `scripted-agent STAGE NAME command|acp|check`.
//!
//! It records what it was given, and takes the steps that the test left on the stage. It ends with the test, and
//! after ten minutes at the latest.

mod acp;
mod actor;

use std::{
    env, io, process, thread,
    time::{Duration, Instant},
};

use ekiden_conformance::Stage;

use crate::actor::Actor;

fn main() {
    let arguments: Vec<String> = env::args().skip(1).collect();
    let [stage, name, kind, ..] = &arguments[..] else { panic!("usage: scripted-agent STAGE NAME command|acp|check") };
    let stage = Stage(stage.into());
    if kind == "daemon" {
        rustix::process::setsid().unwrap();
        end_with_the_test(&stage);
    }
    let watched = stage.clone();
    thread::spawn(move || end_with_the_test(&watched));

    let mut actor = Actor::enter(stage, name);
    match kind.as_str() {
        "acp" => acp::serve(&mut actor),
        "check" => drop(actor.perform("")),
        _ => drop(actor.perform(&io::read_to_string(io::stdin()).unwrap())),
    }
    actor.exit(0);
}

fn end_with_the_test(stage: &Stage) -> ! {
    let start = Instant::now();
    while !stage.is_closed() && start.elapsed() < Duration::from_mins(10) {
        thread::sleep(Duration::from_millis(200));
    }
    process::exit(1)
}
