//! What `ekiden profiles` and `ekiden acp` need to know of a profile.

use ekiden_adapters::agents::Preset;
use ekiden_core::rules::common::profiles;
use ekiden_runner::enforcement::Enforcement;
use ekiden_schemas::admin::Profile;
use serde::Serialize;

use super::Session;
use crate::Result;

/// A profile, and what its agent can and cannot be held to.
#[derive(Serialize)]
pub(crate) struct ProfileDetails {
    #[serde(flatten)]
    pub(crate) profile: Profile,
    /// What limits the agent's commands: `sandbox`, `list` or `none`.
    confinement: Option<&'static str>,
    /// The same, as the end of a sentence about its commands.
    #[serde(skip)]
    pub(crate) confinement_in_words: Option<String>,
    /// The settings that have no effect on this agent.
    pub(crate) unenforced: Vec<&'static str>,
}

impl Session {
    /// Refuses a profile that does not exist. A config with a mistake passes, since it can be mended without a restart.
    pub(crate) fn check_profile(&self, name: &str) -> Result<()> {
        self.scope().map_or(Ok(()), |scope| self.engine.read(&scope, |ctx| profiles::check(ctx, name)))
    }

    /// Every profile, less the presets that are not installed.
    pub(crate) fn profiles_in_use(&self) -> Result<Vec<String>> {
        self.engine.read(&self.scope()?, |ctx| Ok(profiles::in_use(ctx)))
    }

    pub(crate) fn profile_details(&self, name: &str) -> Result<ProfileDetails> {
        let scope = self.scope()?;
        let profile = self.engine.read(&scope, |ctx| {
            profiles::check(ctx, name)?;
            Ok(profiles::describe(ctx, name, &ctx.caller.lineage))
        })?;
        let definition = profile.agent.as_ref().map(|agent| scope.settings.agent(agent)).transpose()?;
        let enforcement = definition.as_ref().map(|agent| Enforcement::of(agent, profile.approvals));
        let is_confined = enforcement.as_ref().is_some_and(Enforcement::is_sandbox);
        let mut unenforced = definition.as_ref().map(|agent| agent.unenforced(is_confined)).unwrap_or_default();
        if profile.provider.is_some() && definition.is_some_and(|agent| agent.preset() != Some(Preset::Hermes)) {
            unenforced.push("provider applies only to Hermes.");
        }
        Ok(ProfileDetails {
            profile,
            confinement: enforcement.as_ref().map(Into::into),
            confinement_in_words: enforcement.as_ref().map(Enforcement::to_string),
            unenforced,
        })
    }
}
