//! The commands that a terminal and a chat share. Each turns its words into tool calls, and their replies into text.

// What a command works with.
pub(crate) mod cells;
pub(crate) mod console;
pub(crate) mod flags;
pub(crate) mod output;
pub(crate) mod parsing;
pub(crate) mod progress;
mod style;
pub(crate) mod table;

// The commands.
pub(crate) mod approval;
pub(crate) mod delegate;
mod kanban;
mod memory;
pub(crate) mod runs;
pub(crate) mod shared;
pub(crate) mod slash;
mod spend;
pub(crate) mod status;
