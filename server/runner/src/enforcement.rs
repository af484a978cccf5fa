//! Which agents are confined, and what every confined program of a home has in common.

use std::{fmt, fs, path::Path};

use ekiden_adapters::{
    agents::{Definition, Oversight},
    git::{self, Checkout},
    sandbox::{
        self, Access, Sandbox,
        key_search::{PROJECT_DEPTH, key_files},
        known_paths::{self, User},
    },
};
use ekiden_schemas::{BoardName, Home, config::Approvals};

use crate::settings::Settings;

/// A sandbox that writes to temporary folders and to what the config adds, and that reads all but the keys of the user,
/// of the agents and of ekiden. Whoever uses it adds the folder to work in.
pub fn base_sandbox(home: &Home, settings: &Settings, board: Option<&BoardName>) -> Sandbox {
    let variable = |name: &str| settings.variable(name);
    let user = User { variable: &variable };
    let mut sandbox = user.sandbox();

    sandbox.protect(home.root());
    sandbox.protect(&std::env::current_exe().unwrap_or_default());
    known_paths::hide(&mut sandbox, home.root());
    for folder in home.shared_folders() {
        sandbox.set(&folder, Access::Read);
    }
    // An agent may have been given a second login, in a folder that its entry names.
    let named_by_agents = settings.config.agents.values().flat_map(|agent| &agent.env);
    for (_, folder) in named_by_agents.filter(|(name, _)| known_paths::AGENT_FOLDERS.contains(&name.as_str())) {
        known_paths::hide_agent_folder(&mut sandbox, Path::new(folder));
    }

    let of_board = board.and_then(|board| settings.config.boards.get(board)).map(|board| &board.sandbox);
    let additions = || [&settings.config.sandbox].into_iter().chain(of_board);
    let place = |path: &String| if path.starts_with('~') { user.resolve_path(path) } else { Some(path.into()) };
    for path in additions().flat_map(|added| &added.read).filter_map(place) {
        sandbox.set(&path, Access::Read);
    }
    for path in additions().flat_map(|added| &added.write).filter_map(place) {
        sandbox.allow_writes_and_sockets(&path);
    }
    for path in additions().flat_map(|added| &added.hide).filter_map(place) {
        sandbox.clear_below(&path);
        known_paths::hide(&mut sandbox, &path);
    }
    sandbox
}

/// Hides the files of keys, such as `.env`, in the user's checkout at `folder`.
pub fn hide_key_files(sandbox: &mut Sandbox, folder: &Path) -> Result<(), git::Error> {
    let files = Checkout::open(folder).map(|checkout| checkout.key_files()).transpose()?;
    files.iter().flatten().for_each(|file| sandbox.hide_unless_set(file));
    Ok(())
}

/// Hides the key files in the user's home, in the projects beside the one that `folder` is part of, and in the
/// worktrees of other repositories.
pub fn hide_other_projects_keys(sandbox: &mut Sandbox, home: &Home, settings: &Settings, folder: &Path) {
    let checkout = Checkout::discover(folder);
    let own: Vec<_> = checkout
        .iter()
        // A clone's repository has its own rules. The main checkout of a linked worktree counts as another project.
        .flat_map(|checkout| {
            [checkout.root(), if checkout.is_clone() { checkout.repository() } else { checkout.root() }]
        })
        .chain([folder, home.root()])
        .collect();
    let beside =
        checkout.as_ref().and_then(|checkout| checkout.repository().parent()).filter(|above| above.parent().is_some());
    let users_home = User { variable: &|name| settings.variable(name) }.home();
    let in_projects = key_files(beside.into_iter().chain(users_home.as_deref()), PROJECT_DEPTH);
    let in_projects = in_projects
        .iter()
        .map(|file| sandbox::follow_links(file))
        .filter(|file| !own.iter().any(|own| file.starts_with(own)));

    let workspaces = fs::read_dir(home.workspaces()).into_iter().flatten().flatten();
    let others: Vec<_> = workspaces
        .filter_map(|entry| Checkout::open(&entry.path()))
        .filter(|other| other.is_clone() && checkout.as_ref().is_none_or(|own| own.repository() != other.repository()))
        .collect();
    // The files that were copied there, and no link that an agent made.
    let mut in_worktrees = key_files(others.iter().map(Checkout::root), PROJECT_DEPTH - 1);
    in_worktrees.retain(|file| !file.is_symlink());

    for file in in_projects.chain(in_worktrees) {
        // Nothing new could be made beside a hidden file in a folder that is writable.
        if sandbox.access(&file) == Access::Read {
            sandbox.hide_unless_set(&file);
        }
    }
}

/// What holds an agent's commands on this machine.
#[derive(Clone, Debug, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Enforcement {
    /// The kernel does, less these gaps.
    Sandbox(Vec<&'static str>),
    /// A list of commands that are known to be safe does, for this reason.
    List(&'static str),
    /// Nothing does, for this reason.
    #[strum(serialize = "none")]
    Nothing(&'static str),
}

impl Enforcement {
    pub fn of(agent: &Definition, approvals: Approvals) -> Self {
        if approvals == Approvals::Allow {
            Self::Nothing("its approvals are allow")
        } else if agent.oversight() == Oversight::Unseen {
            Self::Nothing("ekiden does not see this agent's commands")
        } else if !agent.can_be_confined() {
            Self::List("an agent of kind acp runs its commands itself")
        } else {
            sandbox::support().map_or_else(Self::List, Self::Sandbox)
        }
    }

    pub fn is_sandbox(&self) -> bool {
        matches!(self, Self::Sandbox(_))
    }
}

impl fmt::Display for Enforcement {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Sandbox(gaps) if gaps.is_empty() => write!(formatter, "run in the sandbox"),
            Self::Sandbox(gaps) => {
                write!(
                    formatter,
                    "run in the sandbox, though this kernel is too old to stop them from {}",
                    gaps.join(", or ")
                )
            }
            Self::List(why) => write!(formatter, "are held to the list of safe commands, since {why}"),
            Self::Nothing(why) => write!(formatter, "are not confined, since {why}"),
        }
    }
}
