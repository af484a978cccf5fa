//! Finds Beads's file, and splits it into issues.

use std::{
    collections::BTreeMap,
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
};

use ekiden_schemas::{Code, Refusal, json_size::JsonSize, text};
use encoding_rs_io::DecodeReaderBytesBuilder;
use serde_json::{Value, value::RawValue};

use super::{Notes, issue::Issue};

const MAX_FILE_BYTES: u64 = 256 << 20;
/// A file with more faults than this is something else, and is read no further.
const MAX_FAULTS: usize = 50;

/// The file that a path means: itself, or the board's in a repository or in its `.beads` folder.
pub fn locate(path: &Path) -> Result<PathBuf, Refusal> {
    if !path.is_dir() {
        return Ok(path.to_owned());
    }
    let names = [".beads/issues.jsonl", ".beads/beads.jsonl", "issues.jsonl", "beads.jsonl"];
    names.into_iter().map(|name| path.join(name)).find(|file| file.is_file()).ok_or_else(|| {
        Code::NotFound
            .because(format!("{} has no .beads/issues.jsonl.", path.display()))
            .next("Run `bd export > issues.jsonl` in the project, and name that file.")
    })
}

/// Each issue once, oldest first.
pub(super) fn read(file: &Path, notes: &mut Notes, progress: &dyn Fn(u64)) -> Result<Vec<Issue>, Refusal> {
    let text = read_text(file)?;
    let mut issues = BTreeMap::<String, Issue>::new();
    let mut faults = Vec::new();
    for (count, (line, record)) in
        (0..).zip(Records { rest: &text, line: 1, is_list: text.trim_start().starts_with('[') })
    {
        if count % 1000 == 0 {
            progress(count);
        }
        match record.and_then(parse).and_then(|fields| Issue::read(fields, notes)) {
            Ok(None) => {}
            Ok(Some(issue)) => keep_latest(&mut issues, issue, notes),
            Err(fault) if faults.len() < MAX_FAULTS => faults.push(format!("Line {line}: {fault}")),
            Err(_) => {
                faults.push(format!("There are more from line {line} on."));
                break;
            }
        }
    }
    if !faults.is_empty() {
        return Err(Code::Invalid
            .because(format!("{} has lines that are no Beads issues, so nothing was imported.", file.display()))
            .next("Correct or remove them, or write the file again with `bd export`.")
            .quoting(faults.join("\n")));
    }
    let mut issues: Vec<_> = issues.into_values().collect();
    issues.sort_by_key(|issue| issue.created_at);
    Ok(issues)
}

fn read_text(path: &Path) -> Result<String, Refusal> {
    let name = path.display();
    let unreadable = |error: io::Error| {
        let step = if error.kind() == io::ErrorKind::InvalidData { "Save it as UTF-8." } else { "Check its name." };
        Code::Invalid.because(format!("{name} cannot be read: {error}.")).next(step)
    };
    let too_large = || Code::Limit.because(format!("{name} is over 256 MiB.")).next("Import it in parts.");
    let source: Box<dyn Read> = if path == "-" {
        Box::new(io::stdin())
    } else {
        let file = File::open(path).map_err(unreadable)?;
        if file.metadata().map_err(unreadable)?.len() > MAX_FILE_BYTES {
            return Err(too_large());
        }
        Box::new(file)
    };
    let decoded = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(source);
    let mut text = String::new();
    if decoded.take(MAX_FILE_BYTES + 1).read_to_string(&mut text).map_err(unreadable)? as u64 > MAX_FILE_BYTES {
        return Err(too_large());
    }
    Ok(text)
}

/// A merge of two branches can leave two lines for one issue.
fn keep_latest(issues: &mut BTreeMap<String, Issue>, issue: Issue, notes: &mut Notes) {
    if let Some(other) = issues.get(&issue.id) {
        notes.push(("Is in the file more than once, and its latest line was taken", issue.id.clone()));
        if other.updated_at > issue.updated_at {
            return;
        }
    }
    issues.insert(issue.id.clone(), issue);
}

fn parse(record: &str) -> Result<serde_json::Map<String, Value>, String> {
    JsonSize::of(record).check("It").map_err(|refusal| refusal.cause().to_owned())?;
    serde_json::from_str(record).map_err(|_| format!("It is no JSON object: {}", text::headline(record)))
}

/// The JSON values of a text, each with its line. They may be spread over lines, or be the items of one list, as
/// `bd list --json` prints them. After one that is broken, it goes on with the next line.
struct Records<'a> {
    rest: &'a str,
    line: usize,
    is_list: bool,
}

impl<'a> Records<'a> {
    fn take(&mut self, bytes: usize) -> &'a str {
        let (taken, rest) = self.rest.split_at(bytes);
        self.rest = rest;
        self.line += taken.matches('\n').count();
        taken
    }
}

impl<'a> Iterator for Records<'a> {
    type Item = (usize, Result<&'a str, String>);

    fn next(&mut self) -> Option<Self::Item> {
        let is_list = self.is_list;
        let is_between = |c: char| c.is_whitespace() || c == '\u{feff}' || (is_list && "[,]".contains(c));
        self.take(self.rest.len() - self.rest.trim_start_matches(is_between).len());
        let line = self.line;
        Some(match serde_json::Deserializer::from_str(self.rest).into_iter::<&RawValue>().next()? {
            Ok(value) => (line, Ok(self.take(value.get().len()))),
            Err(error) => {
                let broken = self.take(self.rest.find('\n').unwrap_or(self.rest.len()));
                let fault = if ["<<<<<<<", "=======", ">>>>>>>", "|||||||"].iter().any(|mark| broken.starts_with(mark))
                {
                    "It is the mark of a merge conflict.".to_owned()
                } else {
                    let cause = error.to_string();
                    let cause = cause.split(" at line ").next().unwrap_or_default();
                    format!("It is not JSON ({cause}): {}", text::headline(broken))
                };
                (line, Err(fault))
            }
        })
    }
}
