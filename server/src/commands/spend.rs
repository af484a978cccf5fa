//! `ekiden spend`.

use clap::Args;
use ekiden_schemas::{
    run::Usage,
    spend::{self, AskSpend},
};

use super::{cells, console::Console, output::Output, table::Table};
use crate::Result;

/// Total the tokens and the cost, by day, board, plan, profile and model
#[derive(Args)]
#[command(after_help = "Examples:\n  ekiden spend --since 7d\n  ekiden spend --since 2030-01-01 --board shop")]
pub(crate) struct Spend {
    /// A date, a time, or a span back from now [default: all time]
    #[arg(long, value_name = "WHEN")]
    since: Option<String>,
}

impl Spend {
    pub(super) fn run(self, console: &mut Console) -> Result<()> {
        console.call_and_report(&AskSpend { since: self.since, board: None }, show)
    }
}

fn show(out: &mut Output, spend: &spend::Spend) {
    let since = cells::optional(spend.since.map(|since| format!(" since {}", cells::time(since))));
    if spend.by_day.is_empty() {
        return out.line(format!("Nothing has been spent{since}."));
    }
    out.line(format!("Spent{since}: {}", cells::cost(spend.total)));
    let plans = spend.by_plan.iter().map(|(id, plan)| (format!("{id} {}", plan.title), plan.usage)).collect();
    for (heading, rows) in [
        ("day", &spend.by_day),
        ("board", &spend.by_board),
        ("plan", &plans),
        ("profile", &spend.by_profile),
        ("model", &spend.by_model),
    ] {
        if !rows.is_empty() {
            out.line("");
            out.table(table(heading, rows));
        }
    }
    if spend.total.unpriced_tokens > 0 {
        out.note("Give a model's price under [prices] in config.toml.");
    }
}

fn table<'a>(heading: &'static str, rows: impl IntoIterator<Item = (&'a String, &'a Usage)>) -> Table {
    let mut table = Table::new(&[heading, "fresh in", "cache read", "cache write", "out", "cost"]);
    for (name, usage) in rows {
        table.row([
            name.into(),
            cells::tokens(usage.fresh_input_tokens()).into(),
            cells::tokens(usage.cache_read_tokens).into(),
            cells::tokens(usage.cache_write_tokens).into(),
            cells::tokens(usage.output_tokens).into(),
            cells::dollars(*usage).into(),
        ]);
    }
    table
}
