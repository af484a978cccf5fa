//! What ekiden's crates must agree on: arguments, replies, events, config, the runner's [`protocol`], the layout of a
//! [`Home`], and how secrets are masked. No I/O happens here.
//!
//! The JSON form of arguments, replies, events and config is stable, and is published as JSON Schemas beside this
//! crate. The Rust items are shared between ekiden's own crates only.
//!
//! A doc comment on an argument type is what a model reads in `tools/list`, where every byte is paid for on each
//! request. Say when to use the tool and what to call next, and no more.
//!
//! Two keywords of our own say how an argument is read and listed:
//!
//! - `x-empty`. An optional argument that is 0, false, `[]` or `{}` counts as absent, unless this is `kept`, or is
//!   `deliberate` and the call has few such values. On an object, it holds for each field.
//! - `x-listed`. `hermes` lists a tool or an argument for Hermes alone, `once` only where it first occurs, and `never` for
//!   nobody. Anyone may still use it.
#![doc(hidden)]

pub mod admin;
pub mod card;
pub mod chat;
pub mod checks;
mod commit;
pub mod config;
pub mod delegation;
pub mod event;
pub mod github;
mod home;
mod id;
pub mod json;
pub mod json_size;
pub mod kanban;
pub mod mask;
pub mod memory;
mod patterns;
pub mod protocol;
mod refusal;
mod reply;
pub mod run;
pub mod shared;
pub mod spelling;
pub mod spend;
pub mod status;
pub mod text;
pub mod views;
pub mod workers;

pub use commit::{Commit, NotACommit};
pub use home::Home;
pub use id::{
    BadId, BoardName, CheckpointId, DelegationId, EventId, ItemId, RunId, SessionId, TaskId, Thread, Timestamp,
};
pub use patterns::PathPatterns;
pub use refusal::{Code, NextStep, Reader, Refusal, Refused};
pub use reply::Envelope;

/// The arguments of a tool, which also fix its name and its reply.
pub trait Request: serde::Serialize + serde::de::DeserializeOwned + schemars::JsonSchema + Send + 'static {
    /// The tool's name on every door.
    const NAME: &'static str;
    /// The fields that stand beside `"ok": true`.
    type Reply: serde::Serialize + serde::de::DeserializeOwned + schemars::JsonSchema + Send + 'static;
}

/// Ties argument types to their names and replies.
macro_rules! requests {
    ($($name:literal: $arguments:ty => $reply:ty;)*) => {
        $(impl $crate::Request for $arguments {
            const NAME: &'static str = $name;
            type Reply = $reply;
        })*
    };
}
pub(crate) use requests;

/// Declares an enum that is one lower-case word in JSON, in TOML, in SQL and on the command line.
macro_rules! word_enum {
    ($(#[$meta:meta])* $name:ident { $($variants:tt)* }) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
        #[derive(strum::Display, strum::EnumString, strum::IntoStaticStr, strum::VariantArray, strum::VariantNames)]
        #[serde(rename_all = "snake_case")]
        #[strum(serialize_all = "snake_case", ascii_case_insensitive)]
        $(#[$meta])*
        pub enum $name { $($variants)* }
    };
}
pub(crate) use word_enum;

/// For `skip_serializing_if`.
pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// Property tests are repeatable, and write no file.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
