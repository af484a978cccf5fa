//! How the things that many commands show are worded and coloured.

use std::{collections::BTreeMap, time::Duration};

use ekiden_schemas::{
    Timestamp,
    card::Status,
    run::{RunStatus, Usage},
    spend::Cost,
    text,
};
use indicatif::HumanCount;
use jiff::tz::TimeZone;

use super::{output::Tone, table::Cell};

pub(crate) fn status(status: Status) -> Cell {
    let tone = match status {
        Status::Triage | Status::Archived => Tone::Faint,
        Status::Todo | Status::Scheduled => Tone::Plain,
        Status::Ready => Tone::Strong,
        Status::Running => Tone::Busy,
        Status::Blocked => Tone::Bad,
        Status::Review => Tone::Warn,
        Status::Done => Tone::Good,
    };
    Cell::new(tone, status.to_string())
}

pub(crate) fn run_status(status: RunStatus) -> Cell {
    let tone = match status {
        RunStatus::Queued | RunStatus::Cancelled | RunStatus::Reclaimed => Tone::Faint,
        RunStatus::Running => Tone::Busy,
        RunStatus::Completed => Tone::Good,
        RunStatus::Unconfirmed | RunStatus::Blocked | RunStatus::RateLimited => Tone::Warn,
        RunStatus::Failed | RunStatus::TimedOut | RunStatus::OutOfBudget => Tone::Bad,
    };
    Cell::new(tone, status.to_string())
}

pub(crate) fn optional(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

/// Such as `2 ready, 1 done`.
pub(crate) fn counts(counts: &BTreeMap<Status, u64>) -> String {
    text::list(counts.iter().filter(|(_, count)| **count > 0).map(|(status, count)| format!("{count} {status}")))
}

/// Such as `1 card` and `2 cards`.
pub(crate) fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", HumanCount(count), if count == 1 { "" } else { "s" })
}

pub(crate) fn now() -> Timestamp {
    Timestamp(jiff::Timestamp::now().as_second())
}

pub(crate) fn age(at: Timestamp) -> String {
    format!("{} ago", text::span(now().since(at)))
}

/// In the user's own time zone.
pub(crate) fn time(at: Timestamp) -> String {
    let local = jiff::Timestamp::from_second(at.0).map(|at| at.to_zoned_datetime(TimeZone::system()));
    local.map_or_else(|_| at.to_string(), |at| at.strftime("%F %T").to_string())
}

/// In its two largest units.
pub(crate) fn duration(seconds: u64) -> String {
    humantime::format_duration(Duration::from_secs(seconds)).to_string().split(' ').take(2).collect()
}

pub(crate) fn tokens(count: u64) -> String {
    optional((count > 0).then_some(HumanCount(count)))
}

/// What was spent: money, and the tokens that have no price.
pub(crate) fn cost(usage: Usage) -> String {
    Cost::from(usage).to_string()
}

/// The same, for a table that has the tokens too.
pub(crate) fn dollars(usage: Usage) -> String {
    match (usage.cost_usd.map(text::dollars), usage.unpriced_tokens) {
        (dollars, 0) => optional(dollars),
        (None, _) => "no price".to_owned(),
        (Some(dollars), _) => format!("{dollars}, and some with no price"),
    }
}
