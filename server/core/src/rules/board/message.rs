//! Reads a comment's mentions and its prefix.

use ekiden_schemas::text;

const WAKING: [&str; 4] = ["request", "작업요청", "question", "질문"];

/// What a comment says about whom it is for.
#[derive(Debug, PartialEq)]
pub(super) struct Message {
    /// Folded, in order, each once.
    pub(super) mentions: Vec<String>,
    /// Whether its prefix is one that wakes.
    pub(super) asks: bool,
}

impl Message {
    /// A mention of one of the `known` names may run into a particle, as in `@coder님`.
    pub(super) fn parse(body: &str, known: &[String]) -> Self {
        let body = text::fold(body);
        let mut mentions = Vec::new();
        for (at, _) in body.match_indices('@') {
            // An address is no mention.
            let starts_word = !body[..at].ends_with(|c: char| c.is_ascii_alphanumeric() || c == '@');
            let name = name_at(&body[at + 1..], known);
            if starts_word && !name.is_empty() && mentions.len() < 50 && !mentions.iter().any(|seen| seen == name) {
                mentions.push(name.to_owned());
            }
        }
        Self { mentions, asks: prefix(&body).is_some_and(|prefix| WAKING.contains(&prefix.as_str())) }
    }
}

/// The word in brackets that opens a folded comment, before or after its mentions.
pub(super) fn prefix(body: &str) -> Option<String> {
    let mut rest = body;
    loop {
        rest = rest.trim_start_matches(|c: char| c.is_whitespace() || ",:\u{feff}".contains(c));
        let Some(mention) = rest.strip_prefix('@') else { break };
        rest = mention.trim_start_matches(|c: char| !c.is_whitespace() && c != '[');
    }
    rest.strip_prefix('[').and_then(|rest| rest.split_once(']')).map(|(prefix, _)| prefix.replace(' ', ""))
}

fn name_at<'a>(text: &'a str, known: &[String]) -> &'a str {
    let goes_on = |c: char| c.is_ascii_alphanumeric() || c == '-' || c == '_';
    let fits = |name: &&String| text.strip_prefix(name.as_str()).is_some_and(|rest| !rest.starts_with(goes_on));
    let word = || text.find(|c: char| !goes_on(c) && !c.is_alphanumeric()).unwrap_or(text.len());
    &text[..known.iter().filter(fits).map(String::len).max().unwrap_or_else(word)]
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_prefix_counts_only_at_the_start_or_after_the_opening_mentions() {
        let known = ["coder".to_owned(), "codex".to_owned(), "codex-lane".to_owned()];
        for (body, mentions, asks) in [
            ("[request] @coder look", &["coder"][..], true),
            ("@Coder, @codex-lane: [QUESTION] why?", &["coder", "codex-lane"], true),
            ("@coder님 [작업 요청] 확인", &["coder"], true),
            ("[info] [request] @coder", &["coder"], false),
            ("please [request] @coders", &["coders"], false),
            ("[질문] mail ann@coder.example, or @ nobody", &[], true),
        ] {
            let mentions = mentions.iter().map(|name| (*name).to_owned()).collect();
            assert_eq!(Message::parse(body, &known), Message { mentions, asks }, "{body}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn only_the_opening_prefix_wakes_whatever_follows(
            opening in "(@coder[,:님]? +){0,2}",
            rest in r"([@\[\] İ한é\n-]|coder|\[request\]){0,12}",
        ) {
            let parse = |prefix| Message::parse(&format!("{opening}{prefix} {rest} @coder"), &["coder".to_owned()]);
            prop_assert!(parse("[Question]").asks && !parse("[done]").asks && !parse("so").asks);
            prop_assert_eq!(parse("[request]").mentions.iter().filter(|name| *name == "coder").count(), 1);
        }
    }
}
