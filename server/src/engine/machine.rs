//! The real machine behind [`Machine`], and the real clock.

use std::{
    cell::RefCell,
    collections::HashMap,
    net::{Ipv4Addr, TcpListener},
    ops::Range,
    path::{Path, PathBuf},
    sync::{
        LazyLock,
        atomic::{AtomicI64, Ordering},
    },
    time::{Duration, SystemTime},
};

use ekiden_adapters::{
    agents::{self, Definition, Oversight},
    git::{self, Checkout},
    sandbox::follow_links,
};
use ekiden_core::rules::context::{Agent, Location, Machine, Position, Preset};
use ekiden_schemas::{BoardName, Code, Commit, Timestamp, config};

use jiff::tz::TimeZone;

use super::{Engine, Scope, connection, files::shared_name};
use crate::Result;

/// Lasts for one transaction, so that a program installed since the last is found.
#[derive(Default)]
pub(crate) struct ThisMachine<'e> {
    engine: Option<&'e Engine>,
    scope: Option<&'e Scope>,
    programs: RefCell<HashMap<String, bool>>,
    checkouts: RefCell<HashMap<PathBuf, Option<Checkout>>>,
    positions: RefCell<HashMap<PathBuf, Option<Position>>>,
    branch_tips: RefCell<HashMap<PathBuf, Vec<Commit>>>,
}

impl<'e> ThisMachine<'e> {
    pub(super) fn of(engine: &'e Engine, scope: &'e Scope) -> Self {
        Self { engine: Some(engine), scope: Some(scope), ..Self::default() }
    }

    fn checkout(&self, folder: &Path) -> Option<Checkout> {
        if let Some(Scope { checkout: Some(callers), location, .. }) = self.scope
            && (folder == callers.root() || location.folder.as_deref() == Some(folder))
        {
            return Some(callers.clone());
        }
        self.checkouts.borrow_mut().entry(folder.to_owned()).or_insert_with(|| Checkout::discover(folder)).clone()
    }
}

impl Machine for ThisMachine<'_> {
    fn has_program(&self, program: &str) -> bool {
        *self.programs.borrow_mut().entry(program.to_owned()).or_insert_with(|| which::which(program).is_ok())
    }

    fn is_folder(&self, path: &Path) -> bool {
        path.is_dir()
    }

    fn resolve(&self, path: &Path) -> PathBuf {
        let callers_root = self.scope.and_then(|scope| scope.checkout.as_ref()).map(Checkout::root);
        callers_root.filter(|root| *root == path).map_or_else(|| follow_links(path), Path::to_owned)
    }

    fn repository(&self, folder: &Path) -> Option<PathBuf> {
        self.checkout(folder).map(|checkout| checkout.repository().to_owned())
    }

    fn position(&self, folder: &Path) -> Option<Position> {
        let look = || {
            let checkout = self.checkout(folder)?;
            let git::Position { head, branch } = checkout.position().ok()?;
            Some(Position {
                repository: checkout.repository().to_owned(),
                root: checkout.root().to_owned(),
                head,
                branch,
            })
        };
        self.positions.borrow_mut().entry(folder.to_owned()).or_insert_with(look).clone()
    }

    fn exists(&self, path: &Path) -> bool {
        path.symlink_metadata().is_ok()
    }

    fn tip(&self, repository: &Path, branch: &str) -> Option<Commit> {
        Checkout::open(repository)?.tip(branch).ok()?
    }

    fn branch_tips(&self, folder: &Path) -> Vec<Commit> {
        let read = || self.checkout(folder).map(|checkout| checkout.branch_tips()).unwrap_or_default();
        self.branch_tips.borrow_mut().entry(folder.to_owned()).or_insert_with(read).clone()
    }

    fn are_ports_free(&self, mut ports: Range<u16>) -> bool {
        ports.all(|port| TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_ok())
    }

    fn is_locked(&self, file: &Path) -> bool {
        match self.engine.and_then(|engine| Some((engine.shared.as_ref()?, &engine.home))) {
            // In doubt, what is another's stays so.
            Some((shared, home)) => shared.is_taken(&shared_name(home, file)).unwrap_or(true),
            None => connection::is_locked(file),
        }
    }

    fn time_zone(&self) -> TimeZone {
        TimeZone::system()
    }

    fn presets(&self) -> &[Preset] {
        static PRESETS: LazyLock<Vec<Preset>> =
            LazyLock::new(|| agents::Preset::ALL.iter().copied().map(describe).collect());
        &PRESETS
    }

    fn agent(&self, name: &str, entry: Option<&config::Agent>) -> Result<Agent> {
        let definition =
            Definition::resolve(name, entry).map_err(|fault| Code::Unavailable.because(fault.to_string()))?;
        Ok(Agent {
            preset: definition.preset().map(describe),
            program: definition.program().map(str::to_owned),
            is_command: definition.is_command(),
            is_opaque: definition.oversight() == Oversight::Unseen,
            can_be_confined: definition.can_be_confined(),
            keeps_conversation: definition.continues(),
            has_our_tools: definition.has_our_tools(),
            speaks_acp: definition.speaks_acp(),
        })
    }
}

fn describe(preset: agents::Preset) -> Preset {
    Preset {
        name: preset.to_string(),
        vendor: preset.vendor().map(|vendor| vendor.to_string()),
        install_command: preset.install(),
        over_acp: preset.over_acp().map(|adapter| adapter.to_string()),
        takes_provider: preset == agents::Preset::Hermes,
        forgets_news: preset == agents::Preset::Hermes,
    }
}

/// Looks for the repository at each call, since one may be made while a server runs.
pub(crate) fn locate(folder: Option<&Path>, board: Option<BoardName>) -> Location {
    let mut location = Location { folder: folder.map(Path::to_owned), board, ..Location::default() };
    find_checkout(&mut location);
    location
}

/// Gives the checkout that holds a location's folder, and notes it there.
pub(crate) fn find_checkout(location: &mut Location) -> Option<Checkout> {
    let checkout = Checkout::discover(location.folder.as_ref()?)?;
    location.checkout = Some(checkout.root().to_owned());
    location.repository = Some(checkout.repository().to_owned());
    Some(checkout)
}

/// By how many milliseconds the clock of a shared store was last seen to be ahead of this machine's.
static CLOCK_OFFSET: AtomicI64 = AtomicI64::new(0);

fn milliseconds(time: SystemTime) -> i64 {
    jiff::Timestamp::try_from(time).unwrap_or_default().as_millisecond()
}

fn now_in_milliseconds() -> i64 {
    milliseconds(SystemTime::now()) + CLOCK_OFFSET.load(Ordering::Relaxed)
}

/// Has this process keep time by a shared store's clock, which has just said this. Gives its second.
pub(super) fn follow_clock(shared_time: SystemTime) -> Timestamp {
    CLOCK_OFFSET.store(milliseconds(shared_time) - milliseconds(SystemTime::now()), Ordering::Relaxed);
    Timestamp(milliseconds(shared_time) / 1000)
}

pub(crate) fn now() -> Timestamp {
    Timestamp(now_in_milliseconds() / 1000)
}

/// How long it is until a second begins.
pub(crate) fn until(at: Timestamp) -> Duration {
    let elapsed = Duration::from_millis(now_in_milliseconds().try_into().unwrap_or_default());
    Duration::from_secs(at.since(Timestamp(0))).saturating_sub(elapsed)
}
