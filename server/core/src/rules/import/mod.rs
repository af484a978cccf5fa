//! What becomes of cards and runs from another home, or from another program.

pub mod charges;
pub mod consistency;
pub mod sanitise;
pub mod work;
