//! Takes the steps of a script.

use std::{
    env, fs,
    io::{self, BufRead, BufReader, Write},
    ops::ControlFlow,
    process::{self, Command, Stdio},
    thread,
    time::Duration,
};

use ekiden_conformance::{
    Caller, Json, Mcp, Outcome, Peer, Process, Record, Script, Stage, Value, json,
    script::{Route, Step, Test},
    until,
};

use crate::acp::Session;

/// One start of a scripted agent.
pub(crate) struct Actor {
    pub(crate) stage: Stage,
    pub(crate) record: Record,
    pub(crate) session: Option<Session>,
}

impl Actor {
    pub(crate) fn enter(stage: Stage, name: &str) -> Self {
        let at_work = stage.records().into_iter().filter(|other| !other.ended && other.process.is_alive());
        let record = Record {
            name: name.to_owned(),
            start: stage.enter(name),
            process: Process::current(),
            ancestors: Process::current().ancestors(),
            beside: at_work.map(|other| other.name).collect(),
            env: env::vars().collect(),
            cwd: env::current_dir().unwrap(),
            ..Record::default()
        };
        stage.save(&record);
        Self { stage, record, session: None }
    }

    pub(crate) fn note(&mut self, change: impl FnOnce(&mut Record)) {
        change(&mut self.record);
        self.stage.save(&self.record);
    }

    /// Takes the script for one brief or prompt, and gives the ACP response that it chose, if any.
    pub(crate) fn perform(&mut self, prompt: &str) -> Option<Value> {
        self.note(|record| {
            record.prompts.push(prompt.to_owned());
            record.brief.clone_from(&record.prompts[0]);
        });
        self.take(self.stage.script(&self.record.name), prompt).break_value()
    }

    pub(crate) fn exit(&mut self, code: i32) -> ! {
        self.note(|record| record.ended = true);
        process::exit(code)
    }

    fn take(&mut self, script: Script, prompt: &str) -> ControlFlow<Value> {
        for step in script.steps {
            match step {
                Step::Say(text) => self.say(&text),
                Step::Exit(code) => self.exit(code),
                Step::Sh(script) => self.sh(&script, prompt),
                Step::Call { route, tool, arguments } => {
                    let reply = self.call(route, &tool, self.fill_in(arguments));
                    self.note(|record| record.replies.push(reply));
                }
                Step::ListTools => {
                    let tools = self.mcp().tool_names();
                    self.note(|record| record.tools = tools);
                }
                Step::Hold(name) => self.hold(&name.unwrap_or_else(|| self.record.name.clone()))?,
                Step::Daemon { keep_output } => self.leave_daemon(keep_output),
                Step::Flood(bytes) => (0..bytes.div_ceil(1000)).for_each(|_| self.emit(&"x".repeat(999))),
                Step::Update(update) => self.session().update(update),
                Step::ToolCall(fields) => self.session().tool_call(fields),
                Step::AskPermission(fields) => {
                    let answer = self.session().ask_permission(fields);
                    self.note(|record| record.permissions.push(answer));
                }
                Step::Finish(response) => return ControlFlow::Break(response),
                Step::If { test, then } => {
                    let holds = match test {
                        Test::Start(number) => self.record.start == number,
                        Test::Turn(number) => self.record.prompts.len() == number + 1,
                        Test::BriefHas(words) => prompt.contains(&words),
                    };
                    if holds {
                        self.take(then, prompt)?;
                    }
                }
            }
        }
        ControlFlow::Continue(())
    }

    fn session(&mut self) -> &mut Session {
        self.session.as_mut().expect("this step needs an ACP agent")
    }

    fn say(&mut self, text: &str) {
        if self.session.is_some() {
            self.note(|record| record.said.push(text.to_owned()));
        }
        self.emit(text);
    }

    fn emit(&self, text: &str) {
        match &self.session {
            Some(session) => session.say(text),
            None => println!("{text}"),
        }
    }

