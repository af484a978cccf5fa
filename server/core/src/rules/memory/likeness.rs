//! How much one sentence looks like an option: by how rare the shared words are, how near, and where they stand.
//!
//! The factors were tuned on one half of the labelled set that docs/figures.md describes.

use std::collections::BTreeSet;

use crate::words::{self, RARE, Word};

/// From this score up, a sentence brings an option back.
const THRESHOLD: f64 = 0.145;

/// Shared words are near if no more than so many others stand among them.
const MAX_WORDS_BETWEEN: usize = 8;

/// An option is compared by its first words alone.
const MAX_TERMS: usize = 40;

/// One sentence of what is proposed.
pub(super) struct Passage {
    pub(super) words: Vec<Word>,
    pub(super) position: Position,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Position {
    Title,
    /// The first sentence of a body.
    Opening,
    Body,
    Diff,
    Decision,
}

/// One word of an option.
pub(super) struct Term {
    stem: String,
    is_negated: bool,
    rarity: f64,
    /// Whether it comes after the option's first clause, and so is likely a remark.
    is_aside: bool,
}

pub(super) fn terms(option: &str) -> Vec<Term> {
    let mut seen = BTreeSet::new();
    let sentences = words::sentences(option);
    let first_clause =
        sentences.first().map_or(0, |words| words.iter().take_while(|word| word.clause == words[0].clause).count());
    let words = sentences.into_iter().flatten().enumerate().filter(|(_, word)| seen.insert(word.stem.clone()));
    let term = |(place, Word { stem, is_negated, is_name, .. })| {
        // Many products are named by a plain word.
        let rarity = (words::rarity(&stem) * if is_name { 1.55 } else { 1.0 }).min(RARE);
        Term { stem, is_negated, rarity, is_aside: place >= first_clause }
    };
    words.take(MAX_TERMS).map(term).collect()
}

/// A word says less, the more of the board's options have it. One that was also chosen says least.
pub(super) fn weight_on_board(rejections: usize, decisions: usize) -> f64 {
    let spread = 1.0 / (1.0 + as_float(rejections + decisions).max(1.0).ln());
    if decisions > 0 { spread / 2.0 } else { spread }
}

fn as_float(count: usize) -> f64 {
    f64::from(u32::try_from(count).unwrap_or(u32::MAX))
}

/// What an option shares with the stretch of a sentence that has most of it.
pub(super) struct Likeness<'a> {
    option: &'a [Term],
    /// Places in the option.
    shared: BTreeSet<usize>,
    /// How many words are neighbours both there and in the sentence.
    pairs: usize,
}

impl<'a> Likeness<'a> {
    pub(super) fn of(option: &'a [Term], passage: &Passage) -> Self {
        let places_of = |word: &Word| {
            // In prose, a name such as `validateCart` says nothing of carts.
            let has_parts = passage.position == Position::Diff || !word.stem.is_ascii();
            let stems = || word.stems().take(if has_parts { usize::MAX } else { 1 });
            let is_same = |term: &Term| word.is_negated == term.is_negated && stems().any(|stem| stem == term.stem);
            (0..option.len()).filter(|place| is_same(&option[*place])).collect::<Vec<_>>()
        };
        let hits: Vec<_> = passage.words.iter().map(places_of).collect();
        let mut best = Self { option, shared: BTreeSet::new(), pairs: 0 };
        for start in (0..hits.len()).filter(|start| !hits[*start].is_empty()) {
            let near = &hits[start..hits.len().min(start + option.len() + MAX_WORDS_BETWEEN)];
            let is_pair =
                |two: &&[Vec<usize>]| two[0].iter().any(|ours| two[1].iter().any(|theirs| ours.abs_diff(*theirs) == 1));
            let here = Self {
                option,
                shared: near.iter().flatten().copied().collect(),
                pairs: near.windows(2).filter(is_pair).count(),
            };
            if here.rarity() > best.rarity() {
                best = here;
            }
        }
        best
    }

