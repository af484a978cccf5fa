//! What a confined program may do in the folder that it works in.

use std::{
    fs,
    path::{Path, PathBuf},
};

use ekiden_adapters::{
    agents::PROJECT_SETTINGS,
    git::Checkout,
    sandbox::{Access, Sandbox, follow_links},
};
use ekiden_schemas::{Home, TaskId};

use crate::{home, process};

/// Hides the home's workspaces, attachments, transcripts and handoffs, but for the folder's own and these cards'.
pub(super) fn hide_other_work(sandbox: &mut Sandbox, home: &Home, folder: &Path, cards: &[TaskId]) {
    for shared in home.shared_folders() {
        sandbox.set(&shared, Access::Hidden);
    }
    for own in cards.iter().map(|card| home.attachments(*card)).chain(home::workspace_of(home, folder)) {
        sandbox.set(&own, Access::Read);
    }
}

/// Adds the folder to a sandbox. `programs` are the folders on `PATH`.
pub(super) fn add(sandbox: &mut Sandbox, home: &Home, folder: &Path, access: Access, programs: &[PathBuf]) {
    let checkout = Checkout::discover(folder);
    let of_repository = checkout
        .iter()
        .flat_map(|checkout| [checkout.repository().to_owned()].into_iter().chain(checkout.users_folders()));
    for users in of_repository.chain([folder.to_owned()]) {
        sandbox.protect(&users);
    }
    if access != Access::Write {
        return sandbox.set(folder, Access::Read);
    }
    sandbox.allow_writes_and_sockets(folder);
    let git_dirs = checkout.as_ref().map(Checkout::git_dirs).unwrap_or_default();
    if let Some(workspace) = home::workspace_of(home, folder) {
        // A `.git` that leads elsewhere was made by an agent.
        for git_dir in git_dirs.iter().filter(|git_dir| git_dir.starts_with(&workspace)) {
            sandbox.set(git_dir, Access::Write);
        }
        return;
    }

    let user_home = follow_links(&std::env::home_dir().unwrap_or_default());
    // A repository of the user's dotfiles is above every folder, and is none of them's own.
    if let Some(checkout) = checkout.filter(|checkout| !user_home.starts_with(checkout.root())) {
        for git_dir in &git_dirs {
            sandbox.set(git_dir, Access::Write);
        }
        for path in checkout.paths_not_needed_to_commit() {
            sandbox.freeze(&path);
        }
    }
    if user_home.starts_with(follow_links(folder)) {
        let entries = fs::read_dir(&user_home).into_iter().flatten().flatten();
        let settings =
            entries.filter(|entry| entry.file_name().as_encoded_bytes().starts_with(b".")).map(|entry| entry.path());
        for path in settings.chain(programs.iter().cloned()).chain([process::binary().to_owned()]) {
            sandbox.keep_from_writing(&path);
        }
    } else {
        // The hook is our own binary, and the user's own agents act on these settings the next time that they start here.
        for path in PROJECT_SETTINGS.iter().map(|name| folder.join(name)).chain([process::binary().to_owned()]) {
            sandbox.freeze(&path);
        }
        sandbox.cover_hidden_below(folder);
    }
}
