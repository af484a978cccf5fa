//! Notices when new work brings back something that was rejected.

use std::collections::HashSet;

use ekiden_schemas::{BoardName, memory::Item, text};

use crate::{
    Result,
    rules::context::{Ctx, ReadCtx},
};

/// Words that say nothing about which option is meant.
const FILLER: &[&str] = &[
    "a", "an", "the", "and", "or", "of", "to", "in", "on", "at", "by", "for", "from", "with", "as", "into", "via",
    "is", "are", "be", "it", "its", "we", "our", "all", "use", "using", "및", "또는", "위해", "대한", "사용",
];

/// Korean particles and verb endings, longest first.
const ENDINGS: &[&str] = &[
    "합니다",
    "에서는",
    "으로는",
    "하기",
    "한다",
    "하다",
    "하자",
    "하는",
    "하고",
    "해서",
    "에서",
    "으로",
    "에게",
    "을",
    "를",
    "은",
    "는",
    "이",
    "가",
    "에",
    "의",
    "로",
    "와",
    "과",
    "도",
    "함",
];

/// The rejections that stand on a board, each with the stems of its words.
pub struct Rejections(Vec<(Item, HashSet<String>)>);

impl Rejections {
    pub fn of(ctx: &ReadCtx, board: &BoardName) -> Result<Self> {
        let with_stems = |item: Item| {
            let stems = stems(&text::fold(&item.text));
            (item, stems)
        };
        Ok(Self(ctx.tx.rejections(board)?.into_iter().map(with_stems).collect()))
    }

    /// Quotes each rejection that `texts` hold most of the words of.
    pub fn warn(&self, ctx: &Ctx, texts: &[&str]) {
        if self.0.is_empty() {
            return;
        }
        let proposal = Proposal::new(&texts.join(" "));
        for (item, _) in self.0.iter().filter(|(_, stems)| proposal.holds_most_of(stems)) {
            ctx.warn(format!(
                "This looks like what was rejected as {}: \"{}\". Why not: {}\nCheck with the user before going on.",
                item.id,
                item.text,
                item.why.as_deref().unwrap_or_default()
            ));
        }
    }
}

struct Proposal {
    stems: HashSet<String>,
    /// Its distinct words that are not ASCII, in which a Korean stem may stand before any ending or in a compound.
    compounds: String,
}

impl Proposal {
    fn new(text: &str) -> Self {
        let folded = text::fold(text);
        let compounds: HashSet<_> = words(&folded).filter(|word| !word.is_ascii()).collect();
        Self { stems: stems(&folded), compounds: compounds.into_iter().collect::<Vec<_>>().join(" ") }
    }

    fn holds_most_of(&self, stems: &HashSet<String>) -> bool {
        let is_held = |stem: &&String| {
            self.stems.contains(*stem)
                || (!stem.is_ascii() && stem.chars().count() > 1 && self.compounds.contains(*stem))
        };
        stems.iter().filter(is_held).count() * 2 > stems.len()
    }
}

/// Words end where the script changes too, as in `redis에`.
fn words(folded: &str) -> impl Iterator<Item = &str> {
    let latin = folded.split(|c: char| !c.is_alphanumeric() || is_hangul(c));
    latin.chain(folded.split(|c| !is_hangul(c))).filter(|word| !word.is_empty())
}

fn is_hangul(c: char) -> bool {
    ('가'..='힣').contains(&c)
}

fn stems(folded: &str) -> HashSet<String> {
    let meaningful = |word: &&str| !FILLER.contains(word) && !ENDINGS.contains(word);
    words(folded).filter(meaningful).map(stem).filter(meaningful).map(str::to_owned).collect()
}

fn stem(word: &str) -> &str {
    fn without<'a>(word: &'a str, endings: &[&str], shortest: usize) -> &'a str {
        let stems = endings.iter().filter_map(|ending| word.strip_suffix(ending));
        stems.into_iter().find(|stem| stem.chars().count() >= shortest).unwrap_or(word)
    }
    if word.is_ascii() { without(without(word, &["ing", "ed", "s"], 3), &["e"], 3) } else { without(word, ENDINGS, 1) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rejection_is_recognised_in_other_forms_of_its_words() {
        for (rejected, proposal, revives) in [
            ("Store sessions in Redis", "Storing the session in redis", true),
            ("Store sessions in Redis", "Fix the footer in the store", false),
            ("Use tabs", "Use the table", false),
            ("세션을 Redis에 저장하기", "redis로 세션 저장을 옮긴다", true),
            ("세션을 레디스에 저장하기", "세션저장소는 레디스입니다", true),
            ("세션을 레디스에 저장하기", "로그를 파일에 저장하기", false),
            ("the", "the", false),
        ] {
            assert_eq!(Proposal::new(proposal).holds_most_of(&stems(&text::fold(rejected))), revives, "{proposal}");
        }
    }
}
