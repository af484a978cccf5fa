//! Makes, shows and removes the folders that runs work in.

mod diff;
mod prepare;
mod publish;
mod removal;
mod save;
mod set_up;
mod worktree;

pub use diff::{Stage, diff};
pub(crate) use prepare::prepare;
pub use publish::publish;
pub(crate) use publish::{publish_at_exit, publish_commit, publish_own, published_in};
pub use removal::{Removal, remove_worktree};
pub(crate) use save::save_users_work;
pub(crate) use set_up::set_up;
pub(crate) use worktree::open_repository;
