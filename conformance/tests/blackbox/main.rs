//! The promises of ekiden, tried through the real binary. They are one executable, since linking is slow.

mod harness;
