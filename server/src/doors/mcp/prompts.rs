//! Prompts, which clients offer to a person as slash commands.

use std::sync::Arc;

use ekiden_schemas::{Code, text};
use rmcp::{
    ErrorData,
    model::{self, GetPromptRequestParams, GetPromptResult, PromptArgument, PromptMessage, Role},
};

use super::resources;
use crate::tools::Session;

struct Prompt {
    name: &'static str,
    description: &'static str,
    /// The name of its one optional argument.
    argument: &'static str,
    argument_description: &'static str,
    /// It is offered to whoever may call this tool.
    tool: &'static str,
    text: &'static str,
    /// A resource that goes with it.
    resource: Option<&'static str>,
}

const PROMPTS: [Prompt; 3] = [
    Prompt {
        name: "plan",
        description: "Plan work into cards and delegations",
        argument: "goal",
        argument_description: "What to achieve. Default: the work under discussion",
        tool: "kanban_create",
        text: "Plan the work. First call handoff and kanban_list, so that you repeat nothing that is open, done or \
            rejected. Split the rest into cards that one agent can finish alone. Give each a body that needs no other \
            context, `acceptance` items, the `files` that it touches, and a `verify` command where one exists. Create \
            them in one kanban_create call with `cards`, naming prerequisites in `parents`. A card assigned to a \
            profile starts as soon as it is ready, so show me the plan before you assign any. For a short piece whose \
            answer you need now, use delegate_task instead of a card.",
        resource: None,
    },
    Prompt {
        name: "checkpoint",
        description: "Save the work and its reasons, so that they outlive this conversation",
        argument: "note",
        argument_description: "Anything that must be in it",
        tool: "checkpoint",
        text: "Call checkpoint for the work in this conversation. Give a Conventional Commits `title`, the `goal`, the \
            `changes`, the `verification` that you really ran, and the `next_steps`. List every decision and every \
            rejected option, each with why. State `risks` and `open_questions`, as empty lists if there are none. If \
            the reply names `missing` fields, call it again with them.",
        resource: None,
    },
    Prompt {
        name: "resume",
        description: "Pick up where the last checkpoint left off",
        argument: "focus",
        argument_description: "What to go on with. Default: the next steps",
        tool: "handoff",
        text: "Resume the work from the brief below. It is dated background, so check it against the repository. Keep \
         to its decisions and rules, and propose nothing that it lists as rejected without a new reason. Tell me in a \
         few lines where things stand and what you will do next.",
        resource: Some("ekiden://handoff"),
    },
];

pub(super) fn list(is_offered: impl Fn(&str) -> bool) -> Vec<model::Prompt> {
    let entry = |prompt: &Prompt| {
        let argument =
            PromptArgument::new(prompt.argument).with_description(prompt.argument_description).with_required(false);
        model::Prompt::new(prompt.name, Some(prompt.description), Some(vec![argument]))
    };
    PROMPTS.iter().filter(|prompt| is_offered(prompt.tool)).map(entry).collect()
}

pub(super) async fn get(session: &Arc<Session>, asked: GetPromptRequestParams) -> Result<GetPromptResult, ErrorData> {
    let Some(prompt) = PROMPTS.iter().find(|prompt| prompt.name == asked.name) else {
        let refusal = Code::NotFound.because(format!("There is no prompt `{}`.", text::headline(&asked.name)));
        return Err(super::error(refusal.next("prompts/list names them.")));
    };
    let name = prompt.argument;
    let given = asked.arguments.and_then(|arguments| text::filled(arguments.get(name)?.as_str().map(str::to_owned)));
    let text = given.map_or_else(|| prompt.text.to_owned(), |given| format!("{}\n\nMy {name}: {given}", prompt.text));
    let mut messages = vec![PromptMessage::new_text(Role::User, text)];
    if let Some(uri) = prompt.resource {
        messages
            .push(PromptMessage::new(Role::User, model::ContentBlock::resource(resources::read(session, uri).await?)));
    }
    Ok(GetPromptResult::new(messages).with_description(prompt.description))
}
