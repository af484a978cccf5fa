//! Runs a check, a set-up or a command that a person has allowed, under a keeper.

use std::path::Path;

use futures_util::StreamExt;
use tokio::io::AsyncRead;
use tokio_util::io::ReaderStream;

use super::{
    confinement::Limits,
    environment::{self, Variables},
    process::Program,
    supervised::Supervised,
    transcript::whole_characters,
};
use crate::{Result, runs::confined, text};

/// Characters of a command's output that are quoted.
const QUOTED_OUTPUT: usize = 3000;

/// How a command that was started ended.
pub(super) struct Ran {
    /// Its exit status in words, unless it succeeded.
    pub(super) failure: Option<String>,
    /// The end of what it printed.
    pub(super) output: String,
}

impl Supervised {
    /// Runs a check or the board's `setup`, confined if it may run code that a confined agent wrote. If it fails, gives
    /// why, with the end of its output.
    pub(super) async fn run_command(&self, command: Vec<String>, folder: &Path) -> Result<(), String> {
        let holds_code = self.read(|ctx| confined::holds_code(ctx, folder)).map_err(|refusal| refusal.to_string())?;
        self.run_in_workspace(command, folder, self.is_confined || holds_code).await
    }

    pub(super) async fn run_in_workspace(
        &self,
        command: Vec<String>,
        folder: &Path,
        is_confined: bool,
    ) -> Result<(), String> {
        let board = self.settings.config.boards.get(&self.record.board);
        let is_confined = is_confined && board.and_then(|board| board.confine_checks).unwrap_or(true);
        let line = shlex::try_join(command.iter().map(String::as_str)).unwrap_or_default();
        self.transcribe(&format!("$ {line}\n"));
        let mut env = environment::of_commands(self, folder);
        environment::prefer_worktree(&mut env, &self.engine.home, folder);
        let command = if is_confined { self.confined(command, folder, &env) } else { Ok(command) };
        let ran = async { self.start(command.map_err(|refusal| refusal.to_string())?, folder, env).await };
        let Ran { failure, output } = ran.await.map_err(|why| format!("`{line}` could not be started: {why}"))?;
        let Some(how) = failure else { return Ok(()) };
        let is_refusal = ["permission denied", "operation not permitted", "eacces", "e401", "401 ", ".yarnrc"];
        let hint = if is_confined && is_refusal.iter().any(|sign| output.to_lowercase().contains(sign)) {
            "\nIt ran in the sandbox. If it needs a path or a login outside, a person adds that to [sandbox] in config.toml."
        } else {
            ""
        };
        Err(format!("`{line}` failed ({how}). The end of its output:\n{output}{hint}"))
    }

    fn confined(&self, command: Vec<String>, folder: &Path, env: &Variables) -> Result<Vec<String>> {
        let home = &self.engine.home;
        // A package's check may build at the top of its worktree.
        let whole = home.workspace_of(folder).unwrap_or_else(|| folder.to_owned());
        Limits::new(self, &whole, true, env.clone()).wrap_command(self, command)
    }

    /// Runs a command as it is, and copies its output to the transcript.
    pub(super) async fn start(&self, command: Vec<String>, folder: &Path, env: Variables) -> Result<Ran, String> {
        self.forget_tail();
        let program = Program { command, cwd: folder.into(), env: environment::for_program(env) };
        let kept = self.keepers.start(program).await.map_err(|error| error.to_string())?;
        drop(kept.stdin);
        let ((), (), status) = tokio::join!(self.copy(kept.stdout), self.copy(kept.stderr), kept.exit);
        let failure = match status {
            Ok(status) if status.success() => None,
            Ok(status) => Some(status.to_string()),
            Err(error) => Some(error.to_string()),
        };
        Ok(Ran { failure, output: text::tail(self.tail().trim_end(), QUOTED_OUTPUT).to_string() })
    }

    async fn copy(&self, output: impl AsyncRead + Unpin) {
        let (mut chunks, mut pending) = (ReaderStream::new(output), Vec::new());
        while let Some(Ok(chunk)) = chunks.next().await {
            pending.extend(chunk);
            let whole = whole_characters(&pending);
            self.transcribe(&String::from_utf8_lossy(&pending[..whole]));
            pending.drain(..whole);
        }
        self.transcribe(&String::from_utf8_lossy(&pending));
    }
}
