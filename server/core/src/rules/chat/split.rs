//! Splits long text into messages that every service takes.

/// Discord's limit of 2,000 is the lowest, and some of it goes on the fence around the text.
const LIMIT: usize = 1900;

/// The most that a character takes up on any service, once it is escaped.
fn width(c: char) -> usize {
    match c {
        '&' | '<' | '>' => 5,
        '`' => 2,
        _ => c.len_utf16(),
    }
}

/// Cuts after a line if one ends in the second half of a part, else after a word. Blank parts are left out.
pub(super) fn parts(mut text: &str) -> Vec<&str> {
    let mut parts = Vec::new();
    while !text.is_empty() {
        let mut used = 0;
        let over = text.char_indices().find(|(_, c)| {
            used += width(*c);
            used > LIMIT
        });
        let end = over.map_or(text.len(), |(end, _)| {
            let after = |mark| text[..end].rfind(mark).filter(|at| *at > end / 2).map(|at| at + 1);
            after('\n').or_else(|| after(' ')).unwrap_or(end)
        });
        let (part, rest) = text.split_at(end);
        parts.extend(Some(part).filter(|part| !part.trim().is_empty()));
        text = rest;
    }
    parts
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_part_fits_and_together_they_are_the_text() {
        for piece in ["&", "`", "🚀", "a line\n", "한 "] {
            let text = piece.repeat(5000);
            let parts = parts(&text);
            assert_eq!(parts.concat(), text);
            assert!(parts.iter().all(|part| part.chars().map(width).sum::<usize>() <= LIMIT && part.ends_with(piece)));
        }
    }
}
