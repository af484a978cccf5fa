//! Text on a terminal: its colours, and escaping whatever would steer the terminal.

use std::{borrow::Cow, fmt::Write};

use anstyle::{AnsiColor, Style};

/// What a piece of text means, which decides its colour.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Tone {
    Plain,
    Faint,
    Strong,
    Good,
    Busy,
    Warn,
    Bad,
}

impl Tone {
    pub(crate) fn style(self) -> Style {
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

/// Text in which whatever would steer a terminal is spelt out.
pub(crate) fn escape_controls(text: &str) -> Cow<'_, str> {
    let spell = |text: &mut String, c: char| write!(text, "{}", c.escape_default());
    if text.contains("\r\n") {
        escape_with(&text.replace("\r\n", "\n"), spell).into_owned().into()
    } else {
        escape_with(text, spell)
    }
}

/// As [`escape_controls`], on one line.
pub(crate) fn escape_to_one_line(text: &str) -> String {
    escape_controls(text).replace(['\n', '\t'], " ")
}

pub(super) fn escape_with(text: &str, spell: impl Fn(&mut String, char) -> std::fmt::Result) -> Cow<'_, str> {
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
        assert_eq!(escape_controls("a\u{1b}[2J\r\n배포\tb\r\u{9b}\u{202e}"), "a\\u{1b}[2J\n배포\tb\\r\\u{9b}\\u{202e}");
    }
}
