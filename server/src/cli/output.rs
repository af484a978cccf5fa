//! Where a command's words go. Whatever is written here is made harmless to a terminal first.

use std::{
    borrow::Cow,
    fmt::{Display, Write as _},
    io::{self, BufWriter, IsTerminal, Stdout, Write},
    process::ExitCode,
};

use anstream::{AutoStream, ColorChoice};
use anstyle::{AnsiColor, Style};
use ekiden_schemas::Refusal;
use serde::Serialize;
use serde_json::Value;

use super::table::Table;
use crate::{Result, tools::Reply};

pub(super) struct Output {
    pub(super) json: bool,
    pub(super) warnings: Vec<String>,
    pub(super) notices: Vec<String>,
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

/// What a piece of text means, which decides its colour.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Tone {
    Plain,
    Faint,
    Strong,
    Good,
    Busy,
    Warn,
    Bad,
}

impl Output {
    pub(super) fn standard(json: bool) -> Self {
        let colour = AutoStream::choice(&io::stdout()) != ColorChoice::Never;
        Self { json, sink: Sink::Standard { stdout: BufWriter::new(io::stdout()), colour }, ..Self::text() }
    }

    pub(super) fn text() -> Self {
        let sink = Sink::Text(Vec::new());
        Self { json: false, warnings: Vec::new(), notices: Vec::new(), sink, broken: None, failed: false }
    }

    /// Writes a reply: with `--json` as the reply object, else as `show` words it.
    pub(super) fn report(&mut self, reply: &impl Serialize, show: impl FnOnce(&mut Self)) {
        if self.json {
            self.reply(Ok(serde_json::to_value(reply).unwrap_or_default()));
        } else {
            show(self);
            self.advise();
        }
    }

    /// Writes a refusal, and makes the command fail.
    pub(super) fn refuse(&mut self, refusal: Refusal) {
        self.fail();
        if self.json {
            self.reply(Err(refusal));
        } else {
            self.advise();
            self.aside(Tone::Bad, "error: ", &with_commands(&refusal.to_string()));
        }
    }

    pub(super) fn fail(&mut self) {
        self.failed = true;
    }

    pub(super) fn line(&mut self, text: impl Display) {
        self.styled(&[(Tone::Plain, &text.to_string())]);
    }

    /// One line of several parts.
    pub(super) fn styled(&mut self, parts: &[(Tone, &str)]) {
        let styled = |(tone, text): &(Tone, &str)| {
            let style = if self.has_colour() { tone.style() } else { Style::new() };
            format!("{style}{}{style:#}", harmless(text))
        };
        self.verbatim(parts.iter().map(styled).chain(["\n".to_owned()]).collect::<String>());
    }

    pub(super) fn heading(&mut self, text: &str) {
        self.line("");
        self.styled(&[(Tone::Strong, text)]);
    }

    pub(super) fn indented(&mut self, indent: usize, text: &str) {
        text.trim_end().lines().for_each(|line| self.line(format!("{:indent$}{line}", "").trim_end()));
    }

    pub(super) fn table(&mut self, table: Table) {
        self.verbatim(table.render(self.is_terminal(), self.has_colour()));
    }

    /// Bytes for a program to read, or text that has been made harmless.
    pub(super) fn verbatim(&mut self, bytes: impl AsRef<[u8]>) {
        match &mut self.sink {
            Sink::Standard { stdout, .. } if self.broken.is_none() => {
                self.broken = stdout.write_all(bytes.as_ref()).err();
            }
            Sink::Standard { .. } => {}
            Sink::Text(text) => text.extend(bytes.as_ref()),
        }
    }

    /// One line of JSON. JSON itself escapes only the first 32 control characters.
    pub(super) fn json_line(&mut self, value: &impl Serialize) {
        let line = serde_json::to_string(value).unwrap_or_default();
        self.verbatim(escaped(&line, |text, c| write!(text, "\\u{:04x}", u32::from(c))).as_bytes());
        self.verbatim("\n");
    }

    /// A remark for a person, which is no part of the result.
    pub(super) fn note(&mut self, text: impl Display) {
        if !self.json {
            self.aside(Tone::Plain, "", &text.to_string());
        }
    }

    pub(super) fn warn(&mut self, text: impl Into<String>) {
        self.warnings.push(text.into());
    }

    /// Shows the warnings and notices so far, unless they belong in the reply object.
    pub(super) fn advise(&mut self) {
        if !self.json {
            for text in std::mem::take(&mut self.warnings) {
                self.aside(Tone::Warn, "warning: ", &with_commands(&text));
            }
            for text in std::mem::take(&mut self.notices) {
                self.aside(Tone::Busy, "notice: ", &text);
            }
        }
    }

    /// Sends on what has been written. False once nobody reads it.
    pub(super) fn flush(&mut self) -> bool {
        if let (Sink::Standard { stdout, .. }, None) = (&mut self.sink, &self.broken) {
            self.broken = stdout.flush().err();
        }
        self.is_open()
    }

    pub(super) fn is_open(&self) -> bool {
        self.broken.is_none()
    }

