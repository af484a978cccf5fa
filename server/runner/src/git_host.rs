//! Tells the git adapter which home this process works for, and so how its calls are confined.

use std::{
    path::{Path, PathBuf},
    sync::{Arc, Mutex, PoisonError},
};

use ekiden_adapters::{
    git,
    sandbox::{Sandbox, follow_links},
};
use ekiden_schemas::{BoardName, Home};

use crate::{
    enforcement,
    settings::{self, Settings},
};

struct GitHost {
    home: Home,
    board: Option<BoardName>,
    root: PathBuf,
    workspaces: PathBuf,
    settings: settings::Cache,
    /// The last sandbox, with the settings that it was drawn up from.
    sandbox: Mutex<Option<(Arc<Settings>, Sandbox)>>,
}

/// From now on, git runs in this home's sandbox, with the paths that `board` adds. No config is read until it does.
pub fn set(home: &Home, board: Option<BoardName>) {
    git::set_host(Arc::new(GitHost {
        home: home.clone(),
        board,
        root: follow_links(home.root()),
        workspaces: follow_links(&home.workspaces()),
        settings: settings::Cache::default(),
        sandbox: Mutex::default(),
    }));
}

impl GitHost {
    fn settings(&self) -> Arc<Settings> {
        self.settings.last_good(&self.home).unwrap_or_else(|_| Arc::new(Settings::strictest(&self.home)))
    }
}

impl git::Host for GitHost {
    fn home(&self) -> &Path {
        &self.root
    }

    fn workspaces(&self) -> &Path {
        &self.workspaces
    }

    fn sandbox(&self) -> Sandbox {
        let settings = self.settings();
        let mut cached = self.sandbox.lock().unwrap_or_else(PoisonError::into_inner);
        cached.take_if(|(known, _)| !Arc::ptr_eq(known, &settings));
        let draw_up = || (settings.clone(), enforcement::base_sandbox(&self.home, &settings, self.board.as_ref()));
        cached.get_or_insert_with(draw_up).1.clone()
    }

    fn secrets(&self) -> Vec<String> {
        self.settings().mask().secrets().to_vec()
    }
}
