//! Runs a check, a set-up or a command that a person has allowed, under a keeper.

use std::{convert::Infallible, fmt, path::Path, time::Duration};

use ekiden_adapters::sandbox::Access;
use ekiden_schemas::{
    protocol::{CommandResult, VerifyResult},
    text,
};
use futures_util::StreamExt;
use tokio::io::AsyncRead;
use tokio_util::io::ReaderStream;

use crate::{
    Result,
    confinement::{self, Limits},
    environment::{self, Variables},
    home,
    process::Program,
    run::Run,
    transcript,
};

/// Characters of a command's output that are quoted.
const QUOTED_OUTPUT: usize = 3000;

/// What a command prints when it may have run into the sandbox.
const SIGNS_OF_DENIAL: [&str; 6] =
    ["permission denied", "operation not permitted", "eacces", "e401", "401 ", ".yarnrc"];

/// When a command in a workspace is confined, unless its board turns that off.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Confine {
    Always,
    /// If it may run code that a confined agent wrote.
    IfUntrusted,
}

/// Runs a card's checks in turn, until one fails.
pub(crate) async fn verify(run: &Run, checks: &[String], folder: &Path) -> VerifyResult {
    for line in checks {
        if let Err(failure) = run_check(run, line, folder).await {
            return VerifyResult::Failed(failure);
        }
    }
    if checks.is_empty() { VerifyResult::NotRun } else { VerifyResult::Passed }
}

/// Runs one check within its time limit.
pub(crate) async fn run_check(run: &Run, line: &str, folder: &Path) -> Result<(), String> {
    let seconds = run.settings.config.check_timeout_seconds(&run.board);
    let check =
        run_in_workspace(run, shlex::split(line).unwrap_or_default(), folder, Confine::IfUntrusted, run.slot_number);
    tokio::select! {
        biased;
        result = check => return result,
        () = tokio::time::sleep(Duration::from_secs(seconds.into())) => {}
        never = keep_from_idling(run) => match never {},
    }
    run.keepers.end_all().await;
    let tail = run.tail();
    let output = text::tail(tail.trim_end(), QUOTED_OUTPUT);
    Err(format!("`{line}` ran past its limit of {seconds} s (check_timeout_seconds). The end of its output:\n{output}"))
}

/// A check has a time limit of its own, so its silence must not count against the idle limit.
async fn keep_from_idling(run: &Run) -> Infallible {
    let idle_limit = Duration::from_secs(run.settings.config.limits.idle_timeout_seconds.into());
    while !idle_limit.is_zero() {
        run.note_sign_of_life();
        tokio::time::sleep(idle_limit / 10).await;
    }
    std::future::pending().await
}

/// Runs a check or a set-up. If it fails, gives why, with the end of its output.
pub(crate) async fn run_in_workspace(
    run: &Run,
    command: Vec<String>,
    folder: &Path,
    confine: Confine,
    slot_number: Option<u16>,
) -> Result<(), String> {
    let board_allows = run.board_config().and_then(|board| board.confine_checks).unwrap_or(true);
    let is_confined =
        board_allows && (confine == Confine::Always || run.is_confined || run.confined_code.is_in_workspace);
    let line = shlex::try_join(command.iter().map(String::as_str)).unwrap_or_default();
    run.transcribe(&format!("$ {line}\n"));
    let mut env = environment::of_commands(run, folder);
    env.extend(environment::of_slot(&run.home, slot_number));
    environment::prefer_worktree(&mut env, &run.home, folder);

    let not_started = |why: &dyn fmt::Display| format!("`{line}` could not be started: {why}");
    if run.is_confined || run.confined_code.is_in_workspace {
        confinement::set_aside_edited_dependencies(run, folder)
            .map_err(|why| not_started(&format!("a dependency that was edited in Cargo's cache is stuck: {why}")))?;
    }
    let command =
        if is_confined { confined(run, command, folder, &env).map_err(|why| not_started(&why))? } else { command };
    let result = run_as_it_is(run, command, folder, env).await.map_err(|why| not_started(&why))?;
    let CommandResult { failure: Some(failure), output } = result else { return Ok(()) };
    let hint = if is_confined && SIGNS_OF_DENIAL.iter().any(|sign| output.to_lowercase().contains(sign)) {
        "\nIt ran in the sandbox. If it needs a path or a login outside, a person adds that to [sandbox] in \
         config.toml."
    } else {
        ""
    };
    Err(format!("`{line}` failed ({failure}). The end of its output:\n{output}{hint}"))
}

fn confined(run: &Run, command: Vec<String>, folder: &Path, env: &Variables) -> Result<Vec<String>> {
    // A package's check may build at the top of its worktree.
    let whole = home::workspace_of(&run.home, folder).unwrap_or_else(|| folder.to_owned());
    Limits::new(run, &whole, Access::Write, env.clone())?.wrap_command(run, command)
}

/// Runs a command, and copies its output to the transcript. The error says why it could not be started.
pub(crate) async fn run_as_it_is(
    run: &Run,
    command: Vec<String>,
    folder: &Path,
    env: Variables,
) -> Result<CommandResult, String> {
    run.forget_tail();
    let program = Program { command, cwd: folder.into(), env: environment::for_program(env) };
    let kept = run.keepers.start(program).await.map_err(|error| error.to_string())?;
    drop(kept.stdin);
    let ((), (), status) = tokio::join!(transcribe(run, kept.stdout), transcribe(run, kept.stderr), kept.exit);
    let failure = match status {
        Ok(status) if status.success() => None,
        Ok(status) => Some(status.to_string()),
        Err(error) => Some(error.to_string()),
    };
    Ok(CommandResult { failure, output: text::tail(run.tail().trim_end(), QUOTED_OUTPUT).to_string() })
}

async fn transcribe(run: &Run, output: impl AsyncRead + Unpin) {
    let mut chunks = ReaderStream::new(output);
    let mut pending = Vec::new();
    while let Some(Ok(chunk)) = chunks.next().await {
        pending.extend(chunk);
        let whole = transcript::whole_characters(&pending);
        run.transcribe(&String::from_utf8_lossy(&pending[..whole]));
        pending.drain(..whole);
    }
    run.transcribe(&String::from_utf8_lossy(&pending));
}
