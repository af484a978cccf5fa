//! How much a word says, where nothing is known of the board.
//!
//! The lists hold stems, sorted by their bytes. Most were counted in the READMEs and top-level comments of 1,532
//! Rust, Python, JavaScript and Debian packages, leaving out names: `common.txt` has those that at least 70 packages use,
//! `ordinary.txt` those of 20 and `uncommon.txt` those of 5. Everyday words of products, and Korean ones, were added.

use std::sync::LazyLock;

use super::korean;

pub(crate) const RARE: f64 = 1.0;
const UNCOMMON: f64 = 0.66;
const ORDINARY: f64 = 0.45;
const COMMON: f64 = 0.35;

static LISTS: LazyLock<[(Vec<&str>, f64); 3]> = LazyLock::new(|| {
    let stems = |list: &'static str| list.split_ascii_whitespace().collect();
    [
        (stems(include_str!("common.txt")), COMMON),
        (stems(include_str!("ordinary.txt")), ORDINARY),
        (stems(include_str!("uncommon.txt")), UNCOMMON),
    ]
});

pub(crate) fn rarity(stem: &str) -> f64 {
    match LISTS.iter().find(|(stems, _)| stems.binary_search(&stem).is_ok()) {
        Some((_, rarity)) => *rarity,
        // Most everyday Korean nouns have two syllables, and most names have more.
        None if stem.starts_with(korean::is_hangul) && stem.chars().count() <= 2 => ORDINARY,
        None if stem.len() <= 2 => ORDINARY,
        None if stem.chars().all(char::is_numeric) => UNCOMMON,
        None => RARE,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lists_are_sorted_and_know_the_stemmers_stems() {
        assert!(LISTS.iter().all(|(stems, _)| stems.is_sorted()));
        let of = |word| rarity(&super::super::stem(word).unwrap());
        assert!(["depending", "sessions", "invoices", "tenacity"].map(of).is_sorted_by(|ours, theirs| ours < theirs));
    }
}
