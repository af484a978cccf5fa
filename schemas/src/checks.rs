//! `allowed_checks`: globs over command lines. The rules hold a card's `verify` to them, and the runner an agent's
//! commands.

use globset::GlobBuilder;

/// Whether an agent may give this line as a card's `verify`.
///
/// The line runs without a shell, so its words are what is matched. One that a shell would read as several commands
/// is refused all the same, since it would not do what its writer meant.
pub fn is_allowed_verify(line: &str, globs: &[String]) -> bool {
    let words = shlex::split(line).unwrap_or_default();
    let words: Vec<_> = words.iter().map(String::as_str).collect();
    !words.is_empty() && !has_several_commands(line.trim()) && is_allowed(&words, globs)
}

/// Whether one simple command matches a glob. Its words are joined by spaces, and one that holds a space is quoted.
pub fn is_allowed(words: &[&str], globs: &[String]) -> bool {
    let shown = |word: &&str| if word.contains(' ') { format!("'{word}'") } else { (*word).to_owned() };
    let line = words.iter().map(shown).collect::<Vec<_>>().join(" ");
    globs.iter().any(|glob| {
        if shlex::split(glob).is_some_and(|exact| exact == words) {
            return true;
        }
        // Compiling every glob for every call would take most of the hook's time.
        let literal = glob.split(['*', '?', '[', '{', '\\']).next().unwrap_or_default();
        line.starts_with(literal)
            && GlobBuilder::new(glob).build().is_ok_and(|glob| glob.compile_matcher().is_match(&line))
    })
}

fn has_several_commands(line: &str) -> bool {
    let mut open_quote = None;
    let mut characters = line.chars().peekable();
    while let Some(character) = characters.next() {
        match (open_quote, character) {
            (None | Some('"'), '\\') => drop(characters.next()),
            (None, '"' | '\'') => open_quote = Some(character),
            (None, ';' | '|' | '\n') => return true,
            (None, '&') if characters.peek() == Some(&'&') => return true,
            _ if open_quote == Some(character) => open_quote = None,
            _ => {}
        }
    }
    false
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_verify_is_one_command_that_matches_a_glob() {
        let globs = ["sh check*", "make test", "sh -c \"test -f [a]\"", "[broken"].map(str::to_owned);
        for line in ["sh check.sh", " make  'test'", "sh checks/x 'a; b'", "sh -c 'test -f [a]'"] {
            assert!(is_allowed_verify(line, &globs), "{line}");
        }
        for line in ["", "make test x", "sh check; id", "sh check\nid", "sh check && id", "'make test'", "sh check '"] {
            assert!(!is_allowed_verify(line, &globs), "{line}");
        }
    }
}
