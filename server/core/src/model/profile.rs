//! Profiles, as runs have them.

use ekiden_schemas::{
    Timestamp,
    config::{Approvals, Toolset},
};

/// A profile as it was resolved for one run. A later change to the config does not reach it.
#[derive(Clone, Debug, PartialEq)]
pub struct ResolvedProfile {
    pub name: String,
    pub agent: String,
    pub model: Option<String>,
    pub provider: Option<String>,
    pub instructions: Option<String>,
    pub toolsets: Vec<Toolset>,
    pub approvals: Approvals,
    /// The fallback profiles that have not been tried yet.
    pub fallback: Vec<String>,
    pub acp_mode: Option<String>,
    /// Whether its calls to ekiden are all that can be seen of the agent, as for kind `command`.
    pub is_opaque: bool,
}

impl ResolvedProfile {
    pub fn has(&self, toolset: Toolset) -> bool {
        self.toolsets.contains(&toolset)
    }
}

/// A profile that is out of quota.
#[derive(Clone, Debug, PartialEq)]
pub struct QuotaHold {
    pub profile: String,
    pub until: Timestamp,
    pub times_in_a_row: u32,
    pub reason: String,
}
