//! The promises of ekiden, tried through the real binary. They are one executable, since linking is slow.

mod acp;
mod callers;
mod cards;
mod claims;
mod clients;
mod command_line;
mod crash;
mod delegation;
mod dispatch;
mod doors;
mod gate;
mod harness;
mod home;
mod landing;
mod mcp;
mod memory;
mod moving;
mod notify;
mod recovery;
mod replies;
mod review;
mod serve;
mod threads;
mod tokens;
mod workspaces;
