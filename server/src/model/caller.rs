//! Who is calling, and on whose behalf.

use std::{collections::BTreeMap, fmt, path::PathBuf, str::FromStr};

use ekiden_schemas::{
    BoardName, RunId, SessionId, TaskId,
    admin::{Token, TokenRole},
    config::Approvals,
};
use serde::{Deserialize, Serialize};

/// Whoever makes a call.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Caller {
    /// The author of what it writes.
    pub(crate) name: String,
    pub(crate) role: Role,
    pub(crate) owner: Owner,
    /// The boards that it can see, the first being its default. Empty for all.
    pub(crate) boards: Vec<BoardName>,
    /// Whether its files are on another machine.
    pub(crate) remote: bool,
    /// The card that its run is about.
    pub(crate) card: Option<TaskId>,
    /// The folder that its run works in.
    pub(crate) workspace: Option<PathBuf>,
    /// The ACP session from which it calls.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) session: Option<SessionId>,
    pub(crate) lineage: Lineage,
}

/// Decides which tools a caller has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Role {
    #[strum(to_string = "a person")]
    Person,
    /// A local agent outside any run, or an `orchestrator` token.
    #[strum(to_string = "an agent")]
    Agent,
    #[strum(to_string = "a viewer")]
    Viewer,
    #[strum(to_string = "a worker token")]
    RemoteWorker,
    #[strum(to_string = "a card's worker")]
    CardWorker,
    #[strum(to_string = "a reviewer")]
    Reviewer,
    /// A woken profile, or one that decomposes a card.
    #[strum(to_string = "a run that answers or plans")]
    Adviser,
    #[strum(to_string = "a leaf child")]
    Leaf,
    #[strum(to_string = "an orchestrator child")]
    Orchestrator,
}

/// What claims, delegations and notices belong to. A token and a local name never pass for each other.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Owner {
    Local(String),
    Token(String),
    Run(RunId),
}

/// What a card or run inherits from whoever caused it, so that it never has more rights than they had.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Lineage {
    /// The caller outside any run with whom it all began.
    pub(crate) on_behalf_of: String,
    /// Whether paths must lie in the board's folder, as for a network caller who is no admin.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) confined: bool,
    /// The run whose `max_tree_size` this counts toward.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) tree: Option<RunId>,
    /// The loosest approvals that a run may have.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) ceiling: Option<Approvals>,
    /// The preset that is tried first for a profile with no agent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) vendor: Option<String>,
    /// Whether a confined run caused it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) sandboxed: bool,
    /// The variables that chose an agent's account where it all began. None of them is a key.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) account: BTreeMap<String, String>,
}

impl Caller {
    /// A person on this machine.
    pub(crate) fn person(name: &str) -> Self {
        Self { role: Role::Person, ..Self::agent(name, None) }
    }

    /// An agent on this machine, outside any run.
    pub(crate) fn agent(name: &str, vendor: Option<String>) -> Self {
        Self {
            name: name.to_owned(),
            role: Role::Agent,
            owner: Owner::Local(name.to_owned()),
            boards: Vec::new(),
            remote: false,
            card: None,
            workspace: None,
            session: None,
            lineage: Lineage { on_behalf_of: name.to_owned(), vendor, ..Lineage::default() },
        }
    }

    /// The bearer of a token.
    pub(crate) fn bearer(token: &Token) -> Self {
        let mut caller = Self::agent(&token.name, None);
        caller.role = match token.role {
            TokenRole::Viewer => Role::Viewer,
            TokenRole::Worker => Role::RemoteWorker,
            TokenRole::Orchestrator => Role::Agent,
            TokenRole::Admin => Role::Person,
        };
        caller.owner = Owner::Token(token.name.clone());
        caller.boards.clone_from(&token.boards);
        caller.remote = true;
        caller.lineage.confined = token.role != TokenRole::Admin;
        caller
    }

    /// The server itself, at timed work and recovery.
    pub(crate) fn server() -> Self {
        Self::agent("ekiden", None)
    }

    /// The run that is calling.
    pub(crate) fn run(&self) -> Option<RunId> {
        self.owner.run()
    }

    pub(crate) fn is_person(&self) -> bool {
        self.role == Role::Person
    }

    pub(crate) fn sees(&self, board: &BoardName) -> bool {
        self.boards.is_empty() || self.boards.contains(board)
    }
}

impl Owner {
    pub(crate) fn run(&self) -> Option<RunId> {
        match self {
            Self::Run(id) => Some(*id),
            Self::Local(_) | Self::Token(_) => None,
        }
    }
}

impl fmt::Display for Owner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Local(name) => write!(f, "local:{name}"),
            Self::Token(name) => write!(f, "token:{name}"),
            Self::Run(id) => write!(f, "run:{id}"),
        }
    }
}

impl FromStr for Owner {
    type Err = std::io::Error;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.split_once(':') {
            Some(("local", name)) => Ok(Self::Local(name.to_owned())),
            Some(("token", name)) => Ok(Self::Token(name.to_owned())),
            Some(("run", id)) => id.parse().map(Self::Run).map_err(std::io::Error::other),
            _ => Err(std::io::Error::other(format!("{text:?} names no owner"))),
        }
    }
}

impl Lineage {
    /// Takes on the limits of someone who has changed what will run.
    pub(crate) fn narrow(&mut self, other: &Self) {
        self.confined |= other.confined;
        self.sandboxed |= other.sandboxed;
        self.tree = self.tree.or(other.tree);
        self.ceiling = [self.ceiling, other.ceiling].into_iter().flatten().min();
    }
}
