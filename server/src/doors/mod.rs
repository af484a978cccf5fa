//! The protocols. A door translates to and from a [`Session`](crate::tools::Session), and decides nothing.

mod dashboard;
pub(crate) mod mcp;
mod rpc;
pub(crate) mod serve;
mod wire;
