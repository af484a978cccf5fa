//! Runs the commands that a person has let out of the sandbox.

use std::convert::Infallible;

use super::{environment, supervised::Supervised};
use crate::{
    Result,
    model::{CommandResult, UnconfinedCommand},
    store::Topic,
};

/// What a command is usually let out to reach.
const SOCKETS: [&str; 3] = ["SSH_AUTH_SOCK", "DBUS_SESSION_BUS_ADDRESS", "DOCKER_HOST"];

/// Runs each command once it is allowed, for as long as the agent works.
pub(super) async fn serve(run: &Supervised) -> Result<Infallible> {
    let waiter = run.engine.store.subscribe(Topic::Run(run.record.id))?;
    loop {
        // A store that is out of reach for a while ends no run, and the agent's next call wakes this again.
        if let Err(refusal) = run_allowed(run).await {
            tracing::warn!(%refusal, "an allowed command has to wait");
        }
        waiter.rung().await;
    }
}

async fn run_allowed(run: &Supervised) -> Result<()> {
    run.engine.store.settle()?;
    while let Some(UnconfinedCommand { approval, line, folder, .. }) =
        run.read(|ctx| ctx.tx.allowed_command(run.record.id))?
    {
        // Recorded first, so that no failure makes it run twice.
        run.write(|ctx| ctx.tx.start_command(approval))?;
        run.transcribe(&format!("[ekiden] Outside the sandbox, as a person allowed:\n$ {line}\n"));
        // The user's own PATH, so that a name means the program that they took it for.
        let mut env = environment::of_commands(run, &folder);
        environment::drop_edited_programs(&mut env, run)?;
        env.extend(SOCKETS.iter().filter_map(|name| Some(((*name).to_owned(), run.settings.variable(name)?))));
        let result = match run.start(["bash", "--norc", "-c", &line].map(str::to_owned).into(), &folder, env).await {
            Ok(ran) => CommandResult { failure: ran.failure, output: ran.output },
            Err(why) => CommandResult { failure: Some(why), output: String::new() },
        };
        run.write(|ctx| ctx.tx.end_command(approval, &result))?;
    }
    Ok(())
}
