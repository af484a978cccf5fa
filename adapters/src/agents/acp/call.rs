//! An ACP tool call as an [`Action`].

use std::path::PathBuf;

use agent_client_protocol::v1::schema::{ContentBlock, ToolCallContent, ToolCallId, ToolCallUpdateFields, ToolKind};
use serde_json::{Map, Value};

use super::{Dialect, dialect::Product};
use crate::agents::{Action, SERVER, Vendor, Verb, output::one_line, process::quoted, wrappers};

/// One tool call, put together from the updates that share its id.
pub(super) struct Call {
    pub(super) id: ToolCallId,
    /// Whether the call has been reported to the host.
    pub(super) is_reported: bool,
    kind: ToolKind,
    name: Option<String>,
    title: String,
    /// The first text content that came with the call.
    explanation: Option<String>,
    /// Set only by an agent that names the MCP server and the tool separately.
    mcp: Option<McpTool>,
    input: Value,
    paths: Vec<PathBuf>,
}

struct McpTool {
    server: String,
    tool: String,
}

impl Call {
    pub(super) fn new(id: ToolCallId) -> Self {
        Self {
            id,
            is_reported: false,
            kind: ToolKind::Other,
            name: None,
            title: String::new(),
            explanation: None,
            mcp: None,
            input: Value::Null,
            paths: Vec::new(),
        }
    }

    pub(super) fn update(&mut self, fields: ToolCallUpdateFields, meta: Option<Map<String, Value>>) {
        self.kind = fields.kind.unwrap_or(self.kind);
        self.name = fields.name.or(self.name.take());
        if let Some(title) = fields.title {
            self.title = title;
        }
        let mcp = &Value::from(meta)["gemini-cli"]["mcp"];
        if let (Some(server), Some(tool)) = (mcp["server_name"].as_str(), mcp["tool_name"].as_str()) {
            self.mcp = Some(McpTool { server: server.to_owned(), tool: tool.to_owned() });
        }
        if self.explanation.is_none() {
            self.explanation = fields.content.iter().flatten().find_map(text_of).map(one_line);
        }
        if let Some(Value::Object(input)) = fields.raw_input.filter(|input| *input != Value::Object(Map::new())) {
            self.input = Value::Object(input);
        }
        let located = fields.locations.into_iter().flatten().map(|location| location.path);
        let changed = fields.content.into_iter().flatten().filter_map(|content| match content {
            ToolCallContent::Diff(diff) => Some(diff.path),
            _ => None,
        });
        let paths: Vec<_> = located.chain(changed).collect();
        if !paths.is_empty() {
            self.paths = paths;
        }
    }

    /// Frees the input of a finished call, since it may hold whole files.
    pub(super) fn forget_input(&mut self) {
        self.input = Value::Null;
    }

    pub(super) fn has_input(&self) -> bool {
        !self.input.is_null()
    }

    pub(super) fn action(&self, dialect: Dialect, product: Option<Product>) -> Action {
        let text = |key: &str| self.input[key].as_str();
        if let (Dialect::Claude, Some(name)) = (dialect, &self.name) {
            return Vendor::Claude.action_for(name, &self.input, None);
        }
        if let Some(McpTool { server, tool }) = &self.mcp {
            return Action::mcp(server, tool, &self.input);
        }
        let title = one_line(&self.title);
        let name = self.name.as_deref().unwrap_or(&title);
        match self.kind {
            ToolKind::Execute if !self.input["command"].is_null() => self.shell(dialect),
            // Only Gemini's title is the command itself. Another agent's may merely describe it.
            ToolKind::Execute if product == Some(Product::Gemini) => {
                Action::Shell { line: self.title.clone(), folder: self.explanation.as_deref().and_then(gemini_folder) }
            }
            ToolKind::Read | ToolKind::Search => Action::Read(self.all_paths()),
            ToolKind::Edit => Action::change(Verb::Edit, self.all_paths()),
            ToolKind::Delete => Action::change(Verb::Delete, self.all_paths()),
            ToolKind::Move => Action::change(Verb::Move, self.all_paths()),
            ToolKind::Fetch => Action::Web(text("url").or(text("query")).unwrap_or(name).to_owned()),
            ToolKind::Think => Action::Bookkeeping(name.to_owned()),
            _ => match (text("server"), text("tool")) {
                (Some(server), Some(tool)) => Action::mcp(server, tool, &self.input["arguments"]),
                _ => our_tool(name).unwrap_or_else(|| Action::other(name, &self.input)),
            },
        }
    }

    fn shell(&self, dialect: Dialect) -> Action {
        let command = &self.input["command"];
        let words = || serde_json::from_value::<Vec<String>>(command.clone()).ok().map(|words| quoted(&words));
        let folder = ["cwd", "workdir"].iter().find_map(|key| self.input[key].as_str()).map(PathBuf::from);
        match command.as_str().map(str::to_owned).or_else(words) {
            Some(line) if dialect.is_hooked() => Action::Shell { line: wrappers::unwrap(&line), folder },
            Some(line) => Action::Shell { line, folder },
            None => Action::other(&self.title, &self.input),
        }
    }

    fn all_paths(&self) -> Vec<PathBuf> {
        let keys = ["file_path", "filePath", "path", "source", "destination", "old_path", "new_path"];
        let named = keys.iter().filter_map(|key| self.input[key].as_str()).map(PathBuf::from);
        let mut paths: Vec<_> = self.paths.iter().cloned().chain(named).collect();
        paths.dedup();
        paths
    }
}

pub(super) fn text_of(content: &ToolCallContent) -> Option<&str> {
    let ToolCallContent::Content(content) = content else { return None };
    let ContentBlock::Text(text) = &content.content else { return None };
    Some(&text.text)
}

/// The folder in `[in src] (Run the tests) [background]`, which is how Gemini CLI explains a command.
fn gemini_folder(explanation: &str) -> Option<PathBuf> {
    let rest = explanation.strip_prefix("[in ")?;
    let folder = rest.split_once("] (").or_else(|| rest.split_once("] [")).map(|(folder, _)| folder);
    folder.or_else(|| rest.strip_suffix(']')).map(PathBuf::from)
}

/// The action for `name`, if that is one of ekiden's tools. ACP has no field for a call's server, and each agent joins
/// the two names in its own way: `mcp__ekiden__handoff`, `ekiden.handoff`, `handoff (ekiden MCP Server)`.
fn our_tool(name: &str) -> Option<Action> {
    let name = name.to_lowercase();
    let words: Vec<_> = name.split(|c: char| !c.is_alphanumeric()).collect();
    let tool: Vec<_> =
        words.iter().copied().filter(|word| !["", SERVER, "run", "mcp", "server"].contains(word)).collect();
    let is_tool =
        matches!(tool[..], ["kanban" | "delegate", _] | ["kanban", "request", _] | ["checkpoint" | "handoff"]);
    (is_tool && words.contains(&SERVER)).then(|| Action::Ours(tool.join("_")))
}
