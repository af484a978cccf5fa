//! Where a command's words go. Whatever would steer a terminal is escaped first.

use std::{
    fmt::{Display, Write as _},
    io::{self, BufWriter, IsTerminal, Stdout, Write},
    process::ExitCode,
};

use anstream::{AutoStream, ColorChoice};
use anstyle::Style;
use ekiden_schemas::{Reader, Refusal};
use serde::Serialize;

pub(crate) use super::style::Tone;
use super::{
    style::{escape_controls, escape_with},
    table::{Layout, Table},
};
use crate::{
    Result,
    tools::{Reply, ReplyBody},
};

pub(crate) struct Output {
    pub(crate) json: bool,
    /// Whom refusals are worded for.
    pub(crate) reader: Reader,
    pub(crate) warnings: Vec<String>,
    pub(crate) notices: Vec<String>,
    sink: Sink,
    /// Why stdout takes no more.
    broken: Option<io::Error>,
    failed: bool,
}

enum Sink {
    Standard {
        stdout: BufWriter<Stdout>,
        colour: bool,
    },
    /// Both streams, in order, for a chat.
    Text(Vec<u8>),
}

impl Output {
    pub(crate) fn standard() -> Self {
        let colour = AutoStream::choice(&io::stdout()) != ColorChoice::Never;
        Self { sink: Sink::Standard { stdout: BufWriter::new(io::stdout()), colour }, ..Self::text() }
    }

    pub(crate) fn text() -> Self {
        let sink = Sink::Text(Vec::new());
        Self {
            json: false,
            reader: Reader::Person,
            warnings: Vec::new(),
            notices: Vec::new(),
            sink,
            broken: None,
            failed: false,
        }
    }

    /// Writes a reply: with `--json` as the reply object, else as `show` words it.
    pub(crate) fn report(&mut self, reply: &impl Serialize, show: impl FnOnce(&mut Self)) {
        if self.json {
            self.report_json(ReplyBody::of(reply));
        } else {
            show(self);
            self.show_warnings_and_notices();
        }
    }

    /// Writes a refusal, and makes the command fail.
    pub(crate) fn refuse(&mut self, refusal: Refusal) {
        self.fail();
        if self.json {
            self.report_json(Err(refusal));
        } else {
            self.show_warnings_and_notices();
            self.write_to_stderr(Tone::Bad, "error: ", &refusal.words(self.reader));
        }
    }

    pub(crate) fn fail(&mut self) {
        self.failed = true;
    }

    pub(crate) fn line(&mut self, text: impl Display) {
        self.styled(&[(Tone::Plain, &text.to_string())]);
    }

    /// One line of several parts.
    pub(crate) fn styled(&mut self, parts: &[(Tone, &str)]) {
        let styled = |(tone, text): &(Tone, &str)| {
            let style = if self.has_colour() { tone.style() } else { Style::new() };
            format!("{style}{}{style:#}", escape_controls(text))
        };
        self.verbatim(parts.iter().map(styled).chain(["\n".to_owned()]).collect::<String>());
    }

    pub(crate) fn heading(&mut self, text: &str) {
        self.line("");
        self.styled(&[(Tone::Strong, text)]);
    }

    pub(crate) fn indented(&mut self, indent: usize, text: &str) {
        text.trim_end().lines().for_each(|line| self.line(format!("{:indent$}{line}", "").trim_end()));
    }

    pub(crate) fn table(&mut self, table: Table) {
        self.verbatim(table.render(Layout { fits_terminal: self.is_terminal(), has_colour: self.has_colour() }));
    }

    /// Bytes for a program to read, or text that has been escaped.
    pub(crate) fn verbatim(&mut self, bytes: impl AsRef<[u8]>) {
        match &mut self.sink {
            Sink::Standard { stdout, .. } if self.broken.is_none() => {
                self.broken = stdout.write_all(bytes.as_ref()).err();
            }
            Sink::Standard { .. } => {}
            Sink::Text(text) => text.extend(bytes.as_ref()),
        }
    }

    /// One line of JSON. JSON itself escapes only the first 32 control characters.
    pub(crate) fn json_line(&mut self, value: &impl Serialize) {
        self.json_text_line(&serde_json::to_string(value).unwrap_or_default());
    }