    pub(super) fn is_terminal(&self) -> bool {
        matches!(&self.sink, Sink::Standard { stdout, .. } if stdout.get_ref().is_terminal())
    }

    /// Whether a program may be reading stdout.
    pub(super) fn is_piped(&self) -> bool {
        matches!(self.sink, Sink::Standard { .. }) && !self.is_terminal()
    }

    pub(super) fn shows_progress(&self) -> bool {
        matches!(self.sink, Sink::Standard { .. }) && io::stderr().is_terminal()
    }

    pub(super) fn finish(mut self) -> ExitCode {
        self.advise();
        self.flush();
        // A reader that has seen enough, as `head` does, is no failure.
        if let Some(error) = self.broken.as_ref().filter(|error| error.kind() != io::ErrorKind::BrokenPipe) {
            self.aside(Tone::Bad, "error: ", &format!("The output could not be written: {error}."));
            self.fail();
        }
        if self.failed { ExitCode::FAILURE } else { ExitCode::SUCCESS }
    }

    pub(super) fn into_text(mut self) -> String {
        self.advise();
        let Sink::Text(text) = self.sink else { return String::new() };
        String::from_utf8_lossy(&text).into_owned()
    }

    fn reply(&mut self, result: Result<Value>) {
        let (warnings, notices) = (std::mem::take(&mut self.warnings), std::mem::take(&mut self.notices));
        self.json_line(&Reply { result, warnings, notices }.into_json());
    }

    /// Writes to stderr, after all that went to stdout before.
    fn aside(&mut self, tone: Tone, label: &str, text: &str) {
        if let Sink::Text(_) = self.sink {
            return self.styled(&[(tone, label), (Tone::Plain, text)]);
        }
        self.flush();
        let style = tone.style();
        writeln!(anstream::stderr(), "{style}{label}{style:#}{}", harmless(text)).ok();
    }

    fn has_colour(&self) -> bool {
        matches!(self.sink, Sink::Standard { colour: true, .. })
    }
}

impl Tone {
    pub(super) fn style(self) -> Style {
        match self {
            Self::Plain => Style::new(),
            Self::Faint => Style::new().dimmed(),
            Self::Strong => Style::new().bold(),
            Self::Good => AnsiColor::Green.on_default(),
            Self::Busy => AnsiColor::Cyan.on_default(),
            Self::Warn => AnsiColor::Yellow.on_default(),
            Self::Bad => AnsiColor::Red.on_default(),
        }
    }
}

/// The rules name tools, and a person types commands.
pub(super) fn with_commands(advice: &str) -> String {
    let same = ["create", "show", "list", "link", "claim", "complete", "block", "unblock", "review", "comment"];
    let commands = same.map(|word| (word, word)).into_iter().chain([("update", "edit")]);
    commands.fold(advice.to_owned(), |advice, (tool, command)| {
        let typed = format!("`ekiden kanban {command}`");
        let advice = advice.replace(&format!("Call kanban_{tool}"), &format!("Run {typed}"));
        let advice = advice.replace(&format!("call kanban_{tool}"), &format!("run {typed}"));
        advice.replace(&format!(" kanban_{tool}"), &format!(" {typed}"))
    })
}

/// Text in which whatever would steer a terminal is spelt out.
pub(super) fn harmless(text: &str) -> Cow<'_, str> {
    let spell = |text: &mut String, c: char| write!(text, "{}", c.escape_default());
    if text.contains("\r\n") {
        escaped(&text.replace("\r\n", "\n"), spell).into_owned().into()
    } else {
        escaped(text, spell)
    }
}

/// As [`harmless`], on one line.
pub(super) fn harmless_line(text: &str) -> String {
    harmless(text).replace(['\n', '\t'], " ")
}

fn escaped(text: &str, spell: impl Fn(&mut String, char) -> std::fmt::Result) -> Cow<'_, str> {
    // The two ranges turn the direction of the text that follows them.
    let steers = |c: char| {
        (c.is_control() && !matches!(c, '\n' | '\t')) || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    if !text.contains(steers) {
        return text.into();
    }
    let mut safe = String::with_capacity(text.len());
    for c in text.chars() {
        if steers(c) {
            spell(&mut safe, c).ok();
        } else {
            safe.push(c);
        }
    }
    safe.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_are_spelt_out_and_line_breaks_kept() {
        assert_eq!(harmless("a\u{1b}[2J\r\n배포\tb\r\u{9b}\u{202e}"), "a\\u{1b}[2J\n배포\tb\\r\\u{9b}\\u{202e}");
    }

    #[test]
    fn advice_names_commands() {
        let advice = with_commands("Call kanban_unblock, or kanban_update.");
        assert_eq!(advice, "Run `ekiden kanban unblock`, or `ekiden kanban edit`.");
    }

    #[test]
    fn json_holds_no_control_character_and_reads_back_the_same() {
        let (text, mut out) = ("\u{1b}\u{7f}\u{9b}\u{202e} 배포\n", Output::text());
        out.json_line(&text);
        let line = out.into_text();
        assert_eq!(line, "\"\\u001b\\u007f\\u009b\\u202e 배포\\n\"\n");
        assert_eq!(serde_json::from_str::<String>(&line).unwrap(), text);
    }
}
