//! The processes of a run. Nothing here knows the config or the protocol.
//!
//! ```text
//! dispatcher -> go-between -> supervisor -> keeper -> agent -> ...
//!               (exits)       (own session) (own session, subreaper)
//! ```
//!
//! The supervisor and the keeper are two processes because a subreaper adopts, and in the end kills, everything
//! below it, which would include the runs that a supervisor starts.
//!
//! Both hold the [`RunLock`], so a run is [lost](is_lost) only when both are gone. If the supervisor dies, the keeper
//! ends the agent and runs `ekiden tend`, which recovers the run. If the keeper dies, whoever notices [ends its orphans](end_orphans).
//!
//! A door that supervises a run itself keeps the [`RunLock`] instead of detaching, and uses [`Keepers`] just the same.

mod descendants;
mod keeper;
mod keepers;
mod lock;
mod marker;
mod orphans;
mod table;
mod wire;

use std::{
    ffi::OsString,
    fmt::Display,
    fs::File,
    io,
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Command, ExitCode, Stdio},
    sync::LazyLock,
};

use ekiden_schemas::{Home, RunId};

pub(crate) use keepers::Keepers;
pub use lock::{RunLock, is_lost};
pub use marker::enclosing_run;
pub(crate) use orphans::end_orphans;
pub(crate) use wire::Program;

/// Plays the go-between or the keeper if the command line says so, and gives the exit code. Call it first in `main`,
/// before any thread exists.
pub fn intercept(arguments: &[OsString]) -> Option<ExitCode> {
    binary();
    let [_, flag, home, role, subject] = arguments else { return None };
    let subject = subject.to_str().filter(|_| flag == "--home")?;
    let home = Home::at(std::path::absolute(home).ok()?);
    let outcome = match role.to_str()? {
        "keep" => keeper::keep(&home, subject.parse().ok()?),
        "supervise" | "announce" => {
            // This fails only for the leader of a group, which a supervisor is only if it was started by hand.
            rustix::process::setsid().ok();
            return None;
        }
        other => go_between(&home, other.strip_prefix("detach-")?, subject),
    };
    Some(outcome.map_or_else(
        |error| {
            eprintln!("ekiden {} {subject}: {error}", role.display());
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    ))
}

/// Where this binary was when it started. Once an upgrade has replaced the file, asking again gives no usable path.
pub fn binary() -> &'static Path {
    static BINARY: LazyLock<PathBuf> = LazyLock::new(|| std::env::current_exe().unwrap_or_else(|_| "ekiden".into()));
    &BINARY
}

/// Starts `ekiden supervise` for the lock's run, outside our process tree, group and session, and hands it the lock.
/// This blocks until the go-between has exited, so it leaves no zombie.
pub fn detach(home: &Home, lock: RunLock) -> io::Result<()> {
    detach_as(home, "supervise", &lock.run.to_string(), lock.file, log(home, lock.run)?)
}

/// The same for `ekiden ROLE SUBJECT`, whose stdin is the lock.
pub fn detach_as(home: &Home, role: &str, subject: &str, lock: File, log: File) -> io::Result<()> {
    let mut command = ourselves(binary(), home, &format!("detach-{role}"), subject);
    command.process_group(0).stdin(lock).stdout(Stdio::null()).stderr(log);
    match command.status() {
        // One that was killed may have done its job first. If not, its run is found lost.
        Ok(status) if status.success() || status.code().is_none() => Ok(()),
        Ok(status) => Err(io::Error::other(format!("`ekiden {role}` was not started ({status})"))),
        Err(cause) => Err(cannot_run(binary(), &cause)),
    }
}

fn go_between(home: &Home, role: &str, subject: &str) -> io::Result<()> {
    // A descriptor that a client leaked to its server would hold the client's pipe open for the whole run.
    close_fds::set_fds_cloexec(3, &[]);
    ourselves(binary(), home, role, subject).spawn().map(drop)
}

fn ourselves(program: &Path, home: &Home, role: &str, subject: impl Display) -> Command {
    let mut command = Command::new(program);
    // The caller's own folder may be deleted or unmounted while the run goes on.
    command.current_dir(home.root()).arg("--home").arg(home.root()).arg(role).arg(subject.to_string());
    command
}

/// The stderr of a run's supervisor and keepers.
fn log(home: &Home, run: RunId) -> io::Result<File> {
    File::options().create(true).append(true).open(home.run(run).join("supervisor.log"))
}

fn cannot_run(program: &Path, cause: &io::Error) -> io::Error {
    let is_script = cause.kind() == io::ErrorKind::NotFound && program.is_file();
    let hint = if is_script { ". The file is there, so check its #! line, which must not end in CRLF" } else { "" };
    io::Error::new(cause.kind(), format!("cannot run {}: {cause}{hint}", program.display()))
}
