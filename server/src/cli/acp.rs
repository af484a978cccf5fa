//! `ekiden acp`.

use clap::Args;

use super::globals::Globals;
use crate::{Result, doors};

/// Serve ACP on stdin and stdout, as an editor's agent in front of a profile's
#[derive(Args)]
pub(super) struct Acp {
    /// The role or agent behind each new session [default: the default agent]
    #[arg(long)]
    profile: Option<String>,
}

impl Acp {
    pub(super) fn run(self, globals: &Globals) -> Result<()> {
        let session = globals.session(None, None)?;
        if let Some(profile) = &self.profile {
            session.check_profile(profile)?;
        }
        doors::acp::serve_stdio(session, self.profile)
    }
}
