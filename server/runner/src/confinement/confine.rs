//! `ekiden confine FILE PROGRAM...`: takes on the limits in a file, and becomes the program.
//!
//! It runs before every command of a confined agent, so it opens no database and reads no config. If anything fails,
//! the program is not run.

use std::{
    ffi::{OsStr, OsString},
    io,
    os::unix::process::CommandExt,
    path::Path,
    process::{Command, ExitCode},
};

use ekiden_adapters::{sandbox, secrets::is_secret};

use super::Limits;
use crate::{environment, process};

pub(super) const PROGRAM: &str = "confine";
/// The same, for a shell and one line.
pub(super) const LINE: &str = "confine-line";
/// Exits with 0 if the user has mount namespaces.
const TRY_MOUNTS: &str = "confine-try-mounts";

/// Whether a confined command gets its covers on this machine.
pub fn has_mounts() -> bool {
    Command::new(process::binary()).arg(TRY_MOUNTS).output().is_ok_and(|tried| tried.status.success())
}

/// Plays the wrapper if the command line says so. It then returns only if the program could not be started. Call it
/// first in `main`, before any thread exists.
pub fn intercept(arguments: &[OsString]) -> Option<ExitCode> {
    let (program, error) = match arguments {
        [_, role, file, program, arguments @ ..] if role == PROGRAM => (program, confine(file, program, arguments)),
        [_, role, file, shell, line] if role == LINE => match own_command(line) {
            Some(words) => (shell, Command::new(process::binary()).args(words).exec()),
            None => (shell, confine(file, shell, &["--norc".into(), "-c".into(), line.clone()])),
        },
        [_, role] if role == TRY_MOUNTS => return Some(ExitCode::from(u8::from(!sandbox::try_mounts()))),
        _ => return None,
    };
    eprintln!("ekiden: {} could not be started in the sandbox: {error}", program.display());
    // As a shell would.
    Some(ExitCode::from(if error.kind() == io::ErrorKind::NotFound { 127 } else { 126 }))
}

fn confine(file: &OsStr, program: &OsStr, arguments: &[OsString]) -> io::Error {
    let Limits { sandbox, mut env, withheld, agent_path, .. } = match Limits::read(Path::new(file)) {
        Ok(limits) => limits,
        Err(error) => return io::Error::other(format!("its limits were not read: {error}")),
    };
    let mut command = sandbox.command(program);
    for (name, value) in std::env::vars_os() {
        let text = name.to_string_lossy();
        let is_withheld = withheld.iter().any(|withheld| *withheld == text) || text == "VIRTUAL_ENV";
        if is_withheld || is_secret(&text, &value.to_string_lossy()) {
            command.env_remove(&name);
        }
    }
    let mut path = environment::path_of(&env);
    for added in std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()) {
        if !agent_path.contains(&added) && !path.contains(&added) {
            path.push(added);
        }
    }
    env.insert("PATH".to_owned(), environment::joined(path));
    sandbox.exec(command.args(arguments).envs(env))
}

/// The arguments of a line that only starts our own server or hook, which need the database. Claude Code begins the
/// line of its shell tool in another way, and whichever `ekiden` is named, it is this one that runs, with no shell.
fn own_command(line: &OsStr) -> Option<Vec<String>> {
    let words = shlex::split(line.to_str()?)?;
    let [program, subcommand, ..] = &words[..] else { return None };
    let is_ours = Path::new(program) == process::binary() || Path::new(program).ends_with("ekiden");
    (is_ours && ["mcp", "hook"].contains(&subcommand.as_str())).then(|| words[1..].to_vec())
}
