//! The board's rules: cards, links, claims, the done gate, review, landing and threads.

pub(crate) mod attachments;
pub(crate) mod boards;
pub(crate) mod brief;
pub(crate) mod claims;
pub(crate) mod complete;
pub(crate) mod create;
pub(crate) mod edit;
pub(crate) mod fields;
pub(crate) mod flow;
pub(crate) mod gate;
pub(crate) mod landing;
mod message;
pub(crate) mod overview;
pub(crate) mod paths;
pub(crate) mod record;
pub(crate) mod retention;
pub(crate) mod review;
pub(crate) mod threads;
pub(crate) mod view;
