//! Keeps secrets out of what is stored.

use aho_corasick::{AhoCorasick, MatchKind};
use serde_json::Value;

use crate::access;

const MASKED: &str = "[masked]";

/// A shorter value, such as `true` or a port, is no secret, and masking it would garble everything.
const SHORTEST: usize = 6;

/// Replaces known secrets, and anything in the form of one of our tokens.
#[derive(Debug)]
pub(crate) struct Mask {
    secrets: Vec<String>,
    finder: Option<AhoCorasick>,
}

impl Mask {
    pub(crate) fn new(values: impl IntoIterator<Item = String>) -> Self {
        let secrets: Vec<_> = values.into_iter().filter(|value| value.len() >= SHORTEST).collect();
        let finder = (!secrets.is_empty())
            .then(|| AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(&secrets));
        Self { finder: finder.and_then(Result::ok), secrets }
    }

    pub(crate) fn apply(&self, text: &str) -> String {
        let known = self.finder.as_ref().map(|finder| finder.replace_all(text, &vec![MASKED; self.secrets.len()]));
        let mut parts = known.as_deref().unwrap_or(text).split(access::PREFIX);
        let mut masked = parts.next().unwrap_or_default().to_owned();
        for part in parts {
            match part.split_at_checked(access::DIGITS) {
                Some((digits, rest)) if digits.bytes().all(|byte| byte.is_ascii_hexdigit()) => {
                    masked.extend([MASKED, rest]);
                }
                _ => masked.extend([access::PREFIX, part]),
            }
        }
        masked
    }

    /// Masks every string in a value.
    pub(crate) fn apply_within(&self, value: &mut Value) {
        match value {
            Value::String(text) => *text = self.apply(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.apply_within(item)),
            Value::Object(fields) => fields.values_mut().for_each(|field| self.apply_within(field)),
            _ => {}
        }
    }

    /// Where the end of `text` starts to look like a secret that is cut short. A stream holds that much back.
    pub(crate) fn safe_length(&self, text: &str) -> usize {
        let longest =
            self.secrets.iter().map(String::len).max().unwrap_or_default().max(access::PREFIX.len() + access::DIGITS);
        let begins_one = |end: &str| {
            let digits = end.strip_prefix(access::PREFIX).filter(|digits| digits.len() < access::DIGITS);
            digits.is_some_and(|digits| digits.bytes().all(|byte| byte.is_ascii_hexdigit()))
                || access::PREFIX.starts_with(end)
                || self.secrets.iter().any(|secret| secret.len() > end.len() && secret.starts_with(end))
        };
        let cut =
            (text.len().saturating_sub(longest)..text.len()).find(|start| text.get(*start..).is_some_and(begins_one));
        let cut = cut.unwrap_or(text.len());
        // The cut must not fall inside a whole secret either.
        let mut found = self.finder.iter().flat_map(|finder| finder.find_iter(text));
        found.find(|found| found.start() < cut && cut < found.end()).map_or(cut, |found| found.start())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn mask() -> Mask {
        Mask::new(["sk-one", "sk-one-longer", "true"].map(str::to_owned))
    }

    #[test]
    fn secrets_and_tokens_go_but_short_values_and_our_own_name_stay() {
        let text = format!("sk-one-longer sk-one true ekiden_run {}!", access::new_secret().unwrap());
        assert_eq!(mask().apply(&text), "[masked] [masked] true ekiden_run [masked]!");
    }

    #[test]
    fn a_secret_is_masked_wherever_a_stream_is_cut() {
        let (mask, text) = (mask(), format!("키 sk-one-longer, {}.", access::new_secret().unwrap()));
        for (cut, _) in text.char_indices() {
            let safe = mask.safe_length(&text[..cut]);
            assert_eq!(mask.apply(&text[..safe]) + &mask.apply(&text[safe..]), "키 [masked], [masked].", "{cut}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_stream_is_masked_as_the_whole_is(text in "(sk-|one|-longer|sk-one|ekiden_|[0-9a-f]{24}|키| ){0,12}", cut in 0..99_usize) {
            let mask = mask();
            let safe = mask.safe_length(&text[..text.floor_char_boundary(cut)]);
            prop_assert_eq!(mask.apply(&text[..safe]) + &mask.apply(&text[safe..]), mask.apply(&text));
            prop_assert!(!mask.apply(&text).contains("sk-one"));
        }
    }
}
