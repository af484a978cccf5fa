//! What confinement adds to a command.

use std::{fs, process::Command};

use ekiden_conformance::{Caller, json, until};

use crate::{
    Options,
    table::{Samples, ms, table},
};

pub(crate) fn measure(options: &Options) {
    let rows = [("A worktree", Some("worktree")), ("The user's own folder", None)].map(|(name, workspace)| {
        let world = options.world();
        // The folders on the way to a hidden path cost a rule for each entry.
        for folder in ["", ".config/", ".cache/", ".local/share/"] {
            for number in 0..50 {
                world.write(world.user().join(format!("{folder}entry{number}/file")), "");
            }
        }
        world.confined_agent("sleep 600");
        let asked = json!({"goal": "Wait", "profile": "claude", "workspace": workspace, "wait_seconds": 0});
        world.lead().ok("delegate_task", asked);
        until("the agent to start", || world.root().join("stage/claude.out").exists());
        let sandbox = fs::read_dir(world.home().join("sandboxes")).unwrap().next().unwrap().unwrap().path();

        // To start a program by name, this process would fork, which costs more than bash does.
        let bash = world.root().join("bin/bash");
        let (mut bare, mut confined) = (Samples::default(), Samples::default());
        let run = |command: &mut Command| assert!(command.status().unwrap().success());
        for _ in 0..options.samples {
            bare.time(|| run(world.command(&bash).args(["--norc", "-c", "true"])));
            confined.time(|| run(world.command(sandbox.join("wrappers/claude-prefix")).arg("true")));
        }
        let added = |percentile| ms(confined.percentile(percentile) - bare.percentile(percentile));
        vec![name.to_owned(), ms(bare.median()), ms(confined.median()), added(50), added(99)]
    });
    table("`bash -c true`, bare and confined", &["In", "Bare", "Confined", "Added, median", "Added, p99"], rows);
}
