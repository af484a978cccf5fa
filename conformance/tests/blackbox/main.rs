//! The promises of ekiden, tried through the real binary. They are one executable, since linking is slow.

mod callers;
mod cards;
mod claims;
mod delegation;
mod harness;
mod home;
mod memory;
mod notify;
mod replies;
mod threads;
