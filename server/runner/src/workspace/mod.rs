//! Makes, shows and removes the folders that runs work in.

mod diff;
pub(crate) mod exchange;
pub(crate) mod ignored;
mod prepare;
mod publish;
mod removal;
mod save;
mod set_up;
mod teardown;
pub(crate) mod warm;
mod worktree;

pub use diff::{Stage, diff, diff_from_remote};
pub use ignored::forbidden_ignored_files;
pub(crate) use prepare::prepare;
pub use publish::publish;
pub(crate) use publish::{other_branch, publish_at_exit, publish_own, publish_work};
pub use removal::{Finished, Removal, Removed};
pub(crate) use save::save_users_work;
pub(crate) use set_up::{Purpose, set_up, set_up_again};
pub(crate) use teardown::tear_down_all;
pub use teardown::tear_down_skipped;
pub use warm::{remove_warm_folder, warm_folders};
pub(crate) use worktree::open_repository;
