//! What a scripted agent does.

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// An empty script, to add steps to.
pub fn script() -> Script {
    Script::default()
}

/// The steps of a scripted agent. A command agent takes them once, and an ACP agent once for each prompt.
///
/// In a call's arguments, the string `"$NAME"` stands for that variable of the agent's environment, and
/// `"$/pointer"` for that part of the last reply.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Script {
    pub steps: Vec<Step>,
}

/// One step. [`Script`]'s methods say what each does.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Step {
    Say(String),
    Exit(i32),
    Sh(String),
    Call { route: Route, tool: String, arguments: Value },
    ListTools,
    Hold(Option<String>),
    Daemon { keep_output: bool },
    Flood(usize),
    Update(Value),
    ToolCall(Value),
    AskPermission(Value),
    Finish(Value),
    If { test: Test, then: Script },
}

/// How a call reaches ekiden.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Route {
    Cli,
    BareCli,
    Mcp,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Test {
    Start(usize),
    Turn(usize),
    BriefHas(String),
}

#[expect(clippy::return_self_not_must_use, reason = "a script that is dropped leaves its agent undefined, which shows")]
impl Script {
    fn then(mut self, step: Step) -> Self {
        self.steps.push(step);
        self
    }

    /// Prints a line, or over ACP sends a message chunk.
    pub fn say(self, text: &str) -> Self {
        self.then(Step::Say(text.to_owned()))
    }

    /// Ends the process.
    pub fn exit(self, code: i32) -> Self {
        self.then(Step::Exit(code))
    }

    /// Runs a shell script with the brief on stdin and the start's number in `$START`. What it prints is said, and if
    /// it fails the agent exits with its code.
    pub fn sh(self, script: &str) -> Self {
        self.then(Step::Sh(script.to_owned()))
    }

    /// Writes a file in the agent's folder, and commits it.
    pub fn commit(self, file: &str, content: &str) -> Self {
        let [file, content] = [file, content].map(|text| format!("'{}'", text.replace('\'', r"'\''")));
        self.sh(&format!(
            "mkdir -p \"$(dirname {file})\" && printf %s {content} > {file} && git add {file} && \
             git commit -qm 'feat: add '{file}"
        ))
    }

    /// Calls a tool through `$EKIDEN_BIN call`. The reply goes to the record, as with the next two.
    pub fn call(self, tool: &str, arguments: Value) -> Self {
        self.then(Step::Call { route: Route::Cli, tool: tool.to_owned(), arguments })
    }

    /// Calls a tool with an empty environment and `--home`, as a server that the user registered would.
    pub fn call_bare(self, tool: &str, arguments: Value) -> Self {
        self.then(Step::Call { route: Route::BareCli, tool: tool.to_owned(), arguments })
    }

    /// Calls a tool through the MCP server that came with the ACP session, else through `$EKIDEN_BIN mcp`.
    pub fn call_mcp(self, tool: &str, arguments: Value) -> Self {
        self.then(Step::Call { route: Route::Mcp, tool: tool.to_owned(), arguments })
    }

    /// Records the names of the tools that this MCP server lists.
    pub fn list_tools(self) -> Self {
        self.then(Step::ListTools)
    }

    /// Waits in silence until the test releases the agent's name, or an ACP turn is cancelled.
    pub fn hold(self) -> Self {
        self.then(Step::Hold(None))
    }

    /// Waits until the test releases this other name.
    pub fn hold_for(self, name: &str) -> Self {
        self.then(Step::Hold(Some(name.to_owned())))
    }

    /// Leaves an orphan in a session of its own that ignores SIGTERM, and perhaps holds the agent's output open.
    pub fn daemon(self, keep_output: bool) -> Self {
        self.then(Step::Daemon { keep_output })
    }

    /// Says this many bytes.
    pub fn flood(self, bytes: usize) -> Self {
        self.then(Step::Flood(bytes))
    }

    /// ACP: sends any `session/update`.
    pub fn update(self, update: Value) -> Self {
        self.then(Step::Update(update))
    }

    /// ACP: announces a tool call with these fields (`title`, `kind`, `rawInput`...) and an id of its own.
    pub fn tool_call(self, fields: Value) -> Self {
        self.then(Step::ToolCall(fields))
    }

    /// ACP: asks permission for such a tool call, and records the answer.
    pub fn ask_permission(self, fields: Value) -> Self {
        self.then(Step::AskPermission(fields))
    }

    /// Takes no further step. An ACP turn ends with this response: `{"result": ...}` or `{"error": ...}`.
    pub fn finish(self, response: Value) -> Self {
        self.then(Step::Finish(response))
    }

    /// Takes these steps only on this start of the agent, counted from 0.
    pub fn on_start(self, number: usize, then: Script) -> Self {
        self.then(Step::If { test: Test::Start(number), then })
    }

    /// ACP: takes these steps only for this prompt of the process, counted from 0.
    pub fn on_turn(self, number: usize, then: Script) -> Self {
        self.then(Step::If { test: Test::Turn(number), then })
    }

    /// Takes these steps only if the brief, or this turn's prompt, holds these words.
    pub fn on_brief(self, words: &str, then: Script) -> Self {
        self.then(Step::If { test: Test::BriefHas(words.to_owned()), then })
    }
}
