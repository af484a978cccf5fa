//! One issue, as Beads has it. A field that cannot be read is reported, and does not cost the rest.

use ekiden_schemas::{Timestamp, card::Comment, text};
use serde_json::{Map, Value};
use unicode_normalization::UnicodeNormalization;

use super::Notes;

/// The author of what Beads recorded with none.
const BEADS: &str = "beads";
const MAX_TEXT_BYTES: usize = 1 << 20;

/// The parts of a card's body, each with its heading.
const SECTIONS: [(&str, &str); 4] = [
    ("description", ""),
    ("design", "## Design\n\n"),
    ("acceptance_criteria", "## Acceptance criteria\n\n"),
    ("notes", "## Notes\n\n"),
];
/// The fields that a card has no place for, and that end its body.
const REMARKS: [(&str, &str); 4] = [
    ("owner", "Owner"),
    ("external_ref", "External reference"),
    ("estimated_minutes", "Estimated minutes"),
    ("due_at", "Due"),
];
/// Counts and records of Beads's own upkeep, which say nothing of the work.
const HOUSEKEEPING: [&str; 10] = [
    "dependency_count",
    "dependent_count",
    "comment_count",
    "compaction_level",
    "compacted_at",
    "compacted_at_commit",
    "original_size",
    "original_type",
    "source_repo",
    "content_hash",
];
/// The types that Gas Town uses for what is not work.
const NOT_WORK: [&str; 5] = ["message", "merge_request", "molecule", "convoy", "agent"];

pub(super) struct Issue {
    pub(super) id: String,
    pub(super) title: String,
    pub(super) sections: Vec<String>,
    pub(super) remarks: Vec<String>,
    pub(super) status: String,
    pub(super) kind: String,
    /// Why it gets no card.
    pub(super) left_out: Option<&'static str>,
    /// In ekiden's order, where a higher one is more urgent and 0 is the default.
    pub(super) priority: i32,
    pub(super) assignee: Option<String>,
    pub(super) created_by: String,
    pub(super) labels: Vec<String>,
    pub(super) created_at: Timestamp,
    pub(super) updated_at: Timestamp,
    pub(super) started_at: Option<Timestamp>,
    pub(super) closed_at: Option<Timestamp>,
    pub(super) defer_until: Option<Timestamp>,
    pub(super) close_reason: Option<String>,
    pub(super) comments: Vec<Comment>,
    pub(super) links: Vec<Link>,
}

pub(super) struct Link {
    pub(super) kind: String,
    pub(super) to: String,
}

pub(super) const BLOCKS: &str = "blocks";
pub(super) const PART_OF: &str = "parent_child";

impl Issue {
    /// None for a line of another kind.
    pub(super) fn read(object: Map<String, Value>, notes: &mut Notes) -> Result<Option<Self>, String> {
        let mut fields = Fields::new(object, "", notes);
        if let Some(kind) = fields.word("_type").filter(|kind| kind != "issue") {
            let key = fields.name("key").unwrap_or_default();
            notes.push(("Lines that are no issue were left out", format!("{kind} {key}")));
            return Ok(None);
        }
        let id = fields.name("id").ok_or("It has no `id`.")?;
        fields.id.clone_from(&id);
        let status = fields.word("status").unwrap_or_else(|| "open".to_owned());
        let kind = fields.word("issue_type").unwrap_or_else(|| "task".to_owned());
        let is_ephemeral = fields.flag("ephemeral") | fields.flag("wisp");
        let left_out = match () {
            () if status == "tombstone" => Some("Deleted in Beads, and left out"),
            () if is_ephemeral => Some("Ephemeral, and left out"),
            () if NOT_WORK.contains(&kind.as_str()) => {
                Some("Messages and other records that are not work were left out")
            }
            () => None,
        };
        let earlier_notes = fields.notes.len();
        let title = fields.name("title").or_else(|| left_out.map(|_| String::new()));
        let created_at = fields.time("created_at").unwrap_or_default();
        let is_pinned = fields.flag("pinned") && status == "open";
        let issue = Self {
            title: title.ok_or_else(|| format!("{} has no `title`.", text::headline(&id)))?,
            sections: fields.with_prefixes(&SECTIONS, ""),
            remarks: fields.with_prefixes(&REMARKS, ": "),
            status: if is_pinned { "pinned".to_owned() } else { status },
            priority: fields.priority(),
            assignee: fields.name("assignee"),
            created_by: fields.name("created_by").unwrap_or_else(|| BEADS.to_owned()),
            labels: fields.labels(),
            updated_at: fields.time("updated_at").unwrap_or(created_at),
            started_at: fields.time("started_at"),
            closed_at: fields.time("closed_at"),
            defer_until: fields.time("defer_until"),
            close_reason: fields.text("close_reason"),
            comments: fields.comments(created_at),
            links: fields.links(),
            id,
            kind,
            left_out,
            created_at,
        };
        let Fields { object, notes, .. } = fields;
        let unread =
            object.into_iter().filter(|(name, value)| !HOUSEKEEPING.contains(&name.as_str()) && !is_empty(value));
        notes.extend(unread.map(|(name, _)| ("Fields that are not carried", name)));
        if left_out.is_some() {
            notes.truncate(earlier_notes);
        }
        Ok(Some(issue))
    }
}

