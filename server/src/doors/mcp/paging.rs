//! Keeps every reply within what clients pass to a model uncut.
//!
//! A long reply is split by its own shape: a later page has the same fields, holding the rest of their text or their
//! further items. What is not yet sent is kept here, so a later page repeats no write and sees no later change.

use std::{
    collections::VecDeque,
    sync::{Mutex, PoisonError},
};

use ekiden_schemas::{Code, text};
use serde_json::{Map, Value};

use crate::Result;

const MAX_CHARS: usize = 10_000;
/// Room for `ok` and `next_cursor`.
const FRAME_CHARS: usize = 100;
const CURSOR_PREFIX: &str = "page-";
/// The oldest replies are forgotten beyond this, though never the latest.
const MAX_KEPT_BYTES: usize = 16 << 20;
/// An item that is split carries these on each page, to show which item goes on.
const IDENTIFYING: [&str; 2] = ["id", "task_index"];

type Object = Map<String, Value>;

/// The later pages of recent long replies.
#[derive(Default)]
pub(super) struct Pages(Mutex<VecDeque<PagedReply>>);

struct PagedReply {
    caller_id: String,
    name: String,
    /// As JSON text, which is several times smaller than its values.
    pages: Vec<String>,
}

impl Pages {
    /// The reply's text itself if it fits, else its first page.
    pub(super) fn first(&self, caller_id: &str, text: String) -> String {
        // No character takes fewer bytes than UTF-16 units, so most replies need not be parsed or measured.
        if text.len() < MAX_CHARS {
            return text;
        }
        let Ok(mut reply) = serde_json::from_str::<Object>(&text) else { return text };
        if reply.iter().map(|(name, value)| name.len() + 4 + size(value, MAX_CHARS)).sum::<usize>() < MAX_CHARS {
            return text;
        }
        let ok = reply.shift_remove("ok");
        let last_cursor = reply.shift_remove("next_cursor");
        let name = format!("{CURSOR_PREFIX}{:016x}", fastrand::u64(..));
        let parts = split(reply.into(), MAX_CHARS - FRAME_CHARS, MAX_CHARS - FRAME_CHARS);
        let count = parts.len();
        let mut pages = parts.into_iter().zip(1..).map(|(part, number)| {
            let mut page = Object::from_iter([("ok".to_owned(), ok.clone().unwrap_or_default())]);
            if let Value::Object(fields) = part {
                page.extend(fields);
            }
            let next = if number < count {
                format!("{name}-{number}").into()
            } else {
                last_cursor.clone().unwrap_or_default()
            };
            page.insert("next_cursor".to_owned(), next);
            Value::from(page).to_string()
        });
        let first = pages.next().unwrap_or_default();
        let pages = pages.collect();

        let mut kept = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        kept.push_back(PagedReply { caller_id: caller_id.to_owned(), name, pages });
        while kept.len() > 1
            && kept.iter().flat_map(|kept| &kept.pages).map(String::len).sum::<usize>() > MAX_KEPT_BYTES
        {
            kept.pop_front();
        }
        first
    }

    /// The page that the arguments' `cursor` names, if it is one of ours and not the tool's own.
    pub(super) fn later(&self, caller_id: &str, arguments: &Object) -> Option<Result<String>> {
        let cursor = arguments.get("cursor")?.as_str().filter(|cursor| cursor.starts_with(CURSOR_PREFIX))?;
        let kept = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let page = cursor.rsplit_once('-').and_then(|(name, number)| {
            let reply = kept.iter().find(|kept| kept.name == name && kept.caller_id == caller_id)?;
            reply.pages.get(number.parse::<usize>().ok()?.checked_sub(1)?).cloned()
        });
        Some(page.ok_or_else(|| {
            Code::Invalid
                .because("That `cursor` has expired.")
                .next("Read it afresh with kanban_show, kanban_list, delegate_status or handoff.")
        }))
    }
}

