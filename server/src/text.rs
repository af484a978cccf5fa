//! Small things done to text everywhere.

use std::{borrow::Cow, fmt::Write, time::Duration};

use ekiden_schemas::Timestamp;
use sha2::{Digest, Sha256};
use unicode_normalization::UnicodeNormalization;

/// The form in which text is compared: composed, and in lower case.
pub(crate) fn fold(text: &str) -> String {
    if text.is_ascii() { text.to_ascii_lowercase() } else { text.nfc().flat_map(char::to_lowercase).collect() }
}

/// The first `max` characters, with a mark if there were more.
pub(crate) fn head(text: &str, max: usize) -> Cow<'_, str> {
    match text.char_indices().nth(max) {
        None => text.into(),
        Some((end, _)) => format!("{}… [{} more characters]", &text[..end], text[end..].chars().count()).into(),
    }
}

/// The last `max` characters.
pub(crate) fn tail(text: &str, max: usize) -> &str {
    text.char_indices().rev().nth(max).map_or(text, |(before, c)| &text[before + c.len_utf8()..])
}

/// The first line, cut to fit in a list.
pub(crate) fn headline(text: &str) -> String {
    const MAX: usize = 120;
    let line = text.trim().lines().next().unwrap_or_default();
    line.char_indices().nth(MAX).map_or_else(|| line.to_owned(), |(end, _)| format!("{}…", &line[..end]))
}

/// The text, unless it is absent or blank.
pub(crate) fn filled(text: Option<String>) -> Option<String> {
    text.filter(|text| !text.trim().is_empty())
}

/// Things joined by commas, the first twenty at most.
pub(crate) fn list<T: ToString>(things: impl IntoIterator<Item = T>) -> String {
    let mut things = things.into_iter();
    let shown = things.by_ref().take(20).map(|thing| thing.to_string()).collect::<Vec<_>>().join(", ");
    match things.count() {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

/// The choice that `given` is most like.
pub(crate) fn nearest<'a>(given: &str, choices: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let given: String = given.to_lowercase().chars().take(64).collect();
    // `id` is meant for `task_id`, however few of their letters line up.
    let is_part = |choice: &str| choice.split('_').any(|word| word == given);
    let likeness = |choice: &&str| strsim::jaro_winkler(&given, choice) + f64::from(is_part(choice));
    choices.into_iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b)))
}

/// RFC 3339, in UTC.
pub(crate) fn time(at: Timestamp) -> String {
    jiff::Timestamp::from_second(at.0).map_or_else(|_| at.to_string(), |at| at.to_string())
}

/// A span in its largest unit, such as `3h`.
pub(crate) fn span(seconds: u64) -> String {
    let exact = humantime::format_duration(Duration::from_secs(seconds)).to_string();
    exact.split(' ').next().unwrap_or_default().to_owned()
}

pub(crate) fn hex(bytes: &[u8]) -> String {
    bytes.iter().fold(String::new(), |mut hex, byte| {
        write!(hex, "{byte:02x}").ok();
        hex
    })
}

/// SHA-256, in hex.
pub(crate) fn digest(bytes: impl AsRef<[u8]>) -> String {
    hex(&Sha256::digest(bytes))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn decomposed_hangul_and_capitals_fold_to_one_form() {
        assert_eq!(fold("\u{1107}\u{1162}\u{1111}\u{1169} ÉTÉ"), "배포 été");
    }

    #[test]
    fn cuts_fall_between_characters() {
        assert_eq!(head("가나다라", 2), "가나… [2 more characters]");
        assert_eq!((tail("가나다라", 2), tail("가나", 2), head("가나", 2).as_ref()), ("다라", "가나", "가나"));
    }
}