fn is_empty(value: &Value) -> bool {
    value.is_null() || *value == false || value.as_str().is_some_and(|text| text.trim().is_empty())
}

/// An object's fields, each of which is taken out as it is read.
struct Fields<'a> {
    object: Map<String, Value>,
    /// The issue that they are of.
    id: String,
    notes: &'a mut Notes,
}

impl<'a> Fields<'a> {
    fn new(object: Map<String, Value>, id: &str, notes: &'a mut Notes) -> Self {
        // Beads reads a field's name in any letter case.
        let object = object.into_iter().map(|(name, value)| (name.trim().to_lowercase(), value)).collect();
        Self { object, id: id.to_owned(), notes }
    }

    fn take<T>(&mut self, name: &str, read: impl FnOnce(&Value) -> Option<T>) -> Option<T> {
        let value = self.object.swap_remove(name).filter(|value| !is_empty(value))?;
        read(&value).or_else(|| self.note_unreadable(name, &value))
    }

    fn note_unreadable<T>(&mut self, name: &str, value: &Value) -> Option<T> {
        self.notes.push(("Values that cannot be read were left out", format!("{} {name}: {value}", self.id)));
        None
    }

    fn text(&mut self, name: &str) -> Option<String> {
        let mut text = self.take(name, scalar)?.trim_end().to_owned();
        if text.len() > MAX_TEXT_BYTES {
            text.truncate(text.floor_char_boundary(MAX_TEXT_BYTES));
            self.notes.push(("Texts that were cut at 1 MiB", format!("{} {name}", self.id)));
        }
        Some(text)
    }

    fn name(&mut self, name: &str) -> Option<String> {
        self.text(name).map(|text| text.trim().to_owned())
    }

    /// One of Beads's fixed words, in one spelling.
    fn word(&mut self, name: &str) -> Option<String> {
        let word: String = self.name(name)?.nfkc().collect();
        Some(word.trim_end_matches('.').to_lowercase().replace(['-', ' '], "_"))
    }

    fn flag(&mut self, name: &str) -> bool {
        let read = |value: &Value| match scalar(value)?.trim().to_lowercase().as_str() {
            "true" | "1" => Some(true),
            "false" | "0" => Some(false),
            _ => None,
        };
        self.take(name, read).unwrap_or_default()
    }

    fn time(&mut self, name: &str) -> Option<Timestamp> {
        self.take(name, |value| Some(Timestamp(value.as_str()?.trim().parse::<jiff::Timestamp>().ok()?.as_second())))
    }

    fn priority(&mut self) -> i32 {
        const DEFAULT: i32 = 2;
        if self.object.get("priority").is_none_or(is_empty) {
            self.notes
                .push(("Has no priority, and got the default; some versions of Beads leave out a P0", self.id.clone()));
        }
        let read = |value: &Value| {
            let number = scalar(value)?.trim().trim_start_matches(['P', 'p']).parse::<f64>().ok()?;
            (0..=4).find(|priority| (f64::from(*priority) - number).abs() < f64::EPSILON)
        };
        DEFAULT - self.take("priority", read).unwrap_or(DEFAULT)
    }

    fn with_prefixes(&mut self, fields: &[(&str, &str)], joint: &str) -> Vec<String> {
        fields.iter().filter_map(|(name, prefix)| Some(format!("{prefix}{joint}{}", self.text(name)?))).collect()
    }

    /// The items of a list that `read` can make something of.
    fn list<T>(&mut self, name: &str, read: impl Fn(&Value, &str, &mut Notes) -> Option<T>) -> Vec<T> {
        let items = match self.object.swap_remove(name) {
            Some(Value::Array(items)) => items,
            other => other.into_iter().collect(),
        };
        let items = items.iter().filter(|item| !is_empty(item));
        items.filter_map(|item| read(item, &self.id, self.notes).or_else(|| self.note_unreadable(name, item))).collect()
    }

    fn labels(&mut self) -> Vec<String> {
        self.list("labels", |label, _, _| Some(scalar(label)?.trim().to_owned()))
    }

    fn comments(&mut self, issue_made_at: Timestamp) -> Vec<Comment> {
        let mut comments = self.list("comments", |comment, id, notes| {
            let mut fields = Fields::new(comment.as_object()?.clone(), id, notes);
            Some(Comment {
                id: 0,
                body: fields.text("text")?,
                author: fields.name("author").unwrap_or_else(|| BEADS.to_owned()),
                created_at: fields.time("created_at").unwrap_or(issue_made_at),
            })
        });
        comments.sort_by_key(|comment| comment.created_at);
        comments
    }

    fn links(&mut self) -> Vec<Link> {
        let mut links = self.list("dependencies", |link, id, notes| {
            let mut fields = Fields::new(link.as_object()?.clone(), id, notes);
            Some(Link {
                to: fields.name("depends_on_id")?,
                kind: fields.word("type").unwrap_or_else(|| BLOCKS.to_owned()),
            })
        });
        let parent = self.name("parent").filter(|_| links.iter().all(|link| link.kind != PART_OF));
        links.extend(parent.map(|to| Link { kind: PART_OF.to_owned(), to }));
        links
    }
}

fn scalar(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    }
}
