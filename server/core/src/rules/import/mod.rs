//! What becomes of cards and runs from another home, or from another program.

pub mod consistency;
pub mod sanitise;