    fn sh(&mut self, script: &str, prompt: &str) {
        let input = self.stage.0.join(format!("{}.{}.prompt", self.record.name, self.record.start));
        fs::write(&input, prompt).unwrap();
        let mut sh = Command::new("/bin/sh");
        sh.args(["-c", script]).env("START", self.record.start.to_string()).stdin(fs::File::open(input).unwrap());
        let mut child =
            sh.stdout(if self.session.is_some() { Stdio::piped() } else { Stdio::inherit() }).spawn().unwrap();
        for line in child.stdout.take().into_iter().flat_map(|output| BufReader::new(output).lines()) {
            self.say(&line.unwrap());
        }
        match child.wait().unwrap().code() {
            Some(0) => {}
            code => self.exit(code.unwrap_or(1)),
        }
    }

    fn hold(&mut self, name: &str) -> ControlFlow<Value> {
        self.note(|record| record.holding = true);
        let mut flow = ControlFlow::Continue(());
        while flow.is_continue() && !self.stage.is_released(name) {
            thread::sleep(Duration::from_millis(25));
            if self.session.as_ref().is_some_and(Session::is_cancelled) {
                flow = ControlFlow::Break(json!({"result": {"stopReason": "cancelled"}}));
            }
        }
        self.note(|record| record.holding = false);
        flow
    }

    fn fill_in(&self, value: Value) -> Value {
        match value {
            Value::String(text) if text.starts_with("$/") => {
                self.record.replies.last().and_then(|reply| reply.pointer(&text[1..])).cloned().unwrap_or_default()
            }
            Value::String(text) => {
                json!(text.strip_prefix('$').and_then(|name| self.record.env.get(name)).unwrap_or(&text))
            }
            Value::Array(items) => items.into_iter().map(|item| self.fill_in(item)).collect(),
            Value::Object(fields) => fields.into_iter().map(|(name, field)| (name, self.fill_in(field))).collect(),
            other => other,
        }
    }

    fn call(&self, route: Route, tool: &str, arguments: Value) -> Value {
        let ekiden = || Command::new(&self.record.env["EKIDEN_BIN"]);
        let mut command = match route {
            Route::Mcp => return self.mcp().call(tool, arguments),
            Route::Cli => ekiden(),
            Route::BareCli => {
                let mut bare = ekiden();
                bare.env_clear().args(["--home", &self.record.env["EKIDEN_HOME"]]);
                bare
            }
        };
        let outcome = Outcome::of(command.args(["call", tool, "-"]), arguments.to_string().as_bytes());
        io::stderr().write_all(outcome.stderr.as_bytes()).unwrap();
        serde_json::from_str(&outcome.stdout).unwrap_or_default()
    }

    fn mcp(&self) -> Mcp {
        let mut servers = self.record.messages.iter().flat_map(|message| message["params"]["mcpServers"].items());
        let attached = servers.rfind(|server| server["command"].is_string());
        let own = || json!({"command": self.record.env["EKIDEN_BIN"], "args": ["mcp"]});
        let server = attached.cloned().unwrap_or_else(own);
        let mut command = Command::new(server["command"].text());
        command.args(server["args"].items().iter().map(Json::text));
        command.envs(server["env"].items().iter().map(|pair| (pair["name"].text(), pair["value"].text())));
        Mcp::greet(Peer::spawn(&mut command), "2025-06-18")
    }

    fn leave_daemon(&mut self, keep_output: bool) {
        let pid_file = self.stage.0.join(format!("{}.{}.pid", self.record.name, self.record.start));
        let mut sh = Command::new("/bin/sh");
        sh.args(["-c", r#"trap '' TERM; "$0" "$1" - daemon & echo $! > "$2""#]);
        sh.arg(env::current_exe().unwrap()).arg(&self.stage.0).arg(&pid_file).stdin(Stdio::null());
        if !keep_output {
            sh.stdout(Stdio::null()).stderr(Stdio::null());
        }
        assert!(sh.status().unwrap().success());
        let pid: u32 = fs::read_to_string(pid_file).unwrap().trim().parse().unwrap();
        until("the daemon to leave our session", || Process::of(pid).is_some_and(Process::leads_session));
        self.note(|record| record.daemon = Process::of(pid));
    }
}
