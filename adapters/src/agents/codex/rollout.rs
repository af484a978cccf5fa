//! Codex's own record of a thread. It is the only place where Codex says what each request used while a turn goes on,
//! and it outlives a Codex that is killed.

use std::{
    cmp::Reverse,
    collections::BTreeMap,
    fs::{self, File},
    io::{BufRead, BufReader, Read, Seek, SeekFrom},
    path::{Path, PathBuf},
};

use ekiden_schemas::{
    Timestamp,
    protocol::{ModelRequest, Reading, UsageWindow},
    run::Usage,
};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{agents::report, sandbox::known_paths::User};

/// A new thread's file is in the folder of one of the last days.
const RECENT_DAYS: usize = 3;

/// The lines that matter are far shorter. Others hold whole tool results.
const MAX_LINE_BYTES: u64 = 64 << 10;

/// How far one thread's record has been read.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rollout {
    sessions: PathBuf,
    pub thread: String,
    /// None until Codex has made it.
    file: Option<PathBuf>,
    offset: u64,
    /// Whether any request has been found in it.
    pub has_requests: bool,
}

impl Rollout {
    /// For a thread that has just begun. `env` is Codex's environment.
    pub fn of_new(env: &BTreeMap<String, String>, thread: &str) -> Self {
        let home = User { variable: &|name| env.get(name).cloned() }.resolve_path("CODEX_HOME").unwrap_or_default();
        Self { sessions: home.join("sessions"), thread: thread.to_owned(), file: None, offset: 0, has_requests: false }
    }

    /// For a thread that is about to be resumed. What it holds so far is passed over.
    pub fn of_earlier(env: &BTreeMap<String, String>, thread: &str) -> Self {
        let mut rollout = Self::of_new(env, thread);
        rollout.file = rollout.find(usize::MAX);
        rollout.offset = rollout.file.as_ref().and_then(|file| file.metadata().ok()).map_or(0, |file| file.len());
        rollout
    }

    fn find(&self, days: usize) -> Option<PathBuf> {
        let end = format!("-{}.jsonl", self.thread);
        let days = latest_first(&self.sessions)
            .flat_map(|year| latest_first(&year))
            .flat_map(|month| latest_first(&month))
            .take(days);
        days.flat_map(|day| latest_first(&day)).find(|file| file.to_string_lossy().ends_with(&end))
    }

    /// Reads the whole lines that have been added.
    pub fn read(&mut self) -> Reading {
        let mut reading = Reading::default();
        if self.file.is_none() {
            self.file = self.find(RECENT_DAYS);
        }
        let Some(mut file) = self.file.as_ref().and_then(|file| File::open(file).ok()).map(BufReader::new) else {
            return reading;
        };
        let mut position = file.seek(SeekFrom::Start(self.offset)).unwrap_or_default();
        let mut piece = Vec::new();
        while let Ok(length @ 1..) = (&mut file).take(MAX_LINE_BYTES).read_until(b'\n', &mut piece) {
            let is_whole_line = position == self.offset;
            position += length as u64;
            if piece.ends_with(b"\n") {
                if is_whole_line {
                    self.read_line(&String::from_utf8_lossy(&piece), &mut reading);
                }
                self.offset = position;
            }
            piece.clear();
        }
        reading
    }

    fn read_line(&mut self, line: &str, reading: &mut Reading) {
        let Some(record) = line.contains("\"token_").then(|| line.parse::<Value>().ok()).flatten() else { return };
        let payload = &record["payload"];
        if record["type"] == "token_usage_record" {
            self.has_requests = true;
            reading.requests.push(ModelRequest {
                id: format!("{} {}", self.thread, self.offset),
                model: payload["model"].as_str().map(str::to_owned),
                usage: tokens(&payload["usage"]),
                ..ModelRequest::default()
            });
        } else if payload["type"] == "token_count" {
            let limits = &payload["rate_limits"];
            reading.windows.extend(["primary", "secondary"].into_iter().filter_map(|name| window(name, &limits[name])));
        }
    }
}

fn latest_first(folder: &Path) -> std::vec::IntoIter<PathBuf> {
    let mut entries: Vec<_> = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    entries.sort_by_cached_key(|path| Reverse(path.clone()));
    entries.into_iter()
}

/// Codex's input count includes the cached tokens.
pub(super) fn tokens(usage: &Value) -> Usage {
    Usage {
        input_tokens: report::count(usage, &["input_tokens"]),
        cache_read_tokens: report::count(usage, &["cached_input_tokens"]),
        cache_write_tokens: report::count(usage, &["cache_write_input_tokens"]),
        output_tokens: report::count(usage, &["output_tokens"]),
        ..Usage::default()
    }
}

fn window(name: &str, fields: &Value) -> Option<UsageWindow> {
    Some(UsageWindow {
        name: name.to_owned(),
        used_percent: fields["used_percent"].as_f64()?,
        resets_at: Timestamp(fields["resets_at"].as_i64()?),
    })
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn only_new_whole_lines_are_read_and_a_long_one_is_passed_over() {
        let home = tempfile::tempdir().unwrap();
        let day = home.path().join("sessions/2026/12/30");
        fs::create_dir_all(&day).unwrap();
        let record = |input: u32| {
            format!(
                r#"{{"type":"token_usage_record","payload":{{"usage":{{"input_tokens":{input},"cached_input_tokens":1}}}}}}"#
            )
        };
        let mut file = File::create(day.join("rollout-now-t1.jsonl")).unwrap();
        writeln!(file, "{}", record(1)).unwrap();
        let env = BTreeMap::from([("CODEX_HOME".to_owned(), home.path().display().to_string())]);
        let mut rollout = Rollout::of_earlier(&env, "t1");
        let mut inputs =
            || rollout.read().requests.iter().map(|request| request.usage.input_tokens).collect::<Vec<_>>();

        write!(file, "{}{}\n{}\n{}", " ".repeat(1 << 16), record(2), record(3), record(4)).unwrap();
        assert_eq!(inputs(), [3]);
        writeln!(file).unwrap();
        assert_eq!(inputs(), [4]);
        assert_eq!(inputs(), [0; 0]);
    }
}
