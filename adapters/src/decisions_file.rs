//! The text of `DECISIONS.toml`.
//!
//! Each entry is read by itself, so that a mistake hides no other. An edit keeps every line that it is not about.

use std::{collections::HashSet, hash::BuildHasher};

use ekiden_schemas::{
    memory::{DECISIONS_FILE, FileEntry, ItemKind},
    text,
};
use toml::de::DeTable;

const OPENING: &str = "\
# What this project has decided, rejected and made a rule, and why. ekiden gives it to every agent that works here.
# Edit it freely. The order means nothing: new entries are spread out, so that branches seldom conflict.
";

/// For each kind, in the file's order: its table's name, and the key of its text. They are `checkpoint`'s.
const KINDS: [(ItemKind, &str, &str); 3] = [
    (ItemKind::Rule, "rules", "rule"),
    (ItemKind::Decision, "decisions", "decision"),
    (ItemKind::Rejection, "rejected", "option"),
];

/// After so many mistakes, the rest are not worth reading.
const MAX_MISTAKES: usize = 5;

#[derive(Debug, Default)]
pub struct Document {
    /// What stands before the first entry.
    opening: String,
    /// Each entry's lines, with the comment above it.
    blocks: Vec<String>,
    pub entries: Vec<FileEntry>,
    /// Each names its line.
    pub mistakes: Vec<String>,
    has_crlf: bool,
}

/// An offset in a block, and what is wrong there.
type Mistake = (usize, String);

impl Document {
    pub fn parse(text: &str) -> Self {
        let mut document = Self { has_crlf: text.contains("\r\n"), ..Self::default() };
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
        let mut first_line = 1;
        for (index, block) in blocks(&text).into_iter().enumerate() {
            match entry(block) {
                Ok(None) if index == 0 => block.clone_into(&mut document.opening),
                Ok(entry) => {
                    document.blocks.push(block.to_owned());
                    document.entries.extend(entry);
                }
                Err((offset, cause)) if document.mistakes.len() < MAX_MISTAKES => {
                    let line = first_line + block[..block.floor_char_boundary(offset)].matches('\n').count();
                    document.mistakes.push(format!("{DECISIONS_FILE}, line {line}: {}", text::headline(&cause)));
                }
                Err(_) => {}
            }
            first_line += block.matches('\n').count();
        }
        document
    }

    /// Whether there is no file, or one with not even a comment, as a failed save leaves.
    pub fn is_blank(&self) -> bool {
        self.opening.trim().is_empty() && self.blocks.is_empty()
    }

    /// The text with some entries added, and those at some places removed. Only for a document with no mistake.
    pub fn edited(&self, added: &[FileEntry], removed: &HashSet<usize, impl BuildHasher>) -> String {
        let mut added: Vec<_> = added.iter().map(|entry| (order(entry), block(entry))).collect();
        added.sort();
        let mut added = added.into_iter().peekable();

        let mut blocks = vec![if self.is_blank() { OPENING.to_owned() } else { self.opening.clone() }];
        for (place, (entry, block)) in self.entries.iter().zip(&self.blocks).enumerate() {
            let here = order(entry);
            while let Some((_, new)) = added.next_if(|(order, _)| *order < here) {
                blocks.push(new);
            }
            blocks.extend((!removed.contains(&place)).then(|| block.clone()));
        }
        blocks.extend(added.map(|(_, new)| new));
        let blocks: Vec<_> = blocks.iter().map(|block| block.trim_end()).filter(|block| !block.is_empty()).collect();
        let text = blocks.join("\n\n") + "\n";
        if self.has_crlf { text.replace('\n', "\r\n") } else { text }
    }
}

/// The line that holds an entry's text, as it is written.
pub fn text_line(kind: ItemKind, text: &str) -> String {
    format!("{} = {}", KINDS[rank(kind)].2, quoted(text))
}

fn rank(kind: ItemKind) -> usize {
    KINDS.iter().position(|(other, ..)| *other == kind).unwrap_or_default()
}

fn order(entry: &FileEntry) -> (usize, String) {
    (rank(entry.kind), text::digest(&entry.text))
}

fn block(entry: &FileEntry) -> String {
    let why = entry.why.as_deref().map(|why| format!("why = {}\n", quoted(why))).unwrap_or_default();
    format!("[[{}]]\n{}\n{why}", KINDS[rank(entry.kind)].1, text_line(entry.kind, &entry.text))
}

/// On one line, so that no text can look like the start of an entry. A JSON string is a TOML string but for DEL.
fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string().replace('\u{7f}', "\\u007f")
}

/// What stands before the first entry, and then each entry with the comment that touches it.
fn blocks(text: &str) -> Vec<&str> {
    let (mut blocks, mut start, mut offset, mut comment) = (Vec::new(), 0, 0, None);
    let mut is_in_string = false;
    for line in text.split_inclusive('\n') {
        let content = line.trim_start();
        if content.starts_with("[[") && !is_in_string {
            // The comment at the very top is about the file.
            let cut = comment.filter(|comment| *comment > 0).unwrap_or(offset);
            blocks.push(&text[start..cut]);
            start = cut;
        }
        let opens_string = |quotes| {
            content
                .split_once('=')
                .is_some_and(|(_, value)| value.trim().strip_prefix(quotes).is_some_and(|rest| !rest.contains(quotes)))
        };
        is_in_string = if is_in_string {
            !["\"\"\"", "'''"].iter().any(|quotes| content.contains(quotes))
        } else {
            !content.starts_with('#') && ["\"\"\"", "'''"].into_iter().any(opens_string)
        };
        comment = if content.starts_with('#') && !is_in_string { comment.or(Some(offset)) } else { None };
        offset += line.len();
    }
    blocks.push(&text[start..]);
    blocks
}

