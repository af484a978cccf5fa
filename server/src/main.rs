//! The `ekiden` binary.

fn main() {}
