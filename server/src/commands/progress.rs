//! Shows on a terminal that a command is waiting, and for what.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::{output::Output, style::escape_to_one_line};

/// A spinner on stderr, which is cleared when dropped. Off a terminal it shows nothing.
pub(crate) struct Progress(Option<ProgressBar>);

impl Progress {
    pub(crate) fn start(out: &mut Output, message: &str) -> Self {
        out.show_warnings_and_notices();
        out.flush();
        let spinner = out.shows_progress().then(|| {
            let style = ProgressStyle::with_template("{spinner:.cyan} {elapsed:.dim} {wide_msg}");
            let spinner = ProgressBar::new_spinner().with_finish(ProgressFinish::AndClear);
            spinner.set_style(style.unwrap_or_else(|_| ProgressStyle::default_spinner()));
            spinner.set_message(escape_to_one_line(message));
            spinner.enable_steady_tick(Duration::from_millis(100));
            spinner
        });
        Self(spinner)
    }

    pub(crate) fn say(&self, message: &str) {
        if let Some(spinner) = &self.0 {
            spinner.set_message(escape_to_one_line(message));
        }
    }

    /// How long one call should wait: briefly if there is a message to keep fresh.
    pub(crate) fn wait_seconds(&self) -> u32 {
        if self.0.is_some() { 1 } else { 600 }
    }
}
