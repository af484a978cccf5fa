//! `ekiden service`: keeps `ekiden serve` running.

use std::net::SocketAddr;

use clap::Subcommand;
use ekiden_adapters::service::{Manager, UserService};
use ekiden_schemas::Code;
use serde_json::json;

use super::{globals::Globals, setup};
use crate::{Result, commands::output::Output};

#[derive(Subcommand)]
pub(super) enum Service {
    /// Start `ekiden serve` now and at each login, with this PATH and home
    Install {
        /// The address to listen on
        #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:7421")]
        listen: SocketAddr,
    },
    /// Stop the service, and remove it. Agents at work go on
    Uninstall,
}

impl Service {
    pub(super) fn run(self, globals: &Globals, out: &mut Output) -> Result<()> {
        // The service would be outside the run, and outlive it.
        if globals.session(None, None)?.is_run() {
            return Err(Code::Forbidden.because("A run cannot change the service.").next("Ask the user to do it."));
        }
        let home = globals.home()?;
        let launcher = setup::launcher(&home)?;
        let service = UserService::locate(Manager::OF_THIS_SYSTEM, launcher.home.as_deref())?;
        let said = match self {
            Self::Install { listen } => {
                let (root, listen) = (home.root().to_string_lossy(), listen.to_string());
                service.install(&[&launcher.binary, "--home", &root, "serve", "--listen", &listen])?;
                format!("Wrote {}, and started it on {listen}.{}", service.file.display(), service.advice())
            }
            Self::Uninstall if service.uninstall()? => format!("Stopped and removed {}.", service.file.display()),
            Self::Uninstall => "Nothing to remove: the service is not installed.".to_owned(),
        };
        out.report(&json!({"file": service.file.to_string_lossy()}), |out| out.line(said));
        Ok(())
    }
}
