//! The commands that both a terminal and a chat have, and where each is carried out.

use clap::Subcommand;

use super::{console::Console, delegate, kanban, memory, runs, spend};
use crate::Result;

/// The commands that are also slash commands.
#[derive(Subcommand)]
#[command(defer = true)]
pub(crate) enum SharedCommand {
    /// Work with the board's cards
    #[command(subcommand)]
    Kanban(Box<kanban::Kanban>),
    Delegate(delegate::Delegate),
    Runs(runs::List),
    Logs(runs::Logs),
    Cancel(runs::Cancel),
    Spend(spend::Spend),
    Checkpoint(memory::Checkpoint),
    /// Resume from the last checkpoint, and look through what was saved and decided
    Handoff {
        #[command(subcommand)]
        command: Option<memory::Handoff>,
    },
}

impl SharedCommand {
    pub(crate) fn run(self, console: &mut Console) -> Result<()> {
        match self {
            Self::Kanban(kanban) => kanban.run(console),
            Self::Delegate(delegate) => delegate.run(console),
            Self::Runs(list) => list.run(console),
            Self::Logs(logs) => logs.run(console),
            Self::Cancel(cancel) => cancel.run(console),
            Self::Spend(spend) => spend.run(console),
            Self::Checkpoint(checkpoint) => checkpoint.run(console),
            Self::Handoff { command } => command.unwrap_or_default().run(console),
        }
    }
}
