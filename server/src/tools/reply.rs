//! The reply object. A tool's reply is serialised once, and stays JSON text on its way to the client.

use std::{collections::BTreeSet, fmt::Write};

use ekiden_schemas::{Code, Reader, Refusal};
use jiff::tz::TimeZone;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::json;

use crate::Result;

/// What came of a call.
#[derive(Debug)]
pub(crate) struct Reply {
    pub(crate) result: Result<ReplyBody>,
    pub(crate) warnings: Vec<String>,
    pub(crate) notices: Vec<String>,
}

/// The fields that stand beside `"ok"`, as the compact text of a JSON object.
#[derive(Debug, Default)]
pub(crate) struct ReplyBody(String);

impl From<Refusal> for Reply {
    fn from(refusal: Refusal) -> Self {
        Self { result: Err(refusal), warnings: Vec::new(), notices: Vec::new() }
    }
}

impl Reply {
    /// The reply object that every door gives, as JSON text. `ok` is its first field.
    pub(crate) fn into_json(self, reader: Reader) -> String {
        let is_ok = self.result.is_ok();
        let body = self.result.or_else(|refusal| ReplyBody::of(&refusal.reply(reader))).unwrap_or_default();
        let mut object = String::with_capacity(body.0.len() + 16);
        object.push_str(if is_ok { r#"{"ok":true"# } else { r#"{"ok":false"# });
        if let Some(fields) = body.fields() {
            object.extend([",", fields]);
        }
        for (name, list) in [("warnings", self.warnings), ("notices", self.notices)] {
            if !list.is_empty() {
                object.extend([",\"", name, "\":", &json!(list).to_string()]);
            }
        }
        if reader == Reader::Model {
            add_dates(&mut object, &body.0);
        }
        object.push('}');
        object
    }
}

/// Adds `dates`, since a model cannot read Unix times. A quote within a string is escaped, so only keys can match.
fn add_dates(object: &mut String, body: &str) {
    let after_keys = body.match_indices("_at\":").map(|(at, key)| &body[at + key.len()..]);
    let numbers = after_keys.map(|rest| &rest[..rest.find(|c: char| !c.is_ascii_digit()).unwrap_or_default()]);
    let times: BTreeSet<i64> =
        numbers.filter(|number| number.len() == 10).filter_map(|number| number.parse().ok()).collect();
    let zone = TimeZone::system();
    let mut separator = ",\"dates\":{";
    for (seconds, time) in
        times.iter().filter_map(|seconds| Some((seconds, jiff::Timestamp::from_second(*seconds).ok()?)))
    {
        write!(object, "{separator}\"{seconds}\":\"{}\"", time.display_with_offset(zone.to_offset(time))).ok();
        separator = ",";
    }
    if !times.is_empty() {
        object.push('}');
    }
}

impl ReplyBody {
    pub(crate) fn of(reply: &impl Serialize) -> Result<Self> {
        serde_json::to_string(reply).map(Self).map_err(|error| internal("is not JSON", &error))
    }

    pub(crate) fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        serde_json::from_str(&self.0).map_err(|error| internal("has the wrong shape", &error))
    }

    /// The text between the braces, unless there is none.
    fn fields(&self) -> Option<&str> {
        self.0.strip_prefix('{')?.strip_suffix('}').filter(|fields| !fields.is_empty())
    }
}

fn internal(fault: &str, error: &serde_json::Error) -> Refusal {
    Code::Internal.because(format!("The reply {fault}: {error}."))
}

#[cfg(test)]
mod tests {
    use ekiden_schemas::NextStep;

    use super::*;

    #[test]
    fn the_object_has_ok_then_the_body_then_the_lists_that_are_not_empty() {
        let reply = |body, notices| Reply { result: ReplyBody::of(&body), warnings: Vec::new(), notices };
        assert_eq!(reply(json!({}), Vec::new()).into_json(Reader::Model), r#"{"ok":true}"#);
        assert_eq!(
            reply(json!({"a": {}}), vec!["\"x\"".to_owned()]).into_json(Reader::Model),
            r#"{"ok":true,"a":{},"notices":["\"x\""]}"#
        );
    }

    #[test]
    fn a_refusal_is_worded_for_its_reader() {
        let refusal = Code::Limit.because("Full.").next(NextStep::new("Call.", "Type."));
        assert_eq!(
            Reply::from(refusal).into_json(Reader::Person),
            r#"{"ok":false,"error":"Full. Type.","code":"limit"}"#
        );
    }
}
