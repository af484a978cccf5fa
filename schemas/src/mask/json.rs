//! Masks the text in JSON, and leaves what must stay exact.

use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

use super::Mask;

/// Fields that name something outside ekiden, or are no text. Masked, they would name something else. A field that is
/// not listed is masked, so a new one is safe until someone decides otherwise.
#[rustfmt::skip]
const EXACT: &[&str] = &[
    // Files and folders.
    "path", "workspace_path", "stored_path", "workspace", "folder", "dir", "worktree", "source", "repository",
    "artifacts", "account", "subfolder", "workspaces", "repositories",
    // Branches and commits.
    "branch", "base_branch", "target", "commit", "head", "bases", "others", "passed", "landed", "checked_head", "tip",
    "pushed",
    // Ids.
    "board", "boards", "conversation", "connection", "plan", "cause", "worker",
    // A card's gate. The store refuses a card that has a secret in one of these, or in its `branch`.
    "verify", "inherited_checks", "forbidden_files", "patterns",
    // An attachment is masked once it has been decoded.
    "content_base64",
];

/// Fields whose keys a caller chooses. All in them is masked, whatever it is called.
const FREE_FORM: &[&str] = &["metadata", "old", "output_schema", "task_ids"];

impl Mask {
    /// Masks JSON that has the form of one of our types, and tells whether that changed it.
    pub fn apply_to_fields(&self, value: &mut Value) -> bool {
        self.walk(value, false)
    }

    /// Masks JSON of any form: its strings, keys and numbers. Tells whether that changed it.
    pub fn apply_within(&self, value: &mut Value) -> bool {
        let mut changed = false;
        match value {
            Value::String(text) => changed = self.apply_in_place(text),
            Value::Number(number) => {
                if let Some(masked) = self.changed(&number.to_string()) {
                    *value = masked.into();
                    changed = true;
                }
            }
            Value::Array(items) => items.iter_mut().for_each(|item| changed |= self.apply_within(item)),
            Value::Object(fields) => {
                for (mut key, mut field) in std::mem::take(fields) {
                    changed |= self.apply_in_place(&mut key) | self.apply_within(&mut field);
                    fields.insert(key, field);
                }
            }
            Value::Null | Value::Bool(_) => {}
        }
        changed
    }

    /// A record with its text masked, or None if it holds no secret. It is an error if a secret lies where the type
    /// takes no other value, since the record could not be read again.
    pub fn changed_record<T: Serialize + DeserializeOwned>(&self, record: &T) -> serde_json::Result<Option<T>> {
        let mut value = crate::json::to_value(record)?;
        self.apply_to_fields(&mut value).then(|| crate::json::from_value(&value)).transpose()
    }

    /// False if nothing in this JSON text needs masking, which is quicker to see than by taking it apart.
    pub fn may_change_json(&self, json: &str) -> bool {
        self.has_escapes || self.finds(json.as_bytes())
    }

    fn walk(&self, value: &mut Value, is_exact: bool) -> bool {
        let mut changed = false;
        match value {
            Value::String(text) if !is_exact => changed = self.apply_in_place(text),
            Value::Array(items) => items.iter_mut().for_each(|item| changed |= self.walk(item, is_exact)),
            Value::Object(fields) => {
                let is_imported_event = fields.get("kind").is_some_and(|kind| kind == "imported");
                for (key, field) in fields {
                    changed |= if FREE_FORM.contains(&key.as_str()) || (is_imported_event && key == "payload") {
                        self.apply_within(field)
                    } else {
                        self.walk(field, EXACT.contains(&key.as_str()))
                    };
                }
            }
            _ => {}
        }
        changed
    }

    fn apply_in_place(&self, text: &mut String) -> bool {
        self.changed(text).map(|masked| *text = masked).is_some()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn paths_stay_usable_but_a_callers_own_keys_hide_nothing() {
        let mask = Mask::new(["shop_dev1", "123456789012"].map(str::to_owned));
        let mut value = json!({
            "workspace": {"path": "/src/shop_dev1", "new_field": "shop_dev1"},
            "metadata": {"path": "shop_dev1", "shop_dev1": [123_456_789_012_u64, 7]},
        });
        assert!(mask.apply_to_fields(&mut value));
        let masked = json!({
            "workspace": {"path": "/src/shop_dev1", "new_field": "[masked]"},
            "metadata": {"path": "[masked]", "[masked]": ["[masked]", 7]},
        });
        assert_eq!(value, masked);
        assert!(!mask.apply_to_fields(&mut value));
    }

    #[test]
    fn a_record_that_masking_would_break_is_an_error() {
        let mask = Mask::new(["needs_input".to_owned()]);
        assert!(mask.changed_record(&crate::card::BlockKind::NeedsInput).is_err());
    }
}