/// Whether a page is a refusal's. Every page, like every reply, starts with `ok`.
pub(super) fn is_refusal(page: &str) -> bool {
    page.starts_with(r#"{"ok":false"#)
}

/// Splits a value into parts of its own shape. The first has at most `first` characters, and the others `rest`.
fn split(value: Value, first: usize, rest: usize) -> Vec<Value> {
    match value {
        _ if size(&value, first) <= first => vec![value],
        Value::String(text) => split_text(&text, first, rest),
        Value::Array(items) => {
            let parts = pack(items.into_iter().map(|item| (None, item)), first, rest, 0);
            parts.into_iter().map(|part| part.into_iter().map(|(_, item)| item).collect()).collect()
        }
        Value::Object(fields) => {
            let is_short = |name: &String, value: &Value| IDENTIFYING.contains(&name.as_str()) && size(value, 20) <= 20;
            let (labels, mut others): (Vec<_>, Vec<_>) =
                fields.into_iter().partition(|(name, value)| is_short(name, value));
            // Statuses, counts and warnings belong on the first page, wherever they stand among long fields.
            // So do notices of any length, which are told only once.
            others.sort_by_key(|(name, value)| name != "notices" && size(value, 1000) > 1000);
            let parts =
                pack(others.into_iter().map(|(name, value)| (Some(name), value)), first, rest, labels.len() * 35);
            let named = |part: Vec<(Option<String>, Value)>| {
                part.into_iter().map(|(name, value)| (name.unwrap_or_default(), value))
            };
            parts.into_iter().map(|part| labels.iter().cloned().chain(named(part)).collect::<Object>().into()).collect()
        }
        scalar => vec![scalar],
    }
}

/// Lays out the members of a list or an object. A list's item is split only if no page could hold it whole.
fn pack(
    members: impl Iterator<Item = (Option<String>, Value)>,
    first: usize,
    rest: usize,
    reserved: usize,
) -> Vec<Vec<(Option<String>, Value)>> {
    /// Less room than this is not worth starting a long value in.
    const LEAST: usize = 1000;
    let full = rest.saturating_sub(2 + reserved);
    let mut parts = Vec::new();
    let mut current = Vec::new();
    let mut room = first.saturating_sub(2 + reserved);
    for (name, value) in members {
        let name = name.map(|name| text::head(&name, 200).into_owned());
        let label = 1 + name.as_ref().map_or(0, |name| 1 + text_size(name, usize::MAX));
        let cost = label + size(&value, full);
        if cost > room && (room < label + LEAST || (name.is_none() && cost <= full)) {
            parts.push(std::mem::take(&mut current));
            room = full;
        }
        // Only a value nested far deeper than any of ours leaves no room at all, and its JSON text has no depth.
        let value = if full < label + 2 * LEAST && !value.is_string() && cost > room {
            value.to_string().into()
        } else {
            value
        };
        for (index, piece) in
            split(value, room.saturating_sub(label), full.saturating_sub(label)).into_iter().enumerate()
        {
            if index > 0 {
                parts.push(std::mem::take(&mut current));
                room = full;
            }
            room = room.saturating_sub(label + size(&piece, full));
            current.push((name.clone(), piece));
        }
    }
    parts.push(current);
    parts
}

fn split_text(text: &str, first: usize, rest: usize) -> Vec<Value> {
    const QUOTES: usize = 2;
    let mut parts = Vec::new();
    let mut start = 0;
    let mut used = QUOTES;
    let mut room = first;
    for (at, c) in text.char_indices() {
        if used + char_size(c) > room && at > start {
            parts.push(text[start..at].into());
            start = at;
            used = QUOTES;
            room = rest;
        }
        used += char_size(c);
    }
    parts.push(text[start..].into());
    parts
}

/// No less than the characters of a value's JSON. Counting stops once it is past `enough`.
fn size(value: &Value, enough: usize) -> usize {
    let total = |mut sizes: &mut dyn Iterator<Item = usize>| {
        (&mut sizes).try_fold(2, |sum, size| Some(sum + size).filter(|sum| *sum <= enough))
    };
    let counted = match value {
        Value::String(text) => Some(text_size(text, enough)),
        Value::Array(items) => total(&mut items.iter().map(|item| 1 + size(item, enough))),
        Value::Object(fields) => {
            total(&mut fields.iter().map(|(name, value)| 2 + text_size(name, enough) + size(value, enough)))
        }
        Value::Number(number) => {
            Some(number.as_u64().map_or(24, |number| number.checked_ilog10().unwrap_or(0) as usize + 1))
        }
        Value::Null | Value::Bool(_) => Some(5),
    };
    counted.unwrap_or(enough + 1)
}

fn text_size(text: &str, enough: usize) -> usize {
    2 + text.chars().take(enough).map(char_size).sum::<usize>()
}

/// In UTF-16 units, as JavaScript clients count, once escaped.
fn char_size(c: char) -> usize {
    match c {
        '"' | '\\' | '\n' | '\r' | '\t' => 2,
        '\0'..' ' => 6,
        _ => c.len_utf16(),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    fn all_pages(reply: &Value) -> Vec<Value> {
        let pages = Pages::default();
        let mut all = vec![pages.first("me", reply.to_string()).parse::<Value>().unwrap()];
        while let Some(page) =
            pages.later("me", json!({"cursor": all.last().unwrap()["next_cursor"]}).as_object().unwrap())
        {
            all.push(page.unwrap().parse().unwrap());
        }
        all
    }

    /// The characters of every string, sorted, since short fields move ahead of long ones.
    fn letters(value: &Value) -> Vec<char> {
        let mut all: Vec<_> = match value {
            Value::String(text) => text.chars().collect(),
            Value::Array(items) => items.iter().flat_map(letters).collect(),
            Value::Object(fields) => {
                fields.iter().filter(|(name, _)| *name != "next_cursor").flat_map(|(_, value)| letters(value)).collect()
            }
            _ => Vec::new(),
        };
        all.sort_unstable();
        all
    }

    #[test]
    fn short_fields_come_first_and_the_tools_own_cursor_last() {
        let (body, rows) = ("줄\n".repeat(9000), vec![json!({"id": "t_1", "title": "x".repeat(300)}); 60]);
        let pages = all_pages(
            &json!({"ok": true, "task": {"id": "t_0", "body": body, "status": "done"}, "tasks": rows, "total": 60, "next_cursor": "0.9"}),
        );
        assert_eq!(
            (&pages[0]["task"]["status"], &pages[0]["total"], &pages[1]["task"]["id"]),
            (&json!("done"), &json!(60), &json!("t_0"))
        );
        assert_eq!(pages.iter().filter_map(|page| page["task"]["body"].as_str()).collect::<String>(), body);
        assert_eq!(
            pages.iter().filter_map(|page| page["tasks"].as_array().cloned()).flatten().collect::<Vec<_>>(),
            rows
        );
        assert_eq!(pages.last().unwrap()["next_cursor"], "0.9");
    }

    #[test]
    fn a_page_is_for_its_own_caller_only() {
        let pages = Pages::default();
        let first: Value = pages.first("ann", json!({"brief": "x".repeat(15_000)}).to_string()).parse().unwrap();
        let again = Object::from_iter([("cursor".to_owned(), first["next_cursor"].clone())]);
        assert!(pages.later("bob", &again).unwrap().is_err() && pages.later("ann", &again).unwrap().is_ok());
    }

    fn values() -> impl Strategy<Value = Value> {
        let text = ("[a\"\\\\\u{1}한🚀]{1,3}", 0..4000_usize).prop_map(|(text, times)| Value::from(text.repeat(times)));
        prop_oneof![text, any::<i64>().prop_map(Value::from)].prop_recursive(3, 12, 5, |inner| {
            let fields =
                prop::collection::btree_map("[k-z]{1,9}", inner.clone(), 0..5).prop_map(|fields| json!(fields));
            prop_oneof![prop::collection::vec(inner, 0..5).prop_map(Value::from), fields]
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 48, ..crate::seeded() })]

        #[test]
        fn every_page_fits_and_no_text_is_lost(one in values(), two in values()) {
            let reply = json!({"ok": true, "one": one, "two": two});
            let pages = all_pages(&reply);
            prop_assert!(pages.iter().all(|page| page.to_string().encode_utf16().count() <= MAX_CHARS));
            prop_assert!(letters(&pages.into()) == letters(&reply));
        }
    }
}
