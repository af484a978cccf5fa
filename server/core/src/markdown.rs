//! Builds the Markdown of briefs and handoff files.

/// Blocks of Markdown. An empty block or section is left out.
#[derive(Debug, Default)]
pub struct Page(Vec<String>);

impl Page {
    pub(crate) fn paragraph(&mut self, text: impl AsRef<str>) {
        let text = text.as_ref().trim_end();
        if !text.is_empty() {
            self.0.push(text.to_owned());
        }
    }

    pub fn section(&mut self, heading: &str, text: &str) {
        if !text.trim().is_empty() {
            self.paragraph(format!("## {heading}\n{text}"));
        }
    }

    /// A section of as many whole lines as fit in `budget` characters, then a count of the others and `where_else`.
    pub fn items(&mut self, heading: &str, lines: impl Iterator<Item = String>, budget: usize, where_else: &str) {
        let (mut kept, left_out) = within(lines, budget);
        kept.extend((left_out > 0).then(|| format!("({left_out} more: {where_else}.)")));
        self.section(heading, &kept.join("\n"));
    }

    /// As [`Self::items`], but it is the last lines that are kept.
    pub(crate) fn last_items(
        &mut self,
        heading: &str,
        lines: impl DoubleEndedIterator<Item = String>,
        budget: usize,
        where_else: &str,
    ) {
        let (mut kept, left_out) = within(lines.rev(), budget);
        kept.extend((left_out > 0).then(|| format!("({left_out} earlier: {where_else}.)")));
        kept.reverse();
        self.section(heading, &kept.join("\n"));
    }

    pub fn finish(self) -> String {
        self.0.join("\n\n")
    }
}

/// A list item. Its text is not indented or escaped, since reasons must come back word for word.
pub(crate) fn bullet(text: &str) -> String {
    format!("- {text}")
}

fn within(mut lines: impl Iterator<Item = String>, mut budget: usize) -> (Vec<String>, usize) {
    let mut kept = Vec::new();
    while let Some(line) = lines.next() {
        let Some(left) = budget.checked_sub(line.chars().count() + 1) else { return (kept, 1 + lines.count()) };
        budget = left;
        kept.push(line);
    }
    (kept, 0)
}
