//! The protocols. A door translates to and from a [`Session`](crate::tools::Session), and decides nothing.

pub(crate) mod mcp;
