//! Draws up the limits of a run's commands. They are kept in a file, from which [`confine`] and the hook read them.

mod caches;
mod confine;
mod folder;
mod users_files;

use std::{
    fs, io,
    path::{Path, PathBuf},
    time::SystemTime,
};

use ekiden_adapters::{
    agents::{Definition, WrapperParts, Wrappers},
    git::Checkout,
    sandbox::{
        self, Access, Sandbox, follow_links,
        known_paths::{self, User},
    },
    secrets::is_secret,
};
use ekiden_schemas::{Code, Home, Refusal, RunId, protocol::Workspace};
use serde::{Deserialize, Serialize};

use super::{process, run::Run};
use crate::{
    Result, enforcement,
    environment::{self, Variables, text},
    home,
};

pub(crate) use caches::set_aside_edited_dependencies;
pub use confine::{has_mounts, intercept};

/// Files that an agent puts into its prompt unasked, with no tool call.
const INSTRUCTIONS: [&str; 8] = [
    "AGENTS.md",
    "AGENTS.override.md",
    "CLAUDE.md",
    "CLAUDE.local.md",
    ".claude/CLAUDE.md",
    "HERMES.md",
    ".hermes.md",
    ".cursorrules",
];

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Limits {
    /// Where the program is started.
    folder: PathBuf,
    pub(crate) sandbox: Sandbox,
    /// Whether the sandbox has covers, and commands find the real files in their place.
    pub(crate) lacks_covers: bool,
    /// The variables that a command gets, over those that its agent hands down.
    pub(crate) env: Variables,
    /// The variables of the agent's login. A command gets none of them, and nothing else that looks like a key.
    withheld: Vec<String>,
    /// The agent's own `PATH`. What it has added to that, such as its search tool, stays on a command's.
    agent_path: Vec<PathBuf>,
}

impl Limits {
    /// The limits of a program that works in `folder` with these variables.
    pub(crate) fn new(run: &Run, folder: &Path, access: Access, env: Variables) -> Result<Self> {
        let sandbox = enforcement::base_sandbox(&run.home, &run.settings, Some(&run.board));
        let mut limits = Self { folder: folder.to_owned(), sandbox, env, ..Self::default() };
        if let Some(cards) = &run.private_cards {
            folder::hide_other_work(&mut limits.sandbox, &run.home, folder, cards);
        }
        folder::add(&mut limits.sandbox, &run.home, folder, access, &environment::path_of(&limits.env));
        if let Some(socket) = limits.env.get("SSH_AUTH_SOCK").map(Path::new).filter(|socket| socket.is_absolute()) {
            limits.sandbox.allow_writes_and_sockets(socket);
        }
        // A worktree gets the user's keys only by `.worktreeinclude`.
        let mut users_folders = Checkout::clone_around(folder).map(|clone| clone.users_folders()).unwrap_or_default();
        users_folders.dedup();
        for users in users_folders.iter().filter(|users| !home::has_workspace(&run.home, users)) {
            enforcement::hide_key_files(&mut limits.sandbox, users)?;
        }
        enforcement::hide_other_projects_keys(&mut limits.sandbox, &run.home, &run.settings, folder);
        Ok(limits)
    }

    /// The limits of an agent's commands, given the variables of its own that it is started with.
    pub(crate) fn of_agent(
        run: &Run,
        definition: &Definition,
        workspace: &Workspace,
        access: Access,
        own: &Variables,
    ) -> Result<Self> {
        let folder = workspace.path();
        let work_folder = workspace.work_folder();
        let mut withheld = definition.login_variables();
        withheld.retain(|name| !known_paths::AGENT_FOLDERS.contains(&name.as_str()));
        let mut env = environment::common(run, folder);
        env.extend(own.clone().into_iter().filter(|(name, value)| !withheld.contains(name) && !is_secret(name, value)));
        let agent_path = environment::path_of(&env);
        env.extend(environment::of_board(run));
        environment::prefer_worktree(&mut env, &run.home, &work_folder);

        let mut limits =
            Self { withheld, agent_path, folder: work_folder.clone(), ..Self::new(run, folder, access, env)? };
        if !home::has_workspace(&run.home, folder) {
            users_files::freeze_unsaved(&mut limits.sandbox, run);
            users_files::cover_keys(&mut limits.sandbox, run, folder)?;
            limits.lacks_covers = limits.sandbox.covered().next().is_some() && !(run.is_confined && has_mounts());
        }
        for login_folder in known_paths::AGENT_FOLDERS.iter().filter_map(|name| own.get(*name)) {
            known_paths::hide_agent_folder(&mut limits.sandbox, Path::new(login_folder));
        }
        let variable = |name: &str| own.get(name).cloned().or_else(|| run.settings.variable(name));
        User { variable: &variable }.show_claudes_outputs(&mut limits.sandbox, &work_folder);
        Ok(limits)
    }

    /// Saves the limits of a run's agent, for the hook to judge its tools by.
    pub(crate) fn save(&self, home: &Home, run: RunId) -> Result<()> {
        self.write(home, &agent_file(home, run))
    }

    pub(crate) fn load(home: &Home, run: RunId) -> Result<Self> {
        Self::read(&agent_file(home, run)).map_err(|error| unusable(home, &error))
    }

