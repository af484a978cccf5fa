//! The same work for Hermes Agent's Kanban, through `hermes.py`.

use std::{
    collections::BTreeMap,
    path::{self, Path, PathBuf},
    process::Command,
};

use ekiden_conformance::World;

use crate::{client::Client, seed::BODY, table::Samples, writers::Tally};

/// A Hermes board in a scratch home. It needs no model and no network.
pub(crate) struct Hermes {
    world: World,
    python: PathBuf,
    card: String,
}

impl Hermes {
    pub(crate) fn seeded(world: World, python: &Path, cards: usize) -> Self {
        let mut hermes = Self { world, python: path::absolute(python).unwrap(), card: String::new() };
        hermes.card = serde_json::from_str(&hermes.script("seed", &cards).read_line()).unwrap();
        hermes
    }

    /// The times of each tool's handler, called in its own process.
    pub(crate) fn calls(&self, samples: u32) -> BTreeMap<String, Samples> {
        serde_json::from_str(&self.script("calls", &samples).read_line()).unwrap()
    }

    /// A writer that has loaded Hermes, and waits for [`write`].
    pub(crate) fn writer(&self, rounds: u32) -> Client {
        let mut writer = self.script("write", &rounds);
        writer.read_line();
        writer
    }

    pub(crate) fn show(&self) -> Command {
        let mut command = self.command(&self.python.with_file_name("hermes"));
        command.args(["kanban", "show", &self.card]);
        command
    }

    fn script(&self, job: &str, count: &impl ToString) -> Client {
        Client::spawn(self.command(&self.python).args(["-c", include_str!("hermes.py"), job, &count.to_string(), BODY]))
    }

    fn command(&self, program: &Path) -> Command {
        let mut command = self.world.command(program);
        command.env("HERMES_HOME", self.world.user().join(".hermes")).env("HERMES_BIN", "false");
        command
    }
}

/// Lets a writer go, and waits for its tally.
pub(crate) fn write(writer: &mut Client) -> Tally {
    writer.write_line("go".to_owned());
    serde_json::from_str(&writer.read_line()).unwrap()
}
