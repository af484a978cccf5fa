//! The one registry of tools. Every door, the schema files and the tool reference come from it.
//!
//! A door makes a [`Session`] for its caller, and passes it names and arguments.

mod admin;
mod arguments;
mod call;
mod delegation;
pub(crate) mod files;
mod kanban;
mod memory;
#[cfg(test)]
pub(crate) mod published;
mod registry;
mod renewal;
mod reply;
mod schema;
mod session;
mod source;
mod turns;

pub(crate) use registry::{Group, TOOLS, Tool};
pub(crate) use reply::Reply;
pub(crate) use schema::is_listed;
pub(crate) use session::{Local, Session};
pub(crate) use turns::{Turn, Turns};