/// None for a block of comments.
fn entry(block: &str) -> Result<Option<FileEntry>, Mistake> {
    let table = DeTable::parse(block).map_err(|error| {
        let offset = error.span().map_or(0, |span| span.start);
        let line = block[..block.floor_char_boundary(offset)].rfind('\n').map_or(0, |at| at + 1);
        if ["<<<<<<<", "=======", ">>>>>>>"].iter().any(|mark| block[line..].starts_with(mark)) {
            return (
                offset,
                "git has left a conflict here. Keep both sides' entries, and take its marks out.".to_owned(),
            );
        }
        (offset, format!("{}.", error.message().trim_end_matches('.')))
    })?;
    let mut found = None;
    for (name, value) in table.get_ref() {
        let at = name.span().start;
        let kind = KINDS.iter().find(|(_, table, _)| name.get_ref().eq_ignore_ascii_case(table));
        let fields =
            value.get_ref().as_array().filter(|list| list.len() == 1).and_then(|list| list[0].get_ref().as_table());
        let (Some(&(kind, table, text_key)), Some(fields), None) = (kind, fields, &found) else {
            return Err((
                at,
                format!(
                    "`{}` is not known. An entry starts with [[rules]], [[decisions]] or [[rejected]].",
                    name.get_ref()
                ),
            ));
        };
        let keys = if kind == ItemKind::Rule { format!("`{text_key}`") } else { format!("`{text_key}` and `why`") };
        let (mut text, mut why) = (None, None);
        for (key, value) in fields {
            let field = match key.get_ref().to_lowercase().as_str() {
                name if name == text_key => &mut text,
                "why" => &mut why,
                _ => {
                    return Err((
                        key.span().start,
                        format!("`{}` is not known. [[{table}]] takes {keys}.", key.get_ref()),
                    ));
                }
            };
            let said = value.get_ref().as_str();
            let said =
                said.ok_or_else(|| (key.span().start, format!("`{}` must be text in quotes.", key.get_ref())))?;
            *field = text::filled(Some(said.to_owned()));
        }
        match text.filter(|_| why.is_some() || kind == ItemKind::Rule) {
            Some(text) => found = Some(FileEntry { kind, text, why }),
            None => return Err((at, format!("[[{table}]] needs {keys}."))),
        }
    }
    Ok(found)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn rule(text: &str) -> FileEntry {
        FileEntry { kind: ItemKind::Rule, text: text.to_owned(), why: None }
    }

    #[test]
    fn a_mistake_names_its_line_and_hides_no_other_entry() {
        let text = "[[rules]]\nrule = 'a'\n\n[[decisions]]\ndecision = \"b\n\n[[rejected]]\noption = 'c'\n\n\
                    [[rules]]\nrul = 'd'\n[[Rules]]\nRULE = '''\n[[e]]'''\n[[rules]]\nrule = 'f'\n<<<<<<< HEAD\n";
        let document = Document::parse(text);
        assert_eq!(document.entries, [rule("a"), rule("[[e]]")]);
        let lines = document.mistakes.iter().map(|mistake| mistake.split(':').next().unwrap());
        assert_eq!(lines.collect::<Vec<_>>(), [5, 7, 11, 17].map(|line| format!("DECISIONS.toml, line {line}")));
        assert!(document.mistakes[3].contains("conflict"));
    }

    #[test]
    fn an_edit_keeps_comments_and_line_ends() {
        let text = "\u{feff}# Ours\r\n\r\n# About a\r\n[[rules]]\r\nrule = 'a' # yes\r\n\r\n# About b\r\n[[rules]]\r\nrule = 'b'\r\n";
        let edited = Document::parse(text).edited(&[], &HashSet::from([1]));
        assert_eq!(edited, "# Ours\r\n\r\n# About a\r\n[[rules]]\r\nrule = 'a' # yes\r\n");
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_text_comes_back_and_the_order_of_adding_does_not_matter(
            texts in prop::collection::btree_set("x(.|[\\x00-\\x20\"'#=\\[\\]\\\\\\x7f]|\"\"\"){0,12}", 2..6),
        ) {
            let entries: Vec<_> = texts.iter().map(|text| rule(text)).collect();
            let none = HashSet::new();
            let at_once = Document::default().edited(&entries, &none);
            let one_by_one = entries.iter().fold(String::new(), |text, entry| {
                Document::parse(&text).edited(std::slice::from_ref(entry), &none)
            });
            prop_assert_eq!(&one_by_one, &at_once);
            let read = Document::parse(&at_once).entries.into_iter().map(|entry| entry.text);
            prop_assert_eq!(read.collect::<std::collections::BTreeSet<_>>(), texts);
        }
    }
}
