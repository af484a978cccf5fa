//! The programs that call ekiden: how each is set up, and what its hook reads and prints.

pub mod codex_hooks;
