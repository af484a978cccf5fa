//! Slash commands, which take the command line's words.

use std::sync::Arc;

use agent_client_protocol::v1::schema::{
    AvailableCommand, AvailableCommandInput, ContentBlock, UnstructuredCommandInput,
};

use crate::{commands, tools::Session};

struct Command {
    name: &'static str,
    /// The command line's word for it.
    word: &'static str,
    description: &'static str,
    hint: &'static str,
}

const COMMANDS: [Command; 5] = [
    Command {
        name: "kanban",
        word: "kanban",
        description: "Read and change the board",
        hint: "list | show ID | create TITLE | --help",
    },
    Command {
        name: "delegate",
        word: "delegate",
        description: "Have another agent do a task",
        hint: "\"GOAL\" [--profile NAME]",
    },
    Command {
        name: "agents",
        word: "runs",
        description: "List the agents at work, and those that have ended",
        hint: "[--help]",
    },
    Command {
        name: "checkpoint",
        word: "checkpoint",
        description: "Save finished work, decisions and rejections",
        hint: "\"TITLE\" --goal TEXT ... | --help",
    },
    Command {
        name: "handoff",
        word: "handoff",
        description: "Show the brief and checkpoints, or pass work on",
        hint: "[list | show | search WORDS | pass]",
    },
];

/// A prompt that calls one of our commands.
pub(super) struct SlashCall {
    word: &'static str,
    arguments: String,
}

/// Our commands, and those of the agent's that have other names.
pub(super) fn offered_with(mut agents_own: Vec<AvailableCommand>) -> Vec<AvailableCommand> {
    agents_own.retain(|own| COMMANDS.iter().all(|command| command.name != own.name));
    let ours = COMMANDS.iter().map(|command| {
        let input = AvailableCommandInput::Unstructured(UnstructuredCommandInput::new(command.hint));
        AvailableCommand::new(command.name, command.description).input(input)
    });
    ours.chain(agents_own).collect()
}

pub(super) fn find(prompt: &[ContentBlock]) -> Option<SlashCall> {
    let line = first_text(prompt).strip_prefix('/')?;
    let (name, arguments) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
    let command = COMMANDS.iter().find(|command| command.name.eq_ignore_ascii_case(name))?;
    Some(SlashCall { word: command.word, arguments: arguments.replace("\r\n", "\n") })
}

/// The text that a prompt starts with.
pub(super) fn first_text(prompt: &[ContentBlock]) -> &str {
    if let Some(ContentBlock::Text(first)) = prompt.first() { first.text.trim() } else { "" }
}

impl SlashCall {
    /// Gives what the command line would print, as Markdown.
    pub(super) async fn run(self, caller: Arc<Session>) -> String {
        let Some(mut words) = shlex::split(&self.arguments) else {
            return commands::slash::UNCLOSED_QUOTE.to_owned();
        };
        words.insert(0, self.word.to_owned());
        fenced(&commands::slash::run(caller, words).await)
    }
}

/// A block of Markdown that nothing in the text can break out of.
pub(super) fn fenced(text: &str) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or_default();
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}\n{}\n{fence}\n", text.trim_end())
}