    /// Writes the wrappers by which the run's agent starts its commands within these limits, and gives the agent what it
    /// needs of them.
    pub(crate) fn wrap_agent(&mut self, run: &Run, env: &mut Variables) -> Result<Wrappers> {
        let (home, id) = (&run.home, run.id);
        caches::add(self, run).map_err(|error| unusable(home, &error))?;
        let find = |program: &str| which::which_in(program, env.get("PATH"), "/").ok();
        let bash = find("bash").ok_or_else(|| {
            Code::Unavailable.because("Confined commands are run by bash, which is not on PATH.").next("Install it.")
        })?;
        let (wrappers, file) = (wrappers(home, id), text(&agent_file(home, id)));
        let command = |role: &str| [text(process::binary()), role.to_owned(), file.clone()];
        let parts = WrapperParts {
            confine: &command(confine::PROGRAM),
            confine_line: &[&command(confine::LINE)[..], &[text(&bash)]].concat(),
            bash: &bash,
            git: find("git"),
            path: self.env.get("PATH").map_or("", String::as_str),
        };
        wrappers.write(&parts).map_err(|error| unusable(home, &error))?;
        self.sandbox.set(wrappers.folder(), Access::Read);
        self.agent_path.extend([wrappers.programs(), wrappers.shell_folder()]);
        self.env.insert("SHELL".to_owned(), text(&bash));

        let path = [wrappers.programs()]
            .into_iter()
            .chain(environment::path_of(env).into_iter().filter(|folder| folder.is_absolute()));
        env.insert("PATH".to_owned(), environment::joined(path));
        // An agent and its shell pass the working folder and the output through files there.
        env.extend(
            ["SHELL", "TMPDIR"].iter().filter_map(|name| Some(((*name).to_owned(), self.env.get(*name)?.clone()))),
        );
        Ok(wrappers)
    }

    /// The command line that runs `command` within these limits.
    pub(crate) fn wrap_command(mut self, run: &Run, command: Vec<String>) -> Result<Vec<String>> {
        let home = &run.home;
        sandbox::support().map_err(|why| {
            Code::Unavailable.because(format!("It would run code that a confined agent wrote, and {why}."))
        })?;
        caches::add(&mut self, run).map_err(|error| unusable(home, &error))?;
        let file = home.sandbox(run.id).join("command.json");
        self.write(home, &file)?;
        Ok([vec![text(process::binary()), confine::PROGRAM.to_owned(), text(&file)], command].concat())
    }

    /// A file of instructions in the folder that is a link to something hidden.
    pub(crate) fn leaking_instructions(&self) -> Option<PathBuf> {
        let leaks = |file: &PathBuf| file.is_symlink() && self.sandbox.access(&follow_links(file)) == Access::Hidden;
        let top = Checkout::discover(&self.folder).filter(Checkout::is_clone);
        let top = top.as_ref().map_or(&*self.folder, Checkout::root);
        let folders = [self.folder.as_path(), top];
        folders.iter().flat_map(|folder| INSTRUCTIONS.map(|name| folder.join(name))).find(leaks)
    }

    fn write(&self, home: &Home, file: &Path) -> Result<()> {
        let write = || {
            home::make_private(file.parent().unwrap_or(file)).and_then(|()| fs::write(file, serde_json::to_vec(self)?))
        };
        write().map_err(|error| unusable(home, &error))
    }

    fn read(file: &Path) -> io::Result<Self> {
        Ok(serde_json::from_slice(&fs::read(file)?)?)
    }
}

/// Saves the list of the user's work in a folder of theirs, for the hook. A wholly untracked or ignored folder is one entry.
pub(crate) fn save_users_work_list(home: &Home, run: RunId, folder: &Path) -> Result<()> {
    let paths = match Checkout::discover(folder) {
        Some(checkout) => checkout.unrecoverable()?.iter().map(|name| checkout.root().join(name)).collect(),
        None => vec![follow_links(folder)],
    };
    let json = serde_json::to_vec::<Vec<PathBuf>>(&paths).map_err(io::Error::from);
    json.and_then(|json| fs::write(users_work_file(home, run), json)).map_err(|error| unusable(home, &error))
}

/// That list, and when it was made.
pub(crate) fn load_users_work_list(home: &Home, run: RunId) -> Result<(Vec<PathBuf>, SystemTime)> {
    let file = users_work_file(home, run);
    let read = || io::Result::Ok((serde_json::from_slice(&fs::read(&file)?)?, file.metadata()?.modified()?));
    read().map_err(|error| unusable(home, &error))
}

fn users_work_file(home: &Home, run: RunId) -> PathBuf {
    home.sandbox(run).join("users-work.json")
}

pub(crate) fn wrappers(home: &Home, run: RunId) -> Wrappers {
    Wrappers::at(home.sandbox(run).join("wrappers"))
}

/// Removes a run's limits and its temporary folder, once its processes are gone.
pub(crate) fn clean_up(home: &Home, run: RunId) {
    if let Some(error) =
        fs::remove_dir_all(home.sandbox(run)).err().filter(|error| error.kind() != io::ErrorKind::NotFound)
    {
        tracing::warn!(%error, %run, "a run's temporary folder stays");
    }
}

fn agent_file(home: &Home, run: RunId) -> PathBuf {
    home.sandbox(run).join("agent.json")
}

fn unusable(home: &Home, error: &io::Error) -> Refusal {
    let folder = home.sandboxes();
    Code::Unavailable
        .because(format!("The run's limits in {} cannot be used: {error}.", folder.display()))
        .next("Check the home's disk.")
}
