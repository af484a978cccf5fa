//! Pages of lists, and the arguments that choose them.

use ekiden_schemas::{Code, Refusal, text};

use crate::Result;

/// A `query`, folded. Each word is sought through every text, so their number is limited.
pub(crate) fn search_words(query: Option<&str>) -> Result<Option<String>> {
    const MAX_WORDS: usize = 50;
    if query.is_some_and(|query| query.split_whitespace().nth(MAX_WORDS).is_some()) {
        return Err(Code::Limit
            .because(format!("`query` has more than {MAX_WORDS} words."))
            .next("Give the rarest few."));
    }
    Ok(text::filled(query.map(text::fold)))
}

pub(crate) fn page_size(limit: Option<u32>) -> Result<u32> {
    match limit.unwrap_or(50) {
        limit @ 1..=200 => Ok(limit),
        limit => {
            Err(Code::Invalid.because(format!("`limit` is {limit}.")).next("Give 1 to 200, and follow `next_cursor`."))
        }
    }
}

/// Trims rows that were read with one to spare, and gives the cursor of the next page if there is one.
pub(crate) fn cut_page<T>(rows: &mut Vec<T>, limit: u32, cursor: impl Fn(&T) -> String) -> Option<String> {
    let has_more = rows.len() > limit as usize;
    rows.truncate(limit as usize);
    rows.last().filter(|_| has_more).map(cursor)
}

/// The place that a newest-first list goes on from.
pub(crate) fn before(cursor: Option<&str>) -> Result<i64> {
    cursor.map_or(Ok(i64::MAX), |cursor| cursor.parse().map_err(|_| bad_cursor()))
}

pub(crate) fn bad_cursor() -> Refusal {
    Code::Invalid
        .because("That `cursor` is not a `next_cursor` of this tool.")
        .next("Leave it out to start from the top.")
}