    /// None unless the sentence brings the option back. `on_board` gives a stem's [`weight_on_board`].
    pub(super) fn score(&self, position: Position, on_board: impl Fn(&str) -> f64) -> Option<f64> {
        let whole: f64 = self.option.iter().map(|term| term.rarity * if term.is_aside { 0.25 } else { 1.0 }).sum();
        let share = (self.rarity() / whole).min(1.0);
        let is_rare = |term: &Term| term.rarity >= RARE;
        let has_rare_word = self.terms().any(is_rare);
        let mut score = self.terms().map(|term| term.rarity * on_board(&term.stem)).sum::<f64>() * share.powf(1.2);
        if self.shared.len() == 1 && self.terms().all(|term| term.is_aside) {
            score *= 0.25;
        }
        score *= 1.0 + 0.2 * as_float(self.pairs.min(2));
        if !has_rare_word {
            // What sets the option apart is missing, or one or two everyday words meet by chance.
            score *= if self.option.iter().any(is_rare) { 0.25 } else { 1.0 };
            score *= match self.shared.len() {
                1 if position != Position::Title => 0.0,
                1 if share < 1.0 => 0.3,
                2 if share < 0.72 => 0.3,
                _ => 1.0,
            };
        }
        score *= match position {
            Position::Title => 1.0,
            Position::Opening => 0.9,
            Position::Body => 0.5,
            // Code is full of everyday words, and one that it imports is all that may show of an option.
            Position::Diff if has_rare_word => 2.0,
            Position::Diff if self.shared.len() > 2 => 0.5,
            // A decision is often about the same subject as a rejection, so it must repeat most of it.
            Position::Decision if share >= 0.7 && (has_rare_word || share > 0.9) => 1.0,
            Position::Diff | Position::Decision => 0.0,
        };
        (score >= THRESHOLD).then_some(score)
    }

    /// Whether a decision with this likeness accounts for all that the sentence shares with a rejection, and fits better.
    pub(super) fn explains(&self, rejection: &Self) -> bool {
        rejection.terms().all(|theirs| self.terms().any(|ours| ours.stem == theirs.stem))
            && (self.shared.len() > rejection.shared.len() || self.option.len() <= rejection.option.len())
    }

    fn terms(&self) -> impl Iterator<Item = &Term> {
        self.shared.iter().map(|place| &self.option[*place])
    }

    fn rarity(&self) -> f64 {
        self.terms().map(|term| term.rarity).sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rejection_is_recognised_by_what_sets_it_apart() {
        let caching = "Put the cart totals behind a separate caching service";
        for (rejected, title, revives) in [
            ("Depend on tenacity", "Use tenacity for retries", true),
            ("Depend on tenacity", "Retry by hand, without tenacity", false),
            ("Depend on tenacity", "Depend on fewer crates", false),
            ("Store sessions in Redis", "Storing the session in redis", true),
            ("Store sessions in Redis", "Move logins to Redis", true),
            ("Store sessions in Redis", "Store sessions in Postgres", false),
            ("Store sessions in Redis", "Fix the footer in the store", false),
            ("Send invoices by post", "Fix the invoice total", false),
            ("Keep carts in a cookie", "Save the cart to a cookie", true),
            ("Do not check external links", "Check external links in CI", false),
            ("Do not check external links", "Stop checking external links", true),
            (caching, "Add a caching service for totals", true),
            (caching, "Show the cart total in the header", false),
            ("Use GraphQL for the public API", "Document the public API", false),
            ("Use tabs", "Use the table", false),
            ("tenacity에 의존하기", "재시도에 tenacity를 사용한다", true),
            ("Depend on tenacity", "재시도에 tenacity를 쓰자", true),
            ("테너시티에 의존한다", "재시도는 테너시티로 처리하기", true),
            ("세션을 Redis에 저장하기", "redis로 세션 저장을 옮긴다", true),
            ("세션을 레디스에 저장하기", "세션저장소는 레디스입니다", true),
            ("세션을 레디스에 저장하기", "로그를 파일에 저장하기", false),
            ("세션을 레디스에 저장하기", "레디스 대신 디스크에 쓰기", false),
            ("the", "the end", false),
        ] {
            let passage = Passage { words: words::sentences(title).remove(0), position: Position::Title };
            let score = Likeness::of(&terms(rejected), &passage).score(Position::Title, |_| 1.0);
            assert_eq!(score.is_some(), revives, "{rejected}: {title}");
        }
    }
}
