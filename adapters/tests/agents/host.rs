//! A host that runs programs as plain children, and remembers what it was told.

use std::{
    io,
    process::Stdio,
    sync::{Arc, Mutex},
    time::Duration,
};

use async_trait::async_trait;
use ekiden_adapters::agents::{Action, Agent, Definition, Host, Launch, Process, Setup, Verdict};
use ekiden_schemas::{
    config::{self, Toolset},
    protocol::Reading,
};
use strum::VariantArray;
use tempfile::TempDir;

/// A host for tests. It denies any action that mentions `push`.
pub(crate) struct TestHost {
    pub(crate) folder: TempDir,
    pub(crate) launches: Mutex<Vec<Launch>>,
    pub(crate) transcript: Mutex<String>,
    pub(crate) seen: Mutex<Vec<Action>>,
    pub(crate) conversation: Mutex<Option<String>>,
    pub(crate) readings: Mutex<Vec<Reading>>,
}

impl TestHost {
    pub(crate) fn new() -> Arc<Self> {
        let folder = TempDir::new().unwrap();
        Arc::new(Self {
            folder,
            launches: Mutex::default(),
            transcript: Mutex::default(),
            seen: Mutex::default(),
            conversation: Mutex::default(),
            readings: Mutex::default(),
        })
    }

    pub(crate) fn setup(&self) -> Setup {
        Setup {
            cwd: self.folder.path().to_owned(),
            files: self.folder.path().to_owned(),
            toolsets: Toolset::VARIANTS.to_vec(),
            server: vec!["/bin/ekiden".into(), "mcp".into()],
            hook: vec!["/my bin/ekiden".into(), "pre-tool".into()],
            ..Setup::default()
        }
    }

    /// Opens a shell script as an agent of this kind, or in place of this preset's program.
    pub(crate) fn script(self: &Arc<Self>, kind: &str, script: &str, setup: Setup) -> Box<dyn Agent> {
        let command = ["sh", "-c", script, "agent"].map(str::to_owned).into();
        let entry = config::Agent { kind: kind.parse().ok(), command, ..config::Agent::default() };
        Definition::resolve(kind, Some(&entry)).unwrap().open(setup, self.clone())
    }

    pub(crate) fn transcript(&self) -> String {
        self.transcript.lock().unwrap().clone()
    }

    pub(crate) async fn until_transcribed(&self, text: &str) {
        let wait = async {
            while !self.transcript().contains(text) {
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
        };
        tokio::time::timeout(Duration::from_mins(1), wait).await.unwrap();
    }
}

#[async_trait]
impl Host for TestHost {
    async fn spawn(&self, launch: Launch) -> io::Result<Process> {
        self.launches.lock().unwrap().push(launch.clone());
        let mut child = tokio::process::Command::new(&launch.command[0])
            .args(&launch.command[1..])
            .envs(launch.env)
            .current_dir(&self.folder)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .kill_on_drop(true)
            .spawn()?;
        Ok(Process {
            stdin: Box::new(child.stdin.take().unwrap()),
            stdout: Box::new(child.stdout.take().unwrap()),
            stderr: Box::new(child.stderr.take().unwrap()),
            exit: Box::pin(async move { child.wait().await }),
        })
    }

    fn transcribe(&self, text: &str) {
        self.transcript.lock().unwrap().push_str(text);
    }

    fn conversing(&self, conversation: &str) {
        *self.conversation.lock().unwrap() = Some(conversation.to_owned());
    }

    fn used(&self, reading: Reading) {
        self.readings.lock().unwrap().push(reading);
    }

    fn saw(&self, action: &Action) {
        self.seen.lock().unwrap().push(action.clone());
    }

    fn refused(&self, _: &Action) {}

    async fn permit(&self, action: &Action) -> Verdict {
        if action.to_string().contains("push") { Verdict::Deny("No.".into()) } else { Verdict::Allow }
    }
}
