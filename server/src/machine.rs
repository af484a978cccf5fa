//! The real machine behind [`Machine`], and the real clock.

use std::{
    cell::RefCell,
    collections::HashMap,
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use ekiden_adapters::{git::Checkout, sandbox::follow_links};
use ekiden_schemas::{BoardName, Timestamp};

use crate::ctx::{Here, Machine, Position};

/// Lasts for one transaction, so that a program installed since the last is found.
#[derive(Default)]
pub(crate) struct ThisMachine {
    programs: RefCell<HashMap<String, bool>>,
    positions: RefCell<HashMap<PathBuf, Option<Position>>>,
}

impl Machine for ThisMachine {
    fn has_program(&self, program: &str) -> bool {
        *self.programs.borrow_mut().entry(program.to_owned()).or_insert_with(|| which::which(program).is_ok())
    }

    fn is_folder(&self, path: &Path) -> bool {
        path.is_dir()
    }

    fn resolve(&self, path: &Path) -> PathBuf {
        follow_links(path)
    }

    fn repository(&self, folder: &Path) -> Option<PathBuf> {
        Checkout::discover(folder).map(|checkout| checkout.repository().to_owned())
    }

    fn position(&self, folder: &Path) -> Option<Position> {
        let look = || {
            let checkout = Checkout::discover(folder)?;
            let (head, branch) = checkout.position().ok()?;
            Some(Position { repository: checkout.repository().to_owned(), head, branch })
        };
        self.positions.borrow_mut().entry(folder.to_owned()).or_insert_with(look).clone()
    }
}

/// Looks for the repository at each call, since one may be made while a server runs.
pub(crate) fn here(folder: Option<&Path>, board: Option<BoardName>) -> Here {
    let checkout = folder.and_then(Checkout::discover);
    Here {
        folder: folder.map(Path::to_owned),
        checkout: checkout.as_ref().map(|checkout| checkout.root().to_owned()),
        repository: checkout.map(|checkout| checkout.repository().to_owned()),
        board,
        usual_board: None,
    }
}

pub(crate) fn now() -> Timestamp {
    Timestamp(jiff::Timestamp::now().as_second())
}

/// How long it is until a second begins.
pub(crate) fn until(at: Timestamp) -> Duration {
    let elapsed = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    Duration::from_secs(at.since(Timestamp(0))).saturating_sub(elapsed)
}
