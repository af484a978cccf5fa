//! Each kind of agent against a script that plays its part. The real programs are tried in `conformance/clients`.

mod acp;
mod command;
mod definition;
mod hook;
mod host;
mod presets;
