//! Git, through the `git` program. Every call blocks.
//!
//! Everything starts from a [`Checkout`]. Each call on a repository is confined. None runs its hooks or fsmonitor, or
//! prompts. Only a partial clone, LFS, [`Checkout::is_surely_pushed`], an [`Origin`] and a [`Remote`] reach the network.
//!
//! A worktree of ours is a *clone*: it has a git folder of its own, which borrows the user's objects. An agent can write
//! all of it, so what is trusted about it is kept in a record outside, its commits reach the user's repository only
//! through [`Checkout::publish`], and questions about history are put to that repository.

mod build_output;
mod changes;
mod clone;
mod command;
mod config;
mod confine;
mod discover;
mod error;
mod exchange;
mod files;
mod history;
mod ignored;
mod include;
mod key_files;
mod land;
mod lfs;
mod linked;
mod merge;
mod origin;
mod publish;
mod record;
mod refs;
mod relocate;
mod remotes;
mod removal;
pub mod saves;
mod search;
mod secret_scan;
mod signing;
mod state;
mod submodules;
#[cfg(test)]
mod tests;
mod trial;
mod work;
mod worktree;

pub use changes::Patch;
pub(crate) use command::{read_all, run_within};
pub use confine::{Host, set_host};
pub(crate) use confine::{find_program_outside, isolate};
pub use discover::{Checkout, is_in_workspace};
use ekiden_schemas::Commit;
pub use error::Error;
pub use exchange::{ExchangeError, Remote, RemoteRefs};
pub use history::OwnCommits;
pub use land::FastForward;
pub use merge::Unmerged;
pub use origin::Origin;
pub use publish::Publication;
pub use record::OwedTeardown;
pub use relocate::follow_repository;
pub use removal::Obstacle;
pub use state::{NewCommits, Position, State};
pub use work::{Added, Landing};

type Result<T> = std::result::Result<T, Error>;
