//! The environment of whatever a run starts.

use std::{
    collections::BTreeMap,
    ffi::OsString,
    path::{Path, PathBuf},
};

use ekiden_adapters::{
    agents::{self, Definition},
    environment::is_passed,
    git::Checkout,
    projects::VIRTUALENV,
    sandbox::follow_links,
};
use ekiden_schemas::Home;

use super::{process, run::Run};
use crate::{home, settings::Settings};

pub type Variables = BTreeMap<String, String>;

/// The variables on the allow-list, from the home's `.env`, else from our own environment.
pub fn inherited(settings: &Settings) -> Variables {
    let ours = std::env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
    ours.chain(settings.dotenv.clone()).filter(|(name, _)| is_passed(name)).collect()
}

/// What an agent gets beside the [common](common) variables. Whichever process starts it, it works on the account that
/// was in use where its work was asked for.
pub fn of_agent(definition: &Definition, settings: &Settings, account: &Variables) -> Variables {
    let chosen = |name: &str| account.get(name).filter(|_| agents::chooses_account(name)).cloned();
    let inherited = |name: &str| chosen(name).or_else(|| std::env::var(name).ok());
    definition.environment(|name| settings.dotenv.get(name).cloned(), inherited)
}

/// The variables that the run's board adds.
pub(crate) fn of_board(run: &Run) -> Variables {
    let Some(board) = run.settings.config.boards.get(&run.board) else { return Variables::new() };
    let passed = board.pass_env.iter().filter_map(|name| Some((name.clone(), run.settings.variable(name)?)));
    passed.chain(board.env.clone()).collect()
}

/// What a check, a set-up or a confined agent's command is given.
pub(crate) fn of_commands(run: &Run, folder: &Path) -> Variables {
    common(run, folder).into_iter().chain(of_board(run)).collect()
}

/// Takes off `PATH` each folder in which a confined agent may have put a program, such as the virtualenv of a checkout
/// that a child has worked in.
pub(crate) fn drop_edited_programs(env: &mut Variables, home: &Home, edited_folders: &[PathBuf]) {
    let user_home = follow_links(&std::env::home_dir().unwrap_or_default());
    let may_be_edited = |programs: &PathBuf| {
        // An agent that works in the user's home folder, or above it, can write to no folder of programs.
        let is_within = |edited: &PathBuf| follow_links(programs).starts_with(edited) && !user_home.starts_with(edited);
        home::has_workspace(home, programs) || edited_folders.iter().any(is_within)
    };
    let kept = path_of(env).into_iter().filter(|programs| programs.is_absolute() && !may_be_edited(programs));
    env.insert("PATH".to_owned(), joined(kept));
}

/// What every program of a run is given.
pub(crate) fn common(run: &Run, folder: &Path) -> Variables {
    let home = &run.home;
    let mut env = inherited(&run.settings);
    let mut set = |name: &str, value: String| env.insert(name.to_owned(), value);
    set("EKIDEN_HOME", text(home.root()));
    set("EKIDEN_RUN", run.id.to_string());
    set("EKIDEN_BIN", text(process::binary()));
    // The home may lie in a repository of the user's dotfiles.
    set("GIT_CEILING_DIRECTORIES", joined([home.workspaces(), home.sandboxes()]));
    if Checkout::discover(folder).is_some_and(|checkout| checkout.is_clone()) {
        // Otherwise `git fetch` fails on the copy of a branch that the user has since deleted and pruned.
        set("GIT_REF_PARANOIA", "0".to_owned());
    }
    if let Some(card) = run.card {
        set("EKIDEN_TASK", card.to_string());
        set("EKIDEN_WORKSPACE", text(folder));
    }
    env.extend(of_slot(home, run.slot_number));
    env
}

/// What lets the programs of one run keep their ports and databases apart from another's.
pub(crate) fn of_slot(home: &Home, slot_number: Option<u16>) -> Variables {
    let Some(number) = slot_number else { return Variables::new() };
    let variables = [("EKIDEN_SLOT", number), ("EKIDEN_PORT", home.ports(number).start)];
    variables.into_iter().map(|(name, value)| (name.to_owned(), value.to_string())).collect()
}

/// In a worktree, puts its own programs in place of the user's virtualenv and of those in their checkout. Either would
/// run the user's code, where the worktree's is meant.
pub(crate) fn prefer_worktree(env: &mut Variables, home: &Home, folder: &Path) {
    let Some(worktree) = Checkout::discover(folder).filter(|_| home::has_workspace(home, folder)) else { return };
    let is_users_own = |programs: &PathBuf| {
        let is_in_checkout = Checkout::discover(programs).is_some_and(|found| {
            found.repository() == worktree.repository() && Some(found.root()) != std::env::home_dir().as_deref()
        });
        is_in_checkout || programs.parent().is_some_and(|above| above.join("pyvenv.cfg").is_file())
    };
    let usual = path_of(env).into_iter().filter(|programs| programs.is_absolute() && !is_users_own(programs));
    let mut places = vec![follow_links(folder), worktree.root().to_owned()];
    places.dedup();
    let own = places.iter().flat_map(|place| [place.join(VIRTUALENV).join("bin"), place.join("node_modules/.bin")]);
    env.insert("PATH".to_owned(), joined(own.chain(usual)));
    env.remove("VIRTUAL_ENV");
    env.insert("POETRY_VIRTUALENVS_IN_PROJECT".to_owned(), "true".to_owned());
}

pub(crate) fn path_of(env: &Variables) -> Vec<PathBuf> {
    env.get("PATH").map(|path| std::env::split_paths(path).collect()).unwrap_or_default()
}

/// Folders as the value of a variable such as `PATH`, less any whose name cannot be told from a separator.
pub(crate) fn joined(folders: impl IntoIterator<Item = PathBuf>) -> String {
    let folders = folders.into_iter().map(|folder| text(&folder)).filter(|folder| !folder.contains(':'));
    folders.collect::<Vec<_>>().join(":")
}

pub(crate) fn text(path: &Path) -> String {
    path.to_string_lossy().into_owned()
}

pub(crate) fn for_program(env: Variables) -> Vec<(OsString, OsString)> {
    env.into_iter().map(|(name, value)| (name.into(), value.into())).collect()
}
