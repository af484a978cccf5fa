//! Compares text with its file in `snapshots/`, less all that differs from one run or machine to the next.
//!
//! `INSTA_UPDATE=always cargo test --workspace --test blackbox -- prompts:: output::` rewrites the files.

use ekiden_conformance::World;

/// Patterns, and what stands for each.
const PLACEHOLDERS: [(&str, &str); 6] = [
    (r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\dZ?", "[time]"),
    (r"\b[0-9a-f]{7,40}\b", "[hash]"),
    // A table's column of durations is as wide as its longest, so the spaces after it go too.
    (r"\b(\d+[hms])+ {2,}", "[Ns]  "),
    (r"\bTIME {2,}", "TIME  "),
    (r"\bSAVED {2,}", "SAVED     "),
    (r"\b(\d+[hms])+\b", "[Ns]"),
];

/// `folder` is one of those in `snapshots/`.
pub(crate) fn assert_snapshot(world: &World, folder: &str, name: &str, text: &str) {
    let text = with_numbered_ids(&text.replace(world.root().to_str().unwrap(), "[root]"));
    let mut settings = insta::Settings::new();
    settings.set_snapshot_path(format!("snapshots/{folder}"));
    settings.set_prepend_module_to_snapshot(false);
    settings.set_omit_expression(true);
    settings.set_filters(PLACEHOLDERS);
    settings.bind(|| insta::assert_snapshot!(name, text));
}

/// Numbers the random ids in the order of their first mention. They keep their width, and two stay two.
fn with_numbered_ids(text: &str) -> String {
    let mut ids: Vec<&str> = Vec::new();
    for word in text.split(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_') {
        if is_id(word) && !ids.contains(&word) {
            ids.push(word);
        }
    }
    ids.iter().enumerate().fold(text.to_owned(), |text, (index, id)| {
        let prefix = &id[..2];
        let number = 1 + ids[..index].iter().filter(|earlier| earlier.starts_with(prefix)).count();
        text.replace(id, &format!("{prefix}{number:08}"))
    })
}

fn is_id(word: &str) -> bool {
    matches!(word.as_bytes(), [_, b'_', digits @ ..] if digits.len() == 8 && digits.iter().all(u8::is_ascii_hexdigit))
}
