//! Reading an export file, which may come from anyone.

use std::io::{BufRead, Read};

use ekiden_core::{model::Board, rules::import::work};
use ekiden_schemas::{Code, Refusal, json_size::JsonSize, run::RunKind, text};

use super::importer::{self, Imported, OnProgress};
use crate::{
    Result,
    engine::{Engine, Scope},
    tools::export::entry::{Entry, VERSION},
};

/// Room for the largest attachment in base64.
const MAX_LINE_BYTES: u64 = 40 << 20;
/// More than any record that was made within the limits of a call.
const MAX_LINE_VALUES: usize = 2_000_000;

/// Imports all of a file or none of it, under the caller's `--board` if there is one.
pub(crate) fn import_file(
    engine: &Engine,
    scope: &Scope,
    source: &mut dyn BufRead,
    progress: OnProgress,
) -> Result<Imported> {
    let mut lines = Lines { source, number: 0, line: Vec::new() };
    let first = lines.next();
    let Ok(Some(Entry::EkidenExport(header))) = first else {
        let cause = first.err().map(|refusal| format!(" {}", refusal.cause())).unwrap_or_default();
        return Err(Code::Invalid
            .because(format!("This is not what `ekiden export` writes.{cause}"))
            .next("Use `ekiden import hermes DIR` or `ekiden import beads PATH` for theirs, and `ekiden restore FILE` for a backup."));
    };
    if header.version > VERSION {
        let version = header.version;
        return Err(Code::Invalid
            .because(format!("The file has format {version}, and this ekiden reads {VERSION}."))
            .next("Install a newer one."));
    }
    // Tokens may read whatever is in a board's folder, so a file cannot choose one.
    let folder = header.folder.clone().filter(|folder| Some(folder) == scope.location.repository.as_ref());
    let has_folder = folder.is_some();
    let lost_folder = header.folder.filter(|_| !has_folder);
    let slug = scope.location.board.clone().unwrap_or(header.board);
    let board = Board { slug, name: header.name, description: header.description, folder, ..Board::default() };

    importer::import_board(engine, scope, board, progress, |importer| {
        if let Some(folder) = lost_folder {
            importer.note(
                "Not tied to its old folder (run `ekiden kanban boards switch` in its repository)",
                folder.display(),
            );
        }
        for count in 0.. {
            match lines.next()? {
                Some(Entry::End { entries }) if entries == count => break,
                Some(Entry::End { entries }) => {
                    return Err(
                        Code::Invalid.because(format!("The file has {count} entries, and should have {entries}."))
                    );
                }
                Some(mut entry) => {
                    if header.version == 1 {
                        upgrade(&mut entry);
                    }
                    importer.add(entry).map_err(|refusal| lines.locate(refusal))?;
                }
                None => {
                    return Err(Code::Invalid.because("The file has been cut short.").next("Export the board again."));
                }
            }
        }
        if header.has_confined_code && (has_folder || importer.has_found_work) {
            work::keep_confined(importer.ctx)?;
        }
        lines
            .next()?
            .map_or(Ok(()), |_| Err(lines.locate(Code::Invalid.because("A file holds one board, and that has ended."))))
    })
}

/// Format 1 did not say which runs had begun.
fn upgrade(entry: &mut Entry) {
    if let Entry::Run(run) = entry {
        run.has_begun = run.started_at.is_some() && run.kind() != RunKind::Claim;
    }
}

struct Lines<'a> {
    source: &'a mut dyn BufRead,
    number: u64,
    line: Vec<u8>,
}

impl Lines<'_> {
    fn next(&mut self) -> Result<Option<Entry>> {
        loop {
            self.line.clear();
            self.number += 1;
            let read = (&mut self.source).take(MAX_LINE_BYTES + 1).read_until(b'\n', &mut self.line);
            match read.map_err(|error| Code::Unavailable.because(format!("The file cannot be read: {error}.")))? as u64
            {
                0 => return Ok(None),
                1..=MAX_LINE_BYTES => {}
                _ => return Err(self.locate(Code::Limit.because("It is over 40 MiB, the limit for a line."))),
            }
            let wrong = |why: String| self.locate(Code::Invalid.because(why));
            let text = str::from_utf8(&self.line).map_err(|_| wrong("It is not UTF-8.".to_owned()))?;
            let text = text.trim_start_matches('\u{feff}').trim();
            if text.len() > MAX_LINE_VALUES && JsonSize::of(text).values() > MAX_LINE_VALUES {
                return Err(self.locate(Code::Limit.because(format!("It holds more than {MAX_LINE_VALUES} values."))));
            }
            if !text.is_empty() {
                let cause = |error: serde_json::Error| text::headline(&error.to_string().replace("line 1 ", ""));
                return serde_json::from_str(text).map_err(|error| wrong(format!("It is no entry: {}.", cause(error))));
            }
        }
    }

    /// Adds the number of the line that was read last.
    fn locate(&self, refusal: Refusal) -> Refusal {
        refusal.context(&format!("Line {}:", self.number))
    }
}
