//! The kind `command`: a brief on stdin, a summary on stdout, and an exit code.

use std::sync::Arc;

use async_trait::async_trait;

use super::{
    Agent, Host, Launch, Turn,
    output::{MAX_TEXT, Tail},
    process::{self, Stdout},
};

pub(super) struct Command {
    launch: Launch,
    host: Arc<dyn Host>,
}

impl Command {
    pub(super) fn new(command: Vec<String>, host: Arc<dyn Host>) -> Self {
        Self { launch: Launch { command, env: Vec::new() }, host }
    }
}

#[async_trait]
impl Agent for Command {
    async fn turn(&mut self, prompt: &str) -> Turn {
        let mut stdout = Tail::new(MAX_TEXT);
        let exit = process::run(&*self.host, self.launch.clone(), prompt, Stdout::Text(&mut stdout)).await;
        let ending = match exit {
            Ok(exit) => exit.into_report(),
            Err(ending) => ending,
        };
        Turn { text: stdout.text(), ..Turn::from(ending) }
    }
}
