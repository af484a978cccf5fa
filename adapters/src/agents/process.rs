//! Running a program for one turn, and reading its exit.

use std::{io, ops::ControlFlow, pin::pin, process::ExitStatus, time::Duration};

use futures_util::{StreamExt, future};
use serde_json::Value;
use tokio::io::AsyncWriteExt;
use tokio_util::sync::CancellationToken;

use super::{
    Ending, Host, Launch, Process,
    output::{self, Tail, one_line},
};

/// `EX_TEMPFAIL`, by which any agent may say that it is out of quota.
const OUT_OF_QUOTA: i32 = 75;

/// How long output is read after the exit. Only a process that escaped the host keeps a pipe open for so long.
pub(super) const DRAIN_TIMEOUT: Duration = Duration::from_secs(5);

/// How much of stderr is kept to explain an exit.
pub(super) const MAX_STDERR: usize = 8 << 10;

/// What to do with a program's stdout.
pub(super) enum Stdout<'a> {
    /// Copy it to the transcript, and keep its end.
    Text(&'a mut Tail),
    /// Hand over each line that is a JSON object, and copy the others to the transcript. A break ends the program.
    Events(&'a mut (dyn FnMut(&Value) -> ControlFlow<()> + Send)),
}

/// Runs a program to its end, with `input` on its stdin.
pub(super) async fn run(host: &dyn Host, launch: Launch, input: &str, reading: Stdout<'_>) -> Result<Exit, Ending> {
    let Process { mut stdin, stdout, stderr, exit } = start(host, launch).await?;
    let mut stderr_tail = Tail::new(MAX_STDERR);
    let transcribe = |text: &str| host.transcribe(text);
    let write = async move {
        // A program is free not to read its input.
        let _ = stdin.write_all(input.as_bytes()).await;
    };
    let stop = CancellationToken::new();
    let read = async {
        match reading {
            Stdout::Text(tail) => output::copy_to_transcript(stdout, transcribe, tail).await,
            Stdout::Events(on_event) => {
                let mut lines = pin!(output::lines(stdout));
                while let Some(line) = lines.next().await {
                    if let Ok(event @ Value::Object(_)) = serde_json::from_str(&line) {
                        host.transcribe("");
                        if on_event(&event).is_break() {
                            stop.cancel();
                        }
                    } else {
                        host.transcribe(&(line + "\n"));
                    }
                }
            }
        }
    };
    let pipes = future::join3(write, read, output::copy_to_transcript(stderr, transcribe, &mut stderr_tail));
    let status = stop.run_until_cancelled(wait_and_drain(exit, pipes)).await.unwrap_or(Ok(ExitStatus::default()));
    Ok(Exit::new(status, &stderr_tail))
}

pub(super) async fn start(host: &dyn Host, launch: Launch) -> Result<Process, Ending> {
    let program = launch.command.first().cloned().unwrap_or_default();
    host.spawn(launch).await.map_err(|error| Ending::NotStarted(format!("`{program}` could not be run: {error}")))
}

/// Waits for a program's exit, and then for at most [`DRAIN_TIMEOUT`] until the work on its pipes is done.
pub(super) async fn wait_and_drain<T>(exit: impl Future<Output = T>, pipes: impl Future) -> T {
    match future::select(pin!(exit), pin!(pipes)).await {
        future::Either::Left((status, pipes)) => {
            let _ = tokio::time::timeout(DRAIN_TIMEOUT, pipes).await;
            status
        }
        future::Either::Right((_, exit)) => exit.await,
    }
}

/// How a program ended.
#[derive(Debug)]
pub(super) struct Exit {
    code: Option<i32>,
    /// The status in words, and the last lines of stderr.
    reason: String,
}

impl Exit {
    pub(super) fn new(status: io::Result<ExitStatus>, stderr: &Tail) -> Self {
        let code = status.as_ref().ok().and_then(ExitStatus::code);
        let what = match (code, status) {
            (Some(code), _) => format!("The agent exited with code {code}"),
            (None, Ok(status)) => format!("The agent was ended by {status}"),
            (None, Err(error)) => format!("The agent was lost: {error}"),
        };
        let stderr = stderr.text();
        let last = stderr.rmatch_indices('\n').nth(1).map_or(stderr.as_str(), |(newline, _)| &stderr[newline..]);
        let reason = if last.is_empty() { format!("{what}.") } else { format!("{what}: {}", one_line(last)) };
        Self { code, reason }
    }

    /// The ending of an agent of kind `command`, whose exit code is its report.
    pub(super) fn into_report(self) -> Ending {
        match self.code {
            Some(0) => Ending::Normal,
            Some(code) if code != OUT_OF_QUOTA => Ending::Exited { code, reason: self.reason },
            _ => self.into_failure(),
        }
    }

    /// The ending of an agent that exited without saying how its turn ended.
    pub(super) fn into_failure(self) -> Ending {
        if self.code == Some(OUT_OF_QUOTA) { Ending::OutOfQuota(self.reason) } else { Ending::Failed(self.reason) }
    }
}

/// A command line with more arguments.
pub(super) fn with_arguments<'a>(command: &[String], more: impl IntoIterator<Item = &'a str>) -> Vec<String> {
    command.iter().cloned().chain(more.into_iter().map(str::to_owned)).collect()
}

/// A command line as one string for a shell. A NUL cannot be quoted, but no word from a path or a config holds one.
pub(super) fn quoted(command: &[String]) -> String {
    shlex::Quoter::new().allow_nul(true).join(command.iter().map(String::as_str)).unwrap_or_default()
}
