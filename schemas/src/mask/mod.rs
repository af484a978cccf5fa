//! Keeps secrets out of what is stored or sent.
//!
//! The store masks whatever a write binds, so no rule has to. Only what bypasses the store calls this itself.

mod json;

use std::{cmp::Reverse, ops::Range, sync::LazyLock};

use aho_corasick::{AhoCorasick, AhoCorasickKind, MatchKind};
use memchr::memmem::Finder;

/// Starts every bearer token, so that one can be recognised and masked wherever it turns up.
pub const TOKEN_PREFIX: &str = "ekiden_";
/// The number of hex digits after a token's prefix.
pub const TOKEN_DIGITS: usize = 48;

pub const MASKED: &str = "[masked]";

/// Masking a shorter value would garble everything.
const SHORTEST: usize = 6;

/// Ends text that was cut to fit, perhaps in the middle of a secret.
const CUT: &str = "…";

/// Fewer characters before a cut give nothing away, and may be chance.
const SHORTEST_BEFORE_CUT: usize = 8;

/// Replaces known secrets, and anything in the form of one of our tokens.
#[derive(Debug, Default)]
pub struct Mask {
    secrets: Vec<String>,
    finder: Option<AhoCorasick>,
    /// Whether JSON writes some secret differently.
    has_escapes: bool,
}

impl Mask {
    pub fn new(values: impl IntoIterator<Item = String>) -> Self {
        let mut secrets: Vec<_> = values.into_iter().filter(|value| value.len() >= SHORTEST).collect();
        // Agents print JSON, and quote it.
        let escaped: Vec<_> = secrets.iter().filter_map(|secret| escaped(secret)).collect();
        let has_escapes = !escaped.is_empty();
        secrets.extend(escaped);
        secrets.sort();
        secrets.dedup();
        // Most processes build this for one short call, so the kind that is quick to build is the quickest.
        let mut builder = AhoCorasick::builder();
        builder.match_kind(MatchKind::LeftmostLongest).kind(Some(AhoCorasickKind::NoncontiguousNFA));
        let finder = (!secrets.is_empty()).then(|| builder.build(&secrets)).and_then(Result::ok);
        Self { secrets, finder, has_escapes }
    }

    /// Every text that is masked, besides tokens.
    pub fn secrets(&self) -> &[String] {
        &self.secrets
    }

    pub fn apply(&self, text: &str) -> String {
        self.changed(text).unwrap_or_else(|| text.to_owned())
    }

    /// The masked text, or None if it holds no secret.
    pub fn changed(&self, text: &str) -> Option<String> {
        self.changed_bytes(text.as_bytes()).map(|masked| String::from_utf8_lossy(&masked).into_owned())
    }

    /// The same for text in any encoding that extends ASCII.
    pub fn changed_bytes(&self, text: &[u8]) -> Option<Vec<u8>> {
        let mut found: Vec<_> = self.places(text).collect();
        if found.is_empty() {
            return None;
        }
        found.sort_by_key(|place| place.start);
        let (mut masked, mut done) = (Vec::with_capacity(text.len()), 0);
        for place in found {
            if place.start >= done {
                masked.extend_from_slice(&text[done..place.start]);
                masked.extend_from_slice(MASKED.as_bytes());
            }
            done = done.max(place.end);
        }
        masked.extend_from_slice(&text[done..]);
        Some(masked)
    }

    /// Whether there is a secret in these bytes.
    pub fn finds(&self, bytes: &[u8]) -> bool {
        self.places(bytes).next().is_some()
    }

    /// Where the secrets are, in no order. Places may overlap.
    fn places(&self, text: &[u8]) -> impl Iterator<Item = Range<usize>> {
        static TOKENS: LazyLock<Finder> = LazyLock::new(|| Finder::new(TOKEN_PREFIX));
        static CUTS: LazyLock<Finder> = LazyLock::new(|| Finder::new(CUT));
        let known = self.finder.iter().flat_map(move |finder| finder.find_iter(text)).map(|found| found.range());
        let tokens = TOKENS.find_iter(text).filter_map(move |start| {
            let digits = start + TOKEN_PREFIX.len();
            let end = digits + TOKEN_DIGITS;
            text.get(digits..end)?.iter().all(u8::is_ascii_hexdigit).then_some(start..end)
        });
        let cut = CUTS.find_iter(text).filter_map(move |end| Some(end - self.cut_short(&text[..end])?..end));
        known.chain(tokens).chain(cut)
    }