    /// As [`Self::json_line`], for what is JSON already.
    pub(crate) fn json_text_line(&mut self, line: &str) {
        self.verbatim(escape_with(line, |text, c| write!(text, "\\u{:04x}", u32::from(c))).as_bytes());
        self.verbatim("\n");
    }

    /// A remark for a person, which is no part of the result.
    pub(crate) fn note(&mut self, text: impl Display) {
        if !self.json {
            self.write_to_stderr(Tone::Plain, "", &text.to_string());
        }
    }

    pub(crate) fn warn(&mut self, text: impl Into<String>) {
        self.warnings.push(text.into());
    }

    /// Shows the warnings and notices so far, unless they belong in the reply object.
    pub(crate) fn show_warnings_and_notices(&mut self) {
        if !self.json {
            for text in std::mem::take(&mut self.warnings) {
                self.write_to_stderr(Tone::Warn, "warning: ", &text);
            }
            for text in std::mem::take(&mut self.notices) {
                self.write_to_stderr(Tone::Busy, "notice: ", &text);
            }
        }
    }

    /// Sends on what has been written. False once nobody reads it.
    pub(crate) fn flush(&mut self) -> bool {
        if let (Sink::Standard { stdout, .. }, None) = (&mut self.sink, &self.broken) {
            self.broken = stdout.flush().err();
        }
        self.is_open()
    }

    pub(crate) fn is_open(&self) -> bool {
        self.broken.is_none()
    }

    pub(crate) fn is_terminal(&self) -> bool {
        matches!(&self.sink, Sink::Standard { stdout, .. } if stdout.get_ref().is_terminal())
    }

    /// Whether a program may be reading stdout.
    pub(crate) fn is_piped(&self) -> bool {
        matches!(self.sink, Sink::Standard { .. }) && !self.is_terminal()
    }

    pub(crate) fn shows_progress(&self) -> bool {
        matches!(self.sink, Sink::Standard { .. }) && io::stderr().is_terminal()
    }

    pub(crate) fn finish(mut self) -> ExitCode {
        self.show_warnings_and_notices();
        self.flush();
        // A reader that has seen enough, as `head` does, is no failure.
        if let Some(error) = self.broken.as_ref().filter(|error| error.kind() != io::ErrorKind::BrokenPipe) {
            self.write_to_stderr(Tone::Bad, "error: ", &format!("The output could not be written: {error}."));
            self.fail();
        }
        if self.failed { ExitCode::FAILURE } else { ExitCode::SUCCESS }
    }

    pub(crate) fn into_text(mut self) -> String {
        self.show_warnings_and_notices();
        let Sink::Text(text) = self.sink else { return String::new() };
        String::from_utf8_lossy(&text).into_owned()
    }

    /// Writes the reply object, with the warnings and notices so far.
    pub(crate) fn report_json(&mut self, result: Result<ReplyBody>) {
        let warnings = std::mem::take(&mut self.warnings);
        let notices = std::mem::take(&mut self.notices);
        self.json_text_line(&Reply { result, warnings, notices }.into_json(self.reader));
    }

    /// Writes to stderr, after all that went to stdout before.
    fn write_to_stderr(&mut self, tone: Tone, label: &str, text: &str) {
        if let Sink::Text(_) = self.sink {
            return self.styled(&[(tone, label), (Tone::Plain, text)]);
        }
        self.flush();
        let style = tone.style();
        writeln!(anstream::stderr(), "{style}{label}{style:#}{}", escape_controls(text)).ok();
    }

    fn has_colour(&self) -> bool {
        matches!(self.sink, Sink::Standard { colour: true, .. })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn json_holds_no_control_character_and_reads_back_the_same() {
        let (text, mut out) = ("\u{1b}\u{7f}\u{9b}\u{202e} 배포\n", Output::text());
        out.json_line(&text);
        let line = out.into_text();
        assert_eq!(line, "\"\\u001b\\u007f\\u009b\\u202e 배포\\n\"\n");
        assert_eq!(serde_json::from_str::<String>(&line).unwrap(), text);
    }
}
