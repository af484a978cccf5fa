//! Cards: their fields, links and threads, and their way through claims, the gate, review and landing.

pub mod amend;
pub mod attachments;
pub mod block;
pub mod claims;
pub mod complete;
pub mod create;
pub mod deletion;
pub mod edit;
pub mod fields;
pub(crate) mod flow;
mod forbidden;
pub mod gate;
pub mod hand_over;
mod inheritance;
pub mod landing;
pub(crate) mod landing_result;
pub(crate) mod merge_queue;
mod message;
pub mod overview;
pub mod relocation;
pub mod retention;
pub mod review;
pub mod threads;
pub mod view;
pub mod waiting;
pub mod work;

pub mod accept;
