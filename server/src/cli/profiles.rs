//! The roles: what each would run with, and whether it really works.

use clap::Subcommand;
use ekiden_schemas::{
    admin::{self, ListProfiles},
    delegation::{ChildOptions, Delegate, Progress::Running},
    run::RunStatus,
    text,
};
use serde::Serialize;

use crate::{
    Result,
    commands::{
        console::Console,
        delegate,
        output::{Output, Tone},
        progress::Progress,
        table::{Cell, Table},
    },
    tools::ProfileDetails,
};

const TEST_GOAL: &str = "This is a test that you can start and report. Do no work: report the summary `ready`.";
const TEST_SECONDS: u32 = 180;

#[derive(Default, Subcommand)]
pub(super) enum Profiles {
    /// List each profile with its agent, model, toolsets and approvals
    #[default]
    List,
    /// Show a profile, and what its agent cannot be held to
    Show {
        /// The profile
        name: String,
    },
    /// Give each profile a tiny task in a scratch folder; this calls its real model
    #[command(after_help = "The exit code is 1 unless every profile passed.")]
    Test {
        /// [default: every profile, less the presets that are not installed]
        names: Vec<String>,
    },
}

#[derive(Serialize)]
struct Tested {
    results: Vec<Trial>,
}

#[derive(Serialize)]
struct Trial {
    profile: String,
    passed: bool,
    detail: String,
}

impl Profiles {
    pub(super) fn run(self, console: &mut Console) -> Result<()> {
        match self {
            Self::List => console.call_and_report(&ListProfiles {}, list),
            Self::Show { name } => show(console, &text::fold(&name)),
            Self::Test { names } => test(console, names),
        }
    }
}

fn list(out: &mut Output, listed: &admin::Profiles) {
    let mut table = Table::new(&["profile", "agent", "model", "approvals", "toolsets", "fallback"]);
    for profile in &listed.profiles {
        table.row([
            Cell::new(Tone::Strong, profile.name.clone()),
            profile.agent.as_ref().map_or_else(|| Cell::new(Tone::Warn, "none".to_owned()), Into::into),
            profile.model.as_deref().unwrap_or_default().into(),
            profile.approvals.into(),
            text::list(&profile.toolsets).into(),
            text::list(&profile.fallback).into(),
        ]);
    }
    out.table(table);
}

fn show(console: &mut Console, name: &str) -> Result<()> {
    let details = console.session.profile_details(name)?;
    console.out.report(&details, |out| {
        let ProfileDetails { profile, confinement_in_words, unenforced, .. } = &details;
        out.styled(&[(Tone::Strong, &profile.name)]);
        let facts = [
            ("agent", profile.agent.clone().unwrap_or_else(|| "none is installed".to_owned())),
            ("model", profile.model.clone().unwrap_or_default()),
            ("provider", profile.provider.clone().unwrap_or_default()),
            ("toolsets", if profile.toolsets.is_empty() { "none".to_owned() } else { text::list(&profile.toolsets) }),
            ("approvals", profile.approvals.to_string()),
            ("commands", confinement_in_words.clone().unwrap_or_default()),
            ("fallback", text::list(&profile.fallback)),
        ];
        for (label, value) in facts.iter().filter(|(_, value)| !value.is_empty()) {
            out.styled(&[(Tone::Faint, &format!("  {label:11}")), (Tone::Plain, value)]);
        }
        for (heading, text) in
            [("Instructions", profile.instructions.clone()), ("Not enforced", Some(unenforced.join("\n")))]
        {
            if let Some(text) = text::filled(text) {
                out.heading(heading);
                out.indented(2, &text);
            }
        }
    });
    Ok(())
}

fn test(console: &mut Console, mut names: Vec<String>) -> Result<()> {
    if names.is_empty() {
        names = console.session.profiles_in_use()?;
    }
    let width = names.iter().map(String::len).max().unwrap_or_default();
    let mut results = Vec::new();
    for profile in names {
        let (passed, detail) =
            try_out(console, &profile).unwrap_or_else(|refusal| (false, refusal.words(console.session.reader())));
        if !passed {
            console.out.fail();
        }
        if !console.out.json {
            let verdict = if passed { (Tone::Good, "passed  ") } else { (Tone::Bad, "failed  ") };
            console.out.styled(&[verdict, (Tone::Strong, &format!("{profile:width$}  ")), (Tone::Plain, &detail)]);
        }
        results.push(Trial { profile, passed, detail });
    }
    console.out.report(&Tested { results }, |_| ());
    Ok(())
}

/// Whether the profile's own agent reported, and the evidence.
fn try_out(console: &mut Console, profile: &str) -> Result<(bool, String)> {
    let options = ChildOptions {
        profile: Some(profile.to_owned()),
        workspace: Some("scratch".to_owned()),
        timeout_seconds: Some(TEST_SECONDS),
        ..ChildOptions::default()
    };
    let asked = Delegate { goal: Some(TEST_GOAL.to_owned()), options, wait_seconds: Some(0), ..Delegate::default() };
    let mut delegation = delegate::spawn(console, &asked)?.delegation;
    let progress = Progress::start(console.out, profile);
    while delegation.status == Running {
        if let Some(why) = &delegation.results[0].waiting {
            progress.say(&format!("{profile}: {why}"));
        }
        delegation = delegate::status(console, delegation.delegation_id, progress.wait_seconds())?;
    }
    let child = &delegation.results[0];
    let why = child.exit_reason.as_deref().map(text::headline).unwrap_or_default();
    Ok(match child.status {
        RunStatus::Completed if child.profile == text::fold(profile) => {
            (true, format!("in {} s", child.duration_seconds))
        }
        RunStatus::Completed => (false, format!("It is out of quota, and {} stood in.", child.profile)),
        status => (false, format!("{status}: {why} See `ekiden logs {}`.", child.run_id)),
    })
}
