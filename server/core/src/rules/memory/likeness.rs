//! How much one sentence looks like an option: by how rare the shared words are, how near, and where they stand.
//!
//! The numbers were tuned on one half of the labelled set that docs/figures.md describes.

use std::collections::BTreeSet;

use crate::words::{self, RARE, Word};

/// Shared words are near if no more than so many others stand among them.
const MAX_WORDS_BETWEEN: usize = 4;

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
    Body,
    Diff,
    Decision,
}

/// One word of an option.
pub(super) struct Term {
    stem: String,
    is_negated: bool,
    rarity: f64,
}

pub(super) fn terms(option: &str) -> Vec<Term> {
    let mut seen = BTreeSet::new();
    let words = words::sentences(option).into_iter().flatten().filter(|word| seen.insert(word.stem.clone()));
    let term = |Word { stem, is_negated, is_name, .. }| {
        // Many products are named by a plain word: React, Vault, Spring.
        let rarity = words::rarity(&stem);
        Term { rarity: if is_name { (rarity * 2.5).min(RARE) } else { rarity }, stem, is_negated }
    };
    words.take(MAX_TERMS).map(term).collect()
}

/// A word says less, the more of the board's options have it. One that was also chosen says least.
pub(super) fn weight_on_board(rejections: usize, decisions: usize) -> f64 {
    let count = f64::from(u32::try_from(rejections + decisions).unwrap_or(u32::MAX));
    let spread = 1.0 / (1.0 + (count / 3.0).ln().max(0.0));
    if decisions > 0 { spread * 0.5 } else { spread }
}

/// What an option shares with the stretch of a sentence that has most of it.
#[derive(Debug, Default)]
pub(super) struct Likeness {
    stems: BTreeSet<String>,
    /// The shared words' rarity, and that as a share of the option's.
    rarity: f64,
    share: f64,
    /// The rarest shared word's rarity on this board.
    peak: f64,
    /// All the shared words' rarity on this board.
    weight: f64,
}

impl Likeness {
    pub(super) fn of(option: &[Term], passage: &Passage, on_board: &dyn Fn(&str) -> f64) -> Self {
        let term_of = |word: &Word| {
            let is_same =
                |term: &Term| word.stems().any(|stem| stem == term.stem) && word.is_negated == term.is_negated;
            option.iter().enumerate().filter(|(_, term)| is_same(term)).map(|(index, _)| index).collect::<Vec<_>>()
        };
        let hits: Vec<_> = passage.words.iter().map(term_of).collect();
        let whole: f64 = option.iter().map(|term| term.rarity).sum();
        let mut best = Self::default();
        for start in (0..hits.len()).filter(|start| !hits[*start].is_empty()) {
            let near = hits[start..].iter().take(option.len() + MAX_WORDS_BETWEEN);
            let shared: Vec<_> = near.flatten().collect::<BTreeSet<_>>().into_iter().map(|at| &option[*at]).collect();
            let rarity: f64 = shared.iter().map(|term| term.rarity).sum();
            if rarity > best.rarity {
                let weights = || shared.iter().map(|term| term.rarity * on_board(&term.stem));
                best = Self {
                    stems: shared.iter().map(|term| term.stem.clone()).collect(),
                    rarity,
                    share: rarity / whole,
                    peak: weights().fold(0.0, f64::max),
                    weight: weights().sum(),
                };
            }
        }
        best
    }

    /// From 1 up, the sentence brings the option back.
    pub(super) fn score(&self, position: Position) -> f64 {
        let (needed_share, words_for_whole) = match position {
            Position::Title => (0.3, 2),
            Position::Body => (0.35, 3),
            Position::Diff => (0.2, 3),
            Position::Decision => (0.6, 2),
        };
        let has_rare_word = self.peak >= 0.7;
        let is_nearly_whole = self.share >= 0.75 && self.stems.len() >= words_for_whole;
        if is_nearly_whole || (has_rare_word && self.share >= needed_share) {
            1.0 + self.weight * self.share + if position == Position::Title { 0.5 } else { 0.0 }
        } else {
            0.0
        }
    }

    /// Whether a decision with this likeness accounts for all that the sentence shares with a rejection, and fits better.
    pub(super) fn explains(&self, rejection: &Self) -> bool {
        self.stems.is_superset(&rejection.stems) && (self.rarity > rejection.rarity || self.share >= rejection.share)
    }
}
