//! Runs the commands that a person has let out of the sandbox.

use std::convert::Infallible;

use ekiden_schemas::protocol::{AllowedCommand, CommandResult, Report};
use tokio::sync::mpsc::UnboundedReceiver;

use crate::{command, environment, run::Run};

/// What a command is usually let out to reach.
const SOCKETS: [&str; 3] = ["SSH_AUTH_SOCK", "DBUS_SESSION_BUS_ADDRESS", "DOCKER_HOST"];

/// Runs each command in turn, for as long as it is polled.
pub(crate) async fn run_each(run: &Run, mut commands: UnboundedReceiver<AllowedCommand>) -> Infallible {
    while let Some(AllowedCommand { approval, line, folder, edited_folders }) = commands.recv().await {
        run.transcribe(&format!("[ekiden] Outside the sandbox, as a person allowed:\n$ {line}\n"));
        // The user's own PATH, so that a name means the program that they took it for.
        let mut env = environment::of_commands(run, &folder);
        environment::drop_edited_programs(&mut env, &run.home, &edited_folders);
        env.extend(SOCKETS.iter().filter_map(|name| Some(((*name).to_owned(), run.settings.variable(name)?))));
        let started =
            command::run_as_it_is(run, ["bash", "--norc", "-c", &line].map(str::to_owned).into(), &folder, env).await;
        let result = started.unwrap_or_else(|why| CommandResult { failure: Some(why), output: String::new() });
        // An engine that is out of reach for a while ends no run.
        if let Err(refusal) = run.report(Report::CommandEnded { approval, result }) {
            tracing::warn!(%refusal, "the result of an allowed command was not recorded");
        }
    }
    std::future::pending().await
}
