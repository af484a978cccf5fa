//! `allowed_checks`: globs over command lines.

use globset::GlobBuilder;

use super::shell::{self, Word};

/// Whether an agent may give this line as a card's `verify`.
///
/// The line runs without a shell, so its words are what is matched. One that a shell would read as several commands
/// is refused all the same, since it would not do what its writer meant.
pub(crate) fn is_allowed_check(line: &str, globs: &[String]) -> bool {
    let is_compound = shell::parse(line).is_ok_and(|commands| commands.len() > 1);
    let words: Vec<_> = shlex::split(line).into_iter().flatten().map(|text| Word { text, glob: false }).collect();
    !is_compound && !words.is_empty() && matches(&words, globs)
}

/// Whether one simple command matches a glob. Its words are joined by spaces, and one that holds a space is quoted.
pub(super) fn matches(words: &[Word], globs: &[String]) -> bool {
    let shown = |word: &Word| if word.text.contains(' ') { format!("'{}'", word.text) } else { word.text.clone() };
    let line = words.iter().map(shown).collect::<Vec<_>>().join(" ");
    globs.iter().any(|glob| {
        if shlex::split(glob).is_some_and(|exact| exact.iter().eq(words.iter().map(|word| &word.text))) {
            return true;
        }
        // Compiling every glob for every call would take most of the hook's time.
        let literal = glob.split(['*', '?', '[', '{', '\\']).next().unwrap_or_default();
        line.starts_with(literal)
            && GlobBuilder::new(glob).build().is_ok_and(|glob| glob.compile_matcher().is_match(&line))
    })
}
