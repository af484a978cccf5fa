//! `ekiden acp`.

use clap::Args;

use super::Globals;
use crate::{Result, doors, runs::profiles};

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
        // A mistake in the config is told to the client instead, and can be mended without a restart.
        if let (Some(profile), Ok(settings)) = (&self.profile, session.engine.settings()) {
            profiles::check(&settings.config, profile)?;
        }
        doors::acp::serve_stdio(session, self.profile)
    }
}
