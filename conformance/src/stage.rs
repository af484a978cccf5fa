//! The folder in which a test and its scripted agents meet.

use std::{collections::BTreeMap, fs, path::PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{Process, Script, World, binary::scripted_agent, until_some};

#[expect(clippy::needless_pass_by_value, reason = "a script is built in the argument's place")]
impl World {
    /// Configures a scripted agent of kind `command`. Doing so again replaces its script.
    pub fn agent(&self, name: &str, script: Script) {
        self.configure_agent(name, "command", &script);
    }

    /// Configures a scripted agent of kind `acp`.
    pub fn acp_agent(&self, name: &str, script: Script) {
        self.configure_agent(name, "acp", &script);
    }

    fn configure_agent(&self, name: &str, kind: &str, script: &Script) {
        let command = self.scripted(name, kind, script);
        self.config(&format!("agents.{name}"), json!({"kind": kind, "command": command}));
    }

    /// The command line of a scripted program: a `command` or `acp` agent, or a `check`, which reads no brief.
    pub fn scripted(&self, name: &str, kind: &str, script: &Script) -> Vec<String> {
        let stage = self.stage();
        self.write(stage.script_file(name), json!(script).to_string());
        vec![scripted_agent().display().to_string(), stage.0.display().to_string(), name.to_owned(), kind.to_owned()]
    }

    /// What each start of this agent has recorded so far, in order.
    pub fn records(&self, name: &str) -> Vec<Record> {
        self.stage().records().into_iter().filter(|record| record.name == name).collect()
    }

    /// Waits until the agent has started this often and has its briefs, and gives all its records.
    #[track_caller]
    pub fn started(&self, name: &str, count: usize) -> Vec<Record> {
        until_some(&format!("{count} start(s) of {name}"), || {
            Some(self.records(name))
                .filter(|records| records.iter().filter(|record| !record.prompts.is_empty()).count() >= count)
        })
    }

    /// Waits for the first record of this agent that fits.
    #[track_caller]
    pub fn recorded(&self, name: &str, fits: impl Fn(&Record) -> bool) -> Record {
        until_some(&format!("a record of {name}"), || self.records(name).into_iter().find(&fits))
    }

    /// Waits until one start of this agent has had this many replies to its calls, and gives them.
    #[track_caller]
    pub fn replies(&self, name: &str, count: usize) -> Vec<Value> {
        self.recorded(name, |record| record.replies.len() >= count).replies
    }

    /// Ends every hold on this name, now and later.
    pub fn release(&self, name: &str) {
        self.write(self.stage().release_file(name), "");
    }

    pub fn stage(&self) -> Stage {
        Stage(self.root().join("stage"))
    }
}

/// What one start of a scripted agent was given, and what it saw.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Record {
    pub name: String,
    /// Counts the agent's starts from 0.
    pub start: usize,
    pub process: Process,
    /// Nearest first: its keeper, then its supervisor.
    pub ancestors: Vec<Process>,
    /// The names of the scripted agents that were at work when it started.
    pub beside: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub cwd: PathBuf,
    /// Its stdin, or its first ACP prompt.
    pub brief: String,
    /// The brief and every later prompt.
    pub prompts: Vec<String>,
    /// The replies to its tool calls.
    pub replies: Vec<Value>,
    /// What `list_tools` found.
    pub tools: Vec<String>,
    pub daemon: Option<Process>,
    /// ACP: every request and notification that it got, such as `session/new`.
    pub messages: Vec<Value>,
    /// ACP: its session's id.
    pub session: Option<String>,
    /// ACP: each message chunk.
    pub said: Vec<String>,
    /// ACP: for each request for permission, `allow`, `always`, `reject` or `cancelled`.
    pub permissions: Vec<String>,
    /// Whether it is in a `hold`.
    pub holding: bool,
    /// Whether it came to its end by itself.
    pub ended: bool,
}

/// The stage's files, for both sides.
#[derive(Clone)]
pub struct Stage(pub PathBuf);

impl Stage {
    /// The records of every agent.
    pub fn records(&self) -> Vec<Record> {
        let paths = fs::read_dir(&self.0).unwrap().flatten().map(|entry| entry.path());
        let mut records: Vec<Record> = paths
            .filter(|path| path.extension().is_some_and(|extension| extension == "record"))
            .map(|path| serde_json::from_slice(&fs::read(path).unwrap()).unwrap())
            .collect();
        records.sort_by_key(|record| record.start);
        records
    }

    pub fn script(&self, name: &str) -> Script {
        serde_json::from_slice(&fs::read(self.script_file(name)).unwrap()).unwrap()
    }

    /// Takes the agent's next start number.
    pub fn enter(&self, name: &str) -> usize {
        let take = |start: &usize| fs::File::create_new(self.0.join(format!("{name}.{start}.taken"))).is_ok();
        (0..10_000).find(take).expect("the stage takes files")
    }

    pub fn save(&self, record: &Record) {
        let draft = self.0.join(format!("{}.{}.draft", record.name, record.start));
        fs::write(&draft, json!(record).to_string()).unwrap();
        fs::rename(&draft, draft.with_extension("record")).unwrap();
    }

    pub fn is_released(&self, name: &str) -> bool {
        self.release_file(name).exists()
    }

    /// Whether the test is over, so that its agents should end.
    pub fn is_closed(&self) -> bool {
        !self.0.exists()
    }

    pub(crate) fn close(&self) {
        _ = fs::rename(&self.0, self.0.with_extension("closed"));
    }

    fn script_file(&self, name: &str) -> PathBuf {
        self.0.join(format!("{name}.script"))
    }

    fn release_file(&self, name: &str) -> PathBuf {
        self.0.join(format!("{name}.released"))
    }
}
