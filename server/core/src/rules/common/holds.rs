//! What keeps a profile from starting for a while: its quota, its login, an outage, or the share of a subscription that
//! is kept for its owner. Each machine has its own logins, and so its own holds.

use ekiden_schemas::{Timestamp, protocol::UsageWindow, text};

use super::{budgets::Budget, profiles};
use crate::{
    Result,
    model::{Hold, HoldKind, Lineage, ResolvedProfile},
    rules::context::ReadCtx,
};

/// Why something gets no agent now.
#[derive(Clone, Debug)]
pub(crate) struct Obstacle {
    pub(crate) reason: String,
    /// Whether it lasts until someone acts.
    pub(crate) needs_someone: bool,
    /// Whether it is a hold, which a fallback profile may not have.
    pub(crate) is_hold: bool,
}

impl Obstacle {
    pub(crate) fn passing(reason: impl Into<String>) -> Self {
        Self { reason: reason.into(), needs_someone: false, is_hold: false }
    }

    pub(crate) fn lasting(reason: impl Into<String>) -> Self {
        Self { reason: reason.into(), needs_someone: true, is_hold: false }
    }
}

impl From<&Budget> for Obstacle {
    fn from(spent: &Budget) -> Self {
        Self::lasting(spent.describe())
    }
}

/// The holds that are in force.
pub(crate) struct Holds {
    pub(crate) profiles: Vec<Hold>,
    /// The names of the holds for a fault, even if their time is up. Each is tried with one run at a time.
    pub(crate) failing: Vec<String>,
    /// Each with its account.
    pub(crate) windows: Vec<(String, UsageWindow)>,
}

/// Names a profile or an agent as one machine has it. None is this machine.
pub(crate) fn name_on(name: &str, worker: Option<&str>) -> String {
    worker.map_or_else(|| name.to_owned(), |worker| format!("{name}@{worker}"))
}

/// Names the subscription that an agent runs on. Profiles with one agent share it.
pub(crate) fn account(agent: &str, lineage: &Lineage, worker: Option<&str>) -> String {
    let agent = name_on(agent.trim_end_matches("-acp"), worker);
    if lineage.account.is_empty() {
        return agent;
    }
    format!("{agent} ({})", &text::digest(format!("{:?}", lineage.account))[..6])
}

/// How much of a subscription's window agents may use.
pub(crate) fn usable_percent(ctx: &ReadCtx) -> u8 {
    100_u8.saturating_sub(ctx.config.budget.reserve_percent)
}

impl Holds {
    pub(crate) fn load(ctx: &ReadCtx) -> Result<Self> {
        let mut profiles = ctx.tx.holds()?;
        let failing = profiles.iter().filter(|hold| hold.kind.is_fault()).map(|hold| hold.profile.clone()).collect();
        profiles.retain(|hold| hold.until > ctx.now);
        Ok(Self { profiles, failing, windows: ctx.tx.full_windows(usable_percent(ctx).into(), ctx.now)? })
    }

    /// When a subscription has room again, if it has none now.
    pub(crate) fn reset_of(&self, account: &str) -> Option<Timestamp> {
        self.full_window(account).map(|window| window.resets_at)
    }

    fn full_window(&self, account: &str) -> Option<&UsageWindow> {
        self.windows.iter().find(|(full, _)| full == account).map(|(_, window)| window)
    }

    /// Fails if a profile is held on a machine.
    pub(crate) fn check(
        &self,
        profile: &ResolvedProfile,
        lineage: &Lineage,
        worker: Option<&str>,
    ) -> Result<(), Obstacle> {
        let account = account(&profile.agent, lineage, worker);
        if let Some(window) = self.full_window(&account) {
            return Err(Obstacle { reason: describe_window(&account, window), needs_someone: false, is_hold: true });
        }
        let name = name_on(&profile.name, worker);
        match self.profiles.iter().find(|hold| hold.profile == name) {
            Some(hold) => {
                Err(Obstacle { reason: describe(hold), needs_someone: hold.kind == HoldKind::Login, is_hold: true })
            }
            None => Ok(()),
        }
    }
}

/// Tries `place` with a profile and, while that is held, with its fallbacks. The first that is not takes its place.
pub(crate) fn or_fallback<T>(
    ctx: &ReadCtx,
    profile: &mut ResolvedProfile,
    lineage: &Lineage,
    place: &dyn Fn(&mut ResolvedProfile) -> Result<T, Obstacle>,
) -> Result<T, Obstacle> {
    let hold = match place(profile) {
        Err(obstacle) if obstacle.is_hold => obstacle,
        placed => return placed,
    };
    let (fallback, placed) = first_fallback(ctx, profile, lineage, place).ok_or(hold)?;
    *profile = fallback;
    Ok(placed)
}

/// The first of a profile's fallbacks that `place` accepts, with the rest as its own fallbacks.
pub(crate) fn first_fallback<T>(
    ctx: &ReadCtx,
    profile: &ResolvedProfile,
    lineage: &Lineage,
    place: &dyn Fn(&mut ResolvedProfile) -> Result<T, Obstacle>,
) -> Option<(ResolvedProfile, T)> {
    let mut untried = profile.fallback.iter();
    let (free, placed) = untried.find_map(|name| {
        let mut fallback = profiles::resolve(ctx, name, lineage).ok()?;
        place(&mut fallback).ok().map(|placed| (fallback, placed))
    })?;
    Some((ResolvedProfile { fallback: untried.cloned().collect(), ..free }, placed))
}

pub(crate) fn describe(hold: &Hold) -> String {
    let Hold { profile, reason, .. } = hold;
    let until = text::time(hold.until);
    match hold.kind {
        HoldKind::Quota => format!("`{profile}` is out of quota, and is tried again at {until}. {reason}"),
        HoldKind::LastingQuota => format!(
            "`{profile}` is still out of quota. Check its plan or its credit, then run `ekiden unpause`; otherwise it is \
             tried again at {until}. {reason}"
        ),
        HoldKind::Login => format!(
            "The login of `{profile}` is not accepted. Log in to its agent, then run `ekiden unpause`; otherwise it is \
             tried again at {until}. {reason}"
        ),
        HoldKind::Outage | HoldKind::Suspect => {
            format!(
                "`{profile}` gets no answer from its model. It is tried again at {until}, or at `ekiden unpause`. {reason}"
            )
        }
    }
}

pub(crate) fn describe_window(account: &str, window: &UsageWindow) -> String {
    let UsageWindow { name, used_percent, resets_at } = window;
    let kept = if *used_percent < 100.0 { ", and budget.reserve_percent keeps the rest for you" } else { "" };
    format!(
        "The subscription of {account} has used {used_percent:.0}% of its {name} quota{kept}. Nothing starts on it until \
         that resets at {}.",
        text::time(*resets_at)
    )
}
