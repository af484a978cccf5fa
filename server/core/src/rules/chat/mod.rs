//! A board in a chat: what is posted there, and what its messages and buttons do. The same for every service.
//!
//! A message is marked as read in the transaction that acts on it, and an event's posts are stored in the one that moves
//! the cursor past it. So nothing is done twice or skipped, wherever a bridge is killed.

mod asks;
pub mod incoming;
mod mirror;
pub mod outbox;
mod split;
pub mod state;
