//! The protocols. A door translates to and from a [`Session`](crate::tools::Session), and decides nothing.

pub(crate) mod acp;
mod dashboard;
pub(crate) mod mcp;
mod rpc;
pub(crate) mod serve;
mod wire;
