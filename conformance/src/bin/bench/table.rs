//! Samples, and their tables.

use std::time::{Duration, Instant};

use ekiden_conformance::Process;
use serde::Deserialize;

/// Times, in milliseconds.
#[derive(Clone, Default, Deserialize)]
pub(crate) struct Samples(pub(crate) Vec<f64>);

impl Samples {
    pub(crate) fn add(&mut self, took: Duration) {
        self.0.push(took.as_secs_f64() * 1000.0);
    }

    pub(crate) fn time<T>(&mut self, work: impl FnOnce() -> T) -> T {
        let start = Instant::now();
        let value = work();
        self.add(start.elapsed());
        value
    }

    pub(crate) fn percentile(&self, percent: usize) -> f64 {
        let mut sorted = self.0.clone();
        sorted.sort_by(f64::total_cmp);
        sorted[(sorted.len() * percent / 100).min(sorted.len() - 1)]
    }

    pub(crate) fn median(&self) -> f64 {
        self.percentile(50)
    }
}

/// Prints a table under a heading.
pub(crate) fn table(heading: &str, columns: &[impl AsRef<str>], rows: impl IntoIterator<Item = Vec<String>>) {
    let columns: Vec<_> = columns.iter().map(AsRef::as_ref).collect();
    println!("\n### {heading}\n\n| {} |\n|{}", columns.join(" | "), "---|".repeat(columns.len()));
    for row in rows {
        println!("| {} |", row.join(" | "));
    }
}

pub(crate) fn ms(millis: f64) -> String {
    let decimals = [100.0, 10.0, 1.0].into_iter().filter(|&limit| millis < limit).count();
    format!("{millis:.decimals$} ms")
}

pub(crate) fn times(ratio: f64) -> String {
    format!("{ratio:.1}×")
}

pub(crate) fn mb(kilobytes: f64) -> String {
    format!("{:.1} MB", kilobytes / 1024.0)
}

/// A figure such as `VmRSS` in one of a process's files.
pub(crate) fn kilobytes(process: Process, file: &str, field: &str) -> f64 {
    let text = process.read(file);
    let value = text.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':')?.strip_suffix("kB"));
    value.and_then(|value| value.trim().parse().ok()).expect("the process is alive")
}
