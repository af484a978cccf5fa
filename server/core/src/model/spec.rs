//! What a card asks for, beyond its title and body.

use std::fmt;

use ekiden_schemas::card::{self, Requirement};
use serde::{Deserialize, Serialize};

use super::PERSON;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Spec {
    #[serde(skip_serializing_if = "super::is_default")]
    pub model: Option<String>,
    #[serde(skip_serializing_if = "super::is_default")]
    pub provider: Option<String>,
    #[serde(skip_serializing_if = "super::is_default")]
    pub labels: Vec<String>,
    #[serde(skip_serializing_if = "super::is_default")]
    pub acceptance: Vec<String>,
    #[serde(skip_serializing_if = "super::is_default")]
    pub constraints: Vec<String>,
    #[serde(skip_serializing_if = "super::is_default")]
    pub references: Vec<String>,
    #[serde(skip_serializing_if = "super::is_default")]
    pub deliverables: Vec<String>,
    #[serde(skip_serializing_if = "super::is_default")]
    pub files: Vec<String>,
    #[serde(skip_serializing_if = "super::is_default")]
    pub skills: Vec<String>,
    #[serde(skip_serializing_if = "super::is_default")]
    pub verify: Option<String>,
    /// The checks of the card whose run made this one, where they differ from its own.
    #[serde(skip_serializing_if = "super::is_default")]
    pub inherited_checks: Vec<String>,
    #[serde(skip_serializing_if = "super::is_default")]
    pub forbidden_files: Vec<String>,
    #[serde(skip_serializing_if = "super::is_default")]
    pub require: Vec<Requirement>,
    #[serde(skip_serializing_if = "super::is_default")]
    pub reviewer: Option<Reviewer>,
    #[serde(skip_serializing_if = "super::is_default")]
    pub land: bool,
    #[serde(skip_serializing_if = "super::is_default")]
    pub goal_mode: bool,
    #[serde(skip_serializing_if = "super::is_default")]
    pub goal_max_turns: Option<u32>,
    #[serde(skip_serializing_if = "super::is_default")]
    pub max_runtime_seconds: Option<u32>,
    #[serde(skip_serializing_if = "super::is_default")]
    pub max_retries: Option<u32>,
    #[serde(skip_serializing_if = "super::is_default")]
    pub branch: Option<String>,
    #[serde(skip_serializing_if = "super::is_default")]
    pub budget_usd: Option<f64>,
    #[serde(skip_serializing_if = "super::is_default")]
    pub repeat: Option<String>,
    /// Whether it stands for a plan, whose cards are its parents. It never has a worker of its own.
    #[serde(skip_serializing_if = "super::is_default")]
    pub is_plan: bool,
}

impl Spec {
    /// Every command line that must pass.
    pub fn checks(&self) -> impl Iterator<Item = &String> {
        self.verify.iter().chain(&self.inherited_checks)
    }
}

/// Who gives a card's verdict.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub enum Reviewer {
    Person,
    /// A profile, which gets a run, or an outside agent.
    Named(String),
}

impl Reviewer {
    /// None for a person.
    pub fn name(&self) -> Option<&str> {
        match self {
            Self::Person => None,
            Self::Named(name) => Some(name),
        }
    }
}

impl fmt::Display for Reviewer {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.name().unwrap_or(PERSON))
    }
}

impl From<String> for Reviewer {
    fn from(name: String) -> Self {
        if name == PERSON { Self::Person } else { Self::Named(name) }
    }
}

impl From<Reviewer> for String {
    fn from(reviewer: Reviewer) -> Self {
        reviewer.to_string()
    }
}

impl From<Spec> for card::Spec {
    fn from(spec: Spec) -> Self {
        Self {
            model: spec.model,
            provider: spec.provider,
            labels: spec.labels,
            acceptance: spec.acceptance,
            constraints: spec.constraints,
            references: spec.references,
            deliverables: spec.deliverables,
            files: spec.files,
            skills: spec.skills,
            verify: spec.verify,
            inherited_checks: spec.inherited_checks,
            forbidden_files: spec.forbidden_files,
            require: spec.require,
            reviewer: spec.reviewer.map(String::from),
            land: spec.land,
            goal_mode: spec.goal_mode,
            goal_max_turns: spec.goal_max_turns,
            max_runtime_seconds: spec.max_runtime_seconds,
            max_retries: spec.max_retries,
            branch: spec.branch,
            budget_usd: spec.budget_usd,
            repeat: spec.repeat,
            is_plan: spec.is_plan,
        }
    }
}

impl From<card::Spec> for Spec {
    fn from(spec: card::Spec) -> Self {
        Self {
            model: spec.model,
            provider: spec.provider,
            labels: spec.labels,
            acceptance: spec.acceptance,
            constraints: spec.constraints,
            references: spec.references,
            deliverables: spec.deliverables,
            files: spec.files,
            skills: spec.skills,
            verify: spec.verify,
            inherited_checks: spec.inherited_checks,
            forbidden_files: spec.forbidden_files,
            require: spec.require,
            reviewer: spec.reviewer.map(Reviewer::from),
            land: spec.land,
            goal_mode: spec.goal_mode,
            goal_max_turns: spec.goal_max_turns,
            max_runtime_seconds: spec.max_runtime_seconds,
            max_retries: spec.max_retries,
            branch: spec.branch,
            budget_usd: spec.budget_usd,
            repeat: spec.repeat,
            is_plan: spec.is_plan,
        }
    }
}
