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

/// A profile whose last runs met something that is no fault of their work's. It starts nothing before `until`.
#[derive(Clone, Debug)]
pub struct Hold {
    /// `PROFILE@WORKER` for a hold on another machine.
    pub profile: String,
    pub kind: HoldKind,
    pub until: Timestamp,
    pub times_in_a_row: u32,
    pub reason: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum HoldKind {
    Quota,
    /// Out of quota time after time, with no reset in sight, as an empty account is.
    LastingQuota,
    Login,
    Outage,
    /// Its agent fails before it does anything, for no known reason. Often enough, that is taken for an outage.
    Suspect,
}

impl HoldKind {
    /// Whether a person is asked, and the profile is tried with one run at a time until that works.
    pub fn is_fault(self) -> bool {
        matches!(self, Self::LastingQuota | Self::Login | Self::Outage)
    }
}