    /// How much of the start of a secret `text` ends with.
    fn cut_short(&self, text: &[u8]) -> Option<usize> {
        let starts = self.secrets().iter().filter_map(|secret| {
            let mut lengths = (public_start(secret) + SHORTEST_BEFORE_CUT..secret.len()).rev();
            lengths.find(|length| text.ends_with(&secret.as_bytes()[..*length]))
        });
        starts.max()
    }

    /// Where the end of `text` starts to look like a secret that is cut short. A stream holds that much back.
    pub fn safe_length(&self, text: &str) -> usize {
        let longest =
            self.secrets.iter().map(String::len).max().unwrap_or_default().max(TOKEN_PREFIX.len() + TOKEN_DIGITS);
        let begins_one = |end: &str| {
            let digits = end.strip_prefix(TOKEN_PREFIX).filter(|digits| digits.len() < TOKEN_DIGITS);
            digits.is_some_and(|digits| digits.bytes().all(|byte| byte.is_ascii_hexdigit()))
                || TOKEN_PREFIX.starts_with(end)
                || self.secrets.iter().any(|secret| secret.len() > end.len() && secret.starts_with(end))
        };
        let cut =
            (text.len().saturating_sub(longest)..text.len()).find(|start| text.get(*start..).is_some_and(begins_one));
        // The cut must not fall inside a whole secret either: a token may end with the letter that starts the next.
        let mut places: Vec<_> = self.places(text.as_bytes()).collect();
        places.sort_by_key(|place| Reverse(place.start));
        let start_of_split =
            |cut, place: &Range<usize>| if place.start < cut && cut < place.end { place.start } else { cut };
        places.iter().fold(cut.unwrap_or(text.len()), start_of_split)
    }
}

/// A secret as it stands in a JSON string, if that differs.
fn escaped(secret: &str) -> Option<String> {
    let quoted = serde_json::to_string(secret).ok()?;
    Some(quoted[1..quoted.len() - 1].to_owned()).filter(|escaped| escaped != secret)
}

/// The length of an address's scheme and host, which it shares with harmless addresses.
fn public_start(secret: &str) -> usize {
    let Some((scheme, rest)) = secret.split_once("://") else { return 0 };
    scheme.len() + "://".len() + rest.find('/').unwrap_or(rest.len())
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
        let text = format!("sk-one-longer sk-one true ekiden_run {TOKEN_PREFIX}{}!", "a".repeat(TOKEN_DIGITS));
        assert_eq!(mask().apply(&text), "[masked] [masked] true ekiden_run [masked]!");
    }

    #[test]
    fn a_secret_is_masked_when_it_is_escaped_or_cut_to_fit() {
        let mask = Mask::new([r#"pa"ss\word"#, "sk-0123456789abcdef", "https://chat.test/hook/1"].map(str::to_owned));
        assert_eq!(mask.apply(r#"{"key": "pa\"ss\\word"}"#), r#"{"key": "[masked]"}"#);
        assert_eq!(
            mask.apply("curl sk-0123456789a… sk-… https://chat.test/…"),
            "curl [masked]… sk-… https://chat.test/…"
        );
    }

    #[test]
    fn a_secret_is_masked_wherever_a_stream_is_cut() {
        let mask = mask();
        for last_digit in "0123456789abcdef".chars() {
            let text = format!("키 sk-one-longer, {TOKEN_PREFIX}{}{last_digit}.", "0".repeat(TOKEN_DIGITS - 1));
            for (cut, _) in text.char_indices() {
                let safe = mask.safe_length(&text[..cut]);
                let masked = mask.apply(&text[..safe]) + &mask.apply(&text[safe..]);
                assert_eq!(masked, "키 [masked], [masked].", "{text} cut at {cut}");
            }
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
