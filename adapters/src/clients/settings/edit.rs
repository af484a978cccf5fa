//! The difference between two values, as edits that each format can make in place.

use serde_json::Value;

/// One change to the table or list at `within`.
pub(super) struct Edit<'a> {
    pub(super) within: Vec<Step<'a>>,
    pub(super) action: Action<'a>,
}

#[derive(Clone, Copy)]
pub(super) enum Step<'a> {
    Key(&'a str),
    Index(usize),
}

#[derive(Clone, Copy)]
pub(super) enum Action<'a> {
    Set(&'a str, &'a Value),
    Unset(&'a str),
    Push(&'a Value),
    Drop(usize),
}

/// The edits that turn the table `old` into the table `new`, in the order to make them.
pub(super) fn between<'a>(old: &'a Value, new: &'a Value) -> Vec<Edit<'a>> {
    inside(&[], old, new).unwrap_or_default()
}

/// The edits inside the value at `path`, or `None` if `old` must be replaced as a whole.
fn inside<'a>(path: &[Step<'a>], old: &'a Value, new: &'a Value) -> Option<Vec<Edit<'a>>> {
    let edit = |action| Edit { within: path.to_vec(), action };
    let below = |step, old, new| inside(&[path, &[step]].concat(), old, new);
    match (old, new) {
        _ if old == new => Some(Vec::new()),
        // Additions come first, so that no table or list is empty on the way: block YAML cannot write one.
        (Value::Object(old), Value::Object(new)) => {
            let set = new.iter().flat_map(|(key, new)| {
                let edits = old.get(key).and_then(|old| below(Step::Key(key), old, new));
                edits.unwrap_or_else(|| vec![edit(Action::Set(key, new))])
            });
            Some(
                set.chain(old.keys().filter(|key| !new.contains_key(*key)).map(|key| edit(Action::Unset(key))))
                    .collect(),
            )
        }
        (Value::Array(old), Value::Array(new)) if !new.is_empty() => {
            if old.len() == new.len() {
                let items =
                    old.iter().zip(new).enumerate().map(|(index, (old, new))| below(Step::Index(index), old, new));
                if let Some(edits) = items.collect::<Option<Vec<_>>>() {
                    return Some(edits.into_iter().flatten().collect());
                }
            }
            let mut rest = new.iter().peekable();
            let dropped: Vec<_> = (0..old.len()).filter(|index| rest.next_if_eq(&&old[*index]).is_none()).collect();
            Some(rest.map(Action::Push).chain(dropped.into_iter().rev().map(Action::Drop)).map(edit).collect())
        }
        _ => None,
    }
}
