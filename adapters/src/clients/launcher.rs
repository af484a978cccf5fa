//! The command lines by which a client starts ekiden.

use std::path::Path;

use serde_json::{Value, json};

use crate::agents::Vendor;

/// A binary and the home that it is to use. Both are absolute, and text because settings files are.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Launcher {
    pub binary: String,
    /// Absent for the default home. Codex and Hermes pass no variable on to a server, so it must be an argument.
    pub home: Option<String>,
}

impl Launcher {
    /// What a server entry says.
    pub(super) fn of_server(entry: &Value) -> Option<Self> {
        let arguments = entry["args"].as_array()?;
        let home = arguments.iter().skip_while(|argument| *argument != "--home").nth(1).and_then(Value::as_str);
        Some(Self { binary: entry["command"].as_str()?.to_owned(), home: home.map(str::to_owned) })
    }

    /// The program and arguments of the MCP server.
    pub(super) fn server(&self, vendor: Vendor) -> Vec<String> {
        self.words(&["mcp", "--client", &vendor.to_string()])
    }

    /// The keys that every client's server entry has.
    pub(super) fn server_entry(&self, vendor: Vendor) -> Value {
        json!({"command": self.binary, "args": self.server(vendor)[1..]})
    }

    /// The program and arguments of the hook.
    pub(super) fn hook(&self, vendor: Vendor) -> Vec<String> {
        self.words(&["hook", &vendor.to_string()])
    }

    /// The hook as a line for a shell.
    pub(super) fn hook_line(&self, vendor: Vendor) -> String {
        let words = self.hook(vendor);
        shlex::try_join(words.iter().map(String::as_str)).expect("a path that is in use holds no NUL")
    }

    /// Whether a hook's entry starts ekiden's hook, be it from another path or for another home.
    pub(super) fn is_hook(&self, vendor: Vendor, entry: &Value) -> bool {
        let words = entry["command"].as_str().and_then(shlex::split).unwrap_or_default();
        let ([program, hook, client] | [program, hook, client, _, _]) = words.as_slice() else { return false };
        let is_ekiden = *program == self.binary || Path::new(program).file_name().is_some_and(|name| name == "ekiden");
        is_ekiden && hook == "hook" && *client == vendor.to_string() && words.get(3).is_none_or(|flag| flag == "--home")
    }

    fn words(&self, arguments: &[&str]) -> Vec<String> {
        let home = self.home.iter().flat_map(|home| ["--home", home]);
        [self.binary.as_str()].into_iter().chain(arguments.iter().copied()).chain(home).map(str::to_owned).collect()
    }
}
