//! Gives confined programs a temporary folder, and the caches and settings that package managers need.

use std::{fs, io, os::unix::fs::symlink, path::Path};

use ekiden_adapters::{
    cargo_cache,
    git::Checkout,
    sandbox::{Access, follow_links, known_paths::User},
};

use super::Limits;
use crate::{
    environment::{self, text},
    home,
    run::Run,
};

/// These caches hold programs that the user would later run, so confined commands have their own in the home.
const SEPARATE: [(&str, &str); 6] = [
    ("npm_config_cache", "npm"),
    ("PNPM_HOME", "pnpm"),
    ("COREPACK_HOME", "corepack"),
    ("PRE_COMMIT_HOME", "pre-commit"),
    ("UV_TOOL_DIR", "uv-tools"),
    ("VIRTUALENV_OVERRIDE_APP_DATA", "virtualenv"),
];

pub(super) fn add(limits: &mut Limits, run: &Run) -> io::Result<()> {
    let Limits { folder, sandbox, env, .. } = limits;
    let (home, variable) = (&run.home, |name: &str| run.settings.variable(name));
    let (user, own) = (User { variable: &variable }, home.sandbox(run.id));
    let mut set = |name: &str, path: &Path| env.insert(name.to_owned(), text(path));

    let (temporary, caches) = (own.join("tmp"), home.caches());
    for folder in [&temporary, &caches.join("npm")] {
        home::make_private(folder)?;
    }
    sandbox.allow_writes_and_sockets(&temporary);
    set("TMPDIR", &temporary);
    set("XDG_RUNTIME_DIR", &temporary);

    user.add_caches(sandbox);
    sandbox.set(&caches, Access::Write);
    for (name, folder) in SEPARATE {
        set(name, &caches.join(folder));
    }
    if user.resolve_path("XDG_DATA_HOME/uv/python").is_some_and(|pythons| !pythons.exists()) {
        set("UV_PYTHON_INSTALL_DIR", &caches.join("uv-python"));
    }
    if let Some(packages) = user.resolve_path("~/.npm/_cacache").filter(|packages| packages.is_dir()) {
        // An earlier run has usually made the link.
        symlink(packages, caches.join("npm/_cacache")).ok();
    }
    let top = Checkout::discover(folder).map_or_else(|| follow_links(folder), |checkout| checkout.root().to_owned());
    // pnpm would put its store in the checkout. npm warns of this variable, so only a project of pnpm's gets it.
    if let Some(store) = user.resolve_path("PNPM_HOME/store").filter(|_| top.join("pnpm-lock.yaml").exists()) {
        set("npm_config_store_dir", &store);
        set("pnpm_config_store_dir", &store);
    }

    for (number, (file, settings)) in user.settings_without_logins().into_iter().enumerate() {
        if sandbox.access(&follow_links(&file)) == Access::Hidden {
            let copy = own.join(format!("settings-{number}"));
            fs::write(&copy, settings)?;
            sandbox.replace(&file, &copy);
            // This works where nothing can be mounted, too.
            if Some(&file) == user.resolve_path("NPM_CONFIG_USERCONFIG").as_ref() {
                set("NPM_CONFIG_USERCONFIG", &copy);
                set("npm_config_userconfig", &copy);
            }
        }
    }
    // No hard link leads from a cache into a workspace.
    env.insert("UV_LINK_MODE".to_owned(), "copy".to_owned());
    if sandbox.access(&top) != Access::Write {
        // Cargo builds at the top of the checkout.
        env.entry("CARGO_TARGET_DIR".to_owned()).or_insert_with(|| text(&temporary.join("target")));
    }
    Ok(())
}

/// Keeps a dependency that an agent has edited in its cache from any later build of the project in `folder`.
pub(crate) fn set_aside_edited_dependencies(run: &Run, folder: &Path) -> io::Result<()> {
    let of_board = environment::of_board(run);
    let variable = |name: &str| of_board.get(name).cloned().or_else(|| run.settings.variable(name));
    for aside in cargo_cache::set_aside_edited(User { variable: &variable }, folder)? {
        let aside = aside.display();
        run.transcribe(&format!("[ekiden] A dependency was edited in Cargo's cache. It is moved to {aside}.\n"));
    }
    Ok(())
}
